"""The contents of an AttentionModel's model.json. docs/whale-paper.md describes each field."""

import math
from typing import Annotated, Any, Literal

from msgspec import Meta

from toolchain.model.spec import FORMAT_VERSION, MAX_LABELS
from toolchain.schema import StrictStruct

_Size = Annotated[int, Meta(ge=2, le=4096)]
_Positive = Annotated[float, Meta(gt=0, le=1e6)]
_Seconds = Annotated[float, Meta(ge=0)]
_Percent = Annotated[float, Meta(ge=0, le=100)]
UnitInterval = Annotated[float, Meta(ge=0, le=1)]


class AttentionFeatureConfig(StrictStruct, frozen=True, kw_only=True):
    """The paper's Table 2. `window`, `hop` and `fft` count samples; `block` and `step` count frames."""

    sample_rate: Annotated[int, Meta(ge=10, le=48_000)]
    filter_order: Annotated[int, Meta(ge=1, le=10)]
    filter_band_hz: tuple[_Positive, _Positive]
    window: _Size
    hop: _Size
    fft: Annotated[int, Meta(ge=64, le=4096)]
    smoothing_bins: Annotated[float, Meta(gt=0, le=1000)]
    contrast_band_hz: tuple[_Positive, _Positive]
    percentiles: tuple[_Percent, _Percent]
    range_db: _Positive
    wavelet: Literal["db4"]
    wavelet_levels: Annotated[int, Meta(ge=1, le=6)]
    block: Annotated[int, Meta(ge=2, le=256)]
    step: Annotated[int, Meta(ge=1)]

    def __post_init__(self) -> None:
        if not self.hop <= self.window <= self.fft or self.step > self.block:
            raise ValueError("hop must be at most window, window at most fft, and step at most block")
        for low, high in (self.filter_band_hz, self.contrast_band_hz):
            if not low < high < self.sample_rate / 2:
                raise ValueError("each band must satisfy low < high < sample_rate / 2")
        if self.band.stop - self.band.start < 2:
            raise ValueError("contrast_band_hz must hold at least two bins")
        if self.percentiles[0] >= self.percentiles[1]:
            raise ValueError("percentiles must be increasing")

    @property
    def shape(self) -> tuple[int, int, int]:
        """The shape of one window's features: bins, frames, channels."""
        return self.fft // 2 + 1, self.block, 3

    @property
    def band(self) -> slice:
        """The bins of the contrast band."""
        low, high = (hz * self.fft / self.sample_rate for hz in self.contrast_band_hz)
        return slice(math.ceil(low), math.floor(high) + 1)

    @property
    def high_hz(self) -> float:
        return self.contrast_band_hz[1]

    @property
    def frame_s(self) -> float:
        return self.hop / self.sample_rate

    @property
    def window_s(self) -> float:
        """The time between the centers of a window's first and last frames."""
        return (self.block - 1) * self.hop / self.sample_rate

    @property
    def step_s(self) -> float:
        return self.step * self.hop / self.sample_rate

    @property
    def window_samples(self) -> int:
        """The number of samples that a window's frames cover."""
        return (self.block - 1) * self.hop + self.window


class Standardization(StrictStruct, frozen=True, kw_only=True):
    """The statistics of each feature channel, over the training windows."""

    mean: tuple[float, float, float] = (0, 0, 0)
    deviation: tuple[_Positive, _Positive, _Positive] = (1, 1, 1)


class HeadConfig(StrictStruct, frozen=True, kw_only=True):
    """How one label's attention becomes events."""

    median_frames: Annotated[int, Meta(ge=1, le=256)]
    alpha: float  # a region's attention exceeds the mean by this many standard deviations
    max_gap_s: _Seconds
    max_overlap: UnitInterval  # the intersection over union above which two events are one call
    min_s: _Seconds
    median_s: _Positive
    max_s: _Seconds

    def __post_init__(self) -> None:
        if not self.min_s <= self.median_s <= self.max_s:
            raise ValueError("the durations must satisfy min_s <= median_s <= max_s")


class AttentionSpec(StrictStruct, frozen=True, kw_only=True):
    format_version: int = FORMAT_VERSION
    system: Literal["whale-paper"] = "whale-paper"
    labels: Annotated[tuple[str, ...], Meta(min_length=2, max_length=MAX_LABELS)]  # the background is the last
    front_end: AttentionFeatureConfig
    standardisation: Standardization
    thresholds: dict[str, UnitInterval]  # a label without one is never present
    head: dict[str, HeadConfig]
    metrics: dict[str, Any] = {}  # noqa: RUF012 (msgspec copies it)

    def __post_init__(self) -> None:
        if len(set(self.labels)) < len(self.labels):
            raise ValueError("a label appears twice")
        if not self.thresholds.keys() <= self.head.keys() == set(self.labels[:-1]):
            raise ValueError("each label but the last needs a head, and only those can have a threshold")

    @property
    def background(self) -> str:
        return self.labels[-1]

    @property
    def clip_samples(self) -> int:
        """The longest audio that gives one window."""
        return (self.front_end.block - 1) * self.front_end.hop

    @property
    def trained_band_hz(self) -> tuple[float, float]:
        return self.front_end.contrast_band_hz
