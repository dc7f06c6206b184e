"""`toolchain train` with the frame detector, from Task 2's layout to a scored submission."""

import json
from types import SimpleNamespace

import pytest

from tests.support.task2 import write_task2_dataset
from tests.training.support import (
    COMMON_JSON_KEYS,
    interrupt_after_first_checkpoint,
    replay_networks,
    run_command,
    run_train,
    run_train_json,
    shift_logits,
)
from tests.training.whales import write_small_frame_preset
from toolchain.training.quantization import Quantizer


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """A run that was interrupted and resumed, with its int8 networks: each fold's, then the final one."""
    directory, networks, export_network = tmp_path_factory.mktemp("whales"), [], Quantizer.export_network
    data, model, preset = write_task2_dataset(directory / "data"), directory / "model", directory / "small.toml"
    arguments = data, model, "--preset", write_small_frame_preset(preset)

    def record_export(*export_arguments):
        weights, int8 = export_network(*export_arguments)
        networks.append(int8)
        return weights, int8

    with interrupt_after_first_checkpoint():
        assert run_train(*arguments).exit_code
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Quantizer, "export_network", record_export)
        summary, log = run_train_json(*arguments)
    return SimpleNamespace(data=data, model=model, preset=preset, summary=summary, log=log, networks=networks)


def test_submission_of_three_classes_scores_as_training_reported(tmp_path, run):
    submission = tmp_path / "submission.csv"
    assert list(run.summary["thresholds"]) == ["bmabz", "bp", "d"]
    assert run.summary["training"]["parameters"] <= 20_000
    assert "Training history" in (run.model / "report.html").read_text()

    result = run_command(
        "detect", run.model, run.data / "validation/audio", "--out", submission, "--format", "biodcase"
    )
    assert result.exit_code == 0
    scores = json.loads(run_command("score", run.data / "validation/annotations", submission, "--json").stdout)
    assert list(scores["datasets"]) == ["casey2017", "kerguelen2014"]
    for label, counts in scores["classes"].items():
        assert counts["f1"] > 0.8
        assert counts == pytest.approx(run.summary["evaluation"]["classes"][label], abs=1e-4)


def test_json_has_documented_keys_and_int8_check(run):
    assert run.summary.keys() == COMMON_JSON_KEYS | {"threshold_target", "held_out"}
    training_keys = {
        "seed",
        "recordings",
        "hours",
        "parameters",
        "epochs",
        "steps",
        "devices",
        "folds",
        "calls",
        "history",
    }
    assert run.summary["training"].keys() == training_keys
    assert [list(epoch) for epoch in run.summary["training"]["history"]] == [["loss", "held_out_loss"]] * 3
    check = run.summary["quantization"]
    assert check["clips"] == "held-out"
    assert check["int8_average_precision"] > check["float_average_precision"] - 0.02 > 0.5


def test_thresholds_hold_for_final_network_with_another_score_scale(tmp_path, run):
    *fold_networks, final_network = run.networks
    shifted_network = shift_logits(final_network, 2)
    with replay_networks([*fold_networks, shifted_network]):
        shifted, _ = run_train_json(run.data, tmp_path, "--preset", run.preset)
    assert (tmp_path / "model.tflite").read_bytes() == shifted_network
    for label, counts in shifted["evaluation"]["classes"].items():
        assert shifted["thresholds"][label] > run.summary["thresholds"][label]
        assert counts["f1"] > 0.8


def test_log_has_one_line_per_fit_and_reports_resumption(run):
    lines = [line for line in run.log.splitlines() if "3 epochs, loss" in line]
    assert [line.split(":")[0] for line in lines] == ["Fold 1 of 2", "Fold 2 of 2", "All groups"]
    assert ["resumed after epoch 1" in line for line in lines] == [True, False, False]
    assert "%|" not in run.log  # a progress bar


def test_clips_without_annotations_exit_2(tmp_path):
    write_task2_dataset(tmp_path, duration_s=30)
    for table in tmp_path.rglob("*.csv"):
        table.unlink()
    result = run_train(tmp_path, tmp_path / "model", "--preset", "whale")
    assert (result.exit_code, "has no annotation table" in result.stderr) == (2, True)


def test_validation_annotation_past_end_of_audio_fails_before_training(tmp_path):
    write_task2_dataset(tmp_path, duration_s=200)
    table = tmp_path / "validation/annotations/casey2017.csv"
    table.write_text(
        table.read_text().replace("2014-02-19T", "2014-02-20T").replace("2014-02-18T23:", "2014-02-19T23:")
    )
    result = run_train(tmp_path, tmp_path / "model", "--preset", "whale")
    assert (result.exit_code, "but has an annotation at" in result.stderr) == (2, True)
    assert "Fold" not in result.stderr
