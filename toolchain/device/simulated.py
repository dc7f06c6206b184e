"""A transport that runs the firmware's application in the simulator."""

from pathlib import Path

from toolchain.device.elf_loader import load_firmware


class SimulatorTransport:
    def __init__(self, elf: Path) -> None:
        self.machine = load_firmware(elf)
        self._to_board, self._from_board = bytearray(), bytearray()
        self.machine.hook("board_serial_read", self._handle_serial_read)
        self.machine.hook("board_serial_write", self._handle_serial_write)
        self.machine.call("ct_app_init")

    def write(self, data: bytes) -> None:
        self._to_board += data

    def read(self) -> bytes:
        self.machine.call("ct_app_step")
        while self._to_board:
            self.machine.call("ct_app_step")
        data = bytes(self._from_board)
        self._from_board.clear()
        return data

    def _handle_serial_read(self, address: int, capacity: int) -> int:
        data = bytes(self._to_board[:capacity])
        del self._to_board[:capacity]
        self.machine.write(address, data)
        return len(data)

    def _handle_serial_write(self, address: int, count: int) -> None:
        self._from_board += self.machine.read(address, count)
