"""Reads the sheets of an .xlsx workbook as rows of text cells."""

import re
import warnings
from contextlib import closing
from datetime import datetime, time, timedelta
from pathlib import Path
from typing import Any
from zipfile import ZipFile

from toolchain.annotations.formats.delimited import Row, normalize_text
from toolchain.errors import ToolchainError


def read_sheets(path: Path, *, max_bytes: int) -> dict[str, list[Row]]:
    """Return the non-blank rows of each visible sheet, by title. A formula gives its saved value."""
    import openpyxl

    try:
        with ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > max_bytes:
                raise ToolchainError(f"{path} is over the limit of {max_bytes // 2**20} MB uncompressed. Split it.")
        with (
            warnings.catch_warnings(action="ignore"),  # about styles and extensions, which are not used
            closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as workbook,
        ):
            return {sheet.title: _read_rows(sheet) for sheet in workbook.worksheets if sheet.sheet_state == "visible"}
    except ToolchainError, ImportError:
        raise
    except Exception as error:  # openpyxl passes on whatever its ZIP and XML parsers raise
        raise ToolchainError(
            f"{path} is not a readable .xlsx workbook ({error}). Save it again without a password, or as CSV."
        ) from error


def _read_rows(sheet: Any) -> list[Row]:
    sheet.reset_dimensions()  # some writers declare too few rows
    rows = ((line, list(map(_format_cell, cells))) for line, cells in enumerate(sheet.iter_rows(), 1))
    return [(line, cells) for line, cells in rows if any(cells)]


def _format_cell(cell: Any) -> str:
    match value := cell.value:
        case None:
            return ""
        case float():
            # A fourth decimal prevents 1.234 from being parsed as a number with a thousands separator.
            return f"{value}0" if re.fullmatch(r"\d+\.\d{3}", str(value)) else str(value).removesuffix(".0")
        case datetime():
            return value.isoformat()
        case time():
            return _format_duration(datetime.combine(datetime.min, value) - datetime.min, cell.number_format)
        case timedelta():
            return _format_duration(value, cell.number_format)
    return normalize_text(str(value)).strip()


def _format_duration(duration: timedelta, number_format: str) -> str:
    """Excel stores a typed 2:10 as 2 h 10 min, with a format that has no seconds. Return it as typed."""
    minutes, seconds = divmod(duration.total_seconds(), 60)
    text = f"{minutes // 60:.0f}:{minutes % 60:02.0f}"
    if not seconds and "s" not in re.sub(r"\[\$.*?]", "", number_format).lower():
        return text
    return f"{text}:{seconds:09.6f}".removesuffix(".000000")
