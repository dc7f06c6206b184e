"""Converts an ONNX network to a TensorFlow function, and verifies it against ONNX's reference runtime."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import version_converter
from onnx.reference import ReferenceEvaluator

from toolchain.conversion.backend import tf
from toolchain.errors import ToolchainError
from toolchain.importers.float_network import FloatNetwork, resolve_input_shape
from toolchain.importers.onnx_operators import CONVERTERS, Node, Value
from toolchain.importers.tracing import trace_network

# Exporters use these to compute shapes and constants. The reference runtime evaluates them once, on import.
_CONSTANT_FOLDED_OPERATORS = {
    *("Constant", "ConstantOfShape", "Shape", "Cast", "CastLike", "Equal", "Where", "Expand"),
    *("Sqrt", "Pow", "Neg", "Mod", "Reciprocal"),
}
# The reference runtime gets BatchNormalization and Softmax wrong in older operator sets.
_MIN_OPSET = 14
_STANDARD_DOMAINS = ("", "ai.onnx")
_TOLERANCE = 1e-3


def load_onnx(path: Path) -> FloatNetwork:
    """Load and convert an ONNX file. Raises ToolchainError if it is invalid, unsupported or converted inexactly."""
    try:
        model = onnx.load(path, format="protobuf")
        onnx.checker.check_model(model)
    except (DecodeError, onnx.checker.ValidationError, ValueError) as error:
        raise ToolchainError(f"is not a valid ONNX file: {str(error).strip().splitlines()[0]}") from error
    model = _upgrade_opset(model)
    graph = model.graph
    weights = {tensor.name for tensor in graph.initializer}
    inputs = [value for value in graph.input if value.name not in weights]
    shape = resolve_input_shape([[d.dim_value or None for d in value.type.tensor_type.shape.dim] for value in inputs])
    if len(graph.output) != 1:
        raise ToolchainError(f"the network has {len(graph.output)} outputs, and must have one.")
    if inputs[0].type.tensor_type.elem_type != onnx.TensorProto.FLOAT:
        raise ToolchainError("its input is not float32. Export the network before it is quantized.")
    input_name, output_name = inputs[0].name, graph.output[0].name
    nodes = _list_dependent_nodes(input_name, graph)

    probe = np.random.default_rng(0).standard_normal(shape).astype(np.float32)
    try:
        reference: Any = ReferenceEvaluator(model).run(None, {input_name: probe}, intermediate=True)
    except Exception as error:  # each operator raises its own exception types
        raise ToolchainError(f"ONNX's reference runtime cannot run it: {error}") from error

    def evaluate_nodes(example: Any) -> dict[str, Value]:
        values = {input_name: Value(example)}
        for node in nodes:
            arguments = [values.get(name, reference[name]) if name else None for name in node.input]
            attributes = {attribute.name: onnx.helper.get_attribute_value(attribute) for attribute in node.attribute}
            shape = reference[node.output[0]].shape
            values[node.output[0]] = _convert_node(Node(node.op_type, arguments, attributes, shape))
        return values

    converted = evaluate_nodes(tf.constant(probe))
    for node in nodes:  # the output alone could hide a difference, where it saturates
        actual, expected = converted[node.output[0]].get_onnx_tensor().numpy(), reference[node.output[0]]
        if not np.isfinite(expected).all():
            raise ToolchainError(f"its {node.op_type} gives NaN or infinity. Its training probably diverged.")
        if not np.abs(actual - expected).max() <= _TOLERANCE * max(1, np.abs(expected).max()):
            raise ToolchainError(
                f"its converted {node.op_type} differs from ONNX's reference runtime. Import the network as .tflite."
            )
    return trace_network(shape, lambda example: evaluate_nodes(example)[output_name].get_onnx_tensor())


def _upgrade_opset(model: onnx.ModelProto) -> onnx.ModelProto:
    if all(each.version >= _MIN_OPSET for each in model.opset_import if each.domain in _STANDARD_DOMAINS):
        return model
    try:
        return version_converter.convert_version(model, _MIN_OPSET)
    except (RuntimeError, version_converter.ConvertError, onnx.shape_inference.InferenceError) as error:
        raise ToolchainError(
            f"ONNX cannot upgrade its operators: {error}\nExport it with operator set {_MIN_OPSET} or later."
        ) from error


def _list_dependent_nodes(input_name: str, graph: onnx.GraphProto) -> list[onnx.NodeProto]:
    """Return the nodes whose output depends on the input's values. Raises ToolchainError for unsupported operators."""
    dependent_names, nodes, unsupported = {input_name}, [], set()
    for node in graph.node:
        value_inputs = node.input[: {"Shape": 0, "CastLike": 1}.get(node.op_type)]
        is_dependent = not dependent_names.isdisjoint(value_inputs)
        is_supported = node.op_type in CONVERTERS or (node.op_type in _CONSTANT_FOLDED_OPERATORS and not is_dependent)
        if node.domain not in _STANDARD_DOMAINS or not is_supported:
            unsupported.add(node.op_type)
        if is_dependent:
            dependent_names.update(node.output)
            nodes.append(node)
    if unsupported:
        raise ToolchainError(f"uses the unsupported ONNX operator(s) {', '.join(sorted(unsupported))}.")
    if graph.output[0].name not in dependent_names:
        raise ToolchainError("its output does not depend on its input.")
    return nodes


def _convert_node(node: Node) -> Value:
    try:
        value = CONVERTERS[node.op_type](node)
    except (ValueError, TypeError, tf.errors.OpError) as error:
        raise ToolchainError(f"its {node.op_type} has an unsupported form: {str(error).splitlines()[0]}") from error
    if value.shape != node.shape:
        raise ToolchainError(
            f"its {node.op_type} has an unsupported form: the output shape is {value.shape}, not {node.shape}."
        )
    return value
