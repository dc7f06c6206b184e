import csv
import itertools
import random

import numpy as np
import pytest

from tests.simulator.programs import load_program
from toolchain.simulator.isa.decoder import FORMS, find_form, get_instruction_size
from toolchain.simulator.isa.form import is_register
from toolchain.simulator.isa.vector import VECTOR_FORMS


@pytest.fixture(scope="module")
def examples(shared_data):
    """(mnemonic, operands, bytes) as GNU as encodes them."""

    def convert_to_signed(operand):  # negative numbers are printed as 32-bit hex
        return str(np.uint32(int(operand, 16)).view(np.int32)) if operand.startswith("0x") else operand

    with (shared_data / "pie-encodings.tsv").open() as table:
        return [
            (
                row["instruction"],
                [convert_to_signed(x) for x in row["operands"].split(", ") if x],
                bytes.fromhex(row["bytes"]),
            )
            for row in csv.DictReader(table, delimiter="\t")
        ]


def disassemble_instruction(code):
    form = find_form(code)
    fields = dict(form.decode_fields(int.from_bytes(code, "little")))
    return form.mnemonic, [f"{name[0] if is_register(name) else ''}{fields[name]}" for name in form.operands]


def assemble_instructions(directory, instructions):
    """Return the encoding of each (mnemonic, operands)."""
    lines = [f"{mnemonic} {', '.join(operands)}" for mnemonic, operands in instructions]
    machine = load_program(directory, assembly="\n".join([".global start, end", "start:", *lines, "end:", ""]))
    code = machine.read(machine.symbol("start"), machine.symbol("end") - machine.symbol("start"))
    encodings, start = [], 0
    while start < len(code):
        encodings.append(code[start : start + get_instruction_size(code[start])])
        start += len(encodings[-1])
    return encodings


def test_encoder_matches_gnu_as(examples, tmp_path):
    assert assemble_instructions(tmp_path, [example[:2] for example in examples]) == [code for *_, code in examples]


def test_decoder_matches_gnu_as(examples):
    assert {form.mnemonic for form in VECTOR_FORMS} == {mnemonic for mnemonic, *_ in examples}
    assert [disassemble_instruction(code) for *_, code in examples] == [example[:2] for example in examples]


def test_encoding_round_trips_over_operand_ranges(tmp_path):
    selectors = (min, max, random.Random(0).choice)
    instructions = [
        (form.mnemonic, [f"{x[0] if is_register(x) else ''}{select(form.get_value_range(x))}" for x in form.operands])
        for form in VECTOR_FORMS
        for select in selectors
    ]
    assert [disassemble_instruction(code) for code in assemble_instructions(tmp_path, instructions)] == instructions


def test_no_word_matches_two_forms():
    collisions = [
        (first.mnemonic, second.mnemonic)
        for first, second in itertools.combinations(FORMS, 2)
        if first.size == second.size and not (first.match ^ second.match) & first.mask & second.mask
    ]
    assert collisions == []


def test_patterns_cover_every_instruction_bit():
    for form in FORMS:
        covered = form.mask + sum((1 << part.bits) - 1 << part.position for part in form.slices)
        assert covered == (1 << 8 * get_instruction_size(form.match)) - 1, form.mnemonic
