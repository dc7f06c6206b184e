"""Builds a preset's layers as a Keras model."""

import math
from typing import Any

import numpy as np

from toolchain.conversion.backend import KerasModel, keras
from toolchain.errors import ToolchainError
from toolchain.training.recipes.clip_classifier.preset import (
    Convolution,
    Dense,
    Depthwise,
    Layer,
    Max,
    Mean,
    NetworkConfig,
    Pool,
)

# Keras's 0.99 leaves the statistics far behind the weights in a short training.
_BATCH_NORM_MOMENTUM = 0.95


def build_network(config: NetworkConfig, *, block: int, band_count: int, output_count: int) -> KerasModel:
    """Return a model that gives `output_count` logits. Raises ToolchainError if a layer does not fit its input."""
    values = inputs = keras.Input((block, 1, band_count) if config.bands_as_channels else (block, band_count, 1))
    for number, layer in enumerate(config.layers, 1):
        _check_layer_fits(layer, number, values.shape[1:])
        values = _add_layer(layer, values)
    return keras.Model(inputs, keras.layers.Dense(output_count)(_flatten_values(values)))


def center_relu_inputs(network: KerasModel, inputs: np.ndarray) -> None:
    """Set biases so that each ReLU starts active on half of `inputs`. Otherwise a single channel often starts dead."""
    for layer, next_layer in zip(network.layers, network.layers[1:], strict=False):
        if isinstance(next_layer, keras.layers.ReLU) and getattr(layer, "use_bias", False):
            activations = keras.Model(network.input, layer.output)(inputs).numpy()
            layer.bias.assign_sub(np.median(activations.reshape(-1, activations.shape[-1]), axis=0))


def _check_layer_fits(layer: Layer, number: int, shape: tuple[int, ...]) -> None:
    if isinstance(layer, Dense):
        return
    if len(shape) == 1:
        raise ToolchainError(f"Layer {number} of the preset follows a mean, max or dense layer, so it must be dense.")
    size = (1, 1) if isinstance(layer, Mean | Max) else layer.size if isinstance(layer, Pool) else layer.kernel
    if size[0] > shape[0] or size[1] > shape[1]:
        raise ToolchainError(
            f"Layer {number} of the preset spans {size[0]} x {size[1]}, but its input is {shape[0]} x {shape[1]}."
        )


def _add_layer(layer: Layer, values: Any) -> Any:
    match layer:
        case Convolution():
            values = keras.layers.Conv2D(layer.channels, layer.kernel, use_bias=not layer.batch_norm)(values)
        case Depthwise():
            values = keras.layers.DepthwiseConv2D(layer.kernel, use_bias=not layer.batch_norm)(values)
        case Dense():
            values = keras.layers.Dense(layer.channels, use_bias=not layer.batch_norm)(_flatten_values(values))
        case Pool():
            values = keras.layers.MaxPool2D(layer.size)(values)
        case Max():  # a pool, which the compiler fuses with the convolution before it
            values = _flatten_values(keras.layers.MaxPool2D(values.shape[1:3])(values))
        case Mean():
            values = keras.layers.GlobalAveragePooling2D()(values)
    if not isinstance(layer, Pool | Mean | Max):
        if layer.batch_norm:
            values = keras.layers.BatchNormalization(momentum=_BATCH_NORM_MOMENTUM)(values)
        if layer.relu:
            values = keras.layers.ReLU()(values)
    return keras.layers.Dropout(layer.dropout)(values) if layer.dropout else values


def _flatten_values(values: Any) -> Any:
    return values if len(values.shape) == 2 else keras.layers.Reshape((math.prod(values.shape[1:]),))(values)
