"""Rejects tables in which a column with no role may distinguish recordings that `score` would pool."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import product

from toolchain.annotations.annotation import Annotation
from toolchain.annotations.headings import is_site_heading, normalize_heading
from toolchain.errors import ToolchainError
from toolchain.evaluation.recording_names import RecordingName
from toolchain.evaluation.table_alignment import RecordingAlignment
from toolchain.evaluation.table_set import TableSet

type RecordingRows = tuple[Sequence[Annotation], Sequence[Annotation]]  # reference and predicted
type CountMatches = Callable[[Sequence[RecordingRows]], object]


class PoolingCheck:
    """Checks the extra columns (see `Annotation.extra_cells`) of one recording at a time.

    `count_matches` matches each group of rows that it is given separately, and returns the total counts.
    """

    def __init__(
        self, truth: TableSet, predicted: TableSet, alignment: RecordingAlignment, count_matches: CountMatches
    ) -> None:
        self._sides, self._count_matches = (truth, predicted), count_matches
        has_files = all(recording.file for side in self._sides for recording in side.recordings if recording.first_row)
        self._paired_headings = [
            (first, second)
            for (first, first_values), (second, second_values) in product(
                truth.extra_values.items(), predicted.extra_values.items()
            )
            if _is_same_column(first, second, first_values & second_values, has_files=has_files)
        ]
        # A directory that is named after a class does not identify a recording.
        labels = {label.casefold() for side in self._sides for label in side.labels}
        self._directories: list[dict[RecordingName, set[str]]] = [
            {name: set(recording.name[:-1]) - labels for name, recording in zip(names, side.recordings, strict=True)}
            for names, side in zip(alignment.names, self._sides, strict=True)
        ]
        self._all_directories = [set[str]().union(*by_name.values()) for by_name in self._directories]
        self._unnamed = [
            {name for name, recording in zip(names, side.recordings, strict=True) if not recording.file}
            for names, side in zip(alignment.names, self._sides, strict=True)
        ]
        self._stems = [side.get_stems() for side in self._sides]

    def check_recording(self, name: RecordingName, rows: RecordingRows) -> None:
        """Raise ToolchainError if the rows that were assigned to `name` may belong to several recordings."""
        if not any(side.extra_values for side in self._sides):
            return
        values = [_collect_extra_values(side_rows) for side_rows in rows]
        for side in range(2):
            for heading in sorted(values[side].keys() - {pair[side] for pair in self._paired_headings}):
                if self._has_several_recordings(name, side, heading, values[side][heading]):
                    raise self._create_error(side, heading)
        for headings in self._paired_headings:
            if headings[0] not in values[0] or headings[1] not in values[1]:
                continue
            groups: dict[str, tuple[list[Annotation], list[Annotation]]] = defaultdict(lambda: ([], []))
            for side, heading in enumerate(headings):
                for row in rows[side]:
                    groups[(row.extra_cells or {}).get(heading, "")][side].append(row)
            if len(groups) > 1 and self._count_matches(list(groups.values())) != self._count_matches([rows]):
                raise self._create_error(0, headings[0])

    def _has_several_recordings(self, name: RecordingName, side: int, heading: str, values: set[str]) -> bool:
        """Check the `values` of a column that only one side has against the other side's paths."""
        other, all_values = 1 - side, self._sides[side].extra_values[heading]
        if (directories := self._directories[other].get(name, set()) & all_values) and not values <= directories:
            return True
        return len(values) > 1 and (
            is_site_heading(heading)
            or not values.isdisjoint(self._all_directories[other])
            or (name in self._unnamed[side] and not values.isdisjoint(self._stems[other]))
        )

    def _create_error(self, side: int, heading: str) -> ToolchainError:
        return ToolchainError(
            f"{self._sides[side].path}: the column {heading!r} may name recordings, which would be pooled. If it names "
            "them, pass it to --file-column. If it names the site of each file, rename it to dataset. If it does "
            "neither, pass it to --ignore-column."
        )


def _is_same_column(first: str, second: str, shared_values: set[str], *, has_files: bool) -> bool:
    """Return whether two headings, one from each side, give the same attribute."""
    are_sites = is_site_heading(first) and is_site_heading(second)
    if normalize_heading(first) == normalize_heading(second):
        return bool(shared_values) or are_sites or not has_files
    return any(are_sites or not has_files or not value.isdigit() for value in shared_values)


def _collect_extra_values(rows: Sequence[Annotation]) -> dict[str, set[str]]:
    values = defaultdict(set)
    for row in rows:
        for heading, value in (row.extra_cells or {}).items():
            values[heading].add(value)
    return values
