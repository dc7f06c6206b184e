"""Every recipe under MirroredStrategy, on two logical CPU devices."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    command = [sys.executable, "-m", "tests.training.two_devices", tmp_path_factory.mktemp("devices")]
    return json.loads(subprocess.run(command, cwd=Path(__file__).parents[2], stdout=subprocess.PIPE, check=True).stdout)


@pytest.mark.parametrize("recipe", ["clip_classifier", "frame_detector", "attention_baseline"])
def test_mirrored_replicas_have_identical_weights(results, recipe):
    assert results[recipe]["has_identical_replicas"]


def test_clip_classifier_trains_with_and_without_fake_quantization(results):
    assert min(results["clip_classifier"]["int8_average_precisions"]) > 0.9


def test_frame_detector_learns_from_the_batch_of_each_device(results):
    result = results["frame_detector"]
    assert min(result["accuracies"]) > 0.85
    assert result["checkpoints"] == ["frames-2x30x4.npz"]  # 2 epochs of 30 steps of 2 blocks on each device
    assert result["file_identifier"] == "TFL3"


def test_attention_baseline_resumed_on_two_devices_takes_the_steps_of_one(results):
    expected, actual = (results["attention_baseline"][name] for name in ("one_device", "two_devices"))
    np.testing.assert_allclose(actual["losses"], expected["losses"], rtol=1e-3)
    assert len(expected["momentums"]) > 10
    np.testing.assert_allclose(np.concatenate(actual["momentums"]), np.concatenate(expected["momentums"]), atol=1e-7)
    assert results["attention_baseline"]["file_identifier"] == "TFL3"
