from contextlib import nullcontext
from types import SimpleNamespace

import pytest
from serial.tools import list_ports
from serial.tools.list_ports_common import ListPortInfo

from toolchain.device import transports
from toolchain.device.ports import choose_port
from toolchain.errors import ToolchainError
from toolchain.targets import KORVO2

FTDI = (0x0403, 0x6001)
BUILT_IN = (None, None)


@pytest.fixture
def set_ports(monkeypatch):
    def set_ports(**identities):
        ports = [ListPortInfo(name, skip_link_detection=True) for name in identities]
        for port in ports:
            port.vid, port.pid = identities[port.device]
        monkeypatch.setattr(list_ports, "comports", lambda: ports)

    return set_ports


def test_explicit_port_needs_no_confirmation(set_ports):
    set_ports(usb0=KORVO2.usb_ids[0], usb1=KORVO2.usb_ids[0])
    assert choose_port("usb9", confirm=pytest.fail) == "usb9"


def test_single_candidate_is_used_after_confirmation(set_ports):
    set_ports(uart0=BUILT_IN, usb0=FTDI, usb1=KORVO2.usb_ids[0])
    questions = []
    assert choose_port(None, confirm=lambda question: questions.append(question) or True) == "usb1"
    assert questions == ["Overwrite the firmware of the device on usb1 (n/a)?"]


def test_declined_port_raises_error(set_ports):
    set_ports(usb0=KORVO2.usb_ids[0])
    with pytest.raises(ToolchainError, match=r"Nothing was written.*--port usb0"):
        choose_port(None, confirm=lambda _: False)


def test_reading_needs_no_confirmation(set_ports):
    set_ports(usb0=KORVO2.usb_ids[0])
    assert choose_port(None, confirm=None) == "usb0"


def test_several_candidates_are_listed(set_ports):
    set_ports(usb1=KORVO2.usb_ids[0], usb0=KORVO2.usb_ids[0])
    with pytest.raises(ToolchainError, match=r"--port:\n  usb0 .*\n  usb1"):
        choose_port(None, confirm=pytest.fail)


def test_no_board_error_mentions_cables_and_simulator(set_ports):
    set_ports(uart0=BUILT_IN)
    with pytest.raises(ToolchainError, match=r"No board.*both.*--board sim\.$"):
        choose_port(None, confirm=pytest.fail)


def test_unknown_usb_ports_are_listed_but_not_selected(set_ports):
    set_ports(usb0=FTDI)
    with pytest.raises(ToolchainError, match=r"No board.*--port:\n  usb0"):
        choose_port(None, confirm=pytest.fail)


def test_transport_clears_rts_before_dtr(monkeypatch):
    port = SimpleNamespace()
    monkeypatch.setattr(transports, "open_port", lambda *_: nullcontext(port))
    with transports.open_serial_transport("usb"):
        assert [name for name, value in vars(port).items() if value is False] == ["rts", "dtr"]
