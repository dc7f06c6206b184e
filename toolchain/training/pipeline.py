"""The steps that train every kind of model: cross-validation, the int8 check, the final fit, and thresholds."""

import hashlib
import math
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from toolchain.conversion.backend import keras, tf
from toolchain.evaluation.evaluate import Evaluation
from toolchain.model.types import AnyModel
from toolchain.training.batch import Sampler
from toolchain.training.checkpoints import CheckpointStore
from toolchain.training.fit_config import FitPlan
from toolchain.training.job import AudioFile
from toolchain.training.quantization import Int8Check, Quantizer
from toolchain.training.recipe import FinalFit, Recipe, TrainedNetwork, TrainingRun
from toolchain.training.schedules import compute_cosine_schedule
from toolchain.training.score_mapping import create_score_mapping, keep_scores
from toolchain.training.splits import Split, merge_splits
from toolchain.training.trainer import Trainer, Weights

_QAT_EPOCH_FRACTION = 0.2  # of the epochs that the folds ran


@dataclass(frozen=True, kw_only=True)
class TrainedModel:
    model: AnyModel
    network: TrainedNetwork[Any]
    trained_files: Sequence[AudioFile]
    evaluate_holdout: Callable[[], Evaluation] | None


class TrainingPipeline[Example, Predictions, ModelType: AnyModel]:
    """Trains the model of one recipe. Validation data decides nothing. `devices` defaults to every GPU.

    Delete `checkpoints` once the model is saved.
    """

    def __init__(
        self, recipe: Recipe[Example, Predictions, ModelType], *, devices: Sequence[str] | None = None
    ) -> None:
        keras.backend.clear_session()
        keras.utils.set_random_seed(recipe.job.seed)
        self._recipe, self._config = recipe, recipe.create_fit_config()
        self.checkpoints = CheckpointStore(encode_run_key(recipe))
        self.trainer = Trainer(recipe.build_network, self._config, self.checkpoints, devices=devices)
        self._quantizer = Quantizer(recipe, self.trainer)

    def train_model(self) -> TrainedModel:
        """Run every step, resuming from any checkpoints. Raises ToolchainError if training fails."""
        recipe = self._recipe
        folds = self._cross_validate("Fold", self._screen_splits(), self._config.plan)
        folds, int8_check, is_quantization_aware = self._check_int8(folds)
        final = self._fit_final_network(folds)
        if final and is_quantization_aware:
            final = self._quantizer.fine_tune_network(final, _count_qat_epochs(folds))
        run = self._describe_run(folds, final or folds[0])

        model = recipe.create_model(run.final)
        predictions = [self._predict_holdout(fold, run.final, model) for fold in folds]
        calibration = recipe.calibrate_events(model, predictions, run)

        if (validation := recipe.create_validation_batches()) is not None:
            int8_check = self._quantizer.compare_with_float(run.final, validation)
        quantization = {
            "clips": "held-out" if validation is None else "validation",
            "aware_training": is_quantization_aware,
            **{key: round(value, 5) for key, value in asdict(int8_check).items() if not math.isnan(value)},
        }
        return TrainedModel(
            model=add_metrics(calibration.model, calibration.metrics | {"quantization": quantization}),
            network=run.final,
            trained_files=recipe.list_audio_files(run.final.split.train),
            evaluate_holdout=calibration.evaluate_holdout,
        )

    def _screen_splits(self) -> list[Split[Example]]:
        recipe = self._recipe
        if not recipe.screening_epochs:
            return recipe.splits
        plan = replace(self._config.plan, epoch_count=recipe.screening_epochs)
        folds = self._cross_validate("Screening", recipe.splits, plan)
        return recipe.screen_examples(
            [recipe.predict_holdout(recipe.create_model(fold), fold.split.holdout, keep_scores) for fold in folds]
        )

    def _cross_validate(
        self, title: str, splits: Sequence[Split[Example]], plan: FitPlan
    ) -> list[TrainedNetwork[Example]]:
        names = [f"{title} {n + 1} of {len(splits)}" for n in range(len(splits))] if len(splits) > 1 else ["Training"]
        return [
            self._fit_network(name, split, self._recipe.create_sampler(split.train), plan)
            for name, split in zip(names, splits, strict=True)
        ]

    def _fit_network(
        self, name: str, split: Split[Example], sampler: Sampler, plan: FitPlan, initial_weights: Weights | None = None
    ) -> TrainedNetwork[Example]:
        holdout = self._recipe.create_holdout_batches(split.holdout) if split.holdout else None
        fit = self.trainer.fit_network(name, sampler, plan, holdout=holdout, initial_weights=initial_weights)
        weights, int8 = self._quantizer.export_network(fit.weights, sampler)
        return TrainedNetwork(name=name, split=split, sampler=sampler, fit=fit, weights=weights, int8=int8)

    def _check_int8(
        self, folds: list[TrainedNetwork[Example]]
    ) -> tuple[list[TrainedNetwork[Example]], Int8Check, bool]:
        """Return the folds to use, their held-out int8 check, and whether quantization-aware training made them."""
        check = self._compare_with_float(folds)
        if check.float_average_precision - check.int8_average_precision > self._config.max_int8_loss:
            tuned_folds = [self._quantizer.fine_tune_network(fold, _count_qat_epochs(folds)) for fold in folds]
            tuned_check = self._compare_with_float(tuned_folds)
            if tuned_check.int8_average_precision > check.int8_average_precision:
                return tuned_folds, tuned_check, True
        return folds, check, False

    def _compare_with_float(self, folds: Sequence[TrainedNetwork[Example]]) -> Int8Check:
        holdouts = (self._recipe.create_holdout_batches(fold.split.holdout) for fold in folds)
        return Int8Check.from_mean(list(map(self._quantizer.compare_with_float, folds, holdouts, strict=True)))

    def _fit_final_network(self, folds: Sequence[TrainedNetwork[Example]]) -> TrainedNetwork[Example] | None:
        """Return a network that is trained on every group, or None if the only fold's network is to be saved."""
        fit = self._recipe.plan_refit(folds)
        if fit is None and len(folds) > 1:
            examples, plan = merge_splits([fold.split for fold in folds]), self._config.plan
            # Without a holdout, nothing can stop the fit early or detect a plateau.
            plan = replace(plan, epoch_count=round(np.mean([fold.fit.best_epoch for fold in folds])))
            plan = replace(plan, schedule=compute_cosine_schedule) if plan.plateau_epochs else plan
            fit = FinalFit(
                name="All groups", examples=examples, sampler=self._recipe.create_sampler(examples), plan=plan
            )
        if fit is None:
            return None
        return self._fit_network(fit.name, Split(fit.examples, []), fit.sampler, fit.plan, fit.initial_weights)

    def _predict_holdout(
        self, fold: TrainedNetwork[Example], final: TrainedNetwork[Example], final_model: ModelType
    ) -> Predictions:
        """Return the fold's held-out predictions, on the score scale of the final network.

        The mapping comes from audio that both networks were trained on, and uses no labels.
        """
        recipe = self._recipe
        if fold is final:
            return recipe.predict_holdout(final_model, fold.split.holdout, keep_scores)
        fold_model = recipe.create_model(fold)
        source, target = (recipe.compute_training_scores(model, fold) for model in (fold_model, final_model))
        rescale = create_score_mapping(source, target, min_score=recipe.min_score)
        return recipe.predict_holdout(fold_model, fold.split.holdout, rescale)

    def _describe_run(
        self, folds: list[TrainedNetwork[Example]], final: TrainedNetwork[Example]
    ) -> TrainingRun[Example]:
        network = self.trainer.network
        return TrainingRun(
            folds=folds,
            final=final,
            device_count=self.trainer.device_count,
            parameter_count=network.count_params(),
            trainable_parameter_count=sum(math.prod(variable.shape) for variable in network.trainable_variables),
        )


def add_metrics(model: AnyModel, metrics: dict[str, Any]) -> AnyModel:
    """Return `model` with further top-level entries in its stored metrics."""
    spec: Any = msgspec.structs.replace(model.spec, metrics=model.spec.metrics | metrics)
    return replace(model, spec=spec)


def _count_qat_epochs(folds: Sequence[TrainedNetwork[Any]]) -> int:
    return math.ceil(_QAT_EPOCH_FRACTION * max(len(fold.fit.history) for fold in folds))


def encode_run_key(recipe: Recipe[Any, Any, Any]) -> bytes:
    """Encode the inputs that decide a run's weights. Files count by their contents, so the data set may move."""
    job = recipe.job
    data_splits = [job.dataset.train, *([job.dataset.validation] if job.should_train_on_validation else [])]
    files = [job.check.select_usable(data_split) for data_split in data_splits]
    versions = version("calltrap"), keras.__version__, tf.__version__
    inputs = [versions, job.seed, recipe.checkpoint_settings, job.dataset.labels, files]
    return msgspec.json.encode(inputs, enc_hook=_hash_file, order="deterministic")


def _hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
