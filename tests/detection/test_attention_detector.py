"""The commands and the Python API, on a hand-built network that attends to loud frames near 20 Hz."""

import csv
import json
import shutil
import subprocess
import sys
import tracemalloc
from dataclasses import replace
from itertools import repeat

import numpy as np
import pytest
import soundfile
from click.testing import CliRunner

from tests.support.ocean_audio import FRONT_END, SAMPLE_RATE, generate_ocean_audio
from toolchain import ToolchainError, open_detector
from toolchain.cli import main
from toolchain.model.attention_spec import AttentionSpec, HeadConfig, Standardization
from toolchain.model.storage import INT8_FILE, find_model_directory, load_any_model, save_model
from toolchain.model.types import AttentionModel

PULSES = [(15, 16, 20), (33.4, 34.4, 20), (75, 76, 20)]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    from toolchain.conversion.backend import keras
    from toolchain.conversion.export import convert_to_float32

    inputs = keras.Input(FRONT_END.shape)
    frames = keras.ops.mean(inputs[:, 80:85, :, :1], axis=1) * np.float32([0.3, -0.3])
    network = keras.Model(inputs, [keras.ops.max(frames, axis=1) - np.float32([12, 0]), frames])
    head = HeadConfig(median_frames=1, alpha=0.05, max_gap_s=1, max_overlap=0.2, min_s=0.4, median_s=1, max_s=2)
    spec = AttentionSpec(
        labels=("fin", "background"),
        front_end=FRONT_END,
        standardisation=Standardization(),
        thresholds={"fin": 0.5},
        head={"fin": head},
    )
    directory = tmp_path_factory.mktemp("models") / "pulses"
    save_model(AttentionModel("pulses", convert_to_float32(network), spec), directory, extra_files={})
    return directory


@pytest.fixture
def recording(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "sea").mkdir()
    soundfile.write("sea/day.wav", generate_ocean_audio(80, PULSES, sample_rate=1000), 1000)
    return "sea/day.wav"


def run_command(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)))


def read_rows(name):
    with open(name, newline="") as file:  # noqa: PTH123
        return list(csv.DictReader(file))


def test_detect_finds_each_pulse_once(model, recording):
    assert json.loads(run_command("detect", model, recording, "--out", "events.csv", "--json").stdout)["events"] == 3
    spans = [(float(row["start_s"]), float(row["end_s"])) for row in read_rows("events.csv")]
    np.testing.assert_allclose(spans, [pulse[:2] for pulse in PULSES], atol=0.35)


def test_presence_labels_each_window(model, recording):
    assert run_command("detect", model, recording, "--presence", "--out", "windows.csv").exit_code == 0
    rows = read_rows("windows.csv")
    spans = [(float(row["start_s"]), float(row["end_s"])) for row in rows]
    np.testing.assert_allclose(spans, [(6 * n, min(80, 6 * n + 11.8)) for n in range(13)])
    assert [start for (start, _), row in zip(spans, rows, strict=True) if row["label"] == "fin"] == [
        6,
        12,
        24,
        30,
        66,
        72,
    ]
    assert {row["label"] for row in rows} == {"fin", "background"}


def test_background_requires_all_scores_below_threshold(model):
    assert {row.label for row in open_detector(model, threshold=0).presence(generate_ocean_audio(30))} == {"fin"}


def test_classify_returns_maximum_window_score(model, recording):
    soundfile.write("sea/quiet.wav", generate_ocean_audio(3), SAMPLE_RATE)
    assert run_command("classify", model, "sea", "--out", "scores.csv").exit_code == 0
    assert [float(row["fin"]) > 0.5 for row in read_rows("scores.csv")] == [True, False]


def test_evaluate_measures_windows_and_events(model, recording, tmp_path):
    rows = "".join(f"day.wav,fin,{start},{end}\n" for start, end, _ in PULSES)
    (tmp_path / "sea/events.csv").write_text(f"file,label,start_s,end_s\n{rows}")
    result = json.loads(run_command("evaluate", model, "sea", "--json").stdout)
    assert (result["windows"]["fin"]["average_precision"], result["classes"]["fin"]["tp"]) == (1, 3)
    assert "Wavelet energy" in (tmp_path / "report.html").read_text()


def test_stream_matches_detect_with_bounded_latency(model):
    detector, samples, sent = open_detector(model), generate_ocean_audio(100, PULSES), []

    def send_chunks():
        for chunk in np.split(samples, 100):
            sent.append(chunk)
            yield chunk

    arrivals = [(event, len(sent)) for result in detector.stream(send_chunks()) for event in result.events]
    assert [(e.start_s, e.end_s) for e, _ in arrivals] == [(e.start_s, e.end_s) for e in detector.detect(samples)]
    assert max(seconds - event.end_s for event, seconds in arrivals) < 14


def test_stream_memory_is_constant(model):
    detector, minute, allocated_bytes = open_detector(model), generate_ocean_audio(60, PULSES[:2]), []
    tracemalloc.start()
    for _ in detector.stream(repeat(minute, 30)):
        allocated_bytes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert max(allocated_bytes[-10:]) < max(allocated_bytes[:10]) + 20_000


def test_empty_audio_gives_no_windows(model):
    assert open_detector(model).outputs(np.empty(0, np.int16)).shape == (0, 2)


def test_sample_rate_below_model_band_is_rejected(model, recording):
    soundfile.write("slow.wav", generate_ocean_audio(20, sample_rate=100), 100)
    assert "cannot hold the model's band" in run_command("detect", model, "slow.wav", "--out", "events.csv").stderr


def test_host_profile_reports_timing_and_memory(model, tmp_path):
    profile = json.loads(
        run_command("profile", model, "--board", "host", "--json", "--html", tmp_path / "page.html").stdout
    )
    assert (profile["source"], profile["cycles"]["total"], profile["input_shape"]) == ("host", None, [1, 513, 60, 3])
    assert profile["model_bytes"] == (model / "model.tflite").stat().st_size
    assert (
        min(profile["inference_ms"]["percentile_95"], profile["temporal_ms"]["mean"], profile["real_time_factor"]) > 0
    )
    assert profile["ram_bytes"] > 20e6
    assert "Real-time factor" in (tmp_path / "page.html").read_text()


@pytest.mark.parametrize(
    "arguments",
    [
        "generate --out project",
        "build --board sim",
        "profile --board sim",
        "parity sea --board host",
        "build-and-flash --board host",
    ],
)
def test_firmware_commands_reject_attention_model(model, recording, arguments):
    command, *rest = arguments.split()
    result = run_command(command, model, *rest)
    assert result.exit_code == 2
    assert "pulses is a whale-paper model" in result.stderr


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("model.tflite", b"TFL3", b"????", "LiteRT cannot load"),
        ("model.json", b'"block": 60', b'"block": 50', "the network must take"),
        ("model.json", b'"hop": 50', b'"hop": 600', "hop must be at most window"),
    ],
)
def test_damaged_model_directory_is_rejected(model, tmp_path, name, old, new, message):
    path = shutil.copytree(model, tmp_path / "copy") / name
    path.write_bytes(path.read_bytes().replace(old, new))
    path.with_name("model.sha256").unlink()
    with pytest.raises(ToolchainError, match=message):
        open_detector(path.parent)


def test_missing_litert_raises_clear_error(model, monkeypatch):
    monkeypatch.setitem(sys.modules, "ai_edge_litert.interpreter", None)
    with pytest.raises(ToolchainError, match="needs LiteRT"):
        open_detector(model)


def test_detectors_import_only_their_own_dependencies(model):
    script = f"""
import sys, numpy
from toolchain import open_detector
open_detector("yellowhammer-paper").detect(numpy.zeros(100, "int16"))
assert not {{"scipy", "pywt", "ai_edge_litert"}} & sys.modules.keys()
open_detector({str(model)!r}).detect(numpy.zeros(100, "int16"))
assert not {{"tensorflow", "keras", "librosa", "numba"}} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_shipped_model_detects_fin_pulses_in_float_and_int8():
    shipped = load_any_model("whales-paper")
    int8 = replace(shipped, tflite=(find_model_directory("whales-paper") / INT8_FILE).read_bytes())
    times = np.arange(SAMPLE_RATE) / SAMPLE_RATE
    pulses, quiet = generate_ocean_audio(11), generate_ocean_audio(11)
    pulses[5 * SAMPLE_RATE : 6 * SAMPLE_RATE] += (
        1500 * np.hanning(SAMPLE_RATE) * np.sin(2 * np.pi * (24 - 3 * times) * times)
    ).astype("i2")
    for detector in map(open_detector, (shipped, int8)):
        assert [row.label for row in detector.presence(pulses)] == ["fin"]
        assert [row.label for row in detector.presence(quiet)] == ["background"]


def test_channels_are_merged(model, tmp_path):
    soundfile.write(
        tmp_path / "a.wav",
        np.c_[generate_ocean_audio(80, PULSES[:2]), generate_ocean_audio(80, PULSES[1:])],
        SAMPLE_RATE,
    )
    detector = open_detector(model)
    events = detector.detect(tmp_path / "a.wav")
    np.testing.assert_allclose([event.start_s for event in events], [pulse[0] for pulse in PULSES], atol=0.35)
    assert (events[0].channel, events[2].channel) == (1, 2)
    assert [row.label for row in detector.presence(tmp_path / "a.wav")].count("fin") == 6
