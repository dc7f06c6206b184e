"""Reads many short recordings, and collects the errors of the unreadable ones."""

from collections.abc import Iterator, Sequence

import numpy as np

from toolchain.audio.discovery import Recording
from toolchain.audio.reader import AudioReader
from toolchain.errors import AudioError, NoReadableAudioError
from toolchain.progress import track_progress


class BatchReader:
    """Iterates over each readable recording with its chunks, up to any read error."""

    def __init__(self, recordings: Sequence[Recording], reader: AudioReader) -> None:
        self._recordings, self._reader = recordings, reader
        self.errors: list[str] = []

    def __iter__(self) -> Iterator[tuple[Recording, list[np.ndarray]]]:
        has_audio = False
        for recording in track_progress(self._recordings, "Reading", unit="files"):
            chunks: list[np.ndarray] = []
            try:
                chunks.extend(self._reader.read_chunks(recording.path))
            except AudioError as error:
                self.errors.append(str(error))
            if chunks:
                has_audio = True
                yield recording, chunks
        if not has_audio:
            raise NoReadableAudioError(self.errors)
