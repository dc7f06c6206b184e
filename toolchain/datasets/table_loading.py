"""Reads the annotation tables of a data directory, and skips files that are something else."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from toolchain.annotations.annotation import Annotation
from toolchain.annotations.columns import ColumnOptions
from toolchain.annotations.headings import LABEL_KEYS, OTHER_FILE_KEY, ROLE_KEYS, normalize_heading
from toolchain.annotations.reader import MAX_TABLE_BYTES, TABLE_SUFFIXES, NotATableError, TableReader
from toolchain.datasets.skipped_tables import count_named_recordings, read_approximate_text
from toolchain.datasets.table_discovery import RecordingIndex, find_table_paths
from toolchain.errors import ToolchainError
from toolchain.file_types import AUDIO_SUFFIXES


@dataclass(frozen=True)
class SkippedFile:
    path: Path
    index: RecordingIndex  # of the recordings beside and below it
    reason: str


@dataclass(frozen=True)
class Table:
    path: Path
    index: RecordingIndex  # of the recordings beside and below it
    rows: list[Annotation]
    heading_keys: frozenset[str]
    same_stem_recording: Path | None

    @property
    def is_scored(self) -> bool:
        """Whether it may be a detector's output. An annotator's confidence is usually an integer grade."""
        scores = [row.score for row in self.rows if row.score is not None]
        return len(scores) == len(self.rows) and (any(score % 1 for score in scores) or self._has_birdnet_name)

    @property
    def has_detect_name(self) -> bool:
        """Whether it is named as `detect --format audacity` names its tables: a.wav.txt."""
        return self.path.suffix == ".txt" and Path(self.path.stem).suffix.lower() in AUDIO_SUFFIXES

    @property
    def has_detector_format(self) -> bool:
        """Whether its name or headings are those that `detect` or BirdNET writes."""
        has_headings = "score" in self.heading_keys or {"commonname", "confidence"} <= self.heading_keys
        return has_headings or self.has_detect_name or self._has_birdnet_name

    @property
    def _has_birdnet_name(self) -> bool:
        return ".birdnet." in self.path.name.lower()

    @property
    def is_above_class_directories(self) -> bool:
        """Whether two or more directories of its recordings are named after its labels."""
        labels = {row.label.casefold() for row in self.rows}
        if self.same_stem_recording or len(labels) < 2:
            return False
        return len(labels & {part.casefold() for path in self.index.recordings for part in path.parts[:-1]}) > 1

    def assign_rows(self, *, is_strict: bool = True) -> dict[Path, list[Annotation]]:
        """Return the rows by recording. Unless `is_strict`, rows that match no single recording are dropped."""
        rows_by_name: dict[str | None, list[Annotation]] = defaultdict(list)
        for row in self.rows:
            rows_by_name[row.path].append(row)
        assigned: dict[Path, list[Annotation]] = defaultdict(list)
        for name, rows in rows_by_name.items():
            with suppress(*(() if is_strict else (ToolchainError,))):
                recording = self._resolve_recording(name)
                rows[0].check_start_time_known()
                assigned[recording] += rows
        if self.same_stem_recording:
            assigned.setdefault(self.same_stem_recording, [])
        return assigned

    def _resolve_recording(self, name: str | None) -> Path:
        recordings = self.index.recordings
        if name is not None:
            return self.index.resolve_name(self.path, name)
        if self.same_stem_recording is None and len(recordings) > 1:
            raise ToolchainError(
                f"{self.path} does not say which recording it describes. Name it after one, as "
                f"{recordings[0].stem}{self.path.suffix}, or move it if its recording is absent."
            )
        return self.same_stem_recording or recordings[0]


def load_tables(
    recordings_by_directory: Mapping[Path, list[Path]],
    *,
    label_column: str | None,
    encoding: str | None,
    has_classes: bool,
) -> tuple[list[Table], list[SkippedFile]]:
    """Read the candidate tables of each directory. `has_classes` says that directory names are already labels."""
    options = ColumnOptions(label_columns=[label_column] if label_column else [], is_label_column_required=True)
    tables, skipped = [], []
    for directory, recordings in recordings_by_directory.items():
        paths = sorted(find_table_paths(directory, recordings_by_directory))
        index = RecordingIndex(recordings if paths else [])
        for path in paths:
            if path.suffix.lower() in TABLE_SUFFIXES:
                result = _load_table(TableReader(path, options, encoding), index, has_classes=has_classes)
            else:
                result = SkippedFile(
                    path, index, f"{path} is not in a supported table format. Save it as .csv or .xlsx."
                )
            if isinstance(result, Table):
                tables.append(result)
            else:
                skipped.append(result)
    return tables, skipped


def _load_table(reader: TableReader, index: RecordingIndex, *, has_classes: bool) -> Table | SkippedFile:
    path, same_stem_recording = reader.path, index.find_same_stem_recording(reader.path)
    try:
        rows = list(reader)
    except ToolchainError as error:
        if same_stem_recording or path.stat().st_size > MAX_TABLE_BYTES:
            raise
        if isinstance(error, NotATableError) or _is_unparsed_metadata(reader, index, has_classes=has_classes):
            return SkippedFile(path, index, str(error))
        raise
    table = Table(path, index, rows, frozenset(map(normalize_heading, reader.headings)), same_stem_recording)
    if same_stem_recording or not rows or len(index.recordings) == 1:
        return table
    if not any(row.path for row in rows):
        if has_classes or reader.guessed_label_heading:
            return SkippedFile(path, index, f"{path} names no recording. If it has annotations, add a file column.")
    elif reader.guessed_label_heading:
        counts = Counter({file: len(members) for file, members in table.assign_rows(is_strict=False).items()})
        if _is_clip_list(counts, index.recordings, has_classes=has_classes):
            advice = "If it has annotations, name its label column with --label-column."
            return SkippedFile(path, index, f"{path} lists the clips of class directories. {advice}")
    return table


def _has_label_heading(reader: TableReader) -> bool:
    label_keys = {"label", *LABEL_KEYS, *map(normalize_heading, reader.options.label_columns)}
    return not label_keys.isdisjoint(map(normalize_heading, reader.headings))


def _is_clip_list(row_counts: Counter[Path], recordings: Sequence[Path], *, has_classes: bool) -> bool:
    """Return whether a table has one row for each file that it lists, and those files are in class directories."""
    if not row_counts or row_counts.total() > len(row_counts):
        return False
    return has_classes or (len(row_counts) == len(recordings) and len({path.parent for path in recordings}) > 1)


def _is_unparsed_metadata(reader: TableReader, index: RecordingIndex, *, has_classes: bool) -> bool:
    """Return whether a file that failed to parse is metadata, and not an annotation table with an error."""
    text = read_approximate_text(reader.path) or ""
    counts = count_named_recordings(text, index)
    has_file_heading = any(
        key in ROLE_KEYS["file"] or OTHER_FILE_KEY.fullmatch(key) for key in map(normalize_heading, reader.headings)
    )
    if not counts and not has_file_heading and not any(suffix in text.lower() for suffix in AUDIO_SUFFIXES):
        return has_classes or not _has_label_heading(reader)
    is_unlabeled = bool(reader.headings) and not _has_label_heading(reader)
    return is_unlabeled and _is_clip_list(counts, index.recordings, has_classes=has_classes)
