"""`profile` on a Korvo-2, for which a slower simulator stands in."""

from contextlib import nullcontext

import pytest
from click.testing import CliRunner

from toolchain.cli import main
from toolchain.device import connection
from toolchain.device.build import backends
from toolchain.device.build.firmware import build_firmware
from toolchain.device.simulated import SimulatorTransport
from toolchain.device.target import Target
from toolchain.model.storage import load_model

SLOWDOWN = 3


@pytest.fixture(scope="module")
def firmware(tmp_path_factory):
    with build_firmware(load_model(), Target("sim"), tmp_path_factory.mktemp("project")) as result:
        return result


@pytest.fixture(autouse=True)
def simulated_serial_board(firmware, monkeypatch):
    line = SimulatorTransport(firmware.elf)
    name = line.machine.allocate(b"korvo2\0")
    line.machine.hook("board_get_name", lambda: name)
    line.machine.hook("board_get_ticks", lambda: SLOWDOWN * line.machine.cycles)
    monkeypatch.setattr(connection, "open_serial_transport", lambda _: nullcontext(line))
    monkeypatch.setattr(connection, "set_board_clock", lambda _: None)  # the simulator runs no listener


def run_profile():
    result = CliRunner().invoke(main, ["profile", "--port", "stand-in"])
    assert result.exit_code == 0, result.stderr
    return result.stdout.splitlines()


def test_profile_shows_measured_and_simulated_cycles(firmware, monkeypatch):
    monkeypatch.setattr("toolchain.device.build.firmware._build_with_idf", lambda *_: firmware)
    rows = run_profile()
    assert rows[2].split() == ["measured", "cycles", "simulated", "cycles", "measured", "ms"]
    total = next(row for row in rows if row.startswith("clip: total"))
    measured, simulated = (int(cell.replace(",", "")) for cell in total.split()[2:4])
    assert measured == pytest.approx(SLOWDOWN * simulated, rel=0.01)


def test_profile_omits_simulated_cycles_without_esp_idf(monkeypatch):
    monkeypatch.setattr(backends, "BACKENDS", {})
    rows = run_profile()
    assert rows[2].split() == ["measured", "cycles", "measured", "ms"]
    assert any(row.startswith("No simulated profile") for row in rows)
