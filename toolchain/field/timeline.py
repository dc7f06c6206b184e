"""Reconstructs boots, runs with their events, and the gaps between runs from log records."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from itertools import pairwise
from pathlib import Path
from typing import Any

from toolchain.events import Event
from toolchain.field.faults import MICROPHONE_FAILURES, RESET_REASON_NAMES, STOP_REASON_NAMES, is_flat, list_fault_names
from toolchain.field.log_reader import Log
from toolchain.field.records import BootId, Record, decode_score, decode_time
from toolchain.field.settings import list_daily_windows
from toolchain.native import lib

_BLOCKING_FAULTS = lib.CT_FAULT_LOW_BATTERY | lib.CT_FAULT_MICROPHONE_DEAD


@dataclass
class Boot:
    id: BootId
    records: list[Record]  # by sequence number

    def __post_init__(self) -> None:
        self._first_dated_record = next((record for record in self.records if record.utc_us), None)

    def select_records(self, kind: int) -> list[Record]:
        return [record for record in self.records if record.kind == kind]

    def resolve_time(self, uptime_us: int, utc_us: int) -> datetime | None:
        """Return `utc_us` as a time. If it is 0, derive the time from `uptime_us` and any dated record of this boot."""
        if not utc_us and (reference := self._first_dated_record):
            utc_us = max(0, reference.utc_us - reference.uptime_us + uptime_us)
        return decode_time(utc_us)

    def get_record_time(self, record: Record) -> datetime | None:
        return self.resolve_time(record.uptime_us, record.utc_us)

    @property
    def reset_reason(self) -> str:
        first_record = self.records[0]
        if first_record.kind != lib.CT_RECORD_BOOT:
            return "unknown"
        return RESET_REASON_NAMES.get(first_record.body.reset_reason, "other")

    @property
    def missing_record_count(self) -> int:
        """The number of absent sequence numbers. Those records are on another card or in flash, or were dropped."""
        return self.records[-1].sequence + 1 - len(self.records)


@dataclass(kw_only=True)
class Run:
    """An interval of listening with no missing sample."""

    boot: Boot
    number: int
    sample_rate: int
    start_uptime_s: float
    start_time: datetime | None
    is_backdated: bool  # `start_time` is derived from a later setting of the clock
    is_unscheduled: bool  # the board had daily windows, but no date by which to follow them
    sample_count: int = 0  # up to the run's end or, if that was not logged, its last record
    stop_reason: int = lib.CT_STOP_NONE
    lost_sample_count: int = 0
    blocking_faults: int = 0  # the faults that prevented the next run from starting
    microphone_fault_spans_s: list[tuple[float, float]] = field(default_factory=list)  # dead or stuck
    events: list[Event] = field(default_factory=list)  # by start time
    clips: dict[Event, Path] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return f"{self.boot.id}-run{self.number}"

    @property
    def duration_s(self) -> float:
        return self.sample_count / self.sample_rate

    @property
    def microphone_fault_s(self) -> float:
        return sum(end_s - start_s for start_s, end_s in self.microphone_fault_spans_s)

    @property
    def stop_causes(self) -> list[str]:
        """The name of `stop_reason`, if it was logged, and then the names of `blocking_faults`."""
        names = [STOP_REASON_NAMES.get(self.stop_reason), *list_fault_names(self.blocking_faults)]
        return list(dict.fromkeys(filter(None, names)))

    def get_time(self, offset_s: float) -> datetime | None:
        return self.start_time + timedelta(seconds=offset_s) if self.start_time else None


@dataclass(frozen=True)
class Gap:
    previous_run: Run
    duration_s: float | None  # None across a restart, unless both runs are dated
    cause: str


@dataclass(frozen=True)
class Timeline:
    boots: list[Boot]
    runs: list[Run]

    @property
    def gaps(self) -> Iterator[Gap]:
        for previous_run, next_run in pairwise(self.runs):
            if previous_run.boot.id.device == next_run.boot.id.device:
                yield _create_gap(previous_run, next_run)


def decode_event(record: Record) -> Event:
    """Convert an event record to an Event, with times relative to the start of its run."""
    body, sample_rate = record.body, record.body.run.sample_rate
    return Event(record.text, body.start_sample / sample_rate, body.end_sample / sample_rate, decode_score(body.score))


def build_timeline(log: Log) -> Timeline:
    """Return the boots and runs in `log`, ordered by device and then by time."""
    boots = [Boot(boot_id, [records[key] for key in sorted(records)]) for boot_id, records in log.boots.items()]
    boots.sort(key=lambda boot: (boot.id.device, boot.id.number, boot.records[-1].utc_us, boot.id.nonce))
    return Timeline(boots, [run for boot in boots for run in _build_runs(boot, log)])


def _build_runs(boot: Boot, log: Log) -> list[Run]:
    runs: dict[int, Run] = {}
    interval_starts_s: dict[int, float] = {}  # by run number: the offset at which the current health interval starts
    has_windows = False
    for record in boot.records:
        if record.kind == lib.CT_RECORD_SETTINGS:
            has_windows = bool(list_daily_windows(record.body))
        state = getattr(record.body, "run", None)
        if state is None or state.number == 0:
            continue
        if state.number not in runs:
            runs[state.number] = _create_run(boot, state, has_windows=has_windows)
        run = runs[state.number]
        interval_starts_s.setdefault(run.number, run.duration_s)
        if state.sample_rate == run.sample_rate:
            run.sample_count = max(run.sample_count, state.sample_count)
        if record.kind == lib.CT_RECORD_RUN:
            run.stop_reason, run.lost_sample_count = record.body.stop_reason, record.body.lost_samples
        elif record.kind == lib.CT_RECORD_HEALTH:
            segments = [(runs[number], start_s) for number, start_s in interval_starts_s.items()]
            _mark_microphone_faults(record.body, segments)
            interval_starts_s.clear()
            if run.stop_reason and not record.body.levels.sample_count:
                run.blocking_faults |= record.body.faults & _BLOCKING_FAULTS
        elif record.kind == lib.CT_RECORD_EVENT:
            run.events.append(event := decode_event(record))
            if clip_path := log.clips.get((str(boot.id), record.sequence)):
                run.clips[event] = clip_path
    for run in runs.values():
        run.events.sort(key=lambda event: (event.start_s, event.label))
    return list(runs.values())


def _create_run(boot: Boot, state: Any, *, has_windows: bool) -> Run:
    start_time = boot.resolve_time(state.start_uptime_us, state.start_utc_us)
    return Run(
        boot=boot,
        number=state.number,
        sample_rate=state.sample_rate,
        start_uptime_s=state.start_uptime_us / 1e6,
        start_time=start_time,
        is_backdated=start_time is not None and not state.start_utc_us,
        is_unscheduled=has_windows and not state.start_utc_us,
    )


def _mark_microphone_faults(health: Any, segments: list[tuple[Run, float]]) -> None:
    """Add a fault span from each (run, start_s) to the run's current end if the audio that `health` covers was flat."""
    covered_s = health.levels.sample_count / health.run.sample_rate + 1  # the level meter counts whole seconds
    has_failed = health.faults & MICROPHONE_FAILURES and health.levels.sample_count and is_flat(health.levels)
    # Longer segments mean that earlier health records are missing.
    if has_failed and sum(run.duration_s - start_s for run, start_s in segments) <= covered_s:
        for run, start_s in segments:
            run.microphone_fault_spans_s.append((start_s, run.duration_s))


def _create_gap(previous_run: Run, next_run: Run) -> Gap:
    cause = ", then ".join(previous_run.stop_causes)
    if previous_run.boot is next_run.boot:
        if next_run.number != previous_run.number + 1 or not cause:
            cause = "records missing"
        duration_s = next_run.start_uptime_s - previous_run.start_uptime_s - previous_run.duration_s
        return Gap(previous_run, max(0, duration_s), cause)
    cause = ", then ".join(filter(None, [cause, f"restart ({next_run.boot.reset_reason})"]))
    if not (previous_run.start_time and next_run.start_time):
        return Gap(previous_run, None, cause)
    duration_s = (next_run.start_time - previous_run.start_time).total_seconds() - previous_run.duration_s
    return Gap(previous_run, duration_s if duration_s >= 0 else None, cause)
