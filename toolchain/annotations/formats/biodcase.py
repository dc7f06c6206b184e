"""Conventions of BioDCASE Task 2's tables, which have clock times instead of offsets into a file."""

import re
from collections.abc import Iterable
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import PureWindowsPath

from toolchain.audio.timestamps import parse_file_name_time

COLUMNS = ("dataset", "filename", "annotation", "start_datetime", "end_datetime")
NAME_EXAMPLE = "2014-02-18T21-00-00_000.wav"
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)

_MERGED_LABELS = {
    "bma": "bmabz",
    "bmb": "bmabz",
    "bmz": "bmabz",
    "bmd": "d",
    "bpd": "d",
    "bp20": "bp",
    "bp20plus": "bp",
}


def get_merged_label(label: str) -> str:
    """Return the class under which the task scores a call type."""
    return _MERGED_LABELS.get(label.casefold(), label)


def list_unscored_labels(labels: Iterable[str]) -> list[str]:
    """Return the `labels` that map to none of the task's classes."""
    return [label for label in labels if get_merged_label(label) not in _MERGED_LABELS.values()]


@lru_cache
def parse_start_time(name: str) -> datetime | None:
    """Return the timestamp in the file `name`, or None. The task's times are UTC."""
    start = parse_file_name_time(PureWindowsPath(name).name)
    return start and start.replace(tzinfo=UTC)


def parse_offset_s(start: datetime, cell: str) -> float:
    """Return the seconds from `start` to the ISO time `cell`, UTC by default. Raises ValueError with the cause."""
    # A spreadsheet may drop the seconds, and fromisoformat would accept the truncated time.
    if not re.search(r"\d\d:\d\d:\d\d", cell):
        raise ValueError("is not a time with seconds, such as 2014-02-18T21:32:03.876700+00:00")
    try:
        time = datetime.fromisoformat(cell)
    except ValueError:
        raise ValueError("is not an ISO time, such as 2014-02-18T21:32:03.876700+00:00") from None
    return (time.replace(tzinfo=time.tzinfo or UTC) - start).total_seconds()
