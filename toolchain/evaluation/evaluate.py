"""The evaluation pipeline: select the data, run inference, and compute the metrics from the stored predictions."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from toolchain.audio.reader import AudioReader
from toolchain.datasets.clip_reader import ClipSamples, read_file_channels
from toolchain.datasets.dataset import AnnotatedRecording, Clip, Dataset
from toolchain.datasets.validation import DataCheck
from toolchain.detection.base import BaseDetector
from toolchain.detection.factory import open_detector
from toolchain.errors import ToolchainError
from toolchain.evaluation.clip_metrics import ClipScores, Subset, compute_clip_metrics
from toolchain.evaluation.perturbations import AS_RECORDED
from toolchain.evaluation.predictions import (
    ClipPredictions,
    RecordingPredictions,
    predict_clips,
    predict_recording,
    predict_streams,
)
from toolchain.evaluation.recording_metrics import (
    apply_thresholds,
    compute_recording_metrics,
    compute_threshold_curve,
    round_counts,
)
from toolchain.evaluation.results import ClipMetrics, RecordingMetrics, StreamMetrics
from toolchain.evaluation.selection import select_data
from toolchain.evaluation.stream_metrics import compute_stream_metrics
from toolchain.evaluation.synthetic_streams import StreamBuilder
from toolchain.metrics.ranking import compute_nanmean
from toolchain.model.types import AnyModel
from toolchain.progress import track_progress

ATTENUATION_DB = 20  # of the condition "lowered"

_MIN_CURVE_THRESHOLD = 0.02
_MIN_POSITIVE_GROUPS = 10  # with fewer, bootstrap intervals are too narrow
_DEFAULT_THRESHOLD = 0.5  # for the clip metrics of a label that has none


@dataclass(frozen=True, kw_only=True)
class ClipEvaluation:
    """The metrics on clips, with the scores and the audio that a report shows."""

    model: AnyModel
    metrics: ClipMetrics
    scores: ClipScores  # as recorded, without the leaked clips
    clip_indices: list[int]  # the index in `samples` and `predictions` of each clip of `scores`
    samples: Sequence[np.ndarray]
    predictions: ClipPredictions
    warnings: list[str]  # limits of the metrics

    def summarize_metrics(self) -> dict[str, Any]:
        """Return the main metrics for model.json, without those that are NaN."""
        metrics = self.metrics
        summary = {
            "clips": metrics.clips,
            "average_precision": metrics.average_precision,
            "roc_auc": metrics.roc_auc,
            "accuracy": metrics.accuracy,
        }
        if metrics.leaked_clips:
            summary["average_precision_with_leaked"] = metrics.average_precision_with_leaked
        streams = [label.stream for label in metrics.labels.values() if label.stream]
        for name in ("recall", "precision", "false_alarms_per_hour"):
            summary[f"event_{name}"] = compute_nanmean([getattr(stream, name) for stream in streams])
        return {name: round(value, 5) for name, value in summary.items() if not np.isnan(value)}


@dataclass(frozen=True, kw_only=True)
class RecordingEvaluation:
    """The metrics on annotated recordings, with the predictions that a report shows."""

    model: AnyModel
    metrics: RecordingMetrics
    predictions: list[RecordingPredictions]  # at the model's thresholds
    curves: dict[str, np.ndarray]  # by label, from compute_threshold_curve
    reader: AudioReader  # reads audio as the model's detector does
    warnings: list[str]  # limits of the metrics

    def summarize_metrics(self) -> dict[str, Any]:
        """Return the main metrics for model.json."""
        return {"hours": round(self.metrics.hours, 2), "classes": round_counts(self.metrics.classes)}


type Evaluation = ClipEvaluation | RecordingEvaluation


def evaluate_dataset(
    model: AnyModel,
    dataset: Dataset,
    check: DataCheck,
    *,
    split: str | None = None,
    trained_on: Collection[str] = (),
    subsets: Sequence[Subset] = (),
    by: Collection[int] = (),
) -> Evaluation:
    """Evaluate `model` on the data that `select_data` returns for `split` and the fingerprints `trained_on`.

    The result is a RecordingEvaluation if `has_recording_metrics` is true. `subsets` and `by` apply only to clips.
    """
    data = select_data(model, dataset, check, split=split, trained_on=trained_on)
    evaluation: Evaluation
    if data.clips:
        evaluation = evaluate(
            model,
            data.clips,
            ClipSamples(data.clips, open_detector(model).reader),
            recordings=data.recordings,
            leaked=data.leaked_clips,
            trained_groups=data.training_groups,
            subsets=subsets,
            by=by,
        )
    else:
        evaluation = evaluate_recordings(model, data.recordings)
    return replace(evaluation, warnings=[*data.warnings, *evaluation.warnings])


def evaluate(
    model: AnyModel,
    clips: Sequence[Clip],
    samples: Sequence[np.ndarray],
    *,
    recordings: Sequence[AnnotatedRecording] = (),
    leaked: Collection[Clip] = (),
    trained_groups: Collection[str] = (),
    subsets: Sequence[Subset] = (),
    by: Collection[int] = (),
) -> ClipEvaluation:
    """Compute the clip metrics and the stream metrics of `model`.

    `samples` holds the int16 audio of each clip: 1-D, or channels x samples for a clip with `other_channels`.
    For stream metrics, `recordings` replace the clips that were cut from them. `by` holds file name field numbers.
    Raise ToolchainError if no clip has a label of the model, or if an item of `subsets` or `by` matches no clip.
    """
    spec, detector, leaked = model.spec, open_detector(model), set(leaked)
    labels = tuple(label for label in spec.labels if label != spec.background)
    _validate_clips([clip for clip in clips if clip not in leaked], labels, subsets, by)

    predictions = predict_clips(detector, samples, labels)
    leaked_paths = {clip.path for clip in leaked}
    builder = StreamBuilder(
        # A clip whose labels are all unknown is in no stream.
        [replace(c, labels=frozenset(), unknown_labels=frozenset(labels)) if c in leaked else c for c in clips],
        samples,
        predictions.sample_counts,
        [recording for recording in recordings if recording.path not in leaked_paths],
        detector.reader,
        spec.clip_samples,
    )
    stream_metrics = _evaluate_streams(detector, builder)

    thresholds = np.array([spec.thresholds.get(label, _DEFAULT_THRESHOLD) for label in labels])
    all_scores = {name: ClipScores(list(clips), labels, rows, thresholds) for name, rows in predictions.scores.items()}
    is_unseen = np.array([clip not in leaked for clip in clips], bool)
    scores = {name: condition.select_clips(is_unseen) for name, condition in all_scores.items()}
    metrics = compute_clip_metrics(
        scores,
        scores_with_leaked=all_scores[AS_RECORDED],
        stream_metrics=stream_metrics,
        background=spec.background,
        training_groups=trained_groups,
        subsets=subsets,
        fields=by,
    )
    return ClipEvaluation(
        model=model,
        metrics=metrics,
        scores=scores[AS_RECORDED],
        clip_indices=np.flatnonzero(is_unseen).tolist(),
        samples=samples,
        predictions=predictions,
        warnings=list(_generate_clip_warnings(metrics)),
    )


def evaluate_recordings(model: AnyModel, recordings: Sequence[AnnotatedRecording]) -> RecordingEvaluation:
    """Compute the recording metrics of `model`. Raise ToolchainError if the annotations cover none of its labels."""
    thresholds = model.spec.thresholds
    covered_labels = set().union(*(recording.covered_labels for recording in recordings))
    if covered_labels.isdisjoint(thresholds):
        raise ToolchainError(
            f"The model's labels are {', '.join(thresholds)}, but the annotation tables cover "
            f"{', '.join(sorted(covered_labels)) or 'no label'}."
        )
    recordings = [recording for recording in recordings if not recording.covered_labels.isdisjoint(thresholds)]

    # A peak event does not depend on the threshold that it reaches, so one pass at a low threshold gives the curve.
    min_threshold = min(_MIN_CURVE_THRESHOLD, *thresholds.values()) if model.predicts_peaks else None
    detector = open_detector(model, threshold=min_threshold)
    predictions = [predict_recording(detector, r) for r in track_progress(recordings, "Scoring", unit="recordings")]
    perturbed = {}
    if model.has_firmware:  # the attention baseline is too slow for two more passes
        perturbed = _predict_gain_conditions(open_detector(model), predictions)

    warnings = []
    if other_labels := sorted(covered_labels.difference(thresholds)):
        warnings.append(f"The model has no label for {', '.join(other_labels)}.")
    if untested_labels := [label for label in thresholds if label not in covered_labels]:
        warnings.append(f"No annotation table covers {', '.join(untested_labels)}, which is not scored.")
    return replace(evaluate_predictions(model, predictions, perturbed=perturbed), warnings=warnings)


def evaluate_predictions(
    model: AnyModel,
    predictions: Sequence[RecordingPredictions],
    *,
    perturbed: Mapping[str, Iterable[RecordingPredictions]] | None = None,
) -> RecordingEvaluation:
    """Compute the recording metrics from stored predictions, without inference.

    `predictions` are at the model's thresholds or lower ones. `perturbed` is by condition, at the model's thresholds.
    """
    thresholds = model.spec.thresholds
    thresholded = [apply_thresholds(prediction, thresholds) for prediction in predictions]
    metrics = compute_recording_metrics(thresholded, thresholds, perturbed or {})
    return RecordingEvaluation(
        model=model,
        metrics=metrics,
        predictions=thresholded,
        curves={label: compute_threshold_curve(predictions, label) for label in thresholds if label in metrics.classes},
        reader=open_detector(model).reader,
        warnings=[],
    )


def _evaluate_streams(detector: BaseDetector, builder: StreamBuilder) -> dict[str, StreamMetrics]:
    """Return the stream metrics of each label that has a threshold and a stream."""
    streams = {label: builder.build_streams(label) for label in detector.model.spec.thresholds}
    predictions = predict_streams(detector, (s for group in streams.values() for s in group.list_unique_streams()))
    return {
        label: compute_stream_metrics(label, group, predictions)
        for label, group in streams.items()
        if group.list_unique_streams()
    }


def _predict_gain_conditions(
    detector: BaseDetector, originals: Sequence[RecordingPredictions]
) -> dict[str, list[RecordingPredictions]]:
    """Predict each recording attenuated by ATTENUATION_DB, and amplified to full scale. Both are rounded to int16."""
    conditions: dict[str, list[RecordingPredictions]] = {"lowered": [], "full_scale": []}
    for original in track_progress(originals, "Scoring at other gains", unit="recordings"):
        gains = {"lowered": 10 ** (-ATTENUATION_DB / 20), "full_scale": 32767 / max(1, original.peak_amplitude)}
        for condition, gain in gains.items():
            chunks = read_file_channels(original.recording, detector.reader)
            scaled = (np.rint(chunk * gain).astype(np.int16) for chunk in chunks)
            conditions[condition].append(predict_recording(detector, original.recording, scaled))
    return conditions


def _validate_clips(clips: list[Clip], labels: Sequence[str], subsets: Sequence[Subset], by: Collection[int]) -> None:
    positives = [clip for clip in clips if not clip.labels.isdisjoint(labels)]
    if not positives:
        present = ", ".join(sorted(set().union(*(clip.labels for clip in clips)))) or "only background"
        raise ToolchainError(
            f"The model's labels are {', '.join(labels)}, but the clips that were not used in training have {present}."
        )
    example = ", ".join(f"{number}={value}" for number, value in enumerate(positives[0].name_fields, 1))
    for subset in subsets:
        if not any(clip in subset for clip in positives):
            raise ToolchainError(f"--subset {subset} matches no positive clip. One file name has the fields {example}.")
    if max(by, default=0) > max(len(clip.name_fields) for clip in positives):
        raise ToolchainError(f"--by {max(by)}: no file name has that field. One file name has the fields {example}.")


def _generate_clip_warnings(metrics: ClipMetrics) -> Iterator[str]:
    if (group_count := metrics.conditions[AS_RECORDED].positive_groups) < _MIN_POSITIVE_GROUPS:
        yield f"The positive clips come from only {group_count} group(s), so the confidence intervals are too narrow."
    if metrics.average_precision == 1:
        yield "Average precision is 1, so its interval has zero width. More clips, or harder ones, would give it one."
    if untested_labels := [label for label, result in metrics.labels.items() if np.isnan(result.average_precision)]:
        yield f"No average precision for {', '.join(untested_labels)}: it needs both positive and negative clips."
