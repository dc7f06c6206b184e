"""The attention baseline: `toolchain train` on small windows, and the paper's network, loss and metrics."""

from types import SimpleNamespace

import numpy as np
import pytest
import soundfile
from msgspec.structs import replace
from scipy.special import logit

from tests.support.ocean_audio import FRONT_END, PRESET, SAMPLE_RATE, generate_ocean_audio
from tests.training.support import (
    COMMON_JSON_KEYS,
    create_job,
    interrupt_after_first_checkpoint,
    run_train,
    run_train_json,
)
from tests.training.whales import write_fin_dataset, write_small_attention_preset
from toolchain import open_detector
from toolchain.conversion.backend import keras
from toolchain.datasets.dataset import AnnotatedRecording, Clip
from toolchain.evaluation.threshold_search import compute_weighted_f1
from toolchain.model.attention_spec import Standardization
from toolchain.training.losses import compute_focal_loss
from toolchain.training.preset import load_preset
from toolchain.training.recipes.attention_baseline.data import prepare_data, undersample_background
from toolchain.training.recipes.attention_baseline.metrics import choose_window_threshold, compute_window_metrics
from toolchain.training.recipes.attention_baseline.network import build_network, count_required_bins
from toolchain.training.recipes.attention_baseline.sampler import WindowSource


@pytest.fixture(scope="module")
def data_directory(tmp_path_factory):
    return write_fin_dataset(tmp_path_factory.mktemp("data"))


@pytest.fixture(scope="module")
def preset_path(tmp_path_factory):
    return write_small_attention_preset(tmp_path_factory.mktemp("preset") / "small.toml")


@pytest.fixture(scope="module")
def run(tmp_path_factory, data_directory, preset_path):
    """A run that was interrupted after one epoch, and resumed with another --epochs."""
    model = tmp_path_factory.mktemp("output") / "model"
    arguments = data_directory, model, "--preset", preset_path
    with interrupt_after_first_checkpoint() as checkpoint_directories:
        assert run_train(*arguments).exit_code
    assert not model.exists()
    summary, log = run_train_json(*arguments, "--epochs", 9, "--credit", "Synthetic audio.")
    return SimpleNamespace(model=model, summary=summary, log=log, checkpoint_directory=checkpoint_directories[0])


def test_interrupted_run_resumes_and_deletes_its_checkpoints(run):
    assert "resumed after epoch 1" in run.log
    assert run.summary["training"]["epochs"] == 9
    assert not run.checkpoint_directory.exists()


def test_json_has_documented_keys_and_int8_check(run):
    training = run.summary["training"]
    assert run.summary.keys() == COMMON_JSON_KEYS | {"held_out_windows"}
    assert training.keys() == {
        *("seed", "clips", "undersampled_clips", "held_out_clips", "parameters"),
        *("epochs", "best_epoch", "stopped_early", "history"),
    }
    best = training["history"][training["best_epoch"] - 1]
    assert best.keys() == {"loss", "held_out_weighted_f1", "held_out_accuracy", "held_out_micro_f1", "wall_s", "cpu_s"}
    assert min(best["held_out_accuracy"], best["held_out_micro_f1"]) > 0.8
    assert min(run.summary["quantization"][f"{kind}_average_precision"] for kind in ("float", "int8")) > 0.9


def test_model_directory_has_both_networks_and_card(run):
    expected = {"model.tflite", "model.int8.tflite", "model.json", "model.sha256", "README.md", "report.html"}
    assert {path.name for path in run.model.iterdir()} == expected | {"trained-on.txt"}
    assert "Synthetic audio." in (run.model / "README.md").read_text()


def test_model_detects_presence_of_call(run):
    detector = open_detector(run.model)
    assert detector.model.spec.head["fin"].median_s == 1
    rows = [row for row in detector.presence(generate_ocean_audio(30, [(15, 16, 20)], seed=20)) if row.label == "fin"]
    assert rows
    assert all(row.start_s < 16.5 and row.end_s > 14.5 for row in rows)


def test_refit_trains_on_validation_and_reports_no_evaluation(data_directory, tmp_path):
    preset = write_small_attention_preset(tmp_path / "small.toml", patience="10\nmost_int8_loss = 0.9")
    summary, _ = run_train_json(data_directory, tmp_path / "model", "--preset", preset, "--epochs", 1, "--refit")
    assert summary["refit"].keys() == summary["training"].keys() - {"seed", "held_out_clips"}
    assert summary["refit"]["clips"] > summary["training"]["clips"]
    trained_on, job = set((tmp_path / "model/trained-on.txt").read_text().split()), create_job(data_directory)
    assert job.check.get_fingerprints(job.dataset.train.files + job.dataset.validation.files) == trained_on
    assert "evaluation" not in summary
    assert not (tmp_path / "model/report.html").exists()


def test_folds_hold_out_each_group_once(data_directory, tmp_path):
    preset = load_preset(write_small_attention_preset(tmp_path / "folds.toml", patience="10\nfolds = 2"))
    splits = prepare_data(preset, create_job(data_directory)).splits
    holdout_groups = [{clip.group for clip in split.holdout} for split in splits]
    assert sorted(map(len, holdout_groups)) == [2, 3]
    assert len(set.union(*holdout_groups)) == 5
    for split, groups in zip(splits, holdout_groups, strict=True):
        assert groups.isdisjoint(clip.group for clip in split.train)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--preset", "whale-paper", "--precision", "0.9"], "precision_weight"),
        (["--preset", "bird", "--refit"], "belongs to the whale-paper"),
        (["--preset", "whale", "--refit"], "belongs to the whale-paper"),
    ],
)
def test_option_of_another_preset_exits_2(data_directory, tmp_path, options, message):
    result = run_train(data_directory, tmp_path / "model", *options)
    assert result.exit_code == 2
    assert message in result.stderr


def test_network_has_papers_parameter_count_and_ignores_bins_far_above_band():
    config = replace(FRONT_END, contrast_band_hz=(5, 45))
    bin_count, full = count_required_bins(config), build_network(config.shape, output_count=4)
    assert sum(variable.numpy().size for variable in full.trainable_variables) == 35_571
    cropped = build_network(config.shape, output_count=4, bin_count=bin_count)
    cropped.set_weights(full.get_weights())
    features = np.full((1, *config.shape), 2, np.float32)
    features[:, config.band] = np.random.default_rng(0).normal(size=features[:, config.band].shape)
    assert bin_count < 250
    for actual, expected in zip(cropped(features), full(features), strict=True):
        np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-7)


def test_focal_loss_equals_keras():
    targets, logits = np.float32([[0], [1], [1], [0]]), np.float32([[-2], [-1], [3], [0.5]])
    expected = keras.losses.binary_focal_crossentropy(targets, logits, True, 0.6, 2, from_logits=True)
    np.testing.assert_allclose(compute_focal_loss(targets, 1, logits, alphas=[0.6], gamma=2), expected, rtol=1e-4)


def test_learning_rate_rises_from_papers_value_and_returns_each_epoch(data_directory, preset_path):
    plan = load_preset(preset_path).create_recipe(create_job(data_directory)).create_fit_config().plan
    learning_rates = plan.learning_rate * plan.schedule(1001 + np.array([0, 500, 1000]), 1001, 3)
    assert learning_rates == pytest.approx([1e-4, PRESET.fitting.peak_learning_rate, 1e-4], rel=0.05)


def test_weighted_f1_equals_equation_1_and_favors_precision():
    assert compute_weighted_f1(1, 1, 2, 0.7) == pytest.approx(0.5 / (0.7 * 0.5 + 0.3))
    assert compute_weighted_f1(1, 2, 1, 0.7) == pytest.approx(0.5 / (0.7 + 0.3 * 0.5))
    is_true, scores = np.array([True, False, True]), np.array([0.9, 0.6, 0.3])
    weighted, balanced = (choose_window_threshold("fin", is_true, scores, weight) for weight in (0.7, 0.5))
    assert weighted > 0.6 > 0.3 > balanced


def test_background_is_predicted_only_where_no_call_is():
    targets, scores = np.eye(2), np.array([[0.6, 0.9], [0.1, 0.2]])
    metrics = compute_window_metrics(targets, np.ones((2, 2)), logit(scores), precision_weight=0.7)
    assert metrics["held_out_weighted_f1"] == 1


def test_accuracy_and_micro_f1_pool_labels_and_skip_unknown_targets():
    targets, weights = np.array([[1, 1, 0], [1, 0, 0], [0, 0, 1]]), np.array([[1, 1, 1], [1, 0, 1], [1, 1, 1]])
    scores = np.array([[0.9, 0.1, 0], [0.9, 0.9, 0], [0.1, 0.1, 0]])  # 3 true positives and 1 false negative, of 8
    metrics = compute_window_metrics(targets, weights, logit(scores), precision_weight=0.7)
    assert (metrics["held_out_accuracy"], metrics["held_out_micro_f1"]) == (7 / 8, round(6 / 7, 5))


def test_undersampling_keeps_every_call(tmp_path):
    clips = [Clip(path=tmp_path, name=str(n), group="", labels=frozenset(["fin"][: n < 40])) for n in range(1000)]
    remaining = undersample_background(clips, max_fraction=0.6, seed=0)
    assert remaining[:40] == clips[:40]
    assert len(remaining) == 100


def test_windows_are_read_from_their_own_channel(tmp_path):
    channels = [generate_ocean_audio(30, [(5, 6, 20)], seed=seed) for seed in (0, 1)]
    soundfile.write(tmp_path / "stereo.wav", np.column_stack(channels), SAMPLE_RATE)
    soundfile.write(tmp_path / "right.wav", channels[1], SAMPLE_RATE)
    sources = [("stereo.wav", 2), ("stereo.wav", 1), ("right.wav", 1)]
    fields = [{"path": tmp_path / name, "name": name, "group": "", "channel": channel} for name, channel in sources]
    recordings = [AnnotatedRecording(annotations=(), covered_labels=frozenset(), **each) for each in fields]
    clips = [Clip(labels=frozenset(), span_s=(0, 11.8), **each) for each in fields]
    right, left, expected = WindowSource(recordings, FRONT_END, []).generate_features(clips, Standardization())
    np.testing.assert_array_equal(right, expected)
    assert not np.allclose(left, expected)
