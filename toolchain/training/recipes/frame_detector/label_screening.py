"""Finds recordings whose annotations mark another multipath arrival of each call than the other recordings' do.

An annotator may follow an arrival that fades. The clear arrival beside it is then trained as a negative.
"""

import warnings
from collections.abc import Sequence
from dataclasses import replace

from toolchain.evaluation.predictions import ECHO_TOLERANCE_S, RecordingPredictions
from toolchain.training.recipes.frame_detector.event_calibration import build_threshold_curve
from toolchain.training.recipes.frame_detector.segments import CachedSegment

_MIN_MISALIGNED_COUNT = 20
_MIN_MISALIGNED_FRACTION = 1 / 3  # of a recording's events that are on or near an annotation
_MAX_DROPPED_FRACTION = 1 / 3  # of a label's calls; more would be a convention of the data set, and not an outlier


def drop_misaligned_annotations(
    folds: list[list[CachedSegment]], predictions: Sequence[RecordingPredictions], label: str
) -> list[list[CachedSegment]]:
    """Return `folds` with `label` not covered in such recordings, and warn of them. `predictions` are held out."""
    curve = build_threshold_curve(predictions, label)
    if not len(curve.thresholds):
        return folds
    threshold = curve.thresholds[::-1][curve.compute_f1()[::-1].argmax()]  # the highest among equals
    call_counts = {}  # of the recordings to drop, by name
    for each in predictions:
        if label in each.events_by_label:
            events = each.events_by_label[label].apply_threshold(threshold)
            misaligned_count = len(events.predicted_spans) - len(events.drop_echoes().predicted_spans)
            nearby_count = misaligned_count + events.count_outcomes().tp
            if misaligned_count >= max(_MIN_MISALIGNED_COUNT, _MIN_MISALIGNED_FRACTION * nearby_count):
                call_counts[each.recording.name] = len(events.reference_spans)
    screened = [[_drop_label(s, label) if s.recording.name in call_counts else s for s in fold] for fold in folds]
    fold_count = sum(any(label in segment.recording.labels for segment in fold) for fold in screened)
    if not call_counts or sum(call_counts.values()) > _MAX_DROPPED_FRACTION * curve.reference_count or fold_count < 2:
        return folds
    warnings.warn(
        f"In {', '.join(sorted(call_counts))}, the clearest {label!r} often lies up to {ECHO_TOLERANCE_S} s from its "
        "annotation, unlike in the other recordings. Those annotations are left out of training and of the held-out "
        "metrics; check them. screening_epochs = 0 in the preset keeps them.",
        stacklevel=1,
    )
    return [remaining for fold in screened if (remaining := [s for s in fold if s.recording.covered_labels])]


def _drop_label(segment: CachedSegment, label: str) -> CachedSegment:
    recording = segment.recording
    annotations = tuple(call for call in recording.annotations if call.label != label)
    recording = replace(recording, annotations=annotations, covered_labels=recording.covered_labels - {label})
    return replace(segment, recording=recording)
