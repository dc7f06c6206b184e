"""Parses numbers and durations, with the separators of any spreadsheet locale."""

import math
import re
from collections.abc import Iterable

_GROUPED_DIGITS = re.compile(r"[1-9]\d{0,2}([.,'\u2019 \xa0\u202f])\d{3}(\1\d{3})*(?!\d)")
_DURATION = re.compile(r"(?:(?P<hours>\d+):)?(?P<minutes>\d+):(?P<seconds>[0-5]\d)(?:[.,](?P<fraction>\d+))?")


def infer_decimal_mark(cells: Iterable[str], *, default: str | None) -> str | None:
    """Return the decimal mark of `cells`, or `default` if all their commas could be thousands separators."""
    separators = set()
    for cell in cells:
        grouped = _GROUPED_DIGITS.match(cell)
        if marks := re.findall("[.,]", cell[grouped.end() :] if grouped else cell):
            return str(marks[-1])
        separators.update(re.findall("[.,]", cell))
    return "." if separators <= {"."} else default


def parse_number(cell: str, mark: str | None) -> float:
    """Parse a finite number whose decimal mark is `mark`, or None if unknown. Raises ValueError with the cause."""
    if mark is None and "," in cell:
        raise ValueError("could have a decimal comma or a thousands separator; save numbers with a decimal point")
    digits = cell
    if (grouped := _GROUPED_DIGITS.match(cell)) and grouped[1] != mark:
        digits = grouped[0].replace(grouped[1], "") + cell[grouped.end() :]
    if ("." if mark == "," else ",") in digits:
        raise ValueError(f"does not have the decimal mark of the table's other numbers, {mark!r}")
    try:
        value = float(digits.replace(",", "."))
    except ValueError:
        raise ValueError("is not a plain number") from None
    if not math.isfinite(value):
        raise ValueError("is not a finite number")
    return value


def parse_duration(cell: str) -> float:
    """Return the seconds in `m:ss` or `h:mm:ss`, with an optional fraction. Raises ValueError, with the cause."""
    match = _DURATION.fullmatch(cell)
    if not match or (match["hours"] and int(match["minutes"]) > 59):
        raise ValueError("is not a time from the start of the recording, such as 130, 2:10 or 0:02:10")
    seconds = 3600 * int(match["hours"] or 0) + 60 * int(match["minutes"]) + int(match["seconds"])
    return float(f"{seconds}.{match['fraction'] or 0}")
