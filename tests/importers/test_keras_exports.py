"""Networks converted by TensorFlow's own recipe, which leaves the batch size dynamic."""

import logging

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from toolchain.compiler.host import HostNetwork
from toolchain.compiler.plan import compile_network
from toolchain.conversion.backend import keras, tf
from toolchain.conversion.export import suppress_converter_logs
from toolchain.errors import ToolchainError
from toolchain.importers.importer import import_bare_network
from toolchain.importers.keras_importer import load_keras
from toolchain.tflite_io.reader import read_graph

layers = keras.layers


def build_temporal_network():
    source = keras.Input((30, 6))
    x = layers.Conv1D(8, 3, padding="same", activation="relu")(source)
    x += layers.Conv1D(8, 3, dilation_rate=4, padding="causal")(x)
    x = layers.SeparableConv1D(10, 3, dilation_rate=3)(x)
    values, gates = keras.ops.split(x, 2, axis=-1)
    x = layers.UpSampling1D(2)(layers.MaxPooling1D(8)(values * keras.ops.sigmoid(gates)))
    return keras.Model(source, layers.TimeDistributed(layers.Dense(3))(layers.Dense(7)(x)))


def build_spectrogram_network():
    source = keras.Input((17, 12))
    x = layers.Conv2D(5, 3, dilation_rate=(2, 3), padding="same", activation="relu")(
        layers.Reshape((17, 12, 1))(source)
    )
    x = layers.MaxPooling2D()(layers.BatchNormalization(beta_initializer="ones")(x))
    pooled = [layers.GlobalAveragePooling2D()(x), layers.GlobalMaxPooling2D()(x), layers.Dense(4)(layers.Flatten()(x))]
    return keras.Model(source, layers.Concatenate()(pooled))


def export_tflite(network, path, *, int8):
    converter = tf.lite.TFLiteConverter.from_keras_model(network)
    if int8:
        examples = np.random.default_rng(0).standard_normal((8, 1, *network.input_shape[1:]), np.float32)
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
        converter.representative_dataset = lambda: ([example] for example in examples)
        converter.inference_input_type = converter.inference_output_type = tf.int8
    path.write_bytes(converter.convert())
    return path


def generate_input_block(plan):
    return np.random.default_rng(1).normal(plan.input.zero_point, 25, plan.input.shape).astype(np.int8)


def run_litert(path, block):
    interpreter = Interpreter(str(path), experimental_op_resolver_type=OpResolverType.BUILTIN_REF)
    interpreter.allocate_tensors()
    interpreter.set_tensor(interpreter.get_input_details()[0]["index"], block)
    interpreter.invoke()
    return interpreter.get_tensor(interpreter.get_output_details()[0]["index"])


@pytest.mark.parametrize("build", [build_temporal_network, build_spectrogram_network])
def test_imported_int8_export_gives_identical_outputs(build, tmp_path):
    keras.utils.set_random_seed(0)
    original = export_tflite(build(), tmp_path / "a.tflite", int8=True)
    network = import_bare_network(original, "a").network
    (tmp_path / "b.tflite").write_bytes(network.tflite)
    block = generate_input_block(network.plan)
    expected = run_litert(original, block)
    assert np.unique(expected).size > 5
    np.testing.assert_array_equal(run_litert(tmp_path / "b.tflite", block), expected)
    assert "SPACE_TO_BATCH_ND" not in {operator.name for operator in read_graph(network.tflite).operators}

    oracle = pytest.importorskip("tflite_micro.python.tflite_micro.runtime").Interpreter.from_bytes(network.tflite)
    oracle.set_input(block, 0)
    oracle.invoke()
    assert HostNetwork(network.plan).run(block).tobytes() == oracle.get_output(0).tobytes()


def test_float_export_is_quantized(tmp_path):
    keras.utils.set_random_seed(0)
    original = build_temporal_network()
    plan = import_bare_network(export_tflite(original, tmp_path / "a.tflite", int8=False), "a").network.plan
    block = generate_input_block(plan)
    expected = np.ravel(original((block - float(plan.input.zero_point)) * plan.input.scale))
    result = (HostNetwork(plan).run(block)[0] - float(plan.outputs[0].zero_point)) * plan.outputs[0].scale
    assert np.abs(result - expected).max() < 0.1 * np.ptp(expected)


def test_dynamic_input_length_is_rejected(tmp_path):
    network = keras.Sequential([keras.Input((None, 4)), layers.Dense(2)])
    with pytest.raises(ToolchainError, match="static dimensions"):
        import_bare_network(export_tflite(network, tmp_path / "a.tflite", int8=False), "a")


def test_mixed_precision_and_named_tensors_preserve_outputs(tmp_path):
    source = keras.Input((9, 4), name="levels")
    hidden = layers.Conv1D(4, 3, groups=2, dtype="mixed_float16")(source)
    network = keras.Model({"levels": source}, {"scores": layers.Dense(2)(layers.Flatten()(hidden))})
    network.save(tmp_path / "a.keras")
    original, examples = load_keras(tmp_path / "a.keras"), np.random.default_rng(0).random((3, 9, 4), np.float32)
    np.testing.assert_allclose(original.run(examples), network({"levels": examples})["scores"], atol=0.01)
    assert compile_network(original.quantize(examples)).outputs[0].shape == (1, 2)


def test_bare_network_drops_final_log_softmax(tmp_path):
    keras.Sequential([keras.Input((4,)), layers.Dense(3, activation="log_softmax")]).save(tmp_path / "a.keras")
    plan = import_bare_network(tmp_path / "a.keras", "a").network.plan
    assert [layer.name for layer in plan.layers] == ["fully_connected"]


def test_log_handler_created_during_conversion_stays_open():
    with suppress_converter_logs():
        handler = logging.StreamHandler()
    assert not handler.stream.closed
