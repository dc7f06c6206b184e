"""Sends requests to a board's application over any transport, with retries."""

import itertools
import math
import re
import struct
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Protocol

import numpy as np

from toolchain.device.framing import Frame, FrameDecoder
from toolchain.errors import ToolchainError
from toolchain.native import ffi, lib

Trace = tuple[int, bytes]  # a slot (a stage, or CT_STAGE_COUNT + a layer), and its output bytes

UNTRACED = 2**32 - 1
_MAX_ATTEMPTS = 4
_NOTIFICATION = lib.CT_MSG_NOTIFICATION | lib.CT_MSG_REPLY_FLAG
_MAX_UNFRAMED_BYTES = 2**19  # more than any one frame
_PANIC = re.compile(
    r"Guru Meditation|abort\(\) was called|assert failed|ESP_ERROR_CHECK failed|A stack overflow|Brownout detector"
)
_PANIC_END = re.compile(r"Rebooting\.\.\.|ESP-ROM:")
_REFLASH_HINT = "Run `toolchain build-and-flash` to bring its firmware up to date."


class Transport(Protocol):
    def write(self, data: bytes) -> None: ...

    def read(self) -> bytes:
        """Return the bytes received, or no bytes after a timeout."""


class BoardPanicError(ToolchainError):
    """The firmware crashed."""


class _RetryableError(Exception):
    """A frame was lost or damaged, or the board restarted. A retry may succeed."""


@dataclass(frozen=True)
class Identity:
    board: str
    runtime: str
    compiler: str
    digest: bytes
    ticks_per_second: int
    setup_ticks: int
    ram_bytes: int  # without the stack
    clip_bytes: int


@dataclass(frozen=True)
class RunResult:
    ticks: np.ndarray  # by slot
    traces: list[Trace]


class Session:
    def __init__(self, transport: Transport, *, timeout_s: float = math.inf) -> None:
        """`timeout_s` limits the wait for a reply while other frames keep arriving."""
        self.notifications: list[bytes] = []
        self._transport, self._timeout_s = transport, timeout_s
        self._decoder = FrameDecoder()
        self._sequences = itertools.cycle(range(2**16))
        self.identity = self._call_with_retries(self._read_identity)

    def run_audio(
        self,
        samples: np.ndarray,
        *,
        detailed: bool = False,
        first_traced_slot: int = UNTRACED,
        chunk_size: int | None = None,
    ) -> list[RunResult]:
        """Process int16 `samples` as one stream, in chunks of `chunk_size` or else of the board's buffer size."""
        size = chunk_size or self.identity.clip_bytes // 2
        starts = range(0, max(len(samples), 1), size)

        def run_chunk(start: int) -> RunResult:
            part = samples[start : start + size]
            flags = (start == 0) * lib.CT_RUN_START | (start == starts[-1]) * lib.CT_RUN_FINISH
            return self._run_clip(
                part.astype("<i2").tobytes(), flags | detailed * lib.CT_RUN_DETAILED, first_traced_slot
            )

        # Each chunk advances the stream, so a retry restarts from the first.
        return self._call_with_retries(lambda: [run_chunk(start) for start in starts])

    def run_network(self, block: np.ndarray, *, detailed: bool = False, first_traced_slot: int = UNTRACED) -> RunResult:
        flags = lib.CT_RUN_NETWORK_ONLY | detailed * lib.CT_RUN_DETAILED
        return self._call_with_retries(partial(self._run_clip, block.tobytes(), flags, first_traced_slot))

    def send_request(self, kind: int, payload: Callable[[], bytes]) -> bytes:
        """Send an idempotent request and return the reply's payload. `payload` is called for each attempt."""
        return self._call_with_retries(lambda: self._exchange_frames(kind, payload())[-1].payload)

    def _read_identity(self) -> Identity:
        payload = self._exchange_frames(lib.CT_MSG_IDENTIFY, b"")[-1].payload
        record = ffi.from_buffer("ct_identify_reply *", payload)
        board, runtime, compiler = (
            payload[ffi.sizeof("ct_identify_reply") :].decode("ascii", errors="replace").splitlines()
        )
        numbers = record.ticks_per_second, record.setup_ticks, record.ram_bytes, record.clip_bytes
        return Identity(board, runtime, compiler, bytes(record.digest), *numbers)

    def _run_clip(self, data: bytes, flags: int, first_traced_slot: int) -> RunResult:
        for offset in range(0, len(data), lib.CT_MAX_LOAD_BYTES):
            payload = struct.pack("<I", offset) + data[offset : offset + lib.CT_MAX_LOAD_BYTES]
            self._call_with_retries(partial(self._exchange_frames, lib.CT_MSG_LOAD, payload))
        request = ffi.new("ct_run_request *", [len(data), flags, first_traced_slot])
        *traces, reply = self._exchange_frames(lib.CT_MSG_RUN, bytes(ffi.buffer(request)))
        numbers = np.frombuffer(reply.payload, "<u4").astype(np.int64)
        if numbers[0] != len(traces):
            raise _RetryableError
        return RunResult(
            numbers[1:], [(int.from_bytes(trace.payload[:4], "little"), trace.payload[4:]) for trace in traces]
        )

    def _exchange_frames(self, kind: int, payload: bytes) -> list[Frame]:
        """Send one request, and return its trace frames followed by its reply."""
        sequence, replies = next(self._sequences), []
        self._transport.write(Frame(kind, sequence, payload).to_bytes())
        deadline = time.monotonic() + self._timeout_s
        for frame in self._receive_frames():
            if frame.sequence == sequence and frame.kind & lib.CT_MSG_REPLY_FLAG and frame.kind != _NOTIFICATION:
                _check_accepted(frame)
                replies.append(frame)
                deadline = time.monotonic() + self._timeout_s
                if frame.kind == kind | lib.CT_MSG_REPLY_FLAG:
                    return replies
            elif time.monotonic() > deadline:
                break

        raise _RetryableError

    def _receive_frames(self) -> Iterator[Frame]:
        """Yield frames until a read times out, or too many unframed bytes arrive in a row."""
        unframed_bytes = 0
        while unframed_bytes < _MAX_UNFRAMED_BYTES and (data := self._transport.read()):
            frames = self._decoder.decode_frames(data)
            self.notifications += [frame.payload for frame in frames if frame.kind == _NOTIFICATION]
            unframed_bytes = 0 if frames else unframed_bytes + len(data)
            if _PANIC_END.search(self._decoder.unframed_text):
                self._check_for_panic()
            yield from frames
        self._check_for_panic()

    def _check_for_panic(self) -> None:
        if panic := _PANIC.search(self._decoder.unframed_text):
            report = _PANIC_END.split(self._decoder.unframed_text[panic.start() :])[0]
            lines = ("".join(filter(str.isprintable, line)) for line in report.strip().splitlines())
            raise BoardPanicError("The board panicked:\n" + "\n".join(lines))

    def _call_with_retries[Result](self, attempt: Callable[[], Result]) -> Result:
        for _ in range(_MAX_ATTEMPTS):
            with suppress(_RetryableError):
                return attempt()
        raise ToolchainError(
            f"No valid reply from the board after {_MAX_ATTEMPTS} attempts. Check its power and cable, and that it has "
            f"Calltrap's firmware (`toolchain build-and-flash`). It last sent: {self._decoder.unframed_text[-200:]!r}"
        )


def _check_accepted(frame: Frame) -> None:
    if frame.version != lib.CT_PROTOCOL_VERSION:
        raise ToolchainError(
            f"The board uses protocol version {frame.version}, not {lib.CT_PROTOCOL_VERSION}. {_REFLASH_HINT}"
        )
    if frame.kind == lib.CT_MSG_ERROR | lib.CT_MSG_REPLY_FLAG:
        reason = int.from_bytes(frame.payload, "little")
        if reason == lib.CT_ERR_INVALID_STATE:
            raise _RetryableError
        if reason == lib.CT_ERR_NO_NETWORK:
            raise ToolchainError("The board's runtime could not initialize the network. Its boot log has the cause.")
        if reason == lib.CT_ERR_FLASH_WRITE:
            raise ToolchainError("The board could not write the settings to flash, so it keeps its old ones.")
        raise ToolchainError(f"The board refused a request. {_REFLASH_HINT}")
