import os
import shutil
from contextlib import nullcontext
from dataclasses import replace

import pytest

from tests.field.harness import BoardHarness
from tests.support.models import create_tone_model
from toolchain.device.build.firmware import build_firmware
from toolchain.device.target import Target


@pytest.fixture(scope="session")
def firmware_builder(tmp_path_factory):
    """A memoized firmware build. Host builds use sanitizers, and share a project in which only the model changes."""
    cache_directory, builds = tmp_path_factory.mktemp("sanitized"), {}

    def build_once(model, target):
        key = model.digest, target
        if key not in builds:
            with pytest.MonkeyPatch.context() as patch:
                patch.setenv("CALLTRAP_SANITIZE", os.environ.get("CALLTRAP_SANITIZE", "ON"))
                patch.setenv("CALLTRAP_CACHE", str(cache_directory))
                with build_firmware(model, target) as firmware:
                    elf_path = shutil.copy(firmware.elf, cache_directory / f"firmware{len(builds)}")
                    builds[key] = replace(firmware, elf=elf_path)
        return builds[key]

    return build_once


@pytest.fixture(autouse=True)
def shared_builds(firmware_builder, monkeypatch):
    monkeypatch.setattr(
        "toolchain.field.monitor.build_firmware", lambda *arguments: nullcontext(firmware_builder(*arguments))
    )


@pytest.fixture
def board_factory(firmware_builder, tmp_path):
    boards = []

    def create_board(model):
        executable = firmware_builder(model, Target("host")).elf
        boards.append(BoardHarness(executable, tmp_path / f"board{len(boards)}", model.spec.front_end.sample_rate))
        return boards[-1]

    yield create_board
    for board in boards:
        board.power_off()


@pytest.fixture
def board(board_factory):
    return board_factory(create_tone_model())
