"""Event and window metrics, computed from the predictions on annotated recordings. Matching is as in `score`."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import PurePosixPath

import numpy as np
from msgspec import structs

from toolchain.datasets.dataset import AnnotatedRecording
from toolchain.detection.base import PRESENCE_WINDOW_S
from toolchain.evaluation.perturbations import AS_RECORDED
from toolchain.evaluation.predictions import MatchedEvents, RecordingPredictions
from toolchain.evaluation.results import CountsByLabel, RecordingMetrics, WindowMetrics
from toolchain.metrics.matching import Counts, compute_f1_curve
from toolchain.metrics.ranking import compute_average_precision


def apply_thresholds(predictions: RecordingPredictions, thresholds: Mapping[str, float]) -> RecordingPredictions:
    """Keep the labels of `thresholds`, and their events whose score reaches the threshold."""
    events = predictions.events_by_label
    selected = {label: events[label].apply_threshold(value) for label, value in thresholds.items() if label in events}
    return replace(predictions, events_by_label=selected)


def compute_recording_metrics(
    predictions: Sequence[RecordingPredictions],
    thresholds: Mapping[str, float],
    perturbed: Mapping[str, Iterable[RecordingPredictions]],
) -> RecordingMetrics:
    """Compute the metrics of `predictions` and, by condition, of `perturbed`. Both must be at `thresholds`."""
    by_site = defaultdict(list)
    for prediction in predictions:
        by_site[get_site_name(prediction.recording)].append(prediction)
    totals = _count_by_label(predictions)
    return RecordingMetrics(
        hours=sum(prediction.duration_s for prediction in predictions) / 3600,
        classes=totals,
        datasets={site: _count_by_label(members) for site, members in by_site.items()},
        files={prediction.recording.name: _count_by_label([prediction]) for prediction in predictions},
        conditions={
            AS_RECORDED: totals,
            "without_echoes": _count_by_label(predictions, MatchedEvents.drop_echoes),
            **{condition: _count_by_label(members) for condition, members in perturbed.items()},
        },
        windows={
            label: _compute_window_metrics(predictions, label, threshold)
            for label, threshold in thresholds.items()
            if label in totals
        },
    )


def compute_threshold_curve(predictions: Iterable[RecordingPredictions], label: str) -> np.ndarray:
    """Return rows of (threshold, precision, recall, F1) for `label`, by descending threshold."""
    events = [prediction.events_by_label[label] for prediction in predictions if label in prediction.events_by_label]
    return compute_f1_curve(
        np.concatenate([matched.scores for matched in events]),
        np.concatenate([matched.is_matched for matched in events]),
        reference_count=sum(len(matched.reference_spans) for matched in events),
    )


def get_site_name(recording: AnnotatedRecording) -> str:
    """Return the recording's directory relative to the data directory, or "all" for the data directory itself."""
    directory = PurePosixPath(recording.name).parent
    return str(directory) if directory.name else "all"


def round_counts(counts_by_label: CountsByLabel) -> dict[str, dict[str, float]]:
    """Convert the counts to dictionaries with ratios rounded to four decimals, for model.json."""
    return {
        label: {name: round(value, 4) for name, value in structs.asdict(counts).items()}
        for label, counts in counts_by_label.items()
    }


def _count_by_label(
    predictions: Iterable[RecordingPredictions],
    transform: Callable[[MatchedEvents], MatchedEvents] = lambda events: events,
) -> CountsByLabel:
    counts = defaultdict(list)
    for prediction in predictions:
        for label, events in prediction.events_by_label.items():
            counts[label].append(transform(events).count_outcomes())
    return {label: Counts.sum_counts(counts[label]) for label in sorted(counts)}


def _compute_window_metrics(predictions: Sequence[RecordingPredictions], label: str, threshold: float) -> WindowMetrics:
    windows = [_label_windows(prediction, label) for prediction in predictions if label in prediction.events_by_label]
    targets, scores = map(np.concatenate, zip(*windows, strict=True))
    decisions = scores >= threshold
    return WindowMetrics(
        windows=len(targets),
        average_precision=compute_average_precision(targets, scores),
        at_threshold=Counts.from_totals(
            true_positives=int((targets & decisions).sum()),
            predicted_count=int(decisions.sum()),
            reference_count=int(targets.sum()),
        ),
    )


def _label_windows(predictions: RecordingPredictions, label: str) -> tuple[np.ndarray, np.ndarray]:
    """Return the targets and the scores of the windows.

    A window is positive if it contains the center of a reference event. Any other window whose timesteps overlap a
    reference event or an unlabeled annotation is excluded.
    """
    scores, references = predictions.window_scores[label], predictions.events_by_label[label].reference_spans
    targets, is_overlapped = np.zeros((2, len(scores)), bool)
    targets[(references.mean(axis=1) // PRESENCE_WINDOW_S).astype(int).clip(max=len(scores) - 1)] = True
    unlabeled = [(row.start_s, row.end_s) for row in predictions.recording.unlabeled_annotations]
    margin_s = predictions.timestep_span_s / 2
    for start_s, end_s in [*references.tolist(), *unlabeled]:
        first, last = max(0, start_s - margin_s) // PRESENCE_WINDOW_S, (end_s + margin_s) // PRESENCE_WINDOW_S
        is_overlapped[int(first) : int(last) + 1] = True
    mask = (targets | ~is_overlapped) & ~np.isnan(scores)
    return targets[mask], scores[mask]
