"""Trains each recipe on two logical devices, and prints what test_distribution.py asserts on.

It is a separate program, since a CPU can be divided only before TensorFlow's first use.
"""

import json
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

from tests.training.species import write_clips, write_small_bird_preset
from tests.training.support import create_job
from tests.training.whales import write_fin_dataset, write_small_attention_preset, write_small_frame_preset
from toolchain.conversion.backend import keras, tf
from toolchain.training.batch import UNKNOWN, Batch, draw_batch
from toolchain.training.checkpoints import CheckpointStore
from toolchain.training.losses import compute_sigmoid_loss
from toolchain.training.pipeline import TrainingPipeline
from toolchain.training.preset import load_preset
from toolchain.training.quantization import Quantizer
from toolchain.training.recipes.frame_detector.network import build_network
from toolchain.training.trainer import Trainer

DEVICES = ["CPU:0", "CPU:1"]


class DisjointLabelSampler:
    """Only the first half of a batch has targets for the first label, and only the second half for the second."""

    rng, example_count = np.random.default_rng(0), 1

    def generate_batches(self, batch_size, batch_count):
        features = np.random.default_rng(0).integers(-60, 60, (batch_size, 256, 16), np.int8)
        targets = (features[..., :2] > 30).astype(np.float32)
        targets[: batch_size // 2, :, 1] = targets[batch_size // 2 :, :, 0] = UNKNOWN
        return iter([Batch.from_masked_targets(features, targets)] * batch_count)


def has_identical_replicas(trainer):
    """Each device keeps its own batch statistics, so those are not compared."""
    variables = [*trainer.replicated_network.trainable_variables, *trainer.optimizer.variables]
    return all(np.array_equal(*trainer.strategy.experimental_local_results(v.value)) for v in variables)


def train_clip_classifier(directory):
    preset = load_preset(write_small_bird_preset(directory / "bird.toml", scenes=200, batch=16))
    job = create_job(write_clips(directory / "birds", 1, {"hoot": 20, "background": 20}))
    recipe = preset.create_recipe(job)
    pipeline = TrainingPipeline(recipe, devices=DEVICES)
    network, quantizer = pipeline.train_model().network, Quantizer(recipe, pipeline.trainer)
    holdout = recipe.create_holdout_batches(network.split.holdout)
    checks = [
        quantizer.compare_with_float(each, holdout) for each in (network, quantizer.fine_tune_network(network, 1))
    ]
    return {
        "has_identical_replicas": has_identical_replicas(pipeline.trainer),
        "int8_average_precisions": [check.int8_average_precision for check in checks],
    }


def train_frame_detector(directory, job):
    preset = load_preset(write_small_frame_preset(directory / "whale.toml", batch=2, epochs=2, epoch_steps=[30, 30]))
    recipe, sampler = preset.create_recipe(job), DisjointLabelSampler()
    config = replace(recipe.create_fit_config(), loss=compute_sigmoid_loss, recalibration_batch_count=2)
    keras.utils.set_random_seed(0)
    trainer = Trainer(
        lambda: build_network(preset, band_count=16, priors=np.full(2, 0.25)),
        config,
        CheckpointStore(b"frames"),
        devices=DEVICES,
    )
    batch = draw_batch(sampler, 4)
    trainer.network.set_weights((fit := trainer.fit_network("Frames", sampler, config.plan, holdout=[batch])).weights)
    is_correct = (trainer.predict_logits(batch) > 0) == (batch.features[..., :2] > 30)
    return {
        "has_identical_replicas": has_identical_replicas(trainer),
        "accuracies": is_correct.mean(axis=(0, 1)).tolist(),
        "checkpoints": [path.name for path in CheckpointStore(b"frames").directory.iterdir()],
        "file_identifier": Quantizer(recipe, trainer).export_network(fit.weights, sampler)[1][4:8].decode(),
    }


def train_attention_baseline(directory, job):
    """A batch of 21 is three micro-batches, the last one short, and leaves one device a micro-batch of padding."""
    # The limit is so low that it binds: clipping each device's gradients separately would give other weights.
    preset = load_preset(write_small_attention_preset(directory / "paper.toml", batch=21, clip_norm=1e-3))
    recipe, results = preset.create_recipe(job), {}
    config, clips = recipe.create_fit_config(), recipe.splits[0].train[:21]
    holdout = [draw_batch(recipe.create_holdout_batches(clips), 8)]
    for name, devices, epoch_counts in ("one_device", None, [2]), ("two_devices", DEVICES, [1, 2]):
        keras.utils.set_random_seed(0)
        trainer = Trainer(recipe.build_network, config, CheckpointStore(name.encode()), devices=devices)
        for epoch_count in epoch_counts:  # the second fit resumes
            sampler = recipe.create_holdout_batches(clips)
            fit = trainer.fit_network(name, sampler, replace(config.plan, epoch_count=epoch_count), holdout=holdout)
        momentums = [v.numpy().ravel().tolist() for v in trainer.optimizer.variables if "kernel_momentum" in v.path]
        results[name] = {"losses": [metrics["loss"] for metrics in fit.history], "momentums": momentums}
    int8 = Quantizer(recipe, trainer).export_network(fit.weights, sampler)[1]
    return results | {"has_identical_replicas": has_identical_replicas(trainer), "file_identifier": int8[4:8].decode()}


def main(directory):
    cpu = tf.config.list_physical_devices("CPU")[0]
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
    job = create_job(write_fin_dataset(directory / "whales", train_seeds=range(2)))
    results = {
        "clip_classifier": train_clip_classifier(directory),
        "frame_detector": train_frame_detector(directory, job),
        "attention_baseline": train_attention_baseline(directory, job),
    }
    print(json.dumps(results))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
