import random

import numpy as np
import pytest

from tests.simulator import vector_model
from tests.simulator.programs import format_function, load_program
from toolchain.simulator.isa.form import is_register
from toolchain.simulator.isa.operations import Op
from toolchain.simulator.isa.vector import VECTOR_FORMS

FORMS = [form for form in VECTOR_FORMS if form.op != Op.NOT_SIMULATED]
TRIAL_COUNT = 12
MEMORY_BYTES = 4 * 65536 + 8192  # an indexed load reaches 65,535 words
STATE_WORDS = {  # the register and word index of each state word outside q0-q7
    **{f"qacc_{half}_{word}": ("qacc", 5 * (half == "h") + word) for half in "lh" for word in range(5)},
    **{f"accx_{word}": ("accx", word) for word in range(2)},
    **{f"ua_state_{word}": ("ua_state", word) for word in range(4)},
    "sar_byte": ("sar_byte", 0),
    "fft_bit_width": ("fft_bit_width", 0),
}
ADDRESS_REGISTERS = ["a4", "a5", "a6"]
LAYOUT = [(f"q{n}", word) for n in range(8) for word in range(4)]
LAYOUT += [*STATE_WORDS.values(), *((name, 0) for name in ADDRESS_REGISTERS)]


def generate_harness(name, instruction):
    """Return a function that loads the state from a2 and SAR from a3, runs `instruction`, and stores the state."""
    offsets = {register: 128 + 4 * index for index, register in enumerate([*STATE_WORDS, *ADDRESS_REGISTERS])}
    return format_function(
        name,
        "\n".join(
            [
                "wsr.sar a3",
                *(f"ld.qr q{n}, a2, {16 * n}" for n in range(8)),
                *(f"l32i a3, a2, {offsets[word]}; wur.{word} a3" for word in STATE_WORDS),
                *(f"l32i {register}, a2, {offsets[register]}" for register in ADDRESS_REGISTERS),
                instruction,
                *(f"st.qr q{n}, a2, {16 * n}" for n in range(8)),
                *(f"rur.{word} a3; s32i a3, a2, {offsets[word]}" for word in STATE_WORDS),
                *(f"s32i {register}, a2, {offsets[register]}" for register in ADDRESS_REGISTERS),
            ]
        ),
    )


def draw_operands(form, rng, aliased):
    """Return random operands. With `aliased`, the stored or loaded register is also a source, as in the kernels."""
    free = {"q": rng.sample(range(8), 8), "a": [4, 5, 6]}
    operands = {
        name: f"{name[0]}{free[name[0]].pop()}" if is_register(name) else rng.choice(form.get_value_range(name))
        for name in form.operands
    }
    if aliased and "qx" in operands:
        operands |= dict.fromkeys(operands.keys() & {"qu", "qv"}, operands["qx"])
        operands |= {"qd": operands["qx"]} if "qd" in operands and "qu" not in operands else {}
    return list(operands.values())


def draw_register_value(rng, bits, lane):
    """Return a random value whose lanes are often at the limits of their range, to exercise saturation."""
    edge_values = [0, 1, -1, (1 << lane - 1) - 1, 1 << lane - 1]
    return vector_model.join_lanes(
        [rng.choice([rng.choice(edge_values), rng.getrandbits(lane)]) for _ in range(bits // lane)], lane
    )


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    rng = random.Random(0)
    instructions = [(form, draw_operands(form, rng, aliased)) for form in FORMS for aliased in (False, True)]
    lines = [f"{form.mnemonic} {', '.join(map(str, operands))}" for form, operands in instructions]
    assembly = "".join(generate_harness(f"case{index}", line) for index, line in enumerate(lines))
    return load_program(tmp_path_factory.mktemp("vectors"), assembly=assembly, strict=False), instructions


def test_instructions_match_reference_model(cases):
    machine, instructions = cases
    rng = random.Random(1)
    memory = bytearray(rng.randbytes(MEMORY_BYTES))
    base, registers = machine.allocate(memory, align=4096), machine.allocate(4 * len(LAYOUT))
    for index, (form, operands) in enumerate(instructions):
        pointer = dict(zip(form.operands, operands, strict=True)).get("ap")
        for _ in range(TRIAL_COUNT):
            lane = rng.choice([8, 16, 32])
            lanes = {"qacc": rng.choice([20, 40]), "accx": 40, "sar_byte": 4, "fft_bit_width": 4}
            state = {
                name: draw_register_value(rng, bits, lanes.get(name, lane))
                for name, bits in vector_model.REGISTER_BITS.items()
            }
            state |= {name: rng.choice([rng.randrange(20), rng.getrandbits(32)]) for name in ADDRESS_REGISTERS}
            state |= {"sar": rng.randrange(32)} | ({pointer: rng.randrange(2048, 4096)} if pointer else {})

            def serialize_state(values, pointer=pointer):
                return [(values[name] + base * (name == pointer) >> 32 * word) % 2**32 for name, word in LAYOUT]

            machine.write(registers, np.array(serialize_state(state), np.uint32))
            machine.call(f"case{index}", registers, state["sar"])
            expected = state | vector_model.execute_instruction(form.mnemonic, operands, state, memory)
            actual = np.frombuffer(machine.read(registers, 4 * len(LAYOUT)), np.uint32).tolist()
            assert actual == serialize_state(expected), (form.mnemonic, operands)
        assert machine.read(base, MEMORY_BYTES) == memory, (form.mnemonic, operands)


def run_vector_program(directory, body, *vectors):
    """Load `vectors` into q0, q1..., run `body`, and return q7 as 16-bit lanes."""
    loads = "".join(f"ld.qr q{n}, a2, {16 * n}\n" for n in range(len(vectors)))
    machine = load_program(directory, assembly=format_function("f", f"{loads}{body}\nst.qr q7, a2, 0"))
    buffer = machine.allocate(np.array(vectors, np.int16))
    machine.call("f", buffer)
    return np.frombuffer(machine.read(buffer, 16), np.int16).tolist()


@pytest.mark.parametrize(
    ("sel", "reported"),
    [(0, [600, -800, 1000, -1200, -400, 400, -400, 400]), (1, [400, -600, 1200, -1400, -200, 200, -200, 200])],
)
def test_butterflies_match_published_hardware_results(sel, reported, tmp_path):
    x = [100, -200, 300, -400, 500, -600, 700, -800]
    assert run_vector_program(tmp_path, f"ee.fft.r2bf.s16 q7, q6, q0, q0, {sel}", x) == reported


def test_qacc_preserves_bits_across_lane_layouts(tmp_path):
    """Two 20-bit lanes, 3 below 5, read as the 40-bit number 5 * 2**20 + 3."""
    body = "ee.zero.qacc\nee.mov.s8.qacc q0\nmovi a3, 20\nee.srcmb.s16.qacc q7, a3, 0"
    assert run_vector_program(tmp_path, body, [5 << 8 | 3] * 8) == [5] * 8
