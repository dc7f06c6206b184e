"""The paper's metrics of windows, including its precision-weighted F1 (equations 1 to 3), and its thresholds."""

import numpy as np

from toolchain.evaluation.threshold_search import (
    ThresholdConstraints,
    ThresholdCurve,
    choose_middle_threshold,
    compute_weighted_f1,
    search_thresholds,
)
from toolchain.training.fit_config import Metrics

WEIGHTED_F1, ACCURACY, MICRO_F1 = "held_out_weighted_f1", "held_out_accuracy", "held_out_micro_f1"

_CANDIDATE_THRESHOLDS = np.arange(5, 100) / 100


def compute_window_metrics(
    targets: np.ndarray, weights: np.ndarray, logits: np.ndarray, *, precision_weight: float
) -> Metrics:
    """Return the macro weighted F1, the accuracy and the micro F1, at a score of 0.5, over the known targets.

    The arrays are windows x labels. The last label is the background, which is predicted only where no call is.
    """
    is_known = weights > 0
    is_true, is_predicted = (targets > 0) & is_known, (logits >= 0) & is_known
    is_predicted[:, -1] = ~is_predicted[:, :-1].any(axis=1) & is_known[:, -1]
    true_positives, predicted, reference = (
        mask.sum(axis=0) for mask in (is_true & is_predicted, is_predicted, is_true)
    )
    metrics = {
        WEIGHTED_F1: compute_weighted_f1(true_positives, predicted, reference, precision_weight).mean(),
        ACCURACY: (is_true == is_predicted)[is_known].sum() / max(is_known.sum(), 1),
        MICRO_F1: compute_weighted_f1(true_positives.sum(), predicted.sum(), reference.sum(), 0.5),
    }
    return {key: round(float(value), 5) for key, value in metrics.items()}


def choose_window_threshold(label: str, is_true: np.ndarray, scores: np.ndarray, precision_weight: float) -> float:
    """Return the middle one of the thresholds with the best weighted F1."""
    curve = ThresholdCurve.from_scores(_CANDIDATE_THRESHOLDS, scores, is_true, reference_count=int(is_true.sum()))
    indices = search_thresholds(label, curve, ThresholdConstraints(), [curve.compute_f1(precision_weight)])
    return choose_middle_threshold(curve, indices)
