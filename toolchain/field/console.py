"""Formats a board's events, level meter and status for the terminal."""

import shutil
from typing import TextIO

import numpy as np
from tabulate import tabulate

from toolchain.detection.scores import convert_outputs_to_scores
from toolchain.field.client import Status
from toolchain.field.faults import RESET_REASON_NAMES, convert_to_dbfs, describe_faults, list_fault_names
from toolchain.field.tracker import ListenUpdate, LiveEvent
from toolchain.model.types import Model

_MAX_METER_LABELS = 3
_BAR_WIDTH, _DB_PER_CHARACTER = 15, 6


class LiveView:
    """Prints one line per event to `event_file`. If `meter_file` is a terminal, it also redraws a level meter there."""

    def __init__(self, model: Model, *, event_file: TextIO, meter_file: TextIO) -> None:
        self._model, self._event_file = model, event_file
        self._meter_file = meter_file if meter_file.isatty() else None

    def show_update(self, update: ListenUpdate) -> None:
        self.clear_meter()
        for event in update.new_events:
            print(_format_event(event), file=self._event_file, flush=True)
        if self._meter_file:
            meter = self._format_meter(update)[: shutil.get_terminal_size().columns - 1]
            print(meter, end="", file=self._meter_file, flush=True)

    def clear_meter(self) -> None:
        if self._meter_file:
            print("\r\x1b[K", end="", file=self._meter_file, flush=True)

    def _format_meter(self, update: ListenUpdate) -> str:
        status, spec = update.status, self._model.spec
        parts = [f"{update.elapsed_s:7.1f} s"]
        if not status.is_listening:
            parts.append("not listening")
        elif status.health.levels.sample_count:
            level_dbfs = convert_to_dbfs(status.health.levels.mean_square)
            bar = "#" * round(_BAR_WIDTH + level_dbfs / _DB_PER_CHARACTER)
            parts.append(f"{bar:{_BAR_WIDTH}} {level_dbfs:5.1f} dBFS")
        if len(status.latest_outputs) == len(spec.labels):
            scores = convert_outputs_to_scores(self._model, status.latest_outputs)
            ranked_indices = [index for index in np.argsort(-scores) if spec.labels[index] != spec.background]
            for index in sorted(ranked_indices[:_MAX_METER_LABELS]):
                parts.append(f"{_replace_unprintable(spec.labels[index])} {scores[index]:.2f}")
        return "  ".join([*parts, *describe_faults(status.health.faults, update.microphone_fault_s).values()])


def _format_event(event: LiveEvent) -> str:
    span = f"run {event.run}, {event.start_s:.2f} to {event.end_s:.2f} s"
    return f"{_replace_unprintable(event.label)} {event.score:.3f} ({span}){'' if event.saved else ' NOT SAVED'}"


def _replace_unprintable(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)


def serialize_status(status: Status) -> dict[str, object]:
    """Return the status under the keys of `self-test --json`."""
    health = status.health
    return {
        "faults": list_fault_names(health.faults),
        "device": status.boot.device,
        "boot": status.boot.number,
        "started_by": RESET_REASON_NAMES.get(status.reset_reason, "other"),
        "uptime_s": round(status.uptime_s),
        "time": status.time.isoformat(timespec="seconds") if status.time else None,
        "model": status.model_id,
        "level_dbfs": convert_to_dbfs(health.levels.mean_square) if health.levels.sample_count else None,
        "lost_samples": health.lost_samples,
        "card_free_mb": health.card_free_bytes >> 20,
        "slowest_write_ms": health.slowest_write_ms,
        "battery_mv": health.battery_mv,
        "free_memory_bytes": health.free_memory_bytes,
    }


def format_status(status: Status) -> str:
    """Return the status, without its faults, as a two-column table."""
    rows = [(name, value) for name, value in serialize_status(status).items() if name != "faults"]
    return tabulate(rows, tablefmt="plain", disable_numparse=True, missingval="none")
