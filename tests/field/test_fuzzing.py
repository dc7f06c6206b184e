"""Coverage-guided fuzzing of the firmware's parsers, under sanitizers. CALLTRAP_FUZZ_SECONDS makes each run long."""

import os
import re
import struct
import subprocess
from pathlib import Path

import pytest

from tests.field.harness import START_TIME, create_whale_like_model
from toolchain.device.build.project import generate_project
from toolchain.device.clock import convert_to_utc_us
from toolchain.device.framing import Frame
from toolchain.field.settings import get_default_settings, update_settings
from toolchain.native import lib

FUZZ_SOURCE_DIRECTORY = Path(__file__).with_name("fuzz")
FUZZ_SECONDS = os.environ.get("CALLTRAP_FUZZ_SECONDS")
SANITIZER_FLAGS = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
CHECKSUM = struct.pack("<I", 0x2144DF1C)


def encode_action(action, payload=b""):
    return bytes([action, len(payload)]) + payload


def create_seed_inputs():
    changes = {"threshold": "0.4", "schedule": "03:00-05:00,23:00-01:00", "duty": "10s/20s"}
    settings = update_settings(get_default_settings(), changes, create_whale_like_model().digest[:8].hex())
    clock, samples = struct.pack("<Q", convert_to_utc_us(START_TIME)), b"\x0f\x01" * 8
    frame = Frame(lib.CT_MSG_IDENTIFY, 0xC0DB, b"").to_bytes()
    run = encode_action(lib.CT_MSG_LOAD, bytes(204)) + encode_action(lib.CT_MSG_RUN, struct.pack("<3I", 200, 11, 0))
    uint32_requests = [
        encode_action(kind, struct.pack("<I", 3))
        for kind in (lib.CT_MSG_GET_STATUS, lib.CT_MSG_READ_LOG, lib.CT_MSG_RELEASE_LOG)
    ]
    record = b"CT\x01\x05" + struct.pack("<H", 52) + bytes(42) + CHECKSUM
    return {
        "serial": [
            encode_action(lib.CT_MSG_SET_CLOCK, clock)
            + encode_action(lib.CT_MSG_SET_SETTINGS, settings)
            + samples
            + encode_action(lib.CT_MSG_PAUSE),
            samples + run + b"".join(uint32_requests),
            b"\x0e" + struct.pack("<H", len(frame)) + frame,
        ],
        "settings": [b"\x01\x02\x03\x70" + bytes([len(settings)]) + settings + b"\x02\x48\x00\x30" + settings],
        "log": [
            struct.pack("<IBHB", 2, 1, 24, len(record)) + record,
            struct.pack("<IBHB4sI", 300, 0, 0, 12, b"CPG1", 252) + CHECKSUM,
        ],
    }


@pytest.fixture(scope="module")
def fuzzer(tmp_path_factory):
    directory = tmp_path_factory.mktemp("fuzzer")
    generate_project(create_whale_like_model(), "compiled", directory / "project")
    components = directory / "project/components"
    includes = [f"-I{path}" for path in components.glob("*/include")]

    def compile_sources(sources, *flags):
        """Compile into a new directory, since sources in different components can have the same name."""
        object_directory = tmp_path_factory.mktemp("objects")
        subprocess.run(["clang-22", "-c", "-O1", "-g1", *includes, *flags, *sources], cwd=object_directory, check=True)
        return sorted(object_directory.iterdir())

    marker_objects = [
        compile_sources(
            [FUZZ_SOURCE_DIRECTORY / "section_marker.c"],
            f"-DBSS_MARKER={end}_bss_marker",
            f"-DDATA_MARKER={end}_data_marker",
        )
        for end in ("first", "last")
    ]
    firmware = []
    for component in sorted(components.iterdir()):
        coverage_flags = ["-fsanitize=fuzzer-no-link"] if component.name not in ("detect", "dsp", "model", "nn") else []
        if sources := [path for path in component.glob("*.c") if path.name != "checksum.c"]:
            firmware += compile_sources(sources, *SANITIZER_FLAGS, *coverage_flags)
    objects = [
        *compile_sources([FUZZ_SOURCE_DIRECTORY / "fuzz.c"], *SANITIZER_FLAGS),
        *marker_objects[0],
        *firmware,
        *marker_objects[1],
    ]
    subprocess.run(["clang-22", "-fsanitize=fuzzer", *SANITIZER_FLAGS, *objects, "-o", directory / "fuzz"], check=True)
    return directory / "fuzz"


@pytest.mark.parametrize("target", ["serial", "settings", "log"])
def test_parser_passes_fuzzing_under_sanitizers(fuzzer, target, tmp_path):
    for index, seed in enumerate(create_seed_inputs()[target]):
        (tmp_path / f"seed{index}").write_bytes(seed)
    limit_flag = f"-max_total_time={FUZZ_SECONDS}" if FUZZ_SECONDS else "-runs=3000"
    command = [fuzzer, "-seed=1", "-max_len=3000", "-timeout=60", limit_flag, "."]
    result = subprocess.run(
        command, cwd=tmp_path, env=os.environ | {"FUZZ_TARGET": target}, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr[-3000:]
    initial_coverage, *_, final_coverage = map(int, re.findall(r" cov: (\d+)", result.stderr))
    assert final_coverage > initial_coverage > 100  # the firmware is instrumented, and mutation finds new paths
