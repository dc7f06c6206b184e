"""Rewrites the TFLite converter's output with operators that both runtimes support. Results are unchanged."""

from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter

from toolchain.importers.editable_graph import EditableGraph
from toolchain.tflite_io.graph import OPERATOR_INPUT_COUNTS, RESHAPE_OPERATORS

_INTEGERS = (schema.TensorType.INT32, schema.TensorType.INT64)


def has_dynamic_shapes(graph: EditableGraph) -> bool:
    """Return whether any tensor has a dynamic dimension."""
    return any(tensor.shapeSignature is not None and -1 in tensor.shapeSignature for tensor in graph.subgraph.tensors)


def freeze_shapes(graph: EditableGraph, interpreter: Interpreter) -> None:
    """Make shapes and shape arithmetic constant, from an `interpreter` that ran at batch 1 and kept all tensors."""
    for operator in list(graph.subgraph.operators):
        is_static = graph.get_operator_name(operator) == "SHAPE" or all(map(graph.is_constant, operator.inputs))
        for output in operator.outputs:
            graph.subgraph.tensors[output].shape = np.array(interpreter.get_tensor(output).shape, np.int32)
        if is_static and all(graph.subgraph.tensors[output].type in _INTEGERS for output in operator.outputs):
            for output in operator.outputs:
                graph.set_constant_data(output, interpreter.get_tensor(output))
            graph.subgraph.operators.remove(operator)


def rewrite_operators(graph: EditableGraph) -> None:
    """Rewrite SPLIT, TILE and SPACE_TO_BATCH_ND. Unusual forms are left for the compiler to accept or reject."""
    for operator in list(graph.subgraph.operators):
        rewrite = _REWRITES.get(graph.get_operator_name(operator) or "")
        if rewrite and sum(not graph.is_constant(tensor) for tensor in operator.inputs) == 1:
            rewrite(graph, operator)


def _rewrite_split(graph: EditableGraph, split: Any) -> None:
    source, axis = split.inputs[::-1] if graph.get_operator_name(split) == "SPLIT" else split.inputs[::2]
    begins, slices = np.zeros(len(graph.get_shape(source)), int), []
    for output in split.outputs:
        sizes = np.array(graph.get_shape(output))
        slices.append(graph.create_operator("SLICE", [source, *map(graph.add_int32_constant, (begins, sizes))], output))
        begins[graph.get_int32_values(axis)] += sizes[graph.get_int32_values(axis)]
    graph.replace_operator(split, slices)


def _rewrite_tile(graph: EditableGraph, tile: Any) -> None:
    """Replace TILE, which Keras uses for upsampling and TFLM lacks, with CONCATENATION."""
    repeats = np.floor_divide(graph.get_shape(tile.outputs[0]), graph.get_shape(tile.inputs[0]))
    if np.count_nonzero(repeats > 1) <= 1 and repeats.max() <= OPERATOR_INPUT_COUNTS["CONCATENATION"][1]:
        concatenation = graph.create_operator("CONCATENATION", [tile.inputs[0]] * repeats.max(), tile.outputs[0])
        concatenation.builtinOptionsType = schema.BuiltinOptions.ConcatenationOptions
        concatenation.builtinOptions = schema.ConcatenationOptionsT(axis=int(repeats.argmax()))
        graph.replace_operator(tile, [concatenation])


def _rewrite_dilated_conv(graph: EditableGraph, to_batch: Any) -> None:
    """Replace SPACE_TO_BATCH_ND, a convolution and BATCH_TO_SPACE_ND with one dilated convolution.

    The converter emits them for a dynamic batch size. They are slower, and TFLM pads with an undefined byte.
    """
    convolution = _find_consumer_after_reshapes(graph, to_batch)
    if graph.get_operator_name(convolution) not in ("CONV_2D", "DEPTHWISE_CONV_2D"):
        return
    to_space, options = _find_consumer_after_reshapes(graph, convolution), convolution.builtinOptions
    steps = {options.strideH, options.strideW, options.dilationHFactor, options.dilationWFactor}
    if (
        graph.get_operator_name(to_space) != "BATCH_TO_SPACE_ND"
        or steps != {1}
        or options.padding != schema.Padding.VALID
    ):
        return
    source, result, block = to_batch.inputs[0], to_space.outputs[0], graph.get_int32_values(to_batch.inputs[1])
    # The axis of ones that makes a 1-D convolution 2-D, if there is one.
    unit_axes = [] if len(block) == 2 else [1 if graph.get_shape(convolution.inputs[0])[1] == 1 else 2]
    is_supported = (
        np.array_equal(block, graph.get_int32_values(to_space.inputs[1]))
        and _insert_unit_axes(graph.get_shape(to_batch.outputs[0]), unit_axes) == graph.get_shape(convolution.inputs[0])
        and _insert_unit_axes(graph.get_shape(to_space.inputs[0]), unit_axes) == graph.get_shape(convolution.outputs[0])
    )
    if not is_supported:
        return
    margins = graph.get_int32_values(to_batch.inputs[2]) - graph.get_int32_values(to_space.inputs[2])
    if margins.min() < 0:
        return

    padding_operators = []
    if margins.any():
        widths = np.pad(margins.reshape(-1, 2), ((1, 1), (0, 0)))
        padded = graph.add_tensor(source, graph.get_shape(source) + widths.sum(axis=1))
        padding_operators, source = (
            [graph.create_operator("PAD", [source, graph.add_int32_constant(widths)], padded)],
            padded,
        )
    source_4d, result_4d = (
        graph.add_tensor(each, _insert_unit_axes(graph.get_shape(each), unit_axes)) for each in (source, result)
    )
    convolution.inputs, convolution.outputs = [source_4d, *convolution.inputs[1:]], [result_4d]
    options.dilationHFactor, options.dilationWFactor = _insert_unit_axes((1, *block), unit_axes)[1:]
    graph.replace_operator(convolution, [*padding_operators, _create_reshape(graph, source, source_4d), convolution])
    graph.replace_operator(to_space, [_create_reshape(graph, result_4d, result)])


def _find_consumer_after_reshapes(graph: EditableGraph, operator: Any) -> Any:
    consumer = graph.find_sole_consumer(operator.outputs[0])
    return (
        _find_consumer_after_reshapes(graph, consumer)
        if graph.get_operator_name(consumer) in RESHAPE_OPERATORS
        else consumer
    )


def _insert_unit_axes(shape: tuple[int, ...], axes: list[int]) -> tuple[int, ...]:
    return tuple(np.insert(shape, axes, 1).tolist())


def _create_reshape(graph: EditableGraph, source: int, target: int) -> Any:
    return graph.create_operator("RESHAPE", [source, graph.add_int32_constant(graph.get_shape(target))], target)


_REWRITES = {
    "SPACE_TO_BATCH_ND": _rewrite_dilated_conv,
    "SPLIT": _rewrite_split,
    "SPLIT_V": _rewrite_split,
    "TILE": _rewrite_tile,
}
