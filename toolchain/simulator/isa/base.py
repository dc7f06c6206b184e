"""The Xtensa LX7's instructions as the S3 configures it, without those that only an operating system uses."""

from collections.abc import Iterator

from toolchain.simulator.isa.form import Form
from toolchain.simulator.isa.operations import FLOAT_EQUAL, FLOAT_LESS, FLOAT_UNORDERED, Condition, Op

_BRANCH_CONSTANTS = (-1, 1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 16, 32, 64, 128, 256)
_UNSIGNED_BRANCH_CONSTANTS = (32768, 65536, *_BRANCH_CONSTANTS[2:])
_ZERO_CONDITIONS = {
    "eqz": (Condition.EQUAL, 0),
    "nez": (Condition.EQUAL, 1),
    "ltz": (Condition.LESS, 0),
    "gez": (Condition.LESS, 1),
}
_USER_REGISTERS = {"threadptr": 231, "fcr": 232, "fsr": 233}


def _generate_arithmetic_forms() -> Iterator[Form]:
    three_registers = {
        "0000": {"and": 1, "or": 2, "xor": 3},
        "0001": {"src": 8, "mul16u": 12, "mul16s": 13},
        "0010": {"saltu": 6, "salt": 7, "mull": 8, "muluh": 10, "mulsh": 11, "quou": 12, "quos": 13, "remu": 14},
        "0011": {"min": 4, "max": 5, "minu": 6, "maxu": 7},
    }
    for group, codes in three_registers.items():
        for name, code in codes.items():
            yield Form(name, f"{code:04b} {group} ad ax ay 0000", Op[name.upper()])
    yield Form("rems", "1111 0010 ad ax ay 0000", Op.REMS)
    for shift, suffix in enumerate(("", "x2", "x4", "x8")):
        yield Form(f"add{suffix}", f"10 {shift:02b} 0000 ad ax ay 0000", Op.ADD, sel=shift)
        yield Form(f"sub{suffix}", f"11 {shift:02b} 0000 ad ax ay 0000", Op.SUB, sel=shift)
    yield Form("add.n", "ad ax ay 1010", Op.ADD)
    yield Form("addi", "simm[7:0] 1100 ax ad 0010", Op.ADD)
    yield Form("addi.n", "ad ax imm[3:0] 1011", Op.ADD, immediate=lambda code: code or -1)
    yield Form("addmi", "simm[15:8] 1101 ax ad 0010", Op.ADD)
    yield Form("neg", "0110 0000 ad 0000 ay 0000", Op.NEG)
    yield Form("abs", "0110 0000 ad 0001 ay 0000", Op.ABS)
    yield Form("mov.n", "0000 ay ad 1101", Op.MOVE)
    yield Form("movi", "simm[7:0] 1010 simm[11:8] ad 0010", Op.MOVE)
    yield Form("movi.n", "imm[3:0] ad 0 imm[6:4] 1100", Op.MOVE, immediate=lambda code: (code + 32) % 128 - 32)
    for code, (name, (condition, negate)) in enumerate(_ZERO_CONDITIONS.items()):
        yield Form(f"mov{name}", f"10 {code:02b} 0011 ad ay ax 0000", Op.MOVE_IF, condition=condition, negate=negate)
    for negate, name in enumerate("ft"):
        yield Form(
            f"mov{name}", f"110 {negate} 0011 ad ay bx 0000", Op.MOVE_IF, condition=Condition.FLAG_CLEAR, negate=negate
        )
    yield Form("sext", "0010 0011 ad ax imm[3:0] 0000", Op.SEXT, immediate=lambda code: code + 7)
    yield Form("clamps", "0011 0011 ad ax imm[3:0] 0000", Op.CLAMPS, immediate=lambda code: code + 7)
    yield Form("nsa", "0100 0000 1110 ax ad 0000", Op.NSA)
    yield Form("nsau", "0100 0000 1111 ax ad 0000", Op.NSAU)


def _generate_shift_forms() -> Iterator[Form]:
    yield Form("slli", "000 imm[4] 0001 ad ax imm[3:0] 0000", Op.SLLI, immediate=lambda code: 32 - code)
    yield Form("srai", "001 imm[4] 0001 ad imm[3:0] ax 0000", Op.SRAI)
    yield Form("srli", "0100 0001 ad imm[3:0] ax 0000", Op.EXTUI, sel=31)
    yield Form("extui", "sel[3:0] 010 imm[4] ad imm[3:0] ax 0000", Op.EXTUI)
    yield Form("srl", "1001 0001 ad 0000 ax 0000", Op.SRL)
    yield Form("sll", "1010 0001 ad ax 0000 0000", Op.SLL)
    yield Form("sra", "1011 0001 ad 0000 ax 0000", Op.SRA)
    for code, name in enumerate(("ssr", "ssl", "ssa8l", "ssa8b")):
        yield Form(name, f"0100 0000 {code:04b} ay 0000 0000", Op[name.upper()])
    yield Form("ssai", "0100 0000 0100 imm[3:0] 000 imm[4] 0000", Op.SSR)


def _generate_memory_forms() -> Iterator[Form]:
    yield Form("l8ui", "imm[7:0] 0000 ax ad 0010", Op.LOAD, width=1)
    yield Form("l16ui", "imm[8:1] 0001 ax ad 0010", Op.LOAD, width=2)
    yield Form("l16si", "imm[8:1] 1001 ax ad 0010", Op.LOAD, width=2, signed=True)
    yield Form("l32i", "imm[9:2] 0010 ax ad 0010", Op.LOAD, width=4)
    yield Form("l32ai", "imm[9:2] 1011 ax ad 0010", Op.LOAD, width=4)
    yield Form("l32i.n", "imm[5:2] ax ad 1000", Op.LOAD, width=4)
    yield Form("l32r", "imm[17:2] ad 0001", Op.L32R, immediate=lambda code: code - (1 << 18))
    yield Form("s8i", "imm[7:0] 0100 ax av 0010", Op.STORE, width=1)
    yield Form("s16i", "imm[8:1] 0101 ax av 0010", Op.STORE, width=2)
    yield Form("s32i", "imm[9:2] 0110 ax av 0010", Op.STORE, width=4)
    yield Form("s32ri", "imm[9:2] 1111 ax av 0010", Op.STORE, width=4)
    yield Form("s32i.n", "imm[5:2] ax av 1001", Op.STORE, width=4)
    yield Form("s32c1i", "imm[9:2] 1110 ax av 0010", Op.S32C1I)


def _generate_branch_forms() -> Iterator[Form]:
    def generate_pair(
        names: str, pattern: str, condition: Condition, constants: tuple[int, ...] = ()
    ) -> Iterator[Form]:
        """Yield a branch and its negation, which differ in the bit marked `?`."""
        for negate, name in enumerate(names.split()):
            immediate = constants.__getitem__ if constants else None
            yield Form(
                name,
                pattern.replace("?", str(negate)),
                Op.BRANCH,
                immediate=immediate,
                condition=condition,
                negate=negate,
            )

    yield from generate_pair("bnone bany", "offset[7:0] ? 000 ax ay 0111", Condition.NO_BITS)
    yield from generate_pair("beq bne", "offset[7:0] ? 001 ax ay 0111", Condition.EQUAL)
    yield from generate_pair("blt bge", "offset[7:0] ? 010 ax ay 0111", Condition.LESS)
    yield from generate_pair("bltu bgeu", "offset[7:0] ? 011 ax ay 0111", Condition.LESS_UNSIGNED)
    yield from generate_pair("ball bnall", "offset[7:0] ? 100 ax ay 0111", Condition.ALL_BITS)
    yield from generate_pair("bbc bbs", "offset[7:0] ? 101 ax ay 0111", Condition.BIT_CLEAR)
    yield from generate_pair("bbci bbsi", "offset[7:0] ? 11 imm[4] ax imm[3:0] 0111", Condition.BIT_CLEAR)
    yield from generate_pair("beqz bnez", "offset[11:0] ax 0 ? 01 0110", Condition.EQUAL)
    yield from generate_pair("bltz bgez", "offset[11:0] ax 1 ? 01 0110", Condition.LESS)
    yield from generate_pair("beqz.n bnez.n", "skip[3:0] ax 1 ? skip[5:4] 1100", Condition.EQUAL)
    yield from generate_pair("beqi bnei", "offset[7:0] imm[3:0] ax 0 ? 10 0110", Condition.EQUAL, _BRANCH_CONSTANTS)
    yield from generate_pair("blti bgei", "offset[7:0] imm[3:0] ax 1 ? 10 0110", Condition.LESS, _BRANCH_CONSTANTS)
    yield from generate_pair(
        "bltui bgeui", "offset[7:0] imm[3:0] ax 1 ? 11 0110", Condition.LESS_UNSIGNED, _UNSIGNED_BRANCH_CONSTANTS
    )
    yield from generate_pair("bf bt", "offset[7:0] 000 ? bx 0111 0110", Condition.FLAG_CLEAR)


LOOPS = (
    Form("loop ax skip", "skip[7:0] 1000 ax 0111 0110", Op.LOOP, condition=Condition.ALWAYS),
    Form("loopnez ax skip", "skip[7:0] 1001 ax 0111 0110", Op.LOOP, condition=Condition.EQUAL, negate=True),
    Form("loopgtz ax skip", "skip[7:0] 1010 ax 0111 0110", Op.LOOP, condition=Condition.LESS, negate=True, imm=1),
)
ENTRY = Form("entry ax imm", "imm[14:3] ax 0011 0110", Op.ENTRY)


def _generate_call_forms() -> Iterator[Form]:
    yield Form("j", "offset[17:0] 00 0110", Op.J)
    yield Form("jx", "0000 0000 0000 ax 1010 0000", Op.JX)
    for quads in range(4):
        yield Form(f"call{4 * quads}", f"offset[19:2] {quads:02b} 0101", Op.CALL, d=4 * quads, quads=quads)
        yield Form(f"callx{4 * quads}", f"0000 0000 0000 ax 11 {quads:02b} 0000", Op.CALLX, d=4 * quads, quads=quads)
    yield Form("ret", "0000 0000 0000 0000 1000 0000", Op.RET)
    yield Form("ret.n", "1111 0000 0000 1101", Op.RET)
    yield Form("retw", "0000 0000 0000 0000 1001 0000", Op.RETW)
    yield Form("retw.n", "1111 0000 0001 1101", Op.RETW)
    yield Form("movsp", "0000 0000 0001 ax ad 0000", Op.MOVSP)


def _generate_state_forms() -> Iterator[Form]:
    for name, code in {"isync": 0, "rsync": 1, "esync": 2, "dsync": 3, "memw": 12, "extw": 13, "nop": 15}.items():
        yield Form(name, f"0000 0000 0010 0000 {code:04b} 0000", Op.NOP)
    yield Form("nop.n", "1111 0000 0011 1101", Op.NOP)
    yield Form("rsr", "0000 0011 sel[7:0] ad 0000", Op.RSR)
    yield Form("wsr", "0001 0011 sel[7:0] ax 0000", Op.WSR)
    yield Form("xsr", "0110 0001 sel[7:0] ax 0000", Op.XSR)
    yield Form("rsil", "0000 0000 0110 imm[3:0] ad 0000", Op.RSIL)
    for name, number in _USER_REGISTERS.items():  # kept after the 256 special registers
        yield Form(f"rur.{name}", f"1110 0011 ad {number:08b} 0000", Op.RSR, sel=256 + number)
        yield Form(f"wur.{name}", f"1111 0011 {number:08b} ax 0000", Op.WSR, sel=256 + number)
    truth_tables = {"andb": 0b1000, "andbc": 0b0100, "orb": 0b1110, "orbc": 0b1101, "xorb": 0b0110}  # by 2x + y
    for code, (name, table) in enumerate(truth_tables.items()):
        yield Form(name, f"{code:04b} 0010 bd bx by 0000", Op.FLAG_LOGIC, sel=table)
    for code, count in enumerate((4, 8)):
        yield Form(f"any{count}", f"0000 0000 10 {code} 0 bx bd 0000", Op.FLAG_ANY, sel=count)
        yield Form(f"all{count}", f"0000 0000 10 {code} 1 bx bd 0000", Op.FLAG_ALL, sel=count)


def _generate_mac16_forms() -> Iterator[Form]:
    """`sel` selects each source's half, `imm` multiplies the product, and `width` increments a load's pointer."""
    sources = {
        "aa": ("0111", "0000 ax ay"),
        "ad": ("0011", "0000 ax 0 my[0] 00"),
        "da": ("0110", "0 mx[0] 00 0000 ay"),
        "dd": ("0010", "0 mx[0] 00 0000 0 my[0] 00"),
    }
    loads = {"ldinc": (0, 4), "lddec": (1, -4)}
    for sel, halves in enumerate(("ll", "hl", "lh", "hh")):
        yield Form(f"umul.aa.{halves}", f"0111 00 {sel:02b} 0000 ax ay 0100", Op.MAC16, sel=sel, imm=1)
        for kind, (group, registers) in sources.items():
            for code, (name, sign, accumulate) in enumerate((("mul", 1, 0), ("mula", 1, 1), ("muls", -1, 1)), 1):
                pattern = f"{group} {code:02b} {sel:02b} {registers} 0100"
                settings = {"sel": sel, "imm": sign, "signed": True, "accumulate": accumulate}
                yield Form(f"{name}.{kind}.{halves}", pattern, Op.MAC16, immediate=None, **settings)
        for load, (code, step) in loads.items():
            for kind, group, y in (("da", "010", "ay"), ("dd", "000", "0 my[0] 00")):
                pattern = f"{group} {code} 10 {sel:02b} 0 mx[0] mu ap {y} 0100"
                name = f"mula.{kind}.{halves}.{load}"
                yield Form(name, pattern, Op.MAC16, sel=sel, imm=1, signed=True, accumulate=True, width=step)
    for load, (code, step) in loads.items():
        yield Form(load, f"100 {code} 0000 00 mu ap 0000 0100", Op.MAC16_LOAD, width=step)


def _generate_fpu_forms() -> Iterator[Form]:
    for name, code in {"add": 0, "sub": 1, "mul": 2, "madd": 4, "msub": 5}.items():
        yield Form(f"{name}.s", f"{code:04b} 1010 fd fx fy 0000", Op[f"F_{name.upper()}"])
    for code, name in enumerate(("round", "trunc", "floor", "ceil"), 8):
        yield Form(f"{name}.s", f"{code:04b} 1010 ad fx imm[3:0] 0000", Op[f"F_{name.upper()}"], signed=True)
    yield Form("utrunc.s", "1110 1010 ad fx imm[3:0] 0000", Op.F_TRUNC)
    yield Form("float.s", "1100 1010 fd ax imm[3:0] 0000", Op.F_FROM_INT, signed=True)
    yield Form("ufloat.s", "1101 1010 fd ax imm[3:0] 0000", Op.F_FROM_INT)
    for name, code, op in (("mov", 0, Op.F_MOVE), ("abs", 1, Op.F_ABS), ("neg", 6, Op.F_NEG)):
        yield Form(f"{name}.s", f"1111 1010 fd fx {code:04b} 0000", op)
    yield Form("const.s", "1111 1010 fd imm[3:0] 0011 0000", Op.F_CONST)
    yield Form("rfr", "1111 1010 ad fx 0100 0000", Op.RFR)
    yield Form("wfr", "1111 1010 fd ax 0101 0000", Op.WFR)
    for code, name in enumerate(("un", "oeq", "ueq", "olt", "ult", "ole", "ule"), 1):
        outcomes = FLOAT_UNORDERED * (name[0] == "u") | FLOAT_EQUAL * ("e" in name) | FLOAT_LESS * ("l" in name)
        yield Form(f"{name}.s", f"{code:04b} 1011 bd fx fy 0000", Op.F_COMPARE, sel=outcomes)
    for code, (name, (condition, negate)) in enumerate(_ZERO_CONDITIONS.items()):
        yield Form(
            f"mov{name}.s", f"10 {code:02b} 1011 fd fy ax 0000", Op.F_MOVE_IF, condition=condition, negate=negate
        )
    for negate, name in enumerate("ft"):
        pattern = f"110 {negate} 1011 fd fy bx 0000"
        yield Form(f"mov{name}.s", pattern, Op.F_MOVE_IF, condition=Condition.FLAG_CLEAR, negate=negate)
    for store, (name, op, register) in enumerate((("l", Op.F_LOAD, "fu"), ("s", Op.F_STORE, "fv"))):
        for steps, (suffix, base) in enumerate((("", "ax"), ("p", "ap"))):
            yield Form(f"{name}si{suffix}", f"imm[9:2] {steps} {store} 00 {base} {register} 0011", op)
            yield Form(f"{name}sx{suffix}", f"0 {store} 0 {steps} 1000 {register} {base} ay 0000", op)
    # Division and square root are fixed sequences of refinement steps. One step of each sees the original operands and
    # computes the final result, another moves it to the destination, and the rest only cost their cycle.
    yield Form("mksadj.s", "1111 1010 fd fx 1100 0000", Op.F_SQRT)
    yield Form("mkdadj.s", "1111 1010 fd fx 1101 0000", Op.F_DIVIDE)
    yield Form("addexpm.s", "1111 1010 fd fx 1111 0000", Op.F_MOVE)
    for name, code in {"div0": 7, "sqrt0": 9, "nexp01": 11, "addexp": 14}.items():
        yield Form(f"{name}.s", f"1111 1010 fd fx {code:04b} 0000", Op.NOP)
    for name, code in {"maddn": 6, "divn": 7}.items():
        yield Form(f"{name}.s", f"{code:04b} 1010 fd fx fy 0000", Op.NOP)


BASE_FORMS = (
    *_generate_arithmetic_forms(),
    *_generate_shift_forms(),
    *_generate_memory_forms(),
    *_generate_branch_forms(),
    *LOOPS,
    ENTRY,
    *_generate_call_forms(),
    *_generate_state_forms(),
    *_generate_mac16_forms(),
    *_generate_fpu_forms(),
)
