"""The settings through which a recipe controls the shared trainer."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from toolchain.training.schedules import Schedule

HOLDOUT_LOSS = "held_out_loss"  # its key in an epoch's metrics

type Metrics = dict[str, float]


@dataclass(frozen=True, kw_only=True)
class FitPlan:
    """The length and the learning rate of one fit."""

    epoch_count: int
    learning_rate: float  # the peak
    schedule: Schedule
    patience: int | None = None  # stop after this many epochs without improvement, and keep the best epoch's weights
    plateau_epochs: int | None = None  # halve the learning rate after this many epochs without improvement


@dataclass(frozen=True, kw_only=True)
class FitConfig:
    """The settings that all the fits of a training run share."""

    plan: FitPlan  # of a fit from the initial weights
    loss: Callable[[Any, Any, Any], Any]  # as in toolchain.training.losses
    activation: Literal["sigmoid", "softmax"] = "sigmoid"  # converts logits to scores
    input_scale: float | None = None  # of int8 features; None for float32 features

    batch_size: int  # on each device or, with `micro_batch_size`, in total
    micro_batch_size: int | None = None  # examples that share batch statistics; their gradients are accumulated
    step_range: tuple[int, int] | None = None  # limits the steps of an epoch, for a sampler that never runs out
    max_steps_per_execution: int = 1

    weight_decay: float = 0
    beta_2: float = 0.999
    clip_norm: float | None = None

    # Early stopping minimizes HOLDOUT_LOSS, or maximizes any other key of `compute_metrics`.
    monitor: str = HOLDOUT_LOSS
    compute_metrics: Callable[[np.ndarray, np.ndarray, np.ndarray], Metrics] | None = None  # arguments as for `loss`

    max_tied_fraction: float | None = None  # of examples with one and the same output; more means a dead network
    calibration_size: int  # examples that set the int8 ranges
    recalibration_batch_count: int = 0  # batches that set the batch-norm statistics before export
    is_per_channel: bool = True  # whether each channel of a kernel has its own int8 scale
    max_int8_loss: float  # in held-out average precision; a larger loss starts quantization-aware training
