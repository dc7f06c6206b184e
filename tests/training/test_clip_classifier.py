"""`toolchain train` with the clip classifier, from class directories to a model that detects."""

import shutil
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile
from scipy.special import logit

from tests.datasets.sounds import SAMPLE_RATE, write_wav
from tests.training.species import generate_recording, write_clips, write_small_bird_preset
from tests.training.support import (
    COMMON_JSON_KEYS,
    interrupt_after_first_checkpoint,
    replay_networks,
    run_train,
    run_train_json,
    shift_logits,
    write_preset,
)
from toolchain.detection.detector import Detector
from toolchain.model.storage import load_model


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("training")
    write_clips(directory / "data" / "train", 1)
    write_clips(directory / "data" / "validation", 2)
    write_small_bird_preset(directory / "small.toml")
    return directory


@pytest.fixture(scope="module")
def run(directory):
    """A run that was interrupted after one epoch, and then resumed."""
    arguments = directory / "data", directory / "model", "--preset", directory / "small.toml"
    with interrupt_after_first_checkpoint() as checkpoint_directories:
        assert run_train(*arguments).exit_code
    summary, log = run_train_json(*arguments)
    return SimpleNamespace(summary=summary, log=log, checkpoint_directory=checkpoint_directories[0])


@pytest.fixture(scope="module")
def detector(directory, run):
    return Detector(directory / "model")


def test_model_classifies_two_species_and_their_overlaps(run, detector):
    assert detector.model.spec.labels == ("hoot", "trill")
    assert run.summary["evaluation"]["on"] == "validation"
    assert run.summary["evaluation"]["average_precision"] > 0.98


def test_json_has_documented_keys_and_int8_check(run):
    assert run.summary.keys() == COMMON_JSON_KEYS | {"threshold_target"}
    assert run.summary["training"].keys() == {"seed", "epochs", "clips", "held_out_clips"}
    assert run.summary["threshold_target"] == {"precision": 0.99, "recall_cap": 0.98}
    check = run.summary["quantization"]
    assert check["clips"] == "validation"
    assert check["int8_average_precision"] > check["float_average_precision"] - 0.01 > 0.97


def test_interrupted_run_resumes_and_deletes_its_checkpoints(run):
    assert "resumed after epoch 1" in run.log
    assert "%|" not in run.log  # a progress bar
    assert not run.checkpoint_directory.exists()


def test_band_covers_the_calls(detector):
    low_hz, high_hz = detector.model.spec.trained_band_hz
    assert 450 < low_hz < 700
    assert 1750 < high_hz < 2200


def test_input_zero_point_is_zero(detector):
    assert detector.model.plan.input.zero_point == 0


def test_model_detects_calls_up_to_end_of_stream(detector):
    calls = [("hoot", 0.1), ("trill", 4.3), ("hoot", 8.8), ("trill", 13.5)]
    events = detector.detect(generate_recording(np.random.default_rng(5), calls, duration_s=14))
    assert [event.label for event in events] == [label for label, _ in calls]
    assert all(event.start_s < start_s + 0.2 < event.end_s for event, (_, start_s) in zip(events, calls, strict=True))


def test_model_directory_has_card_and_report(directory, run):
    card = (directory / "model" / "README.md").read_text()
    assert "Threshold for hoot" in card
    assert "**Possible leakage.**" in card  # the file names are only numbers
    assert "<html" in (directory / "model" / "report.html").read_text()


def test_model_directory_has_no_audio_or_checkpoint(directory, run):
    paths = list((directory / "model").rglob("*"))
    assert {path.suffix for path in paths} <= {".tflite", ".json", ".md", ".html", ".txt", ".sha256"}
    assert not [path for path in paths if b"data:audio" in path.read_bytes() or b"<audio" in path.read_bytes()]


def test_thresholds_follow_score_scale_of_refitted_network(directory, detector, tmp_path):
    network, summaries = detector.model.tflite, []
    for name, refitted_network in {"unchanged": network, "shifted": shift_logits(network, -3)}.items():
        with replay_networks([network, refitted_network]):
            summaries.append(
                run_train_json(directory / "data", tmp_path / name, "--preset", directory / "small.toml")[0]
            )
    unchanged, shifted = summaries
    for label, threshold in unchanged["thresholds"].items():
        assert logit(shifted["thresholds"][label]) == pytest.approx(logit(threshold) - 3, abs=0.3)
    assert shifted["evaluation"]["event_recall"] == pytest.approx(unchanged["evaluation"]["event_recall"], abs=0.05)


def test_model_does_not_depend_on_validation_data_or_interruption(directory, detector, tmp_path):
    shutil.copytree(directory / "data" / "train", tmp_path / "data" / "train")
    validation = write_clips(tmp_path / "data" / "validation", 3, {"hoot": 2, "background": 2})
    (validation / "hoot" / "broken.wav").write_text("not audio")
    soundfile.write(validation / "hoot/slow.wav", generate_recording(np.random.default_rng(0)), SAMPLE_RATE // 4)
    result = run_train(tmp_path / "data", tmp_path / "model", "--preset", directory / "small.toml")
    assert result.exit_code == 1
    assert "broken.wav" in result.stderr
    assert "slow.wav: its" in result.stderr
    assert "resumed" not in result.stderr
    assert load_model(tmp_path / "model").digest == detector.model.digest


def test_folds_hold_out_every_clip_and_final_network_trains_on_all(directory, tmp_path):
    preset = write_small_bird_preset(tmp_path / "folds.toml", refit_epochs="1\nfolds = 2")
    summary, log = run_train_json(directory / "data", tmp_path / "model", "--preset", preset)
    fit_names = [line.split(":")[0] for line in log.splitlines() if "epochs, loss" in line]
    assert [name for name in fit_names if "for int8" not in name] == ["Fold 1 of 2", "Fold 2 of 2", "All groups"]
    assert (summary["training"]["clips"], summary["training"]["held_out_clips"]) == (130, 130)
    assert summary["evaluation"]["average_precision"] > 0.95
    assert summary["evaluation"]["event_precision"] > 0.9
    assert (
        "no validation directory" in run_train(directory / "data/train", tmp_path / "other", "--preset", preset).stderr
    )


def test_paper_preset_trains_on_annotated_recordings(tmp_path):
    rng = np.random.default_rng(0)
    for index in range(20):
        starts = np.arange(1, 28, 3) + rng.uniform(0, 1, 9)
        write_wav(tmp_path / "data" / f"{index}.wav", generate_recording(rng, [("hoot", s) for s in starts], 30))
        (tmp_path / "data" / f"{index}.txt").write_text("".join(f"{s}\t{s + 0.4}\thoot\n" for s in starts))
    front_end = {"clip_seconds": 1.0, "sample_rate": SAMPLE_RATE, "window": 512, "hop": 256, "high_hz": 3800}
    preset = write_preset(tmp_path / "paper.toml", "bird-paper", **front_end, epochs=25, learning_rate=0.002)
    options = "--preset", preset, "--false-alarms-per-hour", 100, "--credit", "Synthetic audio."
    summary, _ = run_train_json(tmp_path / "data", tmp_path / "model", *options)
    assert summary["threshold_target"] == {"false_alarms_per_hour": 100}
    assert summary["evaluation"]["on"] == "held-out"
    assert summary["evaluation"]["average_precision"] > 0.9
    assert load_model(tmp_path / "model").spec.labels == ("hoot", "background")
    assert "Synthetic audio." in (tmp_path / "model" / "README.md").read_text()


@pytest.mark.parametrize(
    ("counts", "message"),
    [
        ({"hoot": 8}, "Add a directory of clips without it"),
        ({"background": 8}, "no readable training clips of a call"),
        ({"hoot": 1, "background": 8}, "No group of 'hoot' can be held out"),
        ({"hoot": 8, "background": 1}, "with and without 'hoot'"),
    ],
)
def test_insufficient_data_exits_2_and_writes_nothing(tmp_path, counts, message):
    result = run_train(write_clips(tmp_path / "data", 0, counts), tmp_path / "model")
    assert result.exit_code == 2
    assert message in result.stderr
    assert not (tmp_path / "model").exists()


def test_existing_model_requires_replace(directory, detector):
    result = run_train(directory / "data", directory / "model")
    assert result.exit_code == 2
    assert "--replace" in result.stderr


def test_unwritable_output_and_invalid_validation_fail_before_training(directory, tmp_path, monkeypatch):
    monkeypatch.setattr("toolchain.training.recipes.clip_classifier.data.cache_waveforms", None)
    (tmp_path / "file").touch()
    assert "Cannot write" in run_train(directory / "data", tmp_path / "file/models/wren").stderr
    shutil.copytree(directory / "data" / "train", tmp_path / "data" / "train")
    write_wav(tmp_path / "data/validation/a.wav", generate_recording(np.random.default_rng(0)))
    (tmp_path / "data/validation/a.txt").write_text("60\t61\thoot\n")
    assert "annotation at 60 s" in run_train(tmp_path / "data", tmp_path / "model").stderr
