"""Loads one argument of `score`, a table or a directory of tables, and determines the recording of each row."""

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path, PureWindowsPath

from toolchain.annotations.annotation import Annotation
from toolchain.annotations.columns import ColumnOptions
from toolchain.annotations.reader import TABLE_SUFFIXES, NotATableError, TableReader
from toolchain.annotations.table_names import get_recording_stems
from toolchain.annotations.table_profile import MAX_DISTINCT_VALUES
from toolchain.errors import ToolchainError, escape_surrogates
from toolchain.evaluation.recording_names import RecordingName, parse_name

_BIRDNET_SETTINGS_SUFFIX = "params.csv"


@dataclass
class TableRecording:
    """A recording as one table refers to it."""

    table: Path
    first_row: Annotation | None  # None for a table with no rows
    name: RecordingName = ()

    @property
    def file(self) -> str | None:
        return self.first_row.path if self.first_row else None

    @property
    def dataset(self) -> str:
        if self.first_row and self.file:
            return self.first_row.dataset or PureWindowsPath(self.file).parent.name
        return escape_surrogates(self.table.parent.name) if len(self.name) > 1 else ""


@dataclass
class TableSet:
    """The tables at `path`. The fields after `encoding` are set by `read_rows`."""

    path: Path
    options: ColumnOptions
    encoding: str | None
    readers: list[TableReader] = field(default_factory=list)
    recordings: list[TableRecording] = field(default_factory=list)
    labels: set[str] = field(default_factory=set)
    extra_values: dict[str, set[str]] = field(default_factory=dict)  # of `Annotation.extra_cells`, by heading
    skipped: dict[Path, NotATableError] = field(default_factory=dict)

    def read_rows(self) -> Iterator[tuple[int, Annotation]]:
        """Yield each annotation with the index of its recording in `recordings`."""
        is_directory = self.path.is_dir()
        for table in _find_tables(self.path) if is_directory else [self.path]:
            reader, indices = TableReader(table, self.options, self.encoding), dict[object, int]()
            try:
                for row in reader:
                    index = indices.setdefault((row.dataset, row.file), len(self.recordings))
                    if index == len(self.recordings):
                        self.recordings.append(TableRecording(table, row))
                    self.labels.add(row.label)
                    if row.extra_cells:
                        self._add_extra_values(row.extra_cells)
                    yield index, row
            except NotATableError as error:
                if not is_directory or table.suffix.lower() != ".txt":
                    raise
                self.skipped[table] = error
                continue
            self.readers.append(reader)
            if is_directory and not indices:
                self.recordings.append(TableRecording(table, None))
        self.labels.discard("")
        if not self.readers:
            raise ToolchainError(f"{self.path} contains no annotation table ({', '.join(TABLE_SUFFIXES)}).")
        self._assign_names()

    def _add_extra_values(self, cells: dict[str, str]) -> None:
        for heading, value in cells.items():
            if len(values := self.extra_values.setdefault(heading, set())) < MAX_DISTINCT_VALUES:
                values.add(value)

    def _assign_names(self) -> None:
        for recording in self.recordings:
            recording.name = parse_name(recording.file or "")
        if not self.path.is_dir():
            return
        # Equal bare names in the tables of different subdirectories are different recordings.
        directory_counts = Counter(
            name for name, _ in {(recording.name, recording.table.parent) for recording in self.recordings}
        )
        for recording in self.recordings:
            if not recording.name or (len(recording.name) == 1 and directory_counts[recording.name] > 1):
                directories = parse_name(str(recording.table.parent.relative_to(self.path)))
                recording.name = (*directories, *(recording.name or _parse_stems(recording.table)[:1]))

    def get_stems(self) -> set[str]:
        return {recording.name[-1] for recording in self.recordings if recording.name}

    def resolve_table_names(self, other_stems: Collection[str]) -> None:
        """Set the recording name of each table with no file column, if the table's name is among `other_stems`."""
        for table, error in self.skipped.items():
            if any(stem in other_stems for stem in _parse_stems(table)):
                raise error
        for recording in self.recordings:
            if not recording.file and (
                stem := next((s for s in _parse_stems(recording.table) if s in other_stems), None)
            ):
                recording.name = (*recording.name[:-1], stem)

    @property
    def is_per_recording(self) -> bool:
        """Whether every table is named after the one recording that it describes."""
        if not self.path.is_dir() and any(recording.file for recording in self.recordings):
            return False
        return bool(self.recordings) and all(
            recording.name and recording.name[-1] in _parse_stems(recording.table) for recording in self.recordings
        )


def _parse_stems(table: Path) -> list[str]:
    return [name[-1] for name in map(parse_name, get_recording_stems(table.name)) if name]


def _find_tables(directory: Path) -> list[Path]:
    return sorted(
        path
        for path in directory.rglob("*")
        if path.suffix.lower() in TABLE_SUFFIXES
        and not path.name.endswith(_BIRDNET_SETTINGS_SUFFIX)
        and not any(part.startswith((".", "~$")) for part in path.relative_to(directory).parts)
        and path.is_file()
    )
