"""The fields of a frame detector's preset. docs/whales.md describes each one."""

from typing import TYPE_CHECKING, Annotated, Any

from msgspec import Meta, field
from msgspec.structs import astuple

from toolchain.errors import ToolchainError
from toolchain.features.config import MAX_BANDS
from toolchain.schema import StrictStruct
from toolchain.training.preset_fields import (
    Count,
    FoldCount,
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

POOL_SIZE = 4  # frames in a timestep of the middle scale, and such timesteps in one of the coarse scale
LANE_COUNT = 16  # channels that the vector kernels process at once

_ChannelCount = Annotated[int, Meta(ge=1, le=256)]
_KernelSize = Annotated[int, Meta(ge=1, le=127)]
_Decibels = Annotated[float, Meta(ge=-60, le=60)]


class FramingConfig(StrictStruct, frozen=True, kw_only=True):
    """The frames and blocks. `block` and `offset` count frames."""

    window_seconds: Positive
    hop_seconds: Positive
    block: Annotated[int, Meta(ge=POOL_SIZE**2, le=2048, multiple_of=POOL_SIZE**2)]
    offset: Annotated[int, Meta(ge=0, multiple_of=POOL_SIZE)]
    max_bands: Annotated[int, Meta(ge=LANE_COUNT, le=MAX_BANDS, multiple_of=LANE_COUNT)] = field(name="most_bands")
    step_db: StepDecibels
    floor_db: Annotated[float, Meta(ge=-60, le=0)]
    widest_band_hz: tuple[Positive, Positive]  # for a label whose annotations give no frequencies
    band_hz: tuple[Positive, Positive] | None = None  # overrides the annotations' frequencies

    def __post_init__(self) -> None:
        if 2 * self.offset >= self.block:
            raise ValueError(f"offset ({self.offset}) must be less than half of block ({self.block})")
        if 2 * self.hop_seconds > self.window_seconds:
            raise ValueError("hop_seconds must be at most half of window_seconds")
        if any(low >= high for low, high in (self.widest_band_hz, self.band_hz or (0, 1))):
            raise ValueError("widest_band_hz and band_hz must each give the lower frequency first")


class NetworkConfig(StrictStruct, frozen=True, kw_only=True):
    first_channels: _ChannelCount
    fine_channels: _ChannelCount
    coarse_channels: _ChannelCount
    middle_kernel: _KernelSize
    coarse_kernels: tuple[_KernelSize, _KernelSize]


class FittingConfig(StrictStruct, frozen=True, kw_only=True):
    folds: FoldCount
    batch: Count  # blocks on each device
    epochs: Count
    screening_epochs: OptionalCount = 0
    epoch_steps: tuple[Count, Count]  # an epoch samples as much audio as there is, within these limits
    learning_rate: Positive
    weight_decay: WeightDecay
    max_int8_loss: ProperFraction = field(default=0.01, name="most_int8_loss")


class AugmentationConfig(StrictStruct, frozen=True, kw_only=True):
    with_call: Probability = 0.5
    speed: Annotated[float, Meta(ge=0, le=0.5)] = 0
    empty: Probability = 0
    song: Probability = 0
    song_db: tuple[_Decibels, _Decibels] = (19, 36)
    song_speed: Annotated[float, Meta(ge=0, le=0.4)] = 0
    interferer: Probability = field(default=0, name="rival")
    interferer_db: tuple[_Decibels, _Decibels] = field(default=(-12, -2), name="rival_db")
    coloration_db: Annotated[float, Meta(ge=0, le=20)] = field(default=0, name="colour_db")
    reverberation: Probability = 0
    echo: Probability = 0
    echo_seconds: tuple[Positive, Positive] = (1, 6)
    echo_db: tuple[_Decibels, _Decibels] = (-10, 0)
    precursor_db: tuple[_Decibels, _Decibels] = (-12, -4)
    boost_db: Annotated[float, Meta(ge=0, le=60)] = 0
    mix: Probability = 0
    mix_db: tuple[_Decibels, _Decibels] = (-6, 6)
    noise: Probability = 0
    noise_db: tuple[_Decibels, _Decibels] = (-12, 0)
    dropout: Probability = 0
    edge: Probability = 0

    def __post_init__(self) -> None:
        for value in astuple(self):
            if isinstance(value, tuple) and value[0] > value[1]:
                raise ValueError(f"the range {list(value)} must give its minimum first")


class FramePreset(StrictStruct, frozen=True, kw_only=True):
    framing: FramingConfig = field(name="rows")
    network: NetworkConfig
    fitting: FittingConfig
    augmentation: AugmentationConfig

    def check_options(self, *, has_constraints: bool, should_refit: bool) -> None:
        """Raise ToolchainError for an option of `train` that this recipe does not support."""
        if should_refit:
            raise ToolchainError("--refit belongs to the whale-paper preset.")

    def create_recipe(self, job: TrainingJob) -> Recipe[Any, Any, Any]:
        """Import TensorFlow, and prepare the data."""
        from toolchain.training.recipes.frame_detector.recipe import FrameDetectorRecipe

        return FrameDetectorRecipe(self, job)
