"""The shipped whale model, on synthetic and on real audio."""

import numpy as np

from toolchain import Detector
from toolchain.datasets.loader import load_dataset
from toolchain.evaluation.evaluate import evaluate_recordings
from toolchain.model.storage import load_model


def test_noise_with_dropout_and_gain_step_gives_at_most_4_events():
    noise = np.random.default_rng(0).normal(0, 300, 4 * 360_000)
    noise[100_000:130_000] = 0
    noise[700_000:] *= 4
    assert len(Detector("whales").detect(noise.astype(np.int16))) <= 4


def test_validation_f1_matches_model_card_at_each_gain(shared_data):
    model = load_model("whales")
    assert model.spec.metrics["training"]["parameters"] <= 20_000
    metrics = evaluate_recordings(model, load_dataset(shared_data / "whales").validation.recordings).metrics
    for label, expected in model.spec.metrics["evaluation"]["classes"].items():
        assert abs(metrics.classes[label].f1 - expected["f1"]) < 0.005
        for gain in ("lowered", "full_scale"):
            assert abs(metrics.conditions[gain][label].f1 - expected["f1"]) <= 0.02
