"""The fields of a clip classifier's preset. docs/training.md describes each one."""

from typing import TYPE_CHECKING, Annotated, Any, Literal

from msgspec import Meta, field

from toolchain.errors import ToolchainError
from toolchain.features.config import LogMelConfig
from toolchain.schema import StrictStruct
from toolchain.training.preset_fields import (
    Count,
    FoldCount,
    HoldoutFraction,
    OptionalCount,
    Positive,
    Probability,
    ProperFraction,
    StepDecibels,
    WeightDecay,
)

if TYPE_CHECKING:
    from toolchain.training.job import TrainingJob
    from toolchain.training.recipe import Recipe

_Size = tuple[Count, Count]  # frames, bands


class FrontEndConfig(StrictStruct, frozen=True, kw_only=True):
    """An edge of the band that is omitted is derived from the training clips."""

    sample_rate: Annotated[int, Meta(ge=10, le=384_000)]
    window: int
    hop: int
    bands: int
    low_hz: float | None = None
    high_hz: float | None = None
    preemphasis: bool = False
    band_means: bool = False
    step_db: StepDecibels

    def __post_init__(self) -> None:
        self.create_log_mel_config(0, self.sample_rate / 2)

    def create_log_mel_config(self, low_hz: float, high_hz: float) -> LogMelConfig:
        """Return the settings, with `low_hz` and `high_hz` for any edge that the preset omits."""
        return LogMelConfig(
            sample_rate=self.sample_rate,
            window=self.window,
            hop=self.hop,
            bands=self.bands,
            low_hz=low_hz if self.low_hz is None else self.low_hz,
            high_hz=high_hz if self.high_hz is None else self.high_hz,
            preemphasis=self.preemphasis,
        )


# A layer's class name, in lower case, is its `kind` in a preset.
class _Layer(StrictStruct, frozen=True, kw_only=True, tag_field="kind", tag=str.lower):
    dropout: ProperFraction = 0  # on the layer's output


class WeightedLayer(_Layer, frozen=True, kw_only=True):
    batch_norm: bool = False
    relu: bool = True


class Convolution(WeightedLayer, frozen=True, kw_only=True):
    channels: Count
    kernel: _Size


class Depthwise(WeightedLayer, frozen=True, kw_only=True):
    kernel: _Size


class Dense(WeightedLayer, frozen=True, kw_only=True):
    channels: Count


class Pool(_Layer, frozen=True, kw_only=True):
    size: _Size


class Mean(_Layer, frozen=True, kw_only=True):
    """Global average pooling."""


class Max(_Layer, frozen=True, kw_only=True):
    """Global max pooling."""


Layer = Convolution | Depthwise | Dense | Pool | Mean | Max


class NetworkConfig(StrictStruct, frozen=True, kw_only=True):
    """`layers` are followed by a dense layer that gives the logits."""

    bands_as_channels: bool = False
    per_channel: bool = True  # scales of the int8 weights
    activation: Literal["sigmoid", "softmax"]
    layers: Annotated[tuple[Layer, ...], Meta(max_length=64)]


class FittingConfig(StrictStruct, frozen=True, kw_only=True):
    held_out: HoldoutFraction = 0.2
    folds: FoldCount | None = None  # replaces `held_out` and `refit_epochs`
    batch: Count
    epochs: Count
    learning_rate: Positive
    patience: Count | None = None  # of early stopping; without it the learning rate follows a cosine
    weight_decay: WeightDecay = 0
    max_int8_loss: ProperFraction = field(default=0.002, name="most_int8_loss")
    refit_epochs: OptionalCount = 0  # on every group, after the fit with a holdout


class AugmentationConfig(StrictStruct, frozen=True, kw_only=True):
    mixture_count: Annotated[int, Meta(ge=1, le=200_000)] = field(name="scenes")
    blocks: Annotated[int, Meta(ge=1, le=32)]  # cut from each mixture
    tempo: Annotated[float, Meta(ge=0, le=0.5)] = 0
    pitch: Annotated[float, Meta(ge=0, le=0.5)] = 0
    gain_db: Annotated[float, Meta(ge=0, le=60)] = 0
    tilt_db: Annotated[float, Meta(ge=0, le=60)] = 0
    warp: Probability = 0
    warp_seconds: Annotated[float, Meta(ge=0, le=10)] = 0.07
    echo: Probability = 0
    rotate: Probability = 0
    mix: Probability = 0
    mix_snr_db: tuple[float, float] = (0, 20)
    wind: Probability = 0
    silence: Probability = 0


class EventConfig(StrictStruct, frozen=True, kw_only=True):
    step: Count  # frames
    min_rows: Count = 1
    max_gap_rows: OptionalCount = 0
    max_seconds: Positive
    precision: Annotated[float, Meta(gt=0, le=1)] | None = None
    false_alarms_per_hour: Annotated[float, Meta(ge=0)] | None = None
    recall_cap: Annotated[float, Meta(gt=0, le=1)] | None = None

    def __post_init__(self) -> None:
        if self.precision is None and self.false_alarms_per_hour is None:
            raise ValueError("set precision or false_alarms_per_hour, for which thresholds are chosen")


class ClipPreset(StrictStruct, frozen=True, kw_only=True):
    clip_seconds: Positive
    front_end: FrontEndConfig
    network: NetworkConfig
    fitting: FittingConfig
    augmentation: AugmentationConfig | None = None
    events: EventConfig

    def __post_init__(self) -> None:
        if not 2 <= self.block <= 2048:
            raise ValueError(f"clip_seconds gives {self.block} frames; a block has from 2 to 2048")
        if self.events.step > self.block:
            raise ValueError(f"the step must be at most the block, {self.block} frames")
        if self.max_rows < self.events.min_rows:
            raise ValueError("max_seconds is shorter than a clip and min_rows steps")

    @property
    def clip_samples(self) -> int:
        return round(self.clip_seconds * self.front_end.sample_rate)

    @property
    def block(self) -> int:
        return self.front_end.create_log_mel_config(0, self.front_end.sample_rate / 2).count_frames(self.clip_samples)

    @property
    def max_rows(self) -> int:
        """The largest number of timesteps whose event stays within `max_seconds`."""
        frames = int(self.events.max_seconds * self.front_end.sample_rate / self.front_end.hop)
        return 1 + (frames - self.block) // self.events.step

    def check_options(self, *, has_constraints: bool, should_refit: bool) -> None:
        """Raise ToolchainError for an option of `train` that this recipe does not support."""
        if should_refit:
            raise ToolchainError("--refit belongs to the whale-paper preset.")

    def create_recipe(self, job: TrainingJob) -> Recipe[Any, Any, Any]:
        """Import TensorFlow, and prepare the data."""
        from toolchain.training.recipes.clip_classifier.recipe import ClipClassifierRecipe

        return ClipClassifierRecipe(self, job)
