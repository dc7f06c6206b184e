"""The fields of the whale-paper preset. docs/whale-paper.md describes them."""

import math
from typing import TYPE_CHECKING, Annotated, Any, Literal

from msgspec import Meta, field

from toolchain.errors import ToolchainError
from toolchain.model.attention_spec import AttentionFeatureConfig, UnitInterval
from toolchain.schema import StrictStruct
from toolchain.training.preset_fields import Count, FoldCount, HoldoutFraction, Positive, ProperFraction

if TYPE_CHECKING:
    from toolchain.training.job import TrainingJob
    from toolchain.training.recipe import Recipe


class FittingConfig(StrictStruct, frozen=True, kw_only=True):
    max_background_fraction: Annotated[float, Meta(gt=0, lt=1)] = field(name="background_share")  # of training windows
    batch: Count
    learning_rate: Positive  # at both ends of each epoch
    peak_learning_rate: Positive  # in its middle
    clip_norm: Positive
    focal_gamma: Annotated[float, Meta(ge=0, le=10)]
    background_focal_alpha: UnitInterval
    precision_weight: UnitInterval
    epochs: Count
    patience: Count
    held_out: HoldoutFraction
    folds: FoldCount | None = None  # replaces `held_out`
    max_int8_loss: ProperFraction = field(default=0.01, name="most_int8_loss")


class CallClass(StrictStruct, frozen=True, kw_only=True):
    median_s: Positive
    focal_alpha: UnitInterval
    median_frames: Annotated[int, Meta(ge=1, le=256)]
    alpha: float
    max_gap_s: Annotated[float, Meta(ge=0)]
    max_overlap: UnitInterval


class AttentionPreset(StrictStruct, frozen=True, kw_only=True):
    system: Literal["whale-paper"]
    front_end: AttentionFeatureConfig
    fitting: FittingConfig
    classes: Annotated[dict[str, CallClass], Meta(min_length=1)]

    def find_call_class(self, label: str, median_s: float) -> CallClass:
        """Return the class named `label`, or else the one whose median duration is nearest to `median_s`."""
        nearest = min(self.classes.values(), key=lambda call_class: abs(math.log(call_class.median_s / median_s)))
        return self.classes.get(label, nearest)

    def check_options(self, *, has_constraints: bool, should_refit: bool) -> None:
        """Raise ToolchainError for an option of `train` that this recipe does not support."""
        if has_constraints:
            raise ToolchainError("whale-paper chooses its thresholds by its preset's precision_weight.")

    def create_recipe(self, job: TrainingJob) -> Recipe[Any, Any, Any]:
        """Import TensorFlow, and prepare the data."""
        from toolchain.training.recipes.attention_baseline.recipe import AttentionBaselineRecipe

        return AttentionBaselineRecipe(self, job)
