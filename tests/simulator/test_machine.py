import numpy as np
import pytest

from tests.simulator.programs import format_function, load_program
from toolchain.errors import ToolchainError
from toolchain.simulator import Machine, SimulatorError

C_SOURCE = """
#include <stdint.h>
int32_t counter = 5;
const int32_t constant = 7;
int32_t get_external_value(int32_t a, int32_t b, int32_t c, int32_t d, int32_t e, int32_t f, int32_t g, int32_t h);
int64_t get_external_int64(void);
int32_t increment_counter(void) { return ++counter; }
int32_t sum_weighted(int32_t a, int32_t b, int32_t c, int32_t d, int32_t e, int32_t f, int32_t g,
                     int32_t h, int32_t i) {
    return a + 2 * b + 3 * c + 4 * d + 5 * e + 6 * f + 7 * g + 8 * h + 9 * i;
}
int32_t sum_bytes(const int8_t *values, int32_t size) {
    int32_t total = 0;
    while (size--) total += *values++;
    return total;
}
int32_t recurse_to_depth(int32_t depth) {
    volatile int32_t locals[25];
    locals[depth % 25] = depth;
    return (depth ? recurse_to_depth(depth - 1) : get_external_value(-1, 2, 3, 4, 5, 6, 7, 8)) + locals[depth % 25];
}
int32_t get_high_word(void) { return (int32_t)(get_external_int64() >> 32); }
"""
ASSEMBLY_BODIES = {
    "get_external_value": "movi a2, 0",
    "get_external_int64": "",
    "store_word": "s32i a3, a2, 0",
    "vector_load": "ee.vld.128.ip q0, a2, 0; ee.movi.32.a q0, a2, 0",
    "unaligned_load": "ee.ld.128.usar.ip q0, a2, 0; rur.sar_byte a2",
    "unknown": ".byte 0, 0, 0",
    "not_simulated": "ee.bitrev q0, a2",
    "divide": "quos a2, a2, a3",
    "jump": "callx8 a2",
    "loop_forever": "1: j 1b",
    "write_save_area": "s32i a2, a1, 16",
    "clear_return_address": "movi a0, 0",
}


@pytest.fixture(scope="module")
def elf(tmp_path_factory):
    directory = tmp_path_factory.mktemp("machine")
    load_program(directory, c=C_SOURCE, assembly="".join(format_function(*entry) for entry in ASSEMBLY_BODIES.items()))
    return directory / "program.elf"


@pytest.fixture
def machine(elf):
    return Machine(elf, instruction_limit=100_000)


def test_memory_persists_between_calls_but_not_machines(machine, elf):
    machine.write(machine.symbol("counter"), np.array([40], np.int32))
    assert [
        machine.call("increment_counter"),
        machine.call("increment_counter"),
        Machine(elf).call("increment_counter"),
    ] == [41, 42, 6]
    assert machine.read(machine.symbol("counter"), 4) == (42).to_bytes(4, "little")


def test_call_passes_arguments_after_sixth_on_stack(machine):
    arguments = [3, -1, 4, -1, 5, -9, 2, -6, -500]
    assert machine.call("sum_weighted", *arguments) == np.dot(arguments, range(1, 10))


def test_hook_replaces_decoded_function_at_any_call_depth(machine):
    assert machine.call("recurse_to_depth", 20) == 210
    calls = []

    def record_arguments(a, b, c, d, e, f, g, h):
        calls.append((a, b, c, d, e, f, g, h))
        machine.spend(5000)
        return -1000

    machine.hook("get_external_value", record_arguments)
    machine.reset_counters()
    assert [machine.call("recurse_to_depth", depth) for depth in range(12)] == [
        sum(range(depth + 1)) - 1000 for depth in range(12)
    ]
    assert set(calls) == {(-1, 2, 3, 4, 5, 6, 7, 8)}
    assert machine.profile()["get_external_value"] == 12 * 5000


def test_hook_returns_64_bits(machine):
    machine.hook("get_external_int64", lambda: -3 << 32)
    assert machine.call("get_high_word") == -3


def test_profile_sums_to_total_cycles(machine):
    machine.call("recurse_to_depth", 30)
    machine.call("sum_bytes", machine.allocate(1000), 1000)
    assert list(machine.profile()) == ["sum_bytes", "recurse_to_depth", "get_external_value"]
    assert sum(machine.profile().values()) == machine.cycles > machine.instructions > 3000


def test_stack_bytes_reports_peak_since_reset(machine):
    machine.call("recurse_to_depth", 10)
    peak_bytes = machine.stack_bytes
    machine.call("recurse_to_depth", 0)
    assert machine.stack_bytes == peak_bytes
    machine.reset_counters()
    machine.call("recurse_to_depth", 0)
    assert 10 * (100 + 32) <= peak_bytes - machine.stack_bytes <= 10 * (100 + 64)


@pytest.mark.parametrize(("offset", "size"), [(0, 34), (-1, 1)])
def test_out_of_bounds_read_raises_error(machine, offset, size):
    buffer = machine.allocate(np.full(33, -2, np.int8))
    machine.allocate(64)
    assert machine.call("sum_bytes", buffer, 33) == -66
    with pytest.raises(
        SimulatorError, match=r"\(sum_bytes\+0x\w+\): l8ui read .* not wholly inside an allocated buffer"
    ):
        machine.call("sum_bytes", buffer + offset, size)


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("store_word", [0, 1], r"\(store_word\+0x3\): s32i wrote 0x00000000"),
        ("store_word", [-4, 1], "s32i wrote 0xfffffffc"),
        ("store_word", ["constant", 1], "read-only"),
        ("store_word", ["store_word", 1], "read-only"),
        ("unknown", [], r"\(unknown\+0x3\): unknown instruction 00 00 00"),
        ("not_simulated", [], "ee.bitrev is not simulated"),
        ("divide", [1, 0], "quos divided by zero"),
        ("jump", [0], r"0x00000000: the address is not executable.*\(jump\+0x6\)"),
        ("jump", ["counter"], "the address is not executable"),
        ("jump", [0x4000_1230], r"\(jump\+0x6\) called a ROM routine"),
        ("loop_forever", [], "100,000 instructions"),
        ("write_save_area", [], "spilled registers"),
        ("recurse_to_depth", [1000], "past the end of the 64 KiB stack"),
        ("clear_return_address", [], "no return address"),
        ("missing", [], "no symbol missing"),
    ],
)
def test_fault_reports_location_and_cause_and_leaves_machine_usable(machine, name, arguments, message):
    with pytest.raises(SimulatorError, match=message):
        machine.call(name, *(machine.symbol(x) if isinstance(x, str) else x for x in arguments))
    assert machine.call("recurse_to_depth", 20) == 210


def test_misaligned_vector_address_faults_if_strict_and_else_rounds_down(machine, elf):
    buffer = machine.allocate(32)
    assert machine.call("unaligned_load", buffer + 5) == 5
    with pytest.raises(SimulatorError, match=f"ee.vld.128.ip used the misaligned address {buffer + 4:#x}"):
        machine.call("vector_load", buffer + 4)
    lenient = Machine(elf, strict=False)
    assert lenient.call("vector_load", lenient.allocate(np.arange(9, 17, dtype=np.int32)) + 4) == 9


def test_host_access_rejects_unmapped_memory(machine):
    buffer = machine.allocate(8)
    for access in (lambda: machine.read(buffer, 9), lambda: machine.write(0, b"x"), lambda: machine.read(buffer, -1)):
        with pytest.raises(SimulatorError, match="not all in the program's memory"):
            access()
    with pytest.raises(SimulatorError, match="Cannot allocate 1,073,741,824 bytes"):
        machine.allocate(1 << 30)


def test_machine_rejects_invalid_elf(elf, tmp_path):
    elf_bytes = elf.read_bytes()
    for content in (b"text", elf_bytes[:100], elf_bytes[:18] + b"\x3e\x00" + elf_bytes[20:]):
        (tmp_path / "bad.elf").write_bytes(content)
        with pytest.raises(ToolchainError, match=r"bad\.elf"):
            Machine(tmp_path / "bad.elf")
