"""Renders the report of `pull`: detections by hour and day, listening time, gaps, health and clips."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta

import numpy as np

from toolchain.audio.reader import AudioReader
from toolchain.errors import AudioError
from toolchain.field.faults import STOP_REASON_NAMES, convert_to_dbfs, format_duration, list_fault_names
from toolchain.field.settings import format_settings
from toolchain.field.summary import LogSummary
from toolchain.field.timeline import Run, Timeline
from toolchain.native import ffi, lib
from toolchain.reports.page import render_page
from toolchain.reports.pictures import MIN_PLAYBACK_RATE, encode_audio_url, encode_spectrogram_url

_HOUR, _DAY = timedelta(hours=1), timedelta(days=1)
_MAX_LABELS, _MAX_ROWS, _MAX_CLIPS = 8, 200, 12
_MAX_IDLE_DAYS = 31  # a longer sequence of days without listening gets no rows
_MAX_CLIP_SAMPLES = 160_000


@dataclass(frozen=True)
class _Calendar:
    """Hourly totals. Each array has the shape (days, 24), in UTC."""

    days: list[date]
    listened_s: np.ndarray
    detections: dict[str, np.ndarray]  # by label


def render_field_report(timeline: Timeline, summary: LogSummary) -> str:
    """Return the report as one self-contained HTML page."""
    gaps, schedule_cause = list(timeline.gaps), STOP_REASON_NAMES[lib.CT_STOP_SCHEDULE]
    scheduled_gaps = [gap for gap in gaps if gap.cause == schedule_cause]
    return render_page(
        "field",
        title="Field log of " + ", ".join(sorted({boot.id.device for boot in timeline.boots})[:4]),
        summary=summary,
        calendar=_build_calendar(timeline.runs, list(summary.labels)[:_MAX_LABELS]),
        scheduled_gap_count=len(scheduled_gaps),
        scheduled_gap_s=sum(gap.duration_s or 0 for gap in scheduled_gaps),
        gaps=[gap for gap in gaps if gap.cause != schedule_cause],
        last_runs={run.boot.id.device: run for run in timeline.runs},
        health=list(_generate_health_rows(timeline)),
        boots=list(_generate_boot_rows(timeline)),
        clips=list(_sample_clips(timeline.runs)),
        max_rows=_MAX_ROWS,
        format_duration=_format_optional_duration,
        format_run_time=_format_run_time,
    )


def _format_optional_duration(duration_s: float | None) -> str:
    if duration_s is None:
        return "unknown"
    return f"{duration_s:.1f} s" if duration_s < 120 else format_duration(duration_s)


def _format_run_time(run: Run, offset_s: float) -> str:
    if timestamp := run.get_time(offset_s):
        return f"{timestamp:%Y-%m-%d %H:%M:%S}"
    return f"undated, {_format_optional_duration(run.start_uptime_s + offset_s)} into boot {run.boot.id.number}"


def _truncate_to_hour(timestamp: datetime) -> datetime:
    return timestamp.replace(minute=0, second=0, microsecond=0)


def _build_calendar(runs: list[Run], labels: list[str]) -> _Calendar:
    listened: dict[datetime, timedelta] = defaultdict(timedelta)
    event_counts: dict[str, Counter[datetime]] = defaultdict(Counter)
    for run in runs:
        if run.start_time is None:
            continue
        for sign, span_s in [(1, (0, run.duration_s)), *((-1, span_s) for span_s in run.microphone_fault_spans_s)]:
            start, end = (run.start_time + timedelta(seconds=offset_s) for offset_s in span_s)
            while start < end:
                segment_end = min(end, _truncate_to_hour(start) + _HOUR)
                listened[_truncate_to_hour(start)] += sign * (segment_end - start)
                start = segment_end
        for event in run.events:
            event_counts[event.label][_truncate_to_hour(run.start_time + timedelta(seconds=event.start_s))] += 1
    days: list[date] = []
    for day in sorted({hour.date() for hour in listened}):
        idle_days = (day - days[-1]).days - 1 if days else 0
        days += [day - offset * _DAY for offset in range(idle_days if idle_days <= _MAX_IDLE_DAYS else 0, -1, -1)]
    hours = [datetime.combine(day, time(hour), UTC) for day in days for hour in range(24)]
    detections = {label: np.reshape([event_counts[label][hour] for hour in hours], (-1, 24)) for label in labels}
    return _Calendar(days, np.reshape([listened[hour].total_seconds() for hour in hours], (-1, 24)), detections)


def _generate_health_rows(timeline: Timeline) -> Iterator[dict[str, object]]:
    """Yield one row per device and day."""
    groups = defaultdict(list)
    for boot in timeline.boots:
        for record in boot.select_records(lib.CT_RECORD_HEALTH):
            timestamp = boot.get_record_time(record)
            day = f"{timestamp:%Y-%m-%d}" if timestamp else f"undated, boot {boot.id.number}"
            groups[boot.id.device, day].append(record.body)
    for (device, day), health_records in groups.items():
        levels = [health.levels for health in health_records if health.levels.sample_count]
        faults = np.bitwise_or.reduce([health.faults for health in health_records]) & ~lib.CT_FAULT_UNDATED
        yield {
            "device": device,
            "day": day,
            "noise": convert_to_dbfs(int(np.median([item.min_mean_square for item in levels]))) if levels else None,
            "clipped": sum(item.clipped_count for item in levels) / max(1, sum(item.sample_count for item in levels)),
            "volts": min(health.battery_mv for health in health_records) / 1000,
            "free_mb": health_records[-1].card_free_bytes >> 20,
            "faults": list_fault_names(int(faults)),
        }


def _generate_boot_rows(timeline: Timeline) -> Iterator[dict[str, object]]:
    for boot in timeline.boots:
        first_record = boot.records[0]
        start_time = boot.get_record_time(first_record)
        stored = [bytes(ffi.buffer(record.body)) for record in boot.select_records(lib.CT_RECORD_SETTINGS)]
        settings = format_settings(stored[-1], first_record.model_id) if stored else {}
        yield {
            "name": str(boot.id),
            "start": f"{start_time:%Y-%m-%d %H:%M:%S}" if start_time else "undated",
            "reset": boot.reset_reason,
            "model": f"{first_record.text if first_record.kind == lib.CT_RECORD_BOOT else ''} {first_record.model_id}",
            "settings": ", ".join(f"{name.replace('_', '-')} {text}" for name, text in settings.items()),
        }


def _sample_clips(runs: list[Run]) -> Iterator[dict[str, object]]:
    """Yield clips of each label at evenly spaced ranks by score, so that low-scoring events are included."""
    clips_by_label = defaultdict(list)
    for run in runs:
        for event, path in run.clips.items():
            clips_by_label[event.label].append((event, run, path))
    for clips in list(clips_by_label.values())[:_MAX_CLIPS]:
        clips.sort(key=lambda clip: -clip[0].score)
        clip_count = min(len(clips), max(1, _MAX_CLIPS // len(clips_by_label)))
        for event, run, path in (clips[index] for index in np.linspace(0, len(clips) - 1, clip_count).astype(int)):
            with suppress(AudioError, OSError):  # truncated by a power cut
                samples = next(AudioReader(sample_rate=run.sample_rate).read_chunks(path))[:_MAX_CLIP_SAMPLES]
                yield {
                    "event": event,
                    "time": _format_run_time(run, event.start_s),
                    "file": "/".join(path.parts[-3:]),
                    "speed": max(1, MIN_PLAYBACK_RATE / run.sample_rate),
                    "audio_url": encode_audio_url(samples, run.sample_rate),
                    "spectrogram_url": encode_spectrogram_url(samples, window=256, band_fraction=1),
                }
