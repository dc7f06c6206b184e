"""Samples training blocks from a cache on disk. Epochs share them, since augmenting costs more than training."""

from collections.abc import Iterable, Iterator

import numpy as np

from toolchain.datasets.audio_cache import AudioCache
from toolchain.training.batch import UNKNOWN, Batch, shuffle_into_batches
from toolchain.training.recipes.clip_classifier.waveforms import Blocks


class ClipSampler:
    """Stores the blocks of `chunks` that have a known label. With `base`, it samples that sampler's blocks too."""

    def __init__(self, chunks: Iterable[Blocks], *, seed: int, base: ClipSampler | None = None) -> None:
        self.rng = np.random.default_rng(seed)
        self._cache: AudioCache = base._cache if base else AudioCache(np.int8)
        target_chunks: list[np.ndarray] = [base._targets] if base else []
        for features, targets in chunks:
            has_label = (targets != UNKNOWN).any(axis=1)
            self._cache.append_array(features[has_label])
            target_chunks.append(targets[has_label])
        self._targets: np.ndarray = np.concatenate(target_chunks)
        self.features = self._cache.map_to_memory().reshape(-1, *features.shape[1:])  # int8, blocks x frames x bands

    @property
    def example_count(self) -> int:
        return len(self._targets)

    def generate_batches(self, batch_size: int, batch_count: int) -> Iterator[Batch]:
        for indices in shuffle_into_batches(self.rng, self.example_count, batch_size, batch_count):
            yield Batch.from_masked_targets(self.features[indices], self._targets[indices])
