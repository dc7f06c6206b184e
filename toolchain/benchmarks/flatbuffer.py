"""Writes a Graph as a .tflite file: the inverse of `read_graph`."""

import re
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from toolchain.conversion.serialization import serialize_model
from toolchain.tflite_io.graph import Graph, Operator, Tensor

_OPTION_TABLES = {
    "ADD": "AddOptions",
    "AVERAGE_POOL_2D": "Pool2DOptions",
    "CONCATENATION": "ConcatenationOptions",
    "CONV_2D": "Conv2DOptions",
    "DEPTHWISE_CONV_2D": "DepthwiseConv2DOptions",
    "FULLY_CONNECTED": "FullyConnectedOptions",
    "LEAKY_RELU": "LeakyReluOptions",
    "MAX_POOL_2D": "Pool2DOptions",
    "MEAN": "ReducerOptions",
    "MUL": "MulOptions",
    "PACK": "PackOptions",
    "REDUCE_MAX": "ReducerOptions",
    "SOFTMAX": "SoftmaxOptions",
    "STRIDED_SLICE": "StridedSliceOptions",
    "SUB": "SubOptions",
    "SUM": "ReducerOptions",
}


def write_graph(graph: Graph) -> bytes:
    """Return `graph` as a .tflite file. Tensor indices must count from 0, without gaps."""
    used = {graph.input, *(tensor for operator in graph.operators for tensor in (*operator.inputs, operator.output))}
    tensors = sorted(used, key=lambda tensor: tensor.index)
    names = sorted({operator.name for operator in graph.operators})
    codes = [getattr(schema.BuiltinOperator, name) for name in names]
    subgraph = schema.SubGraphT(
        tensors=[_convert_tensor(tensor) for tensor in tensors],
        inputs=[graph.input.index],
        outputs=[tensor.index for tensor in graph.outputs],
        operators=[_convert_operator(operator, names.index(operator.name)) for operator in graph.operators],
    )
    contents = [None if tensor.data is None else np.frombuffer(tensor.data.tobytes(), np.uint8) for tensor in tensors]
    model = schema.ModelT(
        version=3,
        operatorCodes=[schema.OperatorCodeT(builtinCode=code, deprecatedBuiltinCode=min(code, 127)) for code in codes],
        subgraphs=[subgraph],
        buffers=[schema.BufferT(data) for data in (None, *contents)],  # buffer 0 is empty by convention
    )
    return serialize_model(model, should_deduplicate=False)


def _convert_tensor(tensor: Tensor) -> Any:
    channel_axis = int(tensor.scales.size > 1 and tensor.shape[0] != tensor.scales.size) * (len(tensor.shape) - 1)
    return schema.TensorT(
        name=tensor.name,
        shape=np.array(tensor.shape, np.int32),
        type=getattr(schema.TensorType, "INT8" if tensor.data is None else tensor.data.dtype.name.upper()),
        buffer=tensor.index + 1,
        quantization=schema.QuantizationParametersT(
            scale=tensor.scales.astype(np.float32),
            zeroPoint=tensor.zero_points.astype(np.int64),
            quantizedDimension=channel_axis,
        ),
    )


def _convert_operator(operator: Operator, opcode_index: int) -> Any:
    converted = schema.OperatorT(
        opcodeIndex=opcode_index, inputs=[tensor.index for tensor in operator.inputs], outputs=[operator.output.index]
    )
    if table := _OPTION_TABLES.get(operator.name):
        options = {_convert_to_camel_case(name): value for name, value in operator.options.items()}
        converted.builtinOptionsType = getattr(schema.BuiltinOptions, table)
        converted.builtinOptions = getattr(schema, f"{table}T")(**options)
    return converted


def _convert_to_camel_case(name: str) -> str:
    return re.sub(r"_(\w)", lambda match: match[1].upper(), name)
