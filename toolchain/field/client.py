"""Reads a board's status and log, and sets its clock and settings."""

import struct
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

import numpy as np

from toolchain.device.session import Session
from toolchain.field.log_reader import Log
from toolchain.field.records import BootId, Record, decode_record, decode_time, find_records, unpack_struct
from toolchain.field.settings import update_settings
from toolchain.native import ffi, lib

_UINT32 = struct.Struct("<I")


@dataclass(frozen=True)
class Status:
    boot: BootId
    model_id: str  # a prefix of the model hash, in hexadecimal
    uptime_s: float
    time: datetime | None
    reset_reason: int
    health: Any  # a ct_health_record
    settings: bytes  # a ct_settings
    is_listening: bool
    is_writing: bool  # to the SD card
    led_mask: int
    latest_outputs: np.ndarray  # int8, one per label; empty if the network has not run


class Notification(NamedTuple):
    record: Record
    is_saved: bool  # in the board's flash


class DeviceClient:
    def __init__(self, session: Session) -> None:
        self.session = session

    def get_status(self, flags: int = 0) -> Status:
        """Request the board's status. `flags` is a mask of CT_STATUS_* bits."""
        payload = self._send_uint32_request(lib.CT_MSG_GET_STATUS, flags)
        reply = unpack_struct("ct_status_reply", payload)
        return Status(
            boot=BootId.from_header(reply.header),
            model_id=bytes(reply.header.model).hex(),
            uptime_s=reply.header.uptime_us / 1e6,
            time=decode_time(reply.header.utc_us),
            reset_reason=reply.reset_reason,
            health=ffi.new("ct_health_record *", reply.health),
            settings=bytes(ffi.buffer(ffi.addressof(reply.settings))),
            is_listening=bool(reply.is_listening),
            is_writing=bool(reply.is_writing),
            led_mask=reply.led_mask,
            latest_outputs=np.frombuffer(payload[ffi.sizeof("ct_status_reply") :], np.int8),
        )

    def change_settings(self, changes: Mapping[str, str]) -> None:
        """Apply all of `changes`, or raise ToolchainError and apply none. See `update_settings`."""
        status = self.get_status()
        settings = update_settings(status.settings, changes, status.model_id)
        self.session.send_request(lib.CT_MSG_SET_SETTINGS, lambda: settings)

    def pause_listening(self) -> None:
        """End the run and log a health record. The board resumes listening after 10 s."""
        self.session.send_request(lib.CT_MSG_PAUSE, bytes)

    def pop_notifications(self) -> list[Notification]:
        """Return the records that the board has sent since the previous call."""
        payloads, self.session.notifications = self.session.notifications, []
        return [
            Notification(decode_record(raw), bool(payload[0]))
            for payload in payloads
            for _, raw in find_records(payload[1:])
        ]

    @contextmanager
    def read_flash_log(self, log: Log) -> Iterator[None]:
        """Add the records in flash to `log`. If all decode and the block succeeds, let the board erase them."""
        chunks: list[bytes] = []
        last_page = 0
        while page := _UINT32.unpack_from(reply := self._send_uint32_request(lib.CT_MSG_READ_LOG, last_page + 1))[0]:
            chunks.append(reply[_UINT32.size :])
            last_page = page
        # A full flash log drops the clock record that dates the undated records, so take it from the notifications.
        notified = [raw for payload in self.session.notifications for _, raw in find_records(payload[1:])]
        chunks += [raw for raw in notified if unpack_struct("ct_record_header", raw).kind == lib.CT_RECORD_CLOCK]
        previous_error_count = len(log.errors)
        log.add_bytes(b"".join(chunks), "The board's log")
        is_complete = len(log.errors) == previous_error_count
        yield
        if is_complete:
            self._send_uint32_request(lib.CT_MSG_RELEASE_LOG, last_page)

    def _send_uint32_request(self, kind: int, value: int) -> bytes:
        return self.session.send_request(kind, lambda: _UINT32.pack(value))
