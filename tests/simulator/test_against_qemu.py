"""The base instructions, compared with Debian's QEMU."""

import random

import numpy as np
import pytest

from tests.simulator import random_programs
from tests.simulator.programs import format_function, load_program

OUTPUT = ".bss\n.align 4\n.global output\noutput: .space 40000\n"


def assert_matches_qemu(directory, **sources):
    actual, expected = (
        np.frombuffer(output, np.int32) for output in random_programs.run_simulator_and_qemu(directory, **sources)
    )
    assert len(expected) > 100
    np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize("seed", range(3))
def test_instructions_match_qemu_on_random_operands(seed, tmp_path):
    assert_matches_qemu(tmp_path, assembly=random_programs.generate_straight_line_program(seed, trials_per_form=5))


@pytest.mark.parametrize("seed", range(3))
def test_nested_calls_preserve_caller_registers(seed, tmp_path):
    """Each level fills the registers that its call preserves, calls the next, and then writes them out."""
    rng, levels = random.Random(seed), []
    for level in range(60):
        size = rng.choice([4, 8, 12])
        preserved = range(3, size)
        body = [
            *(f"movi a{register}, {rng.getrandbits(32)}" for register in preserved),
            f"mov a{size + 2}, a2",
            rng.choice(["", f"addi a{size}, a1, -32; movsp a1, a{size}"]),
            rng.choice([f"movi a{size}, level{level + 1}; callx{size} a{size}", f"call{size} level{level + 1}"]),
            rng.choice(["", f"addi a{size}, a1, -16; movsp a1, a{size}"]),  # here the caller may need reloading first
            f"mov a2, a{size + 2}",
            *(f"s32i a{register}, a2, 0; addi a2, a2, 4" for register in preserved),
        ]
        levels.append(format_function(f"level{level}", "\n".join(body), frame=rng.choice([48, 64, 256])))
    last = format_function("level60", "mov a4, a0; call0 2f; mov a0, a4; movi a3, 1f; jx a3\n.align 4\n2: ret\n1:")
    run = format_function("run", "movi a10, output; mov a2, a10; call8 level0; sub a2, a10, a2")
    assert_matches_qemu(tmp_path, assembly=random_programs.START + run + "".join(levels) + last + OUTPUT)


# QEMU has no core with the high-half multiplies, so this has no 64-bit products or divisions by constants.
C_SOURCE = """
#include <stdint.h>
#include <string.h>
extern uint32_t output[];
static uint32_t state = 12345, *next;
static uint32_t draw_random(void) { state ^= state << 13; state ^= state >> 17; return state ^= state << 5; }
static void sort_values(int16_t *v, int count) {
    if (count < 2) return;
    int low = 0;
    for (int i = 1; i < count; i++)
        if (v[i] < v[0]) { int16_t t = v[++low]; v[low] = v[i]; v[i] = t; }
    int16_t t = v[0]; v[0] = v[low]; v[low] = t;
    sort_values(v, low);
    sort_values(v + low + 1, count - low - 1);
}
__attribute__((noinline))
static uint32_t mix_values(int depth, uint32_t a, uint32_t b, uint32_t c, uint32_t d, uint32_t e, uint32_t f) {
    volatile uint8_t local[1 + (a & 63)];
    local[0] = (uint8_t)f;
    return depth ? mix_values(depth - 1, b, c, d, e, f, draw_random()) * a + local[0] : a ^ b ^ c ^ d ^ e ^ f;
}
int run(void) {
    int16_t values[400];
    next = output;
    for (int i = 0; i < 400; i++) values[i] = (int16_t)draw_random();
    sort_values(values, 400);
    memcpy(next, values, sizeof values);
    next += 200;
    for (int i = 0; i < 300; i++) {
        const int32_t x = (int32_t)draw_random(), y = ((int32_t)draw_random() >> (draw_random() & 31)) | 1;
        const int64_t both = (int64_t)((uint64_t)x << 32 | draw_random());
        switch (draw_random() & 7) {
        case 0: *next++ = (uint32_t)(x / y); break;
        case 1: *next++ = (uint32_t)(x % y); break;
        case 2: *next++ = (uint32_t)(both >> (y & 63)); break;
        case 3: *next++ = (uint32_t)((uint64_t)both << (y & 63) >> 32); break;
        case 4: *next++ = (uint32_t)__builtin_clz((uint32_t)y); break;
        case 5: *next++ = (uint32_t)(y > 127 ? 127 : y < -128 ? -128 : y); break;
        default: *next++ = mix_values(y & 31, draw_random(), 2, 3, 4, 5, 6);
        }
    }
    return (int)((char *)next - (char *)output);
}
"""


def test_compiled_c_matches_qemu(compiler, tmp_path):
    assert_matches_qemu(tmp_path, c=C_SOURCE, assembly=random_programs.START + OUTPUT, compiler=compiler)


def test_high_half_multiplies_match_python(tmp_path):
    machine = load_program(
        tmp_path, assembly="".join(format_function(name, f"{name} a2, a2, a3") for name in ("mulsh", "muluh"))
    )
    numbers = random_programs.EDGE_VALUES + [random.Random(seed).randrange(-(2**31), 2**31) for seed in range(6)]
    for x in numbers:
        for y in numbers:
            assert machine.call("mulsh", x, y) == x * y >> 32
            assert machine.call("muluh", x, y) % 2**32 == (x % 2**32) * (y % 2**32) >> 32
