"""Decodes instruction bytes into the records that the core executes."""

from collections import defaultdict
from functools import cache

import numpy as np

from toolchain.simulator import timing
from toolchain.simulator.isa.base import BASE_FORMS
from toolchain.simulator.isa.form import Form, is_register
from toolchain.simulator.isa.vector import VECTOR_FORMS

FORMS = (*BASE_FORMS, *VECTOR_FORMS)

_REGISTER_FIELDS = "d e x y u v p i l h s"  # by role, as in form.py; -1 where absent
_INTEGER_FIELDS = "op size imm offset sel word width condition lanes access"
_BOOLEAN_FIELDS = "negate signed accumulate x_in_mac y_in_mac qacc funnels rounds_down sets_sar_byte indexed"
INSTRUCTION = np.dtype(
    [
        *((name, np.int64) for name in ("read_registers", "late_registers", "total_ticks")),
        *((name, np.int32) for name in ("pc", "ticks", "quads")),  # `quads`: the highest address register, over 4
        *((name, np.int32) for name in f"{_REGISTER_FIELDS} {_INTEGER_FIELDS}".split()),
        *((name, np.bool_) for name in _BOOLEAN_FIELDS.split()),
    ],
    align=True,
)


def _index_forms_by_mask() -> dict[tuple[int, int], dict[int, Form]]:
    table: dict[tuple[int, int], dict[int, Form]] = defaultdict(dict)
    for form in FORMS:
        table[form.size, form.mask][form.match] = form
    return table


_FORMS_BY_MASK = _index_forms_by_mask()


def get_instruction_size(first_byte: int) -> int:
    """Return the size in bytes (2, 3 or 4) of the instruction that starts with `first_byte`."""
    group = first_byte & 15
    return 3 if group < 8 else 2 if group < 14 else 4


def find_form(code: bytes) -> Form | None:
    """Return the form of `code`, which is exactly one instruction, or None if the table has none."""
    word = int.from_bytes(code, "little")
    for (size, mask), forms in _FORMS_BY_MASK.items():
        if size == len(code) and word & mask in forms:
            return forms[word & mask]
    return None


@cache
def decode_instruction(code: bytes) -> np.void | None:
    """Return `code`, which is exactly one instruction, as an INSTRUCTION record, or None if it is unknown."""
    form = find_form(code)
    if form is None:
        return None
    fields = dict(form.decode_fields(int.from_bytes(code, "little")))
    registers = {name: number for name, number in fields.items() if is_register(name)}
    record = dict.fromkeys(_REGISTER_FIELDS.split(), -1) | form.settings
    for name, value in fields.items():
        record[name[1] if name in registers else {"simm": "imm", "skip": "offset"}.get(name, name)] = value
    if form.immediate:
        record["imm"] = form.immediate(record["imm"])
    quads = max([record.get("quads", 0), *(number // 4 for name, number in registers.items() if name[0] == "a")])
    read_mask, late_mask = timing.compute_hazards(form, registers)
    record |= {"op": form.op, "size": form.size, "quads": quads, "ticks": timing.compute_ticks(form)}
    record |= {
        "read_registers": read_mask,
        "late_registers": late_mask,
        "x_in_mac": "mx" in fields,
        "y_in_mac": "my" in fields,
    }
    decoded: np.void = np.array(tuple(record.get(name, 0) for name in INSTRUCTION.names or ()), INSTRUCTION)[()]  # type: ignore[assignment]
    return decoded
