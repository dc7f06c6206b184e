"""One `BoardSpec` for each directory of firmware/boards. This package loads no NumPy, so options can use it."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, kw_only=True)
class BoardSpec:
    name: str  # the value of --board, and the name that its firmware reports
    display_name: str
    platform: Literal["hardware", "simulator", "process"]  # what executes the firmware
    timing_source: Literal["measured", "simulated", "host"]
    usb_ids: tuple[tuple[int, int], ...] = ()  # (vendor, product) of its serial port
    microphone_rates_hz: tuple[int, int] | None = None  # the minimum and maximum; None if any rate works

    @property
    def is_physical(self) -> bool:
        return self.platform == "hardware"

    @property
    def is_simulated(self) -> bool:
        return self.platform == "simulator"

    @property
    def is_host_process(self) -> bool:
        """Whether it runs the portable C, which has no cycle counts and no ESP-IDF, and keeps its flash in a file."""
        return self.platform == "process"


KORVO2 = BoardSpec(
    name="korvo2",
    display_name="Korvo-2",
    platform="hardware",
    timing_source="measured",
    usb_ids=((0x10C4, 0xEA60),),  # a CP210x bridge, which many other devices also use
    microphone_rates_hz=(8_000, 48_000),
)
SIMULATOR = BoardSpec(name="sim", display_name="simulator", platform="simulator", timing_source="simulated")
HOST = BoardSpec(name="host", display_name="host board", platform="process", timing_source="host")

BOARDS = {board.name: board for board in (KORVO2, SIMULATOR, HOST)}
DEFAULT_BOARD = KORVO2
