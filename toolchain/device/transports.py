"""The transports to a physical board (a serial port) and to the host board (a child process)."""

import os
import select
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import serial

from toolchain.device.ports import open_port
from toolchain.device.session import BoardPanicError
from toolchain.errors import ToolchainError

BAUD_RATE = 921_600
SERIAL_TIMEOUT_S = 2.0  # longer than a boot, or than any run of a model that keeps up with its audio
_HOST_TIMEOUT_S = 60.0  # a pipe loses nothing, so this only ends a hang


@dataclass(frozen=True)
class SerialTransport:
    port: serial.Serial

    def write(self, data: bytes) -> None:
        self.port.write(data)

    def read(self) -> bytes:
        return self.port.read(max(1, self.port.in_waiting))


@contextmanager
def open_serial_transport(name: str) -> Iterator[SerialTransport]:
    """Open the port `name` without resetting the board."""
    with open_port(name, BAUD_RATE) as port:
        port.timeout = port.write_timeout = SERIAL_TIMEOUT_S
        # RTS without DTR resets the board, which loses its date. Closing would drop them in the driver's own order.
        with suppress(OSError):  # a pseudo-terminal has neither
            port.rts = False
            port.dtr = False
        try:
            yield SerialTransport(port)
        except serial.SerialException as error:
            raise ToolchainError(f"The connection to {name} was lost ({error}). Check the cable.") from error


@dataclass(frozen=True)
class HostTransport:
    """The host board's standard input carries its serial data and its emulated environment."""

    process: subprocess.Popen[bytes]

    def send_command(self, command: str, number: int, payload: bytes = b"") -> None:
        """Send one of the environment commands that docs/boards.md lists."""
        assert self.process.stdin
        with suppress(BrokenPipeError):  # the next read returns its remaining output, then reports the exit status
            self.process.stdin.write(f"{command} {number:d}\n".encode() + payload)
            self.process.stdin.flush()

    def play_samples(self, samples: np.ndarray) -> None:
        self.send_command("sound", len(samples), samples.tobytes())

    def write(self, data: bytes) -> None:
        self.send_command("line", len(data), data)

    def read(self) -> bytes:
        assert self.process.stdout
        if not select.select([self.process.stdout], [], [], _HOST_TIMEOUT_S)[0]:
            return b""
        if data := os.read(self.process.stdout.fileno(), 2**16):
            return data
        raise BoardPanicError(f"The host board stopped with status {self.process.wait()}.")


@contextmanager
def open_host_transport(*command: str | Path) -> Iterator[HostTransport]:
    """Start the host board with `command`, and kill it when the block ends."""
    process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    try:
        yield HostTransport(process)
    finally:
        process.kill()
        process.communicate()
