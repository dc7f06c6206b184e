"""Quantization-aware training: makes any functional Keras model round as its int8 conversion will."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from toolchain.conversion.backend import KerasModel, keras, tf

type ActivationRanges = Mapping[int, tuple[float, float]]  # by index in `network.operations`

_layers = keras.layers
_WEIGHTED_LAYERS = _layers.Conv2D, _layers.DepthwiseConv2D, _layers.SeparableConv2D, _layers.Dense
_RELU_FUSING_OPERATIONS = *_WEIGHTED_LAYERS, _layers.BatchNormalization, _layers.Add
# Their outputs are copies of input values, which are already rounded.
_COPYING_LAYERS = _layers.InputLayer, _layers.MaxPool2D, _layers.Reshape, _layers.Cropping2D, _layers.Dropout
_RANGE_BATCH_BYTES = 2**21  # of inputs in one forward pass, during which every activation is in memory


def measure_activation_ranges(network: KerasModel, inputs: np.ndarray) -> ActivationRanges:
    """Return the range, over float `inputs`, of each tensor that the converter will quantize."""
    consumers = _find_consumers(network)
    outputs = {
        index: operation.output
        for index, operation in enumerate(network.operations)
        if not isinstance(operation, _COPYING_LAYERS) and not _is_fused(operation, consumers[id(operation.output)])
    }
    probe = keras.Model(network.input, list(outputs.values()))
    batches = np.array_split(inputs, min(len(inputs), 1 + inputs.nbytes // _RANGE_BATCH_BYTES))
    extrema = np.array(
        [[(np.min(values), np.max(values)) for values in keras.tree.flatten(probe(batch))] for batch in batches]
    )
    lows, highs = extrema[..., 0].min(axis=0, initial=0), extrema[..., 1].max(axis=0, initial=1e-6)
    return dict(zip(outputs, zip(lows.tolist(), highs.tolist(), strict=True), strict=True))


def insert_fake_quantization(network: KerasModel, ranges: ActivationRanges, *, is_per_channel: bool) -> KerasModel:
    """Return a model that rounds kernels and activations to int8, and shares its weights with `network`.

    Batch normalization keeps its statistics, and kernels are rounded as if it were folded into them.
    """
    consumers = _find_consumers(network)
    ranges_by_id = {id(network.operations[index]): limits for index, limits in ranges.items()}

    def call_operation(operation: Any, *args: Any, **kwargs: Any) -> Any:
        if isinstance(operation, _WEIGHTED_LAYERS):
            batch_norm = _find_folded_batch_norm(operation, consumers[id(operation.output)])
            outputs = _FakeQuantizedLayer(operation, batch_norm, is_per_channel)(*args)
        elif isinstance(operation, _layers.BatchNormalization):
            outputs = _FrozenBatchNorm(operation)(*args)
        else:
            outputs = operation(*args, **kwargs)
        if limits := ranges_by_id.get(id(operation)):
            arguments = {"min": limits[0], "max": limits[1]}
            outputs = _layers.Lambda(tf.quantization.fake_quant_with_min_max_args, arguments=arguments)(outputs)
        return outputs

    return keras.models.clone_model(network, clone_function=lambda operation: operation, call_function=call_operation)


def _find_consumers(network: KerasModel) -> dict[int, list[Any]]:
    """Return the operations that read each tensor, by the tensor's id. None stands for an output of the model."""
    consumers = defaultdict(list, {id(tensor): [None] for tensor in network.outputs})
    for operation in network.operations:
        for tensor in keras.tree.flatten(operation.input):
            consumers[id(tensor)].append(operation)
    return consumers


def _find_folded_batch_norm(operation: Any, consumers: Sequence[Any]) -> Any:
    is_foldable = isinstance(operation, _WEIGHTED_LAYERS) and len(consumers) == 1
    return consumers[0] if is_foldable and isinstance(consumers[0], _layers.BatchNormalization) else None


def _is_fused(operation: Any, consumers: Sequence[Any]) -> bool:
    """Whether the converter merges `operation` with its only consumer, so that its output is never quantized."""
    can_fuse_relu = isinstance(operation, _RELU_FUSING_OPERATIONS) or type(operation).__name__ in {"Add", "Subtract"}
    if can_fuse_relu and len(consumers) == 1 and isinstance(consumers[0], _layers.ReLU):
        return True
    return _find_folded_batch_norm(operation, consumers) is not None


def _round_kernel(kernel: Any, channel_gains: Any, *, channel_count: int, is_per_channel: bool) -> Any:
    """Round `kernel * channel_gains` to symmetric int8, undo the gains, and pass gradients straight through."""
    columns = tf.reshape(kernel, (-1, channel_count)) * channel_gains
    scale = tf.maximum(tf.reduce_max(tf.abs(columns), axis=0 if is_per_channel else None), 1e-12) / 127
    error = tf.math.divide_no_nan(tf.round(columns / scale) * scale - columns, channel_gains)
    return kernel + tf.stop_gradient(tf.reshape(error, kernel.shape))


class _FakeQuantizedLayer(keras.layers.Layer):  # type: ignore[misc]
    def __init__(self, layer: Any, batch_norm: Any, is_per_channel: bool) -> None:
        super().__init__()
        self._layer, self._batch_norm, self._is_per_channel = layer, batch_norm, is_per_channel

    def compute_output_shape(self, input_shape: Any) -> Any:
        return self._layer.compute_output_shape(input_shape)

    def call(self, inputs: Any) -> Any:
        values = [tf.convert_to_tensor(variable) for variable in self._layer.trainable_variables]
        last_kernel = len(values) - 1 - self._layer.use_bias  # a separable convolution has two kernels
        gains = 1.0
        if (batch_norm := self._batch_norm) is not None:
            gains = batch_norm.gamma * tf.math.rsqrt(batch_norm.moving_variance + batch_norm.epsilon)
        for index, kernel in enumerate(values[: last_kernel + 1]):
            is_depthwise = index < last_kernel or isinstance(self._layer, _layers.DepthwiseConv2D)
            values[index] = _round_kernel(
                kernel,
                gains if index == last_kernel else 1.0,
                channel_count=kernel.shape[-1] * (kernel.shape[-2] if is_depthwise else 1),
                is_per_channel=self._is_per_channel,
            )
        return self._layer.stateless_call(values, [], inputs)[0]


class _FrozenBatchNorm(keras.layers.Layer):  # type: ignore[misc]
    """Uses the stored statistics in training too. Unlike `trainable = False`, it still trains the scale and offset."""

    def __init__(self, layer: Any) -> None:
        super().__init__()
        self._layer = layer

    def compute_output_shape(self, input_shape: Any) -> Any:
        return input_shape

    def call(self, inputs: Any) -> Any:
        return self._layer(inputs, training=False)
