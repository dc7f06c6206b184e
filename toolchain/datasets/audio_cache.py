"""Keeps training audio in a temporary file, so that memory use does not grow with the data set."""

import tempfile
import weakref
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from toolchain.atomic_write import name_write_errors
from toolchain.audio.reader import AudioReader
from toolchain.datasets.dataset import AnnotatedRecording
from toolchain.progress import track_progress


class AudioCache:
    """An append-only 1-D array on disk. The file is deleted with the last reference to the cache or to its arrays."""

    def __init__(self, dtype: DTypeLike = np.int16) -> None:
        self._dtype, self._length = np.dtype(dtype), 0
        # Unbuffered, so that a full disk raises in append_chunks, and not in a later read or in close.
        self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115 (closed by the next line)
        weakref.finalize(self, self._file.close)

    def append_array(self, samples: np.ndarray) -> CachedArray:
        return self.append_chunks([samples])

    def append_chunks(self, chunks: Iterable[np.ndarray]) -> CachedArray:
        """Append `chunks`, flattened, as one array. A disk-full OSError has the temporary directory as its filename."""
        start = self._length
        with name_write_errors(tempfile.gettempdir()):
            for chunk in chunks:
                self._file.seek(self._length * self._dtype.itemsize)
                remaining = memoryview(chunk.astype(self._dtype, casting="no", copy=False).tobytes())
                while remaining:
                    remaining = remaining[self._file.write(remaining) :]
                self._length += chunk.size
        return CachedArray(self, range(start, self._length))

    def append_recordings(
        self,
        recordings: Sequence[AnnotatedRecording],
        reader: AudioReader,
        transform: Callable[[Iterable[np.ndarray]], Iterable[np.ndarray]] = iter,
    ) -> list[CachedArray]:
        """Append each recording's own channel. `transform` maps one recording's chunks to those to store."""
        return [
            self.append_chunks(transform(replace(reader, channel=recording.channel).read_chunks(recording.path)))
            for recording in track_progress(recordings, "Reading", unit="recordings")
        ]

    def read_range(self, indices: range) -> np.ndarray:
        self._file.seek(indices.start * self._dtype.itemsize)
        return np.frombuffer(self._file.read(len(indices) * self._dtype.itemsize), self._dtype)

    def map_to_memory(self) -> np.ndarray:
        """Return a read-only memory map of all that has been appended, for fast random access."""
        return np.asarray(np.memmap(self._file, self._dtype, "r", shape=self._length))


@dataclass(frozen=True, slots=True)
class CachedArray:
    """A 1-D array in an AudioCache. `np.asarray` reads it, and slicing does not."""

    cache: AudioCache
    indices: range

    def __len__(self) -> int:
        return len(self.indices)

    def __getitem__(self, key: slice) -> CachedArray:
        return CachedArray(self.cache, self.indices[key])

    def __array__(self, dtype: np.dtype | None = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.cache.read_range(self.indices), dtype, copy=copy)


@dataclass(frozen=True)
class LazyArrays(Sequence[np.ndarray]):
    """A sequence that reads each of `items` when it is accessed."""

    items: Sequence[CachedArray | np.ndarray]

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, index: Any) -> Any:
        return np.asarray(self.items[index])
