"""Builds int8 networks layer by layer, with random weights and with scales that keep the outputs varied."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from tflite import ActivationFunctionType, Padding

from toolchain.benchmarks.flatbuffer import write_graph
from toolchain.compiler.sliding_window import SlidingWindow
from toolchain.tflite_io.graph import Graph, Operator, Tensor

Pair = tuple[int, int]
# The typical distance of an activation from its zero point.
_ACTIVATION_SPREAD = 50


class NetworkBuilder:
    """Each `add_` method returns the new tensor. `activation` is NONE, RELU, RELU6 or RELU_N1_TO_1.

    Shapes are NHWC. `same` selects SAME padding instead of VALID.
    """

    def __init__(self, shape: Sequence[int], seed: int = 0, scale: float = 0.04) -> None:
        self.rng = np.random.default_rng(seed)
        self._tensor_count = 0
        self._operators: list[Operator] = []
        self.input = self.add_tensor(shape, scale, self._draw_zero_point("NONE"))

    def build_tflite(self, *outputs: Tensor) -> bytes:
        """Return the network with these `outputs` as a .tflite file."""
        return write_graph(Graph(self.input, outputs, tuple(self._operators)))

    def add_tensor(
        self, shape: Sequence[int], scales: ArrayLike, zero_point: int, data: np.ndarray | None = None
    ) -> Tensor:
        """Add an int8 activation, or a constant if `data` is given."""
        rounded_scales = np.atleast_1d(np.asarray(scales, np.float32)).astype(np.float64)
        self._tensor_count += 1
        return Tensor(
            self._tensor_count - 1,
            "",
            tuple(map(int, shape)),
            rounded_scales,
            np.full(rounded_scales.size, zero_point),
            data,
        )

    def add_int32_constant(self, values: ArrayLike, scales: ArrayLike = ()) -> Tensor:
        """Add a bias with `scales`, or an unquantized parameter such as a shape."""
        data = np.asarray(values, np.int32)
        return self.add_tensor(data.shape, scales, 0, data)

    def add_random_constant(self, shape: Sequence[int], scale: float) -> Tensor:
        """Add an int8 constant with uniformly distributed values."""
        return self.add_tensor(
            shape, scale, self._draw_zero_point("NONE"), self.rng.integers(-128, 128, shape, np.int8)
        )

    def add_operator(
        self,
        name: str,
        inputs: Sequence[Tensor],
        shape: Sequence[int] | None = None,
        quantization: tuple[float, int] | None = None,
        **options: Any,
    ) -> Tensor:
        """Add builtin operator `name`. `shape` and `quantization` (scale, zero point) default to the first input's."""
        first = inputs[0]
        output = self.add_tensor(
            first.shape if shape is None else shape, *(quantization or (first.scale, first.zero_point))
        )
        self._operators.append(Operator(len(self._operators), name, tuple(inputs), output, options))
        return output

    def add_convolution(
        self,
        source: Tensor,
        channels: int,
        kernel: Pair,
        *,
        stride: Pair = (1, 1),
        dilation: Pair = (1, 1),
        same: bool = False,
        activation: str = "RELU",
        depthwise: bool = False,
        groups: int = 1,
        per_channel: bool = True,
    ) -> Tensor:
        """Add a 2-D convolution with `channels` output channels."""
        depth = source.shape[-1]
        weights = self.draw_weights((channels, *kernel, 1 if depthwise else depth // groups))
        grid = SlidingWindow(source.shape, kernel, stride, dilation, same).grid
        options = {
            "dilation_h_factor": dilation[0],
            "dilation_w_factor": dilation[1],
            **_build_window_options(stride, same),
        }
        if depthwise:
            options["depth_multiplier"] = channels // depth
        name = "DEPTHWISE_CONV_2D" if depthwise else "CONV_2D"
        shape = (source.shape[0], *grid, channels)
        return self._add_weighted_operator(name, source, weights, shape, activation, per_channel, options)

    def add_depthwise(self, source: Tensor, kernel: Pair, multiplier: int = 1, **options: Any) -> Tensor:
        """Add a depthwise convolution. `options` are those of `add_convolution`."""
        return self.add_convolution(source, source.shape[-1] * multiplier, kernel, depthwise=True, **options)

    def add_dense(self, source: Tensor, channels: int, *, activation: str = "NONE", per_channel: bool = True) -> Tensor:
        """Add a fully connected layer over the last axis."""
        weights = self.draw_weights((channels, source.shape[-1]))
        shape = (source.size // source.shape[-1], channels)
        return self._add_weighted_operator("FULLY_CONNECTED", source, weights, shape, activation, per_channel, {})

    def add_pool(
        self,
        source: Tensor,
        kernel: Pair,
        *,
        name: str = "MAX_POOL_2D",
        stride: Pair | None = None,
        same: bool = False,
        activation: str = "NONE",
    ) -> Tensor:
        """Add MAX_POOL_2D or AVERAGE_POOL_2D. `stride` defaults to `kernel`."""
        grid = SlidingWindow(source.shape, kernel, stride or kernel, (1, 1), same).grid
        return self.add_operator(
            name,
            [source],
            (source.shape[0], *grid, source.shape[-1]),
            filter_height=kernel[0],
            filter_width=kernel[1],
            fused_activation_function=getattr(ActivationFunctionType, activation),
            **_build_window_options(stride or kernel, same),
        )

    def add_reduction(
        self, source: Tensor, axes: tuple[int, ...], *, name: str = "MEAN", keep_dims: bool = False
    ) -> Tensor:
        """Add MEAN, SUM or REDUCE_MAX over `axes`."""
        reduced = np.empty(source.shape, np.int8).max(axes, keepdims=True)
        shape = reduced.shape if keep_dims else reduced.squeeze(axes).shape
        scale_factor = {"MEAN": 0.7, "SUM": 0.7 * source.size / math.prod(shape), "REDUCE_MAX": 1}[name]
        quantization = source.scale * scale_factor, source.zero_point
        return self.add_operator(
            name, [source, self.add_int32_constant(axes)], shape, quantization, keep_dims=keep_dims
        )

    def add_binary(self, name: str, first: Tensor, second: Tensor, activation: str = "NONE") -> Tensor:
        """Add ADD, SUB or MUL, with broadcasting."""
        scale = first.scale * second.scale * _ACTIVATION_SPREAD if name == "MUL" else first.scale + second.scale
        return self.add_operator(
            name,
            [first, second],
            np.broadcast_shapes(first.shape, second.shape),
            (scale * self.rng.uniform(0.7, 1.3), self._draw_zero_point(activation)),
            fused_activation_function=getattr(ActivationFunctionType, activation),
        )

    def add_batch_normalization(self, source: Tensor) -> Tensor:
        """Add a per-channel MUL and ADD, as the converter emits a batch normalization after an activation."""
        channels = source.shape[-1]
        gains = self.add_tensor((channels,), 0.005, -128, self.rng.integers(-60, 128, channels, np.int8))
        scaled = self.add_operator("MUL", [source, gains], None, (1.3 * source.scale, source.zero_point))
        return self.add_binary("ADD", scaled, self.add_random_constant((channels,), scaled.scale / 4))

    def add_reshape(self, source: Tensor, shape: Sequence[int]) -> Tensor:
        """Add a RESHAPE. One size in `shape` may be -1."""
        shape = np.empty(source.shape, np.int8).reshape(shape).shape
        return self.add_operator("RESHAPE", [source, self.add_int32_constant(shape)], shape)

    def add_transpose(self, source: Tensor, order: Sequence[int]) -> Tensor:
        """Add a TRANSPOSE that permutes the axes into `order`."""
        return self.add_operator(
            "TRANSPOSE", [source, self.add_int32_constant(order)], [source.shape[axis] for axis in order]
        )

    def add_padding(self, source: Tensor, widths: Sequence[Pair]) -> Tensor:
        """Add a PAD with one (before, after) pair for each axis."""
        shape = [size + sum(padding) for size, padding in zip(source.shape, widths, strict=True)]
        return self.add_operator("PAD", [source, self.add_int32_constant(widths)], shape)

    def add_concatenation(self, sources: Sequence[Tensor], axis: int = -1) -> Tensor:
        """Add a CONCATENATION. Like the converter, first requantize the sources that differ from the first."""
        quantization = sources[0].scale, sources[0].zero_point
        inputs = [
            source
            if (source.scale, source.zero_point) == quantization
            else self.add_operator("QUANTIZE", [source], None, quantization)
            for source in sources
        ]
        shape = np.concatenate([np.empty(source.shape, np.int8) for source in sources], axis).shape
        return self.add_operator("CONCATENATION", inputs, shape, axis=axis)

    def add_logistic(self, source: Tensor) -> Tensor:
        """Add a sigmoid, with TFLite's fixed output quantization."""
        return self.add_operator("LOGISTIC", [source], None, (1 / 256, -128))

    def add_softmax(self, source: Tensor, beta: float = 1.0) -> Tensor:
        """Add a softmax over the last axis, with TFLite's fixed output quantization."""
        return self.add_operator("SOFTMAX", [source], None, (1 / 256, -128), beta=beta)

    def draw_weights(self, shape: tuple[int, ...]) -> np.ndarray:
        """Return Gaussian int8 weights, scaled so that each output channel (the first axis) peaks at 127."""
        values = self.rng.normal(size=(shape[0], math.prod(shape[1:])))
        return np.rint(values * 127 / np.abs(values).max(axis=1, keepdims=True)).astype(np.int8).reshape(shape)

    def draw_channel_scales(self, channels: int) -> np.ndarray:
        """Return the relative weight scale of each output channel."""
        return np.exp2(self.rng.uniform(-1.5, 0.5, channels))

    def _draw_zero_point(self, activation: str) -> int:
        return -128 if activation in ("RELU", "RELU6") else int(self.rng.integers(-40, 40))

    def _add_weighted_operator(
        self,
        name: str,
        source: Tensor,
        weights: np.ndarray,
        shape: tuple[int, ...],
        activation: str,
        per_channel: bool,
        options: dict[str, Any],
    ) -> Tensor:
        channels, output_scale = len(weights), self.rng.uniform(0.02, 0.04)
        gain = float(np.linalg.norm(weights.astype(float))) / math.sqrt(channels) or 1.0
        scales = self.draw_channel_scales(channels if per_channel else 1) * output_scale / (source.scale * gain)
        if name == "DEPTHWISE_CONV_2D":
            weights = weights.transpose(3, 1, 2, 0)
        kernel = self.add_tensor(weights.shape, scales, 0, weights)
        bias = self.add_int32_constant(
            self.rng.normal(0.3, 0.3, channels) * _ACTIVATION_SPREAD * gain, source.scale * kernel.scales
        )
        options["fused_activation_function"] = getattr(ActivationFunctionType, activation)
        return self.add_operator(
            name, [source, kernel, bias], shape, (output_scale, self._draw_zero_point(activation)), **options
        )


def _build_window_options(stride: Pair, same: bool) -> dict[str, Any]:
    return {"stride_h": stride[0], "stride_w": stride[1], "padding": Padding.SAME if same else Padding.VALID}
