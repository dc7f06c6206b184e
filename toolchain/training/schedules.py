"""Learning-rate schedules. Each maps 0-based step indices to fractions of the peak learning rate."""

import math
from collections.abc import Callable

import numpy as np

type Schedule = Callable[[np.ndarray, int, int], np.ndarray]  # (steps, steps_per_epoch, epoch_count)

_COSINE_WARMUP_FRACTION = 0.05
_TRAPEZOID_WARMUP_STEPS = 20
_TRAPEZOID_DECAY_FRACTION = 0.7


def compute_constant_schedule(steps: np.ndarray, steps_per_epoch: int, epoch_count: int) -> np.ndarray:
    """Stay at the peak."""
    return np.ones(len(steps))


def compute_cosine_schedule(steps: np.ndarray, steps_per_epoch: int, epoch_count: int) -> np.ndarray:
    """Rise linearly from 0, then follow a cosine down to 0."""
    total = steps_per_epoch * epoch_count
    warmup = math.ceil(_COSINE_WARMUP_FRACTION * total)
    return np.where(steps < warmup, steps / warmup, (1 + np.cos(np.pi * (steps - warmup) / max(1, total - warmup))) / 2)


def compute_trapezoid_schedule(steps: np.ndarray, steps_per_epoch: int, epoch_count: int) -> np.ndarray:
    """Rise linearly, stay at the peak, then fall linearly to 0."""
    total = steps_per_epoch * epoch_count
    rise, fall = (steps + 1) / _TRAPEZOID_WARMUP_STEPS, (total - steps) / (_TRAPEZOID_DECAY_FRACTION * total)
    return np.minimum(rise, fall).clip(max=1)


def compute_cyclical_schedule(
    steps: np.ndarray, steps_per_epoch: int, epoch_count: int, *, min_fraction: float
) -> np.ndarray:
    """Rise from `min_fraction` and return within each epoch, so that validation always sees settled weights."""
    height = 1 - np.abs(2 * (steps % steps_per_epoch + 0.5) / steps_per_epoch - 1)
    return min_fraction + height * (1 - min_fraction)
