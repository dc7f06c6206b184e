"""Converts scores from one network's scale to another's, so that a threshold carries over between them."""

from collections.abc import Callable

import numpy as np

type ScoresByLabel = dict[str, np.ndarray]
type Rescale = Callable[[str, np.ndarray], np.ndarray]  # maps the scores of one label


def keep_scores(label: str, scores: np.ndarray) -> np.ndarray:
    """The Rescale that changes nothing."""
    return scores


def create_score_mapping(source: ScoresByLabel, target: ScoresByLabel, *, min_score: float) -> Rescale:
    """Return a Rescale that applies map_scores to each label. It leaves scores under `min_score` unchanged."""

    def rescale_scores(label: str, scores: np.ndarray) -> np.ndarray:
        mapped = map_scores(scores, source=source[label], target=target[label], min_score=min_score)
        return np.where(scores >= min_score, mapped, scores)

    return rescale_scores


def map_scores(scores: np.ndarray, *, source: np.ndarray, target: np.ndarray, min_score: float = 0) -> np.ndarray:
    """Return `scores` of a source network on the scale of a target network, by quantile mapping.

    `source` and `target` are the two networks' scores on the same audio. A mapped threshold passes as many of `target`
    as the original passes of `source`. Both networks must have been trained on that audio, or neither: otherwise the
    mapping includes one network's overfitting. The shorter array is padded with `min_score`, the detection floor.
    """
    count = max(len(source), len(target))
    source, target = (np.sort(np.r_[values, np.full(count - len(values), min_score)]) for values in (source, target))
    knots, indices = np.unique(np.r_[min_score, source, 1], return_inverse=True)
    values = np.bincount(indices, np.r_[min_score, target, 1]) / np.bincount(indices)  # the mean over ties
    mapped: np.ndarray = np.interp(scores, knots, values).clip(min_score, 1)
    return mapped
