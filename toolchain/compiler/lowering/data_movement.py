"""Lowers data movement operators to strided copies."""

import math

import numpy as np

from toolchain.compiler.ir import Buffer, BufferMap, KernelCall
from toolchain.compiler.strided_copy import (
    build_copy_call,
    build_gather_call,
    build_offsets,
    build_pad_calls,
    compute_padded_shape,
)
from toolchain.tflite_io.graph import Operator


def _lower_transpose(operator: Operator, buffers: BufferMap, target: Buffer) -> list[KernelCall]:
    shape, order = operator.inputs[0].shape, operator.get_constant(1).ravel().tolist()
    operator.check_constraint(
        sorted(order) == list(range(len(shape))), f"axis order {order} is not a permutation of {len(shape)} axes"
    )
    return _gather_input(operator, build_offsets(shape).transpose(order), buffers, target)


def _lower_slice(operator: Operator, buffers: BufferMap, target: Buffer) -> list[KernelCall]:
    shape = operator.inputs[0].shape
    begins, sizes = _get_per_axis_values(operator, 1), _get_per_axis_values(operator, 2)
    index = tuple(slice(begin, None if size < 0 else begin + size) for begin, size in zip(begins, sizes, strict=True))
    return _gather_input(operator, build_offsets(shape)[index], buffers, target)


def _lower_strided_slice(operator: Operator, buffers: BufferMap, target: Buffer) -> list[KernelCall]:
    options, shape = operator.options, operator.inputs[0].shape
    unsupported = [name for name in ("ellipsis_mask", "new_axis_mask", "offset") if options.get(name)]
    operator.check_constraint(not unsupported, f"{' and '.join(unsupported)} is not supported")
    index = []
    for axis, (begin, end, step) in enumerate(
        zip(*(_get_per_axis_values(operator, input_index) for input_index in (1, 2, 3)), strict=True)
    ):
        from_start, to_end, shrinks = (
            options.get(f"{mask}_mask", 0) >> axis & 1 for mask in ("begin", "end", "shrink_axis")
        )
        operator.check_constraint(step, f"the stride of axis {axis} is 0")
        first = None if from_start else begin
        index.append(slice(first, (first or 0) + 1 or None) if shrinks else slice(first, None if to_end else end, step))
    return _gather_input(operator, build_offsets(shape)[tuple(index)], buffers, target)


def _get_per_axis_values(operator: Operator, input_index: int) -> list[int]:
    values = operator.get_constant(input_index)
    operator.check_constraint(
        values.shape == (len(operator.inputs[0].shape),),
        f"input {input_index} has shape {values.shape}, expected one value per axis",
    )
    return list(values.tolist())


def _gather_input(operator: Operator, view: np.ndarray, buffers: BufferMap, target: Buffer) -> list[KernelCall]:
    operator.check_constraint(view.size == target.size, f"output has {target.size} elements, expected {view.size}")
    return [build_gather_call(buffers[operator.inputs[0]], view, target)]


def _get_pad_widths(operator: Operator, input_index: int, axis_count: int) -> np.ndarray:
    widths = operator.get_constant(input_index)
    operator.check_constraint(
        widths.shape == (axis_count, 2) and np.all(widths >= 0),
        f"input {input_index} must hold non-negative widths of shape ({axis_count}, 2)",
    )
    return widths


def _lower_pad(operator: Operator, buffers: BufferMap, target: Buffer) -> list[KernelCall]:
    source = operator.inputs[0]
    widths = _get_pad_widths(operator, 1, len(source.shape))
    operator.check_output_shape(compute_padded_shape(source.shape, widths))
    value = int(operator.get_constant(2, np.int8).flat[0]) if operator.name == "PADV2" else operator.output.zero_point
    return build_pad_calls(buffers[source], source.shape, widths, value, target)


def _lower_concatenation(operator: Operator, buffers: BufferMap, target: Buffer) -> list[KernelCall]:
    output, axis = operator.output, operator.options.get("axis", 0)
    operator.check_constraint(
        -len(output.shape) <= axis < len(output.shape), f"axis {axis} is out of range for output shape {output.shape}"
    )
    operator.check_constraint(
        not operator.options.get("fused_activation_function"), "a fused activation is not supported"
    )
    operator.check_constraint(
        all(len(tensor.shape) == len(output.shape) for tensor in operator.inputs),
        f"every input must have the output's rank, {len(output.shape)}",
    )
    ends = np.cumsum([tensor.shape[axis] for tensor in operator.inputs])
    calls = []
    for tensor, output_offsets in zip(
        operator.inputs, np.split(build_offsets(output.shape), ends[:-1], axis), strict=True
    ):
        operator.check_constraint(
            tensor.shape == output_offsets.shape,
            f"input shape {tensor.shape} does not match its slice of the output, {output_offsets.shape}",
        )
        calls.append(build_copy_call(buffers[tensor], build_offsets(tensor.shape), target, output_offsets))
        operator.check_constraint(
            (tensor.scale, tensor.zero_point) == (output.scale, output.zero_point),
            f"tensor {tensor.index} must have the output's scale and zero point",
        )
    return calls


def _lower_pack(operator: Operator, buffers: BufferMap, target: Buffer) -> list[KernelCall]:
    shape, axis = operator.output.shape, operator.options.get("axis", 0)
    operator.check_constraint(-len(shape) <= axis < len(shape), f"axis {axis} is out of range for output shape {shape}")
    stack = np.moveaxis(build_offsets(shape), axis, 0)
    operator.check_constraint(
        [tensor.shape for tensor in operator.inputs] == [output_offsets.shape for output_offsets in stack],
        f"the inputs do not stack along axis {axis} to output shape {shape}",
    )
    pairs = zip(operator.inputs, stack, strict=True)
    return [
        build_copy_call(buffers[tensor], build_offsets(tensor.shape), target, np.asarray(output_offsets))
        for tensor, output_offsets in pairs
    ]


def _get_block_parameters(operator: Operator) -> tuple[list[int], np.ndarray]:
    """Return the [height, width] block and the per-axis paddings or crops of SPACE_TO_BATCH_ND or its inverse."""
    rank, block = len(operator.inputs[0].shape), operator.get_constant(1).ravel().tolist()
    operator.check_constraint(
        rank in (3, 4) and len(block) == rank - 2 and min(block) > 0,
        f"block shape {block} is invalid for an input of rank {rank}",
    )
    return [*block, 1][:2], np.pad(_get_pad_widths(operator, 2, rank - 2), ((1, 1), (0, 0)))


def _compute_batched_offsets(operator: Operator, spatial_shape: tuple[int, ...], block: list[int]) -> np.ndarray:
    """Return the offsets of a tensor of `spatial_shape`, in the element order of its batched form."""
    batch, height, width = spatial_shape[0], spatial_shape[1], math.prod(spatial_shape[2:-1])
    operator.check_constraint(
        height % block[0] == width % block[1] == 0,
        f"block shape {block} does not divide the spatial size {(height, width)}",
    )
    blocked = build_offsets(spatial_shape).reshape(
        batch, height // block[0], block[0], width // block[1], block[1], spatial_shape[-1]
    )
    return blocked.transpose(2, 4, 0, 1, 3, 5)


def _lower_space_to_batch(operator: Operator, buffers: BufferMap, target: Buffer) -> list[KernelCall]:
    source = operator.inputs[0]
    block, widths = _get_block_parameters(operator)
    spatial_shape = compute_padded_shape(source.shape, widths)
    operator.check_constraint(
        math.prod(spatial_shape) == target.size,
        f"output has {target.size} elements, expected {math.prod(spatial_shape)}",
    )
    padded = Buffer(target.size)
    padding = build_pad_calls(buffers[source], source.shape, widths, operator.output.zero_point, padded)
    return [*padding, build_gather_call(padded, _compute_batched_offsets(operator, spatial_shape, block), target)]


def _lower_batch_to_space(operator: Operator, buffers: BufferMap, target: Buffer) -> list[KernelCall]:
    source, shape = operator.inputs[0], operator.output.shape
    block, crops = _get_block_parameters(operator)
    operator.check_constraint(len(shape) == len(crops), f"output has rank {len(shape)}, expected {len(crops)}")
    spatial_shape = compute_padded_shape(shape, crops)
    operator.check_constraint(
        math.prod(spatial_shape) == source.size,
        f"the uncropped output has {math.prod(spatial_shape)} elements, expected {source.size}",
    )
    uncropped, output_offsets = Buffer(source.size), _compute_batched_offsets(operator, spatial_shape, block)
    interior = tuple(slice(before, before + length) for length, (before, _) in zip(shape, crops, strict=True))
    return [
        build_copy_call(buffers[source], build_offsets(output_offsets.shape), uncropped, output_offsets),
        build_gather_call(uncropped, build_offsets(spatial_shape)[interior], target),
    ]


DATA_MOVEMENT_LOWERINGS = {
    "BATCH_TO_SPACE_ND": _lower_batch_to_space,
    "CONCATENATION": _lower_concatenation,
    "PACK": _lower_pack,
    "PAD": _lower_pad,
    "PADV2": _lower_pad,
    "SLICE": _lower_slice,
    "SPACE_TO_BATCH_ND": _lower_space_to_batch,
    "STRIDED_SLICE": _lower_strided_slice,
    "TRANSPOSE": _lower_transpose,
}
