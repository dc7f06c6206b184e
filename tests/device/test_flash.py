"""The real esptool and pyserial, against a stand-in chip on a pseudo-terminal."""

import errno
import hashlib
import os
import random
import struct
from functools import partial, reduce
from operator import xor
from unittest.mock import MagicMock, Mock

import esptool
import pytest
import serial
from click.testing import CliRunner
from serial.tools import list_ports
from serial.tools.list_ports_common import ListPortInfo

from tests.device.rom_loader import RomLoader
from toolchain.cli import main
from toolchain.device.build.idf import Firmware
from toolchain.device.flash import flash_firmware
from toolchain.errors import ToolchainError
from toolchain.targets import KORVO2


def build_s3_image(payload):
    """An image of one segment, for 16 MB of flash, laid out as esptool's page on the image format says."""
    header = struct.pack("<BBBBI", 0xE9, 1, 2, 0x4F, 0x40378000) + struct.pack("<B3xHBHH4xB", 0xEE, 9, 0, 0, 99, 1)
    body = header + struct.pack("<II", 0x3FC90000, len(payload)) + payload
    body += bytes(15 - len(body) % 16) + bytes([reduce(xor, payload, 0xEF)])
    return body + hashlib.sha256(body).digest()


@pytest.fixture
def firmware(tmp_path):
    noise = random.Random(0).randbytes
    contents = {
        0: build_s3_image(noise(5000)),
        0x8000: noise(96) + b"\xff" * 2976,
        0x10000: build_s3_image(noise(20_000) * 3),
    }
    images = {offset: tmp_path / f"{offset:x}.bin" for offset in contents}
    for offset, path in images.items():
        path.write_bytes(contents[offset])
    return Firmware(tmp_path / "unused.elf", images, "GCC 14.2.0", len(contents[0x10000]))


def test_flash_writes_exact_images_and_nothing_to_stdout(firmware, capfd):
    with RomLoader() as chip:
        flash_firmware(firmware, chip.port)
    assert chip.has_image(firmware)
    assert not any(chip.flash[0x9000:0x10000])
    assert capfd.readouterr().out == ""


def test_bootloader_header_has_detected_flash_size(firmware):
    with RomLoader(flash_bytes=8 << 20) as chip:
        flash_firmware(firmware, chip.port)
    bootloader = chip.flash[: firmware.images[0].stat().st_size]
    assert bootloader[3] >> 4 == 3  # 8 MB
    assert bootloader[-32:] == hashlib.sha256(bootloader[:-32]).digest()


@pytest.mark.parametrize("name", ["ESP32", "ESP32-C3"])
def test_other_chip_is_not_written(firmware, name):
    with RomLoader(name) as chip, pytest.raises(ToolchainError, match=f"is an {name}, not an ESP32-S3"):
        flash_firmware(firmware, chip.port)
    assert chip.is_unwritten


@pytest.mark.parametrize("fuse", [{0x60007038: 1 << 20}, {0x60007034: 1 << 18}], ids=["secure boot", "encryption"])
def test_locked_chip_is_not_written(firmware, fuse):
    with RomLoader(registers=fuse) as chip, pytest.raises(ToolchainError, match="is locked"):
        flash_firmware(firmware, chip.port)
    assert chip.is_unwritten


def test_unresponsive_device_error_explains_download_mode(firmware, monkeypatch):
    monkeypatch.setattr(esptool, "detect_chip", partial(esptool.detect_chip, connect_attempts=1))
    with RomLoader(silent=True) as chip, pytest.raises(ToolchainError, match=r"Nothing was written.*hold Boot"):
        flash_firmware(firmware, chip.port)


def test_verification_failure_is_reported(firmware):
    with RomLoader(worn_byte=0x10000) as chip, pytest.raises(ToolchainError, match=r"(?s)MD5.*flash again"):
        flash_firmware(firmware, chip.port)


def test_busy_port_is_not_written(firmware):
    with RomLoader() as chip, serial.Serial(chip.port, exclusive=True):  # noqa: SIM117
        with pytest.raises(ToolchainError, match="in use by another program"):
            flash_firmware(firmware, chip.port)
    assert chip.is_unwritten


def test_permission_error_names_dialout_group(firmware, monkeypatch):
    def raise_permission_error(path, _flags):  # file modes would not stop root
        raise PermissionError(errno.EACCES, "Permission denied", path)

    with RomLoader() as chip, monkeypatch.context() as patch:
        patch.setattr(os, "open", raise_permission_error)
        with pytest.raises(ToolchainError, match=r"no permission.*dialout"):
            flash_firmware(firmware, chip.port)
    assert chip.is_unwritten


@pytest.fixture
def run_command(firmware, monkeypatch):
    """`toolchain flash` with the chip as the only board, and with its answer if it is at a terminal."""

    def run_command(chip, *arguments, answer=None):
        port = ListPortInfo(chip.port, skip_link_detection=True)
        port.vid, port.pid = KORVO2.usb_ids[0]
        monkeypatch.setattr(list_ports, "comports", lambda: [port])
        monkeypatch.setattr("toolchain.device.build.idf.build_project", lambda *_: builds.append(True) or firmware)
        monkeypatch.setattr("toolchain.cli.device.sys", Mock(**{"stdin.isatty.return_value": answer is not None}))
        return CliRunner().invoke(main, ["flash", *arguments], input=answer or "y\n"), len(builds)

    builds = []
    return run_command


@pytest.mark.parametrize("answer", [None, "\n", "n\n"], ids=["in a script", "by default", "declined"])
def test_flash_requires_confirmation_for_discovered_port(run_command, answer):
    with RomLoader() as chip:
        result, builds = run_command(chip, answer=answer)
    assert (result.exit_code, builds, chip.is_unwritten) == (2, 0, True)
    assert f"pass --port {chip.port}" in result.stderr


def test_flash_writes_confirmed_port_and_connects(run_command, firmware, monkeypatch):
    monkeypatch.setattr(
        "toolchain.device.connection.attach_board", attached := MagicMock()
    )  # the stand-in runs no firmware
    with RomLoader() as chip:
        result, _ = run_command(chip, answer="y\n")
    attached.assert_called_once_with(chip.port)
    assert (result.exit_code, result.stdout.splitlines()[-1]) == (0, f"Flashed {chip.port}")
    assert chip.has_image(firmware)


def test_flash_reports_busy_port_before_building(run_command):
    with RomLoader() as chip, serial.Serial(chip.port, exclusive=True):
        result, builds = run_command(chip, "--port", chip.port)
    assert (result.exit_code, builds) == (2, 0)
    assert "in use by another program" in result.stderr


def test_missing_port_error_names_port(firmware, tmp_path):
    with pytest.raises(ToolchainError, match=r"no serial port .*ttyUSB7"):
        flash_firmware(firmware, str(tmp_path / "ttyUSB7"))


def test_regular_file_as_port_is_not_overwritten(firmware, tmp_path):
    notes = tmp_path / "notes.txt"
    notes.write_text("field notes")
    with pytest.raises(ToolchainError, match="cannot be opened as a serial port"):
        flash_firmware(firmware, str(notes))
    assert notes.read_text() == "field notes"
