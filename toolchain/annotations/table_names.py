"""Derives a recording's name from the name of its annotation table."""

import re
from pathlib import PurePath

from toolchain.file_types import AUDIO_SUFFIXES

_TOOL_SUFFIX = re.compile(r"\.(table\.\d+\.selections|birdnet\.(results|selection)\b.*)$", re.IGNORECASE)


def get_recording_stems(table_name: str) -> list[str]:
    """Return the recording names or stems that a per-recording table may describe, longest first.

    `a.b.txt` gives `a.b` and `a`. An audio suffix, or the suffix that Raven or BirdNET appends, marks the end of
    the name: `a.b.wav.txt` gives `a.b.wav` and `a.b`, and `a.b.Table.1.selections.txt` gives only `a.b`.
    """
    name, tool_suffix_count = _TOOL_SUFFIX.subn("", PurePath(table_name).stem)
    parts, stems = name.split("."), []
    for count in range(len(parts), 0, -1):
        stems.append(".".join(parts[:count]))
        if count > 1 and f".{parts[count - 1].lower()}" in AUDIO_SUFFIXES:
            return [*stems, ".".join(parts[: count - 1])]
    return stems[:1] if tool_suffix_count else stems
