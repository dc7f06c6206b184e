"""The batches that every recipe's sampler yields to the trainer."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np

UNKNOWN = -1.0  # in a target array, marks a label that is masked out of the loss


@dataclass(frozen=True)
class Batch:
    """Arrays whose first axis is the example. Features are int8 for the C front end, and otherwise float32."""

    features: np.ndarray
    targets: np.ndarray  # float32 from 0 to 1: examples x labels, or examples x timesteps x labels
    weights: np.ndarray  # float32, shaped like `targets`; 0 where a label is unknown

    @classmethod
    def from_masked_targets(cls, features: np.ndarray, targets: np.ndarray) -> Self:
        """Create a batch from `targets` in which UNKNOWN marks the masked entries."""
        return cls(features, targets.clip(min=0).astype(np.float32), (targets != UNKNOWN).astype(np.float32))

    def __len__(self) -> int:
        return len(self.features)


class Sampler(Protocol):
    """A source of training batches. `rng` is its only mutable state, and a checkpoint stores it."""

    rng: np.random.Generator

    @property
    def example_count(self) -> int:
        """The number of examples in one epoch."""

    def generate_batches(self, batch_size: int, batch_count: int) -> Iterator[Batch]:
        """Yield `batch_count` random batches. A finite sampler yields no example twice in one call."""


def draw_batch(sampler: Sampler, batch_size: int) -> Batch:
    """Return one batch, which is smaller than `batch_size` if the sampler is finite and has fewer examples."""
    return next(sampler.generate_batches(batch_size, 1))


def shuffle_into_batches(rng: np.random.Generator, count: int, batch_size: int, batch_count: int) -> list[np.ndarray]:
    """Return the indices of `batch_count` disjoint random batches out of `count` examples."""
    return np.split(rng.permutation(count)[: batch_size * batch_count], batch_count)
