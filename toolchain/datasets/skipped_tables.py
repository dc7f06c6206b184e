"""Estimates which recordings a file may annotate, when it cannot be parsed as an annotation table."""

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path

from toolchain.annotations.formats.workbook import read_sheets
from toolchain.annotations.reader import MAX_TABLE_BYTES
from toolchain.datasets.table_discovery import BINARY_SUFFIXES, STRUCTURED_SUFFIXES, RecordingIndex
from toolchain.errors import ToolchainError

_DELIMITER = re.compile(r"[,;|\t]")
_TIME_VALUE = re.compile(r"\d+(?:[.:]\d+)* ?(?:m?s)?")
_START_KEY = re.compile(r"start|onset|begin|[xt]_?min|time_value", re.I)
_METADATA_HEADING = re.compile(
    r"(?<![a-z])(?:lat|lon|lng|elev|alt|temp|file|year|month|day|date|hour|id\b|bit|gain|size|channel|fold)"
    r"|rate|^(?:time|sr|fs)$",
    re.I,
)
_MAX_SCANNED_LINES = 1000  # for time columns


@dataclass(frozen=True, kw_only=True)
class PossibleAnnotations:
    with_calls: frozenset[Path] = frozenset()  # recordings that cannot be taken as call-free
    with_timed_calls: frozenset[Path] = frozenset()  # recordings whose other annotations may be incomplete


def read_approximate_text(path: Path) -> str | None:
    """Return the text for keyword searches only, or None if the file is binary or over the size limit."""
    if path.suffix.lower() == ".xlsx":
        try:
            sheets = read_sheets(path, max_bytes=MAX_TABLE_BYTES)
            return "\n".join("\t".join(cells) for rows in sheets.values() for _, cells in rows)
        except ToolchainError:
            return None
    if path.suffix.lower() in BINARY_SUFFIXES or path.stat().st_size > MAX_TABLE_BYTES:
        return None
    return path.read_text(encoding="utf-8-sig", errors="replace").replace("\0", "")


def count_named_recordings(text: str, index: RecordingIndex) -> Counter[Path]:
    """Count the cells of `text` that name each recording. A bare number is a name only in a column of such names."""
    counts: Counter[Path] = Counter()
    for cell, count in Counter(re.split(r'[,;|\t\r\n"<>]+', text)).items():
        if not re.fullmatch(r"[\d.\s]*", cell):
            matches = index.get_matches(cell.strip()) or [p for word in cell.split() for p in index.get_file(word)]
            counts.update(dict.fromkeys(matches, count))
    if not counts:
        for column in zip_longest(*map(_split_cells, filter(str.strip, text.splitlines()[1:])), fillvalue=""):
            if 2 * sum(map(index.has_name, column)) > len(column):
                counts.update(path for cell in filter(index.has_name, column) for path in index.get_matches(cell))
    return counts


def find_possible_annotations(path: Path, index: RecordingIndex, labels: Collection[str]) -> PossibleAnnotations:
    """Search the name and the text of a skipped file for recordings, for `labels` and for times."""
    owners = frozenset(index.find_recordings_in_name(path))
    if (text := read_approximate_text(path)) is None:
        return PossibleAnnotations(with_calls=owners or frozenset(index.recordings), with_timed_calls=owners)
    counts = count_named_recordings(text, index)
    is_structured = path.suffix.lower() in STRUCTURED_SUFFIXES
    has_label = any(re.search(rf"(?<![^\W_]){re.escape(label)}(?![^\W_])", text, re.I) for label in labels)
    has_times = bool(_START_KEY.search(text)) if is_structured else _has_time_columns(text)
    is_manifest = len(counts) == len(index.recordings) == counts.total()  # one row for each recording
    if not has_label and not has_times and (is_manifest or is_structured):
        return PossibleAnnotations()
    named = owners.union(counts)
    is_annotation = has_times and (has_label or not (is_manifest or is_structured))
    return PossibleAnnotations(
        with_calls=named or frozenset(index.recordings if has_label and has_times else ()),
        with_timed_calls=named if is_annotation else frozenset(),
    )


def _split_cells(line: str) -> list[str]:
    return [cell.strip(' "') for cell in (_DELIMITER.split(line) if _DELIMITER.search(line) else line.split())]


def _has_time_columns(text: str) -> bool:
    """Return whether most rows have two numbers whose headings are not known metadata."""
    rows = [_split_cells(line) for line in text.split("\n", _MAX_SCANNED_LINES)[:_MAX_SCANNED_LINES] if line.strip()]
    header = rows.pop(0) if rows and not any(map(_TIME_VALUE.fullmatch, rows[0])) else []
    ignored = {index for index, heading in enumerate(header) if _METADATA_HEADING.search(heading)}
    time_counts = [
        sum(index not in ignored and bool(_TIME_VALUE.fullmatch(cell)) for index, cell in enumerate(row))
        for row in rows
    ]
    return 2 * sum(count > 1 for count in time_counts) > len(rows)
