"""Writes firmware to an ESP32-S3, through esptool."""

import sys
from contextlib import redirect_stdout

import esptool
import serial

from toolchain.device.build.idf import Firmware
from toolchain.device.ports import CABLE_HINT, open_port
from toolchain.errors import ToolchainError

_FLASH_BAUD = 921_600
_DEVICE_FAULTS = (esptool.FatalError, OSError, StopIteration)  # esptool's packet reader stops after a fault


def flash_firmware(firmware: Firmware, port: str) -> None:
    """Check the chip, write and verify the images, and reset the board. Progress goes to stderr."""
    images = [(offset, path.read_bytes()) for offset, path in sorted(firmware.images.items())]
    with open_port(port, esptool.ESPLoader.ESP_ROM_BAUD) as serial_port, redirect_stdout(sys.stderr):
        chip = _connect_rom_loader(serial_port)
        try:
            chip = esptool.run_stub(chip)
            chip.change_baud(_FLASH_BAUD)
            esptool.attach_flash(chip)
            # The firmware would not start on a module with less flash than the bootloader's header states.
            esptool.write_flash(chip, images, flash_size="detect")
            esptool.reset_chip(chip)
        except _DEVICE_FAULTS as error:
            raise ToolchainError(
                f"Flashing through {port} did not finish: {error}\n"
                "The board may hold incomplete firmware. Check the cables and the power supply, then flash again."
            ) from error


def _connect_rom_loader(serial_port: serial.Serial) -> esptool.ESPLoader:
    """Return the ROM loader of an ESP32-S3 that can start unsigned, unencrypted firmware."""
    try:
        chip = esptool.detect_chip(serial_port)
        if chip.CHIP_NAME != "ESP32-S3":
            raise ToolchainError(
                f"The chip on {serial_port.port} is an {chip.CHIP_NAME}, not an ESP32-S3. Nothing was written. "
                "Connect the Korvo-2, or name its port with --port."
            )
        if chip.secure_download_mode or chip.get_secure_boot_enabled() or chip.get_flash_encryption_enabled():
            raise ToolchainError(
                f"The chip on {serial_port.port} is locked by secure boot, flash encryption or secure download mode. "
                "Nothing was written. Use another board."
            )
    except _DEVICE_FAULTS as error:
        raise ToolchainError(
            f"No ESP32-S3 answered on {serial_port.port}. Nothing was written. {CABLE_HINT} "
            f"If that does not help, hold Boot, press and release Reset, and try again.\nesptool: {error}"
        ) from error
    return chip
