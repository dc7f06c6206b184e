"""Computes the totals and warnings of a timeline."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from toolchain.field.faults import MICROPHONE_FAILURES, describe_faults, format_duration, is_flat, list_fault_names
from toolchain.field.log_reader import Log
from toolchain.field.records import Record
from toolchain.field.timeline import Timeline
from toolchain.native import lib

_MIN_REPORTED_CLOCK_ERROR_S = 5
_LOSS_MESSAGES = {  # by ct_health_record member
    "clips_missed": "clip(s) were not saved, or were truncated; their events are in the table.",
    "records_dropped": "record(s) were dropped because there was no space on an SD card or in the board's flash.",
}


@dataclass(frozen=True)
class LogSummary:
    """The field names are the keys of `pull --json`."""

    events: int
    labels: dict[str, int]
    runs: int
    undated_runs: int
    seconds_listened: float
    lost_samples: int
    clips: int
    boots: int
    missing_records: int
    torn_files: int
    warnings: list[str]
    unreadable: list[str]


def summarize_log(timeline: Timeline, log: Log) -> LogSummary:
    """Return the summary of `log`, from which `timeline` was built."""
    label_counts = Counter(event.label for run in timeline.runs for event in run.events)
    return LogSummary(
        events=label_counts.total(),
        labels=dict(label_counts.most_common()),
        runs=len(timeline.runs),
        undated_runs=sum(run.start_time is None for run in timeline.runs),
        seconds_listened=sum(run.duration_s for run in timeline.runs),
        lost_samples=sum(run.lost_sample_count for run in timeline.runs),
        clips=sum(len(run.clips) for run in timeline.runs),
        boots=len(timeline.boots),
        missing_records=sum(boot.missing_record_count for boot in timeline.boots),
        torn_files=log.torn_file_count,
        warnings=[*_generate_time_warnings(timeline), *_generate_health_warnings(timeline)],
        unreadable=log.errors,
    )


def _generate_time_warnings(timeline: Timeline) -> Iterator[str]:
    if undated_runs := [run for run in timeline.runs if run.start_time is None]:
        event_count = sum(len(run.events) for run in undated_runs)
        yield f"{len(undated_runs):,} run(s) with {event_count:,} event(s) are undated: a power cut reset the clock."
    if backdated_count := sum(run.is_backdated for run in timeline.runs):
        yield f"{backdated_count:,} run(s) began before the clock was set, and are dated from the board's uptime."
    if unscheduled_runs := [run for run in timeline.runs if run.is_unscheduled]:
        duration = format_duration(sum(run.duration_s for run in unscheduled_runs))
        clip_count = sum(len(run.clips) for run in unscheduled_runs)
        yield (
            f"{len(unscheduled_runs):,} run(s), {duration} in total, did not follow the daily windows, because the "
            "board had no date. An undated board spreads its daily listening time over 24 hours and saves no clips; "
            f"these runs have {clip_count:,}."
        )
    for boot in timeline.boots:
        for record in boot.select_records(lib.CT_RECORD_CLOCK):
            error_s = (record.body.previous_utc_us - record.utc_us) / 1e6
            if record.body.previous_utc_us and record.utc_us and abs(error_s) >= _MIN_REPORTED_CLOCK_ERROR_S:
                yield (
                    f"On {boot.get_record_time(record):%Y-%m-%d at %H:%M} UTC the clock of {boot.id.device} was "
                    f"{abs(error_s):,.0f} s {'fast' if error_s > 0 else 'slow'}. Earlier times may be off by as much."
                )


def _describe_microphone_failure(records: list[Record]) -> str:
    """Name the failure in these health records, with its total duration."""
    faults, total_s, is_lower_bound = 0, 0.0, False
    for record in records:
        health = record.body
        faults |= health.faults & MICROPHONE_FAILURES
        if record.text.isdecimal():
            total_s += int(record.text)
        else:  # the duration is optional in format version 1, where one flat second can set the fault
            is_lower_bound = True
            total_s += max(1, is_flat(health.levels) * health.levels.sample_count / max(1, health.run.sample_rate))
    [description] = describe_faults(faults, total_s).values()
    return description.capitalize() + " or longer" * is_lower_bound


def _generate_health_warnings(timeline: Timeline) -> Iterator[str]:
    records = [record for boot in timeline.boots for record in boot.select_records(lib.CT_RECORD_HEALTH)]
    if failures := [record for record in records if record.body.faults & MICROPHONE_FAILURES]:
        yield f"{_describe_microphone_failure(failures)}: in {len(failures):,} of {len(records):,} health record(s)."
    other_faults = ~(lib.CT_FAULT_UNDATED | MICROPHONE_FAILURES)
    fault_counts = Counter(name for record in records for name in list_fault_names(record.body.faults & other_faults))
    for name, count in fault_counts.items():
        yield f"{name.capitalize()}: in {count:,} of {len(records):,} health record(s)."
    for member, message in _LOSS_MESSAGES.items():
        if count := sum(getattr(record.body, member) for record in records):
            yield f"{count:,} {message}"
    if lost_s := sum(run.lost_sample_count / run.sample_rate for run in timeline.runs):
        yield f"{lost_s:,.1f} s of audio were lost while listening."
    if fault_s := sum(run.microphone_fault_s for run in timeline.runs):
        yield f"The report's hourly tables exclude {format_duration(fault_s)} with a dead or stuck microphone."
    reset_counts = Counter(boot.reset_reason for boot in timeline.boots)
    for reason in ("brown-out", "watchdog", "crash"):
        if reset_counts[reason]:
            yield f"{reset_counts[reason]:,} restart(s) by {reason}."
    if missing_count := sum(boot.missing_record_count for boot in timeline.boots):
        yield (
            f"{missing_count:,} record(s) of these boots are missing. They may be on another SD card, or in the "
            "board's flash: `pull` accepts several cards and --port at once."
        )
