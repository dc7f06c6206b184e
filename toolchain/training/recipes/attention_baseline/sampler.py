"""Samples training windows. The filtered audio is in the cache, and features are computed on demand."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from toolchain.audio.reader import AudioReader
from toolchain.datasets.audio_cache import AudioCache
from toolchain.datasets.dataset import AnnotatedRecording, Clip, build_label_mask, build_targets
from toolchain.detection.attention_baseline.features import AttentionFeatureExtractor
from toolchain.model.attention_spec import AttentionFeatureConfig, Standardization
from toolchain.training.batch import Batch, shuffle_into_batches

MICRO_BATCH_SIZE = 8  # windows in one pass of the network; their activations take tens of megabytes

_MAX_STANDARDIZATION_WINDOWS = 4000
_MIN_DEVIATION = 1e-3


class WindowSource:
    """Computes the features and targets of any window of `recordings`. `labels` exclude the background."""

    def __init__(
        self, recordings: Sequence[AnnotatedRecording], config: AttentionFeatureConfig, labels: Sequence[str]
    ) -> None:
        self._config, self._labels = config, labels
        reader, extractor = AudioReader(sample_rate=config.sample_rate, rescale=True), AttentionFeatureExtractor(config)
        keys = [(recording.path, recording.channel) for recording in recordings]
        samples = AudioCache(np.float32).append_recordings(recordings, reader, extractor.filter_and_pad)
        self._samples = dict(zip(keys, samples, strict=True))
        self._covered_labels = {key: recording.covered_labels for key, recording in zip(keys, recordings, strict=True)}

    def generate_features(self, clips: Sequence[Clip], standardization: Standardization) -> Iterator[np.ndarray]:
        """Yield float32 features, bins x frames x 3, for each clip."""
        config, extractor = self._config, AttentionFeatureExtractor(self._config, standardization)
        for clip in clips:
            assert clip.span_s
            samples, start = self._samples[clip.path, clip.channel], round(clip.span_s[0] * config.sample_rate)
            yield extractor.compute_features(np.asarray(samples[start : start + config.window_samples]))[0]

    def compute_standardization(self, clips: Sequence[Clip]) -> Standardization:
        """Return the mean and the standard deviation of each feature channel, over evenly spaced `clips`."""
        windows = self.generate_features(clips[:: -(-len(clips) // _MAX_STANDARDIZATION_WINDOWS)], Standardization())
        channels = (features.reshape(-1, 3).T.copy() for features in windows)
        mean, square = np.array([(c.mean(axis=1), (c**2).mean(axis=1)) for c in channels], np.float64).mean(axis=0)
        deviation = np.sqrt(np.maximum(square - mean**2, _MIN_DEVIATION**2))
        return Standardization(mean=tuple(mean.round(5).tolist()), deviation=tuple(deviation.round(5).tolist()))

    def create_batch(self, clips: Sequence[Clip], standardization: Standardization) -> Batch:
        """The last target is the background: no annotated call touches the window, whatever its table omits."""
        has_call = build_targets(clips, self._labels)
        is_decided = [bool(c.labels) or not c.unknown_labels & self._covered_labels[c.path, c.channel] for c in clips]
        return Batch(
            np.stack(list(self.generate_features(clips, standardization))),
            np.column_stack([has_call, ~has_call.any(axis=1)]).astype(np.float32),
            np.column_stack([build_label_mask(clips, self._labels), is_decided]).astype(np.float32),
        )


@dataclass
class WindowSampler:
    """Samples `clips` at random. Iterating over it yields all of them in order, in small batches."""

    source: WindowSource
    clips: Sequence[Clip]
    standardization: Standardization
    rng: np.random.Generator

    @property
    def example_count(self) -> int:
        return len(self.clips)

    def generate_batches(self, batch_size: int, batch_count: int) -> Iterator[Batch]:
        for indices in shuffle_into_batches(self.rng, len(self.clips), batch_size, batch_count):
            yield self.source.create_batch([self.clips[index] for index in indices], self.standardization)

    def __iter__(self) -> Iterator[Batch]:
        for start in range(0, len(self.clips), MICRO_BATCH_SIZE):
            yield self.source.create_batch(self.clips[start : start + MICRO_BATCH_SIZE], self.standardization)
