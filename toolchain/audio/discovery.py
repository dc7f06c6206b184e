"""Expands file and directory arguments into a list of named recordings."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from toolchain.errors import ToolchainError
from toolchain.file_types import AUDIO_SUFFIXES, READABLE_AUDIO_SUFFIXES

if TYPE_CHECKING:
    from toolchain.audio.timestamps import Clock

_SYSTEM_DIRECTORIES = {"$recycle.bin", "system volume information", "lost+found", "@eadir", "#recycle"}


@dataclass(frozen=True)
class Recording:
    path: Path
    name: str  # relative to the argument under which it was found
    duration_s: float | None = None  # only if there is no audio file, as for a board's listening session
    clock: Clock | None = None  # maps offsets to clock times, if the start time is known
    analyzed_channel_count: int = 1


def list_audio_files(directory: Path) -> list[Path]:
    """Return the sorted recordings under `directory`. Follows links, and skips hidden and system files."""
    # The key gives the order of Path comparison, which is several times slower.
    return sorted(_walk_directory(directory, frozenset()), key=lambda path: os.path.normcase(path).split(os.sep))  # noqa: PTH206


def _walk_directory(directory: Path, ancestors: frozenset[Path]) -> Iterator[Path]:
    if (resolved_path := directory.resolve()) in ancestors:
        return
    try:
        entries = list(os.scandir(directory))
    except OSError:
        yield directory  # reading it reports the error, and the batch continues
        return
    for entry in entries:
        if entry.name.startswith(".") or entry.name.lower() in _SYSTEM_DIRECTORIES:
            continue
        path = directory / entry.name
        if entry.is_symlink() and not path.exists():
            if path.suffix.lower() in (*AUDIO_SUFFIXES, ""):  # no suffix: a directory on an unmounted disk
                yield path
        elif entry.is_dir():
            yield from _walk_directory(path, ancestors | {resolved_path})
        elif path.suffix.lower() in AUDIO_SUFFIXES:
            yield path


def find_recordings(arguments: Iterable[Path]) -> list[Recording]:
    """Return the recordings in `arguments`, or raise ToolchainError. Duplicate names become the paths as given."""
    names: dict[Path, str] = {}
    for argument in arguments:
        if not argument.exists():
            raise ToolchainError(f"{argument} does not exist.")
        if argument.is_dir():
            depth = len(argument.parts)  # Path.relative_to is slow
            names |= {path: "/".join(path.parts[depth:]) or "." for path in list_audio_files(argument)}
        else:
            names[argument] = argument.name
    if not names:
        raise ToolchainError(f"Found no recordings ({', '.join(READABLE_AUDIO_SUFFIXES)}).")
    name_counts = Counter(names.values())
    return [Recording(path, name if name_counts[name] == 1 else path.as_posix()) for path, name in names.items()]
