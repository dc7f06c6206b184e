"""Ranking metrics, confidence intervals and overlap matching. Tied scores share a threshold, so order is irrelevant."""

import bisect
import math
from collections.abc import Callable, Sequence

import numpy as np

Span = tuple[float, float]
Interval = tuple[float, float]

_RESAMPLE_COUNT = 1000


class Ranking:
    """Binary targets ranked by score. A metric is NaN unless there are both positives and negatives.

    `weights` gives the multiplicity of each item.
    """

    def __init__(self, targets: np.ndarray, scores: np.ndarray) -> None:
        self._targets = np.asarray(targets, bool)
        self._ranks = np.unique(-np.asarray(scores), return_inverse=True)[1]

    def _count_by_rank(self, weights: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
        """Return the counts of positives and of negatives at each distinct score, in descending order."""
        weights = np.ones(len(self._targets)) if weights is None else weights
        return np.bincount(self._ranks, weights * self._targets), np.bincount(self._ranks, weights * ~self._targets)

    def compute_pr_curve(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the recall and the precision at each distinct score, in descending order."""
        true_positives, false_positives = map(np.cumsum, self._count_by_rank(None))
        return true_positives / true_positives[-1], true_positives / (true_positives + false_positives)

    def compute_average_precision(self, weights: np.ndarray | None = None) -> float:
        """Return the mean, over the positives, of the precision at their scores, without interpolation."""
        positives, negatives = self._count_by_rank(weights)
        if not (positives.any() and negatives.any()):
            return math.nan
        precision = positives.cumsum() / np.maximum((positives + negatives).cumsum(), 1)
        return float(positives @ precision / positives.sum())

    def compute_roc_auc(self, weights: np.ndarray | None = None) -> float:
        """Return the probability that a positive has a higher score than a negative. A tie counts as 0.5."""
        positives, negatives = self._count_by_rank(weights)
        return divide_or_nan(negatives @ (positives.cumsum() - positives / 2), positives.sum() * negatives.sum())


def compute_average_precision(targets: np.ndarray, scores: np.ndarray) -> float:
    """Return the average precision of `scores`, or NaN unless `targets` has both classes."""
    return Ranking(targets, scores).compute_average_precision()


def divide_or_nan(numerator: float, denominator: float) -> float:
    """Return the quotient, or NaN if `denominator` is 0."""
    return float(numerator / denominator) if denominator else math.nan


def compute_nanmean(values: Sequence[float]) -> float:
    """Return the mean of the values that are not NaN. Unlike `np.nanmean`, do not warn if there are none."""
    defined = [value for value in values if not math.isnan(value)]
    return divide_or_nan(sum(defined), len(defined))


def bootstrap_group_interval(
    compute_metric: Callable[[np.ndarray], float], groups: np.ndarray, is_positive: np.ndarray
) -> Interval | None:
    """Return a seeded 95% bootstrap interval of `compute_metric(weights)`, resampling whole groups.

    `groups` and `is_positive` have one entry for each item. Groups with and without a positive are separate strata.
    Return None if fewer than two groups have a positive, or if the metric is always NaN.
    """
    names, group_indices = np.unique(groups, return_inverse=True)
    has_positive = np.bincount(group_indices, is_positive, len(names)) > 0
    if has_positive.sum() < 2:
        return None
    rng, values = np.random.default_rng(0), np.empty(_RESAMPLE_COUNT)
    strata = np.flatnonzero(has_positive), np.flatnonzero(~has_positive)
    for index in range(_RESAMPLE_COUNT):
        sampled = np.concatenate([rng.choice(stratum, len(stratum)) for stratum in strata])
        values[index] = compute_metric(np.bincount(sampled, minlength=len(names))[group_indices])
    if np.isnan(values).all():
        return None
    low, high = np.nanquantile(values, [0.025, 0.975])
    return float(low), float(high)


def compute_poisson_upper_bound(count: int) -> float:
    """Return the upper bound of a 95% interval for the mean of a Poisson count (Byar's approximation)."""
    return float((count + 1) * (1 - 1 / (9 * (count + 1)) + 1.96 / (3 * math.sqrt(count + 1))) ** 3)


def match_by_overlap(references: Sequence[Span], events: Sequence[Span]) -> list[tuple[int, int]]:
    """Return a maximum one-to-one matching of overlapping spans, as (reference index, event index) pairs."""
    pending = sorted(range(len(events)), key=lambda index: events[index], reverse=True)
    candidates: list[tuple[float, int]] = []  # (end, index) of the unmatched events that have started, sorted
    pairs = []
    # Greedy: in order of end time, each reference takes the overlapping event that ends first.
    for reference in sorted(range(len(references)), key=lambda index: references[index][1]):
        start, end = references[reference]
        while pending and events[pending[-1]][0] < end:
            event = pending.pop()
            bisect.insort(candidates, (events[event][1], event))
        if (position := bisect.bisect_right(candidates, (start, math.inf))) < len(candidates):
            pairs.append((reference, candidates.pop(position)[1]))
    return pairs
