"""The interface between the training pipeline and the kinds of model that it trains."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from toolchain.compiler.host import HostNetwork
from toolchain.conversion.backend import KerasModel
from toolchain.detection.scores import convert_outputs_to_scores
from toolchain.evaluation.evaluate import Evaluation
from toolchain.model.types import AnyModel, Model
from toolchain.training.batch import Batch, Sampler
from toolchain.training.fit_config import FitConfig, FitPlan
from toolchain.training.job import AudioFile, TrainingJob
from toolchain.training.score_mapping import Rescale, ScoresByLabel
from toolchain.training.splits import Split
from toolchain.training.trainer import FitResult, Weights


@dataclass(frozen=True, kw_only=True)
class TrainedNetwork[Example]:
    """One fit, and its conversion to int8."""

    name: str  # of the fit, in progress reports and checkpoints
    split: Split[Example]
    sampler: Sampler
    fit: FitResult
    weights: Weights  # the float weights, after any batch-norm recalibration
    int8: bytes  # a .tflite file


@dataclass(frozen=True, kw_only=True)
class FinalFit[Example]:
    """A fit without a holdout, whose network is saved."""

    name: str
    examples: list[Example]
    sampler: Sampler
    plan: FitPlan
    initial_weights: Weights | None = None  # None starts from the same random weights as the folds


@dataclass(frozen=True, kw_only=True)
class TrainingRun[Example]:
    folds: list[TrainedNetwork[Example]]  # one for each split
    final: TrainedNetwork[Example]  # the network to save, which may be the only fold's
    device_count: int
    parameter_count: int
    trainable_parameter_count: int


@dataclass(frozen=True, kw_only=True)
class Calibration[ModelType]:
    """The saved model with its thresholds, and what the held-out predictions say about it."""

    model: ModelType
    metrics: dict[str, Any]  # for model.json
    evaluate_holdout: Callable[[], Evaluation] | None = None  # gives the report if there is no validation data


class Recipe[Example, Predictions, ModelType: AnyModel](Protocol):
    """A kind of model, with its data prepared. The methods are in the order in which the pipeline calls them.

    By default the network of a single split is saved, and several splits are followed by a fit on all the examples.
    """

    job: TrainingJob
    splits: list[Split[Example]]
    checkpoint_settings: object  # the preset, without any value that may change between a run and its resumption
    min_score: float = 0  # predictions omit events with lower scores
    screening_epochs: int = 0  # of a first cross-validation, whose predictions go to screen_examples

    def create_fit_config(self) -> FitConfig:
        """Return the loss, the schedule and the other settings of the trainer."""

    def build_network(self) -> KerasModel:
        """Return the network to train, with new random weights. Its first output is the logits."""

    def create_sampler(self, examples: Sequence[Example]) -> Sampler:
        """Return a source of augmented training batches, seeded with the job's seed."""

    def create_holdout_batches(self, examples: Sequence[Example]) -> Iterable[Batch]:
        """Return batches without augmentation, which are the same on each iteration."""

    def build_inference_network(self, network: KerasModel) -> KerasModel:
        """Return the graph to convert, with the weights of `network`."""
        return network

    def screen_examples(self, predictions: Sequence[Predictions]) -> list[Split[Example]]:
        """Return the splits without the annotations that each split's held-out `predictions` cast doubt on."""
        return self.splits

    def predict_int8_scores(self, int8: bytes, features: np.ndarray) -> np.ndarray:
        """Return the scores of the .tflite file `int8` for a batch's features, with the labels on the last axis."""

    def plan_refit(self, folds: Sequence[TrainedNetwork[Example]]) -> FinalFit[Example] | None:
        """Return the final fit, or None for the pipeline's default."""
        return None

    def create_model(self, network: TrainedNetwork[Example]) -> ModelType:
        """Return a model without thresholds."""

    def compute_training_scores(self, model: ModelType, fold: TrainedNetwork[Example]) -> ScoresByLabel:
        """Return the scores of `model` on a fixed part of the audio that `fold` was trained on."""

    def predict_holdout(self, model: ModelType, examples: Sequence[Example], rescale: Rescale) -> Predictions:
        """Run `model` on held-out `examples`, and pass its scores through `rescale`."""

    def calibrate_events(
        self, model: ModelType, predictions: Sequence[Predictions], run: TrainingRun[Example]
    ) -> Calibration[ModelType]:
        """Choose the thresholds and event rules of `model` from each split's held-out `predictions`."""

    def create_validation_batches(self) -> Iterable[Batch] | None:
        """Return batches on which to report the final network's int8 loss, or None to report the holdout's."""
        return None

    def list_audio_files(self, examples: Sequence[Example]) -> Sequence[AudioFile]:
        """Return the files that `examples` come from."""

    def get_extra_files(self, network: TrainedNetwork[Example]) -> dict[str, bytes]:
        """Return further files for the model directory, by name."""
        return {}

    def describe_model(self, model: ModelType, network: TrainedNetwork[Example], preset_name: str) -> list[str]:
        """Return the Markdown paragraphs of the model card that are specific to the recipe."""

    def summarize_training(self, model: ModelType) -> list[str]:
        """Return any paragraphs to print before the evaluation."""
        return []


def predict_block_scores(model: Model, features: np.ndarray) -> np.ndarray:
    """Run int8 `features`, blocks x frames x bands, through the C kernels. Returns blocks x timesteps x labels."""
    outputs = HostNetwork(model.plan).run(features)
    return convert_outputs_to_scores(model, outputs.reshape(len(features), -1, len(model.spec.labels)))
