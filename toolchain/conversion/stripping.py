"""Makes a .tflite file smaller, without changing what it computes."""

from typing import Any

from ai_edge_litert import schema_py_generated as schema

from toolchain.conversion.serialization import serialize_model


def strip_metadata(tflite: bytes) -> bytes:
    """Return the same graph without names, metadata or empty buffers."""
    model = schema.ModelT.InitFromPackedBuf(tflite)
    model.description = model.metadata = model.metadataBuffer = model.signatureDefs = None
    buffers: list[Any] = [schema.BufferT()]  # buffer 0 is empty by convention
    new_indices = {0: 0}
    for subgraph in model.subgraphs:
        subgraph.name = None
        for tensor in subgraph.tensors:
            tensor.name = tensor.shapeSignature = None
            if tensor.buffer not in new_indices and model.buffers[tensor.buffer].data is not None:
                new_indices[tensor.buffer] = len(buffers)
                buffers.append(model.buffers[tensor.buffer])
            tensor.buffer = new_indices.get(tensor.buffer, 0)
    model.buffers = buffers
    return serialize_model(model)
