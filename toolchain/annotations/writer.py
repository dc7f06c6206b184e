"""Writes events and scores as tables, one recording at a time. Files are replaced atomically, except in live mode."""

import csv
import os
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import count
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, TextIO

from toolchain.annotations.csv_escaping import escape_formula
from toolchain.annotations.formats import biodcase
from toolchain.atomic_write import check_text_file_path, create_directory, create_text_file, lock_output
from toolchain.audio.discovery import Recording
from toolchain.audio.reader import read_audio_info
from toolchain.audio.timestamps import Clock, create_clock
from toolchain.errors import ToolchainError

if TYPE_CHECKING:
    from toolchain.events import Event

CSV_COLUMNS = ("file", "label", "start_s", "end_s", "score", "start_time", "end_time")
_CHANNEL_COLUMNS = (*CSV_COLUMNS, "channel")

type WriteEvents = Callable[[Recording, Iterable[Event]], None]
type WriteRow = Callable[[Iterable[str | float]], None]


@contextmanager
def open_table_writer(path: Path, header: Sequence[str], *, delimiter: str = ",") -> Iterator[WriteRow]:
    """Yield a function that writes one row. `str` cells are escaped against formulas; numbers are not rounded."""
    with create_text_file(path) as file:
        write_row = _create_row_writer(file, delimiter)
        write_row(header)
        yield write_row


def _create_row_writer(file: TextIO, delimiter: str = ",") -> WriteRow:
    writer = csv.writer(file, delimiter=delimiter, lineterminator="\n")
    return lambda row: writer.writerow([escape_formula(cell) if isinstance(cell, str) else cell for cell in row])


@contextmanager
def open_live_writer(
    path: Path | None, *, has_channel_column: bool = False, echo_file: TextIO | None = None
) -> Iterator[WriteEvents]:
    """Yield a function that appends events to `path` and `echo_file` as CSV, and flushes after each row."""
    columns = _CHANNEL_COLUMNS if has_channel_column else CSV_COLUMNS
    with ExitStack() as stack:
        outputs = [stack.enter_context(_open_table_for_append(path, columns))] if path else []
        if echo_file:
            outputs.append((echo_file, len(columns)))
            _create_row_writer(echo_file)(columns)
            echo_file.flush()

        def write_events(recording: Recording, events: Iterable[Event]) -> None:
            for row in _format_csv_rows(recording, events):
                for file, column_count in outputs:
                    _create_row_writer(file)(row[:column_count])
                    file.flush()

        yield write_events


@contextmanager
def _open_table_for_append(path: Path, columns: Sequence[str]) -> Iterator[tuple[TextIO, int]]:
    """Lock and open an event table for appending, and yield it with its column count. An existing header is kept."""
    check_text_file_path(path)
    with lock_output(path), path.open("a+", encoding="utf-8", errors="replace", newline="") as file:
        file.seek(0)
        if not (header := file.readline(1024)):
            _create_row_writer(file)(columns)
        elif (columns := tuple(header.removeprefix("\ufeff").rstrip("\r\n").split(","))) not in (
            CSV_COLUMNS,
            _CHANNEL_COLUMNS,
        ):
            raise ToolchainError(
                f"{path} is not a table of events with the columns {','.join(CSV_COLUMNS)}. Choose another --out."
            )
        elif file.seek(0, os.SEEK_END) and _read_last_byte(path) != b"\n":  # a row truncated by a power failure
            file.write("\n")
        file.flush()
        yield file, len(columns)


def _read_last_byte(path: Path) -> bytes:
    with path.open("rb") as file:
        file.seek(-1, os.SEEK_END)
        return file.read()


@contextmanager
def open_event_writer(path: Path, table_format: str, *, band_hz: tuple[float, float]) -> Iterator[WriteEvents]:
    """Yield a function to call once for each recording, even if it has no events.

    `table_format` is csv, raven, audacity or biodcase. `band_hz` is the frequency range of Raven's selections.
    Audacity labels have no file column, so `path` is a directory with one table per recording, unless it ends in .txt.
    """
    writers = {
        "csv": _open_csv_writer(path),
        "raven": _open_raven_writer(path, band_hz),
        "audacity": _open_audacity_writer(path),
        "biodcase": _open_biodcase_writer(path),
    }
    with writers[table_format] as write_events:
        yield write_events


def list_output_paths(path: Path, table_format: str, recordings: Sequence[Recording]) -> list[Path]:
    """Return the files that `open_event_writer` writes for `recordings`."""
    if table_format != "audacity" or _is_single_table(path):
        return [path]
    return [path / _get_table_name(recording) for recording in recordings]


def _round_seconds(value: float) -> float:
    return round(value, 6)


def _format_times(clock: Clock | None, start_s: float, end_s: float) -> list[str]:
    times = (clock.get_time(start_s), clock.get_time(end_s, is_end=True)) if clock else (None, None)
    return [time.isoformat(timespec="microseconds") if time else "" for time in times]


def _format_csv_rows(recording: Recording, events: Iterable[Event]) -> Iterator[list[str | float]]:
    """Yield rows with all of _CHANNEL_COLUMNS."""
    clock = recording.clock
    for event in events:
        seconds = _round_seconds(event.start_s), _round_seconds(event.end_s)
        yield [recording.name, event.label, *seconds, event.score, *_format_times(clock, *seconds), event.channel]


@contextmanager
def _open_csv_writer(path: Path) -> Iterator[WriteEvents]:
    """The first recording with several analyzed channels adds a column, so no file is opened in advance."""
    with create_text_file(path) as file:
        write_row, column_count = _create_row_writer(file), len(CSV_COLUMNS)
        write_row(CSV_COLUMNS)

        def write_events(recording: Recording, events: Iterable[Event]) -> None:
            nonlocal column_count
            if recording.analyzed_channel_count > 1 and column_count < len(_CHANNEL_COLUMNS):
                _add_channel_column(file)
                column_count = len(_CHANNEL_COLUMNS)
            for row in _format_csv_rows(recording, events):
                write_row(row[:column_count])

        yield write_events


def _add_channel_column(file: TextIO) -> None:
    """Rewrite the rows that were written to `file` so far, with channel 1."""
    file.flush()
    path = Path(file.name)
    with tempfile.TemporaryFile("w+", encoding="utf-8", newline="", dir=path.parent) as copy:
        with path.open(encoding="utf-8", newline="") as original:
            shutil.copyfileobj(original, copy)
        copy.seek(0)
        file.seek(0)
        rows = ([*row, 1 if index else "channel"] for index, row in enumerate(csv.reader(copy)))
        csv.writer(file, lineterminator="\n").writerows(rows)


@contextmanager
def _open_raven_writer(path: Path, band_hz: tuple[float, float]) -> Iterator[WriteEvents]:
    """Raven concatenates the files: Begin Time is cumulative across them, and File Offset restarts in each."""
    header = ["Selection", "View", "Channel", "Begin Time (s)", "End Time (s)", "Low Freq (Hz)", "High Freq (Hz)"]
    header += ["Begin File", "Begin Path", "File Offset (s)", "Annotation", "Score"]
    selection_numbers, elapsed_s = count(1), 0.0
    with open_table_writer(path, header, delimiter="\t") as write_row:

        def write_events(recording: Recording, events: Iterable[Event]) -> None:
            nonlocal elapsed_s
            duration_s = (
                read_audio_info(recording.path).duration_s if recording.duration_s is None else recording.duration_s
            )
            file_start_s, elapsed_s = elapsed_s, elapsed_s + duration_s
            file = [recording.path.name, str(recording.path.absolute())]
            for event in events:
                bounds = [
                    _round_seconds(file_start_s + event.start_s),
                    _round_seconds(file_start_s + event.end_s),
                    *map(float, band_hz),
                ]
                offset = _round_seconds(event.start_s)
                write_row(
                    [
                        next(selection_numbers),
                        "Spectrogram 1",
                        event.channel,
                        *bounds,
                        *file,
                        offset,
                        event.label,
                        event.score,
                    ]
                )

        yield write_events


@contextmanager
def _open_biodcase_writer(path: Path) -> Iterator[WriteEvents]:
    """Write a BioDCASE Task 2 submission. The `dataset` column is the name of the recording's directory."""
    with open_table_writer(path, biodcase.COLUMNS) as write_row:

        def write_events(recording: Recording, events: Iterable[Event]) -> None:
            if not (start := biodcase.parse_start_time(recording.path.name)):
                raise ToolchainError(
                    f"{recording.path}: this format needs the start time in each name, as in {biodcase.NAME_EXAMPLE}."
                )
            file = [Path(os.path.abspath(recording.path)).parent.name, recording.path.name]  # noqa: PTH100 (keeps symlinks)
            clock = recording.clock if recording.clock and len(recording.clock.segments) > 1 else create_clock(start)
            for event in events:
                if not all(times := _format_times(clock, event.start_s, event.end_s)):
                    raise ToolchainError(
                        f"{recording.path}: this format needs clock times, and none is known at {event.start_s:g} s."
                    )
                write_row([*file, biodcase.get_merged_label(event.label), *times])

        yield write_events


@contextmanager
def _open_audacity_writer(path: Path) -> Iterator[WriteEvents]:
    """Commit the tables on exit, so that an interrupted run leaves no output that blocks its resumption."""
    names: set[Path] = set()

    def write_events(recording: Recording, events: Iterable[Event]) -> None:
        name = Path() if directory is None else _get_table_name(recording)
        if name in names:
            raise ToolchainError(
                f"{path / name} would hold two recordings, and Audacity's labels name no file. "
                "Set --out to a directory, for one table per recording."
            )
        names.add(name)
        with ExitStack() as table_stack:
            file = (
                table_stack.enter_context(create_text_file(directory / name))
                if directory
                else output_stack.enter_context(create_text_file(path))
            )
            for event in events:
                file.write(f"{event.start_s:.6f}\t{event.end_s:.6f}\t{escape_formula(' '.join(event.label.split()))}\n")

    if path.is_file() and not _is_single_table(path):
        raise ToolchainError(f"{path} is a file. For Audacity labels, name a .txt file or a directory.")
    with ExitStack() as output_stack:
        directory = None if _is_single_table(path) else output_stack.enter_context(create_directory(path))
        yield write_events
        if directory and path.exists():  # `create_directory` does not merge subdirectories
            for name in names:
                (path / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.move(directory / name, path / name)
            for subdirectory in directory.iterdir():
                shutil.rmtree(subdirectory)


def _is_single_table(path: Path) -> bool:
    return path.suffix.lower() == ".txt"


def _get_table_name(recording: Recording) -> Path:
    return Path(*(part for part in PurePosixPath(f"{recording.name}.txt").parts if part not in ("/", "..")))
