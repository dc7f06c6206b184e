"""Computes the input offsets that the windows of convolutions, pools and reductions read."""

import math
from dataclasses import dataclass

import numpy as np
from tflite import Padding

from toolchain.compiler.ir import Buffer, KernelCall
from toolchain.compiler.strided_copy import build_offsets, build_pad_calls, compute_padded_shape
from toolchain.tflite_io.graph import Operator


@dataclass(frozen=True)
class SlidingWindow:
    """A window that slides over the height and width of an NHWC tensor. `same` selects SAME padding over VALID."""

    shape: tuple[int, ...]
    kernel: tuple[int, int]
    stride: tuple[int, int]
    dilation: tuple[int, int]
    same: bool

    @classmethod
    def from_operator(cls, operator: Operator, kernel: tuple[int, int], channels: int) -> SlidingWindow:
        """Read the window from the options of `operator`. Raises ToolchainError if they contradict its shapes."""
        options, shape = operator.options, operator.inputs[0].shape
        stride = options.get("stride_h", 0), options.get("stride_w", 0)
        dilation = options.get("dilation_h_factor", 1), options.get("dilation_w_factor", 1)
        operator.check_constraint(len(shape) == 4, f"input shape is {shape}, expected rank 4")
        operator.check_constraint(
            min(*kernel, *stride, *dilation) > 0,
            f"kernel {kernel}, stride {stride} and dilation {dilation} must be positive",
        )
        window = cls(shape, kernel, stride, dilation, options["padding"] == Padding.SAME)
        operator.check_output_shape((shape[0], *window.grid, channels))
        Buffer(math.prod(window.padded_input_shape))  # rejects oversized padding before any table is allocated
        return window

    @classmethod
    def from_pool(cls, operator: Operator) -> SlidingWindow:
        """Read the window of MAX_POOL_2D or AVERAGE_POOL_2D."""
        kernel = operator.options.get("filter_height", 0), operator.options.get("filter_width", 0)
        return cls.from_operator(operator, kernel, operator.inputs[0].shape[-1])

    def _compute_span(self, axis: int) -> int:
        return (self.kernel[axis] - 1) * self.dilation[axis] + 1

    @property
    def grid(self) -> tuple[int, ...]:
        """The output's (height, width)."""
        valid_lengths = [self.shape[1 + axis] - (0 if self.same else self._compute_span(axis) - 1) for axis in (0, 1)]
        return tuple(-(-length // stride) for length, stride in zip(valid_lengths, self.stride, strict=True))

    @property
    def pad_widths(self) -> np.ndarray:
        """The (axis, 2) padding before and after each axis. An odd total puts the extra element after."""
        totals = [
            max(0, (self.grid[a] - 1) * self.stride[a] + self._compute_span(a) - self.shape[1 + a]) for a in (0, 1)
        ]
        return np.array([(0, 0), *((total // 2, total - total // 2) for total in totals), (0, 0)])

    @property
    def padded_input_shape(self) -> tuple[int, ...]:
        return compute_padded_shape(self.shape, self.pad_widths)

    def pad_input(self, source: Buffer, value: int) -> tuple[list[KernelCall], Buffer]:
        """Return the calls that pad `source` with `value` (none if there is no padding), and the resulting buffer."""
        if not self.pad_widths.any():
            return [], source
        target = Buffer(math.prod(self.padded_input_shape))
        return build_pad_calls(source, self.shape, self.pad_widths, value, target), target

    def compute_window_offsets(self) -> np.ndarray:
        """Return a view of padded-input offsets: (batch, row, column, kernel row, kernel column, channel)."""
        spans = self._compute_span(0), self._compute_span(1)
        view = np.lib.stride_tricks.sliding_window_view(build_offsets(self.padded_input_shape), spans, axis=(1, 2))
        view = view[:, :: self.stride[0], :: self.stride[1], :, :: self.dilation[0], :: self.dilation[1]]
        return np.moveaxis(view[:, : self.grid[0], : self.grid[1]], 3, -1)

    def compute_origins(self) -> np.ndarray:
        """Return the offset of each window's first element, with shape (batch * row, column)."""
        return self.compute_window_offsets()[..., 0, 0, 0].reshape(-1, self.grid[1])

    def compute_taps(self) -> np.ndarray:
        """Return the offsets from a window's origin, with shape (kernel row, kernel column, channel)."""
        return np.asarray(self.compute_window_offsets()[0, 0, 0])


@dataclass(frozen=True)
class PoolWindows:
    """Channel c of the output at (row, column) reduces the input bytes at origins[row, column] + taps + c."""

    origins: np.ndarray
    taps: np.ndarray
    channels: int

    @classmethod
    def from_sliding_window(cls, window: SlidingWindow) -> PoolWindows:
        """Create the windows of a 2-D pool, over its padded input."""
        return cls(window.compute_origins(), window.compute_taps()[..., 0].ravel(), window.shape[-1])

    @classmethod
    def from_reduction(cls, operator: Operator) -> PoolWindows:
        """Create the windows of MEAN, SUM or REDUCE_MAX. Raises ToolchainError for invalid axes or output size."""
        shape, axes = operator.inputs[0].shape, operator.get_constant(1).ravel()
        operator.check_constraint(
            np.all((-len(shape) <= axes) & (axes < len(shape))),
            f"reduction axes {axes.tolist()} are out of range for input shape {shape}",
        )
        reduced_axes = sorted({int(axis) % len(shape) for axis in axes})
        retained_axes = [axis for axis in range(len(shape)) if axis not in reduced_axes]
        operator.check_constraint(
            math.prod(shape[axis] for axis in retained_axes) == operator.output.size,
            f"output shape {operator.output.shape} does not match input {shape} reduced over axes {reduced_axes}",
        )
        last_reduced = max((axis for axis in reduced_axes if shape[axis] > 1), default=-1)
        channels = math.prod(shape[last_reduced + 1 :])
        columns = next((shape[axis] for axis in reversed(retained_axes) if axis < last_reduced and shape[axis] > 1), 1)
        taps = math.prod(shape[axis] for axis in reduced_axes)
        view = build_offsets(shape).transpose(reduced_axes + retained_axes).reshape(taps, -1, columns, channels)
        return cls(view[0, :, :, 0], view[:, 0, 0, 0], channels)


def compute_dense_offsets(origins: np.ndarray, channels: int) -> np.ndarray:
    """Return each pixel's offset in a dense output of `channels` bytes a pixel, in the shape of `origins`."""
    return build_offsets((*origins.shape, channels))[..., 0]
