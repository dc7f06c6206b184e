"""The shared fit loop: early stopping, checkpoints, schedules and batch-norm recalibration."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile

from tests.training.support import create_job, interrupt_after_first_checkpoint
from toolchain.conversion.backend import keras
from toolchain.errors import ToolchainError
from toolchain.progress import use_progress_callback
from toolchain.training.batch import Batch, draw_batch
from toolchain.training.batch_norm import BatchNormCalibrator
from toolchain.training.checkpoints import Checkpoint, CheckpointStore
from toolchain.training.fit_config import FitConfig, FitPlan
from toolchain.training.losses import compute_sigmoid_loss
from toolchain.training.pipeline import encode_run_key
from toolchain.training.recipes.clip_classifier.sampler import ClipSampler
from toolchain.training.schedules import compute_constant_schedule, compute_cosine_schedule
from toolchain.training.trainer import Trainer
from toolchain.workflows.train import train_model

FEATURES = np.random.default_rng(0).integers(-9, 9, (64, 1, 4), np.int8)
PLAN = FitPlan(epoch_count=4, learning_rate=0.01, schedule=compute_constant_schedule)


def build_small_network():
    inputs = keras.Input((4,))
    hidden = keras.layers.BatchNormalization()(keras.layers.Dense(3)(inputs))
    return keras.Model(inputs, keras.layers.Dense(1)(keras.layers.Dropout(0.2)(hidden)))


def create_sampler():
    return ClipSampler([(FEATURES, (FEATURES[:, 0, :1] > 0).astype(np.float32))], seed=0)


@pytest.fixture(scope="module")
def monitored_values():
    """The values that the trainer's validation will report, in order."""
    return []


@pytest.fixture(scope="module")
def trainer(monitored_values):
    config = FitConfig(
        plan=PLAN,
        loss=compute_sigmoid_loss,
        batch_size=8,
        max_steps_per_execution=4,
        monitor="score",
        compute_metrics=lambda *_: {"score": monitored_values.pop(0)},
        calibration_size=1,
        max_int8_loss=0,
    )
    return Trainer(build_small_network, config, CheckpointStore(b"trainer"))


def test_resumed_fit_equals_uninterrupted_fit(trainer):
    expected = trainer.fit_network("Uninterrupted", create_sampler(), PLAN)
    with interrupt_after_first_checkpoint(), pytest.raises(KeyboardInterrupt):
        trainer.fit_network("Interrupted", create_sampler(), PLAN)
    trainer.fit_network("Other", create_sampler(), replace(PLAN, epoch_count=1))
    updates = []
    with use_progress_callback(updates.append):
        actual = trainer.fit_network("Interrupted", create_sampler(), PLAN)
    assert "resumed after epoch 1" in updates[-1].detail
    assert [epoch["loss"] for epoch in actual.history] == [epoch["loss"] for epoch in expected.history]
    assert all(map(np.array_equal, actual.weights, expected.weights, strict=True))


def test_fit_without_early_stopping_does_not_resume_with_another_length(trainer):
    trainer.fit_network("Shortened", create_sampler(), replace(PLAN, epoch_count=2))
    assert len(trainer.fit_network("Shortened", create_sampler(), replace(PLAN, epoch_count=1)).history) == 1


def test_run_key_depends_on_every_channel_and_sample_rate_but_not_on_path(tmp_path):
    samples, keys = np.random.default_rng(0).integers(-999, 999, (8000, 3), np.int16), []
    for index, (channels, sample_rate) in enumerate([([0, 1], 8000), ([0, 1], 8000), ([0, 2], 8000), ([0, 1], 9000)]):
        (directory := tmp_path / str(index) / "wren").mkdir(parents=True)
        soundfile.write(directory / "a.wav", samples[:, channels], sample_rate)
        keys.append(
            encode_run_key(SimpleNamespace(job=create_job(directory.parent, channel=2), checkpoint_settings=None))
        )
    assert keys[0] == keys[1]
    assert len(set(keys)) == 3


@pytest.mark.parametrize("epochs", [0, -1, 4097])
def test_workflow_rejects_invalid_epochs(tmp_path, epochs):
    with pytest.raises(ToolchainError, match=f"Invalid epochs {epochs}"):
        train_model(tmp_path, tmp_path / "model", epochs=epochs)


def test_early_stopping_keeps_best_epoch_and_plateaus_halve_learning_rate(trainer, monitored_values):
    monitored_values += [0.5, 0.7, 0.6, 0.7, 0.6, 0.6, 0.6]
    plan, holdout = replace(PLAN, epoch_count=20, patience=5, plateau_epochs=2), [draw_batch(create_sampler(), 8)]
    fit = trainer.fit_network("Stopped", create_sampler(), plan, holdout=holdout)
    assert (len(fit.history), fit.best_epoch, fit.has_stopped_early) == (7, 2, True)
    assert float(trainer.optimizer.learning_rate) == pytest.approx(PLAN.learning_rate / 4)
    expected = trainer.fit_network("Two epochs", create_sampler(), replace(PLAN, epoch_count=2))
    assert all(map(np.array_equal, fit.weights, expected.weights, strict=True))


def test_divergence_raises_error(trainer):
    with pytest.raises(ToolchainError, match="Training diverged"):
        trainer.fit_network("Diverging", create_sampler(), replace(PLAN, learning_rate=1e30))


def test_unwritable_cache_warns_once(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("CALLTRAP_CACHE", str(tmp_path / "file"))
    store, checkpoint = CheckpointStore(b""), Checkpoint(variables=[], best_weights=[], history=[], rng_state={})
    with pytest.warns(UserWarning, match="cannot resume") as warnings:  # noqa: PT031
        store.save_checkpoint("first", checkpoint)
        store.save_checkpoint("second", checkpoint)
    assert len(warnings) == 1
    assert store.load_checkpoint("first") is None


@pytest.mark.parametrize("size", [0, 100])
def test_truncated_checkpoint_is_ignored_with_warning(size):
    store = CheckpointStore(b"truncated")
    store.save_checkpoint("fit", Checkpoint(variables=[FEATURES], best_weights=[], history=[], rng_state={}))
    np.testing.assert_array_equal(store.load_checkpoint("fit").variables, [FEATURES])
    (path,) = store.directory.iterdir()
    path.write_bytes(path.read_bytes()[:size])
    with pytest.warns(UserWarning, match="is unreadable"):
        assert store.load_checkpoint("fit") is None


def test_cosine_schedule_equals_keras():
    schedule = keras.optimizers.schedules.CosineDecay(0.0, 38, warmup_target=1.0, warmup_steps=2)
    expected = [float(schedule(step)) for step in range(40)]
    np.testing.assert_allclose(compute_cosine_schedule(np.arange(40), 10, 4), expected, atol=1e-6)


def test_recalibrated_statistics_do_not_depend_on_batch_order():
    network, batches = build_small_network(), FEATURES.reshape(8, 8, 1, 4)
    calibrator, logits = BatchNormCalibrator(network, None), []
    for features in ([batches[0] * 2, *batches], [*batches, batches[0] * 2], batches):
        calibrator.recalibrate_statistics(Batch(each, None, None) for each in features)
        logits.append(network(FEATURES[:, 0].astype(np.float32)).numpy())
    assert np.abs(logits[1] - logits[0]).mean() < 0.01 * np.abs(logits[2] - logits[0]).mean()
