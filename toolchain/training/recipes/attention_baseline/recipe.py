"""The attention baseline's recipe: from annotated recordings to the paper's float network and temporal head."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from msgspec import structs

from toolchain.conversion.backend import KerasModel
from toolchain.conversion.export import convert_to_float32
from toolchain.datasets.dataset import Clip, build_label_mask, build_targets
from toolchain.detection.attention_baseline.network import LiteRtNetwork
from toolchain.metrics.ranking import compute_average_precision, divide_or_nan
from toolchain.model.storage import INT8_FILE
from toolchain.model.types import AttentionModel
from toolchain.progress import track_progress
from toolchain.training.fit_config import FitConfig, FitPlan
from toolchain.training.job import TrainingJob
from toolchain.training.losses import compute_focal_loss
from toolchain.training.recipe import Calibration, FinalFit, Recipe, TrainedNetwork, TrainingRun
from toolchain.training.recipes.attention_baseline.data import prepare_data, undersample_background
from toolchain.training.recipes.attention_baseline.metrics import (
    ACCURACY,
    MICRO_F1,
    WEIGHTED_F1,
    choose_window_threshold,
    compute_window_metrics,
)
from toolchain.training.recipes.attention_baseline.model_card import format_card_paragraphs, format_training_summary
from toolchain.training.recipes.attention_baseline.network import build_network, count_required_bins
from toolchain.training.recipes.attention_baseline.preset import AttentionPreset
from toolchain.training.recipes.attention_baseline.sampler import MICRO_BATCH_SIZE, WindowSampler
from toolchain.training.schedules import compute_cyclical_schedule
from toolchain.training.score_mapping import Rescale, ScoresByLabel
from toolchain.training.splits import merge_splits
from toolchain.training.trainer import Weights

_CALIBRATION_WINDOW_COUNT = 64
_MAX_MAPPING_WINDOWS = 2000


class AttentionBaselineRecipe(Recipe[Clip, ScoresByLabel, AttentionModel]):
    def __init__(self, preset: AttentionPreset, job: TrainingJob) -> None:
        self.job, self._preset = job, preset
        # The schedule does not depend on `epochs`, so a run may resume with another number of them.
        self.checkpoint_settings = structs.replace(preset, fitting=structs.replace(preset.fitting, epochs=1))
        data = prepare_data(preset, job)
        self._spec, self._source, self.splits = data.spec, data.source, data.splits
        self._validation_windows = data.validation_windows

    def create_fit_config(self) -> FitConfig:
        preset, fitting = self._preset, self._preset.fitting
        alphas = [preset.find_call_class(label, head.median_s).focal_alpha for label, head in self._spec.head.items()]
        min_fraction = fitting.learning_rate / fitting.peak_learning_rate
        return FitConfig(
            plan=FitPlan(
                epoch_count=fitting.epochs,
                learning_rate=fitting.peak_learning_rate,
                schedule=partial(compute_cyclical_schedule, min_fraction=min_fraction),
                patience=fitting.patience,
            ),
            loss=partial(
                compute_focal_loss, alphas=[*alphas, fitting.background_focal_alpha], gamma=fitting.focal_gamma
            ),
            batch_size=fitting.batch,
            micro_batch_size=MICRO_BATCH_SIZE,
            clip_norm=fitting.clip_norm,
            monitor=WEIGHTED_F1,
            compute_metrics=partial(compute_window_metrics, precision_weight=fitting.precision_weight),
            calibration_size=_CALIBRATION_WINDOW_COUNT,
            max_int8_loss=fitting.max_int8_loss,
        )

    def build_network(self) -> KerasModel:
        config = self._spec.front_end
        return build_network(config.shape, output_count=len(self._spec.labels), bin_count=count_required_bins(config))

    def create_sampler(self, examples: Sequence[Clip]) -> WindowSampler:
        return self.create_holdout_batches(self._undersample_clips(examples))

    def create_holdout_batches(self, examples: Sequence[Clip]) -> WindowSampler:
        return WindowSampler(self._source, examples, self._spec.standardisation, np.random.default_rng(self.job.seed))

    def build_inference_network(self, network: KerasModel) -> KerasModel:
        return self._build_uncropped_network(network.get_weights())

    def predict_int8_scores(self, int8: bytes, features: np.ndarray) -> np.ndarray:
        return _predict_scores(AttentionModel(self.job.model_name, int8, self._spec), features)

    def plan_refit(self, folds: Sequence[TrainedNetwork[Clip]]) -> FinalFit[Clip] | None:
        """With --refit, train new weights on all the training and validation windows, for every epoch."""
        if not self.job.should_train_on_validation:
            return None
        clips, plan = merge_splits(self.splits) + self._validation_windows, self.create_fit_config().plan
        return FinalFit(name="Refitting", examples=clips, sampler=self.create_sampler(clips), plan=plan)

    def create_model(self, network: TrainedNetwork[Clip]) -> AttentionModel:
        tflite = convert_to_float32(self._build_uncropped_network(network.weights))
        return AttentionModel(self.job.model_name, tflite, self._spec)

    def compute_training_scores(self, model: AttentionModel, fold: TrainedNetwork[Clip]) -> ScoresByLabel:
        clips = self._undersample_clips(fold.split.train)
        return self._score_clips(model, clips[:: math.ceil(len(clips) / _MAX_MAPPING_WINDOWS)])

    def predict_holdout(self, model: AttentionModel, examples: Sequence[Clip], rescale: Rescale) -> ScoresByLabel:
        return {label: rescale(label, scores) for label, scores in self._score_clips(model, examples).items()}

    def calibrate_events(
        self, model: AttentionModel, predictions: Sequence[ScoresByLabel], run: TrainingRun[Clip]
    ) -> Calibration[AttentionModel]:
        clips, labels = [clip for fold in run.folds for clip in fold.split.holdout], self.job.dataset.labels
        thresholds, window_metrics = {}, {}
        for label, targets, mask in zip(
            labels, build_targets(clips, labels).T, build_label_mask(clips, labels).T, strict=True
        ):
            is_true, scores = targets[mask], np.concatenate([fold_scores[label] for fold_scores in predictions])[mask]
            thresholds[label] = choose_window_threshold(label, is_true, scores, self._preset.fitting.precision_weight)
            window_metrics[label] = _summarize_windows(is_true, scores, thresholds[label])
        return Calibration(
            model=replace(model, spec=structs.replace(model.spec, thresholds=thresholds)),
            metrics=self._summarize_run(run) | {"held_out_windows": window_metrics},
        )

    def list_audio_files(self, examples: Sequence[Clip]) -> list[Clip]:
        return self._undersample_clips(examples)

    def get_extra_files(self, network: TrainedNetwork[Clip]) -> dict[str, bytes]:
        return {INT8_FILE: network.int8}

    def describe_model(self, model: AttentionModel, network: TrainedNetwork[Clip], preset_name: str) -> list[str]:
        return format_card_paragraphs(model, preset_name, int8_bytes=len(network.int8))

    def summarize_training(self, model: AttentionModel) -> list[str]:
        return format_training_summary(model)

    def _undersample_clips(self, clips: Sequence[Clip]) -> list[Clip]:
        max_fraction = self._preset.fitting.max_background_fraction
        return undersample_background(clips, max_fraction=max_fraction, seed=self.job.seed)

    def _build_uncropped_network(self, weights: Weights) -> KerasModel:
        network = build_network(self._spec.front_end.shape, output_count=len(self._spec.labels))
        network.set_weights(weights)
        return network

    def _score_clips(self, model: AttentionModel, clips: Sequence[Clip]) -> ScoresByLabel:
        windows = self._source.generate_features(clips, self._spec.standardisation)
        scores = _predict_scores(model, track_progress(windows, "Scoring", unit="windows", total=len(clips)))
        return dict(zip(self._spec.labels, scores.T, strict=True))

    def _summarize_run(self, run: TrainingRun[Clip]) -> dict[str, Any]:
        """With --refit, "training" describes the first fit with a holdout, and "refit" the saved network's."""
        is_refit = self.job.should_train_on_validation
        training = {
            "seed": self.job.seed,
            **_summarize_fit(run.folds[0] if is_refit else run.final, run.trainable_parameter_count),
            "held_out_clips": sum(len(fold.split.holdout) for fold in run.folds),
        }
        refit = {"refit": _summarize_fit(run.final, run.trainable_parameter_count)} if is_refit else {}
        return {"training": training, **refit}


def _summarize_fit(network: TrainedNetwork[Clip], parameter_count: int) -> dict[str, Any]:
    fit, clip_count = network.fit, network.sampler.example_count
    return {
        "clips": clip_count,
        "undersampled_clips": len(network.split.train) - clip_count,
        "parameters": parameter_count,
        "epochs": len(fit.history),
        "best_epoch": fit.best_epoch,
        "stopped_early": fit.has_stopped_early,
        "history": [dict.fromkeys(["loss", WEIGHTED_F1, ACCURACY, MICRO_F1]) | metrics for metrics in fit.history],
    }


def _predict_scores(model: AttentionModel, windows: Iterable[np.ndarray]) -> np.ndarray:
    network = LiteRtNetwork(model)
    return np.array([network.predict_window(features)[0] for features in windows])


def _summarize_windows(is_true: np.ndarray, scores: np.ndarray, threshold: float) -> dict[str, float]:
    """Return the metrics that are defined."""
    true_positives = int((is_true & (scores >= threshold)).sum())
    metrics = {
        "precision": divide_or_nan(true_positives, int((scores >= threshold).sum())),
        "recall": divide_or_nan(true_positives, int(is_true.sum())),
        "average_precision": compute_average_precision(is_true, scores),
    }
    return {name: round(value, 5) for name, value in metrics.items() if not math.isnan(value)}
