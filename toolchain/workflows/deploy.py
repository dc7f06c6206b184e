"""Generates, builds, flashes and verifies a model's firmware."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from toolchain.audio.batch_reader import BatchReader
from toolchain.audio.discovery import find_recordings
from toolchain.detection.detector import Detector
from toolchain.device.build.firmware import build_firmware
from toolchain.device.build.idf import Firmware
from toolchain.device.connection import connect_board, install_firmware
from toolchain.device.parity import ParityResult, check_parity, generate_probe_clips
from toolchain.device.target import Target
from toolchain.field.monitor import find_microphone_error
from toolchain.model.storage import load_network
from toolchain.profiling.device import Profile, profile_board
from toolchain.progress import ProgressCallback, use_progress_callback


@dataclass(frozen=True)
class FlashResult:
    port: str
    microphone_error: str | None  # why the board cannot listen with this model


@dataclass(frozen=True)
class DeployResult:
    flash: FlashResult | None  # None for a board that is not physical
    parity: ParityResult
    profile: Profile


def build_model(
    model: str | Path, target: Target, *, directory: Path | None = None, on_progress: ProgressCallback | None = None
) -> Firmware:
    """Generate and build the firmware, in `directory` or else in the cache."""
    with use_progress_callback(on_progress), build_firmware(load_network(model), target, directory) as firmware:
        return firmware


def flash_model(
    model: str | Path,
    target: Target,
    *,
    port: str | None,
    confirm: Callable[[str], bool],
    directory: Path | None = None,
    on_progress: ProgressCallback | None = None,
) -> FlashResult:
    """Build, flash a physical board and set its clock. Without `port`, `confirm` must approve the one found."""
    network = load_network(model)
    with use_progress_callback(on_progress):
        port = install_firmware(network, target, port=port, directory=directory, confirm=confirm)
    return FlashResult(port, find_microphone_error(network, target.board_spec))


def deploy_model(
    model: str | Path,
    target: Target,
    *,
    port: str | None,
    confirm: Callable[[str], bool],
    directory: Path | None = None,
    on_progress: ProgressCallback | None = None,
) -> DeployResult:
    """Build the firmware, flash it if the board is physical, then check parity on generated clips and profile it."""
    network, flash = load_network(model), None
    with use_progress_callback(on_progress):
        if target.board_spec.is_physical:
            flash = flash_model(model, target, port=port, confirm=confirm, directory=directory)
        with connect_board(network, target, port=flash.port if flash else port, directory=directory) as board:
            parity = check_parity(board.session, network, generate_probe_clips(network))
            return DeployResult(flash, parity, profile_board(board, network))


def verify_parity(
    model: str | Path,
    audio: Sequence[Path],
    target: Target,
    *,
    port: str | None = None,
    channel: int = 1,
    on_progress: ProgressCallback | None = None,
) -> tuple[ParityResult, list[str]]:
    """Compare a board with the host on `audio`, or else on generated clips. Return the result and any read errors."""
    network = load_network(model)
    clips, errors = generate_probe_clips(network), []
    if audio:
        batch = BatchReader(find_recordings(audio), Detector(model, channel=channel).reader)
        clips, errors = ((recording.name, np.concatenate(chunks)) for recording, chunks in batch), batch.errors
    with use_progress_callback(on_progress), connect_board(network, target, port=port) as board:
        return check_parity(board.session, network, clips), errors
