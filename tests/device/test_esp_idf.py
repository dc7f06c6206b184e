"""What the real ESP-IDF links for a Korvo-2, checked by esptool and run in the simulator."""

import re
from dataclasses import replace

import esptool
import numpy as np
import pytest

from tests.device.rom_loader import RomLoader
from tests.device.tflm_runner import run_wheel
from toolchain.audio.discovery import list_audio_files
from toolchain.audio.reader import AudioReader
from toolchain.benchmarks.builder import NetworkBuilder
from toolchain.device.connection import connect_board
from toolchain.device.flash import flash_firmware
from toolchain.device.parity import check_parity, generate_probe_clips
from toolchain.device.target import Target
from toolchain.model.storage import load_model
from toolchain.model.types import Network
from toolchain.native import lib
from toolchain.profiling.device import profile_board
from toolchain.resources import get_cache_directory

FLASH_AND_PSRAM, FLASH_CODE = (0x3C00_0000, 0x0200_0000), 0x4200_0000


@pytest.fixture(scope="module", params=["compiled", "tflm"])
def runtime(request):
    return request.param


@pytest.fixture(scope="module", params=["yellowhammer-paper", "yellowhammer"])
def model(request):
    return load_model(request.param)


@pytest.fixture(scope="module")
def project(runtime):
    return get_cache_directory() / f"esp-idf-{runtime}"


@pytest.fixture(scope="class")
def board(idf_route, runtime, model, project):
    with connect_board(model, Target("sim", runtime, idf_route), directory=project) as board:
        yield board


class TestShippedModel:
    def test_project_sources_compile_without_warnings(self, board, project):
        warnings = re.findall(r"(?m)^.*\bwarning:.*", (project / "build.log").read_text())
        assert [line for line in warnings if not re.search(r"managed_components/|idf/components/", line)] == []

    def test_esptool_accepts_and_flashes_the_images(self, board, capsys):
        for offset in (0, 0x10000):
            esptool.image_info(str(board.firmware.images[offset]))
            assert re.search(r"(?s)ESP32-S3.*Checksum: \w+ \(valid\).*hash: \w+ \(valid\)", capsys.readouterr().out)
        with RomLoader() as chip:
            flash_firmware(board.firmware, chip.port)
        assert chip.has_image(board.firmware)

    def test_silence_and_noise_match_host(self, board, model):
        assert_matches_host_and_tflm(board, model, list(generate_probe_clips(model)))

    def test_real_clips_match_host(self, board, model, shared_data):
        paths = list(list_audio_files(shared_data / "yellowhammer/Validation_Set"))
        reader = AudioReader(sample_rate=16000)
        clips = [(path.name, reader.read_samples(path)) for path in paths[:: len(paths) // 20][:20]]
        assert_matches_host_and_tflm(board, model, clips)

    def test_hot_path_is_in_internal_ram(self, board, model, runtime):
        machine = board.machine
        if runtime == "compiled":
            machine._get_view("permissions", *FLASH_AND_PSRAM)[:] = 0  # a read there now stops the run
        machine.reset_counters()
        board.session.run_audio(next(generate_probe_clips(model))[1])
        in_flash = [name for name in machine.profile() if machine.symbol(name) >= FLASH_CODE]
        assert [name for name in in_flash if runtime == "compiled" or name.startswith(("ct_", "esp_nn"))] == []


def assert_matches_host_and_tflm(board, model, clips):
    assert check_parity(board.session, model, clips).differences == []
    for name, clip in clips:
        runs = board.session.run_audio(clip, first_traced_slot=lib.CT_STAGE_NORMALISE)
        traces = dict(trace for run in runs for trace in run.traces)
        features = np.frombuffer(traces[lib.CT_STAGE_NORMALISE], np.int8).reshape(model.plan.input.shape)
        assert traces[lib.CT_STAGE_NETWORK] == run_wheel(model.tflite, features)[-1], name


def check_parity_and_get_notes(network, target, project):
    with connect_board(network, target, directory=project) as board:
        assert check_parity(board.session, network, generate_probe_clips(network)).differences == []
        return " ".join(profile_board(board, network).notes)


def test_2026_baseline_fits_internal_ram_when_compiled(idf_route, runtime, project, shared_data):
    [path] = (shared_data / "peer-models").rglob("*.tflite")
    network = Network("baseline", path.read_bytes())
    notes = check_parity_and_get_notes(network, Target("sim", runtime, idf_route), project)
    assert ("lower bound" in notes) == (runtime == "tflm")


def test_whale_model_fits_internal_ram(idf_route):
    project = get_cache_directory() / "esp-idf-compiled"
    assert "lower bound" not in check_parity_and_get_notes(
        load_model("whales"), Target("sim", "compiled", idf_route), project
    )


def test_large_model_reports_external_memory(idf_route, runtime, project):
    net = NetworkBuilder((1, 80, 80, 1))
    wide = net.add_convolution(net.input, 64, (1, 1))
    x = net.add_pool(net.add_binary("ADD", wide, net.add_pool(wide, (1, 2), stride=(1, 1), same=True)), (16, 16))
    network = Network("large", net.build_tflite(net.add_dense(net.add_reshape(x, (1, -1)), 200)))
    assert "lower bound" in check_parity_and_get_notes(network, Target("sim", runtime, idf_route), project)


def test_network_spills_when_front_end_needs_ram(idf_route, runtime, project):
    paper = load_model("yellowhammer-paper")
    net = NetworkBuilder(paper.plan.input.shape)
    hidden = net.add_dense(net.add_reshape(net.input, (1, -1)), 180_000 // paper.plan.input.size, activation="RELU")
    model = replace(paper, tflite=net.build_tflite(net.add_dense(hidden, paper.plan.outputs[0].size)))
    assert not model.plan.has_external_memory
    assert "lower bound" in check_parity_and_get_notes(model, Target("sim", runtime, idf_route), project)
