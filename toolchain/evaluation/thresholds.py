"""Chooses a clip classifier's thresholds from its events in synthetic streams of held-out audio."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from toolchain.datasets.dataset import AnnotatedRecording, Clip
from toolchain.detection.detector import Detector
from toolchain.detection.scores import apply_activation, convert_outputs_to_scores
from toolchain.errors import ToolchainError
from toolchain.evaluation.predictions import predict_streams
from toolchain.evaluation.synthetic_streams import LabelStreams, Stream, StreamBuilder
from toolchain.evaluation.threshold_search import (
    ThresholdConstraints,
    ThresholdCurve,
    choose_middle_threshold,
    search_thresholds,
)
from toolchain.metrics.ranking import Span
from toolchain.model.spec import ModelSpec
from toolchain.model.types import Model
from toolchain.native import ffi, lib
from toolchain.native.constants import LoadedStruct, Struct

CANDIDATE_THRESHOLDS = apply_activation("sigmoid", np.linspace(-10, 10, 255)).round(6)


def choose_thresholds(
    model: Model,
    clips: Sequence[Clip],
    samples: Sequence[np.ndarray],
    *,
    recordings: Sequence[AnnotatedRecording] = (),
    precision: float | None = None,
    false_alarms_per_hour: float | None = None,
    recall_cap: float | None = None,
) -> dict[str, float]:
    """Return each label's threshold with the highest recall that meets the given limits. Pass held-out data only.

    Recall above `recall_cap` is ignored, which raises a threshold that has a margin. If no threshold meets the limits,
    warn and return the nearest. `recordings` replace the clips that were cut from them.
    """
    constraints = ThresholdConstraints(precision=precision, false_alarms_per_hour=false_alarms_per_hour)
    curves = sweep_thresholds(model, clips, samples, recordings=recordings)
    return {label: maximize_recall(label, curve, constraints, recall_cap) for label, curve in curves.items()}


def maximize_recall(
    label: str, curve: ThresholdCurve, constraints: ThresholdConstraints, recall_cap: float | None
) -> float:
    """Return the threshold with the highest capped recall, then the fewest events, then the fewest false alarms."""
    capped_true_positives = curve.true_positives.clip(max=math.ceil((recall_cap or 1) * curve.reference_count))
    objectives = [capped_true_positives, -curve.predicted_counts, -curve.false_alarms]
    return choose_middle_threshold(curve, search_thresholds(label, curve, constraints, objectives))


def sweep_thresholds(
    model: Model,
    clips: Sequence[Clip],
    samples: Sequence[np.ndarray],
    *,
    recordings: Sequence[AnnotatedRecording] = (),
    labels: Sequence[str] | None = None,
    rescale: Callable[[str, np.ndarray], np.ndarray] = lambda _, scores: scores,
) -> dict[str, ThresholdCurve]:
    """Return the outcomes at CANDIDATE_THRESHOLDS of `labels`, by default every call label, after `rescale`.

    Raises ToolchainError for a label that lacks either positive or negative audio.
    """
    spec, detector, sample_counts = model.spec, Detector(model), [len(clip) for clip in samples]
    builder = StreamBuilder(clips, samples, sample_counts, recordings, detector.reader, spec.clip_samples)
    labels = [label for label in spec.labels if label != spec.background] if labels is None else labels
    streams = {label: builder.build_streams(label) for label in labels}
    for label, label_streams in streams.items():
        if not any(stream.reference_spans for stream in label_streams.recall_streams):
            raise ToolchainError(f"Choosing a threshold for {label!r} needs held-out audio with and without it.")
    predictions = predict_streams(detector, (s for each in streams.values() for s in each.list_unique_streams()))
    curves = {}
    for label, label_streams in streams.items():
        events = {}
        for stream in label_streams.list_unique_streams():
            scores = convert_outputs_to_scores(model, predictions[stream].outputs)[..., spec.labels.index(label)]
            events[stream] = detect_events_per_threshold(spec, rescale(label, scores.max(axis=0)), stream.duration_s)
        curves[label] = _count_outcomes(label_streams, events)
    return curves


def _count_outcomes(streams: LabelStreams, events_by_stream: dict[Stream, list[list[Span]]]) -> ThresholdCurve:
    true_positives, predicted_counts, false_alarms = np.zeros((3, len(CANDIDATE_THRESHOLDS)), int)
    for stream, events_per_threshold in events_by_stream.items():
        for index, all_events in enumerate(events_per_threshold):
            events = stream.drop_undecidable(all_events)
            matches = stream.match_events(events)
            if stream in streams.recall_streams:
                true_positives[index] += len(matches)
                predicted_counts[index] += len(events)
            if stream in streams.false_alarm_streams:
                false_alarms[index] += stream.count_false_alarms(events, matches)
    return ThresholdCurve(
        thresholds=CANDIDATE_THRESHOLDS,
        true_positives=true_positives,
        predicted_counts=predicted_counts,
        false_alarms=false_alarms,
        reference_count=sum(len(stream.reference_spans) for stream in streams.recall_streams),
        false_alarm_hours=streams.false_alarm_hours,
    )


def detect_events_per_threshold(spec: ModelSpec, scores: np.ndarray, duration_s: float) -> list[list[Span]]:
    """Return the events at each of CANDIDATE_THRESHOLDS, given one label's score at each timestep.

    The C event decoder runs once, with each candidate as a separate label.
    """
    count, front_end, grid = len(CANDIDATE_THRESHOLDS), spec.front_end, spec.grid
    quantized_scores = (np.searchsorted(CANDIDATE_THRESHOLDS, scores, side="right") - 128).astype(np.int8)
    fields = {name: getattr(spec.events, name) for name in ("min_rows", "max_gap_rows", "max_rows")}
    fields |= {"labels": count, "softmax": False, "thresholds": np.arange(-127, 128, dtype=np.int32)}
    rules = LoadedStruct(Struct("ct_event_rules", fields))
    states, ended = ffi.new("ct_event_state[]", count), ffi.new("ct_event[]", count)
    events: list[list[Span]] = [[] for _ in range(count)]

    def convert_to_seconds(frame: int) -> float:
        sample = frame * front_end.hop + (front_end.window - front_end.hop) // 2
        return min(sample / front_end.sample_rate, duration_s) if frame else 0

    def collect_events(ended_count: int) -> None:
        for event in ended[0:ended_count]:
            first, last = (n // lib.CT_SUBSTEPS_PER_TIMESTEP * grid.stride for n in (event.start, event.end - 1))
            events[event.label].append((convert_to_seconds(first), convert_to_seconds(last + grid.span)))

    timestep = np.empty(count, np.int8)
    timestep_pointer = ffi.from_buffer("int8_t[]", timestep)
    for index, quantized_score in enumerate(quantized_scores):
        timestep.fill(quantized_score)
        collect_events(lib.ct_events_push_timestep(rules.pointer, states, index, timestep_pointer, ended))
    collect_events(lib.ct_events_flush_pending(rules.pointer, states, len(quantized_scores), ended))
    return events
