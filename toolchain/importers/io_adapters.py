"""Adapts a network's input to the front end and its output to scoring. Weights and scales are unchanged."""

import math
from typing import Any

import numpy as np
from tflite import TensorType

from toolchain.importers.editable_graph import EditableGraph
from toolchain.tflite_io.graph import RESHAPE_OPERATORS

_ACTIVATIONS = {"SOFTMAX": "softmax", "LOG_SOFTMAX": "softmax", "LOGISTIC": "sigmoid"}
_CONVERSIONS = ("QUANTIZE", "DEQUANTIZE")


def drop_conversions(graph: EditableGraph) -> bool:
    """Remove float or uint8 conversions around an int8 network. Return whether its input and outputs are int8."""

    def is_int8(tensor: int) -> bool:
        return bool(graph.subgraph.tensors[tensor].type == TensorType.INT8)

    if (
        not is_int8(graph.input_index)
        and graph.get_operator_name(first := graph.find_sole_consumer(graph.input_index)) in _CONVERSIONS
    ):
        _remove_input_operator(graph, first)
    graph.subgraph.outputs = [
        last.inputs[0]
        if not is_int8(output) and graph.get_operator_name(last := graph.find_producer(output)) in _CONVERSIONS
        else output
        for output in graph.subgraph.outputs
    ]
    return all(map(is_int8, (graph.input_index, *graph.subgraph.outputs)))


def drop_activation(graph: EditableGraph) -> str | None:
    """Remove the final activation, since int8 probabilities saturate, and return its name.

    Returns None if there is none, and "none" for a softmax that the host cannot reproduce, which stays.
    """
    last = graph.find_producer(graph.subgraph.outputs[0])
    while graph.get_operator_name(last) in RESHAPE_OPERATORS:
        last = graph.find_producer(last.inputs[0])
    if (name := graph.get_operator_name(last)) not in _ACTIVATIONS or len(graph.subgraph.outputs) > 1:
        return None
    activation, shape = _ACTIVATIONS[name], graph.get_shape(last.inputs[0])
    if activation == "softmax" and (getattr(last.builtinOptions, "beta", 1) != 1 or shape[-1] != math.prod(shape)):
        return "none"
    graph.subgraph.outputs = [last.inputs[0]]
    return activation


def swap_input_axes(graph: EditableGraph) -> None:
    """Change the input layout from bands x frames to frames x bands."""
    shape = np.array(graph.get_shape(graph.input_index))
    order, axes = np.arange(len(shape)), np.flatnonzero(shape > 1)
    order[axes] = axes[::-1]
    first = graph.find_sole_consumer(graph.input_index)
    permutation = (
        graph.get_int32_values(first.inputs[1]).tolist() if graph.get_operator_name(first) == "TRANSPOSE" else []
    )
    if [axis for axis in permutation if axis in axes] == list(axes[::-1]):
        _remove_input_operator(graph, first)  # the two transposes cancel
        return
    frames = graph.add_tensor(graph.input_index, shape[order])
    graph.subgraph.operators.insert(
        0, graph.create_operator("TRANSPOSE", [frames, graph.add_int32_constant(order)], graph.input_index)
    )
    graph.subgraph.inputs = [frames]


def _remove_input_operator(graph: EditableGraph, operator: Any) -> None:
    graph.subgraph.inputs = list(operator.outputs)
    graph.subgraph.operators.remove(operator)
