"""Converts the rows of a table into annotations."""

import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import PureWindowsPath

from toolchain.annotations.annotation import Annotation
from toolchain.annotations.cell_values import Presence, is_absence_label, is_missing, is_unknown_label
from toolchain.annotations.columns import Columns
from toolchain.annotations.csv_escaping import parse_label, unescape_formula
from toolchain.annotations.decimal_parsing import infer_decimal_mark, parse_duration, parse_number
from toolchain.annotations.formats import biodcase
from toolchain.annotations.formats.delimited import Row, has_digit
from toolchain.annotations.table_profile import is_audio_name
from toolchain.errors import ToolchainError

_CHANNEL_NAMES = {"l": 1, "left": 1, "r": 2, "right": 2}
_OPTIONAL_NUMBERS = ("low", "high", "score")


class RowParser:
    """Parses one table. `source` names it in errors, and `body` is iterated several times."""

    def __init__(
        self, source: str, body: Iterable[Row], columns: Columns, *, table_name: str, default_mark: str | None
    ) -> None:
        self._source, self._body, self._columns, self._table_name = source, body, columns, table_name
        self._roles = columns.roles
        self._time_indices = [column.index for column in columns.times.values()]
        indices = self._time_indices + [self._roles[r] for r in ("file offset", *_OPTIONAL_NUMBERS) if r in self._roles]
        self._decimal_mark = infer_decimal_mark(
            (cells[index] for _, cells in body for index in indices), default=default_mark
        )
        self._has_checked_hours = False
        self.synonyms: dict[str, list[str]] = {}  # other names of each label, filled during iteration

    def __iter__(self) -> Iterator[Annotation]:
        if "selection" in self._roles:
            return iter(self._merge_selections())
        return (annotation for line, cells in self._body for annotation in self._parse_row(line, cells))

    def _merge_selections(self) -> Iterable[Annotation]:
        """Raven repeats a selection for each view and channel. Concatenated tables reuse selection numbers."""
        selections: dict[object, Annotation] = {}
        files = set()
        for line, cells in self._body:
            number = cells[self._roles["selection"]]
            for row in self._parse_row(line, cells):
                key = (number or line, row.file, row.label, row.start_s)
                if (first := selections.setdefault(key, row)).channel != row.channel:
                    selections[key] = replace(first, channel=None)
                if number:
                    files.add(row.file)
            if len(files) > 1 and "file offset" not in self._roles:
                raise ToolchainError(
                    f"{self._source} spans several files, but gives no offsets within them. "
                    "In Raven, add the measurement File Offset (s) and save it again."
                )
        return selections.values()

    def _parse_row(self, line: int, cells: list[str]) -> list[Annotation]:
        roles, is_clock_timed = self._roles, not self._columns.times
        if not (labels := self._parse_labels(cells)):
            return []
        try:
            file = self._parse_file(cells) if is_clock_timed or "file" in roles else None
            start_s, end_s = self._parse_interval(cells, file)
            low_hz = self._parse_optional_number(cells, "low") if "low" in roles else None
            high_hz = self._parse_optional_number(cells, "high") if "high" in roles else None
            score = self._parse_optional_number(cells, "score") if "score" in roles else None
        except ValueError as error:
            if self._is_placeholder(cells, labels):
                return []
            raise ToolchainError(f"{self._source}, line {line}: {error}.") from error
        dataset = (unescape_formula(cells[roles["dataset"]]) or None) if "dataset" in roles else None
        channel = self._parse_channel(cells[roles["channel"]]) if "channel" in roles else None
        extra = {heading: cells[i].casefold() for i, heading in self._columns.extra.items() if cells[i]} or None
        return [
            Annotation(file, label, start_s, end_s, low_hz, high_hz, score, dataset, is_clock_timed, channel, extra)
            for label in (map(biodcase.get_merged_label, labels) if is_clock_timed else labels)
        ]

    def _parse_labels(self, cells: list[str]) -> list[str]:
        """Return a label for each annotation in the row: none for an absence, and "" for a sound of unknown class."""
        columns = self._columns.labels
        if not columns.presence:
            return self._parse_label_cell(cells)
        presence = {index: by_cell.get(cells[index], Presence.PRESENT) for index, by_cell in columns.presence.items()}
        flags = {presence[index] for index in columns.flags}
        if Presence.ABSENT in flags:
            return []
        if Presence.UNKNOWN in flags:
            return [""]
        if not columns.one_hot:
            return self._parse_label_cell(cells)
        labels = [label for index, label in columns.one_hot.items() if presence[index] == Presence.PRESENT]
        filled = [presence[index] for index in columns.one_hot if cells[index]]
        return [*labels, ""] if Presence.UNKNOWN in filled or not filled else labels

    def _parse_label_cell(self, cells: list[str]) -> list[str]:
        columns = self._columns.labels
        if columns.index is None:
            return [columns.default_label]
        label = parse_label(cells[columns.index])
        if columns.synonyms and label not in self.synonyms:
            names = [parse_label(cells[index]) for index in columns.synonyms if not is_missing(cells[index])]
            if not is_missing(label):
                self.synonyms[label] = names
            elif names:
                label = names[0]
        return [] if is_absence_label(label) else ["" if is_unknown_label(label) else label]

    def _is_placeholder(self, cells: list[str], labels: list[str]) -> bool:
        """Return whether the row only lists a recording, with no time and no label, as in DCASE's strong labels."""
        indices = self._time_indices or [self._roles["clock start"], self._roles["clock end"]]
        if "file" not in self._roles or (any(labels) and not self._columns.labels.default_label):
            return False
        file = cells[self._roles["file"]]  # holds the whole row, if that has another delimiter
        is_file_name = re.fullmatch(r"[^,;|\t]+" if is_audio_name(file) else r"[^,;|\s]+", file)
        return bool(is_file_name) and all(is_missing(cells[index]) for index in indices)

    def _get_required_cell(self, cells: list[str], role: str) -> str:
        if role not in self._roles or not (cell := cells[self._roles[role]]):
            raise ValueError(f"the {role} is empty")
        return cell

    def _parse_file(self, cells: list[str]) -> str:
        file = unescape_formula(self._get_required_cell(cells, "file"))
        if self._columns.directories and "/" not in file and "\\" not in file:
            return "/".join([*(unescape_formula(cells[i]) for i in self._columns.directories if cells[i]), file])
        return file

    def _parse_channel(self, cell: str) -> int | None:
        if match := re.fullmatch(r"(\d{1,4})([.,]0*)?", cell):
            return int(match[1]) + 1 - self._columns.first_channel or None
        return _CHANNEL_NAMES.get(cell.lower())

    def _parse_interval(self, cells: list[str], file: str | None) -> tuple[float, float]:
        if not (times := self._columns.times):
            start, end = (self._parse_clock_time(cells, role, file) for role in ("clock start", "clock end"))
        else:
            start = self._parse_time(cells, "start", file)
            if "end" in times:
                end = self._parse_time(cells, "end", file)
            else:
                end = round(start + self._parse_time(cells, "duration", file), 9)
            if "file offset" in self._roles:
                offset = self._parse_number(self._get_required_cell(cells, "file offset"), "file offset")
                start, end = offset, round(offset + end - start, 9)
        if not 0 <= start <= end:
            raise ValueError(f"{start:g} s to {end:g} s is not a valid interval: 0 <= start <= end must hold")
        return start, end

    def _parse_clock_time(self, cells: list[str], role: str, file: str | None) -> float:
        cell = self._get_required_cell(cells, role)
        try:
            return biodcase.parse_offset_s(biodcase.parse_start_time(file or "") or biodcase.EPOCH, cell)
        except ValueError as error:
            raise ValueError(f"the {role}, {cell!r}, {error}") from error

    def _parse_time(self, cells: list[str], role: str, file: str | None) -> float:
        column = self._columns.times[role]
        if not (cell := cells[column.index]):
            raise ValueError(f"the {role} is empty")
        if ":" not in cell and (unit_s := column.unit_s):
            value = self._parse_number(cell, role)
            return value if unit_s == 1 else round(value * unit_s, 9)
        try:
            seconds = parse_duration(cell)
            if seconds >= 3600 and cell.count(":") == 2:
                self._check_hours(seconds if role == "start" else 0, file or self._table_name)
        except ValueError as error:
            raise ValueError(f"the {role}, {cell!r}, {error}") from error
        return seconds

    def _check_hours(self, start_s: float, file: str) -> None:
        """Reject an h:mm:ss time of an hour or more that may be a time of day, or a reformatted m:ss."""
        if start := biodcase.parse_start_time(file):
            time_of_day_s = 3600 * start.hour + 60 * start.minute + start.second
            if 3600 <= time_of_day_s <= start_s:
                name = PureWindowsPath(file).name
                raise ValueError(f"could be a time of day or an offset into {name}. Give the offset in seconds")
        if not self._has_checked_hours:
            cells = (cells[index] for _, cells in self._body for index in self._time_indices)
            if all(cell.endswith(":00") for cell in cells if cell.count(":") == 2):
                raise ValueError("could be m:ss that a spreadsheet changed to h:mm:00. Give the times in seconds")
            self._has_checked_hours = True

    def _parse_optional_number(self, cells: list[str], role: str) -> float | None:
        cell = cells[self._roles[role]]
        return self._parse_number(cell, role) if has_digit(cell) else None  # R's NA, or a confidence of "high"

    def _parse_number(self, cell: str, role: str) -> float:
        if self._decimal_mark == ".":
            try:  # fast path: no thousands separator
                if math.isfinite(value := float(cell)):
                    return value
            except ValueError:
                pass
        try:
            return parse_number(cell, self._decimal_mark)
        except ValueError as error:
            raise ValueError(f"the {role}, {cell!r}, {error}") from error
