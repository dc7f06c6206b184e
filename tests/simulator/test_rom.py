"""Programs that name ROM routines as ESP-IDF's do: absolute symbols with no code behind them."""

import math
import struct
from unittest import mock

import numpy as np
import pytest

from tests.simulator.programs import format_function, load_program
from toolchain.simulator import SimulatorError, cross, rom

ROM_SYMBOLS = [*rom.create_routines(None), "qsort"]
# Passes on four arguments to the routine at a2, and stores both result registers at a7.
FORWARD = "mov a10, a3; mov a11, a4; mov a12, a5; mov a13, a6; callx8 a2; s32i a10, a7, 0; s32i a11, a7, 4"
CONSTRUCTORS = """
.data
.align 4
.global __init_array_start, __init_array_end, call_order
__init_array_start: .long _GLOBAL__sub_I_second, start_timer, _GLOBAL__sub_I_first
__init_array_end:
call_order: .long 0
"""


@pytest.fixture(scope="module")
def machine(tmp_path_factory):
    directory = tmp_path_factory.mktemp("rom")
    symbols = "".join(f"{name} = {0x4000_1000 + 12 * index};\n" for index, name in enumerate(ROM_SYMBOLS))
    (directory / "rom.ld").write_text(cross.LINKER_SCRIPT.read_text() + symbols)
    append = "movi a2, call_order; l32i a3, a2, 0; slli a3, a3, 4; addi a3, a3, {}; s32i a3, a2, 0"
    functions = {"forward": FORWARD, "start_timer": append.format(3)}
    functions |= {"_GLOBAL__sub_I_first": append.format(1), "_GLOBAL__sub_I_second": append.format(2)}
    with mock.patch.object(cross, "LINKER_SCRIPT", directory / "rom.ld"):
        return load_program(
            directory, assembly="".join(format_function(*entry) for entry in functions.items()) + CONSTRUCTORS
        )


def call_routine(machine, name, argument_types, result_type, *arguments):
    result = machine.allocate(8)
    words = struct.unpack("<4i", struct.pack(f"<{argument_types}", *arguments).ljust(16, b"\0"))
    machine.call("forward", machine.symbol(name), *words, result)
    return struct.unpack_from(f"<{result_type}", machine.read(result, 8))[0]


@pytest.mark.parametrize(
    ("name", "argument_types", "result_type", "arguments", "expected"),
    [
        ("__adddf3", "dd", "d", (0.1, 0.2), 0.1 + 0.2),
        ("__subdf3", "dd", "d", (0.1, 0.3), 0.1 - 0.3),
        ("__muldf3", "dd", "d", (1e200, -1e200), -math.inf),
        ("__divdf3", "dd", "d", (1, 0), math.inf),
        ("__divsf3", "ff", "f", (1, 3), np.float32(1) / np.float32(3)),
        ("__extendsfdf2", "f", "d", (0.1,), float(np.float32(0.1))),
        ("__truncdfsf2", "d", "f", (1e300,), math.inf),
        ("__fixdfsi", "d", "i", (-2.9,), -2),
        ("__fixdfsi", "d", "i", (1e12,), 2**31 - 1),
        ("__fixdfdi", "d", "q", (-1e12,), -(10**12)),
        ("__fixunsdfsi", "d", "I", (4e9,), 4 * 10**9),
        ("__floatsidf", "i", "d", (-7,), -7),
        ("__floatunsidf", "I", "d", (2**32 - 1,), 2**32 - 1),
        ("__floatdisf", "q", "f", (2**60 + 2**36 + 1,), 2**60 + 2**37),  # through a double it would round down
        ("__ltdf2", "dd", "i", (1, 2), -1),
        ("__ledf2", "dd", "i", (math.nan, 2), 1),
        ("__gedf2", "dd", "i", (math.nan, 2), -1),
        ("__eqdf2", "dd", "i", (0.0, -0.0), 0),
        ("__divdi3", "qq", "q", (-(10**15) - 1, 10), -(10**14)),
        ("__moddi3", "qq", "q", (-(10**15) - 1, 10), -1),
        ("__udivdi3", "QQ", "Q", (2**64 - 1, 2), 2**63 - 1),
        ("__ashldi3", "qi", "q", (3, 62), -(2**62)),
        ("__ashrdi3", "qi", "q", (-(2**40), 36), -16),
        ("__bswapsi2", "I", "I", (0x010203FF,), 0xFF030201),
    ],
)
def test_arithmetic_routine_returns_expected_value(machine, name, argument_types, result_type, arguments, expected):
    assert call_routine(machine, name, argument_types, result_type, *arguments) == expected


def test_string_routines_return_expected_values(machine):
    text, other = machine.allocate(b"abcdefg\0"), machine.allocate(b"abd\0")
    assert call_routine(machine, "strlen", "i", "i", text) == 7
    assert call_routine(machine, "strcmp", "ii", "i", text, other) < 0
    assert call_routine(machine, "strncmp", "iii", "i", text, other, 2) == 0
    assert call_routine(machine, "memcmp", "iii", "i", other, text, 3) > 0
    assert call_routine(machine, "memmove", "iii", "i", text + 1, text, 4) == text + 1
    call_routine(machine, "memset", "iii", "i", text + 5, ord("x"), 2)
    call_routine(machine, "memcpy", "iii", "i", other, text + 3, 3)
    assert machine.read(text, 8) + machine.read(other, 4) == b"aabcdxx\0cdx\0"


def test_memcpy_costs_10_cycles_per_16_aligned_bytes(machine):
    machine.reset_counters()
    call_routine(machine, "memcpy", "iii", "i", machine.allocate(1600), machine.allocate(1600), 1600)
    assert 1000 < machine.profile()["memcpy"] < 1030


def test_error_names_overrunning_or_missing_routine(machine):
    with pytest.raises(SimulatorError, match=r"memset.*9 bytes at"):
        call_routine(machine, "memset", "iii", "i", machine.allocate(8), 0, 9)
    with pytest.raises(SimulatorError, match=r"qsort.*forward.*does not supply"):
        call_routine(machine, "qsort", "", "i")


def test_only_cpp_constructors_run_in_reverse_order(machine):
    machine.run_constructors()
    assert machine.read(machine.symbol("call_order"), 2) == b"\x12\0"
