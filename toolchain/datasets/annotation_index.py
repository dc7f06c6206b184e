"""Assigns the rows of a data directory's annotation tables to recordings, and decides which labels they cover."""

import unicodedata
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations
from pathlib import Path

from toolchain.annotations.annotation import Annotation, drop_duplicates
from toolchain.datasets.skipped_tables import find_possible_annotations
from toolchain.datasets.table_discovery import COVERS_FILE, STRUCTURED_SUFFIXES, RecordingIndex
from toolchain.datasets.table_loading import SkippedFile, Table, load_tables
from toolchain.errors import ToolchainError

_MAX_SKIP_NOTES = 10

type _RowsByRecording = dict[Path, list[Annotation]]


@dataclass
class AnnotationIndex:
    annotations: _RowsByRecording = field(default_factory=dict)  # of each recording that has a table
    covered_labels: dict[Path, set[str]] = field(default_factory=lambda: defaultdict(set))
    unannotated: set[Path] = field(default_factory=set)  # no table of their own, beside recordings that have one
    unlisted: set[Path] = field(default_factory=set)  # call-free only because a directory's table has no row for them
    excluded: dict[Path, Path] = field(default_factory=dict)  # recording: the skipped table that may annotate it
    notes: list[str] = field(default_factory=list)


def build_annotation_index(
    root: Path, files: Sequence[Path], *, label_column: str | None, encoding: str | None, backgrounds: Collection[str]
) -> AnnotationIndex:
    """Read the tables below `root`, and assign their rows to `files`.

    `backgrounds` are the names of background directories. If there is one, directory names are already labels.
    """
    recordings_by_directory = _index_directories(root, files)
    tables, skipped = load_tables(
        recordings_by_directory, label_column=label_column, encoding=encoding, has_classes=bool(backgrounds)
    )
    result = AnnotationIndex()
    has_detect_output = _has_audacity_detections(tables, backgrounds)
    detections = {table.path for table in tables if table.is_scored or (has_detect_output and table.has_detect_name)}
    _add_tables(result, [table for table in tables if table.path not in detections])
    _add_detections(result, [table for table in tables if table.path in detections], has_classes=bool(backgrounds))
    result.unannotated -= result.annotations.keys()
    for directory, recordings in recordings_by_directory.items():
        if (directory / COVERS_FILE).is_file():
            declared = _read_covered_labels(directory / COVERS_FILE, encoding)
            for path in recordings:
                result.covered_labels[path] |= declared
    _exclude_possibly_annotated(result, skipped, tables)
    _drop_duplicate_rows(result)
    if unused := [path for path in result.annotations if not result.covered_labels[path]]:
        result.notes.append(
            f"{len(unused)} recording(s), such as {min(unused)}, count for no label, since their directory's tables "
            f"name none. To use them as background, list the labels that are absent in a {COVERS_FILE} there."
        )
    return result


def _index_directories(root: Path, files: Sequence[Path]) -> dict[Path, list[Path]]:
    """Return the recordings in and below each directory, outermost directory first."""
    by_parts: dict[tuple[str, ...], list[Path]] = defaultdict(list)
    root_depth = len(root.parts)
    for path in files:
        parts = path.parts
        for depth in range(root_depth, len(parts)):
            by_parts[parts[:depth]].append(path)
    return {Path(*parts): paths for parts, paths in by_parts.items()}


def _read_covered_labels(path: Path, encoding: str | None) -> set[str]:
    try:
        text = path.read_text(encoding=encoding or "utf-8")
    except UnicodeError as error:
        raise ToolchainError(
            f"{path} is not {encoding or 'UTF-8'} text. Save it as UTF-8, or name its encoding with --encoding."
        ) from error
    return {line.strip() for line in unicodedata.normalize("NFC", text.removeprefix("\ufeff")).splitlines()} - {""}


def _has_audacity_detections(tables: Sequence[Table], backgrounds: Collection[str]) -> bool:
    """Return whether tables named like a.wav.txt, which have no scores, appear to be the output of `detect`.

    They do if one describes a recording that already has a label, from another table or a background directory.
    """
    recordings = {table.same_stem_recording for table in tables if table.has_detect_name}
    others = (table for table in tables if recordings and not table.has_detect_name and not table.is_scored)
    return any(not recordings.isdisjoint(table.assign_rows(is_strict=False)) for table in others) or any(
        table.rows and table.has_detect_name and (path := table.same_stem_recording) and path.parent.name in backgrounds
        for table in tables
    )


def _add_tables(result: AnnotationIndex, tables: Sequence[Table]) -> None:
    if unlabeled := [table.path for table in tables for row in table.rows if not row.label]:
        result.notes.append(
            f"{len(unlabeled)} row(s) with no label, such as in {unlabeled[0]}, count as neither call nor background."
        )
    by_directory: dict[RecordingIndex, list[Table]] = defaultdict(list)
    for table in tables:
        by_directory[table.index].append(table)
    assigned = {table.path: table.assign_rows() for table in tables}
    for members in by_directory.values():
        _add_directory(result, members, assigned)
    _report_overlapping_tables(result, assigned)


def _add_directory(result: AnnotationIndex, tables: Sequence[Table], assigned: dict[Path, _RowsByRecording]) -> None:
    recordings = tables[0].index.recordings
    listed: set[Path] = set()
    implied: set[Path] = set()
    labels = {row.label for table in tables for row in table.rows} - {""}
    for table in tables:
        has_no_owner = table.same_stem_recording is None and any(row.path is None for row in table.rows)
        if has_no_owner and len(recordings) == 1 and any(other.same_stem_recording for other in tables):
            raise ToolchainError(
                f"{table.path} names no recording, and {recordings[0]} has a table of its own. Add a column named "
                "file, or move the table if its recording is absent."
            )
        for recording, rows in assigned[table.path].items():
            result.annotations.setdefault(recording, []).extend(rows)
        listed.update(assigned[table.path])
        if table.same_stem_recording:
            continue
        if table.rows and all(row.dataset for row in table.rows):  # one table per site, which covers no other site
            sites = {recording.parent for recording in assigned[table.path]}
            implied.update(recording for recording in recordings if recording.parent in sites)
        elif table.rows or (not labels and table.path.suffix.lower() != ".txt"):
            implied.update(recordings)
    result.unlisted = (result.unlisted | (implied - result.annotations.keys())) - listed
    for recording in listed | implied:
        result.annotations.setdefault(recording, [])
        result.covered_labels[recording] |= labels
    if listed or implied:
        result.unannotated.update(recordings)


def _has_overlap(row: Annotation, others: Sequence[Annotation]) -> bool:
    label = row.label.casefold()
    return any(row.start_s < o.end_s and o.start_s < row.end_s and o.label.casefold() == label for o in others)


def _report_overlapping_tables(result: AnnotationIndex, assigned: dict[Path, _RowsByRecording]) -> None:
    """Add a note if two tables mark one call with different times, since it then counts as two calls."""
    tables_by_recording = defaultdict(list)
    for table, rows_by_recording in assigned.items():
        for recording in rows_by_recording:
            tables_by_recording[recording].append(table)
    for recording, tables in tables_by_recording.items():
        for first, second in combinations(tables, 2):
            others = assigned[first][recording]
            spans = {(row.start_s, row.end_s) for row in others}
            if any((r.start_s, r.end_s) not in spans and _has_overlap(r, others) for r in assigned[second][recording]):
                result.notes.append(
                    f"Several tables annotate the same calls with different times, such as {first} and {second} in "
                    f"{recording.name}. Each row counts as a call. Keep one table, or merge them."
                )
                return


def _add_detections(result: AnnotationIndex, tables: Sequence[Table], *, has_classes: bool) -> None:
    """Use a table that may be a detector's output only where no other source of labels exists.

    A model evaluated against its own output would look perfect.
    """
    used: list[Table] = []
    skipped: list[Table] = []
    for table in tables:
        scope = [table.same_stem_recording] if table.same_stem_recording else table.index.recordings
        has_other_labels = has_classes or not result.unannotated.isdisjoint(scope) or table.is_above_class_directories
        (skipped if has_other_labels else used).append(table)
    _add_tables(result, used)
    if used:
        result.notes.append(
            f"{len(used)} table(s) look like a detector's output, such as {used[0].path}, and are taken as the truth. "
            "Unless their rows were checked, the metrics show only agreement with that detector."
        )
    if skipped:
        result.notes.append(
            f"{len(skipped)} table(s) look like a detector's output, such as {skipped[0].path}, and are skipped in "
            "favor of the data's other labels. To use one, delete its scores, or rename a.wav.txt to a.txt."
        )
        _mask_skipped_rows(result, skipped)


def _mask_skipped_rows(result: AnnotationIndex, tables: Sequence[Table]) -> None:
    """Add the tables' rows as unlabeled annotations, so that they are not background. Exclude unlisted recordings.

    Tables in a detector's format that repeat annotated calls are that detector's pass over the same audio. Masking
    their rows would hide its false positives, so they are only reported.
    """
    new_rows: list[tuple[Table, Path, Annotation]] = []
    has_detector_pass = False
    for table in tables:
        for path, rows in table.assign_rows(is_strict=False).items():
            if rows and path in result.unlisted:
                result.excluded[path] = table.path
                continue
            labels = {label.casefold() for label in result.covered_labels.get(path, ())}
            for row in (row for row in rows if labels and (not row.label or row.label.casefold() in labels)):
                if _has_overlap(row, result.annotations[path]):
                    has_detector_pass |= table.has_detector_format
                else:
                    new_rows.append((table, path, row))
    masked = [(path, row) for table, path, row in new_rows if not (has_detector_pass and table.has_detector_format)]
    for path, row in masked:
        result.annotations[path].append(replace(row, label=""))
    if masked:
        result.notes.append(
            f"{len(masked)} row(s) of the skipped tables count as neither call nor background. If a detector wrote "
            "them, move its tables out of the data directory, since they hide its false positives."
        )
    if ignored_count := len(new_rows) - len(masked):
        result.notes.append(
            f"{ignored_count} row(s) of the skipped tables match no annotation, and are taken as the detector's false "
            "positives. If they are calls, add them to the annotations."
        )


def _exclude_possibly_annotated(
    result: AnnotationIndex, skipped: Sequence[SkippedFile], tables: Sequence[Table]
) -> None:
    """Exclude the recordings whose calls may be listed only in a skipped file, and report the skipped files."""
    labels = set[str]().union(*result.covered_labels.values())
    table_stems = {table.path.stem for table in tables}
    notes = []
    for file in skipped:
        excluded: set[Path] = set()
        if result.annotations:
            possible = find_possible_annotations(file.path, file.index, labels)
            # labels.csv beside labels.ods is its export, so it has the same rows.
            is_exported = file.path.stem in table_stems
            excluded = {path for path in possible.with_calls if path in result.unlisted}
            excluded |= set() if is_exported else {p for p in possible.with_timed_calls if p in result.annotations}
            result.excluded |= dict.fromkeys(excluded, file.path)
        if excluded or file.path.suffix.lower() not in STRUCTURED_SUFFIXES:  # those are usually metadata
            notes.append(f"Skipped: {file.reason}")
    if len(notes) > _MAX_SKIP_NOTES:
        notes[_MAX_SKIP_NOTES:] = [f"Skipped {len(notes) - _MAX_SKIP_NOTES} more file(s) that are not tables."]
    result.notes[:0] = notes


def _drop_duplicate_rows(result: AnnotationIndex) -> None:
    """One event matches only one call, so each duplicate, as from a copied table, would be a false negative."""
    duplicate_count = 0
    for path, rows in result.annotations.items():
        result.annotations[path] = drop_duplicates(rows)
        duplicate_count += len(rows) - len(result.annotations[path])
    if duplicate_count:
        result.notes.append(f"{duplicate_count} row(s) repeat another row, and count once.")
