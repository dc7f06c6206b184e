"""Writes a timeline as tables of events, runs, clips and health records."""

from datetime import datetime
from pathlib import Path

from toolchain.annotations.writer import list_output_paths, open_event_writer, open_table_writer
from toolchain.audio.discovery import Recording
from toolchain.audio.timestamps import create_clock
from toolchain.field.faults import STOP_REASON_NAMES, convert_to_dbfs, list_fault_names
from toolchain.field.records import Record
from toolchain.field.timeline import Boot, Run, Timeline
from toolchain.native import lib

_RUN_COLUMNS = (
    "file",
    "device",
    "boot",
    "model",
    "uptime_s",
    "start_time",
    "seconds",
    "deaf_seconds",
    "events",
    "ending",
    "lost_samples",
)
_HEALTH_MEMBERS = (  # of ct_health_record; each is also a column name
    "battery_mv",
    "card_free_bytes",
    "slept_ms",
    "lost_samples",
    "slowest_write_ms",
    "clips_missed",
    "records_dropped",
    "free_memory_bytes",
)


def _create_recording(run: Run) -> Recording:
    return Recording(Path(run.name), run.name, duration_s=run.duration_s, clock=create_clock(run.start_time))


def list_event_tables(timeline: Timeline, path: Path, table_format: str) -> list[Path]:
    """Return the files that `write_events` would write."""
    return list_output_paths(path, table_format, [_create_recording(run) for run in timeline.runs])


def write_events(timeline: Timeline, path: Path, table_format: str) -> None:
    """Write the table that `detect` would write, with each run as one recording."""
    max_frequency_hz = max((run.sample_rate / 2 for run in timeline.runs), default=0)
    with open_event_writer(path, table_format, band_hz=(0, max_frequency_hz)) as write_recording:
        for run in timeline.runs:
            write_recording(_create_recording(run), run.events)


def write_runs(timeline: Timeline, path: Path) -> None:
    """Write a CSV file with one row per run."""
    with open_table_writer(path, _RUN_COLUMNS) as write_row:
        for run in timeline.runs:
            write_row(
                [
                    run.name,
                    run.boot.id.device,
                    run.boot.id.number,
                    run.boot.records[0].model_id,
                    run.start_uptime_s,
                    _format_time(run.start_time),
                    run.duration_s,
                    round(run.microphone_fault_s, 6),
                    len(run.events),
                    STOP_REASON_NAMES.get(run.stop_reason, "not logged"),
                    run.lost_sample_count,
                ]
            )


def write_clips(timeline: Timeline, path: Path) -> None:
    """Write a CSV file with one row per event that has a clip."""
    with open_table_writer(path, ["file", "label", "start_s", "score", "start_time", "clip"]) as write_row:
        for run in timeline.runs:
            for event, clip_path in run.clips.items():
                start_time = _format_time(run.get_time(event.start_s))
                write_row([run.name, event.label, round(event.start_s, 6), event.score, start_time, str(clip_path)])


def write_health(timeline: Timeline, path: Path) -> None:
    """Write a CSV file with one row per health record."""
    header = ["device", "boot", "uptime_s", "time", "listened_s", "level_dbfs", "noise_dbfs", "clipped_samples"]
    with open_table_writer(path, [*header, *_HEALTH_MEMBERS, "faults"]) as write_row:
        for boot in timeline.boots:
            for record in boot.select_records(lib.CT_RECORD_HEALTH):
                write_row(_format_health_row(boot, record))


def _format_health_row(boot: Boot, record: Record) -> list[str | float]:
    health, levels = record.body, record.body.levels
    return [
        boot.id.device,
        boot.id.number,
        record.uptime_us / 1e6,
        _format_time(boot.get_record_time(record)),
        levels.sample_count / max(1, health.run.sample_rate),
        convert_to_dbfs(levels.mean_square) if levels.sample_count else "",
        convert_to_dbfs(levels.min_mean_square) if levels.sample_count else "",
        levels.clipped_count,
        *(getattr(health, member) for member in _HEALTH_MEMBERS),
        "; ".join(list_fault_names(health.faults)),
    ]


def _format_time(time: datetime | None) -> str:
    return time.isoformat(timespec="microseconds") if time else "undated"
