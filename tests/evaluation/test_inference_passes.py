"""The number of inference passes of an evaluation, including its report."""

import hashlib

import numpy as np
import pytest

from tests.datasets.sounds import add_whistle, generate_clip, write_wav
from tests.evaluation.whistle_model import build_whistle_variant
from toolchain.detection.detector import Detector
from toolchain.evaluation import predictions
from toolchain.model.spec import EventRules, PeakRule
from toolchain.model.storage import save_model
from toolchain.workflows.evaluate import evaluate_model

CONDITION_COUNT = 4  # as recorded, rotated, equal level, wind

pytestmark = pytest.mark.parametrize("labels", [("low",), ("low", "high")], ids=["one_label", "two_labels"])


@pytest.fixture
def run_evaluation(tmp_path, monkeypatch, labels):
    """Return a function that evaluates `labels`, and returns the evaluation and the audio hash of each pass."""
    digests, stream_mono = [], Detector.stream_mono

    def record_pass(detector, chunks):
        chunks = list(chunks)
        digests.append(hashlib.sha256(np.concatenate(chunks)).digest())
        return stream_mono(detector, chunks)

    def run_workflow(**spec_changes):
        model = build_whistle_variant(thresholds=dict.fromkeys(labels, 0.9), **spec_changes)
        save_model(model, tmp_path / "model", extra_files={}, replace=True)
        digests.clear()
        result = evaluate_model(tmp_path / "model", tmp_path / "data", output_path=tmp_path / "report.html")
        return result.evaluation, list(digests)

    monkeypatch.setattr(Detector, "stream_mono", record_pass)
    return run_workflow


def write_recordings(directory):
    """Write two recordings of 40 s, each with one call of each label."""
    for seed in range(2):
        samples = generate_clip(seed, seconds=40).astype(float)
        add_whistle(samples, "low", 3.3)
        add_whistle(samples, "high", 20.3)
        write_wav(directory / f"{seed}.wav", samples.astype(np.int16))
        (directory / f"{seed}.txt").write_text("3.3\t3.6\tlow\n20.3\t20.6\thigh\n")


def create_peak_rules(labels):
    return EventRules(peaks=dict.fromkeys(labels, PeakRule(rows=4, spacing_rows=8)))


def test_recording_metrics_take_one_pass_per_recording_and_gain(tmp_path, run_evaluation, labels):
    write_recordings(tmp_path / "data")
    evaluation, digests = run_evaluation(events=create_peak_rules(labels))
    assert evaluation.metrics.classes.keys() == set(labels)
    assert len(digests) == len(set(digests)) == 2 * 3


def test_window_scores_do_not_depend_on_batch_size(tmp_path, run_evaluation, labels, monkeypatch):
    write_recordings(tmp_path / "data")
    expected = run_evaluation(events=create_peak_rules(labels))[0].predictions[0].window_scores
    monkeypatch.setattr(predictions, "_TIMESTEPS_PER_BATCH", 7)
    np.testing.assert_equal(run_evaluation(events=create_peak_rules(labels))[0].predictions[0].window_scores, expected)
    assert (expected["low"] > 0.9).tolist() == [True, False, False]


def test_stream_metrics_take_one_pass_per_recording(tmp_path, run_evaluation, labels):
    write_recordings(tmp_path / "data")
    evaluation, digests = run_evaluation()
    assert [evaluation.metrics.labels[label].stream.matched for label in labels] == [2] * len(labels)
    assert len(digests) == len(set(digests)) == CONDITION_COUNT * evaluation.metrics.clips + 2


@pytest.mark.parametrize("class_names", [("low+high", "noise"), ("low", "high", "noise")], ids=["shared", "separate"])
def test_clips_take_one_pass_per_condition_and_distinct_stream(tmp_path, run_evaluation, labels, class_names):
    for seed, name in enumerate(class_names * 2):
        write_wav(tmp_path / f"data/{name}/{seed}.wav", generate_clip(seed, *name.split("+") * (name != "noise")))
    evaluation, digests = run_evaluation()
    assert [evaluation.metrics.labels[label].stream.calls for label in labels] == [2] * len(labels)
    # Each set of positive clips has two concatenations: one with its calls, and one with its negatives only.
    stream_count = 2 if "low+high" in class_names else 2 * len(labels)
    assert len(digests) == len(set(digests)) == CONDITION_COUNT * 2 * len(class_names) + stream_count
