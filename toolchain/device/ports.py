"""Finds and opens a board's serial port."""

import errno
from collections.abc import Callable, Iterable

import serial
from serial.tools import list_ports
from serial.tools.list_ports_common import ListPortInfo

from toolchain.errors import ToolchainError
from toolchain.targets import BOARDS

_USB_IDS = {usb_id for board in BOARDS.values() for usb_id in board.usb_ids}
CABLE_HINT = "Connect both of the board's USB sockets (power and UART) with data cables and turn its switch on."

_MISSING = f"There is no serial port {{port}}. {CABLE_HINT} Leave out --port to search for the board."
_BUSY = "{port} is in use by another program. Close any serial monitor or terminal that has it open, then try again."
_DENIED = (
    "You have no permission to open {port}. On Linux, run `sudo usermod -aG dialout $USER` "
    "(the group is uucp on Arch), then log out and in again."
)
_MESSAGES_BY_ERRNO = {
    errno.ENOENT: _MISSING,
    errno.EBUSY: _BUSY,
    errno.EAGAIN: _BUSY,
    errno.EACCES: _DENIED,
    errno.EPERM: _DENIED,
}


def choose_port(port: str | None, *, confirm: Callable[[str], bool] | None) -> str:
    """Return `port`, or else the only port with a known board's USB ID. Nothing is opened.

    A USB bridge does not identify the device behind it, so `confirm` must approve a discovered port.
    Pass None only when nothing will be overwritten.
    """
    if port is not None:
        return port
    usb = sorted(found for found in list_ports.comports() if found.vid is not None)
    candidates = [found for found in usb if (found.vid, found.pid) in _USB_IDS]
    if not candidates:
        others = f" If it is one of these, name it with --port:{_format_ports(usb)}" if usb else ""
        raise ToolchainError(f"No board was found. {CABLE_HINT} Without a board, use --board sim.{others}")
    if len(candidates) > 1:
        raise ToolchainError(f"Several ports could be the board. Name one with --port:{_format_ports(candidates)}")
    candidate = candidates[0]
    if confirm is not None and not confirm(f"Overwrite the firmware of the device on {_format_port(candidate)}?"):
        raise ToolchainError(
            f"Nothing was written. If {candidate.device} is the board, pass --port {candidate.device}."
        )
    return candidate.device


def open_port(port: str, baud: int) -> serial.Serial:
    """Open the port and lock it against other programs."""
    try:
        return serial.Serial(port, baud, exclusive=True)
    except serial.SerialException as error:
        message = _MESSAGES_BY_ERRNO.get(
            error.errno or 0, "{port} cannot be opened as a serial port: {error}. Check --port."
        )
        raise ToolchainError(message.format(port=port, error=error)) from error


def _format_port(port: ListPortInfo) -> str:
    return f"{port.device} ({port.description})"


def _format_ports(ports: Iterable[ListPortInfo]) -> str:
    return "".join(f"\n  {_format_port(port)}" for port in ports)
