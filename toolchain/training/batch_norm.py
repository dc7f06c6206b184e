"""Replaces the running batch-norm statistics of a trained network with averages over many batches."""

from collections.abc import Iterable

import numpy as np

from toolchain.conversion.backend import KerasModel, keras, tf
from toolchain.training.batch import Batch
from toolchain.training.train_step import convert_to_inputs


class BatchNormCalibrator:
    """Sets the momentum of each batch normalization in `network` to 0, so the network must not be trained again."""

    def __init__(self, network: KerasModel, input_scale: float | None) -> None:
        self._layers = [layer for layer in network.layers if isinstance(layer, keras.layers.BatchNormalization)]
        for layer in self._layers:
            layer.momentum = 0.0
        self._run_network = tf.function(
            lambda features: network(convert_to_inputs(features, network, input_scale), training=True), autograph=False
        )

    def recalibrate_statistics(self, batches: Iterable[Batch]) -> None:
        """Assign each layer its mean statistics over `batches`.

        In a running mean, one late batch with a simulated dropout would shift every score.
        """
        variables = [variable for layer in self._layers for variable in (layer.moving_mean, layer.moving_variance)]
        samples = []
        for batch in batches:
            self._run_network(batch.features)
            samples.append([variable.numpy() for variable in variables])
        for variable, values in zip(variables, zip(*samples, strict=True), strict=True):
            variable.assign(np.mean(values, axis=0))
