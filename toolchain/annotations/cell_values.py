"""Recognizes cell values with a special meaning: missing data, an unknown class, presence and absence."""

import re
import unicodedata
from enum import Enum, auto


class Presence(Enum):
    PRESENT = auto()
    ABSENT = auto()
    UNKNOWN = auto()


_MISSING_VALUES = frozenset(("", "na", "n/a", "#n/a", "<na>", "nan", "null", "none"))
_UNKNOWN_LABELS = _MISSING_VALUES | {"unk", "unknown", "unidentified", "noid", "no id", "?", "??", "???"}
_ABSENCE_LABELS = frozenset(("nocall", "no call", "no_call", "no-call", "absent", "neg"))
_PRESENCE_BY_VALUE = {
    **dict.fromkeys(("1", "true", "t", "yes", "y", "pos", "positive", "present"), Presence.PRESENT),
    **dict.fromkeys(("0", "false", "f", "no", "n", "negative", *_ABSENCE_LABELS), Presence.ABSENT),
    **dict.fromkeys(_UNKNOWN_LABELS, Presence.UNKNOWN),
}


def is_missing(cell: str) -> bool:
    """Return whether `cell` is empty, or a missing-value marker such as R's NA."""
    return cell.lower() in _MISSING_VALUES


def is_unknown_label(label: str) -> bool:
    """Return whether `label` marks a sound that was not identified."""
    return label.lower() in _UNKNOWN_LABELS


def is_absence_label(label: str) -> bool:
    """Return whether `label` states that there is no call, as BirdNET's `nocall` does."""
    return label.lower() in _ABSENCE_LABELS


def normalize_value(cell: str) -> str:
    """Return `cell` in lower case, without a trailing period or zero fraction."""
    return re.sub(r"[.,]0*$", "", unicodedata.normalize("NFKC", cell).lower())


def parse_presence(cell: str) -> Presence | None:
    """Parse a Boolean cell such as 1, FALSE or DCASE's POS. Return None for any other value."""
    return _PRESENCE_BY_VALUE.get(normalize_value(cell))
