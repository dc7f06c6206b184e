"""Matches predicted events to reference events one to one, by their intersection over union in time."""

import math
from bisect import bisect_left, bisect_right
from collections import deque
from collections.abc import Iterable, Sequence
from itertools import accumulate
from typing import Self

import numpy as np
from msgspec import Struct

from toolchain.metrics.ranking import Span

DEFAULT_MIN_IOU = 0.3  # BioDCASE Task 2
_IOU_SCALE = 10**9


class Counts(Struct, frozen=True, kw_only=True):
    """Detection counts and their ratios. A ratio with a zero denominator is 0."""

    tp: int
    fp: int
    fn: int
    precision: float
    recall: float
    f1: float

    @classmethod
    def from_totals(cls, *, true_positives: int, predicted_count: int, reference_count: int) -> Self:
        """Derive the counts from the numbers of matches, predicted events and reference events."""
        return cls(
            tp=true_positives,
            fp=predicted_count - true_positives,
            fn=reference_count - true_positives,
            precision=true_positives / max(1, predicted_count),
            recall=true_positives / max(1, reference_count),
            f1=2 * true_positives / max(1, predicted_count + reference_count),
        )

    @classmethod
    def sum_counts(cls, parts: Iterable[Counts]) -> Self:
        """Add the counts of `parts`, and recompute the ratios (the micro average)."""
        tp, fp, fn = (
            np.reshape([(part.tp, part.fp, part.fn) for part in parts], (-1, 3)).sum(axis=0, dtype=int).tolist()
        )
        return cls.from_totals(true_positives=tp, predicted_count=tp + fp, reference_count=tp + fn)


def match_by_iou(references: Sequence[Span], events: Sequence[Span], *, min_iou: float = DEFAULT_MIN_IOU) -> np.ndarray:
    """Return a boolean mask of the `events` that match a reference, one to one, at an IoU strictly above `min_iou`.

    The matching is maximum for every prefix of `events`, so events in order of descending score give the
    correct count at every threshold.
    """
    candidates = _list_candidates(references, events, min_iou)
    event_by_reference: dict[int, int] = {}
    reference_by_event: dict[int, int] = {}
    exhausted: set[int] = set()  # references from which no augmenting path exists
    for event in range(len(events)):
        # Breadth-first search for an augmenting path that ends at an unmatched reference.
        parents, queue, unmatched = {}, deque([event]), None
        while queue and unmatched is None:
            current = queue.popleft()
            for reference in candidates[current]:
                if reference not in parents and reference not in exhausted:
                    parents[reference] = current
                    if reference not in event_by_reference:
                        unmatched = reference
                        break
                    queue.append(event_by_reference[reference])
        if unmatched is None:
            exhausted.update(parents)
        while unmatched is not None:
            parent = event_by_reference[unmatched] = parents[unmatched]
            reference_by_event[parent], unmatched = unmatched, reference_by_event.get(parent)
    return np.array([event in reference_by_event for event in range(len(events))], bool)


def _list_candidates(references: Sequence[Span], events: Sequence[Span], min_iou: float) -> list[list[int]]:
    """Return the references that each event can match. Integer arithmetic keeps an IoU equal to `min_iou` exact."""
    limit = round(min_iou * _IOU_SCALE)
    spans = sorted(_convert_to_microseconds(references))
    starts = [start for start, _ in spans]
    max_ends = list(accumulate((end for _, end in spans), max))
    candidates = []
    for start, end in _convert_to_microseconds(events):
        first = bisect_right(max_ends, start)
        if limit:  # a reference that starts earlier makes the union too long
            first = bisect_left(starts, end - (end - start) * _IOU_SCALE // limit, first)
        indices = []
        for index in range(first, bisect_left(starts, end)):
            reference_start, reference_end = spans[index]
            intersection = min(end, reference_end) - max(start, reference_start)
            if intersection * _IOU_SCALE > limit * (max(end, reference_end) - min(start, reference_start)):
                indices.append(index)
        candidates.append(indices)
    return candidates


def _convert_to_microseconds(spans: Sequence[Span]) -> list[tuple[int, int]]:
    return [(round(start * 1e6), round(end * 1e6)) for start, end in spans]


def find_overlapping(spans: Sequence[Span], events: Sequence[Span]) -> list[bool]:
    """Return whether each event overlaps any of `spans`."""
    spans = sorted(spans)
    starts = [start for start, _ in spans]
    max_ends = list(accumulate((end for _, end in spans), max, initial=-math.inf))
    return [max_ends[bisect_left(starts, end)] > start for start, end in events]


def compute_f1_curve(scores: np.ndarray, is_matched: np.ndarray, *, reference_count: int) -> np.ndarray:
    """Return rows of (threshold, precision, recall, F1) at each distinct score, in descending order."""
    negated_scores, ranks = np.unique(-scores, return_inverse=True)
    true_positives, predicted_counts = np.bincount(ranks, is_matched).cumsum(), np.bincount(ranks).cumsum()
    return np.column_stack(
        [
            -negated_scores,
            true_positives / predicted_counts,
            true_positives / max(1, reference_count),
            2 * true_positives / (predicted_counts + reference_count),
        ]
    )
