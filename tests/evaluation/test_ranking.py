"""Ranking metrics, confidence intervals and overlap matching, against scikit-learn and SciPy."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.optimize import linear_sum_assignment
from sklearn import metrics

from toolchain.metrics.ranking import (
    Ranking,
    bootstrap_group_interval,
    compute_average_precision,
    compute_poisson_upper_bound,
    match_by_overlap,
)

tied_clips = st.lists(st.tuples(st.booleans(), st.integers(0, 4), st.integers(0, 3)), max_size=40)
spans = st.lists(st.tuples(st.integers(0, 20), st.integers(1, 8)).map(lambda s: (s[0], sum(s))), max_size=12)


@given(tied_clips)
def test_metrics_equal_scikit_learn_with_ties_and_weights(clips):
    targets, scores, weights = np.transpose([(1, 2, 1), (0, 2, 1), *clips])
    ranking = Ranking(targets, scores)
    assert ranking.compute_average_precision(weights) == pytest.approx(
        metrics.average_precision_score(targets, scores, sample_weight=weights)
    )
    assert ranking.compute_roc_auc(weights) == pytest.approx(
        metrics.roc_auc_score(targets, scores, sample_weight=weights)
    )
    precision, recall, _ = metrics.precision_recall_curve(targets, scores)
    np.testing.assert_allclose(ranking.compute_pr_curve(), [recall[-2::-1], precision[-2::-1]])


def test_constant_scores_give_chance_level():
    targets = np.arange(10) < 3
    assert compute_average_precision(targets, np.ones(10)) == pytest.approx(0.3)
    assert Ranking(targets, np.ones(10)).compute_roc_auc() == 0.5


def test_average_precision_is_nan_without_negatives():
    assert math.isnan(compute_average_precision(np.ones(3, bool), np.arange(3)))


def test_bootstrap_interval_ignores_duplicates_within_groups():
    values = np.random.default_rng(0).normal(size=100)

    def compute_interval(copies):
        items, groups = values.repeat(copies), np.arange(100).repeat(copies)
        return bootstrap_group_interval(
            lambda weights: np.average(items, weights=weights), groups, np.ones(len(items), bool)
        )

    assert compute_interval(20) == pytest.approx(compute_interval(1))
    assert compute_interval(1) == pytest.approx(stats.norm.interval(0.95, values.mean(), stats.sem(values)), abs=0.025)


def test_bootstrap_interval_is_none_for_one_positive_group():
    assert bootstrap_group_interval(np.sum, np.array([1, 1, 2, 3]), np.array([True, True, False, False])) is None


@pytest.mark.parametrize("count", [0, 1, 5, 200])
def test_poisson_upper_bound_is_within_1_percent_of_exact(count):
    assert compute_poisson_upper_bound(count) == pytest.approx(stats.chi2.ppf(0.975, 2 * count + 2) / 2, rel=0.01)


@given(spans, spans)
def test_overlap_matching_is_one_to_one_and_maximum(references, events):
    overlaps = np.array([[c[0] < e[1] and e[0] < c[1] for e in events] for c in references]).reshape(
        len(references), len(events)
    )
    pairs = match_by_overlap(references, events)
    assert all(overlaps[pair] for pair in pairs)
    assert len({reference for reference, _ in pairs}) == len({event for _, event in pairs}) == len(pairs)
    assert len(pairs) == overlaps[linear_sum_assignment(overlaps, maximize=True)].sum()
