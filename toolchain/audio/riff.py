"""Reads what libsndfile omits from a WAV file: metadata chunks, and samples beyond the declared data size."""

import io
import re
import struct
from collections.abc import Container, Iterator
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO

UNKNOWN_SIZE_MARKERS = {0x7F000008, 0x7FFFF000, 0x7FFFFFFF, 0x80000000, 0xFFFFFFFF}  # written when streaming

_CHUNK_HEADER = struct.Struct("<4sI")
_MAX_CHUNK_COUNT = 64
_MAX_CHUNK_BYTES = 2**22
_MAX_DATA_BYTES = 2**32 - 1
_UNFINALIZED_RIFF_SIZE = 8  # with a data size of 0, makes libsndfile read samples up to the end of the file
_MIN_TRAILING_BYTES = 2**15  # fewer are assumed to be padding or metadata
_CHUNK_NAME = re.compile(rb"[\w ]{4}")
_MAX_METADATA_BYTES = 2**24  # a higher limit would mistake some sample data for a chunk header


def _scan_chunks(file: BinaryIO) -> Iterator[tuple[bytes, int]]:
    """Yield each chunk's name and actual size, with `file` positioned at its contents."""
    if file.read(12)[8:] != b"WAVE":
        return
    while len(header := file.read(_CHUNK_HEADER.size)) == _CHUNK_HEADER.size:
        (name, size), start = _CHUNK_HEADER.unpack(header), file.tell()
        if name == b"data":
            size = _infer_data_size(file, size)
            file.seek(start)
        yield name, size
        file.seek(start + size + size % 2)


def _infer_data_size(file: BinaryIO, declared_size: int) -> int:
    """Return the data size. One that is unset or has overflowed extends to the metadata or the end of the file."""
    start = file.tell()
    available_size = file.seek(0, io.SEEK_END) - start
    if available_size <= declared_size or (
        available_size <= _MAX_DATA_BYTES and declared_size not in (0, *UNKNOWN_SIZE_MARKERS)
    ):
        return declared_size
    unwrapped_size = available_size - (available_size - declared_size) % 2**32
    trailing_size = available_size - (file.seek(start + unwrapped_size + unwrapped_size % 2) - start)
    return (
        unwrapped_size
        if trailing_size < _MAX_METADATA_BYTES and _is_metadata(file.read(_CHUNK_HEADER.size), trailing_size)
        else available_size
    )


def _is_metadata(trailing_data: bytes, trailing_size: int) -> bool:
    name, size = _CHUNK_HEADER.unpack_from(trailing_data.ljust(_CHUNK_HEADER.size, b"\0"))
    return name.startswith(b"ID3") or bool(_CHUNK_NAME.fullmatch(name) and size < trailing_size)


def read_metadata_chunks(path: Path, names: Container[bytes]) -> dict[bytes, bytes]:
    """Return the contents of the chunks in `names`. A file that is not WAV has none."""
    with path.open("rb", buffering=512) as file:
        chunks = islice(_scan_chunks(file), _MAX_CHUNK_COUNT)
        return {name: file.read(min(size, _MAX_CHUNK_BYTES)) for name, size in chunks if name in names}


def count_trailing_bytes(path: Path) -> int:
    """Return the number of bytes after the data chunk, or 0 if they are metadata or zero padding."""
    with path.open("rb", buffering=512) as file:
        size = next(
            (size for name, size in islice(_scan_chunks(file), _MAX_CHUNK_COUNT) if name == b"data"), _MAX_DATA_BYTES
        )
        if (trailing_size := path.stat().st_size - file.seek(size + size % 2, io.SEEK_CUR)) < _MIN_TRAILING_BYTES:
            return 0
        trailing_data = file.read(_MIN_TRAILING_BYTES)
    return 0 if _is_metadata(trailing_data, trailing_size) or not any(trailing_data) else trailing_size


class PatchedWavFile(io.FileIO):
    """A read-only view of a WAV file whose size fields are patched to cover all of its samples."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._size_patches: dict[int, int] = {}  # by offset
        self._data_end = 0
        size = next((size for name, size in islice(_scan_chunks(self), _MAX_CHUNK_COUNT) if name == b"data"), 0)
        if size and self.seek(-4, io.SEEK_CUR) and size > int.from_bytes(self.read(4), "little"):
            self._size_patches, self._data_end = {4: _UNFINALIZED_RIFF_SIZE, self.tell() - 4: 0}, self.tell() + size
        self.seek(0)

    @property
    def is_patched(self) -> bool:
        return bool(self._size_patches)

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        """Treat the end of the samples as the end of the file, so that metadata is not decoded as audio."""
        return (
            super().seek(self._data_end + offset)
            if self._data_end and whence == io.SEEK_END
            else super().seek(offset, whence)
        )

    def readinto(self, buffer: Any) -> int:
        position, count = self.tell(), super().readinto(buffer)
        for offset, size in self._size_patches.items():
            for index, byte in enumerate(size.to_bytes(4, "little"), offset - position):
                if 0 <= index < count:
                    memoryview(buffer)[index] = byte
        return count
