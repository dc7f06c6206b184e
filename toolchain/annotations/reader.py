"""Reads annotation tables. docs/tables.md lists the formats, which are recognized by their contents."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path

from toolchain.annotations.annotation import Annotation
from toolchain.annotations.columns import ColumnOptions, resolve_columns
from toolchain.annotations.formats.audacity import AudacityRows, is_audacity_text
from toolchain.annotations.formats.delimited import DelimitedRows, Row, get_codec, has_digit
from toolchain.annotations.formats.workbook import read_sheets
from toolchain.annotations.headings import find_time_columns, is_header, normalize_heading
from toolchain.annotations.row_parser import RowParser
from toolchain.annotations.table_profile import is_audio_name
from toolchain.errors import ToolchainError

MAX_TABLE_BYTES = 256 * 2**20
TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx")
_MAX_TITLE_ROWS = 30  # above the header
_TOTAL_ROW_TITLES = {"total", "total:", "totals", "grand total", "sum"}
_DATE = re.compile(r"\d+[-/.]\d+[-/.]\d+([T ]|$)")


class NotATableError(ToolchainError):
    """The file is not an annotation table; for example, it holds notes."""


@dataclass
class TableReader:
    """Iterates over the annotations of one file. The fields after `encoding` are set during iteration."""

    path: Path
    options: ColumnOptions
    encoding: str | None = None
    headings: list[str] = field(default_factory=list)
    synonyms: dict[str, list[str]] = field(default_factory=dict)  # other names of each label
    guessed_label_heading: str | None = None  # set if the label column was chosen only as the one text column
    uses_default_label: bool = False

    def __iter__(self) -> Iterator[Annotation]:
        if self.path.stat().st_size > MAX_TABLE_BYTES:
            raise ToolchainError(f"{self.path} is over the limit of {MAX_TABLE_BYTES // 2**20} MB. Split it.")
        try:
            yield from self._read_workbook() if self.path.suffix.lower() == ".xlsx" else self._read_text()
        except UnicodeError as error:
            raise self._create_encoding_error() from error
        except csv.Error as error:
            raise ToolchainError(f"{self.path}: {error}. Look for a quotation mark that is not closed.") from error

    def _read_text(self) -> Iterator[Annotation]:
        codec = get_codec(self.encoding)
        # The prefix only identifies the format, so that notes are skipped in any encoding. Rows are decoded strictly.
        with self.path.open(encoding=codec, errors="replace") as file:
            prefix = file.read(2**16)
        if "\0" in prefix.rstrip("\0"):
            raise self._create_encoding_error()
        if not prefix.strip() or is_audacity_text(prefix):
            # Audacity quotes nothing, so a quotation mark is text unless a spreadsheet has quoted every cell.
            labels = AudacityRows(DelimitedRows(self.path, codec, "\t", is_quoted=prefix.lstrip().startswith('"')))
            return self._parse_rows(str(self.path), labels, default_mark=",")
        for rows in (DelimitedRows(self.path, codec, delimiter) for delimiter in ",\t;|"):
            if _has_header(rows.parse_lines(io.StringIO(prefix))):
                return self._parse_rows(str(self.path), rows, default_mark="," if rows.delimiter == ";" else None)
        raise self._create_format_error()

    def _read_workbook(self) -> Iterator[Annotation]:
        sheets = read_sheets(self.path, max_bytes=MAX_TABLE_BYTES)
        tables = {
            title: list(self._parse_rows(f"{self.path}, sheet {title!r}", rows, default_mark=None))
            for title, rows in sheets.items()
            if _has_header(rows)
        }
        if not tables:
            raise self._create_format_error()
        has_several_tables = sum(map(bool, tables.values())) > 1
        first_titles: dict[object, str] = {}
        for title, annotations in tables.items():
            for row in annotations:
                if row.file is None and is_audio_name(title):
                    row = replace(row, file=title)
                if row.file is None and has_several_tables:
                    raise ToolchainError(
                        f"{self.path} has tables on several sheets, and sheet {title!r} names no recording. "
                        "Add a column named file, or name the sheet after its recording, as in a.wav."
                    )
                if row.label and (other := first_titles.setdefault((row.path, row.label), title)) != title:
                    raise ToolchainError(
                        f"{self.path}: sheets {other!r} and {title!r} both annotate {row.label!r} in {row.path}. "
                        "Merge them, or hide the sheet that should not be read."
                    )
                yield row

    def _parse_rows(self, source: str, rows: Iterable[Row], *, default_mark: str | None) -> Iterator[Annotation]:
        header_line, header = next(row for row in rows if is_header(row[1]))
        self.headings += header
        body = _TableBody(source, rows, header_line, header)
        if not (first_row := next(iter(body), None)):
            return
        times = find_time_columns(list(map(normalize_heading, header)))
        # A list of recordings or of survey periods has these headings too.
        may_be_inventory = "duration" in times or (times and normalize_heading(header[times["start"].index]) == "from")
        if may_be_inventory and _DATE.match(start := first_row[1][times["start"].index]):
            raise NotATableError(f"{source} starts at a date, {start!r}, and not at an offset into a recording.")
        options = (
            replace(self.options, is_label_column_required=False) if isinstance(rows, AudacityRows) else self.options
        )
        columns = resolve_columns(source, header, body, options)
        parser = RowParser(source, body, columns, table_name=self.path.name, default_mark=default_mark)
        yield from parser
        self.synonyms |= parser.synonyms
        if columns.labels.is_guessed and columns.labels.index is not None:
            self.guessed_label_heading = header[columns.labels.index]
        self.uses_default_label |= bool(columns.labels.default_label)

    def _create_encoding_error(self) -> ToolchainError:
        return ToolchainError(
            f"{self.path} is not {self.encoding or 'UTF-8'} text. Save it as UTF-8, or name its encoding with "
            "--encoding, such as cp1252 or utf-16."
        )

    def _create_format_error(self) -> NotATableError:
        return NotATableError(
            f"{self.path} has no header with start_s and end_s, or similar headings for a start with an end or a "
            "duration, or start_datetime and end_datetime, and does not hold Audacity labels."
        )


def _has_header(rows: Iterable[Row]) -> bool:
    return any(is_header(cells) for _, cells in islice(rows, _MAX_TITLE_ROWS))


@dataclass(frozen=True)
class _TableBody:
    """The rows below the header, padded to its width. Repeated headers and rows of totals are skipped."""

    source: str
    rows: Iterable[Row]
    header_line: int
    header: list[str]

    def __iter__(self) -> Iterator[Row]:
        header, header_line, width = self.header, self.header_line, len(self.header)
        for line, cells in self.rows:
            if len(cells) != width and line > header_line:
                if any(cells[width:]):
                    raise ToolchainError(
                        f"{self.source}, line {line}: more cells than headings. Name every column, and quote cells "
                        "that hold a comma."
                    )
                cells = [*cells, *[""] * width][:width]
            if line > header_line and cells != header and not self._is_total_row(cells):
                yield line, cells

    def _is_total_row(self, cells: list[str]) -> bool:
        """Distinguish a row of totals from an annotation whose first cell is a word such as `sum`."""
        if (title := cells[0].lower()) not in _TOTAL_ROW_TITLES:
            return False
        times = find_time_columns(list(map(normalize_heading, self.header)))
        if not all(has_digit(cells[column.index]) for column in times.values()):
            return True
        has_text = any(map(str.isalpha, "".join(cells[1:])))
        is_complete = all(cell for cell, heading in zip(cells, self.header, strict=True) if heading)
        return not has_text and not (title == "sum" and is_complete)
