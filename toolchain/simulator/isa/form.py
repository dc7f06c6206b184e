"""The notation of the instruction table.

A pattern lists an instruction word from its highest bit: literal bits, whole registers (`ax`) and slices (`imm[9:2]`).
Bits that no slice names are zero, which scales an immediate. A field's name gives its role:

    a q f b m        a register's first letter is its file: address, vector, float, boolean, MAC16
    d e              results                       x y    sources; where there is no y, `imm` stands in
    u v              loaded, stored                p i    pointer; register that increments it, else `imm`
    l h              low and high of two blocks    s      an address register that a vector operation reads
    imm simm         unsigned and signed immediates   sel word  selectors
    offset skip      signed and unsigned displacements
"""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from toolchain.simulator.isa.operations import Op

REGISTER_BITS = {"a": 4, "q": 3, "f": 4, "b": 4, "m": 2}
_SIGNED_FIELDS = ("simm", "offset")


def is_register(field: str) -> bool:
    """Return whether `field` names a register, such as `ax`, rather than an immediate."""
    return len(field) == 2


class Slice(NamedTuple):
    field: str
    low: int  # its lowest bit in the field's value
    bits: int
    position: int  # its lowest bit in the instruction word


class Form:
    """One mnemonic: its encoding, its operands in assembler order, and the settings that the core runs it with."""

    def __init__(
        self,
        syntax: str,
        pattern: str,
        op: Op,
        *,
        immediate: Callable[[int], int] | None = None,
        **settings: int,
    ) -> None:
        self.mnemonic, *self.operands = syntax.split()
        self.op = op
        self.immediate = immediate  # from the encoded `imm` to its value
        self.settings = settings
        self.slices: list[Slice] = []
        self.mask = self.match = position = 0
        for token in reversed(pattern.split()):
            if token.isdigit():
                bits = len(token)
                self.mask |= (1 << bits) - 1 << position
                self.match |= int(token, 2) << position
            else:
                field, *bit_bounds = re.findall(r"\w+", token)
                high, low = (
                    (int(bit_bounds[0]), int(bit_bounds[-1])) if bit_bounds else (REGISTER_BITS[field[0]] - 1, 0)
                )
                bits = high - low + 1
                self.slices.append(Slice(field, low, bits, position))
            position += bits
        self.size = position // 8

    def get_value_range(self, field: str) -> range:
        """Return every value that `field` can encode."""
        field_slices = [part for part in self.slices if part.field == field]
        step, end = 1 << min(part.low for part in field_slices), 1 << max(part.low + part.bits for part in field_slices)
        return range(-end // 2, end // 2, step) if field in _SIGNED_FIELDS else range(0, end, step)

    def decode_fields(self, word: int) -> Iterator[tuple[str, int]]:
        """Yield the name and value of each field of instruction word `word`."""
        field_values: dict[str, int] = {}
        for field, low, bits, position in self.slices:
            field_values[field] = field_values.get(field, 0) | (word >> position & (1 << bits) - 1) << low
        for field, value in field_values.items():
            end = self.get_value_range(field).stop
            yield field, value - 2 * end if value >= end else value
