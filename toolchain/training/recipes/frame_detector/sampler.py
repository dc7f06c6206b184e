"""Samples training blocks: random excerpts, augmented as audio and then passed through the C front end."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import cycle, islice

import numpy as np
from scipy import fft

from toolchain.features.extraction import LogMelExtractor, normalize_log_mel
from toolchain.model.spec import ModelSpec
from toolchain.training.batch import UNKNOWN, Batch
from toolchain.training.recipes.frame_detector.label_statistics import LabelStatistics
from toolchain.training.recipes.frame_detector.multipath import (
    apply_multipath,
    draw_coloration,
    draw_gain,
    generate_matched_noise,
)
from toolchain.training.recipes.frame_detector.preset import AugmentationConfig
from toolchain.training.recipes.frame_detector.segments import UNLABELED, CachedSegment, SpansByLabel
from toolchain.training.recipes.frame_detector.song_synthesis import SongSynthesizer

_TARGET_DEVIATION_CALLS = 0.15  # the standard deviation of a call's Gaussian target, in call durations
_PEAK_AMPLITUDE = 16000


@dataclass
class _Mixture:
    spectrum: np.ndarray
    spans: SpansByLabel


class FrameSampler:
    """Draws each block for one label, in rotation, from the segments whose table covers that label.

    A batch has int8 features, blocks x frames x bands, and targets, blocks x frames x labels.
    """

    def __init__(
        self,
        segments: Sequence[CachedSegment],
        spec: ModelSpec,
        statistics: dict[str, LabelStatistics],
        config: AugmentationConfig,
        *,
        example_count: int = 1,
        seed: int,
    ) -> None:
        self.rng, self.example_count = np.random.default_rng(seed), example_count
        self._spec, self._statistics, self._config = spec, statistics, config
        self._extract_log_mel, self._sample_rate = LogMelExtractor(spec.front_end), spec.front_end.sample_rate
        self._fft_size = fft.next_fast_len(spec.clip_samples)
        self._frequencies = fft.rfftfreq(self._fft_size, 1 / self._sample_rate)
        covering = {label: [segment for segment in segments if label in segment.spans] for label in spec.labels}
        self._segments = {label: members for label, members in covering.items() if members}
        # Square roots, so that no recording dominates because it is long or has many calls.
        self._call_weights = {label: np.sqrt([len(s.spans[label]) for s in covering[label]]) for label in covering}
        self._length_weights = {label: np.sqrt([s.sample_count for s in covering[label]]) for label in covering}
        self._anchor_probabilities = {label: self._compute_anchor_probability(label) for label in self._segments}
        self._synthesizers = {
            label: SongSynthesizer(members, label, statistics[label], config, self.rng)
            for label, members in self._segments.items()
            if config.song and self._has_short_calls(label)
        }

    def generate_batches(self, batch_size: int, batch_count: int) -> Iterator[Batch]:
        labels = cycle(self._segments)
        for _ in range(batch_count):
            blocks = [self._render_block(self._draw_mixture(label)) for label in islice(labels, batch_size)]
            yield Batch.from_masked_targets(*map(np.array, zip(*blocks, strict=True)))

    def _render_block(self, mixture: _Mixture) -> tuple[np.ndarray, np.ndarray]:
        """Return the features and the targets."""
        spec, config, rng = self._spec, self._config, self.rng
        frame_count, hop = spec.grid.block, spec.front_end.hop
        samples, targets = (
            fft.irfft(mixture.spectrum, self._fft_size)[: spec.clip_samples],
            self._build_targets(mixture),
        )
        samples *= _PEAK_AMPLITUDE / np.abs(samples).max(initial=1e-9)
        if rng.random() < config.dropout:
            start, end = np.sort(rng.integers(-frame_count // 4, frame_count + frame_count // 4, 2)).clip(
                0, frame_count
            )
            samples[start * hop : end * hop + spec.front_end.window] = targets[start:end] = 0
        valid = slice(0, frame_count)
        if rng.random() < config.edge:  # padded as the detector pads a recording's first and last blocks
            offset = spec.grid.offset
            valid = slice(int(rng.choice([0, offset])), int(rng.integers(offset, frame_count)) + 1)
            targets[: valid.start] = targets[valid.stop :] = UNKNOWN
        features = np.zeros((frame_count, spec.front_end.bands), np.int8)
        log_mel = self._extract_log_mel(np.rint(samples).astype(np.int16))
        features[valid] = normalize_log_mel(spec.normalisation, log_mel[valid])
        return features, targets

    def _compute_anchor_probability(self, label: str) -> float:
        """Return the fraction of blocks to draw around a call, so that `with_call` of them have one.

        A larger fraction would inflate the prior probability of calls.
        """
        min_fraction, size = self._config.with_call, self._fft_size
        fractions = [
            len(np.unique(s.spans[label][:, 0] // size)) * size / s.sample_count for s in self._segments[label]
        ]
        fraction = float(np.average(np.minimum(fractions, 1), weights=self._length_weights[label]))
        return (min_fraction - fraction) / (1 - fraction) if 0 < fraction < min_fraction else 0

    def _draw_mixture(self, label: str) -> _Mixture:
        config, rng = self._config, self.rng
        if rng.random() < config.empty:  # otherwise the network learns to expect a call in every block
            noise = generate_matched_noise(rng, self._draw_excerpt(label).spectrum)
            return _Mixture(noise, {name: np.empty((0, 2)) for name in (UNLABELED, *self._spec.labels)})
        mixture, synthesizer = self._draw_excerpt(label), self._synthesizers.get(label)
        # An excerpt without calls is never replaced, since it supplies the real negatives.
        if synthesizer and len(mixture.spans[label]) and rng.random() < config.song:
            chorus, song_spans, interferer_spans = synthesizer.synthesize_chorus(self._fft_size)
            # Annotators disagree on weaker whales, so interferers are masked and only real excerpts label them.
            spans = {name: np.empty((0, 2)) for name in mixture.spans} | {
                label: song_spans,
                UNLABELED: interferer_spans,
            }
            return _Mixture(generate_matched_noise(rng, mixture.spectrum, chorus), spans)
        if self._has_short_calls(label):
            self._add_multipath(mixture, label)
        if rng.random() < config.mix:
            other = self._draw_excerpt(label)
            mixture.spectrum += other.spectrum * draw_gain(rng, config.mix_db)
            mixture.spans = {n: np.vstack([s, other.spans[n]]) for n, s in mixture.spans.items() if n in other.spans}
        if rng.random() < config.noise:
            noise = generate_matched_noise(rng, self._draw_excerpt(label).spectrum)
            coloration = draw_coloration(rng, len(noise), config.coloration_db)
            mixture.spectrum += noise * coloration * draw_gain(rng, config.noise_db)
        return mixture

    def _has_short_calls(self, label: str) -> bool:
        """Whether an echo can arrive without overlapping its call."""
        return 2 * self._statistics[label].duration_s < self._config.echo_seconds[1]

    def _draw_excerpt(self, label: str) -> _Mixture:
        """Return a resampled excerpt, scaled so that its median magnitude in the label's band is 1."""
        config, rng = self._config, self.rng
        count = fft.next_fast_len(round(self._fft_size * rng.uniform(1 - config.speed, 1 + config.speed)))
        is_anchored = rng.random() < self._anchor_probabilities[label]
        weights = (self._call_weights if is_anchored else self._length_weights)[label]
        segment = self._segments[label][rng.choice(len(weights), p=weights / weights.sum())]
        anchor = rng.choice(segment.spans[label]).mean() if is_anchored else rng.uniform(0, segment.sample_count)
        samples, spans = segment.read_excerpt(round(anchor - rng.uniform(0, count)), count)
        spectrum, bin_count = fft.rfft(samples.astype(np.float32)), len(self._frequencies)
        spectrum = np.pad(spectrum[:bin_count], (0, max(0, bin_count - len(spectrum))))
        spectrum[0] = 0
        spectrum /= max(1, np.median(np.abs(spectrum[self._statistics[label].build_band_mask(self._frequencies)])))
        return _Mixture(spectrum, {name: indices * self._fft_size / count for name, indices in spans.items()})

    def _add_multipath(self, mixture: _Mixture, label: str) -> None:
        """Give the label's calls reverberation and echoes, which get no target."""
        statistics, config, size = self._statistics[label], self._config, self._fft_size
        margin, gate = 0.75 * (statistics.duration_s * self._sample_rate), np.zeros(size, np.float32)
        for start, end in (mixture.spans[label] + (-margin, margin)).clip(0, size).astype(int):
            gate[start:end] = np.maximum(gate[start:end], np.sqrt(np.hanning(end - start)))
        calls = fft.irfft(mixture.spectrum * statistics.build_band_mask(self._frequencies), size) * gate
        boosted = calls * draw_gain(self.rng, (0, config.boost_db))  # so that the echoes also exceed the noise
        received = apply_multipath(self.rng, boosted, statistics.duration_s, self._sample_rate, config)
        mixture.spectrum += fft.rfft(received - calls)

    def _build_targets(self, mixture: _Mixture) -> np.ndarray:
        """Return frames x labels, with a Gaussian of height 1 on the center of each call."""
        spec, front_end = self._spec, self._spec.front_end
        times = front_end.window / 2 + front_end.hop * np.arange(spec.grid.block)[:, None]
        targets = np.full((spec.grid.block, len(spec.labels)), UNKNOWN, np.float32)
        for column, label in enumerate(spec.labels):
            if label in mixture.spans:
                deviation = _TARGET_DEVIATION_CALLS * self._statistics[label].duration_s * self._sample_rate
                distances = np.abs(times - mixture.spans[label].mean(axis=1)).min(axis=1, initial=np.inf)
                targets[:, column] = np.exp(-0.5 * (distances / max(front_end.hop, deviation)) ** 2)
        starts, ends = (mixture.spans[UNLABELED] + (-front_end.hop, front_end.hop)).T
        targets[((starts < times) & (times < ends)).any(axis=1)] = UNKNOWN
        return targets
