"""Reads the loadable sections and the symbols of an Xtensa ELF file."""

from bisect import bisect_right
from pathlib import Path
from typing import NamedTuple

import numpy as np
from elftools.common.exceptions import ELFError
from elftools.elf.constants import SH_FLAGS
from elftools.elf.elffile import ELFFile

from toolchain.errors import ToolchainError
from toolchain.simulator.core.state import CODE_START, EXECUTE, MEMORY_END, MEMORY_START, READ, WRITE

# pyelftools takes a second over the symbols of an ESP-IDF build; this takes milliseconds.
_SYMBOL = np.dtype([("name", "<u4"), ("value", "<u4"), ("size", "<u4"), ("info", "u1"), ("", "u1"), ("section", "<u2")])
_STT_FUNC, _SHN_UNDEF = 2, 0  # as in the ELF specification


class Section(NamedTuple):
    address: int
    size: int
    data: bytes  # empty for a zero-initialized section
    permissions: int


class Program:
    """A linked program. Raises `ToolchainError` if `path` is not an Xtensa executable with symbols."""

    def __init__(self, path: Path) -> None:
        self.sections: list[Section] = []
        self.symbols: dict[str, int] = {}
        self._code_names: dict[int, str] = {}
        try:
            with path.open("rb") as stream:
                elf = ELFFile(stream)
                symbols, names = elf.get_section_by_name(".symtab"), elf.get_section_by_name(".strtab")
                if elf["e_machine"] != "EM_XTENSA" or elf["e_type"] != "ET_EXEC" or not symbols or not names:
                    raise ToolchainError(f"{path} is not a linked Xtensa program with symbols.")
                self._read_sections(elf)
                self._read_symbols(symbols.data(), names.data())
        except (OSError, ELFError) as error:
            raise ToolchainError(f"Cannot read {path} as an ELF file: {error}") from error
        self._code_addresses = sorted(self._code_names)

    def _read_sections(self, elf: ELFFile) -> None:
        for section in elf.iter_sections():
            flags, address, size = section["sh_flags"], section["sh_addr"], section["sh_size"]
            # ESP-IDF's dummy sections only reserve addresses that alias others. RTC memory lies outside our range.
            in_range = MEMORY_START <= address < address + size <= MEMORY_END
            if flags & SH_FLAGS.SHF_ALLOC and in_range and "dummy" not in section.name:
                permissions = (
                    READ | WRITE * bool(flags & SH_FLAGS.SHF_WRITE) | EXECUTE * bool(flags & SH_FLAGS.SHF_EXECINSTR)
                )
                data = b"" if section["sh_type"] == "SHT_NOBITS" else section.data()
                self.sections.append(Section(address, size, data, permissions))

    def _read_symbols(self, table: bytes, names: bytes) -> None:
        for start, address, _, info, _, section in np.frombuffer(table, _SYMBOL).tolist():
            name = names[start : names.index(0, start)].decode(errors="replace")
            if name and section != _SHN_UNDEF:
                self.symbols[name] = (
                    address  # globals come last in the table, so they override statics of the same name
                )
                is_function, is_global = info & 15 == _STT_FUNC, info >> 4 != 0
                if address >= CODE_START and (is_function or (is_global and address not in self._code_names)):
                    self._code_names[address] = name

    def find_function(self, address: int) -> tuple[str, int]:
        """Return the name of the function that contains `address`, and the offset into it."""
        index = bisect_right(self._code_addresses, address)
        start = self._code_addresses[index - 1] if index else 0
        return self._code_names.get(start, "no function"), address - start
