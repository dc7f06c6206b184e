"""The portable C as a Raspberry Pi runs it, under QEMU. There, char is unsigned and the vectors are NEON's."""

import subprocess
from pathlib import Path

from tests.compiler import test_generated as generated
from tests.compiler.runners import INCLUDE_DIRECTORIES, KERNEL_DIRECTORY
from tests.device.test_boards import STRIDED, generate_edge_case_clips
from tests.support.models import create_random_model
from toolchain.device.build.firmware import build_firmware
from toolchain.device.parity import check_parity
from toolchain.device.session import Session
from toolchain.device.target import Target
from toolchain.device.transports import open_host_transport
from toolchain.model.storage import load_model

COMPILER = "aarch64-linux-gnu-gcc"


def test_aarch64_stages_match_host(tmp_path, monkeypatch):
    monkeypatch.setenv("CC", COMPILER)
    monkeypatch.setenv("LDFLAGS", "-static")
    monkeypatch.delenv("CALLTRAP_SANITIZE", raising=False)
    launcher = tmp_path / "launcher"
    for model in (
        load_model("yellowhammer"),
        load_model("whales"),
        create_random_model(STRIDED, window=64, hop=7, bands=5, activation="softmax"),
        create_random_model(STRIDED, window=4096, hop=512, bands=40, preemphasis=False),
    ):
        with build_firmware(model, Target("host"), tmp_path / "project") as firmware:
            launcher.write_text(f'#!/bin/sh\nexec qemu-aarch64 "{firmware.elf}" "$@"\n')
            launcher.chmod(0o755)
            with open_host_transport(launcher) as line:
                assert (
                    check_parity(Session(line), model, generate_edge_case_clips(model), every_stage=True).differences
                    == []
                )


def test_aarch64_random_networks_match_tflm(tmp_path):
    compile_ = [COMPILER, "-O3", *generated.WARNINGS, *(f"-I{directory}" for directory in INCLUDE_DIRECTORIES)]
    main = Path(generated.__file__).with_name("print_layers.c")
    subprocess.run([*compile_, "-c", *KERNEL_DIRECTORY.glob("*.c"), main], cwd=tmp_path, check=True)
    for name in generated.BUILDERS.keys() - {"large"}:
        _, block, expected = generated.generate_network_source(name, tmp_path)
        subprocess.run([*compile_, "-static", "network.c", *tmp_path.glob("*.o")], cwd=tmp_path, check=True)
        done = subprocess.run(["qemu-aarch64", "a.out"], cwd=tmp_path, input=block.tobytes(), capture_output=True)
        assert done.stdout == b"".join(expected), name
