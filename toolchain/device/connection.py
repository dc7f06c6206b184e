"""Connects to a board that runs a given model."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from toolchain.device.build.firmware import build_firmware
from toolchain.device.build.idf import Firmware
from toolchain.device.clock import set_board_clock
from toolchain.device.ports import choose_port, open_port
from toolchain.device.session import Session
from toolchain.device.simulated import SimulatorTransport
from toolchain.device.target import Target
from toolchain.device.transports import BAUD_RATE, SERIAL_TIMEOUT_S, open_host_transport, open_serial_transport
from toolchain.errors import ToolchainError
from toolchain.model.types import Network
from toolchain.simulator import Machine
from toolchain.targets import BoardSpec


@dataclass(frozen=True)
class BoardConnection:
    spec: BoardSpec
    session: Session
    route: str | None
    firmware: Firmware | None  # None for a physical board, which is already flashed
    machine: Machine | None


def install_firmware(
    network: Network, target: Target, *, port: str | None, directory: Path | None, confirm: Callable[[str], bool]
) -> str:
    """Build and flash the firmware, set the clock, and return the port."""
    port = choose_port(port, confirm=confirm)
    open_port(port, BAUD_RATE).close()  # fails before the long build
    with build_firmware(network, target, directory) as firmware:
        from toolchain.device.flash import flash_firmware  # esptool is slow to import

        flash_firmware(firmware, port)
    with attach_board(port):
        return port


@contextmanager
def attach_board(port: str | None) -> Iterator[Session]:
    """Open a session with a physical board, and set its clock."""
    with open_serial_transport(choose_port(port, confirm=None)) as transport:
        session = Session(transport, timeout_s=SERIAL_TIMEOUT_S)
        set_board_clock(session)
        yield session


def check_model(session: Session, network: Network) -> None:
    """Raise ToolchainError unless the board's model hash is that of `network`."""
    if session.identity.digest != network.digest:
        raise ToolchainError(
            f"The board holds another model ({session.identity.digest.hex()[:12]}) than {network.name} "
            f"({network.digest.hex()[:12]}). Run `toolchain build-and-flash` with this model first."
        )


@contextmanager
def connect_board(
    network: Network, target: Target, *, port: str | None = None, directory: Path | None = None
) -> Iterator[BoardConnection]:
    """Build and start a virtual board, or attach to a physical one, and check that it holds `network`."""
    spec = target.board_spec
    if port is not None and not spec.is_physical:
        raise ToolchainError(f"--port is for a real board, not for --board {target.board}.")
    with ExitStack() as stack:
        firmware = machine = None
        if spec.is_physical:
            session = stack.enter_context(attach_board(port))
        else:
            firmware = stack.enter_context(build_firmware(network, target, directory))
            if spec.is_host_process:
                session = Session(stack.enter_context(open_host_transport(firmware.elf)))
            else:
                transport = SimulatorTransport(firmware.elf)
                session, machine = Session(transport), transport.machine
        if machine is None and session.identity.board != target.board:
            raise ToolchainError(f"The device identifies itself as {session.identity.board!r}, not {target.board}.")
        check_model(session, network)
        yield BoardConnection(spec, session, target.route, firmware, machine)
