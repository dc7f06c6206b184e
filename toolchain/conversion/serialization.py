"""Serializes a model of LiteRT's schema API as a .tflite file."""

from typing import Any

import flatbuffers
import numpy as np

_BUFFER_ALIGNMENT = 16  # the schema requires it, and its generated Python code omits it


class _AligningBuilder(flatbuffers.Builder):  # type: ignore[misc]
    def __init__(self, should_deduplicate: bool) -> None:
        super().__init__()
        self._should_deduplicate = should_deduplicate
        self._offsets: dict[tuple[str, bytes], int] = {}

    def CreateNumpyVector(self, x: np.ndarray) -> int:
        key = x.dtype.str, x.tobytes()
        if not (self._should_deduplicate and key in self._offsets):
            if x.dtype == np.uint8:  # the data of a buffer
                self.Prep(_BUFFER_ALIGNMENT, x.nbytes)
            self._offsets[key] = super().CreateNumpyVector(x)
        return self._offsets[key]


def serialize_model(model: Any, *, should_deduplicate: bool = True) -> bytes:
    """Return `model`, a schema.ModelT, as a .tflite file with every buffer aligned to 16 bytes.

    Deduplication stores equal vectors once, such as per-channel zero points, which are all zero and 8 bytes each.
    """
    builder = _AligningBuilder(should_deduplicate)
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    return bytes(builder.Output())
