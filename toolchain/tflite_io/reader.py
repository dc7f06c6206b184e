"""Parses a .tflite file into a Graph, and rejects features that no runtime supports."""

import inspect
import re
import struct
from collections.abc import Mapping
from typing import Any

import numpy as np
import tflite

from toolchain.errors import ToolchainError
from toolchain.tflite_io.graph import OPERATOR_INPUT_COUNTS, Graph, Operator, Tensor

MAX_RANK = 5

_DYNAMIC_SHAPE_HINT = "SHAPE results from a dynamic dimension: `toolchain import` fixes the batch size at 1."
_TYPE_NAMES = {code: name.lower() for name, code in vars(tflite.TensorType).items() if name.isupper()}
_OPTION_CLASSES = {code: name for name, code in vars(tflite.BuiltinOptions).items() if name.endswith("Options")}


def read_graph(tflite_bytes: bytes) -> Graph:
    """Parse the contents of a .tflite file.

    Raises ToolchainError if the file is corrupt, is not fully int8, or has an unsupported operator or structure.
    """
    if tflite_bytes[4:8] != b"TFL3":
        raise ToolchainError("The model is not a .tflite file: it lacks the TFL3 signature.")
    try:
        return _read_model(tflite.Model.GetRootAs(tflite_bytes))
    except (struct.error, AttributeError, LookupError, TypeError, ValueError) as error:
        raise ToolchainError(f"The .tflite file is corrupt or truncated ({error}).") from error


def _read_model(model: Any) -> Graph:
    names = [_get_operator_name(model.OperatorCodes(index)) for index in range(model.OperatorCodesLength())]
    if model.SubgraphsLength() != 1:
        raise ToolchainError(
            f"The model has {model.SubgraphsLength()} subgraphs, expected 1; control flow is not supported."
        )
    graph = model.Subgraphs(0)
    operators = [graph.Operators(index) for index in range(graph.OperatorsLength())]
    if graph.InputsLength() != 1:
        raise ToolchainError(f"The model has {graph.InputsLength()} inputs, expected 1.")
    _check_tensor_type(graph.Tensors(graph.Inputs(0)), "int8")
    if unsupported := sorted({names[operator.OpcodeIndex()] for operator in operators} - OPERATOR_INPUT_COUNTS.keys()):
        raise ToolchainError(
            f"The model uses operators that are not supported: {', '.join(unsupported)}. "
            + (_DYNAMIC_SHAPE_HINT if "SHAPE" in unsupported else f"Supported: {', '.join(OPERATOR_INPUT_COUNTS)}.")
        )
    tensors = {index: _read_tensor(model, graph.Tensors(index), index) for index in range(graph.TensorsLength())}
    result = Graph(
        tensors[graph.Inputs(0)],
        tuple(tensors[graph.Outputs(index)] for index in range(graph.OutputsLength())),
        tuple(_read_operator(raw, index, names[raw.OpcodeIndex()], tensors) for index, raw in enumerate(operators)),
    )
    _check_topological_order(result)
    return result


def _get_operator_name(code: Any) -> str:
    if code.CustomCode():
        return f"the custom operator {code.CustomCode().decode()!r}"
    number = code.BuiltinCode()
    return str(tflite.BUILTIN_OPCODE2NAME.get(number, f"operator number {number}"))


def _check_tensor_type(tensor: Any, *allowed: str) -> str:
    dtype: str = _TYPE_NAMES[tensor.Type()]
    if dtype not in allowed:
        raise ToolchainError(
            f"The model has a {dtype} tensor ({(tensor.Name() or b'').decode()!r}). "
            "It must be fully quantized to int8, input and output included."
        )
    return dtype


def _read_tensor(model: Any, raw: Any, index: int) -> Tensor:
    shape = tuple(raw.Shape(axis) for axis in range(raw.ShapeLength()))
    if len(shape) > MAX_RANK or min(shape, default=1) < 1:
        raise ToolchainError(f"Tensor {index} has shape {shape}; it must be static, with rank at most {MAX_RANK}.")
    if raw.IsVariable() or raw.Sparsity():
        raise ToolchainError(f"Tensor {index} is stateful or sparse, which is not supported.")
    if raw.Buffer() >= model.BuffersLength():
        raise ValueError(f"tensor {index} has no buffer")
    buffer = model.Buffers(raw.Buffer())
    dtype = _check_tensor_type(raw, "int8", "int32") if buffer.DataLength() else _check_tensor_type(raw, "int8")
    data = buffer.DataAsNumpy().view(dtype).reshape(shape) if buffer.DataLength() else None
    scales, zero_points = np.empty(0), np.empty(0, np.int64)
    if dtype == "int8":
        quantization = raw.Quantization()
        if not (quantization and quantization.ScaleLength() and quantization.ZeroPointLength()):
            raise ToolchainError(f"Tensor {index} is int8 but has no scale and zero point.")
        scales, zero_points = quantization.ScaleAsNumpy(), quantization.ZeroPointAsNumpy()
        if not np.all(np.isfinite(scales) & (scales > 0)) or np.any(zero_points != zero_points.astype(np.int8)):
            raise ValueError(f"tensor {index} has a non-positive or non-finite scale, or a zero point outside int8")
    return Tensor(index, (raw.Name() or b"").decode(), shape, scales.astype(np.float64), zero_points, data)


def _read_operator(raw: Any, index: int, name: str, tensors: Mapping[int, Tensor]) -> Operator:
    inputs = [raw.Inputs(position) for position in range(raw.InputsLength())]
    if inputs[-1] == -1:
        inputs.pop()
    operator = Operator(index, name, tuple(tensors[i] for i in inputs), tensors[raw.Outputs(0)], _read_options(raw))
    min_inputs, max_inputs = OPERATOR_INPUT_COUNTS[name]
    operator.check_constraint(
        min_inputs <= len(inputs) <= max_inputs, f"it has {len(inputs)} inputs, expected {min_inputs} to {max_inputs}"
    )
    operator.check_constraint(raw.OutputsLength() == 1, f"it has {raw.OutputsLength()} outputs, expected 1")
    operator.check_constraint(operator.inputs[0].scales.size, "input 0 must be int8")
    return operator


def _read_options(operator: Any) -> dict[str, Any]:
    table = operator.BuiltinOptions()
    if table is None or not operator.BuiltinOptionsType():
        return {}
    options = getattr(tflite, _OPTION_CLASSES[operator.BuiltinOptionsType()])()
    options.Init(table.Bytes, table.Pos)
    return {
        re.sub(r"(?<!^)(?=[A-Z])", "_", name).lower(): accessor()
        for name, accessor in inspect.getmembers(options, inspect.ismethod)
        if not inspect.signature(accessor).parameters and not name.endswith(("AsNumpy", "Length", "IsNone"))
    }


def _check_topological_order(graph: Graph) -> None:
    computed = {graph.input}
    for operator in graph.operators:
        if (
            any(tensor.data is None and tensor not in computed for tensor in operator.inputs)
            or operator.output in computed
        ):
            raise ValueError(f"operator {operator.index} is not in topological order")
        computed.add(operator.output)
    if (
        not graph.outputs
        or not computed.issuperset(graph.outputs)
        or any(tensor.data is not None for tensor in computed)
    ):
        raise ValueError("a graph output is not produced by any operator")
