"""Assembler macros that give llvm-mc what GNU as has for the S3: vector instructions, aligned loops, long calls."""

from functools import cache

from toolchain.simulator.isa.base import ENTRY, LOOPS
from toolchain.simulator.isa.form import REGISTER_BITS, Form, is_register
from toolchain.simulator.isa.vector import VECTOR_FORMS

# The start of the function is aligned, so the distance from it says how far a loop is from alignment.
_FUNCTION_START = "9901"
_NOP_N, _NOP = 0xF03D, 0x0020F0


def _format_operand(operand: str) -> str:
    return rf".L_{operand[0]}_\{operand}" if is_register(operand) else rf"(\{operand})"


def _generate_operand_check(form: Form, operand: str) -> list[str]:
    value, allowed = _format_operand(operand), form.get_value_range(operand)
    if is_register(operand):
        condition, expected = f".ifndef {value}", f"one of {operand[0]}0 to {operand[0]}{allowed[-1]}"
    else:
        condition = f".if {value} < {allowed[0]} || {value} > {allowed[-1]} || {value} & {allowed.step - 1}"
        expected = f"from {allowed[0]} to {allowed[-1]} in steps of {allowed.step}"
    return [condition, rf'.error "{form.mnemonic}: \{operand} is not {expected}"', ".exitm", ".endif"]


def _generate_encoding(form: Form, operands: list[str], size: int) -> list[str]:
    """Return directives that validate `operands` and emit the instruction's first `size` bytes."""
    parts = [
        f"((({_format_operand(field)} >> {low}) & {(1 << bits) - 1}) << {position})"
        for field, low, bits, position in form.slices
        if field in operands
    ]
    return [
        *(line for operand in operands for line in _generate_operand_check(form, operand)),
        f".set .L_word, {' | '.join([str(form.match), *parts])}",
        ".byte " + ", ".join(f"(.L_word >> {8 * index}) & 255" for index in range(size)),
    ]


def _generate_macro(name: str, parameters: list[str], body: list[str]) -> list[str]:
    return [f".macro {name} " + ", ".join(f"{parameter}:req" for parameter in parameters), *body, ".endm"]


def _generate_aligned_loop(form: Form) -> list[str]:
    """Return a loop padded so that its body starts a fetch word, which saves up to a cycle an iteration."""
    misalignment = f"((9902b - {_FUNCTION_START}b) & 3)"
    return [
        f"9902: .fill (0b1001 >> {misalignment}) & 1, 2, {_NOP_N}",
        f".fill (0b0101 >> {misalignment}) & 1, 3, {_NOP}",
        *_generate_encoding(form, ["ax"], 2),
        r"9903: .byte \skip - 9903b - 2",
        # llvm-mc truncates that byte silently. A true comparison is -1, which it does refuse as a count.
        r".fill (\skip - 9903b - 2) > 255, 1, 0  /* a hardware loop holds at most 256 bytes */",
    ]


@cache
def generate_macros() -> str:
    """Return the macro definitions, as assembly text to prepend to a source file."""
    lines = [f".set .L_{file}_{file}{number}, {number}" for file in "aqf" for number in range(1 << REGISTER_BITS[file])]
    lines.append(".set .L_a_sp, 1")
    for form in VECTOR_FORMS:
        lines += _generate_macro(form.mnemonic, form.operands, _generate_encoding(form, form.operands, form.size))
    lines += _generate_macro(
        "entry", ENTRY.operands, [f"{_FUNCTION_START}:", *_generate_encoding(ENTRY, ENTRY.operands, ENTRY.size)]
    )
    for form in LOOPS:
        lines += _generate_macro(form.mnemonic, form.operands, _generate_aligned_loop(form))
    for register in (4, 8, 12):  # Debian's linker cannot relocate a windowed call
        lines += _generate_macro(
            f"call{register}", ["target"], [rf"movi a{register}, \target", f"callx{register} a{register}"]
        )
    return "\n".join(lines) + "\n"
