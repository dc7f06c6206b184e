"""Summarizes the headings and values of a table, from which column roles are inferred."""

from collections.abc import Collection, Iterable
from itertools import islice

from toolchain.annotations.formats.delimited import Row
from toolchain.annotations.headings import normalize_heading
from toolchain.file_types import AUDIO_SUFFIXES

MAX_DISTINCT_VALUES = 1000  # kept for each column
_SAMPLE_ROW_COUNT = 100
_SUFFIX_TUPLE = tuple(AUDIO_SUFFIXES)


def is_audio_name(cell: str) -> bool:
    """Return whether a cell ends with an audio suffix."""
    return cell.lower().endswith(_SUFFIX_TUPLE)


class TableProfile:
    """`source` names the table in errors. `body` is iterated several times; its rows are as wide as `header`."""

    def __init__(self, source: str, header: list[str], body: Iterable[Row], ignored_headings: Iterable[str]) -> None:
        self.source, self.header, self.body = source, header, body
        ignored_keys = set(map(normalize_heading, ignored_headings))
        self.keys = ["ignored" if key in ignored_keys else key for key in map(normalize_heading, header)]
        self.sample = [cells for _, cells in islice(body, _SAMPLE_ROW_COUNT)]
        self.audio_columns = [index for index in range(len(header)) if self._has_audio_names(index)]
        self._distinct_values: dict[int, set[str]] = {}

    def get_sample_values(self, index: int) -> list[str]:
        """Return the non-empty cells of a column in the first rows."""
        return [cells[index] for cells in self.sample if cells[index]]

    def is_mostly_filled(self, index: int) -> bool:
        return 2 * len(self.get_sample_values(index)) >= len(self.sample)

    def collect_values(self, indices: Collection[int]) -> dict[int, set[str]]:
        """Return the distinct non-empty cells of each column. Columns that are not cached take one pass in total."""
        if pending := {index: set[str]() for index in indices if index not in self._distinct_values}:
            for _, cells in self.body:
                for index, values in pending.items():
                    if cells[index] and len(values) < MAX_DISTINCT_VALUES:
                        values.add(cells[index])
            self._distinct_values |= pending
        return {index: self._distinct_values[index] for index in indices}

    def format_headings(self, indices: Iterable[int], conjunction: str = "or") -> str:
        return f" {conjunction} ".join(repr(self.header[index]) for index in indices)

    def _has_audio_names(self, index: int) -> bool:
        values = self.get_sample_values(index)
        return 2 * sum(map(is_audio_name, values)) > len(values)
