"""Reads the audio of clips and annotated recordings."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import Any

import numpy as np

from toolchain.audio.decoder import open_decoder
from toolchain.audio.reader import AudioReader
from toolchain.datasets.dataset import AnnotatedRecording, Clip


def read_file_channels(file: Clip | AnnotatedRecording, reader: AudioReader) -> Iterator[np.ndarray]:
    """Yield the whole file as int16 chunks of channels x samples: `channel`, then `other_channels`."""
    with open_decoder(file.path) as source:
        yield from reader.read_channels(source, [file.channel, *file.other_channels])


def read_clips(clips: Iterable[Clip], reader: AudioReader) -> Iterator[np.ndarray]:
    """Yield the int16 samples of each clip's `channel`."""
    return (channels[0] for channels in read_clip_channels(clips, reader))


def read_clip_channels(clips: Iterable[Clip], reader: AudioReader) -> Iterator[np.ndarray]:
    """Yield each clip as channels x samples. Consecutive clips of one recording cost one pass over it."""
    for (_, _, other_channels), members in groupby(clips, lambda clip: (clip.path, clip.channel, clip.other_channels)):
        empty = np.empty((1 + len(other_channels), 0), np.int16)
        chunks, buffer, offset = None, empty, 0
        for clip in members:
            if clip.span_s is None:
                yield np.hstack([empty, *read_file_channels(clip, reader)])
                continue
            start = round(clip.span_s[0] * reader.sample_rate)
            end = start + round((clip.span_s[1] - clip.span_s[0]) * reader.sample_rate)
            if chunks is None or start < offset:
                chunks, buffer, offset = read_file_channels(clip, reader), empty, 0
            while offset + buffer.shape[1] < end and (chunk := next(chunks, None)) is not None:
                drop_count = min(buffer.shape[1], start - offset)
                buffer, offset = np.hstack([buffer[:, drop_count:], chunk]), offset + drop_count
            yield buffer[:, start - offset : end - offset].copy()


class ClipSamples(Sequence[np.ndarray]):
    """The clips as channels x samples, read on access, since a list of them may not fit in memory."""

    def __init__(self, clips: Sequence[Clip], reader: AudioReader) -> None:
        self._clips, self._reader = clips, reader

    def __len__(self) -> int:
        return len(self._clips)

    def __iter__(self) -> Iterator[np.ndarray]:
        return read_clip_channels(self._clips, self._reader)

    def __getitem__(self, index: Any) -> Any:
        return next(read_clip_channels([self._clips[index]], self._reader))
