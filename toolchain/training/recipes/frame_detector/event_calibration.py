"""Chooses each label's threshold and event duration from the events that were predicted in held-out audio."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from toolchain.errors import ToolchainError
from toolchain.evaluation.predictions import RecordingPredictions, match_events
from toolchain.evaluation.threshold_search import ThresholdConstraints, ThresholdCurve, search_thresholds
from toolchain.model.spec import ModelSpec, PeakRule

MIN_THRESHOLD = 0.05

_DURATION_FACTORS = (1, 1.25, 1.5)  # of the median call; a longer event tolerates an annotation that is off center
_F1_TOLERANCE = 0.01  # a few held-out groups cannot resolve a smaller difference


def build_threshold_curve(predictions: Sequence[RecordingPredictions], label: str) -> ThresholdCurve:
    """Return the curve over the recordings that cover `label`, with each distinct score as a threshold."""
    covering = [each for each in predictions if label in each.events_by_label]
    events = [each.events_by_label[label] for each in covering]
    scores = np.concatenate([each.scores for each in events])
    return ThresholdCurve.from_scores(
        np.unique(scores),
        scores,
        np.concatenate([each.is_matched for each in events]),
        reference_count=sum(len(each.reference_spans) for each in events),
        hours=sum(each.duration_s for each in covering) / 3600,
    )


def choose_event_rule(
    predictions: Sequence[RecordingPredictions], label: str, spec: ModelSpec, constraints: ThresholdConstraints
) -> tuple[float, PeakRule, list[RecordingPredictions]]:
    """Return the threshold and the peak rule with the best F1, and `predictions` with that rule's event duration.

    Raises ToolchainError if no event matches a call.
    """
    rule, frame_s = spec.events.peaks[label], spec.front_end.hop / spec.front_end.sample_rate
    frame_counts = sorted({min(round(rule.rows * factor), 2 * rule.spacing_rows) for factor in _DURATION_FACTORS})
    resized = {n: [_resize_events(each, label, n * frame_s) for each in predictions] for n in frame_counts}
    curves = {n: build_threshold_curve(resized[n], label) for n in frame_counts}
    frame_count = max(frame_counts, key=lambda n: curves[n].compute_f1().max(initial=0))
    if not (curve := curves[frame_count]).true_positives.any():
        raise ToolchainError(
            f"No held-out call of {label!r} was found, at any threshold. Check that the annotations line up with "
            "the audio; then add recordings, or raise --epochs."
        )
    indices = search_thresholds(label, curve, constraints, [curve.compute_f1()], tolerance=_F1_TOLERANCE)
    return (
        _center_threshold(curve, indices),
        PeakRule(rows=frame_count, spacing_rows=rule.spacing_rows),
        resized[frame_count],
    )


def _resize_events(predictions: RecordingPredictions, label: str, duration_s: float) -> RecordingPredictions:
    if label not in predictions.events_by_label:
        return predictions
    events = predictions.events_by_label[label]
    spans = events.predicted_spans.mean(axis=1, keepdims=True) + np.array([-0.5, 0.5]) * duration_s
    resized = match_events(predictions.recording, label, spans, events.scores)
    return replace(predictions, events_by_label=predictions.events_by_label | {label: resized})


def _center_threshold(curve: ThresholdCurve, indices: np.ndarray) -> float:
    """Return the score nearest the middle of the range of `indices`, which generalizes better than the optimum."""
    # Any threshold above the next lower score gives the same events.
    lows, highs = np.r_[MIN_THRESHOLD, curve.thresholds][indices], curve.thresholds[indices]
    middle = (lows[0] + highs[-1]) / 2
    candidates = np.clip(middle, lows + (highs - lows) / 10, highs)
    return float(np.floor(candidates[np.abs(candidates - middle).argmin()] * 1e4) / 1e4)
