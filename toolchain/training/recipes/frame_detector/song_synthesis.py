"""Synthetic songs: real calls, denoised and varied, repeated in a random rhythm.

A few recordings hold few animals. A network that is trained on those alone misses notes that are lower or weaker,
and does not learn that a faint note on the beat belongs to the song.
"""

from collections.abc import Sequence

import numpy as np
from scipy import fft, ndimage, signal

from toolchain.training.recipes.frame_detector.label_statistics import LabelStatistics
from toolchain.training.recipes.frame_detector.multipath import apply_multipath, draw_coloration, draw_gain
from toolchain.training.recipes.frame_detector.preset import AugmentationConfig
from toolchain.training.recipes.frame_detector.segments import CachedSegment

_MAX_CALL_COUNT = 512
_HALF_WIDTH_CALLS = 1.5  # call durations that are kept on each side of a call's center
_NOISE_CONTEXT_FACTOR = 24  # this many times as much audio gives the noise floor
_OVERSUBTRACTION_FACTOR = 2.5  # of the noise power, in spectral subtraction
_FAINT_CALL_QUANTILE = 0.25  # calls with less energy are skipped
_GAP_RANGE = (0.65, 1.3)  # in median gaps
_JITTER_GAPS = 0.02
_REST_PROBABILITY = 0.05  # that a note is omitted
_PAUSE_PROBABILITY = 0.25  # that a song has a pause
_PAUSE_RANGE_GAPS = (3.5, 9)
_SINGLE_NOTE_PROBABILITY = 0.15  # that a song omits its second notes
_SECOND_NOTE_FRACTION = 0.3  # in a song whose notes do not alternate
_SECOND_NOTE_RANGE_DB = (-13, 0)
_MAX_INTERFERER_COUNT = 2


class SongSynthesizer:
    """Synthesizes songs of one label from its calls in `segments`. Its length is the number of usable calls."""

    def __init__(
        self,
        segments: Sequence[CachedSegment],
        label: str,
        statistics: LabelStatistics,
        config: AugmentationConfig,
        rng: np.random.Generator,
    ) -> None:
        self._statistics, self._config, self._rng = statistics, config, rng
        self._sample_rate = segments[0].sample_rate
        self._half_width = round(_HALF_WIDTH_CALLS * statistics.duration_s * self._sample_rate)
        self._window = 2 ** max(3, round(np.log2(statistics.duration_s * self._sample_rate)))
        sources = [(segment, round(center)) for segment in segments for center in segment.spans[label].mean(axis=1)]
        denoised = (self._denoise_call(*sources[index]) for index in rng.permutation(len(sources))[:_MAX_CALL_COUNT])
        calls = np.reshape([call for call in denoised if call is not None], (-1, 2 * self._half_width))
        energies = np.square(calls).sum(axis=1)
        self._calls = calls[energies > np.quantile(energies, _FAINT_CALL_QUANTILE)] if len(calls) else calls

    def __len__(self) -> int:
        return len(self._calls)

    def synthesize_chorus(self, sample_count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return samples, scaled for white noise of variance 1, the main song's spans, and the interferers' spans."""
        config, rng, call_s = self._config, self._rng, self._statistics.duration_s
        gains = [draw_gain(rng, config.song_db)]
        interferer_count = rng.binomial(_MAX_INTERFERER_COUNT, config.interferer)
        gains += [gains[0] * draw_gain(rng, config.interferer_db) for _ in range(interferer_count)]
        songs = [self._synthesize_song(sample_count, gain) for gain in gains]
        received = [apply_multipath(rng, samples, call_s, self._sample_rate, config) for samples, _ in songs]
        half_call = call_s * self._sample_rate / 2
        spans = [np.add.outer(centers, [-half_call, half_call]) for _, centers in songs]
        return np.sum(received, axis=0), spans[0], np.vstack([np.empty((0, 2)), *spans[1:]])

    def _synthesize_song(self, sample_count: int, gain: float) -> tuple[np.ndarray, np.ndarray]:
        """Return the samples, and the center of each note."""
        rng, margin = self._rng, 2 * self._half_width
        notes = self._draw_note() * gain, self._draw_note() * gain * draw_gain(rng, _SECOND_NOTE_RANGE_DB)
        samples = np.zeros(sample_count + 2 * margin, np.float32)
        centers, note_indices = self._draw_rhythm(sample_count)
        for center, index in zip(centers, note_indices, strict=True):
            start = margin + center - len(notes[index]) // 2
            samples[start : start + len(notes[index])] += notes[index] * 10 ** (rng.normal() / 20)
        return samples[margin:-margin], centers

    def _draw_rhythm(self, sample_count: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the center of each note, and its index (0 or 1) in the song's pair of notes."""
        rng = self._rng
        gap = self._statistics.gap_s * self._sample_rate * rng.uniform(*_GAP_RANGE)
        gap = np.clip(gap, 2 * self._half_width, sample_count)
        beats = np.arange(rng.uniform(0, gap), sample_count, gap)
        centers = np.rint(beats + rng.normal(0, _JITTER_GAPS * gap, len(beats))).clip(0, sample_count).astype(int)
        alternating = (np.arange(len(beats)) + rng.integers(2)) % 2
        note_indices = alternating if rng.random() < 0.5 else rng.binomial(1, _SECOND_NOTE_FRACTION, len(beats))
        is_present = rng.random(len(beats)) > _REST_PROBABILITY
        if rng.random() < _SINGLE_NOTE_PROBABILITY:
            is_present &= note_indices == 0
        if rng.random() < _PAUSE_PROBABILITY:
            start = rng.uniform(-sample_count / 2, sample_count)
            is_present &= (beats < start) | (beats > start + rng.uniform(*_PAUSE_RANGE_GAPS) * gap)
        return centers[is_present], note_indices[is_present]

    def _draw_note(self) -> np.ndarray:
        """Return a random call with a random speed and coloration, and an energy of 1."""
        config, rng = self._config, self._rng
        call = rng.choice(self._calls)
        spectrum = fft.rfft(call) * draw_coloration(rng, self._half_width + 1, config.coloration_db)
        note = fft.irfft(spectrum, round(len(call) / rng.uniform(1 - config.song_speed, 1 + config.song_speed)))
        return note / np.linalg.norm(note)

    def _denoise_call(self, segment: CachedSegment, center: int) -> np.ndarray | None:
        """Return the call after whitening and spectral subtraction, or None if it is cut off or overlaps another."""
        half_width = self._half_width
        annotation_count = sum(map(len, segment.read_excerpt(center - half_width, 2 * half_width)[1].values()))
        if annotation_count > 1 or not half_width <= center <= segment.sample_count - half_width:
            return None
        count = min(segment.sample_count, 2 * half_width * _NOISE_CONTEXT_FACTOR)
        start = int(np.clip(center - count // 2, 0, segment.sample_count - count))
        framing = {"fs": segment.sample_rate, "nperseg": self._window, "noverlap": self._window * 3 // 4}
        frequencies, _, stft = signal.stft(segment.read_excerpt(start, count)[0].astype(np.float32), **framing)
        if not (noise_floor := np.median(np.abs(stft), axis=1, keepdims=True) / np.sqrt(np.log(2))).all():
            return None
        stft /= noise_floor
        stft *= 1 - _OVERSUBTRACTION_FACTOR / ndimage.uniform_filter(np.abs(stft) ** 2, 3).clip(_OVERSUBTRACTION_FACTOR)
        stft[~self._statistics.build_band_mask(frequencies)] = 0
        taper = np.cos(np.linspace(-1, 1, 2 * half_width) ** 2 * np.pi / 2)
        call = signal.istft(stft, **framing)[1][center - start - half_width :][: 2 * half_width] * taper
        return call.astype(np.float32)
