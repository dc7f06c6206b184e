"""Loads .tflite files, float or quantized."""

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from tflite import TensorType

from toolchain.errors import ToolchainError
from toolchain.importers.editable_graph import EditableGraph
from toolchain.importers.float_network import FloatNetwork, resolve_input_shape
from toolchain.importers.io_adapters import drop_conversions
from toolchain.importers.rewrites import freeze_shapes, has_dynamic_shapes, rewrite_operators
from toolchain.tflite_io.graph import OPERATOR_INPUT_COUNTS

_NARROW_TYPES = (TensorType.INT8, TensorType.UINT8, TensorType.INT16, TensorType.FLOAT16)


def load_tflite(tflite: bytes) -> FloatNetwork | bytes:
    """Return a float network, or for a quantized one a flatbuffer with int8 input and outputs and static shapes."""
    graph = _load_rewritten_graph(tflite)
    if drop_conversions(graph):
        return graph.serialize_model()
    if any(tensor.type in _NARROW_TYPES for tensor in graph.subgraph.tensors):
        raise ToolchainError("it is neither float32 nor int8 throughout. Import the network that it was made from.")
    tflite = graph.serialize_model()
    names = {str(graph.get_operator_name(operator)) for operator in graph.subgraph.operators}
    if unsupported := names - {*OPERATOR_INPUT_COUNTS, "LOG_SOFTMAX"}:  # some would crash the quantizer
        raise ToolchainError(f"it uses operators that are not supported: {', '.join(sorted(unsupported))}.")
    return FloatNetwork(
        graph.get_shape(graph.input_index),
        lambda examples: _run_network(tflite, examples),
        lambda examples: _quantize_tflite(tflite, examples),
    )


def _create_interpreter(tflite: bytes, *, keep_tensors: bool = False) -> Interpreter:
    resolver = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    interpreter = Interpreter(
        model_content=tflite, experimental_op_resolver_type=resolver, experimental_preserve_all_tensors=keep_tensors
    )
    inputs = [tensor["shape_signature"].tolist() for tensor in interpreter.get_input_details()]
    resolve_input_shape([[None if size < 0 else size for size in shape] for shape in inputs])
    interpreter.allocate_tensors()
    return interpreter


def _load_rewritten_graph(tflite: bytes) -> EditableGraph:
    try:
        _create_interpreter(tflite)  # verifies the file
        graph = EditableGraph(tflite)
        if has_dynamic_shapes(graph):
            interpreter = _create_interpreter(tflite, keep_tensors=True)
            interpreter.invoke()
            freeze_shapes(graph, interpreter)
    except (ValueError, RuntimeError) as error:
        raise ToolchainError(f"LiteRT cannot load it: {str(error).strip().splitlines()[0]}") from error
    rewrite_operators(graph)
    return graph


def _run_network(tflite: bytes, examples: np.ndarray) -> np.ndarray:
    interpreter, outputs = _create_interpreter(tflite), []
    for example in examples:
        interpreter.set_tensor(interpreter.get_input_details()[0]["index"], example[None])
        interpreter.invoke()
        outputs.append(interpreter.get_tensor(interpreter.get_output_details()[0]["index"]).ravel())
    return np.array(outputs)


def _quantize_tflite(tflite: bytes, examples: np.ndarray) -> bytes:
    """Calibrate and quantize a float flatbuffer, as TFLiteConverter does after its conversion."""
    from toolchain.conversion.backend import tf
    from toolchain.conversion.export import suppress_converter_logs

    # isort: split
    from tensorflow.lite.python import convert
    from tensorflow.lite.python.optimize.calibrator import Calibrator

    with suppress_converter_logs():
        calibrated = Calibrator(tflite).calibrate(lambda: ([example[None]] for example in examples))
        return bytes(
            convert.mlir_quantize(calibrated, fully_quantize=True, input_data_type=tf.int8, output_data_type=tf.int8)
        )
