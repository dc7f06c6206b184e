"""The application on the host board, under sanitizers, and as S3 machine code in the simulator."""

import dataclasses
import re

import numpy as np
import pytest

from tests.support.models import create_random_model
from toolchain.device.connection import connect_board
from toolchain.device.parity import check_parity, generate_probe_clips
from toolchain.device.target import Target
from toolchain.model.spec import Grid
from toolchain.model.storage import load_model
from toolchain.model.types import Network
from toolchain.profiling.device import profile_board
from toolchain.reports.profile import format_profile

STRIDED = Grid(block=14, step=6, stride=2, offset=4)


@pytest.fixture(autouse=True)
def sanitizers(monkeypatch):
    monkeypatch.setenv("CALLTRAP_SANITIZE", "ON")


def generate_edge_case_clips(model):
    """The default probes, plus: audio that is too short, too long for one run, and at the int16 limits."""
    size, random = model.spec.clip_samples, np.random.default_rng(1)
    yield from generate_probe_clips(model)
    for count in (1, size // 2 + 3, 2 * size + 5):
        yield f"{count} samples", random.integers(-3000, 3000, count, np.int16)
    yield "lowest", np.full(size, -32768, np.int16)
    yield "alternating", np.resize(np.array([32767, -32768], np.int16), size)


@pytest.mark.parametrize("board", ["host", "sim"])
@pytest.mark.parametrize("name", ["yellowhammer-paper", "yellowhammer"])
def test_shipped_models_match_host(board, name, tmp_path):
    model = load_model(name)
    with connect_board(model, Target(board), directory=tmp_path) as device:
        assert check_parity(device.session, model, generate_edge_case_clips(model)).to_json()["differences"] == []


@pytest.mark.parametrize(
    ("window", "hop", "bands", "preemphasis"),
    [(64, 7, 5, True), (128, 128, 8, False), (256, 100, 13, True), (1024, 512, 42, False), (4096, 512, 16, True)],
)
def test_vector_kernels_match_portable_reference(window, hop, bands, preemphasis, tmp_path):
    model = create_random_model(STRIDED, window=window, hop=hop, bands=bands, preemphasis=preemphasis)
    with connect_board(model, Target("sim"), directory=tmp_path) as device:
        assert check_parity(device.session, model, generate_edge_case_clips(model), every_stage=True).differences == []


def test_parity_names_the_first_stage_that_differs(tmp_path):
    model = create_random_model(STRIDED)
    with connect_board(model, Target("sim"), directory=tmp_path) as device:
        device.machine.write(device.machine.symbol("detector_log_mel_twiddles") + 4, bytes(4))
        summary = check_parity(device.session, model, generate_probe_clips(model)).to_json()
    assert (summary["clips"], summary["mismatches"], summary["first_stage"]) == (4, 3, "fft")  # silence still matches


def test_profile_totals_are_consistent_and_name_their_source(tmp_path):
    model = load_model("yellowhammer-paper")
    with connect_board(model, Target("sim"), directory=tmp_path) as device:
        timed = profile_board(device, model)
    assert timed.source == "simulated"
    assert timed.cycles["total"] == timed.cycles["features"] + timed.cycles["network"]
    assert sum(stage.cycles for stage in timed.stages) == pytest.approx(timed.cycles["total"], rel=0.08)
    assert sum(layer.cycles for layer in timed.layers) == pytest.approx(timed.cycles["network"], rel=0.08)
    assert all(re.search(r"mix|dot", layer.path) for layer in timed.layers if "conv_2d" in layer.name)
    assert f"{timed.layers[0].name} ({timed.layers[0].path})" in format_profile(timed)
    assert timed.ms["total"] == pytest.approx(timed.cycles["total"] / 240_000)
    assert timed.ram_bytes > 3 * 2 * 2048 + model.plan.arena_bytes + timed.stack_bytes
    assert "slower than real time" not in " ".join(timed.notes)


def test_profile_warns_when_slower_than_real_time(tmp_path):
    model = create_random_model(Grid(block=8, step=8, stride=8, offset=0), window=4096, hop=1)
    with connect_board(model, Target("sim"), directory=tmp_path) as device:
        assert "slower than real time" in " ".join(profile_board(device, model).notes)


def test_bare_network_profile_on_host_has_no_cycles(tmp_path):
    network = Network("alone", create_random_model(STRIDED).tflite)
    with connect_board(network, Target("host"), directory=tmp_path) as device:
        assert check_parity(device.session, network, generate_probe_clips(network)).differences == []
        timed = dataclasses.asdict(profile_board(device, network))
    assert timed["cycles"] == {"features": None, "network": None, "total": None}
    assert timed["ms"]["network"] > 0
