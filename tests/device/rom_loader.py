"""A stand-in for an Espressif chip in download mode, on a pseudo-terminal.

It follows the serial protocol that esptool documents: the ROM's commands, then the flasher stub's once one is started.
"""

import hashlib
import os
import select
import struct
import threading
import tty
import zlib
from collections import defaultdict
from enum import IntEnum
from functools import reduce
from operator import xor
from unittest import mock

from toolchain.targets import KORVO2

CHIP_IDS = {"ESP32-S3": 9, "ESP32-C3": 5, "ESP32": None}  # the first ESP32 is known only by a word in its ROM
MAGIC_REGISTER, ESP32_MAGIC = 0x40001000, 0x00F01D83
SPI_COMMAND, SPI_USER2, SPI_DATA = 0x60002000, 0x60002020, 0x60002058
READ_JEDEC_ID = 0x9F
SECTOR = 4096
END = b"\xc0"


class Command(IntEnum):
    FLASH_BEGIN = 0x02
    FLASH_DATA = 0x03
    MEM_END = 0x06
    SYNC = 0x08
    WRITE_REG = 0x09
    READ_REG = 0x0A
    FLASH_DEFL_BEGIN = 0x10
    FLASH_DEFL_DATA = 0x11
    SPI_FLASH_MD5 = 0x13
    GET_SECURITY_INFO = 0x14


class RomLoader:
    """`flash` starts as zeros, which stand for older firmware: only erased bits can be written."""

    def __init__(self, chip="ESP32-S3", *, flash_bytes=16 << 20, registers=(), silent=False, worn_byte=None):
        self.flash = bytearray(flash_bytes)
        self.stub_running = False
        self._chip_id, self._silent, self._worn_byte = CHIP_IDS[chip], silent, worn_byte
        self._registers = defaultdict(int, {MAGIC_REGISTER: ESP32_MAGIC if chip == "ESP32" else 9, **dict(registers)})
        self._master, self._slave = os.openpty()
        tty.setraw(self._slave)
        self.port = os.ttyname(self._slave)
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._serve_commands)
        # Otherwise esptool would search this machine's devices for the port's USB identity.
        self._usb_identity = mock.patch("esptool.ESPLoader.get_usb_vid_pid", return_value=KORVO2.usb_ids[0])

    def __enter__(self):
        self._usb_identity.start()
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._stop.set()
        self._thread.join()
        self._usb_identity.stop()
        os.close(self._master)
        os.close(self._slave)

    @property
    def is_unwritten(self):
        return not self.stub_running and self.flash.count(0) == len(self.flash)

    def has_image(self, firmware):
        return all(self.flash.startswith(path.read_bytes(), offset) for offset, path in firmware.images.items())

    def _serve_commands(self):
        pending = b""
        while not self._stop.is_set():
            if select.select([self._master], [], [], 0.02)[0]:
                *frames, pending = (pending + os.read(self._master, 1 << 16)).split(END)
                for frame in frames:
                    if frame and not self._silent:
                        self._handle_command(frame.replace(b"\xdb\xdc", END).replace(b"\xdb\xdd", b"\xdb"))

    def _send_packet(self, packet):
        os.write(self._master, END + packet.replace(b"\xdb", b"\xdb\xdd").replace(END, b"\xdb\xdc") + END)

    def _send_reply(self, command, *, value=0, data=b"", error=0):
        data += bytes([error != 0, error]) + (b"" if self.stub_running else bytes(2))
        self._send_packet(struct.pack("<BBHI", 1, command, len(data), value) + data)

    def _handle_command(self, request):
        _, command, _, checksum = struct.unpack_from("<BBHI", request)
        body = request[8:]
        words = struct.unpack_from("<4I", body.ljust(16, b"\0"))
        match command:
            case Command.SYNC:
                for _ in range(8):
                    self._send_reply(command, value=0x20120707)
            case Command.GET_SECURITY_INFO if self._chip_id is None:
                self._send_reply(command, error=5)
            case Command.GET_SECURITY_INFO:
                self._send_reply(command, data=struct.pack("<12xII", self._chip_id, 0))
            case Command.READ_REG:
                self._send_reply(command, value=self._registers[words[0]])
            case Command.WRITE_REG:
                self._write_register(*words[:2])
                self._send_reply(command)
            case Command.MEM_END:
                self._send_reply(command)
                self.stub_running = True
                self._send_packet(b"OHAI")
            case Command.FLASH_BEGIN | Command.FLASH_DEFL_BEGIN:
                size, _, _, self._address = words
                erased = -(-size // SECTOR) * SECTOR
                self.flash[self._address : self._address + erased] = b"\xff" * erased
                self._inflate = zlib.decompressobj().decompress if command == Command.FLASH_DEFL_BEGIN else bytes
                self._send_reply(command)
            case Command.FLASH_DATA | Command.FLASH_DEFL_DATA:
                assert reduce(xor, body[16:], 0xEF) == checksum
                self._program_flash(self._inflate(body[16:]))
                self._send_reply(command)
            case Command.SPI_FLASH_MD5:
                digest = hashlib.md5(self.flash[words[0] : words[0] + words[1]])
                self._send_reply(command, data=digest.digest() if self.stub_running else digest.hexdigest().encode())
            case _:
                self._send_reply(command)

    def _write_register(self, address, value):
        if address != SPI_COMMAND:
            self._registers[address] = value
        elif self._registers[SPI_USER2] & 0xFF == READ_JEDEC_ID:
            self._registers[SPI_DATA] = (len(self.flash).bit_length() - 1) << 16 | 0x40C8  # a GigaDevice part

    def _program_flash(self, data):
        for address, byte in enumerate(data, self._address):
            if address != self._worn_byte:
                self.flash[address] &= byte
        self._address += len(data)
