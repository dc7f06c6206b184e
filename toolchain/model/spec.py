"""The contents of model.json. docs/model-folder.md describes each field."""

from typing import Annotated, Any, Literal

from msgspec import Meta
from msgspec.structs import force_setattr

from toolchain.features.config import FrontEnd, NormalizationConfig
from toolchain.schema import StrictStruct

FORMAT_VERSION = 1
MAX_LABELS = 1024

_FrameCount = Annotated[int, Meta(ge=1, le=2048)]
_TimestepCount = Annotated[int, Meta(ge=1, le=1_000_000)]


class Grid(StrictStruct, frozen=True, kw_only=True):
    """The positions of input blocks and output timesteps, in frames."""

    block: _FrameCount
    step: _FrameCount
    stride: _FrameCount  # between timesteps; equal to `step` if a block gives one timestep
    offset: Annotated[int, Meta(ge=0)] = 0  # context on each side of a block, which no timestep covers
    latency: int = 0  # the maximum delay from the start of a timestep to its score; always derived

    def __post_init__(self) -> None:
        if self.step % self.stride or self.span < self.stride:
            raise ValueError("step must be a multiple of stride, and at most the block minus twice the offset")
        force_setattr(self, "latency", self.block - self.offset)

    @property
    def timestep_count(self) -> int:
        """The number of output timesteps of one block."""
        return self.step // self.stride

    @property
    def span(self) -> int:
        """The number of frames that one timestep covers."""
        return self.block - 2 * self.offset - (self.timestep_count - 1) * self.stride


class PeakRule(StrictStruct, frozen=True, kw_only=True):
    """An event is `rows` timesteps long, centered on a timestep that none of the next `spacing_rows` exceeds."""

    rows: _TimestepCount
    spacing_rows: _TimestepCount

    def __post_init__(self) -> None:
        if self.spacing_rows < self.rows // 2:
            raise ValueError("spacing_rows must be at least half of rows")


class EventRules(StrictStruct, frozen=True, kw_only=True):
    """How timesteps at or above a label's threshold become events. The stored field names call a timestep a row."""

    min_rows: _TimestepCount = 1
    max_gap_rows: Annotated[int, Meta(ge=0, le=1_000_000)] = 0
    max_rows: _TimestepCount = 1_000_000
    peaks: dict[str, PeakRule] = {}  # noqa: RUF012 (msgspec copies it); replaces the rules above, by label

    def __post_init__(self) -> None:
        if self.min_rows > self.max_rows:
            raise ValueError("min_rows must be at most max_rows")


class ModelSpec(StrictStruct, frozen=True, kw_only=True):
    format_version: int = FORMAT_VERSION
    labels: Annotated[tuple[str, ...], Meta(min_length=1, max_length=MAX_LABELS)]  # one for each network output
    background: str | None = None  # the class of clips with no call; it need not be an output
    activation: Literal["sigmoid", "softmax", "none"]  # converts outputs to scores
    front_end: FrontEnd
    normalisation: NormalizationConfig
    grid: Grid
    clip_samples: Annotated[int, Meta(ge=1)]  # the length of a training clip, which fills one block
    trained_band_hz: tuple[float, float]  # the part of the front end's range that the training audio covered
    thresholds: dict[str, Annotated[float, Meta(ge=0, le=1)]]  # a label without one gives no events
    events: EventRules
    metrics: dict[str, Any] = {}  # noqa: RUF012 (msgspec copies it)

    def __post_init__(self) -> None:
        if len(set(self.labels)) < len(self.labels):
            raise ValueError("a label appears twice")
        if unknown_labels := self.thresholds.keys() - self.labels:
            raise ValueError(f"there is a threshold for {min(unknown_labels)!r}, which is not a label")
        if unknown_labels := self.events.peaks.keys() - self.labels:
            raise ValueError(f"there is a peak rule for {min(unknown_labels)!r}, which is not a label")
        if self.front_end.count_frames(self.clip_samples) != self.grid.block:
            raise ValueError(f"a clip of {self.clip_samples} samples does not give a block of {self.grid.block} frames")
