import random

import numpy as np
import pytest

from tests.simulator.programs import build_program, format_function, load_program
from toolchain.errors import ToolchainError
from toolchain.simulator import Machine
from toolchain.simulator.cross import find_compiler

KERNEL = r"""
#define BLOCK 16
.macro accumulate first, second, blocks
    ee.vld.128.ip q\first, a2, BLOCK * (\blocks - 1)
    .if \second == 1
    ee.vmulas.s8.accx.ld.ip q7, a2, -BLOCK + 2 * BLOCK - BLOCK, q\first, q\first  // a comment
    .endif
.endm
""" + format_function(
    "sum_of_squares",
    """
    ee.zero.accx
    loopnez a3, 1f
    .rept 2
    accumulate 0, 1, 2
    .endr
1:  rur.accx_0 a10
    call8 scale
    mov a2, a10
    """,
)


def test_assembly_with_macros_and_loop_calls_c(compiler, tmp_path):
    c = "int scale(int x) { return x * (CT_VECTOR + 1); }"
    machine = load_program(tmp_path, assembly=KERNEL, c=c, compiler=compiler)
    values = np.arange(-48, 64, dtype=np.int8)
    assert machine.call("sum_of_squares", machine.allocate(values), 3) == 2 * np.sum(values[:96].astype(int) ** 2)
    assert machine.call("sum_of_squares", 0, 0) == 0


@pytest.mark.parametrize("before", ["", "nop.n", "nop", "nop.n; nop", "nop; nop"])
def test_loop_costs_one_cycle_per_instruction_at_any_alignment(compiler, before, tmp_path):
    body = f"{before}\nloop a2, 1f\nee.vmulas.s8.accx.ld.ip q0, a3, 0, q1, q2\naddi a4, a4, 1\n1: mov a2, a4"
    machine = load_program(tmp_path, assembly=format_function("f", body), compiler=compiler)
    assert machine.call("f", 1000, machine.allocate(16), 0) == 1000
    assert 2000 < machine.cycles < 2020


def test_assembler_rejects_loop_over_256_bytes(tmp_path):
    def format_loop(last):
        return format_function("f", f"loop a2, 1f\n.rept 84\naddi a3, a3, 1\n.endr\nnop.n\n{last}\n1: mov a2, a3")

    assert load_program(tmp_path, assembly=format_loop("nop.n")).call("f", 2, 0) == 168
    with pytest.raises(ToolchainError, match="loop holds at most 256 bytes"):
        build_program(tmp_path, assembly=format_loop("nop"))


def test_assembler_rejects_out_of_range_branch(tmp_path):
    with pytest.raises(ToolchainError, match="out of range"):
        build_program(tmp_path, assembly=format_function("f", "beq a2, a3, 1f\n.rept 44\nee.zero.accx\n.endr\n1:"))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("ee.vld.128.ip q0, a2, 8", "8 is not from -2048 to 2032 in steps of 16"),
        ("ee.vld.128.ip q0, a2, 2048", "2048 is not from"),
        ("ee.vld.128.ip q8, a2, 0", "q8 is not one of q0 to q7"),
        ("ee.vadds.s8 q0, q1, a2", "a2 is not one of q0 to q7"),
        ("ee.vadds.s8 q0, q1", "missing value"),
        ("ee.vadds.s64 q0, q1, q2", "unrecognized instruction"),
    ],
)
def test_assembler_reports_line_of_invalid_vector_instruction(line, message, tmp_path):
    with pytest.raises(ToolchainError, match=message) as error:
        build_program(tmp_path, assembly=f"nop\n\n{line}\n")
    assert "kernel.S:3" in str(error.value)


@pytest.mark.parametrize(
    ("c", "message"),
    [
        ("int f(void) { int unused; return 0; }", "unused"),
        ("int g(void); int f(void) { return g(); }", "undefined reference to `g'"),
        ("char large[417 * 1024];", "region `dram' overflowed"),
    ],
)
def test_build_fails_on_warning_undefined_symbol_or_ram_overflow(compiler, c, message, tmp_path):
    with pytest.raises(ToolchainError, match=message):
        build_program(tmp_path, c=c, compiler=compiler)


def test_cache_detects_changed_headers_and_defines(tmp_path, monkeypatch):
    monkeypatch.setenv("CALLTRAP_CACHE", str(tmp_path / "cache"))
    directory = tmp_path / "with space"
    directory.mkdir()
    (directory / "f.c").write_text('#include "base.h"\nint f(void) { return BASE + EXTRA; }')

    def build_and_run(base, extra):
        (directory / "base.h").write_text(f"#define BASE {base}")
        find_compiler("debian").link([directory / "f.c"], [directory], directory / "f.elf", {"EXTRA": extra})
        return Machine(directory / "f.elf").call("f")

    assert [build_and_run(10, 1), build_and_run(20, 1), build_and_run(20, 2), build_and_run(10, 1)] == [11, 21, 22, 11]
    assert len(list(tmp_path.glob("cache/objects/f-*.o"))) == 3


@pytest.mark.parametrize(
    ("name", "message"),
    [(None, "apt-get install clang-22"), ("debian", "apt-get install"), ("esp-idf", "export.sh"), ("x", "Choose")],
)
def test_missing_compiler_error_includes_install_hint(name, message, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(ToolchainError, match=message):
        find_compiler(name)


def test_memory_routines_handle_any_alignment_and_overlap(compiler, tmp_path):
    machine, rng = load_program(tmp_path, c="int unused;", compiler=compiler), random.Random(0)
    expected = bytearray(rng.randbytes(160))
    base = machine.allocate(expected)
    for _ in range(600):
        name = rng.choice(["memcpy", "memmove", "memset"])
        target, source = (rng.choice([1, 4]) * rng.randrange(8) for _ in range(2))
        source, count = source + 80 * (name == "memcpy"), rng.randrange(50)
        assert machine.call(name, base + target, base + source, count) == base + target
        expected[target : target + count] = (
            bytes([base + source & 255]) * count if name == "memset" else expected[source:][:count]
        )
        assert machine.read(base, 160) == expected
        assert machine.call("memcmp", base, base + 80, 9) * (1 if expected[:9] > expected[80:89] else -1) >= 0
        expected[:] = rng.randbytes(160)
        machine.write(base, expected)


def test_64_bit_division_matches_python(compiler, tmp_path):
    c = """#include <stdint.h>
    void divide(int64_t *v) {
        v[2] = v[0] / v[1]; v[3] = v[0] % v[1];
        v[4] = (int64_t)((uint64_t)v[0] / (uint64_t)v[1]); v[5] = (int64_t)((uint64_t)v[0] % (uint64_t)v[1]);
    }"""
    machine, rng = load_program(tmp_path, c=c, compiler=compiler), random.Random(0)
    values = machine.allocate(48)
    for _ in range(300):
        x, y = (rng.choice([-1, 1]) * (rng.getrandbits(rng.randrange(1, 64)) or 1) for _ in range(2))
        machine.write(values, np.array([x, y], np.int64))
        machine.call("divide", values)
        quotient = abs(x) // abs(y) * (1 if x * y > 0 else -1)
        expected = [quotient % 2**64, (x - quotient * y) % 2**64, *divmod(x % 2**64, y % 2**64)]
        assert np.frombuffer(machine.read(values + 16, 32), np.uint64).tolist() == expected
