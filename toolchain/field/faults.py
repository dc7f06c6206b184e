"""Names and messages for a board's faults, reset reasons and stop reasons. The names are JSON and CSV values."""

import math
from typing import Any, NamedTuple

from toolchain.native import lib

_FULL_SCALE = 32768


class _Fault(NamedTuple):
    name: str
    hint: str


_FAULTS = {
    lib.CT_FAULT_MICROPHONE_DEAD: _Fault(
        "dead microphone", "It delivers no samples, or only zeros. Check its board and cable."
    ),
    lib.CT_FAULT_MICROPHONE_STUCK: _Fault("stuck microphone", "Its samples are constant. Switch the board off and on."),
    lib.CT_FAULT_MICROPHONE_CLIPPING: _Fault("clipping microphone", "Lower the gain with `toolchain settings --gain`."),
    lib.CT_FAULT_MODEL: _Fault(
        "model cannot listen", "It has no front end, or the microphone does not support its sample rate."
    ),
    lib.CT_FAULT_CARD_MISSING: _Fault("missing card", "Records stay in the board's flash, and no clips are saved."),
    lib.CT_FAULT_CARD_SLOW: _Fault("slow card", "A write took over 0.5 s, so clips may be lost. Try another SD card."),
    lib.CT_FAULT_CARD_FULL: _Fault("full card", "No more clips are saved. Logging continues while there is space."),
    lib.CT_FAULT_CARD_UNUSABLE: _Fault("unusable card", "Format it as FAT32 on a computer, or try another SD card."),
    lib.CT_FAULT_UNDATED: _Fault("clock not set", "Any command that connects to the board sets it."),
    lib.CT_FAULT_LOW_BATTERY: _Fault("low battery", "Listening stops until it is charged."),
    lib.CT_FAULT_FLASH_FULL: _Fault(
        "flash log full", "New records are dropped. Insert an SD card, or run `toolchain pull --port`."
    ),
}
CARD_FAILURES = lib.CT_FAULT_CARD_MISSING | lib.CT_FAULT_CARD_UNUSABLE
MICROPHONE_FAILURES = lib.CT_FAULT_MICROPHONE_DEAD | lib.CT_FAULT_MICROPHONE_STUCK

RESET_REASON_NAMES = {
    lib.CT_RESET_POWER_ON: "power-on",
    lib.CT_RESET_BROWNOUT: "brown-out",
    lib.CT_RESET_WATCHDOG: "watchdog",
    lib.CT_RESET_PANIC: "crash",
}

STOP_REASON_NAMES = {
    lib.CT_STOP_SCHEDULE: "schedule",
    lib.CT_STOP_HOST: "stopped by a computer",
    lib.CT_STOP_SETTINGS: "settings changed",
    lib.CT_STOP_CLOCK: "clock set",
    lib.CT_STOP_LOW_BATTERY: "low battery",
    lib.CT_STOP_LOST_SAMPLES: "samples lost",
    lib.CT_STOP_MICROPHONE: "microphone stalled",
}


def list_fault_names(faults: int) -> list[str]:
    """Return the name of each CT_FAULT_* bit that is set in `faults`."""
    return [fault.name for bit, fault in _FAULTS.items() if faults & bit]


def format_duration(duration_s: float) -> str:
    """Return a duration as text for a message."""
    if duration_s < 120:
        return f"{duration_s:.0f} s"
    return f"{duration_s / 60:.1f} min" if duration_s < 3600 else f"{duration_s / 3600:,.1f} h"


def describe_faults(faults: int, microphone_fault_s: float) -> dict[int, str]:
    """Return the name of each fault bit that is set, with the duration of a dead or stuck microphone."""
    names = {bit: fault.name for bit, fault in _FAULTS.items() if faults & bit}
    if microphone_bits := [bit for bit in names if bit & MICROPHONE_FAILURES]:
        name = " or ".join(names.pop(bit) for bit in microphone_bits)
        duration = f" for {format_duration(microphone_fault_s)}" if microphone_fault_s else ""
        return {microphone_bits[0]: name + duration, **names}
    return names


def format_faults(health: Any, microphone_fault_s: float) -> list[str]:
    """Return a message with a hint for each fault in a ct_health_record, and one for any lost samples."""
    names = describe_faults(health.faults, microphone_fault_s)
    messages = [f"{name.capitalize()}. {_FAULTS[bit].hint}" for bit, name in names.items()]
    if health.lost_samples:
        messages.append(
            f"{health.lost_samples:,} samples were lost. Check the model's CPU load with `toolchain profile`."
        )
    return messages


def is_flat(levels: Any) -> bool:
    """Return whether the variance of the samples in a ct_levels is at most 1."""
    return bool(levels.mean_square <= 1)


def convert_to_dbfs(mean_square: int) -> float:
    """Return the level relative to a full-scale square wave. The minimum is -90.3 dB, for a `mean_square` of 1 or 0."""
    return round(10 * math.log10(max(mean_square, 1) / _FULL_SCALE**2), 1)
