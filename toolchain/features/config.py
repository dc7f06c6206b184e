"""The configuration that defines a model's features. Models store it, and their hash covers the field names."""

from typing import Annotated

from msgspec import Meta

from toolchain.schema import StrictStruct

WINDOW_SIZES = (64, 128, 256, 512, 1024, 2048, 4096)
MAX_BANDS = 128
MAX_FILTER_WEIGHT = 32767


class LogMelConfig(StrictStruct, frozen=True, kw_only=True):
    """The user's log-mel parameters. The window is a periodic Hann; `window` and `hop` are in samples."""

    sample_rate: Annotated[int, Meta(ge=10, le=384_000)]
    window: int
    hop: int
    bands: int
    low_hz: float
    high_hz: float
    preemphasis: bool = False  # first difference, so that low-frequency wind does not use up the FFT's range

    def __post_init__(self) -> None:
        if self.window not in WINDOW_SIZES:
            raise ValueError(f"window must be one of {WINDOW_SIZES}, not {self.window}")
        if not 1 <= self.hop <= self.window:
            raise ValueError(f"hop must be from 1 to the window, {self.window}, not {self.hop}")
        if not 1 <= self.bands <= (max_bands := min(MAX_BANDS, self.window // 2)):
            raise ValueError(f"bands must be from 1 to {max_bands}, not {self.bands}")
        if not 0 <= self.low_hz < self.high_hz <= self.sample_rate / 2:
            raise ValueError(f"low_hz to high_hz must be a range within 0 to {self.sample_rate / 2:g} Hz")

    def count_frames(self, sample_count: int) -> int:
        """Return the number of frames that cover `sample_count` samples, including a last partial hop."""
        return 1 + max(0, -((self.window - sample_count) // self.hop)) if sample_count else 0


class MelFilter(StrictStruct, frozen=True, kw_only=True):
    """One band's weights over FFT bins: `peak` x `weights` / MAX_FILTER_WEIGHT."""

    first_bin: Annotated[int, Meta(ge=1)]
    peak: Annotated[float, Meta(ge=1e-9, le=1e3)]
    weights: Annotated[tuple[Annotated[int, Meta(ge=0, le=MAX_FILTER_WEIGHT)], ...], Meta(min_length=1)]


class FrontEnd(LogMelConfig, frozen=True, kw_only=True):
    """The parameters with their precomputed filters, so that features do not depend on librosa's version."""

    filters: tuple[MelFilter, ...]

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self.filters) != self.bands:
            raise ValueError(f"filters has {len(self.filters)} entries, but bands is {self.bands}")
        if any(band.first_bin + len(band.weights) > self.window // 2 for band in self.filters):
            raise ValueError(f"a filter reaches the Nyquist bin, {self.window // 2}")


class NormalizationConfig(StrictStruct, frozen=True, kw_only=True):
    """A feature is round((log-mel in dB - center) / `step_db`), saturated to int8.

    The center is `centre_db`. With `band_means` it is relative to each band's mean over the block, which makes the
    features independent of gain.
    """

    band_means: bool
    centre_db: Annotated[float, Meta(ge=-100, le=100)] = 0.0
    step_db: Annotated[float, Meta(ge=0.03, le=4)]
