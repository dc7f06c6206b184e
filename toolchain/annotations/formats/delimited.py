"""Splits delimited text into rows of cells."""

import codecs
import csv
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from toolchain.errors import ToolchainError

type Row = tuple[int, list[str]]  # 1-based line number, and cells without surrounding whitespace

normalize_text = partial(unicodedata.normalize, "NFC")


def get_codec(encoding: str | None) -> str:
    """Return the codec for `encoding`. UTF-8, the default, may have a byte-order mark."""
    return "utf-8-sig" if encoding is None or codecs.lookup(encoding).name == "utf-8" else encoding


def has_digit(cell: str) -> bool:
    """Return whether `cell` contains a digit."""
    return any(map(str.isdigit, cell))


@dataclass(frozen=True)
class DelimitedRows:
    """The non-blank rows of a text file. Each iteration reads the file again."""

    path: Path
    codec: str
    delimiter: str
    is_quoted: bool = True

    def __iter__(self) -> Iterator[Row]:
        with self.path.open(encoding=self.codec) as file:
            yield from self.parse_lines(file)

    def parse_lines(self, lines: Iterable[str]) -> Iterator[Row]:
        """Yield the non-blank rows of `lines`. Raises ToolchainError if an unclosed quote spans other rows."""
        reader = csv.reader(
            map(normalize_text, lines),
            delimiter=self.delimiter,
            skipinitialspace=True,
            quotechar='"' if self.is_quoted else None,
        )
        line = 1
        for record in reader:
            if reader.line_num > line and any(self._contains_row(cell, len(record)) for cell in record):
                raise ToolchainError(f"{self.path}, line {line}: a quotation mark is not closed, and hides other rows.")
            line = reader.line_num + 1
            if any(cells := [cell.strip() for cell in record]):
                yield reader.line_num, cells

    def _contains_row(self, cell: str, column_count: int) -> bool:
        """Return whether a line of a multiline cell has `column_count` fields, at least two of them with digits."""
        rows = (line.split(self.delimiter) for line in cell.splitlines()[1:])
        return any(len(row) >= column_count and sum(map(has_digit, row)) >= 2 for row in rows)
