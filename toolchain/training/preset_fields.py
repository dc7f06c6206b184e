"""Validated field types that the presets of all recipes share."""

from typing import Annotated

from msgspec import Meta

Count = Annotated[int, Meta(ge=1, le=4096)]
OptionalCount = Annotated[int, Meta(ge=0, le=4096)]  # 0 turns the feature off
FoldCount = Annotated[int, Meta(ge=2, le=20)]
Probability = Annotated[float, Meta(ge=0, le=1)]
ProperFraction = Annotated[float, Meta(ge=0, lt=1)]
HoldoutFraction = Annotated[float, Meta(gt=0, le=0.5)]
Positive = Annotated[float, Meta(gt=0, le=1e6)]
StepDecibels = Annotated[float, Meta(ge=0.03, le=4)]
WeightDecay = Annotated[float, Meta(ge=0, le=10)]
