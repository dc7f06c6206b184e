"""Augments, mixes and joins clips as audio, so that every training block comes from the C front end.

A mixture is a circular signal of two slots, each one clip long. A block that is cut from it at any offset holds
a whole call, part of one, or none.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import fft

from toolchain.features.extraction import normalize_log_mel
from toolchain.progress import ProgressStage
from toolchain.training.batch import UNKNOWN
from toolchain.training.recipes.clip_classifier.augmentation import Augmenter, SourceSignal
from toolchain.training.recipes.clip_classifier.preset import AugmentationConfig
from toolchain.training.recipes.clip_classifier.waveforms import Blocks, FeatureExtractor, LabeledWaveform

# Of a call, inside a block. Between the two, the label is masked out of the loss.
_MIN_POSITIVE_FRACTION, _MAX_NEGATIVE_FRACTION = 0.8, 0.35
_AUGMENT_PROBABILITY = 0.8  # other clips stay as recorded
_SLOT_CALL_PROBABILITIES = 0.55, 0.05  # that the clip in each slot is a call, and not background
_MIXED_CALL_PROBABILITY = 0.05  # the same, for a clip that is mixed into a slot
_HARD_NEGATIVE_REPEATS = 2  # further entries in the list from which background clips are drawn
_ALIGNED_PROBABILITY = 0.4  # that a block starts within _JITTER_FRACTION of its length from a slot
_JITTER_FRACTION = 0.1
_EQUAL_NOISE_PROBABILITY = 0.5  # that both slots have one noise level, as a live stream has
_MAX_CROSSFADE_FRACTION = 0.1  # of a slot
_WIND_CUTOFF_FRACTION = 0.025  # of the Nyquist frequency
_WIND_RANGE_DB = 0, 36
_MIXTURES_PER_CHUNK = 100


@dataclass(frozen=True)
class _Mixture:
    samples: np.ndarray
    targets: np.ndarray  # sources x labels
    call_fractions: np.ndarray  # sources x frames


@dataclass(frozen=True)
class _PoolEntry:
    waveform: LabeledWaveform
    source: SourceSignal  # without its samples, which stay in the cache until it is drawn


class MixtureGenerator:
    def __init__(
        self,
        waveforms: Sequence[LabeledWaveform],
        extractor: FeatureExtractor,
        config: AugmentationConfig,
        *,
        seed: int,
    ) -> None:
        self._extractor, self._config, self._rng = extractor, config, np.random.default_rng(seed)
        front_end = extractor.extract_log_mel.front_end
        self._slot_frames, self._hop = extractor.frame_count, front_end.hop
        self._slot_samples = self._slot_frames * self._hop
        self._augmenter = Augmenter(config, front_end, extractor.clip_samples, self._rng)
        self._wind = _generate_wind(4 * self._slot_samples + front_end.window, self._rng)
        sources = (SourceSignal.from_waveform(waveform, extractor.extract_log_mel) for waveform in waveforms)
        entries = [_PoolEntry(w, replace(s, samples=np.empty(0))) for w, s in zip(waveforms, sources, strict=True)]
        pools = ([e for e in entries if e.waveform.targets[column] == 1] for column in range(len(waveforms[0].targets)))
        self._call_pools = [pool for pool in pools if pool]
        self._background_pool = [entry for entry in entries if entry.waveform.is_background]
        # Other sounds are harder negatives than stationary noise, so the half with more contrast is drawn more often.
        by_contrast = sorted(
            self._background_pool, key=lambda entry: entry.source.call_power / entry.source.noise_power
        )
        self._negative_pool = by_contrast + by_contrast[len(by_contrast) // 2 :] * _HARD_NEGATIVE_REPEATS

    def generate_blocks(self, mixture_count: int) -> Iterator[Blocks]:
        """Yield the blocks of `mixture_count` random mixtures, in chunks."""
        counts = np.diff([*range(0, mixture_count, _MIXTURES_PER_CHUNK), mixture_count]).tolist()
        with ProgressStage("Augmenting", unit="mixtures", total=mixture_count) as stage:
            for count, rng in zip(counts, self._rng.spawn(len(counts)), strict=True):
                parts = [self._cut_blocks(self._draw_mixture(rng), rng) for _ in range(count)]
                features, targets = map(np.concatenate, zip(*parts, strict=True))
                yield features, targets
                stage.add_completed(count)

    def _draw_source(
        self, call_probability: float, background_pool: list[_PoolEntry], rng: np.random.Generator
    ) -> SourceSignal:
        """Every label is equally likely, however few clips it has."""
        is_call = rng.random() < call_probability or not background_pool
        pool = self._call_pools[rng.integers(len(self._call_pools))] if is_call else background_pool
        entry = pool[rng.integers(len(pool))]
        return replace(entry.source, samples=entry.waveform.read_samples())

    def _draw_mixture(self, rng: np.random.Generator) -> _Mixture:
        size = self._slot_samples
        slots, noise_powers, targets, call_fractions = [], [], [], []
        for index, call_probability in enumerate(_SLOT_CALL_PROBABILITIES):
            sources = self._draw_slot(call_probability, rng)
            slots.append(np.sum([source.samples for source in sources], axis=0))
            noise_powers.append(sum(source.noise_power for source in sources))
            for source in sources:
                fractions = np.zeros((2, self._slot_frames))
                fractions[index] = source.call_fractions
                targets.append(source.targets)
                call_fractions.append(fractions.ravel())
        if rng.random() < _EQUAL_NOISE_PROBABILITY:
            slots[0] *= np.float32(np.sqrt(noise_powers[1] / noise_powers[0]))
        else:
            slots[0] *= np.float32(10 ** (self._config.gain_db / 20 * rng.uniform(-1, 1)))

        # At both boundaries the second slot overlaps the first, in an equal-power crossfade.
        samples, fade = np.concatenate(slots), 1 + int(_MAX_CROSSFADE_FRACTION * size * rng.random() ** 2)
        ramp = np.sin(np.linspace(0, np.pi / 2, fade, dtype=np.float32))
        samples[:fade] = samples[:fade] * ramp + samples[size : size + fade] * ramp[::-1]
        samples[size - fade : size] = samples[size - fade : size] * ramp[::-1] + samples[-fade:] * ramp
        return _Mixture(samples, np.stack(targets), np.stack(call_fractions))

    def _cut_blocks(self, mixture: _Mixture, rng: np.random.Generator) -> Blocks:
        config, frame_count, extractor = self._config, self._slot_frames, self._extractor
        call_fractions, period = mixture.call_fractions, len(mixture.samples)
        samples = np.resize(mixture.samples, period + extractor.extract_log_mel.front_end.window - self._hop)
        if rng.random() < config.wind:
            wind = self._wind[rng.integers(len(self._wind) - len(samples)) :][: len(samples)]
            samples += wind * np.float32(samples.std() * 10 ** (rng.uniform(*_WIND_RANGE_DB) / 20))
        if rng.random() < config.silence:  # a recorder's dropout
            start, end = np.sort(rng.integers(period, size=2))
            samples[start:end], call_fractions[:, start // self._hop : end // self._hop] = 0, 0
        gain = 10 ** (config.gain_db / 20 * rng.uniform(-1, 1))
        samples *= np.float32(min(gain, 32767 / max(1, np.abs(samples).max())))
        log_mel = extractor.extract_log_mel(np.rint(samples).astype(np.int16))

        count, jitter = config.blocks, round(_JITTER_FRACTION * frame_count)
        aligned = frame_count * (rng.random(count) < 0.25) + rng.integers(-jitter, jitter + 1, count)
        starts = np.where(rng.random(count) < _ALIGNED_PROBABILITY, aligned, rng.integers(2 * frame_count, size=count))
        length = rng.integers(1, frame_count) if rng.random() < config.silence else frame_count  # a short file
        frame_indices = (starts[:, None] + np.arange(length)) % (2 * frame_count)

        fractions = call_fractions[:, frame_indices].sum(axis=2)[..., None]  # sources x blocks x 1
        targets = mixture.targets[:, None]  # sources x 1 x labels
        is_positive = ((targets == 1) & (fractions >= _MIN_POSITIVE_FRACTION)).any(axis=0)
        is_uncertain = ((targets != 0) & (fractions > _MAX_NEGATIVE_FRACTION)).any(axis=0)
        features = normalize_log_mel(extractor.normalization, log_mel[frame_indices], block=frame_count)
        return features, np.where(is_positive, 1, UNKNOWN * is_uncertain).astype(np.float32)

    def _draw_slot(self, call_probability: float, rng: np.random.Generator) -> list[SourceSignal]:
        """Return the one or two sources that are summed in a slot."""
        config = self._config
        source = self._draw_source(call_probability, self._negative_pool, rng)
        if rng.random() < _AUGMENT_PROBABILITY:
            source = self._augmenter.augment_source(source, rng)
        is_short = len(source.samples) < self._slot_samples * (1 - 2 * config.tempo) - self._hop
        should_rotate = is_short or rng.random() < config.rotate
        source = self._resize_to_slot(source, rng, should_rotate=should_rotate, should_loop=not is_short)
        should_mix = rng.random() < config.mix
        if not (is_short or should_mix):
            return [source]

        # To imitate distance, the source is attenuated under another clip, which keeps its level.
        other = self._draw_source(_MIXED_CALL_PROBABILITY, self._background_pool, rng)
        other = self._resize_to_slot(other, rng, should_rotate=True, should_loop=True)
        if other.targets.any():  # neither call may mask the other
            return [source.scale_power(other.call_power / source.call_power * 10 ** rng.uniform(-0.6, 0.6)), other]
        added_noise = source.call_power / 10 ** (rng.uniform(*config.mix_snr_db) / 10) - source.noise_power
        if is_short:  # the other clip fills the rest of the slot, at no less than the source's own noise
            added_noise = max(added_noise * should_mix, source.noise_power)
        if added_noise <= 0:
            return [source]
        return [source.scale_power(np.sqrt(other.noise_power * other.mean_power) / added_noise), other]

    def _resize_to_slot(
        self, source: SourceSignal, rng: np.random.Generator, *, should_rotate: bool, should_loop: bool
    ) -> SourceSignal:
        size, frame_count = self._slot_samples, self._slot_frames
        samples, fractions = source.samples.astype(np.float32, copy=False), source.call_fractions
        if should_loop:
            samples, fractions = np.resize(samples, size), np.resize(fractions, frame_count)
        else:
            samples = np.pad(samples, (0, size - len(samples)))
            fractions = np.pad(fractions, (0, frame_count))[:frame_count]
        if should_rotate:
            shift = rng.integers(size if should_loop else size - len(source.samples) + 1)
            samples, fractions = np.roll(samples, shift), np.roll(fractions, round(shift / self._hop))
        return replace(source, samples=samples, call_fractions=fractions)


def _generate_wind(sample_count: int, rng: np.random.Generator) -> np.ndarray:
    """Return low-pass noise with a power of 1."""
    spectrum = fft.rfft(rng.standard_normal(sample_count))
    spectrum[1 + round(_WIND_CUTOFF_FRACTION * len(spectrum)) :] = 0
    noise = fft.irfft(spectrum, sample_count)
    return (noise / noise.std()).astype(np.float32)
