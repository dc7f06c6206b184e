"""Finds the files that may be annotation tables, and the recordings that they name."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Container, Iterator
from pathlib import Path, PurePath, PureWindowsPath

from toolchain.annotations.reader import TABLE_SUFFIXES
from toolchain.annotations.table_names import get_recording_stems
from toolchain.errors import ToolchainError
from toolchain.file_types import AUDIO_SUFFIXES

COVERS_FILE = "covers.txt"
# Unsupported formats that may hold annotations. They are only searched, to exclude the recordings that they describe.
_WORKBOOK_SUFFIXES = (".xls", ".xlsm", ".xlsb", ".ods", ".numbers")
BINARY_SUFFIXES = (*_WORKBOOK_SUFFIXES, ".textgrid", ".eaf", ".svl", ".parquet", ".feather", ".rds", ".mat")
STRUCTURED_SUFFIXES = (".json", ".jsonl", ".jams", ".xml", ".yaml", ".yml", ".aup")
_OTHER_TEXT_SUFFIXES = (".lab", ".label", ".labels", ".ann", ".sel", ".tab", ".tbl", ".srt", ".vtt", ".rttm")
_SUFFIXES = (*TABLE_SUFFIXES, *BINARY_SUFFIXES, *STRUCTURED_SUFFIXES, *_OTHER_TEXT_SUFFIXES)


def find_table_paths(directory: Path, audio_directories: Container[Path]) -> Iterator[Path]:
    """Yield candidate tables in `directory` and in its subdirectories that hold no audio, such as annotations/."""
    with os.scandir(directory) as scan:
        entries = [entry for entry in scan if not entry.name.startswith((".", "~$"))]
    for entry in entries:
        if entry.is_dir():
            path = Path(entry.path)
            is_cycle = entry.is_symlink() and directory.resolve().is_relative_to(path.resolve())
            is_candidate = path not in audio_directories and not is_cycle and os.access(path, os.R_OK | os.X_OK)
            if is_candidate and not (path / "model.json").exists():
                yield from find_table_paths(path, audio_directories)
        elif entry.name.lower().endswith(_SUFFIXES) and entry.name != COVERS_FILE and entry.is_file():
            yield Path(entry.path)


def _normalize_name(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


class RecordingIndex:
    """Finds recordings by the names that tables give, which may come from another computer or file format."""

    def __init__(self, recordings: list[Path]) -> None:
        self.recordings = recordings
        self._by_name: dict[str, list[Path]] = defaultdict(list)
        for path in recordings:
            self._by_name[_normalize_name(path.name)].append(path)
            self._by_name[_normalize_name(path.stem)].append(path)

    def get_matches(self, name: str) -> list[Path]:
        """Return the recordings with the file name of `name`, or else with its stem."""
        path = PureWindowsPath(name)  # accepts either slash
        return self._by_name.get(_normalize_name(path.name)) or self._by_name.get(_normalize_name(path.stem)) or []

    def get_file(self, name: str) -> list[Path]:
        """Return the recordings that `name` matches, if it ends in an audio suffix."""
        return self.get_matches(name) if name.lower().endswith(tuple(AUDIO_SUFFIXES)) else []

    def has_name(self, name: str) -> bool:
        """Return whether `name` is exactly the file name or stem of a recording."""
        return _normalize_name(name) in self._by_name

    def resolve_name(self, table: Path, name: str) -> Path:
        """Return the recording that `table` calls `name`. Raises ToolchainError unless exactly one matches."""
        if not (matches := self.get_matches(name)):
            raise ToolchainError(f"{table} names {name!r}, which is not among the recordings beside or below it.")
        return _select_closest(table, PurePath(table.parent, *PureWindowsPath(name).parts), matches)

    def find_same_stem_recording(self, table: Path) -> Path | None:
        """Return rec1.wav for rec1.txt or rec1.Table.1.selections.txt."""
        for stem in map(_normalize_name, get_recording_stems(table.name)):
            if stem in self._by_name:
                return _select_closest(table, table, self._by_name[stem])
        return None

    def find_recordings_in_name(self, table: Path) -> list[Path]:
        """Return the recordings whose stem is the longest run of words in the table's name, as b in b_labels.csv."""
        parts = re.split(r"([ _.-])", _normalize_name(table.stem))
        runs = ("".join(parts[start:end]) for start in range(0, len(parts), 2) for end in range(len(parts), start, -2))
        return self._by_name.get(max(filter(self.has_name, runs), key=len, default=""), [])


def _select_closest(table: Path, reference: PurePath, matches: list[Path]) -> Path:
    """Return the match that shares the most trailing directories with `reference`."""
    for depth in range(1, len(reference.parts) if len(matches) > 1 else 0):
        directories = reference.parent.parts[-depth:]
        matches = [path for path in matches if path.parent.parts[-depth:] == directories] or matches
    if len(matches) > 1:
        raise ToolchainError(f"{table} could mean {matches[0]} or {matches[1]}. Give the path in a column named file.")
    return matches[0]
