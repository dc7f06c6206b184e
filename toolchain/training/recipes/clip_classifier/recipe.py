"""The clip classifier's recipe: from labeled clips to one score for each label and block."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import batched

import numpy as np
from msgspec import structs

from toolchain.conversion.backend import KerasModel
from toolchain.datasets.audio_cache import LazyArrays
from toolchain.datasets.dataset import Clip
from toolchain.evaluation.evaluate import Evaluation, evaluate
from toolchain.evaluation.threshold_search import ThresholdConstraints, ThresholdCurve
from toolchain.evaluation.thresholds import maximize_recall, sweep_thresholds
from toolchain.model.types import Model
from toolchain.training.batch import UNKNOWN, Batch
from toolchain.training.fit_config import FitConfig, FitPlan
from toolchain.training.job import TrainingJob
from toolchain.training.losses import compute_sigmoid_loss, compute_softmax_loss
from toolchain.training.recipe import Calibration, FinalFit, Recipe, TrainedNetwork, TrainingRun, predict_block_scores
from toolchain.training.recipes.clip_classifier.data import cache_waveforms, find_testable_labels, prepare_data
from toolchain.training.recipes.clip_classifier.mixtures import MixtureGenerator
from toolchain.training.recipes.clip_classifier.model_card import format_card_paragraphs
from toolchain.training.recipes.clip_classifier.network import build_network, center_relu_inputs
from toolchain.training.recipes.clip_classifier.preset import ClipPreset
from toolchain.training.recipes.clip_classifier.sampler import ClipSampler
from toolchain.training.recipes.clip_classifier.waveforms import Blocks, LabeledWaveform
from toolchain.training.schedules import compute_constant_schedule, compute_cosine_schedule
from toolchain.training.score_mapping import Rescale, ScoresByLabel
from toolchain.training.splits import merge_splits

_CHUNK_SIZE = 2000  # blocks that are processed at once, and that set the input scale, the biases and the int8 ranges
_MAX_MAPPING_BLOCKS = 50_000
_MAX_STEPS_PER_EXECUTION = 32
_MAX_TIED_FRACTION = 0.9
_REFIT_LEARNING_RATE_FRACTION = 0.3

_HOLDOUT_WARNING = (
    "These are the held-out training groups that chose the thresholds, so the event metrics are optimistically biased."
)

type _Curves = dict[str, ThresholdCurve]


class ClipClassifierRecipe(Recipe[Clip, _Curves, Model]):
    def __init__(self, preset: ClipPreset, job: TrainingJob) -> None:
        self.job, self._preset, self.checkpoint_settings = job, preset, preset
        self._data = data = prepare_data(preset, job)
        self.splits = data.splits
        windows = data.crop_clips(self.splits[0].train)
        features, _ = data.extractor.extract_blocks(windows[:: math.ceil(len(windows) / _CHUNK_SIZE)])
        self._input_scale = 2.0 ** -round(math.log2(max(1, features.std())))
        self._initial_inputs = features * np.float32(self._input_scale)

    def create_fit_config(self) -> FitConfig:
        fitting, network = self._preset.fitting, self._preset.network
        return FitConfig(
            plan=FitPlan(
                epoch_count=fitting.epochs,
                learning_rate=fitting.learning_rate,
                schedule=compute_constant_schedule if fitting.patience else compute_cosine_schedule,
                patience=fitting.patience,
                plateau_epochs=fitting.patience and math.ceil(fitting.patience / 3),
            ),
            loss=compute_sigmoid_loss if network.activation == "sigmoid" else compute_softmax_loss,
            activation=network.activation,
            input_scale=self._input_scale,
            batch_size=fitting.batch,
            max_steps_per_execution=_MAX_STEPS_PER_EXECUTION,
            weight_decay=fitting.weight_decay,
            max_tied_fraction=_MAX_TIED_FRACTION,
            calibration_size=_CHUNK_SIZE,
            is_per_channel=network.per_channel,
            max_int8_loss=fitting.max_int8_loss,
        )

    def build_network(self) -> KerasModel:
        preset, output_count = self._preset, len(self._data.spec.labels)
        network = build_network(
            preset.network, block=preset.block, band_count=preset.front_end.bands, output_count=output_count
        )
        center_relu_inputs(network, self._initial_inputs.reshape(-1, *network.input.shape[1:]))
        return network

    def create_sampler(self, examples: Sequence[Clip]) -> ClipSampler:
        return ClipSampler(self._augment_windows(self._data.crop_clips(examples), self.job.seed), seed=self.job.seed)

    def create_holdout_batches(self, examples: Sequence[Clip]) -> list[Batch]:
        return self._create_batches(self._data.crop_clips(examples))

    def predict_int8_scores(self, int8: bytes, features: np.ndarray) -> np.ndarray:
        return predict_block_scores(Model(self.job.model_name, int8, self._data.spec), features)

    def plan_refit(self, folds: Sequence[TrainedNetwork[Clip]]) -> FinalFit[Clip] | None:
        """Continue a single fit with its holdout, unless that is the only data left to test the model."""
        fitting, seed, fold = self._preset.fitting, self.job.seed + 1, folds[0]
        if len(folds) > 1 or not (fitting.refit_epochs and self._data.validation_clips):
            return None
        assert isinstance(fold.sampler, ClipSampler)
        windows = self._data.crop_clips(fold.split.holdout)
        chunks = self._augment_windows(windows, seed, len(windows) / len(self._data.crop_clips(fold.split.train)))
        learning_rate = _REFIT_LEARNING_RATE_FRACTION * fitting.learning_rate
        plan = FitPlan(epoch_count=fitting.refit_epochs, learning_rate=learning_rate, schedule=compute_cosine_schedule)
        return FinalFit(
            name="Refitting",
            examples=merge_splits([fold.split]),
            sampler=ClipSampler(chunks, seed=seed, base=fold.sampler),
            plan=plan,
            initial_weights=fold.weights,
        )

    def create_model(self, network: TrainedNetwork[Clip]) -> Model:
        return Model(self.job.model_name, network.int8, self._data.spec)

    def compute_training_scores(self, model: Model, fold: TrainedNetwork[Clip]) -> ScoresByLabel:
        assert isinstance(fold.sampler, ClipSampler)
        features = fold.sampler.features[:: math.ceil(fold.sampler.example_count / _MAX_MAPPING_BLOCKS)]
        return dict(zip(model.spec.labels, predict_block_scores(model, features)[:, 0].T, strict=True))

    def predict_holdout(self, model: Model, examples: Sequence[Clip], rescale: Rescale) -> _Curves:
        labels = find_testable_labels(examples, self.job.dataset.labels)
        return sweep_thresholds(model, examples, self._get_samples(examples), labels=labels, rescale=rescale)

    def calibrate_events(
        self, model: Model, predictions: Sequence[_Curves], run: TrainingRun[Clip]
    ) -> Calibration[Model]:
        events = self._preset.events
        default = ThresholdConstraints(precision=events.precision, false_alarms_per_hour=events.false_alarms_per_hour)
        constraints, recall_cap = (self.job.constraints, None) if self.job.constraints else (default, events.recall_cap)
        thresholds = {}
        for label in self.job.dataset.labels:
            curve = ThresholdCurve.from_sum([curves[label] for curves in predictions if label in curves])
            thresholds[label] = maximize_recall(label, curve, constraints, recall_cap)
        model = replace(model, spec=structs.replace(model.spec, thresholds=thresholds))
        metrics = {
            "training": {
                "seed": self.job.seed,
                "epochs": len((run.final if len(run.folds) > 1 else run.folds[0]).fit.history),
                "clips": len(run.final.split.train),
                "held_out_clips": sum(len(fold.split.holdout) for fold in run.folds),
            },
            "threshold_target": constraints.get_explicit_limits() | ({"recall_cap": recall_cap} if recall_cap else {}),
        }
        holdout = run.final.split.holdout

        def evaluate_holdout() -> Evaluation:
            evaluation = evaluate(model, holdout, self._get_samples(holdout))
            return replace(evaluation, warnings=[_HOLDOUT_WARNING, *evaluation.warnings])

        return Calibration(model=model, metrics=metrics, evaluate_holdout=evaluate_holdout if holdout else None)

    def create_validation_batches(self) -> list[Batch] | None:
        data = self._data
        waveforms = cache_waveforms(data.validation_clips, self.job.dataset.labels, data.reader)
        return self._create_batches(data.crop_waveforms(waveforms)) or None

    def list_audio_files(self, examples: Sequence[Clip]) -> Sequence[Clip]:
        return examples

    def describe_model(self, model: Model, network: TrainedNetwork[Clip], preset_name: str) -> list[str]:
        return format_card_paragraphs(model, preset_name)

    def _get_samples(self, clips: Sequence[Clip]) -> LazyArrays:
        return LazyArrays([self._data.waveforms[clip].audio for clip in clips])

    def _create_batches(self, windows: Sequence[LabeledWaveform]) -> list[Batch]:
        return [Batch.from_masked_targets(*blocks) for blocks in self._extract_blocks(windows)]

    def _extract_blocks(self, windows: Sequence[LabeledWaveform]) -> Iterator[Blocks]:
        chunks = batched(windows, _CHUNK_SIZE, strict=False)
        return self._add_background_targets(map(self._data.extractor.extract_blocks, chunks))

    def _augment_windows(self, windows: Sequence[LabeledWaveform], seed: int, fraction: float = 1) -> Iterator[Blocks]:
        """Yield the blocks of `fraction` of the preset's mixtures or, if it has no augmentation, of the windows."""
        if (config := self._preset.augmentation) is None:
            return self._extract_blocks(windows)
        generator = MixtureGenerator(windows, self._data.extractor, config, seed=seed)
        return self._add_background_targets(generator.generate_blocks(max(1, round(fraction * config.mixture_count))))

    def _add_background_targets(self, chunks: Iterable[Blocks]) -> Iterator[Blocks]:
        """Under softmax the background has an output of its own, the last."""
        for features, targets in chunks:
            if len(self._data.spec.labels) == targets.shape[1]:
                yield features, targets
            else:
                background = np.where((targets == UNKNOWN).all(axis=1), UNKNOWN, (targets == 0).all(axis=1))
                yield features, np.column_stack([targets, background])
