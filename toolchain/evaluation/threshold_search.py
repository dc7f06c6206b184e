"""The search for a threshold, which every recipe runs on its held-out predictions with its own objective."""

import warnings
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np

type _Counts = np.ndarray | np.integer | int


@dataclass(frozen=True, kw_only=True)
class ThresholdConstraints:
    precision: float | None = None  # the minimum
    false_alarms_per_hour: float | None = None  # the maximum

    def get_explicit_limits(self) -> dict[str, float]:
        return {name: value for name, value in asdict(self).items() if value is not None}


@dataclass(frozen=True, kw_only=True)
class ThresholdCurve:
    """The outcomes of one label at each candidate threshold. The arrays have one length, and `thresholds` ascend."""

    thresholds: np.ndarray
    true_positives: np.ndarray
    predicted_counts: np.ndarray
    false_alarms: np.ndarray
    reference_count: int
    false_alarm_hours: float

    @classmethod
    def from_scores(
        cls, thresholds: np.ndarray, scores: np.ndarray, is_true: np.ndarray, *, reference_count: int, hours: float = 1
    ) -> Self:
        """Count the predictions whose `scores` reach each threshold. `is_true` marks the correct predictions."""
        true_positives, false_alarms = (
            mask.sum() - np.searchsorted(np.sort(scores[mask]), thresholds) for mask in (is_true, ~is_true)
        )
        return cls(
            thresholds=thresholds,
            true_positives=true_positives,
            predicted_counts=true_positives + false_alarms,
            false_alarms=false_alarms,
            reference_count=reference_count,
            false_alarm_hours=hours,
        )

    @classmethod
    def from_sum(cls, curves: Sequence[Self]) -> Self:
        """Pool the curves of separate audio, which must have the same thresholds."""
        names = vars(curves[0]).keys() - {"thresholds"}
        sums: dict[str, Any] = {name: sum(getattr(curve, name) for curve in curves) for name in names}
        return cls(thresholds=curves[0].thresholds, **sums)

    def compute_f1(self, precision_weight: float = 0.5) -> np.ndarray:
        """Return the weighted harmonic mean of precision and recall, at each threshold."""
        return compute_weighted_f1(self.true_positives, self.predicted_counts, self.reference_count, precision_weight)


def compute_weighted_f1(
    true_positives: _Counts, predicted_count: _Counts, reference_count: _Counts, precision_weight: float
) -> np.ndarray:
    """Return the harmonic mean in which precision has `precision_weight`, and recall the rest. It is 0 if undefined."""
    denominator = precision_weight * predicted_count + (1 - precision_weight) * reference_count
    return true_positives / np.maximum(denominator, 1e-12)


def search_thresholds(
    label: str,
    curve: ThresholdCurve,
    constraints: ThresholdConstraints,
    objectives: Sequence[np.ndarray],
    *,
    tolerance: float = 0,
) -> np.ndarray:
    """Return the ascending indices of the best thresholds among those that find a call and meet `constraints`.

    Each of `objectives` is maximized in turn, to within `tolerance`, and the next one breaks its ties.
    If no threshold meets the constraints, warn, and search those that come nearest.
    """
    false_alarm_rates, violations = curve.false_alarms / curve.false_alarm_hours, np.zeros(len(curve.thresholds))
    if constraints.precision is not None:
        violations += (constraints.precision - curve.true_positives / curve.predicted_counts.clip(min=1)).clip(min=0)
    if constraints.false_alarms_per_hour is not None:
        violations += (false_alarm_rates - constraints.false_alarms_per_hour).clip(min=0)
    indices = np.flatnonzero(curve.true_positives) if curve.true_positives.any() else np.arange(len(violations))
    indices = indices[violations[indices] == violations[indices].min()]
    for objective in objectives:
        indices = indices[objective[indices] >= objective[indices].max() - tolerance]
    middle = indices[len(indices) // 2]
    if violations[middle] or not curve.true_positives[middle]:
        rate = (
            f", and {false_alarm_rates[middle]:.1f} false alarms an hour" if constraints.get_explicit_limits() else ""
        )
        warnings.warn(
            f"No threshold meets the target for {label}. On held-out data the nearest gives "
            f"{curve.true_positives[middle]} true events of {curve.predicted_counts[middle]}{rate}.",
            stacklevel=2,
        )
    return indices


def choose_middle_threshold(curve: ThresholdCurve, indices: np.ndarray) -> float:
    """Return the middle one of equally good thresholds, which has the widest margin on each side."""
    return float(curve.thresholds[indices[len(indices) // 2]])
