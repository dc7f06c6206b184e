"""Decodes an audio file as far as it is intact, and diagnoses truncation and damage."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import numpy as np
import soundfile

from toolchain.audio.riff import UNKNOWN_SIZE_MARKERS, PatchedWavFile, count_trailing_bytes
from toolchain.errors import AudioError

UNBOUNDED = 2**62  # a count with no limit; libsndfile reports more frames than this if the length is unknown

_MAX_CHUNK_VALUES = 2**18  # frames x channels
_MIN_UNDECODED_BYTES = 2**12  # fewer are assumed to be a tag
_READ_AHEAD_BYTES = 2**13  # the FLAC decoder reads up to this far beyond what it decodes
_WAV_FORMATS = ("WAV", "WAVEX")
_SEEKABLE_SUBTYPES = {"PCM_U8", "PCM_S8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE"}
_TRUNCATED_CHUNK_LOG = re.compile(r"(?:data|SSND|riff|Riff size) : (\d+) \(should be (\d+)\)")  # in libsndfile's log
_TRUNCATED_OGG_LOG = "lacks an end-of-stream bit"  # in libsndfile's log
_ID3_HEADER_BYTES = 10  # the last four give the size of the tag, in seven bits each
_MP3_LENGTH_HEADER = re.compile(rb"(?:Xing|Info)\0\0\0")
_SIZE_TOLERANCE_BYTES = 512  # some writers count the header in the size of the data


class _SequentialSoundFile(soundfile.SoundFile):  # type: ignore[misc]
    def seekable(self) -> bool:
        """Prevent soundfile from seeking after every read, which corrupts MP3 decoding."""
        return False

    def flush(self) -> None:
        """Prevent the fsync that soundfile calls on closing."""


class AudioDecoder:
    """An open audio file. Reading stops at damage without raising; `check_complete` then raises."""

    def __init__(self, file: _SequentialSoundFile, path: Path, raw_file: BinaryIO | None = None) -> None:
        """`raw_file`, for a compressed format, shares its file offset with `file`."""
        self._file, self.path, self._raw_file = file, path, raw_file
        self.sample_rate: int = file.samplerate
        self.channel_count: int = file.channels
        self.frame_count: int = file.frames
        self.subtype: str = file.subtype
        self.has_declared_length = self.frame_count < UNBOUNDED and (
            file.format != "MP3" or _has_mp3_length_header(path)
        )
        self._position, self._is_at_end, self._decode_error = 0, False, ""
        self._non_finite_count = 0

    @property
    def is_float(self) -> bool:
        return self.subtype in ("FLOAT", "DOUBLE")

    @property
    def comment(self) -> str:
        return self._file.comment

    def can_seek(self) -> bool:
        """Return whether a read after `seek` gives the same samples as a sequential read. Moves the position."""
        if self.subtype not in _SEEKABLE_SUBTYPES or self.frame_count >= UNBOUNDED:
            return False
        self.seek(self.frame_count - 1)
        if self._is_at_end or not self.is_float:
            return not self._is_at_end
        list(self.read_chunks([1], "float32"))
        return not self._non_finite_count  # only a read from the start can tell that no sample is finite

    def seek(self, frame_index: int) -> None:
        try:
            if frame_index != self._position:
                self._position, self._is_at_end = self._file.seek(frame_index), False
        except soundfile.LibsndfileError as error:
            self._is_at_end, self._decode_error = True, error.error_string

    def read_chunks(
        self, channels: Sequence[int], dtype: str, max_frame_count: int = UNBOUNDED
    ) -> Iterator[np.ndarray]:
        """Yield the next frames of `channels` (from 1) as channels x samples. NaN and infinity become 0."""
        end = min(self._position + max_frame_count, self.frame_count)
        while self._position < end and not self._is_at_end:
            buffer = np.empty(
                (min(end - self._position, _MAX_CHUNK_VALUES // self.channel_count), self.channel_count), dtype
            )
            try:
                count = self._file.buffer_read_into(buffer, dtype)
            except soundfile.LibsndfileError as error:
                count, self._decode_error = max(0, self._get_file_position() - self._position), error.error_string
            chunk = buffer[:count]
            if self.is_float and not (is_finite := np.isfinite(chunk)).all():
                chunk[~is_finite] = 0
                self._non_finite_count += chunk.size - int(np.count_nonzero(is_finite))
                if self._non_finite_count == self.frame_count * self.channel_count:
                    chunk, self._position, self._decode_error = chunk[:0], 0, "no sample is a finite number"
            self._position += len(chunk)
            self._is_at_end = len(chunk) < len(buffer) or self._position == self.frame_count
            if len(chunk):
                yield select_channels(chunk, channels)

    def check_end_of_stream(self) -> None:
        """Raise AudioError if reading has stopped before the end of the recording."""
        position_s = self._position / self.sample_rate
        if self._decode_error:
            raise AudioError(f"{self.path}: is damaged after {position_s:.1f} s ({self._decode_error.rstrip('.')}).")
        if self._is_at_end and self._is_truncated():
            raise AudioError(f"{self.path}: is truncated; only its first {position_s:.1f} s are present.")
        if (
            self._is_at_end
            and self._file.format in _WAV_FORMATS
            and (trailing_bytes := count_trailing_bytes(self.path))
        ):
            raise AudioError(
                f"{self.path}: its header counts only {position_s:.1f} s, "
                f"and {trailing_bytes / 1e6:,.1f} MB more follow. "
                "If that is audio, `sox --ignore-length` can copy all of it to a FLAC file."
            )
        if self._is_at_end and self._raw_file and (trailing_bytes := _count_undecoded_bytes(self._raw_file)):
            raise AudioError(
                f"{self.path}: only its first {position_s:.1f} s can be read, "
                f"and {trailing_bytes / 1e3:,.0f} kB more follow. "
                "It was concatenated from several files, or declares no length. FFmpeg can copy it to one FLAC file."
            )

    def _get_file_position(self) -> int:
        try:
            return self._file.tell()
        except soundfile.LibsndfileError:
            return 0

    def _is_truncated(self) -> bool:
        if self.has_declared_length and self._position < 0.98 * self.frame_count:  # an MP3's count is approximate
            return True
        if _TRUNCATED_OGG_LOG in self._file.extra_info:
            return True
        sizes = [
            (int(declared), int(actual)) for declared, actual in _TRUNCATED_CHUNK_LOG.findall(self._file.extra_info)
        ]
        return any(
            declared > actual + _SIZE_TOLERANCE_BYTES and declared not in UNKNOWN_SIZE_MARKERS
            for declared, actual in sizes
        )


def select_channels(frames: np.ndarray, channels: Sequence[int]) -> np.ndarray:
    """Deinterleave `channels` (from 1) of samples x channels into contiguous channels x samples."""
    return frames.T if frames.shape[1] == 1 else np.stack([frames[:, channel - 1] for channel in channels])


@contextmanager
def open_decoder(path: Path) -> Iterator[AudioDecoder]:
    """Open an audio file. Raise AudioError if it is unreadable or has no samples."""
    with ExitStack() as stack:
        raw_file = None
        try:
            file = stack.enter_context(_SequentialSoundFile(os.fsencode(path) if os.name == "posix" else path))
            if file.format in _WAV_FORMATS and (file.frames == 0 or path.stat().st_size > min(UNKNOWN_SIZE_MARKERS)):
                patched_file = stack.enter_context(PatchedWavFile(path))
                file = stack.enter_context(_SequentialSoundFile(patched_file, "r")) if patched_file.is_patched else file
            elif file.format in ("MP3", "OGG", "FLAC"):
                with suppress(
                    soundfile.LibsndfileError
                ):  # an MP3 that starts within a frame is recognized only by name
                    shared_file = stack.enter_context(path.open("rb", buffering=0))
                    file, raw_file = (
                        stack.enter_context(_SequentialSoundFile(os.dup(shared_file.fileno()), "r")),
                        shared_file,
                    )
        except soundfile.LibsndfileError as error:
            raise AudioError(f"{path}: {_describe_open_error(path, error.error_string)}") from error
        if file.frames == 0:
            raise AudioError(f"{path}: holds no samples.")
        yield AudioDecoder(file, path, raw_file)


def _has_mp3_length_header(path: Path) -> bool:
    """Return whether the first frame declares the length. Otherwise the decoder estimates it from the bit rate."""
    with path.open("rb") as file:
        while (header := file.read(_ID3_HEADER_BYTES)).startswith(b"ID3"):
            file.seek(sum(byte << 7 * index for index, byte in enumerate(header[:5:-1])), os.SEEK_CUR)
        return bool(_MP3_LENGTH_HEADER.search(file.read(_MIN_UNDECODED_BYTES)))


def _count_undecoded_bytes(raw_file: BinaryIO) -> int:
    """Return the size of the data after the decoder's stop position, or 0 if that is a tag or zero padding."""
    start = raw_file.tell()
    read_ahead_bytes = start - raw_file.seek(max(0, start - _READ_AHEAD_BYTES))
    context = raw_file.read(read_ahead_bytes + _MIN_UNDECODED_BYTES)
    tag_bytes = int.from_bytes(context.partition(b"APETAGEX")[2][4:8], "little")  # can hold a picture
    trailing_bytes = raw_file.seek(0, os.SEEK_END) - raw_file.seek(start) - tag_bytes
    return trailing_bytes if trailing_bytes >= _MIN_UNDECODED_BYTES and any(context[read_ahead_bytes:]) else 0


def _describe_open_error(path: Path, library_message: str) -> str:
    try:
        with path.open("rb") as file:
            return f"cannot be read as audio: {library_message}" if file.read(1) else "is empty."
    except OSError as error:
        return f"cannot be opened: {error.strerror}."
