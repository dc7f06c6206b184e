"""The frame detector's recipe: from annotated recordings to peaks that time each call."""

import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from msgspec import structs

from toolchain.audio.reader import AudioReader, read_audio_info
from toolchain.conversion.backend import KerasModel
from toolchain.datasets.dataset import AnnotatedRecording
from toolchain.detection.detector import Detector
from toolchain.errors import ToolchainError, escape_surrogates
from toolchain.evaluation.evaluate import evaluate_predictions
from toolchain.evaluation.predictions import RecordingPredictions, predict_recording
from toolchain.evaluation.recording_metrics import round_counts
from toolchain.evaluation.threshold_search import ThresholdConstraints
from toolchain.model.spec import EventRules
from toolchain.model.types import Model
from toolchain.training.batch import Batch, draw_batch
from toolchain.training.fit_config import HOLDOUT_LOSS, FitConfig, FitPlan
from toolchain.training.job import TrainingJob
from toolchain.training.losses import compute_sigmoid_loss
from toolchain.training.recipe import Calibration, Recipe, TrainedNetwork, TrainingRun, predict_block_scores
from toolchain.training.recipes.frame_detector.event_calibration import MIN_THRESHOLD, choose_event_rule
from toolchain.training.recipes.frame_detector.label_screening import drop_misaligned_annotations
from toolchain.training.recipes.frame_detector.label_statistics import compute_label_statistics, design_spec
from toolchain.training.recipes.frame_detector.model_card import format_card_paragraphs
from toolchain.training.recipes.frame_detector.network import INPUT_SCALE, build_network, crop_outputs
from toolchain.training.recipes.frame_detector.preset import AugmentationConfig, FramePreset
from toolchain.training.recipes.frame_detector.sampler import FrameSampler
from toolchain.training.recipes.frame_detector.segments import CachedSegment, assign_segment_folds, cache_segments
from toolchain.training.schedules import compute_trapezoid_schedule
from toolchain.training.score_mapping import Rescale, ScoresByLabel
from toolchain.training.splits import Split, create_fold_splits

_PRIOR_BLOCK_COUNT = 96
_HOLDOUT_BLOCK_COUNT = 48  # of each fold, for the held-out loss and the int8 check
_CALIBRATION_BLOCK_COUNT = 48
_RECALIBRATION_BATCH_COUNT = 100
_MIN_PRIOR = 1e-3

_HOLDOUT_WARNING = (
    "There is no validation directory with new calls. Each training recording is scored here by a network that was "
    "not trained on its group. These events chose the thresholds, so the metrics are optimistically biased."
)

type _Network = TrainedNetwork[CachedSegment]


class FrameDetectorRecipe(Recipe[CachedSegment, list[RecordingPredictions], Model]):
    min_score = MIN_THRESHOLD

    def __init__(self, preset: FramePreset, job: TrainingJob) -> None:
        self.job, self._preset, self.checkpoint_settings = job, preset, preset
        self.screening_epochs = preset.fitting.screening_epochs
        self._recordings = recordings = _select_recordings(job)
        labels = job.dataset.labels
        self._statistics = {label: compute_label_statistics(recordings, label, preset.framing) for label in labels}
        self._spec = spec = design_spec(recordings, self._statistics, preset.framing)
        for recording in job.check.select_usable(job.dataset.validation).recordings:  # fail before the long fit
            recording.check_annotation_times(read_audio_info(recording.path).duration_s)

        max_hz = spec.trained_band_hz[1]
        reader = AudioReader(sample_rate=spec.front_end.sample_rate, max_frequency_hz=max_hz, rescale=True)
        segments = cache_segments(recordings, reader)
        self._sample_count = sum(segment.sample_count for segment in segments)
        self.splits = create_fold_splits(assign_segment_folds(segments, labels, preset.fitting.folds))
        self._priors, self._label_weights = _estimate_priors(
            draw_batch(self.create_sampler(segments), _PRIOR_BLOCK_COUNT)
        )

    def create_fit_config(self) -> FitConfig:
        fitting, framing = self._preset.fitting, self._preset.framing
        margin = framing.offset // 3  # the outermost frames have too little context to train on
        frames = slice(margin, framing.block - margin)

        def compute_loss(targets: Any, weights: Any, logits: Any) -> Any:
            return compute_sigmoid_loss(targets[:, frames], weights[:, frames] * self._label_weights, logits[:, frames])

        return FitConfig(
            plan=FitPlan(
                epoch_count=fitting.epochs, learning_rate=fitting.learning_rate, schedule=compute_trapezoid_schedule
            ),
            loss=compute_loss,
            input_scale=INPUT_SCALE,
            batch_size=fitting.batch,
            step_range=fitting.epoch_steps,
            weight_decay=fitting.weight_decay,
            beta_2=0.99,
            calibration_size=_CALIBRATION_BLOCK_COUNT,
            recalibration_batch_count=_RECALIBRATION_BATCH_COUNT,
            max_int8_loss=fitting.max_int8_loss,
        )

    def build_network(self) -> KerasModel:
        return build_network(self._preset, band_count=self._spec.front_end.bands, priors=self._priors)

    def create_sampler(self, examples: Sequence[CachedSegment]) -> FrameSampler:
        """An epoch has the same length in every fold: as many blocks as there are in all the training audio."""
        example_count, config = self._sample_count // self._spec.clip_samples, self._preset.augmentation
        return FrameSampler(
            examples, self._spec, self._statistics, config, example_count=example_count, seed=self.job.seed
        )

    def create_holdout_batches(self, examples: Sequence[CachedSegment]) -> list[Batch]:
        sampler = FrameSampler(examples, self._spec, self._statistics, AugmentationConfig(), seed=self.job.seed)
        return [draw_batch(sampler, _HOLDOUT_BLOCK_COUNT)]

    def build_inference_network(self, network: KerasModel) -> KerasModel:
        return crop_outputs(network, self._preset.framing.offset)

    def screen_examples(self, predictions: Sequence[list[RecordingPredictions]]) -> list[Split[CachedSegment]]:
        folds = [split.holdout for split in self.splits]
        for label in self._spec.labels:
            folds = drop_misaligned_annotations(folds, [each for fold in predictions for each in fold], label)
        return create_fold_splits(folds)

    def predict_int8_scores(self, int8: bytes, features: np.ndarray) -> np.ndarray:
        return predict_block_scores(Model(self.job.model_name, int8, self._spec), features)

    def create_model(self, network: _Network) -> Model:
        return Model(self.job.model_name, network.int8, self._spec)

    def compute_training_scores(self, model: Model, fold: _Network) -> ScoresByLabel:
        """Return the scores of the peaks. A label that a table does not cover has none there, as it had no loss."""
        detector = Detector(model, threshold=MIN_THRESHOLD)
        scores: dict[str, list[float]] = {label: [] for label in model.spec.labels}
        for segment in fold.split.train:
            for result in detector.stream(segment.read_chunks()):
                for event in result.events:
                    if event.label in segment.recording.covered_labels:
                        scores[event.label].append(event.score)
        return {label: np.array(values) for label, values in scores.items()}

    def predict_holdout(
        self, model: Model, examples: Sequence[CachedSegment], rescale: Rescale
    ) -> list[RecordingPredictions]:
        detector = Detector(model, threshold=MIN_THRESHOLD)
        return [
            _rescale_predictions(predict_recording(detector, s.recording, s.read_chunks()), rescale) for s in examples
        ]

    def calibrate_events(
        self, model: Model, predictions: Sequence[list[RecordingPredictions]], run: TrainingRun[CachedSegment]
    ) -> Calibration[Model]:
        constraints = self.job.constraints or ThresholdConstraints()
        pooled = sorted((each for fold in predictions for each in fold), key=lambda each: each.recording.name)
        thresholds, peaks = {}, {}
        for label in model.spec.labels:
            thresholds[label], peaks[label], pooled = choose_event_rule(pooled, label, model.spec, constraints)
        model = replace(model, spec=structs.replace(model.spec, thresholds=thresholds, events=EventRules(peaks=peaks)))
        evaluation = replace(evaluate_predictions(model, pooled), warnings=[_HOLDOUT_WARNING])
        limits = [f"{name.replace('_', ' ')} {value:g}" for name, value in constraints.get_explicit_limits().items()]
        metrics = {
            "training": self._summarize_run(run),
            "threshold_target": " with ".join(["the best F1", *limits]),
            "held_out": round_counts(evaluation.metrics.classes),
        }
        return Calibration(model=model, metrics=metrics, evaluate_holdout=lambda: evaluation)

    def list_audio_files(self, examples: Sequence[CachedSegment]) -> list[AnnotatedRecording]:
        """Return every training recording, since those that screening dropped were trained on before it."""
        return self._recordings

    def describe_model(self, model: Model, network: _Network, preset_name: str) -> list[str]:
        return format_card_paragraphs(model, preset_name)

    def _summarize_run(self, run: TrainingRun[CachedSegment]) -> dict[str, Any]:
        call_counts = Counter(call.label for segment in run.final.split.train for call in segment.recording.annotations)
        return {
            "seed": self.job.seed,
            "recordings": len(self._recordings),
            "hours": round(self._sample_count / self._spec.front_end.sample_rate / 3600, 2),
            "parameters": run.parameter_count,
            "epochs": len(run.final.fit.history),
            "steps": run.final.fit.step_count,
            "devices": run.device_count,
            "folds": len(run.folds),
            "calls": dict(sorted(call_counts.items())),
            "history": [
                {key: round(float(np.mean([metrics[key] for metrics in epoch])), 4) for key in ("loss", HOLDOUT_LOSS)}
                for epoch in zip(*(fold.fit.history for fold in run.folds), strict=True)
            ],
        }


def _select_recordings(job: TrainingJob) -> list[AnnotatedRecording]:
    """Return the usable training recordings. Of duplicates, keep the first: another could land in the holdout."""
    dataset, usable = job.dataset, job.check.select_usable(job.dataset.train)
    if usable.clips:
        raise ToolchainError(
            f"This preset trains on the times of calls, and {usable.clips[0].path} has no annotation table. Add one, "
            "which is empty for a recording with no call, or train on class directories with the bird preset."
        )
    fingerprints = job.check.fingerprints
    unique = {(fingerprints[r.path], r.covered_labels): r for r in reversed(usable.recordings) if r.covered_labels}
    recordings = list(unique.values())[::-1]
    used_ids = set(map(id, recordings))
    if unused := [recording for recording in usable.recordings if id(recording) not in used_ids]:
        warnings.warn(
            f"{len(unused):,} training recording(s), such as {escape_surrogates(unused[0].name)}, are left out: each "
            "repeats the audio of another, or its table covers no label.",
            stacklevel=1,
        )
    if not dataset.labels:
        raise ToolchainError(f"The tables in {dataset.directory} mark no call.")
    if missing := set(dataset.labels).difference(*(recording.labels for recording in recordings)):
        raise ToolchainError(f"{dataset.directory} has no readable training recording with a call of {min(missing)!r}.")
    return recordings


def _estimate_priors(batch: Batch) -> tuple[np.ndarray, np.ndarray]:
    """Return each label's mean target, and loss weights under which predicting those means costs 1 for each label."""
    is_known = batch.weights > 0
    priors = (batch.targets.sum((0, 1)) / is_known.sum((0, 1)).clip(1)).clip(_MIN_PRIOR, 0.5)
    entropies = -priors * np.log(priors) - (1 - priors) * np.log(1 - priors)
    return priors, (1 / (entropies * is_known.mean((0, 1)).clip(_MIN_PRIOR))).astype(np.float32)


def _rescale_predictions(predictions: RecordingPredictions, rescale: Rescale) -> RecordingPredictions:
    events_by_label = predictions.events_by_label
    return replace(
        predictions,
        events_by_label={label: replace(e, scores=rescale(label, e.scores)) for label, e in events_by_label.items()},
        window_scores={label: rescale(label, scores) for label, scores in predictions.window_scores.items()},
    )
