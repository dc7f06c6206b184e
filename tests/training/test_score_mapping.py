import numpy as np
import pytest
from scipy.special import expit

from toolchain.training.score_mapping import map_scores


def test_monotonic_rescaling_is_recovered_in_any_order():
    logits, queries = np.random.default_rng(0).normal(0, 3, 5000), np.linspace(-5, 5, 11)
    mapped = map_scores(expit(queries), source=expit(logits), target=expit(logits[::-1] / 2 - 1))
    np.testing.assert_allclose(mapped, expit(queries / 2 - 1), atol=1e-3)


def test_threshold_between_noise_and_calls_stays_between_them():
    source, target = np.array([0.1, 0.2, 0.8, 0.9]), np.array([0.25, 0.3])  # the target's noise is under min_score
    assert map_scores(np.array(0.5), source=source, target=target, min_score=0.05) == pytest.approx(0.15)


def test_tied_source_scores_map_to_the_mean_of_their_targets():
    assert map_scores(np.array(0.5), source=np.full(2, 0.5), target=np.array([0.2, 0.4])) == pytest.approx(0.3)


def test_scores_are_unchanged_without_reference_scores():
    assert map_scores(np.array(0.7), source=np.empty(0), target=np.empty(0), min_score=0.05) == pytest.approx(0.7)
