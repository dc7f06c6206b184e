"""Recognizes column headings. Headings are compared as keys: without case, spaces or punctuation."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

# Each role's headings, in order of preference.
ROLE_KEYS = {
    "clock start": ("startdatetime",),
    "clock end": ("enddatetime",),
    "dataset": ("dataset",),
    "file": ("file", "beginpath", "beginfile", "filename"),
    "file offset": ("fileoffsets",),
    "selection": ("selection",),
    "channel": ("channel",),
    "low": ("lowhz", "lowfreqhz", "lowfrequency", "lowfrequencyhz"),
    "high": ("highhz", "highfreqhz", "highfrequency", "highfrequencyhz"),
    "score": ("score", "confidence"),
}
# Less specific than ROLE_KEYS["file"]: used if the column has values and no column has audio file names.
OTHER_FILE_KEY = re.compile(
    r"(in|input|audio|sound|wav|source)?(files?|path)(name|path|id)?|(recording|rec|clip|audio|wav)(name|id|no|number)?"
)
DIRECTORY_KEYS = ("indir", "directory", "folder")  # in path order
SPECIES_NAME_KEYS = ("commonname", "scientificname", "speciescode")  # synonyms, in order of preference
LABEL_KEYS = (
    *("annotation", "species", "class", "calltype", "eventlabel"),
    *("manualid", "autoid", "top1match"),  # Kaleidoscope
    *SPECIES_NAME_KEYS,
)
# Beside a label, these say whether it is present.
PRESENCE_KEYS = (
    *("present", "presence", "detected", "detection", "heard", "observed", "occurrence", "positive"),
    *("call", "iscall", "hascall", "callpresent", "ispresent", "target", "prediction", "predicted"),
)
COUNT_KEYS = ("count", "callcount", "ncalls", "abundance")
# False may mean "not a call" or "not reviewed yet".
REVIEW_KEYS = ("correct", "iscorrect", "valid", "isvalid", "validated", "verified", "confirmed", "accepted")
_SITE_KEY = re.compile(
    r"(site|station|location|locality|plot|point|transect|recorder|device|deployment|sensor|serial)"
    r"(name|id|code|no|number)?"
)
# A heading with one of these words describes a call. It names neither a class nor a recording.
_ATTRIBUTE_WORDS = frozenset(
    re.findall(
        r"\w+",
        "quality certainty confidence conf probability prob score rank grade snr overlap distance count sex age type "
        "behavior behaviour note notes comment comments remark remarks observer annotator reviewer reviewed checked "
        "model detector species freq frequency hz khz db amplitude power selec index row unnamed",
    )
)
IGNORED_KEYS = ("ignored", "view", "endfile", "endpath", "annotator", "outfile", "outfilefs", "outfilezc")

_TIME_NAMES = {
    "start": (
        *("start", "begintime", "starttime", "onset", "onsettime", "begin", "from"),
        *("timestart", "tstart", "tmin", "startoffset", "eventstart"),
    ),
    "end": ("end", "endtime", "stop", "stoptime", "timeend", "tend", "tmax", "endoffset", "eventend", "to"),
    "offset": ("offset", "offsettime"),
    "duration": ("duration", "length", "deltatime", "dur"),
}
# Seconds per unit, in order of preference. None requires colon notation.
_UNITS: dict[str, float | None] = {
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds", "inseconds"), 1),
    **dict.fromkeys(("ms", "msec", "millisecond", "milliseconds"), 0.001),
    "": 1,
    **dict.fromkeys(("mmss", "minsec", "hmmss", "hhmmss", "hms"), None),
    **dict.fromkeys(("min", "mins", "minute", "minutes"), 60),
}
_TIME_KEYS = {name + unit: (role, unit) for unit in _UNITS for role, names in _TIME_NAMES.items() for name in names}
RESERVED_KEYS = frozenset(IGNORED_KEYS).union(DIRECTORY_KEYS, _TIME_KEYS, *ROLE_KEYS.values())


@dataclass(frozen=True, slots=True)
class TimeColumn:
    index: int
    unit: str  # as in the heading's key; empty if it has none

    @property
    def unit_s(self) -> float | None:
        return _UNITS[self.unit]


def normalize_heading(heading: str) -> str:
    """Return `heading` without case, spaces or punctuation."""
    return re.sub(r"[\W_]", "", heading).casefold()


def is_site_heading(heading: str) -> bool:
    """Return whether the column names a location or a recorder, between which file names may repeat."""
    return bool(_SITE_KEY.fullmatch(normalize_heading(heading)))


def is_attribute_heading(heading: str) -> bool:
    """Return whether the column is a known attribute of a call, such as its quality."""
    key, words = normalize_heading(heading), re.findall(r"[a-z]+", heading.lower())
    return key in (*LABEL_KEYS, *COUNT_KEYS, *REVIEW_KEYS) or not _ATTRIBUTE_WORDS.isdisjoint(words)


def find_column(keys: Sequence[str], candidates: Iterable[str]) -> int | None:
    """Return the index in `keys` of the first of `candidates` that is present."""
    return next((keys.index(key) for key in candidates if key in keys), None)


def list_time_columns(keys: Sequence[str], role: str) -> list[TimeColumn]:
    """Return the columns whose heading has the time `role`, in order of preference."""
    present = set(keys)
    return [
        TimeColumn(keys.index(key), unit)
        for key, (key_role, unit) in _TIME_KEYS.items()
        if key_role == role and key in present
    ]


def find_time_columns(keys: Sequence[str]) -> dict[str, TimeColumn]:
    """Return the `start` column with the `end` or `duration` column, or nothing if there is no such pair."""
    start, end, offset, duration = (next(iter(list_time_columns(keys, role)), None) for role in _TIME_NAMES)
    if start is None:  # Kaleidoscope's OFFSET is the start
        return {"start": offset, "duration": duration} if offset and duration else {}
    if end:
        return {"start": start, "end": end}
    if offset and (not duration or keys[start.index].startswith("onset")):
        return {"start": start, "end": offset}
    return {"start": start, "duration": duration} if duration else {}


def is_header(cells: Sequence[str]) -> bool:
    """Return whether `cells` has the headings of a time interval."""
    keys = list(map(normalize_heading, cells))
    return bool(find_time_columns(keys)) or {*ROLE_KEYS["clock start"], *ROLE_KEYS["clock end"]} <= set(keys)
