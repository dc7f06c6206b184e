"""Frames on the serial line. The numbers and records come from firmware/components/protocol/include/protocol.h."""

import struct
import zlib
from dataclasses import dataclass

from toolchain.native import lib

_END, _ESCAPE = bytes([lib.CT_FRAME_END]), bytes([lib.CT_FRAME_ESCAPE])
_ESCAPED_END, _ESCAPED_ESCAPE = _ESCAPE + bytes([lib.CT_ESCAPED_END]), _ESCAPE + bytes([lib.CT_ESCAPED_ESCAPE])
_HEADER = struct.Struct("<BBH")
_CRC_BYTES = 4
_MAX_UNFRAMED_BYTES = 8192


@dataclass(frozen=True)
class Frame:
    kind: int
    sequence: int
    payload: bytes
    version: int = lib.CT_PROTOCOL_VERSION

    def to_bytes(self) -> bytes:
        body = _HEADER.pack(self.version, self.kind, self.sequence) + self.payload
        return _END + (body + _compute_crc(body)).replace(_ESCAPE, _ESCAPED_ESCAPE).replace(_END, _ESCAPED_END) + _END


def _compute_crc(body: bytes) -> bytes:
    return zlib.crc32(body).to_bytes(_CRC_BYTES, "little")


class FrameDecoder:
    """Extracts the valid frames from received bytes, and keeps the rest: boot logs, panics and damaged frames."""

    def __init__(self) -> None:
        self._partial_frame = b""
        self._unframed = b""

    def decode_frames(self, data: bytes) -> list[Frame]:
        *chunks, self._partial_frame = (self._partial_frame + data).split(_END)
        frames = []
        for chunk in chunks:
            raw = chunk.replace(_ESCAPED_END, _END).replace(_ESCAPED_ESCAPE, _ESCAPE)
            body = raw[:-_CRC_BYTES]
            if len(body) >= _HEADER.size and raw[-_CRC_BYTES:] == _compute_crc(body):
                version, kind, sequence = _HEADER.unpack_from(body)
                frames.append(Frame(kind, sequence, body[_HEADER.size :], version))
            else:
                self._unframed = (self._unframed + chunk)[-_MAX_UNFRAMED_BYTES:]
        return frames

    @property
    def unframed_text(self) -> str:
        """The most recent bytes that were not part of a valid frame."""
        return (self._unframed + self._partial_frame[-_MAX_UNFRAMED_BYTES:]).decode("ascii", errors="replace")
