import json
import subprocess
import sys

import numpy as np
import pytest
from click.testing import CliRunner

from tests.datasets.sounds import SAMPLE_RATE, generate_clip, write_wav
from tests.evaluation.whistle_model import FRONT_END, build_whistle_layers, build_whistle_model
from toolchain.cli import main
from toolchain.compiler.host import HostNetwork
from toolchain.conversion.backend import keras, tf
from toolchain.detection.detector import Detector
from toolchain.errors import ToolchainError
from toolchain.features.filterbank import compute_reference_log_mel_db
from toolchain.model.storage import load_model, load_network, save_model

SETTINGS = """
labels = ["low", "high"]
[front_end]
sample_rate = 8000
window = 256
hop = 256
bands = 8
low_hz = 400
high_hz = 3800
[input]
band_means = true
centre_db = -30
unit_db = 10
"""
FRAMES = 31
CLIPS = [
    (label, generate_clip(n, label, level=30 * 1.25**n, seconds=FRAMES * 256 / SAMPLE_RATE))
    for n, label in enumerate(["low", "high"] * 6)
]


def compute_inputs(samples):
    """Return the input that SETTINGS describe, computed with librosa: bands x frames."""
    log_mel_db = compute_reference_log_mel_db(FRONT_END, samples)
    return ((log_mel_db - log_mel_db.mean(axis=0) + 30) / 10).T[None].astype(np.float32)


@pytest.fixture(scope="module")
def network():
    """Takes bands by time, far from zero, and gives probabilities."""
    layers = keras.layers
    start = [
        keras.Input((8, FRAMES)),
        layers.Rescaling(10, -30),
        layers.Permute((2, 1)),
        layers.Reshape((FRAMES, 1, 8)),
    ]
    return keras.Sequential([*start, *build_whistle_layers(), layers.Activation("sigmoid")])


@pytest.fixture(scope="module")
def files(network, tmp_path_factory):
    directory = tmp_path_factory.mktemp("files")
    (directory / "settings.toml").write_text(SETTINGS)
    for n, (label, samples) in enumerate(CLIPS):
        write_wav(directory / f"data/{label}/{n}.wav", samples)
    network.save(directory / "a.keras")
    graph = tf.function(lambda x: network(x)).get_concrete_function(tf.TensorSpec((1, 8, FRAMES)))
    converter = tf.lite.TFLiteConverter.from_concrete_functions([graph])
    (directory / "float.tflite").write_bytes(converter.convert())
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    converter.representative_dataset = lambda: ([compute_inputs(samples)] for _, samples in CLIPS)
    converter.inference_output_type = tf.uint8
    (directory / "wrapped.tflite").write_bytes(converter.convert())
    return directory


def run_import(file, output_directory, *options):
    return CliRunner().invoke(main, ["import", str(file), "--out", str(output_directory), *map(str, options)])


@pytest.mark.parametrize("name", ["a.keras", "float.tflite", "wrapped.tflite"])
def test_imported_model_matches_original_scores(network, files, tmp_path, name):
    result = run_import(
        files / name, tmp_path, "--settings", files / "settings.toml", "--data", files / "data", "--json"
    )
    assert result.exit_code == 0, result.stderr
    model = load_model(tmp_path)
    expected = np.concatenate([network(compute_inputs(samples)) for _, samples in CLIPS])
    changes = np.abs([list(Detector(model).classify(samples).values()) for _, samples in CLIPS] - expected)
    assert np.ptp(expected) > 0.8
    assert changes.max() < 0.04
    assert (model.spec.activation, model.spec.grid.block) == ("sigmoid", FRAMES)
    assert model.plan.input.zero_point != 0
    if name != "wrapped.tflite":
        cost = json.loads(result.stdout)["quantization"]
        assert cost["largest_score_change"] == pytest.approx(changes.max(), abs=0.005)
        assert cost["int8_average_precision"] == pytest.approx(cost["float_average_precision"], abs=0.05)

    features = np.random.default_rng(0).integers(-128, 128, model.plan.input.shape, np.int8)
    oracle = pytest.importorskip("tflite_micro.python.tflite_micro.runtime").Interpreter.from_bytes(model.tflite)
    oracle.set_input(features, 0)
    oracle.invoke()
    np.testing.assert_array_equal(HostNetwork(model.plan).run(features), oracle.get_output(0))


def test_calibration_accepts_unlabeled_clips(files, tmp_path):
    result = run_import(
        files / "float.tflite", tmp_path, "--settings", files / "settings.toml", "--data", files / "data/low"
    )
    assert "int8 changed a score by" in result.stdout
    assert "Average precision" not in result.stdout
    assert "negatives" not in result.stdout


def test_label_missing_from_settings_is_reported(files, tmp_path):
    (tmp_path / "a.toml").write_text(SETTINGS.replace('"high"', '"hihg"'))
    result = run_import(
        files / "float.tflite", tmp_path / "m", "--settings", tmp_path / "a.toml", "--data", files / "data"
    )
    assert "count as negatives: high." in result.stdout


def run_import_without_packages(packages, *arguments):
    script = f"import sys; sys.modules.update(dict.fromkeys({packages})); from toolchain.cli import main; main()"
    return subprocess.run([sys.executable, "-c", script, "import", *arguments], capture_output=True, text=True)


def test_missing_litert_exits_2_with_its_cause(files, tmp_path):
    result = run_import_without_packages(["ai_edge_litert"], files / "float.tflite", "--out", tmp_path)
    assert (result.returncode, "must be fully quantized to int8" in result.stderr) == (2, True)
    (tmp_path / "a.tflite").write_bytes(build_whistle_model().tflite)
    options = "--out", tmp_path / "m", "--settings", files / "settings.toml"
    result = run_import_without_packages(["ai_edge_litert"], tmp_path / "a.tflite", *options)
    assert (result.returncode, "needs LiteRT" in result.stderr) == (2, True)


def test_bare_int8_network_is_imported_unchanged_without_tensorflow(tmp_path):
    (tmp_path / "a.tflite").write_bytes(build_whistle_model().tflite)
    missing = ["tensorflow", "librosa", "ai_edge_litert"]
    assert run_import_without_packages(missing, tmp_path / "a.tflite", "--out", tmp_path / "m").returncode == 0
    assert load_network(tmp_path / "m").tflite == build_whistle_model().tflite
    with pytest.raises(ToolchainError, match="no front end"):
        load_model(tmp_path / "m")


def test_network_that_fails_its_checksum_is_not_imported(tmp_path):
    save_model(build_whistle_model(), tmp_path / "model", extra_files={})
    path = tmp_path / "model/model.tflite"
    assert run_import(path, tmp_path / "intact").exit_code == 0
    path.write_bytes(path.read_bytes() + b"\0")
    result = run_import(path, tmp_path / "damaged")
    assert (result.exit_code, "is damaged" in result.stderr, (tmp_path / "damaged").exists()) == (2, True, False)


def test_existing_model_requires_replace_and_is_fully_replaced(files, tmp_path):
    run_import(files / "wrapped.tflite", tmp_path, "--settings", files / "settings.toml")
    assert "pass --replace" in run_import(files / "float.tflite", tmp_path).stderr
    assert (tmp_path / "model.json").exists()
    assert "its outputs are meaningless" in run_import(files / "float.tflite", tmp_path, "--replace").stdout
    assert {path.name for path in tmp_path.iterdir()} == {"model.tflite", "model.sha256", "README.md"}


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("float.tflite", "", "", "Give --data"),
        ("wrapped.tflite", '"high"', '"high", "third"', "has 2 output(s), but the settings list 3 labels"),
        ("wrapped.tflite", '"high"', '"low"', "a label appears twice"),
        ("wrapped.tflite", "bands = 8", "bands = 16", "not frames x 16 bands"),
        ("wrapped.tflite", "[input]", '[input]\nlayout = "time-by-band"', "is not time-by-band"),
        ("wrapped.tflite", "unit_db = 10", "unit_db = 1000", "Check centre_db and unit_db"),
        ("wrapped.tflite", "unit_db", "units", "unknown field `units`"),
        ("wrapped.tflite", "labels", 'activation = "softmax"\nlabels', "ends in a sigmoid"),
    ],
)
def test_mismatched_settings_are_rejected(files, tmp_path, name, old, new, message):
    (tmp_path / "settings.toml").write_text(SETTINGS.replace(old, new))
    result = run_import(files / name, tmp_path / "m", "--settings", tmp_path / "settings.toml")
    assert (result.exit_code, (tmp_path / "m").exists()) == (2, False)
    assert message in result.stderr


@pytest.mark.parametrize(
    ("name", "source", "message"),
    [
        ("a.tflite", "wrapped.tflite", "corrupt or truncated"),
        ("a.tflite", "a.keras", "not a .tflite file"),
        ("a.keras", "a.keras", "not a valid Keras 3 file"),
        ("a.onnx", "a.keras", "not a valid ONNX file"),
        ("a.h5", "a.keras", "is not one of .tflite, .keras, .onnx"),
    ],
)
def test_corrupt_file_exits_2_with_its_cause(files, tmp_path, name, source, message):
    (tmp_path / name).write_bytes((files / source).read_bytes()[:600])
    result = run_import(tmp_path / name, tmp_path / "m")
    assert result.exit_code == 2
    assert message in result.stderr


@pytest.mark.parametrize(
    ("layer", "message"),
    [
        (keras.layers.Lambda(lambda x: 2 * x), "contains Lambda"),
        (keras.layers.Activation("gelu"), "not supported: GELU"),
        (keras.layers.Dense(2, bias_initializer=keras.initializers.Constant(np.nan)), "weights are NaN"),
        (keras.layers.GRU(2), "a recurrent layer, GRU"),
        (
            keras.Sequential([keras.layers.Reshape((5, 3, 1)), keras.layers.TimeDistributed(keras.layers.LSTM(2))]),
            "a recurrent layer, LSTM",
        ),
    ],
)
def test_unsupported_layer_is_rejected_by_name(tmp_path, layer, message):
    keras.Sequential([keras.Input((5, 4)), keras.layers.Dense(3), layer]).save(tmp_path / "a.keras")
    assert message in run_import(tmp_path / "a.keras", tmp_path / "m").stderr


def test_2026_baseline_is_imported_unchanged(shared_data, tmp_path):
    baseline = shared_data / "peer-models/biodcase2026/test_Baseline.tflite"
    assert json.loads(run_import(baseline, tmp_path, "--json").stdout)["macs"] == pytest.approx(23.3e6, rel=0.02)
    assert (tmp_path / "model.tflite").read_bytes() == baseline.read_bytes()
