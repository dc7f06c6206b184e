"""ONNX operators in TensorFlow. Values stay channels-last between convolutions, which avoids transposes."""

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from toolchain.conversion.backend import tf


@dataclass(frozen=True)
class Value:
    tensor: Any
    is_channels_last: bool = False  # ONNX's axis 1 is stored last

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape in ONNX's axis order."""
        shape = tuple(self.tensor.shape)
        return (shape[0], shape[-1], *shape[1:-1]) if self.is_channels_last else shape

    def get_storage_axis(self, axis: int) -> int:
        """Return the index in `tensor` of an ONNX axis."""
        rank = len(self.shape)
        return [0, rank - 1, *range(1, rank - 1)][axis] if self.is_channels_last else axis % rank

    def get_tensor(self, *, is_channels_last: bool) -> Any:
        rank = len(self.shape)
        order = [0, *range(2, rank), 1] if is_channels_last else range(rank)
        return _transpose_tensor(self.tensor, [self.get_storage_axis(axis) for axis in order])

    def get_onnx_tensor(self) -> Any:
        return self.get_tensor(is_channels_last=False)


@dataclass(frozen=True)
class Node:
    op_type: str
    inputs: list[Any]  # each a Value, a constant array or None
    attributes: dict[str, Any]
    shape: tuple[int, ...]  # of its output

    @property
    def first_input(self) -> Value:
        if not isinstance(self.inputs[0], Value):
            raise ValueError("its first input is constant")
        return self.inputs[0]

    def get_parameter(self, name: str, input_index: int, default: Any = None) -> Any:
        """Return a constant parameter: an input in newer operator sets, and an attribute in older ones."""
        value = self.inputs[input_index] if input_index < len(self.inputs) else None
        if isinstance(value, Value):
            raise ValueError(f"its {name} must be constant")
        return self.attributes.get(name, default) if value is None else value


def _transpose_tensor(tensor: Any, order: list[int]) -> Any:
    non_unit_axes = [axis for axis in order if tensor.shape[axis] > 1]
    if non_unit_axes == sorted(non_unit_axes):
        return _reshape_tensor(tensor, [tensor.shape[axis] for axis in order])
    return tf.transpose(tensor, order)


def _reshape_tensor(tensor: Any, shape: Any) -> Any:
    return tensor if list(tensor.shape) == list(shape) else tf.reshape(tensor, shape)


def _convert_sliding_window(
    node: Node, kernel: list[int], apply_operator: Callable[[Any, list[int], list[int], str], Any]
) -> Value:
    """Convert a convolution or pool as 2-D. `apply_operator` takes the tensor, strides, dilations and padding."""
    sizes, spatial_rank = node.first_input.shape[2:], len(kernel)
    if spatial_rank > 2:
        raise ValueError("it has three dimensions")
    strides, dilations = (list(node.attributes.get(name, [1] * spatial_rank)) for name in ("strides", "dilations"))
    totals = [
        max(0, (math.ceil(size / stride) - 1) * stride + (width - 1) * dilation + 1 - size)
        for size, stride, width, dilation in zip(sizes, strides, kernel, dilations, strict=True)
    ]
    before, after = [total // 2 for total in totals], [total - total // 2 for total in totals]
    auto_pads = {b"SAME_UPPER": before + after, b"SAME_LOWER": after + before}
    pads = auto_pads.get(
        node.attributes.get("auto_pad", b""), list(node.attributes.get("pads", [0] * 2 * spatial_rank))
    )

    tensor, padding = node.first_input.get_tensor(is_channels_last=True), "VALID"
    if node.op_type == "MaxPool":  # with ceil_mode, the last window can reach past the explicit padding
        spans = [(node.shape[2 + axis] - 1) * strides[axis] + kernel[axis] for axis in range(spatial_rank)]
        pads[spatial_rank:] = [max(0, span - size - pad) for span, size, pad in zip(spans, sizes, pads, strict=False)]
    widths = [(0, 0), *zip(pads[:spatial_rank], pads[spatial_rank:], strict=True), (0, 0)]
    if any(pads) and pads == before + after and not node.attributes.get("count_include_pad"):
        padding = "SAME"
    elif node.op_type == "MaxPool":
        tensor = _pad_with_edges(tensor, widths)
    elif any(pads) and (node.op_type == "Conv" or node.attributes.get("count_include_pad")):
        tensor = tf.pad(tensor, widths)
    elif any(pads):
        raise ValueError("padding that does not count towards an average must be TensorFlow's SAME")
    if spatial_rank == 2:
        return Value(apply_operator(tensor, strides, dilations, padding), is_channels_last=True)
    # TensorFlow's depthwise convolution requires equal strides, which a width of 1 makes harmless.
    tensor = apply_operator(tf.reshape(tensor, (1, -1, 1, tensor.shape[-1])), strides * 2, [*dilations, 1], padding)
    return Value(tf.reshape(tensor, (1, -1, tensor.shape[-1])), is_channels_last=True)


def _pad_with_edges(tensor: Any, widths: list[tuple[int, int]]) -> Any:
    """Repeat the edges, which changes no window's maximum. A low constant would waste the int8 range."""
    for axis, (before, after) in enumerate(widths):
        if before or after:
            first, last = (_slice_tensor(tensor, {axis: edge}) for edge in (slice(1), slice(-1, None)))
            tensor = tf.concat([*[first] * before, tensor, *[last] * after], axis)
    return tensor


def _slice_tensor(tensor: Any, slices: dict[int, slice]) -> Any:
    return tensor[tuple(slices.get(axis, slice(None)) for axis in range(len(tensor.shape)))]


def _convert_conv(node: Node) -> Value:
    weights, bias, groups = (
        node.get_parameter("weights", 1),
        node.get_parameter("bias", 2),
        node.attributes.get("group", 1),
    )
    filters = (weights if weights.ndim == 4 else weights[..., None]).transpose(2, 3, 1, 0)

    def apply_operator(tensor: Any, strides: list[int], dilations: list[int], padding: str) -> Any:
        if groups == 1 or filters.shape[2] > 1 or strides[0] != strides[1]:
            tensor = tf.nn.conv2d(tensor, filters, strides, padding, dilations=dilations)
        else:
            by_channel = filters.reshape(*filters.shape[:2], groups, -1)
            tensor = tf.nn.depthwise_conv2d(tensor, by_channel, [1, *strides, 1], padding, dilations=dilations)
        return tensor if bias is None else tf.nn.bias_add(tensor, bias)

    return _convert_sliding_window(node, list(weights.shape[2:]), apply_operator)


def _convert_pool(node: Node) -> Value:
    kernel, pool = node.attributes["kernel_shape"], tf.nn.max_pool2d if node.op_type == "MaxPool" else tf.nn.avg_pool2d
    if set(node.attributes.get("dilations", [1])) != {1}:
        raise ValueError("it is dilated")
    return _convert_sliding_window(
        node, kernel, lambda tensor, strides, _, padding: pool(tensor, [*kernel, 1][:2], strides, padding)
    )


def _create_reduce_converter(function: Callable[..., Any]) -> Callable[[Node], Value]:
    def convert_node(node: Node) -> Value:
        value, rank = node.first_input, len(node.first_input.shape)
        axes = [
            int(axis) % rank
            for axis in node.get_parameter("axes", 1, range(2 if "Global" in node.op_type else 0, rank))
        ]
        keeps_dimensions = len(node.shape) == rank
        tensor = function(value.tensor, [value.get_storage_axis(axis) for axis in axes], keepdims=keeps_dimensions)
        if value.is_channels_last and not keeps_dimensions and 0 in axes:
            raise ValueError("it removes the batch axis")
        return Value(tensor, value.is_channels_last and (keeps_dimensions or 1 not in axes) and len(node.shape) > 2)

    return convert_node


def _align_operands(node: Node, operands: list[Any]) -> tuple[list[Any], bool]:
    """Return the operands, constants included, in one layout, and whether it is channels-last."""
    values, rank = [operand for operand in operands if isinstance(operand, Value)], len(node.shape)
    is_channels_last = any(value.is_channels_last for value in values) and all(
        len(value.shape) == rank for value in values
    )

    def convert_layout(operand: Any) -> Any:
        if isinstance(operand, Value):
            return operand.get_tensor(is_channels_last=is_channels_last)
        if not is_channels_last or operand.size == 1:
            return operand
        array = np.moveaxis(operand.reshape((1,) * (rank - operand.ndim) + operand.shape), 1, -1)
        return array.ravel() if array.size == array.shape[-1] else array  # the converter fuses only vectors

    return [convert_layout(operand) for operand in operands], is_channels_last


def _create_binary_converter(function: Callable[[Any, Any], Any]) -> Callable[[Node], Value]:
    def convert_node(node: Node) -> Value:
        operands, is_channels_last = _align_operands(node, node.inputs)
        return Value(function(*map(tf.convert_to_tensor, operands)), is_channels_last)

    return convert_node


def _convert_div(node: Node) -> Value:
    operands, is_channels_last = _align_operands(
        node, [node.first_input, 1 / np.asarray(node.get_parameter("divisor", 1))]
    )
    return Value(operands[0] * operands[1], is_channels_last)


def _convert_batch_norm(node: Node) -> Value:
    gain, bias, mean, variance = (node.get_parameter("statistics", input_index) for input_index in range(1, 5))
    gain = gain / np.sqrt(variance + np.float32(node.attributes.get("epsilon", 1e-5)))
    is_channels_last = len(node.shape) > 2
    return Value(
        node.first_input.get_tensor(is_channels_last=is_channels_last) * gain + (bias - mean * gain), is_channels_last
    )


def _convert_dense(node: Node) -> Value:
    weights, bias, attributes = node.get_parameter("weights", 1), node.get_parameter("bias", 2), node.attributes
    weights = (weights.T if attributes.get("transB") else weights) * np.float32(attributes.get("alpha", 1))
    tensor = tf.matmul(_reshape_tensor(node.first_input.get_onnx_tensor(), (-1, len(weights))), weights)
    if bias is not None:
        tensor += bias.ravel() * np.float32(attributes.get("beta", 1))
    return Value(_reshape_tensor(tensor, node.shape))


def _convert_clip(node: Node) -> Value:
    low, high = float(node.get_parameter("min", 1, -math.inf)), float(node.get_parameter("max", 2, math.inf))
    if low != 0 or high not in (6, math.inf):
        raise ValueError("it is neither ReLU nor ReLU6")
    return Value((tf.nn.relu6 if high == 6 else tf.nn.relu)(node.first_input.tensor), node.first_input.is_channels_last)


def _convert_concat(node: Node) -> Value:
    operands, is_channels_last = _align_operands(node, node.inputs)
    return Value(
        tf.concat(operands, Value(operands[0], is_channels_last).get_storage_axis(node.attributes["axis"])),
        is_channels_last,
    )


def _convert_pad(node: Node) -> Value:
    if node.attributes.get("mode", b"constant") != b"constant" or node.get_parameter("value", 2, 0) != 0:
        raise ValueError("it pads with something other than zeros")
    value, pads = node.first_input, np.zeros((len(node.shape), 2), np.int32)
    axes = [value.get_storage_axis(axis) for axis in node.get_parameter("axes", 3, range(len(node.shape)))]
    pads[axes] = np.reshape(node.get_parameter("pads", 1), (2, -1)).T
    return Value(tf.pad(value.tensor, pads), value.is_channels_last)


def _convert_transpose(node: Node) -> Value:
    order = node.attributes.get("perm", range(len(node.shape))[::-1])
    stored = [node.first_input.get_storage_axis(axis) for axis in order]
    if len(stored) > 2 and [stored[0], *stored[2:], stored[1]] == sorted(stored):
        return Value(node.first_input.tensor, is_channels_last=True)  # as in a network that came from TensorFlow
    return Value(_transpose_tensor(node.first_input.tensor, stored))


def _convert_slice(node: Node) -> Value:
    value, starts, ends = (
        node.first_input,
        node.get_parameter("starts", 1).tolist(),
        node.get_parameter("ends", 2).tolist(),
    )
    axes, steps = node.get_parameter("axes", 3, range(len(starts))), node.get_parameter("steps", 4, [1] * len(starts))
    # Exporters write 2^63 - 1 for an open end, which would make the indices int64.
    slices = {
        value.get_storage_axis(int(axis)): slice(*(int(np.clip(number, -(2**30), 2**30)) for number in numbers))
        for axis, *numbers in zip(axes, starts, ends, steps, strict=True)
    }
    return Value(_slice_tensor(value.tensor, slices), value.is_channels_last)


def _convert_gather(node: Node) -> Value:
    value, axis, index = node.first_input, node.attributes.get("axis", 0), node.get_parameter("index", 1)
    if index.size != 1:
        raise ValueError("it takes more than one index")
    part = slice(index.item(), index.item() + 1 or None)
    return Value(
        _reshape_tensor(
            Value(
                _slice_tensor(value.tensor, {value.get_storage_axis(axis): part}), value.is_channels_last
            ).get_onnx_tensor(),
            node.shape,
        )
    )


def _create_softmax_converter(function: Callable[..., Any]) -> Callable[[Node], Value]:
    return lambda node: Value(function(node.first_input.get_onnx_tensor(), axis=node.attributes.get("axis", -1)))


def _create_unary_converter(function: Callable[[Any], Any]) -> Callable[[Node], Value]:
    return lambda node: Value(function(node.first_input.tensor), node.first_input.is_channels_last)


def _convert_leaky_relu(node: Node) -> Value:
    return Value(
        tf.nn.leaky_relu(node.first_input.tensor, node.attributes.get("alpha", 0.01)), node.first_input.is_channels_last
    )


def _apply_prelu(values: Any, slopes: Any) -> Any:
    """Compute PReLU in the only form that the converter fuses: `slopes` has every axis but the batch."""
    slopes = tf.reshape(slopes, [*[1] * len(values.shape), *slopes.shape][1 - len(values.shape) :])
    return tf.nn.relu(values) + -slopes * tf.nn.relu(-values)


def _convert_hard_sigmoid(node: Node) -> Value:
    slope, offset = node.attributes.get("alpha", 0.2), node.attributes.get("beta", 0.5)
    return Value(
        tf.nn.relu6(node.first_input.tensor * (6 * slope) + 6 * offset) * (1 / 6), node.first_input.is_channels_last
    )


def _convert_reshape(node: Node) -> Value:
    return Value(_reshape_tensor(node.first_input.get_onnx_tensor(), node.shape))


CONVERTERS: dict[str, Callable[[Node], Value]] = {
    "Conv": _convert_conv,
    "MaxPool": _convert_pool,
    "AveragePool": _convert_pool,
    "GlobalAveragePool": _create_reduce_converter(tf.reduce_mean),
    "GlobalMaxPool": _create_reduce_converter(tf.reduce_max),
    "ReduceMean": _create_reduce_converter(tf.reduce_mean),
    "ReduceMax": _create_reduce_converter(tf.reduce_max),
    "ReduceSum": _create_reduce_converter(tf.reduce_sum),
    "Add": _create_binary_converter(operator.add),
    "Sub": _create_binary_converter(operator.sub),
    "Mul": _create_binary_converter(operator.mul),
    "Div": _convert_div,
    "BatchNormalization": _convert_batch_norm,
    "Gemm": _convert_dense,
    "MatMul": _convert_dense,
    "Relu": _create_unary_converter(tf.nn.relu),
    "LeakyRelu": _convert_leaky_relu,
    "PRelu": _create_binary_converter(_apply_prelu),
    "Clip": _convert_clip,
    "HardSigmoid": _convert_hard_sigmoid,
    "HardSwish": _create_unary_converter(lambda values: values * tf.nn.relu6(values + 3) * (1 / 6)),
    "Sigmoid": _create_unary_converter(tf.sigmoid),
    "Tanh": _create_unary_converter(tf.tanh),
    "Softmax": _create_softmax_converter(tf.nn.softmax),
    "LogSoftmax": _create_softmax_converter(tf.nn.log_softmax),
    "Concat": _convert_concat,
    "Pad": _convert_pad,
    "Slice": _convert_slice,
    "Gather": _convert_gather,
    "Transpose": _convert_transpose,
    **dict.fromkeys(("Reshape", "Flatten", "Squeeze", "Unsqueeze"), _convert_reshape),
    **dict.fromkeys(("Identity", "Dropout"), lambda node: node.first_input),
}
