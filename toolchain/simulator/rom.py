"""Python replacements for the C library and libgcc routines that ESP-IDF links at fixed addresses in the chip's ROM.

The ELF holds no code for them. Each is charged about what the same routine from the toolchain's own newlib or libgcc
takes in the simulator, from its first instruction to its return.
"""

import operator
import struct
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from toolchain.simulator.errors import SimulatorError

if TYPE_CHECKING:
    from toolchain.simulator.machine import Machine

ADDRESS_RANGE = range(0x4000_0001, 0x4006_0000)

Routine = Callable[..., int | None]
_TYPES = {"si": "i", "unsi": "I", "di": "q", "undi": "Q", "sf": "f", "df": "d"}  # libgcc's names, and NumPy's


class _StringRoutines:
    """Each public method implements the C function of the same name."""

    def __init__(self, machine: Machine) -> None:
        self._machine = machine

    def memcpy(self, target: int, source: int, count: int) -> int:
        cycles_per_block = 14 if (target - source) % 4 else 10
        self._machine.spend(18 + 20 * bool(target % 4) + cycles_per_block * (count // 16) + 3 * (count % 16) // 2)
        self._machine.write(target, self._machine.read(source, count))
        return target

    def memmove(self, target: int, source: int, count: int) -> int:
        is_word_copy = not (target | source) % 4 and not 0 < target - source < count
        self._machine.spend(20 + (13 * (count // 16) + 4 * (count % 16) if is_word_copy else 4 * count))
        self._machine.write(target, self._machine.read(source, count))
        return target

    def memset(self, target: int, value: int, count: int) -> int:
        self._machine.spend(26 + 10 * bool(target % 4) + 5 * (count // 16))
        self._machine.read(target, count)  # validates `count` before the allocation below
        self._machine.write(target, bytes([value & 255]) * count)
        return target

    def bzero(self, target: int, count: int) -> None:
        self.memset(target, 0, count)

    def memcmp(self, first: int, second: int, count: int) -> int:
        self._machine.spend(11 + 11 * (count if (first | second) % 4 else count // 4 + count % 4))
        return _compare_values(self._machine.read(first, count), self._machine.read(second, count))

    def strlen(self, address: int) -> int:
        return len(self._read_string(address))

    def strcmp(self, first: int, second: int) -> int:
        return _compare_values(self._read_string(first), self._read_string(second))

    def strncmp(self, first: int, second: int, count: int) -> int:
        return _compare_values(self._read_string(first, count), self._read_string(second, count))

    def _read_string(self, address: int, limit: int = -1) -> bytes:
        text = b""
        while len(text) != limit and (byte := self._machine.read(address + len(text), 1)) != b"\0":
            text += byte
        self._machine.spend(23 + 3 * len(text) // 2)
        return text


def _compare_values(first: Any, second: Any, unordered: int = 1) -> int:
    return -1 if first < second else 0 if first == second else 1 if first > second else unordered


def _compute_truncated_quotient(dividend: int, divisor: int) -> int:
    if divisor == 0:
        raise SimulatorError("divided by zero.")
    return abs(dividend) // abs(divisor) * (1 if (dividend < 0) == (divisor < 0) else -1)


def _create_truncation(integer_type: str) -> Callable[[float], int]:
    limits = np.iinfo(integer_type)
    return lambda value: int(max(value, limits.min)) if value < limits.max else limits.max


def _build_arithmetic_table() -> dict[str, tuple[str, str, Callable[..., Any], int]]:
    """Return each routine's argument types, result type, implementation and cycles, by name."""
    table: dict[str, tuple[str, str, Callable[..., Any], int]] = {
        "__adddf3": ("dd", "d", operator.add, 52),
        "__subdf3": ("dd", "d", operator.sub, 52),
        "__muldf3": ("dd", "d", operator.mul, 81),
        "__divdf3": ("dd", "d", np.divide, 538),
        "__divsf3": ("ff", "f", np.divide, 32),
        "__extendsfdf2": ("f", "d", float, 17),
        "__truncdfsf2": ("d", "f", float, 22),
        "__unorddf2": ("dd", "i", lambda x, y: int(np.isnan(x) or np.isnan(y)), 19),
        "__divdi3": ("qq", "q", _compute_truncated_quotient, 86),
        "__udivdi3": ("QQ", "Q", _compute_truncated_quotient, 75),
        "__moddi3": ("qq", "q", lambda x, y: x - _compute_truncated_quotient(x, y) * y, 84),
        "__umoddi3": ("QQ", "Q", lambda x, y: x - _compute_truncated_quotient(x, y) * y, 73),
        "__ashldi3": ("Qi", "Q", lambda x, count: x << count % 64, 10),
        "__ashrdi3": ("qi", "q", lambda x, count: x >> count % 64, 10),
        "__lshrdi3": ("Qi", "Q", lambda x, count: x >> count % 64, 10),
        "__popcountsi2": ("I", "i", int.bit_count, 23),
        "__bswapsi2": ("I", "I", lambda x: int.from_bytes(x.to_bytes(4, "big"), "little"), 9),
    }
    for name in ("eq", "ne", "lt", "le"):
        table[f"__{name}df2"] = ("dd", "i", _compare_values, 19)
    for name in ("gt", "ge"):
        table[f"__{name}df2"] = ("dd", "i", lambda x, y: _compare_values(x, y, unordered=-1), 19)
    for real in ("sf", "df"):
        for integer in ("si", "unsi", "di", "undi"):
            fix = f"__fix{'uns' * integer.startswith('un')}{real}{integer[-2:]}"
            table[fix] = (_TYPES[real], _TYPES[integer], _create_truncation(_TYPES[integer]), 22)
            table[f"__float{integer}{real}"] = (_TYPES[integer], _TYPES[real], np.dtype(_TYPES[integer]).type, 25)
    return table


def _wrap_register_abi(
    machine: Machine, argument_types: str, result_type: str, compute: Callable[..., Any], cycles: int
) -> Routine:
    def run_routine(a2: int, a3: int, a4: int, a5: int) -> int:
        machine.spend(cycles)
        with np.errstate(all="ignore"):
            result = compute(*struct.unpack_from(f"<{argument_types}", struct.pack("<4i", a2, a3, a4, a5)))
            if result_type in "fd":
                return int.from_bytes(np.array(result).astype(result_type).tobytes(), "little")
            return int(result)

    return run_routine


def create_routines(machine: Machine) -> dict[str, Routine]:
    """Return the hooks for `machine`, by ROM symbol name."""
    strings = _StringRoutines(machine)
    return {
        **{name: getattr(strings, name) for name in vars(_StringRoutines) if not name.startswith("_")},
        **{name: _wrap_register_abi(machine, *entry) for name, entry in _build_arithmetic_table().items()},
    }
