"""Scores a table of detections against a table of reference annotations."""

import sqlite3
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import chain, compress, groupby
from operator import itemgetter
from pathlib import Path

from msgspec import Struct, json

from toolchain.annotations.annotation import Annotation, drop_cross_channel_duplicates, drop_duplicates
from toolchain.annotations.columns import ColumnOptions
from toolchain.annotations.headings import normalize_heading
from toolchain.errors import ToolchainError, escape_surrogates
from toolchain.evaluation.pooling_check import PoolingCheck, RecordingRows
from toolchain.evaluation.recording_names import RecordingName
from toolchain.evaluation.table_alignment import RecordingAlignment, align_labels, align_recordings
from toolchain.evaluation.table_set import TableSet
from toolchain.metrics.matching import DEFAULT_MIN_IOU, Counts, find_overlapping, match_by_iou
from toolchain.metrics.ranking import Span, match_by_overlap

NO_DATASET = "all"

_TRUTH, _PREDICTED = range(2)
type _Totals = Counter[tuple[str, str]]  # by label and parameter of `Counts.from_totals`
_FIELDS = "label, start_s, end_s, low_hz, high_hz, is_clock_timed, channel, extra_cells"
_TOTAL_NAMES = ("true_positives", "predicted_count", "reference_count")

_NOTE_TEMPLATES = {
    "unlabeled": "{count} row(s) have no label, and are left out.",
    "ignored": "{count} unmatched detection(s) overlap a true row with no label, and are left out.",
    "zero length": "{count} row(s) have no length, so nothing can match them. Mark a start and an end.",
    "duplicate": "{count} row(s) repeat another row, and count once.",
    "repeated": "{count} detection(s) of a BioDCASE Task 2 submission repeat another. By its rule, each counts.",
    "cross channel": "{count} row(s) mark a call that is also marked on another channel, and count once.",
    "low iou": "{count} missed call(s) overlap a detection, but at an IoU of {min_iou:g} or less. If the tables mark "
    "calls with different lengths, lower --min-iou; 0 accepts any overlap.",
}


class TableScores(Struct, frozen=True, kw_only=True):
    """The output of `score --json`: counts by label, and by data set and label."""

    classes: dict[str, Counts]
    datasets: dict[str, dict[str, Counts]]
    notes: list[str]


def score_tables(
    truth: Path,
    predicted: Path,
    *,
    label_columns: Sequence[str] = (),
    file_columns: Sequence[str] = (),
    ignored_columns: Sequence[str] = (),
    min_iou: float = DEFAULT_MIN_IOU,
    encoding: str | None = None,
    predicted_encoding: str | None = None,
) -> TableScores:
    """Match the rows of `predicted` to those of `truth`, and count them by label and data set.

    Each path is a table or a directory of tables. Each table uses the first of `label_columns`, and of `file_columns`,
    that it has. `predicted_encoding` defaults to `encoding`. Raises ToolchainError if a table is invalid or ambiguous.
    """
    if not 0 <= min_iou < 1:
        raise ToolchainError(f"--min-iou must be at least 0 and below 1, not {min_iou}.")
    options = ColumnOptions(
        label_columns=label_columns, file_columns=file_columns, ignored_columns=ignored_columns, keeps_extra_cells=True
    )
    with closing(sqlite3.connect("")) as database:  # a temporary file, so that memory does not grow with the rows
        database.execute(f"CREATE TABLE rows (recording, side, {_FIELDS})")
        truth_tables = _load_tables(database, _TRUTH, TableSet(truth, options, encoding))
        if len({label.casefold() for label in truth_tables.labels}) == 1:
            options = replace(options, default_label=min(truth_tables.labels))
        predicted_tables = _load_tables(
            database, _PREDICTED, TableSet(predicted, options, predicted_encoding or encoding)
        )
        _check_requested_columns([*label_columns, *file_columns, *ignored_columns], truth_tables, predicted_tables)
        return _compute_score(database, truth_tables, predicted_tables, min_iou)


def _load_tables(database: sqlite3.Connection, side: int, tables: TableSet) -> TableSet:
    records = (
        (
            *(index, side, row.label, row.start_s, row.end_s, row.low_hz, row.high_hz, row.is_clock_timed, row.channel),
            row.extra_cells and json.encode(row.extra_cells),
        )
        for index, row in tables.read_rows()
    )
    database.executemany("INSERT INTO rows VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", records)
    return tables


def _check_requested_columns(requested: Sequence[str], *sides: TableSet) -> None:
    headings = {
        normalize_heading(heading): heading for side in sides for reader in side.readers for heading in reader.headings
    }
    for heading in requested:
        if normalize_heading(heading) not in headings:
            present = ", ".join(filter(None, headings.values()))
            raise ToolchainError(f"Neither table has a column {heading!r}. They have: {present}.")


def _read_recordings(
    database: sqlite3.Connection, alignment: RecordingAlignment, classes: dict[str, str]
) -> Iterator[tuple[RecordingName, RecordingRows]]:
    """Yield the common name of each recording with its rows, whose labels are mapped through `classes`."""
    names = list(dict.fromkeys(chain(*alignment.names)))
    indices = {name: index for index, name in enumerate(names)}
    common_indices = [[indices[name] for name in side] for side in alignment.names]
    database.create_function("common_index", 2, lambda side, index: common_indices[side][index])
    query = f"SELECT common_index(side, recording), side, {_FIELDS} FROM rows ORDER BY 1"
    for index, records in groupby(database.execute(query), itemgetter(0)):
        rows: tuple[list[Annotation], list[Annotation]] = [], []
        for _, side, label, start_s, end_s, low_hz, high_hz, is_clock_timed, channel, extra_cells in records:
            rows[side].append(
                Annotation(
                    None,
                    classes.get(label, ""),
                    start_s,
                    end_s,
                    low_hz,
                    high_hz,
                    is_clock_timed=is_clock_timed,
                    channel=channel,
                    extra_cells=extra_cells and json.decode(extra_cells),
                )
            )
        yield names[index], rows


def _compute_score(database: sqlite3.Connection, truth: TableSet, predicted: TableSet, min_iou: float) -> TableScores:
    classes, alignment = align_labels(truth, predicted), align_recordings(truth, predicted)
    datasets, matcher = _assign_datasets(truth, predicted, alignment), _Matcher(min_iou)
    pooling_check = PoolingCheck(truth, predicted, alignment, _Matcher(min_iou).count_matches)
    totals: dict[str, _Totals] = defaultdict(Counter)
    for name, rows in _read_recordings(database, alignment, classes):
        pooling_check.check_recording(name, rows)
        if name not in alignment.excluded:
            totals[datasets.get(name) or NO_DATASET].update(matcher.count_matches([rows]))

    labels = sorted(set(classes.values()))
    counts = {
        dataset: {label: Counts.from_totals(**{key: total[label, key] for key in _TOTAL_NAMES}) for label in labels}
        for dataset, total in sorted(totals.items())
    }
    notes = [*alignment.notes, *_describe_labels(truth, predicted, classes)]
    notes += [
        template.format(count=count, min_iou=min_iou)
        for key, template in _NOTE_TEMPLATES.items()
        if (count := matcher.note_counts[key])
    ]
    return TableScores(
        classes={label: Counts.sum_counts(by_label[label] for by_label in counts.values()) for label in labels},
        datasets=counts,
        notes=notes,
    )


def _assign_datasets(truth: TableSet, predicted: TableSet, alignment: RecordingAlignment) -> dict[RecordingName, str]:
    datasets: dict[RecordingName, str] = {}
    truth_names = alignment.names[_TRUTH]
    # If the truth has no data sets, missed files would fall outside those of the detections.
    if not truth_names or any(len(name) > 1 for name in truth_names):
        for name, recording in zip(chain(*alignment.names), (*truth.recordings, *predicted.recordings), strict=True):
            datasets[name] = datasets.get(name) or recording.dataset
    return datasets


def _describe_labels(truth: TableSet, predicted: TableSet, classes: dict[str, str]) -> Iterator[str]:
    if unknown := set(classes.values()) - {classes[label] for label in truth.labels}:
        yield f"The truth has no {', '.join(sorted(unknown))}. If nobody looked for it, ignore its metrics."
    if predicted.encoding and not all(map(str.isascii, {*unknown, *(predicted.get_stems() - truth.get_stems())})):
        yield (
            f"The detections were decoded as {predicted.encoding}, and have non-ASCII names that the truth lacks. "
            "If the tables' encodings differ, set both --encoding and --predicted-encoding."
        )
    for side in (truth, predicted):
        headings = [reader.guessed_label_heading for reader in side.readers if reader.guessed_label_heading]
        if headings and not any(recording.file for recording in side.recordings):
            yield (
                f"The labels of {escape_surrogates(side.path.name)} are taken from {headings[0]!r}, its only text "
                "column. If that column names recordings, pass it to --file-column."
            )
    if any(reader.uses_default_label for reader in predicted.readers):
        yield f"The detections have no label column. They take the truth's label, {predicted.options.default_label}."


class _Matcher:
    """Matches one recording at a time. `note_counts` accumulates the counts for `_NOTE_TEMPLATES`."""

    def __init__(self, min_iou: float) -> None:
        self._min_iou = min_iou
        self.note_counts = Counter[str]()

    def count_matches(self, recordings: Iterable[RecordingRows]) -> _Totals:
        """Match the rows of each recording, and return the sums."""
        totals: _Totals = Counter()
        for truth_rows, predicted_rows in recordings:
            unlabeled = [(row.start_s, row.end_s) for row in truth_rows if not row.label]
            reference = self._collect_spans(truth_rows, is_predicted=False)
            predicted = self._collect_spans(predicted_rows, is_predicted=True)
            for label in reference.keys() | predicted.keys():
                counts = self._match_spans(reference[label], predicted[label], unlabeled)
                totals.update({(label, name): count for name, count in zip(_TOTAL_NAMES, counts, strict=True)})
        return totals

    def _match_spans(self, reference: list[Span], predicted: list[Span], unlabeled: list[Span]) -> tuple[int, int, int]:
        """Return the counts that `_TOTAL_NAMES` lists."""
        # An unmatched detection on an unlabeled row is neither true nor false, so the others are matched first.
        is_optional = find_overlapping(unlabeled, predicted) if unlabeled else []
        if optional := list(compress(predicted, is_optional)):
            predicted = [span for span, flag in zip(predicted, is_optional, strict=True) if not flag] + optional
        matched = match_by_iou(reference, predicted, min_iou=self._min_iou).tolist()
        match_count, ignored_count = sum(matched), matched[len(predicted) - len(optional) :].count(False)
        self.note_counts["ignored"] += ignored_count
        if self._min_iou and match_count < min(len(reference), len(predicted)):
            intervals = ([(start, end) for start, end in spans if start < end] for spans in (reference, predicted))
            self.note_counts["low iou"] += len(match_by_overlap(*intervals)) - match_count
        return match_count, len(predicted) - ignored_count, len(reference)

    def _collect_spans(self, rows: Sequence[Annotation], *, is_predicted: bool) -> dict[str, list[Span]]:
        """Return the intervals of each label, without duplicates."""
        labeled = [row for row in rows if row.label]
        self.note_counts["unlabeled"] += len(rows) - len(labeled)
        distinct = drop_duplicates(labeled)
        if is_predicted:
            distinct = _drop_copies_without_frequencies(distinct)
        if is_predicted and all(row.is_clock_timed for row in labeled):
            self.note_counts["repeated"] += len(labeled) - len(distinct)
            calls = labeled
        else:
            self.note_counts["duplicate"] += len(labeled) - len(distinct)
            calls = drop_cross_channel_duplicates(distinct)
            self.note_counts["cross channel"] += len(distinct) - len(calls)
        self.note_counts["zero length"] += sum(row.start_s == row.end_s for row in calls)
        spans = defaultdict(list)
        for row in calls:
            spans[row.label].append((row.start_s, row.end_s))
        return spans


def _drop_copies_without_frequencies(rows: list[Annotation]) -> list[Annotation]:
    """One detection may be given in two output formats, of which only one has frequencies."""
    if not (keys := {(row.label, row.start_s, row.end_s) for row in rows if row.low_hz is not None}):
        return rows
    return [row for row in rows if row.low_hz is not None or (row.label, row.start_s, row.end_s) not in keys]
