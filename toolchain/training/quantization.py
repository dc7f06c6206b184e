"""Converts trained networks to int8, measures what that loses, and recovers it by quantization-aware training."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from toolchain.conversion.backend import KerasModel
from toolchain.conversion.export import convert_to_int8
from toolchain.detection.scores import apply_activation
from toolchain.errors import ToolchainError
from toolchain.metrics.ranking import compute_average_precision, compute_nanmean
from toolchain.training.batch import Batch, Sampler, draw_batch
from toolchain.training.batch_norm import BatchNormCalibrator
from toolchain.training.fit_config import FitPlan
from toolchain.training.qat import insert_fake_quantization, measure_activation_ranges
from toolchain.training.recipe import Recipe, TrainedNetwork
from toolchain.training.schedules import compute_cosine_schedule
from toolchain.training.train_step import convert_to_inputs
from toolchain.training.trainer import Trainer, Weights

_QAT_LEARNING_RATE_FRACTION = 0.03


@dataclass(frozen=True)
class Int8Check:
    """Average precision before and after conversion. The field names are keys of model.json."""

    float_average_precision: float
    int8_average_precision: float

    @classmethod
    def from_mean(cls, checks: Sequence[Int8Check]) -> Int8Check:
        return cls(
            compute_nanmean([check.float_average_precision for check in checks]),
            compute_nanmean([check.int8_average_precision for check in checks]),
        )


class Quantizer:
    """Overwrites the weights of `trainer.network`, which it converts and runs."""

    def __init__(self, recipe: Recipe[Any, Any, Any], trainer: Trainer) -> None:
        self._recipe, self._trainer, self._config = recipe, trainer, trainer.config

    def export_network(self, weights: Weights, sampler: Sampler) -> tuple[Weights, bytes]:
        """Return `weights` with any recalibrated batch-norm statistics, and their int8 .tflite file."""
        config, network = self._config, self._trainer.network
        network.set_weights(weights)
        calibration = draw_batch(sampler, config.calibration_size)
        if config.recalibration_batch_count:
            batches = sampler.generate_batches(config.batch_size, config.recalibration_batch_count)
            self._batch_norm_calibrator.recalibrate_statistics(batches)
        if config.max_tied_fraction:
            _check_outputs_vary(self._trainer.predict_logits(calibration), config.max_tied_fraction)
        return network.get_weights(), self._convert_network(calibration)

    def compare_with_float(self, network: TrainedNetwork[Any], batches: Iterable[Batch]) -> Int8Check:
        """Return the mean average precision over the call labels. A target of 0.5 or more is a positive."""
        self._trainer.network.set_weights(network.weights)
        parts = []
        for batch in batches:
            label_count = batch.targets.shape[-1]
            logits = self._trainer.predict_logits(batch).astype(np.float64)
            int8_scores = self._recipe.predict_int8_scores(network.int8, batch.features)
            arrays = batch.targets, batch.weights, apply_activation(self._config.activation, logits), int8_scores
            # The converted network may omit timesteps at both ends of an example.
            timestep_count = int8_scores.size // len(batch) // label_count
            parts.append([_crop_timesteps(array, timestep_count) for array in arrays])
        targets, weights, *scores = (np.concatenate(arrays).T for arrays in zip(*parts, strict=True))
        columns = [(column, weights[column] > 0) for column in range(len(self._recipe.job.dataset.labels))]
        float_value, int8_value = (
            compute_nanmean([compute_average_precision(targets[c, mask] >= 0.5, table[c, mask]) for c, mask in columns])
            for table in scores
        )
        return Int8Check(float_value, int8_value)

    def fine_tune_network[Example](self, network: TrainedNetwork[Example], epoch_count: int) -> TrainedNetwork[Example]:
        """Return `network` with an int8 file from quantization-aware training. Its float weights do not change."""
        config, float_network = self._config, self._trainer.network
        float_network.set_weights(network.weights)
        calibration = draw_batch(network.sampler, config.calibration_size)
        ranges = measure_activation_ranges(float_network, self._convert_to_inputs(calibration))

        def wrap_network(keras_network: KerasModel) -> KerasModel:
            return insert_fake_quantization(keras_network, ranges, is_per_channel=config.is_per_channel)

        plan = FitPlan(
            epoch_count=epoch_count,
            learning_rate=_QAT_LEARNING_RATE_FRACTION * config.plan.learning_rate,
            schedule=compute_cosine_schedule,
        )
        name = f"{network.name} for int8, from epoch {network.fit.best_epoch}"
        trainer = self._trainer.create_wrapped_trainer(wrap_network)
        fit = trainer.fit_network(name, network.sampler, plan, initial_weights=network.weights)
        float_network.set_weights(fit.weights)
        return replace(network, int8=self._convert_network(calibration))

    @cached_property
    def _batch_norm_calibrator(self) -> BatchNormCalibrator:
        return BatchNormCalibrator(self._trainer.network, self._config.input_scale)

    def _convert_network(self, calibration: Batch) -> bytes:
        return convert_to_int8(
            self._recipe.build_inference_network(self._trainer.network),
            self._convert_to_inputs(calibration),
            input_scale=self._config.input_scale,
            per_channel=self._config.is_per_channel,
        )

    def _convert_to_inputs(self, batch: Batch) -> np.ndarray:
        return convert_to_inputs(batch.features, self._trainer.network, self._config.input_scale).numpy()


def _check_outputs_vary(logits: np.ndarray, max_tied_fraction: float) -> None:
    tied_fraction = np.unique(logits, axis=0, return_counts=True)[1].max() / len(logits)
    if tied_fraction > max_tied_fraction:
        raise ToolchainError(
            f"The network died in training: it gives one output for {tied_fraction:.0%} of the examples. Check that "
            "the clips are not silent; then try another --seed, or a lower learning_rate or more channels."
        )


def _crop_timesteps(array: np.ndarray, timestep_count: int) -> np.ndarray:
    """Return the central `timestep_count` timesteps of each example, as rows of labels."""
    examples = array.reshape(len(array), -1, array.shape[-1])
    start = (examples.shape[1] - timestep_count) // 2
    return examples[:, start : start + timestep_count].reshape(-1, array.shape[-1])
