"""Runs the C front end on whole clips, so that training sees the same bytes as the board."""

import numpy as np

from toolchain.features.config import FrontEnd, NormalizationConfig
from toolchain.features.tables import build_log_mel_struct, build_normalization_struct
from toolchain.native import ffi, lib
from toolchain.native.constants import LoadedStruct


class LogMelExtractor:
    """Computes fixed-point log-mel frames. Thread-safe; the C runs without the GIL."""

    def __init__(self, front_end: FrontEnd) -> None:
        self.front_end = front_end
        self._config = LoadedStruct(build_log_mel_struct(front_end))

    def __call__(self, samples: np.ndarray) -> np.ndarray:
        """Map int16 (..., samples) to int16 (..., frames, bands), in units of `tables.DB_PER_LOG_MEL_UNIT`."""
        clips = np.ascontiguousarray(samples.astype(np.int16, casting="safe", copy=False))
        frame_count, bands = self.front_end.count_frames(clips.shape[-1]), self.front_end.bands
        log_mel = np.empty((*clips.shape[:-1], frame_count, bands), np.int16)
        frames = ffi.new("ct_frames *")
        memory = ffi.new("int16_t[]", lib.ct_frames_get_memory_length(self._config.pointer))
        for index in np.ndindex(clips.shape[:-1]):
            clip, output = ffi.from_buffer("int16_t[]", clips[index]), ffi.from_buffer("int16_t[]", log_mel[index])
            lib.ct_frames_init_state(frames, self._config.pointer, memory)
            cursor, remaining_count = ffi.new("int16_t **", clip), ffi.new("uint32_t *", len(clip))
            written_count = lib.ct_frames_push_samples(frames, cursor, remaining_count, output, frame_count)
            lib.ct_frames_flush_samples(frames, output + written_count * bands)
        return log_mel


def normalize_log_mel(
    normalization: NormalizationConfig, log_mel: np.ndarray, *, block: int | None = None
) -> np.ndarray:
    """Map int16 `log_mel` (..., frames, bands) to int8 features (..., block, bands).

    `block` defaults to the number of frames. A longer one is zero-padded at the end, as in a stream.
    """
    frames, bands = log_mel.shape[-2:]
    block = block or frames
    blocks = np.zeros((*log_mel.shape[:-2], block, bands), np.int16)
    blocks[..., :frames, :] = log_mel
    features = np.empty(blocks.shape, np.int8)
    config, origins = LoadedStruct(build_normalization_struct(normalization)), ffi.new("int16_t[]", bands)
    ring = ffi.new("ct_block *", {"frames": block, "bands": bands, "trailing_padding": block - frames})
    source, target = ffi.from_buffer("int16_t[]", blocks), ffi.from_buffer("int8_t[]", features)
    for start in range(0, blocks.size, block * bands):
        ring.log_mel = source + start
        lib.ct_dsp_normalize_block(config.pointer, ring, origins, target + start)
    return features
