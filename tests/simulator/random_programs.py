"""Seeded random programs that use every base instruction, with QEMU as the reference."""

import random
import subprocess
from unittest import mock

import numpy as np

from tests.simulator.programs import build_program, format_function
from toolchain.simulator import Machine, cross
from toolchain.simulator.isa.base import BASE_FORMS
from toolchain.simulator.isa.form import is_register
from toolchain.simulator.isa.operations import Op

DATA_BYTES, OUTPUT_BYTES = 2048, 100_000
EDGE_VALUES = [0, 1, -1, 2, 31, 32, 127, -128, 255, 32767, -32768, 65535, 2**31 - 1, -(2**31)]
SPECIAL_REGISTERS = {
    "sar": 3,
    "br": 4,
    "scompare1": 12,
    "acclo": 16,
    "acchi": 17,
    "m0": 32,
    "m1": 33,
    "m2": 34,
    "m3": 35,
}
FREE_REGISTERS = range(2, 14)  # a14 points at the data, and a15 at the output

# qemu-user runs this: write(1, output, size), then exit(0). The simulator calls `run` itself.
START = """
.text
.align 4
.global _start
_start:
    call8 run
    mov a4, a10
    movi a2, 13; movi a6, 1; movi a3, output; syscall
    movi a2, 118; movi a6, 0; syscall
"""
# Instructions that only make sense inside a fixed sequence, or that the compiled program below covers.
_SEQUENCES = {Op.CALL, Op.CALLX, Op.RET, Op.RETW, Op.ENTRY, Op.MOVSP, Op.J, Op.JX, Op.L32R, Op.F_SQRT, Op.F_DIVIDE}
_PRIVILEGED = {"rsil", "rur.fsr", "wur.fsr", "wur.fcr"}
_DIVISION_STEPS = {"addexpm.s", "div0.s", "sqrt0.s", "nexp01.s", "addexp.s", "maddn.s", "divn.s"}
_UNSUPPORTED_BY_QEMU = {"muluh", "mulsh"}
STRAIGHT_LINE_FORMS = [
    form
    for form in BASE_FORMS
    if form.op not in _SEQUENCES and form.mnemonic not in _PRIVILEGED | _DIVISION_STEPS | _UNSUPPORTED_BY_QEMU
]


def encode_instruction(form, fields):
    """Return an instruction as raw bytes, so that QEMU's decoder checks the table's layout of every field."""
    word = form.match
    for field, low, bits, position in form.slices:
        word |= (fields[field] >> low & (1 << bits) - 1) << position
    return ".byte " + ", ".join(str(byte) for byte in word.to_bytes(form.size, "little"))


def _draw_integer(rng):
    return rng.choice([rng.choice(EDGE_VALUES), rng.randrange(-(2**31), 2**31), rng.randrange(-40, 40)])


def _draw_float_bits(rng):
    value = rng.choice([rng.gauss(0, 10.0 ** rng.randrange(-3, 10)), rng.randrange(-9, 9) / 2])
    return int(np.float32(value).view(np.int32))


def _generate_trial(rng, form):
    """Return assembly that sets the sources, runs the instruction, and outputs all state that it may change."""
    names = dict.fromkeys(part.field for part in form.slices)
    fields = {
        name: rng.choice(FREE_REGISTERS if name in ("ad", "ax", "ay", "av", "ap") else form.get_value_range(name))
        for name in names
    }
    registers = [name for name in names if is_register(name)]
    setup = [f"movi a2, {rng.getrandbits(32)}; wsr a2, {name}" for name in rng.sample(list(SPECIAL_REGISTERS), 3)]
    setup += [f"movi a2, {rng.randrange(33)}; wsr a2, sar"]
    setup += [f"movi a2, {_draw_float_bits(rng)}; wfr f{fields[name]}, a2" for name in registers if name[0] == "f"]
    shared = _draw_integer(rng)  # so that comparisons are sometimes equal
    values = {
        fields[name]: rng.choice([shared, _draw_integer(rng), _draw_integer(rng)])
        for name in registers
        if name[0] == "a"
    }
    counter_instructions, epilogue, pointer = [], [], "ap" if "ap" in names else "ax"
    if form.op in (Op.LOAD, Op.STORE, Op.S32C1I, Op.F_LOAD, Op.F_STORE) or "ap" in names:
        if "ay" in names and form.op in (Op.F_LOAD, Op.F_STORE):
            fields["ay"] = rng.choice([number for number in FREE_REGISTERS if number != fields[pointer]])
            values[fields["ay"]] = 4 * rng.randrange(200)
        values[fields[pointer]] = f"(data + {4 * rng.randrange(1, 200)})"
    if form.op == Op.S32C1I and rng.random() < 0.5:
        setup.append(f"movi a2, {values[fields['ax']]}; l32i a2, a2, {fields['imm']}; wsr a2, scompare1")
    elif form.op in (Op.QUOS, Op.QUOU, Op.REMS, Op.REMU):
        values[fields["ay"]] = values[fields["ay"]] or 7
    elif form.mnemonic in ("rsr", "wsr", "xsr"):
        fields["sel"] = rng.choice(list(SPECIAL_REGISTERS.values()))
    elif form.mnemonic == "slli":
        fields["imm"] = fields["imm"] or 1  # a shift by 32 is undefined
    elif form.mnemonic == "extui":
        fields["sel"] = min(fields["sel"], 31 - fields["imm"])  # and so is a field past bit 31
    elif form.op in (Op.FLAG_ANY, Op.FLAG_ALL):
        fields["bx"] &= -form.settings["sel"]
        setup.append(f"movi a2, {rng.choice([0, 0xFFFF, 0x0FF0, 0xFF1F])}; wsr a2, br")
    elif form.op == Op.F_CONST:
        fields["imm"] &= 3
    elif form.mnemonic == "utrunc.s":
        setup.append(f"abs.s f{fields['fx']}, f{fields['fx']}")  # undefined below zero
    elif form.op in (Op.BRANCH, Op.LOOP):  # skips or repeats two instructions that advance the output
        fields["skip" if "skip" in names else "offset"] = form.size + 6 - 4
        if form.op == Op.LOOP:
            values[fields["ax"]] = rng.randrange({"loop": 1, "loopnez": 0, "loopgtz": -2}[form.mnemonic], 4)
        counter_instructions = ["addi a15, a15, 4", "s32i a15, a15, 0"]
    setup += [f"movi a{number}, {value}" for number, value in values.items()]
    for name in registers:
        if name[0] in "af":
            epilogue.append(f"{'s32i' if name[0] == 'a' else 'ssi'} {name[0]}{fields[name]}, a15, 4; addi a15, a15, 8")
    if form.op >= Op.NOP:
        epilogue += [f"rsr a2, {name}; s32i a2, a15, 0; addi a15, a15, 4" for name in SPECIAL_REGISTERS]
    # Within one translated block, QEMU's boolean and MAC16 registers lag behind wsr and rsr. A jump ends the block.
    return "\n".join(
        [*setup, "j 1f; 1:", encode_instruction(form, fields), *counter_instructions, "j 1f; 1:", *epilogue]
    )


def generate_straight_line_program(seed, trials_per_form):
    """Return assembly whose `run` fills `output`, ending with the data, and returns the byte count."""
    rng = random.Random(seed)
    trials = [
        _generate_trial(rng, form)
        for form in rng.sample(STRAIGHT_LINE_FORMS * trials_per_form, len(STRAIGHT_LINE_FORMS) * trials_per_form)
    ]
    body = [
        "movi a14, data; movi a15, output; movi a2, 0; wur a2, threadptr",
        *(f"wsr a2, {name}" for name in SPECIAL_REGISTERS),
        *trials,
        f"movi a2, {DATA_BYTES // 4}",
        "1: l32i a3, a14, 0; s32i a3, a15, 0; addi a14, a14, 4; addi a15, a15, 4; addi a2, a2, -1; bnez a2, 1b",
        "movi a2, output; sub a2, a15, a2",
    ]
    data = ", ".join(str(_draw_float_bits(rng)) for _ in range(DATA_BYTES // 4))
    memory = f".data\n.align 4\ndata: .long {data}\n.bss\n.align 4\n.global output\noutput: .space {OUTPUT_BYTES}\n"
    return START + format_function("run", "\n".join(body)) + memory


def run_simulator_and_qemu(directory, **sources):
    """Return a program's output in the simulator and in qemu-user."""

    def build_at_address(
        code_address,
    ):  # qemu-user maps nothing near or past 1 GiB; the data's address is the same for both
        script = directory / "moved.ld"
        relocated_script = (
            cross.LINKER_SCRIPT.read_text().replace("0x3FC88000", "0x3D800000").replace("0x40378000", code_address)
        )
        script.write_text(f"ENTRY(_start)\n{relocated_script}")
        with mock.patch.object(cross, "LINKER_SCRIPT", script):
            return build_program(directory, **sources)

    machine = Machine(build_at_address("0x40378000"))
    qemu = ["qemu-xtensa", "-cpu", "de233_fpu", build_at_address("0x00378000")]
    actual = machine.read(machine.symbol("output"), machine.call("run"))
    return actual, subprocess.run(qemu, capture_output=True, check=True, timeout=60).stdout
