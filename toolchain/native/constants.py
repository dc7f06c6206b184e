"""Constant data for the C code, described once: the host loads it into memory and the firmware gets it as source."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from toolchain.native import ffi


@dataclass(frozen=True)
class Struct:
    """A value of a struct that a public header declares.

    A field is an integer, an integer array (for a pointer, 16-byte aligned in firmware) or a struct held by value.
    """

    ctype: str
    fields: Mapping[str, int | np.ndarray | Struct]


class LoadedStruct:
    """A `Struct` in this process's memory. `pointer` is valid for the lifetime of this object."""

    def __init__(self, struct: Struct) -> None:
        self._arrays: list[Any] = []
        self.pointer = ffi.new(f"{struct.ctype} *", self._build_initializer(struct))

    def _build_initializer(self, value: int | np.ndarray | Struct) -> Any:
        if isinstance(value, Struct):
            return {name: self._build_initializer(field) for name, field in value.fields.items()}
        if isinstance(value, np.ndarray):
            self._arrays.append(ffi.from_buffer(f"{get_element_type(value)}[]", np.ascontiguousarray(value)))
            return self._arrays[-1]
        return int(value)


def get_element_type(array: np.ndarray) -> str:
    """Return the C type of an integer array's elements, such as `int16_t`."""
    return f"{array.dtype.name}_t"
