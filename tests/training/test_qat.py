"""Quantization-aware training."""

from types import SimpleNamespace

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter
from msgspec import structs

from tests.training.species import write_clips, write_small_bird_preset
from tests.training.support import create_job
from tests.training.whales import write_small_frame_preset
from toolchain.compiler.host import HostNetwork
from toolchain.compiler.plan import compile_network
from toolchain.conversion.backend import keras, tf
from toolchain.conversion.export import convert_to_int8
from toolchain.training.checkpoints import CheckpointStore
from toolchain.training.fit_config import FitConfig, FitPlan
from toolchain.training.losses import compute_sigmoid_loss
from toolchain.training.pipeline import TrainingPipeline
from toolchain.training.preset import load_preset
from toolchain.training.qat import insert_fake_quantization, measure_activation_ranges
from toolchain.training.quantization import Int8Check, Quantizer
from toolchain.training.recipe import TrainedNetwork
from toolchain.training.recipes.attention_baseline import network as attention_network
from toolchain.training.recipes.clip_classifier import network as clip_network
from toolchain.training.recipes.clip_classifier.preset import Convolution, Dense, Depthwise, Mean
from toolchain.training.recipes.clip_classifier.sampler import ClipSampler
from toolchain.training.recipes.frame_detector import network as frame_network
from toolchain.training.schedules import compute_cosine_schedule
from toolchain.training.train_step import compute_logits
from toolchain.training.trainer import Trainer


def build_clip_network(_):
    layers = (
        Convolution(channels=5, kernel=(3, 1), batch_norm=True),
        Depthwise(kernel=(2, 1), batch_norm=True, relu=False),
        Mean(),
        Dense(channels=4, batch_norm=True),
    )
    config = structs.replace(load_preset("bird").network, layers=layers)
    return clip_network.build_network(config, block=8, band_count=16, output_count=1)


def build_frame_network(directory):
    preset = load_preset(write_small_frame_preset(directory / "small.toml", block=32, offset=4))
    return frame_network.build_network(preset, band_count=16, priors=np.full(2, 0.5))


def build_attention_network(_):
    return attention_network.build_network((16, 8, 3), output_count=2)


def build_branching_network():
    inputs = keras.Input((8, 1, 16))
    trunk = keras.layers.Conv2D(1, 1)(inputs)
    residual = keras.layers.Conv2D(1, 1)(trunk)
    return keras.Model(inputs, keras.layers.GlobalAveragePooling2D()(trunk + residual))


def create_random_network(build_network, directory):
    """Return a network with random batch-norm parameters, and inputs for it."""
    keras.utils.set_random_seed(0)
    rng, network = np.random.default_rng(0), build_network(directory)
    for layer in network.layers:
        if isinstance(layer, keras.layers.BatchNormalization):
            gamma, beta, mean, variance = rng.uniform(0.5, 2, (4, *layer.gamma.shape))
            layer.set_weights([gamma, beta - 1, (mean - 1) / 4, variance])
    return network, rng.normal(0, 3, (32, *network.input.shape[1:])).astype(np.float32)


@pytest.mark.parametrize("build_network", [build_clip_network, build_frame_network, build_attention_network])
def test_fake_quantized_network_approximates_float_and_trains_every_weight(tmp_path, build_network):
    network, inputs = create_random_network(build_network, tmp_path)
    quantized = insert_fake_quantization(network, measure_activation_ranges(network, inputs), is_per_channel=True)
    statistics = [variable.numpy() for variable in network.non_trainable_variables]
    with tf.GradientTape() as tape:
        actual = compute_logits(quantized, inputs, training=True)
    expected = compute_logits(network, inputs, training=False).numpy()
    assert 0 < np.abs(actual - expected).mean() < 0.05 * np.abs(expected).mean()
    assert len(np.unique(actual)) <= 256
    assert set(map(id, quantized.trainable_variables)) == set(map(id, network.trainable_variables))
    kernels = [variable for variable in network.trainable_variables if "kernel" in variable.name]
    assert all(np.any(gradient) for gradient in tape.gradient(actual, kernels))
    assert all(map(np.array_equal, statistics, [v.numpy() for v in network.non_trainable_variables], strict=True))


def test_kernels_are_rounded_as_converter_rounds_them_after_folding_batch_norm(tmp_path):
    network, inputs = create_random_network(build_clip_network, tmp_path)
    batch_norm = next(layer for layer in network.layers if isinstance(layer, keras.layers.BatchNormalization))
    batch_norm.gamma.assign([60, 1, 1, 1, 1])  # the other channels' folded weights get few levels
    depthwise = next(layer for layer in network.layers if isinstance(layer, keras.layers.DepthwiseConv2D))
    depthwise.kernel.assign(depthwise.kernel * np.float32([0, 1, 1, 1, 1])[:, None])
    batch_norm.beta.assign([-1000, 0, 0, 0, 0])  # keeps the large channel out of the activation range
    interpreter = Interpreter(model_content=convert_to_int8(network, inputs, per_channel=False))
    interpreter.allocate_tensors()
    (input_details,), (output_details,) = interpreter.get_input_details(), interpreter.get_output_details()
    (input_scale, input_zero), (output_scale, output_zero) = (
        input_details["quantization"],
        output_details["quantization"],
    )
    expected = []
    for example in np.rint(inputs / input_scale + input_zero).clip(-128, 127).astype(np.int8):
        interpreter.set_tensor(input_details["index"], example[None])
        interpreter.invoke()
        expected.append((interpreter.get_tensor(output_details["index"])[0].astype(float) - output_zero) * output_scale)
    quantized = insert_fake_quantization(network, measure_activation_ranges(network, inputs), is_per_channel=False)
    float_error, fake_error = (np.abs(model(inputs).numpy() - expected).mean() for model in (network, quantized))
    assert fake_error < float_error / 4


def test_fine_tuning_recovers_accuracy_of_branching_network():
    """One huge weight on a band that is always 0 rounds every useful weight to 0."""
    features = np.random.default_rng(0).integers(-100, 100, (2048, 1, 16)).repeat(8, axis=1).astype(np.int8)
    features[..., 4] = 0  # not the first or last band, in which the converter's calibration puts the int8 limits
    is_positive = features[:, 0, 1:4].sum(axis=1) > 0
    kernel = np.zeros((1, 1, 16, 1), np.float32)
    kernel[0, 0, 1:5, 0] = 0.04, 0.04, 0.04, 12.7
    weights = [kernel, np.zeros(1), np.ones((1, 1, 1, 1)), np.zeros(1)]
    plan = FitPlan(epoch_count=20, learning_rate=0.05, schedule=compute_cosine_schedule)
    config = FitConfig(
        plan=plan,
        loss=compute_sigmoid_loss,
        input_scale=1,
        batch_size=32,
        max_steps_per_execution=32,
        calibration_size=2000,
        max_int8_loss=0,
    )
    trainer = Trainer(build_branching_network, config, CheckpointStore(b"branches"))
    quantizer = Quantizer(SimpleNamespace(build_inference_network=lambda network: network), trainer)
    sampler = ClipSampler([(features, is_positive[:, None].astype(np.float32))], seed=0)
    weights, int8 = quantizer.export_network(weights, sampler)
    fit = SimpleNamespace(best_epoch=plan.epoch_count)
    network = TrainedNetwork(name="Training", split=None, sampler=sampler, fit=fit, weights=weights, int8=int8)
    tuned = quantizer.fine_tune_network(network, 4)

    def compute_accuracy(tflite):
        plan = compile_network(tflite)
        return np.mean((HostNetwork(plan).run(features).ravel() > plan.outputs[0].zero_point) == is_positive)

    assert compute_accuracy(network.int8) < 0.6
    assert compute_accuracy(tuned.int8) > 0.9
    np.testing.assert_array_equal(tuned.weights[0], kernel)


def test_pipeline_fine_tunes_fold_and_final_network_when_int8_loses_too_much(tmp_path, monkeypatch):
    write_clips(tmp_path / "data/train", 1, {"hoot": 12, "background": 12})
    write_clips(tmp_path / "data/validation", 2, {"hoot": 8, "background": 8})
    preset = load_preset(write_small_bird_preset(tmp_path / "small.toml", scenes=100, epochs=6))
    compare_with_float, fine_tune_network = Quantizer.compare_with_float, Quantizer.fine_tune_network
    checks, tuned = [Int8Check(1, 0.5)], []  # only the first check is replaced

    def record_fine_tuning(quantizer, network, epoch_count):
        tuned.append(fine_tune_network(quantizer, network, epoch_count))
        assert epoch_count == 2  # a fifth of 6, after the refit of 1 epoch too
        assert tuned[-1].int8 != network.int8
        return tuned[-1]

    monkeypatch.setattr(
        Quantizer, "compare_with_float", lambda *args: checks.pop() if checks else compare_with_float(*args)
    )
    monkeypatch.setattr(Quantizer, "fine_tune_network", record_fine_tuning)
    model = TrainingPipeline(preset.create_recipe(create_job(tmp_path / "data"))).train_model().model
    assert [network.name for network in tuned] == ["Training", "Refitting"]
    assert model.tflite == tuned[1].int8
    assert model.spec.metrics["quantization"]["aware_training"]
    assert model.spec.metrics["quantization"]["int8_average_precision"] > 0.9
