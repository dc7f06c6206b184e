"""The intermediate representation: calls of the kernels in kernels.h, on buffers that have no address yet."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from toolchain.errors import ToolchainError
from toolchain.native import lib
from toolchain.native.constants import Struct
from toolchain.tflite_io.graph import Tensor

LANES: int = lib.CT_LANES
OVER_READ_BYTES: int = lib.CT_OVER_READ_BYTES
# The arena's part of the Korvo-2's 8 MB of PSRAM; the application uses the remainder.
MAX_ARENA_BYTES = 6 * 2**20


class KernelSymbols(NamedTuple):
    """The C identifiers of one kernel, in kernels.h and network_plan.h."""

    function: str
    settings_type: str
    enumerator: str


# Keys appear in `Layer.path`, and therefore in the output of `toolchain profile`.
KERNEL_SYMBOLS = {
    "copy": KernelSymbols("ct_nn_copy_runs", "ct_copy_settings", "CT_KERNEL_COPY"),
    "conv": KernelSymbols("ct_nn_conv_s8", "ct_conv_settings", "CT_KERNEL_CONV"),
    "lookup": KernelSymbols("ct_nn_apply_lookup_s8", "ct_lookup_settings", "CT_KERNEL_LOOKUP"),
    "add": KernelSymbols("ct_nn_add_s8", "ct_add_settings", "CT_KERNEL_ADD"),
    "multiply": KernelSymbols("ct_nn_multiply_s8", "ct_multiply_settings", "CT_KERNEL_MULTIPLY"),
    "linear": KernelSymbols("ct_nn_apply_affine_s8", "ct_affine_settings", "CT_KERNEL_AFFINE"),
    "select": KernelSymbols("ct_nn_select_min_max_s8", "ct_select_settings", "CT_KERNEL_SELECT"),
    "softmax": KernelSymbols("ct_nn_apply_softmax_s8", "ct_softmax_settings", "CT_KERNEL_SOFTMAX"),
}


def align_size(size: int, multiple: int = LANES) -> int:
    """Round `size` up to a multiple of `multiple`."""
    return -(-size // multiple) * multiple


@dataclass(frozen=True, eq=False)
class Buffer:
    """`size` bytes in the arena or, if `data` is set, a constant. Raises ToolchainError above MAX_ARENA_BYTES."""

    size: int
    data: np.ndarray | None = None

    def __post_init__(self) -> None:
        if self.size > MAX_ARENA_BYTES:
            raise ToolchainError(
                f"The model does not fit the ESP32-S3: it needs a buffer of {self.size:,} bytes, "
                f"and the limit is {MAX_ARENA_BYTES:,}."
            )

    @classmethod
    def from_constant(cls, values: np.ndarray) -> Buffer:
        """Create a constant int8 buffer, zero-padded to whole vectors plus the kernels' over-read."""
        padding_bytes = align_size(values.size) - values.size + OVER_READ_BYTES
        return cls(values.size, np.pad(values.astype(np.int8).ravel(), (0, padding_bytes)))


@dataclass(frozen=True)
class KernelCall:
    """One call, `function(&settings, *buffers)`. `kernel` is a key of KERNEL_SYMBOLS."""

    kernel: str
    settings: Struct
    buffers: tuple[Buffer, ...]

    @property
    def symbols(self) -> KernelSymbols:
        return KERNEL_SYMBOLS[self.kernel]

    @classmethod
    def from_fields(cls, kernel: str, *buffers: Buffer, **settings: int | np.ndarray | Struct) -> KernelCall:
        """Create a call whose settings struct has the keyword arguments as its members."""
        return cls(kernel, Struct(KERNEL_SYMBOLS[kernel].settings_type, settings), buffers)


@dataclass
class LoweredOperator:
    """The kernel calls for one layer. `path` names the selected kernels, and `macs` counts multiply-accumulates."""

    path: str
    calls: list[KernelCall] = field(default_factory=list)
    macs: int = 0


class BufferMap(dict[Tensor, Buffer]):
    """Maps each tensor to its buffer, created on first access. A key of `reshape_sources` shares its value's buffer."""

    def __init__(self, reshape_sources: Mapping[Tensor, Tensor]) -> None:
        self._reshape_sources = reshape_sources

    def __missing__(self, tensor: Tensor) -> Buffer:
        if tensor in self._reshape_sources:
            return self[self._reshape_sources[tensor]]
        if not tensor.scales.size:
            raise ToolchainError(f"Tensor {tensor.index} of the model has type int32, expected int8.")
        self[tensor] = Buffer(tensor.size) if tensor.data is None else Buffer.from_constant(tensor.data)
        return self[tensor]
