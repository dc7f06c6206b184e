"""Runs the field application in the simulator, which implements board.h as a board without faults."""

import secrets
import shutil
from collections.abc import Callable
from pathlib import Path

import numpy as np

from toolchain.device.simulated import SimulatorTransport
from toolchain.native import lib

_CHUNK_SAMPLES = 512
_NO_OP_FUNCTIONS = (
    "board_get_device_id",
    "board_get_min_free_heap_bytes",
    "board_rtc_save_time",
    "board_rtc_restore_time",
    "board_feed_watchdog",
    "board_enter_sleep",
    "board_read_battery_mv",
    "board_set_leds",
    "board_sd_unmount",
    "board_sd_close_file",
)


class SimulatedFieldBoard(SimulatorTransport):
    def __init__(self, elf_path: Path, sample_rate: int, card_directory: Path | None) -> None:
        super().__init__(elf_path)
        self._sample_rate, self._played_sample_count, self._is_microphone_open = sample_rate, 0, False
        self._flash = np.full(lib.BOARD_FLASH_PAGE_COUNT * lib.BOARD_FLASH_PAGE_BYTES, 0xFF, np.uint8)
        self._card_directory = card_directory
        self._files: dict[int, tuple[Path, int]] = {}  # the path and write offset of each open file
        self._chunk_address = self.machine.allocate(2 * _CHUNK_SAMPLES)
        clip_buffer_address = self.machine.allocate(2 * lib.BOARD_CLIP_BUFFER_SAMPLES)
        return_values = dict.fromkeys(_NO_OP_FUNCTIONS, 0) | {
            "board_get_random_u32": secrets.randbits(32),
            "board_get_reset_reason": lib.CT_RESET_POWER_ON,
            "board_microphone_supports_rate": True,
            "board_microphone_reset": True,
            "board_allocate_clip_buffer": clip_buffer_address,
            "board_sd_mount": lib.BOARD_SD_OK if card_directory else lib.BOARD_SD_ERR_MISSING,
            "board_sd_get_free_bytes": shutil.disk_usage(card_directory).free if card_directory else 0,
        }
        for name, value in return_values.items():
            self.machine.hook(name, _create_constant_function(value))
        for name in vars(SimulatedFieldBoard):
            if name.startswith("_board_"):
                self.machine.hook(name[1:], getattr(self, name))
        self.machine.call("ct_field_init")
        self._step_tasks()

    def play_samples(self, samples: np.ndarray) -> None:
        size = min(_CHUNK_SAMPLES, self._sample_rate)
        for chunk in np.split(samples, range(size, len(samples), size)):
            if self._is_microphone_open:
                self.machine.write(self._chunk_address, chunk)
                self.machine.call("ct_capture_write_samples", self._chunk_address, len(chunk))
            self._played_sample_count += len(chunk)
            self._step_tasks()

    def read(self) -> bytes:
        data = super().read()
        self._step_tasks()
        return data

    def _step_tasks(self) -> None:
        self.machine.call("ct_field_step")
        while self.machine.call("ct_sd_writer_step") & 0xFF:
            pass

    def _board_get_uptime_us(self) -> int:
        return self._played_sample_count * 10**6 // self._sample_rate

    def _board_microphone_open(self) -> int:
        self._is_microphone_open = True
        return True

    def _board_microphone_close(self) -> None:
        self._is_microphone_open = False

    def _board_flash_read(self, address: int, data: int, size: int) -> None:
        self.machine.write(data, self._flash[address : address + size])

    def _board_flash_write(self, address: int, data: int, size: int) -> None:
        self._flash[address : address + size] &= np.frombuffer(self.machine.read(data, size), np.uint8)

    def _board_flash_erase(self, page: int) -> None:
        self._flash.reshape(lib.BOARD_FLASH_PAGE_COUNT, -1)[page] = 0xFF

    def _board_sd_create_file(self, file: int, path_address: int) -> None:
        assert self._card_directory
        path = (
            self._card_directory
            / self.machine.read(path_address, lib.BOARD_MAX_PATH_BYTES).partition(b"\0")[0].decode()
        )
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch(exist_ok=False)
        self._files[file] = path, 0

    def _board_sd_write_file(self, file: int, data: int, size: int) -> None:
        path, offset = self._files[file]
        with path.open("r+b") as stream:
            stream.seek(offset)
            self._files[file] = path, offset + stream.write(self.machine.read(data, size))

    def _board_sd_rewind_file(self, file: int) -> None:
        self._files[file] = self._files[file][0], 0


def _create_constant_function(value: int) -> Callable[[], int]:
    return lambda: value
