"""Runs a model over recordings or live audio, and writes the results as tables."""

import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from io import BufferedIOBase
from pathlib import Path
from typing import TextIO

from toolchain.annotations.formats.biodcase import list_unscored_labels
from toolchain.annotations.writer import list_output_paths, open_event_writer, open_live_writer, open_table_writer
from toolchain.atomic_write import check_replaceable, reserve_outputs
from toolchain.audio.discovery import Recording, find_recordings
from toolchain.audio.pcm_stream import LiveClock, read_pcm_stream
from toolchain.batch.runner import BatchRunner, open_batch_runner
from toolchain.detection.factory import open_detector
from toolchain.errors import ToolchainError
from toolchain.events import Event
from toolchain.model.types import AnyModel
from toolchain.progress import ProgressCallback, use_progress_callback


@dataclass(frozen=True, kw_only=True)
class BatchSummary:
    file_count: int  # of the recordings that were read, at least in part
    row_count: int  # written, without headers
    errors: list[str]  # one message for each recording that was not read completely
    is_resumed: bool  # whether results of an interrupted run were reused


def classify_recordings(
    model: AnyModel | str | Path,
    audio_paths: Iterable[Path],
    *,
    output_path: Path,
    replace: bool = False,
    channel: int | None = None,
    thread_count: int | None = None,
    cluster_address: str | None = None,
    on_warning: Callable[[str], None] = warnings.warn,
    on_progress: ProgressCallback | None = None,
) -> BatchSummary:
    """Write a CSV table with each recording's maximum score for each label. See `detect_events` for the options."""
    detector = open_detector(model, channel=channel)
    recordings = find_recordings(audio_paths)
    with (
        use_progress_callback(on_progress),
        reserve_outputs([output_path], replace=replace),
        open_batch_runner(
            detector,
            recordings,
            output_path=output_path,
            thread_count=thread_count,
            cluster_address=cluster_address,
            on_warning=on_warning,
        ) as runner,
        open_table_writer(output_path, ["file", *detector.model.spec.labels]) as write_row,
    ):
        for recording, stream in runner:
            write_row([recording.name, *detector.compute_max_scores(stream).values()])
    return _summarize_batch(runner, row_count=runner.file_count)


def detect_events(
    model: AnyModel | str | Path,
    audio_paths: Iterable[Path],
    *,
    output_path: Path,
    table_format: str = "csv",
    presence: bool = False,
    threshold: float | None = None,
    replace: bool = False,
    channel: int | None = None,
    thread_count: int | None = None,
    cluster_address: str | None = None,
    on_warning: Callable[[str], None] = warnings.warn,
    on_progress: ProgressCallback | None = None,
) -> BatchSummary:
    """Write the events in `audio_paths` (files and directories), or with `presence` a row for each window.

    `table_format` is csv, raven, audacity or biodcase. The work runs on `thread_count` threads, by default one per
    core, or on the Dask scheduler at `cluster_address`. An interrupted run for the same `output_path` is resumed.
    Raises ToolchainError if no recording is readable, or if an output exists and `replace` is false.
    """
    detector = open_detector(model, channel=channel, threshold=threshold)
    spec, row_count = detector.model.spec, 0
    if table_format == "biodcase":
        if presence:
            raise ToolchainError("A BioDCASE submission holds events. Write --presence in another format.")
        if unscored_labels := ", ".join(list_unscored_labels(spec.thresholds)):
            on_warning(f"Warning: Task 2 scores only bmabz, bp and d, not this model's {unscored_labels}.")

    def count_rows(rows: Iterable[Event]) -> Iterator[Event]:
        nonlocal row_count
        for row in rows:
            row_count += 1
            yield row

    recordings = find_recordings(audio_paths)
    check_replaceable(list_output_paths(output_path, table_format, recordings), replace=replace)
    extract_rows = detector.generate_presence if presence else detector.collect_events
    with (
        use_progress_callback(on_progress),
        reserve_outputs([output_path], replace=replace),
        open_batch_runner(
            detector,
            recordings,
            output_path=output_path,
            thread_count=thread_count,
            cluster_address=cluster_address,
            on_warning=on_warning,
        ) as runner,
        open_event_writer(output_path, table_format, band_hz=spec.trained_band_hz) as write_events,
    ):
        for recording, stream in runner:
            write_events(recording, count_rows(extract_rows(stream)))
    return _summarize_batch(runner, row_count=row_count)


def detect_live_events(
    model: AnyModel | str | Path,
    pipe: BufferedIOBase,
    *,
    sample_rate: int,
    channel_count: int = 1,
    output_path: Path | None = None,
    echo_file: TextIO | None = None,
    presence: bool = False,
    threshold: float | None = None,
    channel: int | None = None,
    start_time: datetime | None = None,
    on_warning: Callable[[str], None] = warnings.warn,
) -> int:
    """Read interleaved S16_LE samples from `pipe` until it ends, and return the number of rows.

    Each event is written as CSV to `echo_file`, and appended to `output_path`, as soon as it ends. `start_time` is
    the time of the first sample, with a time zone; without it, the rows have no clock times.
    """
    detector = open_detector(model, channel=channel, threshold=threshold)
    channels, live_clock = detector.list_channels(channel_count), LiveClock(start_time) if start_time else None
    chunks = read_pcm_stream(
        pipe,
        detector.reader,
        sample_rate=sample_rate,
        channel_count=channel_count,
        selected_channels=channels,
        on_warning=on_warning,
        clock=live_clock,
    )
    stream, row_count = detector.stream_channels(chunks), 0
    rows = detector.generate_presence(stream) if presence else (event for result in stream for event in result.events)
    with open_live_writer(output_path, has_channel_column=len(channels) > 1, echo_file=echo_file) as write_events:
        for row in rows:
            write_events(Recording(Path("-"), "stdin", clock=live_clock.clock if live_clock else None), [row])
            row_count += 1
    return row_count


def _summarize_batch(runner: BatchRunner, *, row_count: int) -> BatchSummary:
    return BatchSummary(
        file_count=runner.file_count,
        row_count=row_count,
        errors=runner.errors,
        is_resumed=runner.resumed_task_count > 0,
    )
