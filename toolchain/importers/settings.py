"""The settings file of `import`: the labels, the front end and the input scaling of a network."""

import tomllib
from pathlib import Path
from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from toolchain.errors import ToolchainError
from toolchain.features.config import LogMelConfig, NormalizationConfig
from toolchain.model.spec import MAX_LABELS
from toolchain.schema import StrictStruct


class InputConfig(StrictStruct, frozen=True, kw_only=True):
    """The network was trained on (level in dB - centre_db) / unit_db; with `band_means`, less each band's mean."""

    layout: Literal["time-by-band", "band-by-time"] | None = None  # needed only where the shape is ambiguous
    band_means: bool = False
    centre_db: float
    unit_db: Annotated[float, Meta(gt=0)]

    def build_normalization(self, scale: float, zero_point: int) -> NormalizationConfig:
        """Return the normalization that produces an int8 input with this `scale` and `zero_point`."""
        step_db = self.unit_db * scale
        fields = {"band_means": self.band_means, "centre_db": self.centre_db - zero_point * step_db, "step_db": step_db}
        try:
            return msgspec.convert(fields, NormalizationConfig)
        except msgspec.ValidationError as error:
            raise ToolchainError(
                f"The network's input would run from {fields['centre_db'] - 128 * step_db:.4g} dB in steps of "
                f"{step_db:.3g} dB, which the front end cannot produce ({error}). Check centre_db and unit_db."
            ) from error


class ImportSettings(StrictStruct, frozen=True, kw_only=True):
    labels: Annotated[tuple[str, ...], Meta(min_length=1, max_length=MAX_LABELS)]  # in the order of the outputs
    background: str | None = None
    activation: Literal["sigmoid", "softmax", "none"] | None = None  # needed only where the network ends in neither
    threshold: Annotated[float, Meta(ge=0, le=1)] = 0.5
    step: Annotated[int, Meta(ge=1)] | None = None  # frames between blocks
    front_end: LogMelConfig
    input: InputConfig

    def resolve_input_layout(self, shape: tuple[int, ...]) -> tuple[int, bool]:
        """Return the frame count of an input of `shape`, and whether its band axis precedes its frame axis."""
        sizes, bands = [size for size in shape if size > 1], self.front_end.bands
        if len(sizes) != 2 or bands not in sizes:
            raise ToolchainError(f"The network's input shape is {shape}, not frames x {bands} bands.")
        if sizes[0] == sizes[1] and not self.input.layout:
            raise ToolchainError(f'An input of {shape} could be "time-by-band" or "band-by-time". Set input.layout.')
        is_bands_first = self.input.layout == "band-by-time" if self.input.layout else sizes[0] == bands
        if sizes[0 if is_bands_first else 1] != bands:
            raise ToolchainError(f"An input of {shape} is not {self.input.layout} with {bands} bands.")
        return sizes[1 if is_bands_first else 0], is_bands_first


def load_import_settings(path: Path) -> ImportSettings:
    """Read a TOML settings file. Raises ToolchainError if it is invalid."""
    try:
        return msgspec.convert(tomllib.loads(path.read_text(encoding="utf-8-sig")), ImportSettings)
    except (tomllib.TOMLDecodeError, msgspec.ValidationError, UnicodeDecodeError) as error:
        raise ToolchainError(f"{path}: {error}") from error
