"""Converts a board's settings between option text and the stored ct_settings struct."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from toolchain.errors import ToolchainError
from toolchain.field.records import decode_score, encode_score, unpack_struct
from toolchain.native import ffi, lib

_GAINS = [str(db) for db in range(0, lib.CT_MAX_GAIN_DB + 1, lib.CT_GAIN_STEP_DB) if db != lib.CT_UNSUPPORTED_GAIN_DB]
_TIME_PATTERN = r"(\d\d?):([0-5]\d)"
_SECONDS_PER_UNIT = {"": 1, "s": 1, "m": 60, "min": 60, "h": 3600}

_VALID_VALUES = {
    "threshold": "a score from 0 to 1, or `model` for the model's threshold",
    "gain": f"one of {', '.join(_GAINS)} dB",
    "schedule": f"up to {lib.CT_MAX_WINDOWS} daily windows in UTC, as in 03:30-09:00,18:00-21:00, or `always`",
    "duty": f"time listening/time asleep, as in 60s/4m, each from {lib.CT_MIN_DUTY_S} s to 24 h, or `off`",
    "clips": "`on` or `off`",
    "pre_roll": f"from 0 to {lib.CT_MAX_PRE_ROLL_MS / 1000:g} seconds",
    "low_battery": f"from {lib.CT_MIN_BATTERY_MV / 1000:g} to {lib.CT_MAX_BATTERY_MV / 1000:g} volts, or `off`",
}


def get_default_settings() -> bytes:
    """Return the settings of a board that has never been configured."""
    settings = ffi.new("ct_settings *")
    lib.ct_settings_set_defaults(settings)
    return bytes(ffi.buffer(settings))


def update_settings(stored: bytes, changes: Mapping[str, str], model_id: str) -> bytes:
    """Return `stored` with `changes`, which maps setting names to text. Raise ToolchainError for an invalid value.

    A threshold is stored with `model_id`, since scores of different models are not comparable.
    """
    settings = unpack_struct("ct_settings", stored)
    for name, text in changes.items():
        try:
            for member, value in _PARSERS[name](text.strip().lower()).items():
                setattr(settings, member, value)
            if name == "threshold" and text.strip().lower() != "model":
                settings.threshold_model = bytes.fromhex(model_id)
            is_valid = lib.ct_settings_validate(settings) == lib.CT_SETTINGS_OK
        except ValueError, LookupError, OverflowError:
            is_valid = False
        if not is_valid:
            raise ToolchainError(f"--{name.replace('_', '-')} must be {_VALID_VALUES[name]}; not {text!r}.")
    return bytes(ffi.buffer(settings))


def validate_changes(changes: Mapping[str, str]) -> None:
    """Raise ToolchainError if `update_settings` would reject `changes`. It needs no board."""
    update_settings(get_default_settings(), changes, model_id="")


def format_settings(stored: bytes, model_id: str) -> dict[str, str]:
    """Return each setting as text that `update_settings` accepts."""
    settings = unpack_struct("ct_settings", stored)
    windows = [
        f"{_format_time_of_day(window.start_minute)}-{_format_time_of_day(window.end_minute)}"
        for window in list_daily_windows(settings)
    ]
    has_threshold = bytes(settings.threshold_model).hex() == model_id
    return {
        "threshold": str(decode_score(settings.threshold)) if has_threshold else "model",
        "gain": str(settings.gain_db),
        "schedule": ",".join(windows) or "always",
        "duty": f"{settings.listen_s}s/{settings.sleep_s}s" if settings.sleep_s else "off",
        "clips": "on" if settings.saves_clips else "off",
        "pre_roll": f"{settings.pre_roll_ms / 1000:g}",
        "low_battery": f"{settings.low_battery_mv / 1000:g}" if settings.low_battery_mv else "off",
    }


def list_daily_windows(settings: Any) -> list[Any]:
    """Return the windows of a ct_settings that are in use."""
    return [window for window in settings.windows if window.start_minute != window.end_minute]


def describe_undated_behavior(stored: bytes) -> str | None:
    """Return what a board with these settings does without a date, or None if it has no daily windows."""
    if not list_daily_windows(unpack_struct("ct_settings", stored)):
        return None
    return (
        "A power cut loses the date. Until a computer next connects, the board then listens for the same total time "
        "each day, spread evenly over 24 hours, and saves no clips."
    )


def _format_time_of_day(minutes: int) -> str:
    return f"{minutes // 60:02}:{minutes % 60:02}"


def _match_groups(pattern: str, text: str) -> tuple[str, ...]:
    if not (match := re.fullmatch(rf"\s*{pattern}\s*", text)):
        raise ValueError
    return match.groups()


def _parse_window(text: str) -> tuple[int, int]:
    numbers = list(map(int, _match_groups(rf"{_TIME_PATTERN}\s*[-\N{{EN DASH}}]\s*{_TIME_PATTERN}", text)))
    start_minute, end_minute = 60 * numbers[0] + numbers[1], 60 * numbers[2] + numbers[3]
    if start_minute == end_minute:  # ambiguous between 0 and 24 hours
        raise ValueError
    return start_minute, 0 if end_minute == lib.CT_MINUTES_PER_DAY else end_minute


def _parse_schedule(text: str) -> dict[str, Any]:
    windows = [] if text == "always" else [_parse_window(part) for part in text.split(",")]
    if (0, 0) in windows:  # 00:00-24:00
        windows = []
    return {"windows": windows + [(0, 0)] * (lib.CT_MAX_WINDOWS - len(windows))}


def _parse_duration_s(text: str) -> int:
    count, unit = _match_groups(r"([1-9]\d*)\s*([a-z]*)", text)
    return int(count) * _SECONDS_PER_UNIT[unit]


def _parse_duty_cycle(text: str) -> dict[str, Any]:
    listen_s, sleep_s = (0, 0) if text == "off" else map(_parse_duration_s, text.split("/"))
    return {"listen_s": listen_s, "sleep_s": sleep_s}


def _parse_thousandths(text: str, unit: str) -> int:
    return round(1000 * float(text.removesuffix(unit)))


# Each returns values by ct_settings member.
_PARSERS: dict[str, Callable[[str], dict[str, Any]]] = {
    "threshold": lambda text: {
        "threshold": 0 if text == "model" else encode_score(float(text)),
        "threshold_model": bytes(lib.CT_MODEL_ID_BYTES),
    },
    "gain": lambda text: {"gain_db": int(text.removesuffix("db"))},
    "schedule": _parse_schedule,
    "duty": _parse_duty_cycle,
    "clips": lambda text: {"saves_clips": ["off", "on"].index(text)},
    "pre_roll": lambda text: {"pre_roll_ms": _parse_thousandths(text, "s")},
    "low_battery": lambda text: {"low_battery_mv": 0 if text == "off" else _parse_thousandths(text, "v")},
}
