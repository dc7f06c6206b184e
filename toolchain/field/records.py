"""Decodes log records. firmware/components/records defines their layout and framing."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from toolchain.device.clock import EPOCH
from toolchain.errors import ToolchainError
from toolchain.native import ffi, lib

_BODY_TYPES = {
    lib.CT_RECORD_BOOT: "ct_boot_record",
    lib.CT_RECORD_SETTINGS: "ct_settings",
    lib.CT_RECORD_CLOCK: "ct_clock_record",
    lib.CT_RECORD_RUN: "ct_run_record",
    lib.CT_RECORD_EVENT: "ct_event_record",
    lib.CT_RECORD_HEALTH: "ct_health_record",
}
_HEADER_BYTES, _CRC_BYTES = ffi.sizeof("ct_record_header"), 4
_YEAR_S = 366 * 86400
_MAX_UPTIME_S, _MAX_UTC_S = 20 * _YEAR_S, 300 * _YEAR_S


class RecordError(ToolchainError):
    """A record has a valid checksum, but this release cannot decode it."""


class BootId(NamedTuple):
    device: str
    number: int
    nonce: str

    @classmethod
    def from_header(cls, header: Any) -> BootId:
        """Return the boot that a ct_record_header identifies."""
        return cls(bytes(header.device).hex(), header.boot, header.nonce.to_bytes(4, "little").hex())

    def __str__(self) -> str:
        """Return the name of the boot's directory on the SD card."""
        return f"{self.device}-{self.number:05}-{self.nonce}"


@dataclass(frozen=True, slots=True)
class Record:
    kind: int
    boot: BootId
    sequence: int
    uptime_us: int
    utc_us: int  # 0 if undated
    model_id: str  # a prefix of the model hash, in hexadecimal
    body: Any  # the struct that records.h declares for `kind`
    text: str


def decode_time(utc_us: int) -> datetime | None:
    """Convert microseconds since 1970 to a UTC time. 0 means undated, and gives None."""
    return EPOCH + timedelta(microseconds=utc_us) if utc_us else None


def decode_score(bits: int) -> float:
    """Convert a ct_score, which is the bit pattern of a double, to a float."""
    return struct.unpack("<d", struct.pack("<Q", bits))[0]


def encode_score(score: float) -> int:
    """Convert a float to a ct_score."""
    return struct.unpack("<Q", struct.pack("<d", score))[0]


def unpack_struct(ctype: str, data: bytes) -> Any:
    """Return a copy of the struct at the start of `data`, which must be at least as long as `ctype`."""
    value = ffi.new(f"{ctype} *")
    ffi.buffer(value)[:] = data[: ffi.sizeof(ctype)]
    return value


def find_records(data: bytes) -> Iterator[tuple[int, bytes]]:
    """Yield the offset and bytes of each record with a valid checksum, and skip all other bytes."""
    pointer, offset = ffi.from_buffer("uint8_t[]", data), 0
    while (offset := lib.ct_record_find_next(pointer, len(data), offset)) < len(data):
        size = lib.ct_record_get_valid_size(pointer + offset, len(data) - offset)
        yield offset, data[offset : offset + size]
        offset += size


def decode_record(raw: bytes) -> Record:
    """Decode one record from `find_records`. Raise RecordError if its version, kind or values are invalid."""
    header, payload = unpack_struct("ct_record_header", raw), raw[_HEADER_BYTES:-_CRC_BYTES]
    if header.version != lib.CT_RECORD_VERSION:
        raise RecordError(
            f"has records of format version {header.version}; this release reads {lib.CT_RECORD_VERSION}. "
            "Upgrade Calltrap."
        )
    ctype = _BODY_TYPES.get(header.kind)
    if ctype is None or len(payload) < ffi.sizeof(ctype):
        raise RecordError(f"has a record of an unknown kind ({header.kind}).")
    record = Record(
        kind=header.kind,
        boot=BootId.from_header(header),
        sequence=header.sequence,
        uptime_us=header.uptime_us,
        utc_us=header.utc_us,
        model_id=bytes(header.model).hex(),
        body=unpack_struct(ctype, payload),
        text=payload[ffi.sizeof(ctype) :].decode(errors="replace"),
    )
    if not _has_valid_values(record):
        raise RecordError("has a record with a time, sample count or score out of range.")
    return record


def _has_valid_values(record: Record) -> bool:
    body, uptimes_us, utc_times_us = record.body, [record.uptime_us], [record.utc_us]
    if hasattr(body, "run") and (body.run.number or record.kind != lib.CT_RECORD_HEALTH):
        if body.run.sample_count >= body.run.sample_rate * _MAX_UPTIME_S:
            return False
        uptimes_us.append(body.run.start_uptime_us)
        utc_times_us.append(body.run.start_utc_us)
    if record.kind == lib.CT_RECORD_EVENT and not (
        body.start_sample <= body.end_sample <= body.run.sample_count and 0 <= decode_score(body.score) <= 1
    ):
        return False
    return max(uptimes_us) < _MAX_UPTIME_S * 10**6 and max(utc_times_us) < _MAX_UTC_S * 10**6
