"""Collects log records from SD cards and boards, without duplicates."""

from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from toolchain.field.records import BootId, Record, RecordError, decode_record, find_records
from toolchain.native import lib
from toolchain.progress import ProgressStage

_BLOCK_BYTES = 2**20  # a multiple of the sector size; on an SD card no record crosses a sector boundary
_LOG_FILE_BYTES = lib.CT_LOG_FILE_SECTORS * lib.CT_SECTOR_BYTES


def is_log_file(path: Path) -> bool:
    """Return whether the name is that of a board's log file."""
    return path.suffix.lower() == ".ctl"


@dataclass
class Log:
    boots: dict[BootId, dict[int, Record]] = field(default_factory=lambda: defaultdict(dict))  # by sequence number
    clips: dict[tuple[str, int], Path] = field(default_factory=dict)  # by boot name and the event's sequence number
    torn_file_count: int = 0  # files whose last write was interrupted, which loses no saved record
    errors: list[str] = field(default_factory=list)

    def add_bytes(self, data: bytes, source_name: str) -> list[tuple[int, int]]:
        """Add the records in `data`, and return the start and end offset of each."""
        spans = []
        for offset, raw in find_records(data):
            spans.append((offset, offset + len(raw)))
            try:
                record = decode_record(raw)
                self.boots[record.boot][record.sequence] = record
            except RecordError as error:
                self._add_error(f"{source_name}: {error}")
        return spans

    def add_card(self, path: Path) -> None:
        """Add the log files and clips below a directory, or the records in a file of any type, such as a card image."""
        with ProgressStage("Reading", unit="MB") as stage:
            if not path.is_dir():
                self._add_file(path, stage)
                return
            for directory, subdirectories, file_names in path.walk(on_error=self._add_os_error):
                subdirectories[:] = sorted(
                    name for name in subdirectories if not name.startswith((".", "$", "System Volume"))
                )
                for file_path in (directory / name for name in sorted(file_names) if not name.startswith(".")):
                    if is_log_file(file_path):
                        self._add_file(file_path, stage)
                    elif file_path.suffix.lower() == ".wav" and file_path.stem.isdecimal():
                        self._add_clip(file_path)

    def _add_clip(self, path: Path) -> None:
        """Keep the longest copy of each clip, and skip a clip that a power cut left without samples."""
        key = path.resolve().parent.parent.name.lower(), int(path.stem)
        try:
            if path.stat().st_size > (self.clips[key].stat().st_size if key in self.clips else lib.CT_WAV_HEADER_BYTES):
                self.clips[key] = path
        except OSError as error:
            self._add_os_error(error)

    def _add_file(self, path: Path, stage: ProgressStage) -> None:
        try:
            with path.open("rb") as file:
                while block := file.read(_BLOCK_BYTES):
                    spans = self.add_bytes(block, str(path))
                    stage.add_completed(len(block) / 1e6)
                    if is_log_file(path):
                        self._check_padding(block, spans, path)
                        if spans and file.tell() < _LOG_FILE_BYTES:
                            self._add_error(
                                f"{path}: has only {file.tell():,} of its {_LOG_FILE_BYTES:,} bytes. Copy it again."
                            )
        except OSError as error:
            self._add_error(f"{path}: {error.strerror}")

    def _check_padding(self, block: bytes, record_spans: list[tuple[int, int]], path: Path) -> None:
        """Report nonzero bytes outside records, except in the last written sector, which a power cut can tear."""
        padding = bytearray(block)
        for start, end in record_spans:
            padding[start:end] = bytes(end - start)
        if not (damage_end := len(padding.rstrip(b"\0"))):
            return
        first_sector = (len(padding) - len(padding.lstrip(b"\0"))) // lib.CT_SECTOR_BYTES
        last_sector = (damage_end - 1) // lib.CT_SECTOR_BYTES
        last_record_sector = record_spans[-1][0] // lib.CT_SECTOR_BYTES if record_spans else 0
        if first_sector == last_sector >= last_record_sector:
            self.torn_file_count += 1
        else:
            self._add_error(f"{path}: is damaged from sector {first_sector}. Its valid records were read.")

    def _add_os_error(self, error: OSError) -> None:
        self._add_error(f"{error.filename}: {error.strerror}")

    def _add_error(self, message: str) -> None:
        if message not in self.errors[-4:]:  # the records of one file can repeat a few messages many times
            self.errors.append(message)
