"""The machine state as one record, so that compiled functions pass one pointer and do no reference counting.

A quad is a group of four address registers, the unit by which the register window rotates.
"""

from collections.abc import Callable
from enum import IntEnum
from typing import Any, cast

import numba
import numpy as np

Cpu = Any  # a STATE record
Instruction = Any  # an INSTRUCTION record

# The S3's external and internal memories lie in this range. Pages that a program never touches use no host memory.
MEMORY_START, CODE_START, MEMORY_END = 0x3C00_0000, 0x4000_0000, 0x4400_0000
MEMORY_SIZE = MEMORY_END - MEMORY_START
STACK_SIZE = 64 * 1024
READ, WRITE, EXECUTE = 1, 2, 4
WORD_MASK = 0xFFFF_FFFF

LBEG, LEND, LCOUNT, SAR, BR, SCOMPARE1, ACCLO, ACCHI, M0, PS, CCOUNT, PRID = (
    0,
    1,
    2,
    3,
    4,
    12,
    16,
    17,
    32,
    230,
    234,
    235,
)


class StopReason(IntEnum):
    """Why the interpreter returned to Python."""

    NONE = 0
    UNDECODED = 1
    HOOK = 2
    LIMIT = 3
    NOT_SIMULATED = 4
    READ = 5
    WRITE = 6
    MISALIGNED = 7
    DIVIDED_BY_ZERO = 8
    BAD_RETURN = 9


def _build_state_dtype(*unions: dict[str, Any]) -> np.dtype[np.void]:
    """Return a record type with one 8-byte-aligned union for each argument."""
    fields, offset = {}, 0
    for union in unions:
        fields.update({name: (np.dtype(dtype), offset) for name, dtype in union.items()})
        offset += -(-max(np.dtype(dtype).itemsize for dtype in union.values()) // 8) * 8
    return np.dtype(fields)  # type: ignore[call-overload]


_SCALAR_FIELDS = """
    pc stop fault_address ticks instructions instruction_limit strict
    late_registers has_jumped window live_windows free_quads call_quads depth min_stack_address qacc_lanes
"""
STATE = _build_state_dtype(
    {
        "memory": (np.uint8, MEMORY_SIZE),
        "memory32": (np.int32, MEMORY_SIZE // 4),
        "memory64": (np.int64, MEMORY_SIZE // 8),
    },
    {"permissions": (np.uint8, MEMORY_SIZE)},
    {"decoded_indices": (np.int32, MEMORY_END - CODE_START)},  # by address; 0 means not decoded
    {
        "s8": (np.int8, (16, 16)),
        "u8": (np.uint8, (16, 16)),
        "s16": (np.int16, (16, 8)),
        "u16": (np.uint16, (16, 8)),
        "s32": (np.int32, (16, 4)),
        "s64": (np.int64, (16, 2)),
        "u64": (np.uint64, (16, 2)),
        "vector_bytes": (np.uint8, 256),
        "vector_words": (np.int32, 64),
    },
    *({name: (np.int64, 16)} for name in ("x", "y", "z", "qacc")),  # lanes: two sources, a result, the accumulator
    {"pair": (np.uint64, 8)},  # two concatenated vector registers, zero-padded on both sides
    {"a": (np.int32, 64)},
    {"f": (np.float32, 16), "f_bits": (np.int32, 16)},
    {"special": (np.int64, 512)},
    {"save_areas": (np.int64, STACK_SIZE // 16)},  # by call depth
    *({name: np.int64} for name in _SCALAR_FIELDS.split()),
)


def compile_native[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile with Numba a function that allocates nothing and that only compiled functions call."""
    options = {"_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True, "error_model": "numpy"}
    return cast(Function, numba.njit(**options)(function))  # type: ignore[call-overload]


# Numba carries unsigned types through arithmetic, and mixes them with signed ones as floats. The core uses int64 alone.
to_int64 = cast(Callable[[Any], int], np.int64)


@compile_native
def read_register(cpu: Cpu, register: int) -> int:
    """Return address register `register` of the current window, signed."""
    return to_int64(cpu.a[(cpu.window + register) & 63])


@compile_native
def write_register(cpu: Cpu, register: int, value: int) -> None:
    """Write the low 32 bits of `value` to address register `register` of the current window."""
    cpu.a[(cpu.window + register) & 63] = value


@compile_native
def sign_extend(value: int, bits: int) -> int:
    """Return the low `bits` bits of `value` as a two's-complement integer."""
    return value << (64 - bits) >> (64 - bits)


@compile_native
def saturate_signed(value: int, bits: int) -> int:
    """Clamp `value` to the range of a signed integer of `bits` bits."""
    return max(min(value, (1 << (bits - 1)) - 1), -(1 << (bits - 1)))


@compile_native
def check_access(cpu: Cpu, address: int, width: int, permission: int) -> bool:
    """Return whether `width` bytes at `address` have `permission`. If not, record the fault in `cpu`."""
    index = address - MEMORY_START
    if 0 <= index <= MEMORY_SIZE - width and cpu.permissions[index] & cpu.permissions[index + width - 1] & permission:
        return True
    cpu.stop = StopReason.READ.value if permission == READ else StopReason.WRITE.value
    cpu.fault_address = address
    return False


@compile_native
def load_scalar(cpu: Cpu, address: int, width: int) -> int:
    """Return the unsigned value of `width` bytes (1, 2 or 4). As on the chip, any alignment is allowed."""
    if not check_access(cpu, address, width, READ):
        return 0
    index = address - MEMORY_START
    value = to_int64(cpu.memory[index])
    if width > 1:
        value |= to_int64(cpu.memory[index + 1]) << 8
    if width > 2:
        value |= to_int64(cpu.memory[index + 2]) << 16 | to_int64(cpu.memory[index + 3]) << 24
    return value


@compile_native
def store_scalar(cpu: Cpu, address: int, width: int, value: int) -> None:
    """Store the low `width` bytes (1, 2 or 4) of `value` at any alignment."""
    if check_access(cpu, address, width, WRITE):
        index = address - MEMORY_START
        cpu.memory[index] = value
        if width > 1:
            cpu.memory[index + 1] = value >> 8
        if width > 2:
            cpu.memory[index + 2] = value >> 16
            cpu.memory[index + 3] = value >> 24
