"""Connects to a listening board: a physical one with its microphone, or a virtual one that is fed a recording."""

import math
import tempfile
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from toolchain.audio.decoder import open_decoder
from toolchain.audio.timestamps import read_start_time
from toolchain.detection.detector import Detector
from toolchain.device.build.firmware import build_firmware
from toolchain.device.clock import get_host_time, set_board_clock
from toolchain.device.connection import attach_board, check_model
from toolchain.device.session import Session
from toolchain.device.target import Target
from toolchain.device.transports import HostTransport, open_host_transport
from toolchain.errors import ToolchainError
from toolchain.field.client import DeviceClient, Status
from toolchain.field.simulated import SimulatedFieldBoard
from toolchain.model.types import Model, Network
from toolchain.native import lib
from toolchain.targets import BoardSpec

_POLL_INTERVAL_S = 0.25
_PAGE_MAGIC = b"CPG1"  # every boot writes a settings page, which starts with this

type _VirtualBoard = HostTransport | SimulatedFieldBoard


@dataclass(frozen=True, kw_only=True)
class BoardSetup:
    """Selects a board, and the peripherals of a virtual one."""

    target: Target
    port: str | None = None  # of a physical board; None searches for it
    recording_path: Path | None = None  # a virtual board's microphone input
    channel: int | None = None  # of `recording_path`, from 1
    card_directory: Path | None = None  # a virtual board's SD card; None leaves the slot empty
    flash_path: Path | None = None  # persists the host board's flash; None starts with erased flash

    @property
    def is_physical(self) -> bool:
        return self.target.board_spec.is_physical


def find_microphone_error(network: Network, board: BoardSpec) -> str | None:
    """Return why `board` cannot run `network` on its microphone's audio, or None if it can."""
    if not (model := network.audio_model):
        return f"{network.name} is a network with no front end, so it cannot listen."
    sample_rate = model.spec.front_end.sample_rate
    min_rate, max_rate = board.microphone_rates_hz or (0, math.inf)
    if min_rate <= sample_rate <= max_rate:
        return None
    return (
        f"{network.name} cannot listen on a {board.display_name}: its sample rate is {sample_rate:,} Hz, and the "
        f"microphone supports {min_rate:,} to {max_rate:,} Hz."
    )


class BoardMonitor(ABC):
    client: DeviceClient

    @abstractmethod
    def poll_status(self, duration_s: float | None, *, is_self_test: bool = False) -> Iterator[Status]:
        """Yield the board's status periodically, for `duration_s` or until the recording ends.

        A self-test ignores the schedule, and repeats a short recording.
        """

    @abstractmethod
    def finish_monitoring(self) -> Status:
        """Return the final status. A virtual board first ends its run, so that its log is complete."""


class _PhysicalBoardMonitor(BoardMonitor):
    def __init__(self, session: Session) -> None:
        self.client = DeviceClient(session)

    def poll_status(self, duration_s: float | None, *, is_self_test: bool = False) -> Iterator[Status]:
        deadline = time.monotonic() + (math.inf if duration_s is None else duration_s)
        while time.monotonic() < deadline:
            yield self.client.get_status(lib.CT_STATUS_LISTEN)
            time.sleep(_POLL_INTERVAL_S)

    def finish_monitoring(self) -> Status:
        return self.client.get_status()


class _VirtualBoardMonitor(BoardMonitor):
    def __init__(self, board: _VirtualBoard, sample_rate: int, read_chunks: Callable[[], Iterator[np.ndarray]]) -> None:
        self.client = DeviceClient(Session(board))
        self._board, self._sample_rate, self._read_chunks = board, sample_rate, read_chunks

    def poll_status(self, duration_s: float | None, *, is_self_test: bool = False) -> Iterator[Status]:
        remaining_samples = math.inf if duration_s is None else duration_s * self._sample_rate
        for chunk in self._repeat_chunks() if is_self_test else self._read_chunks():
            chunk = chunk[: round(min(remaining_samples, len(chunk)))]
            for start in range(0, len(chunk), self._sample_rate):
                self._board.play_samples(chunk[start : start + self._sample_rate])
                yield self.client.get_status(lib.CT_STATUS_LISTEN if is_self_test else 0)
            if (remaining_samples := remaining_samples - len(chunk)) < 1:
                break

    def _repeat_chunks(self) -> Iterator[np.ndarray]:
        while True:
            sample_count = 0
            for chunk in self._read_chunks():
                sample_count += len(chunk)
                yield chunk
            if sample_count < self._sample_rate:
                raise ToolchainError("The self-test needs at least 1 s of audio in --mic.")

    def finish_monitoring(self) -> Status:
        self.client.pause_listening()
        return self.client.get_status()


@contextmanager
def open_physical_monitor(model: Model | None, setup: BoardSetup) -> Iterator[BoardMonitor]:
    """Connect to a physical board and set its clock. Raise ToolchainError unless it can listen with `model`, if any."""
    if setup.recording_path or setup.card_directory or setup.flash_path:
        raise ToolchainError("--mic, --card and --flash are for virtual boards. To use a recording, add --board host.")
    if model and (error := find_microphone_error(model, setup.target.board_spec)):
        raise ToolchainError(error)
    with attach_board(setup.port) as session:
        if model:
            check_model(session, model)
        yield _PhysicalBoardMonitor(session)


@contextmanager
def open_virtual_monitor(model: Model, setup: BoardSetup) -> Iterator[BoardMonitor]:
    """Build and start a virtual board. Its clock gets the recording's start time if that has a zone."""
    if setup.port is not None or (setup.flash_path and not setup.target.board_spec.is_host_process):
        raise ToolchainError("--port is only for a physical board, and --flash only for --board host.")
    if setup.flash_path:
        _check_flash_file(setup.flash_path)
    start_time = None
    if path := setup.recording_path:
        with open_decoder(path) as decoder:
            start_time = read_start_time(decoder)
    reader = Detector(model, channel=setup.channel or 1).reader
    with _start_virtual_board(model, setup) as board:
        monitor = _VirtualBoardMonitor(
            board, reader.sample_rate, lambda: reader.read_chunks(path) if path else iter(())
        )
        set_board_clock(
            monitor.client.session, lambda: start_time if start_time and start_time.tzinfo else get_host_time()
        )
        yield monitor


def _check_flash_file(path: Path) -> None:
    """Raise ToolchainError if `path` holds anything but a host board's flash, which is written in place."""
    if path.is_file() and path.stat().st_size:
        with path.open("rb") as file:
            pages = (file.read(lib.BOARD_FLASH_PAGE_BYTES) for _ in range(lib.BOARD_FLASH_PAGE_COUNT))
            if not any(page.startswith(_PAGE_MAGIC) for page in pages):
                raise ToolchainError(f"{path} is not a host board's flash file. Choose another --flash.")


@contextmanager
def _start_virtual_board(model: Model, setup: BoardSetup) -> Iterator[_VirtualBoard]:
    sample_rate, card_directory = model.spec.front_end.sample_rate, setup.card_directory
    with ExitStack() as stack:
        elf_path = stack.enter_context(build_firmware(model, setup.target)).elf
        if card_directory:
            card_directory.mkdir(parents=True, exist_ok=True)
        if setup.target.board_spec.is_simulated:
            yield SimulatedFieldBoard(elf_path, sample_rate, card_directory)
            return
        flash_path = setup.flash_path or Path(stack.enter_context(tempfile.TemporaryDirectory()), "flash")
        board = stack.enter_context(open_host_transport(elf_path, str(sample_rate), flash_path, card_directory or ""))
        board.send_command("card", card_directory is not None)
        yield board
