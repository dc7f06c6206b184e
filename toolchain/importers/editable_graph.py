"""A mutable view of a .tflite file's graph."""

import copy
from collections.abc import Sequence
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from numpy.typing import ArrayLike

from toolchain.conversion.stripping import strip_metadata

_OPERATOR_NAMES = {code: name for name, code in vars(schema.BuiltinOperator).items() if name.isupper()}


class EditableGraph:
    """Tensors are identified by their index in `subgraph.tensors`. Serialization drops what no output depends on."""

    def __init__(self, tflite: bytes) -> None:
        self._model = schema.ModelT.InitFromPackedBuf(tflite)
        self.subgraph = self._model.subgraphs[0]

    def serialize_model(self) -> bytes:
        self._prune_graph()
        builder = flatbuffers.Builder()
        builder.Finish(self._model.Pack(builder), file_identifier=b"TFL3")
        return strip_metadata(bytes(builder.Output()))

    @property
    def input_index(self) -> int:
        return int(self.subgraph.inputs[0])

    def get_shape(self, tensor: int) -> tuple[int, ...]:
        return tuple(map(int, self.subgraph.tensors[tensor].shape))

    def is_constant(self, tensor: int) -> bool:
        return self._model.buffers[self.subgraph.tensors[tensor].buffer].data is not None

    def get_int32_values(self, tensor: int) -> np.ndarray:
        """Return the flattened values of an int32 constant."""
        return np.asarray(self._model.buffers[self.subgraph.tensors[tensor].buffer].data).view(np.int32)

    def get_operator_name(self, operator: Any) -> str | None:
        if operator is None:
            return None
        code = self._model.operatorCodes[operator.opcodeIndex]
        return _OPERATOR_NAMES.get(max(code.builtinCode, code.deprecatedBuiltinCode))

    def find_producer(self, tensor: int) -> Any:
        return next((operator for operator in self.subgraph.operators if tensor in operator.outputs), None)

    def find_sole_consumer(self, tensor: int) -> Any:
        consumers = [operator for operator in self.subgraph.operators if tensor in operator.inputs]
        return consumers[0] if len(consumers) == 1 and tensor not in self.subgraph.outputs else None

    def add_tensor(self, template: int, shape: ArrayLike) -> int:
        """Add an activation with the type, scale and zero point of `template`, and return its index."""
        tensor = copy.copy(self.subgraph.tensors[template])
        tensor.shape, tensor.buffer = np.array(shape, np.int32), 0
        self.subgraph.tensors.append(tensor)
        return len(self.subgraph.tensors) - 1

    def add_int32_constant(self, values: ArrayLike) -> int:
        data = np.array(values, np.int32)
        self.subgraph.tensors.append(schema.TensorT(shape=np.array(data.shape, np.int32), type=schema.TensorType.INT32))
        self.set_constant_data(len(self.subgraph.tensors) - 1, data)
        return len(self.subgraph.tensors) - 1

    def set_constant_data(self, tensor: int, values: np.ndarray) -> None:
        self.subgraph.tensors[tensor].buffer = len(self._model.buffers)
        self._model.buffers.append(schema.BufferT(data=values.ravel().view(np.uint8)))

    def create_operator(self, name: str, inputs: Sequence[int], output: int) -> Any:
        """Return an operator, which the caller inserts into `subgraph.operators`."""
        code, codes = getattr(schema.BuiltinOperator, name), self._model.operatorCodes
        if not any(each.builtinCode == code for each in codes):
            codes.append(schema.OperatorCodeT(deprecatedBuiltinCode=code, builtinCode=code, version=1))
        index = [each.builtinCode for each in codes].index(code)
        return schema.OperatorT(opcodeIndex=index, inputs=list(inputs), outputs=[output])

    def replace_operator(self, operator: Any, operators: Sequence[Any]) -> None:
        index = self.subgraph.operators.index(operator)
        self.subgraph.operators[index : index + 1] = operators

    def _prune_graph(self) -> None:
        graph, live_tensors, live_operators = self.subgraph, set(self.subgraph.outputs), []
        for operator in reversed(graph.operators):
            if live_tensors.intersection(operator.outputs):
                live_operators.append(operator)
                live_tensors.update(operator.inputs, operator.outputs)
        graph.operators = live_operators[::-1]
        tensors = sorted(live_tensors.union(graph.inputs) - {-1})  # -1 is an optional input that is omitted
        new_indices = {tensor: index for index, tensor in enumerate(tensors)} | {-1: -1}
        graph.tensors = [graph.tensors[tensor] for tensor in tensors]
        for owner in (graph, *graph.operators):
            owner.inputs, owner.outputs = (
                [new_indices[tensor] for tensor in end] for end in (owner.inputs, owner.outputs)
            )
        codes = sorted({operator.opcodeIndex for operator in graph.operators})
        self._model.operatorCodes = [self._model.operatorCodes[code] for code in codes]
        for operator in graph.operators:
            operator.opcodeIndex = codes.index(operator.opcodeIndex)
