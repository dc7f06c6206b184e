"""The protocol over a faulty line, with the real application at the other end."""

import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.models import create_random_model
from toolchain.device.build.firmware import build_firmware
from toolchain.device.framing import Frame, FrameDecoder
from toolchain.device.session import BoardPanicError, Session
from toolchain.device.simulated import SimulatorTransport
from toolchain.device.target import Target
from toolchain.device.transports import open_host_transport
from toolchain.errors import ToolchainError
from toolchain.model.spec import Grid
from toolchain.native import lib

MODEL = create_random_model(Grid(block=40, step=8, stride=8))
AUDIO = np.random.default_rng(0).integers(-9000, 9000, 6000, np.int16)
BOOT_LOG = b"ESP-ROM:esp32s3-20210327\r\nrst:0x1 (POWERON),boot:0x8 (SPI_FAST_FLASH_BOOT)\r\n\xc0\xff\xdb\x00"
PANIC = (
    b"Guru Meditation Error: Core  1 panic'ed (LoadProhibited). Exception was unhandled.\r\n"
    b"Backtrace: 0x42001234:0x3fc99999\r\n\r\nRebooting...\r\n"
)


@pytest.fixture(scope="module")
def elf(tmp_path_factory):
    with build_firmware(MODEL, Target("sim"), tmp_path_factory.mktemp("sim")) as firmware:
        return firmware.elf


@pytest.fixture(scope="module")
def sanitized_board(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CALLTRAP_SANITIZE", "ON")
        with build_firmware(MODEL, Target("host"), tmp_path_factory.mktemp("host")) as firmware:
            program = firmware.elf
    with open_host_transport(program) as line:
        yield line


class FaultyTransport:
    """Applies `fault` to one message, counted over both directions."""

    def __init__(self, elf, at, fault):
        self.elf, self.board, self.left, self.fault = elf, SimulatorTransport(elf), at, fault

    def apply_fault(self, data):
        self.left -= 1
        return self.fault(self, data) if self.left == -1 else data

    def write(self, data):
        data = self.apply_fault(data)
        self.board.write(data)

    def read(self):
        return self.apply_fault(self.board.read())


class ReplayTransport:
    def __init__(self, chunks):
        self.chunks = iter(chunks)

    def write(self, data):
        pass

    def read(self):
        return next(self.chunks, b"")


def flip_bit(_, data):
    middle = len(data) // 2
    return data[:middle] + bytes([data[middle] ^ 4]) + data[middle + 1 :]


def simulate_restart(line, data):
    line.board = SimulatorTransport(line.elf)
    return data


def collect_traces(line):
    return [run.traces for run in Session(line).run_audio(AUDIO, first_traced_slot=lib.CT_STAGE_NORMALISE)]


@pytest.mark.parametrize(
    "fault", [flip_bit, simulate_restart, lambda _, data: data[:-3], lambda _, data: BOOT_LOG + data]
)
def test_single_transport_fault_does_not_change_result(elf, fault):
    expected = collect_traces(SimulatorTransport(elf))
    assert any(expected)
    for at in range(0, 21, 3):
        assert collect_traces(FaultyTransport(elf, at, fault)) == expected


@pytest.mark.parametrize("chunks", [[BOOT_LOG, PANIC, BOOT_LOG], [PANIC[:9], PANIC[9:-14]]])
def test_panic_raises_board_panic_error(chunks):
    with pytest.raises(BoardPanicError, match=r"(?s)panicked.*LoadProhibited.*Backtrace: 0x42001234"):
        Session(ReplayTransport(chunks))


def test_session_times_out_on_unframed_output():
    with pytest.raises(ToolchainError, match=r"No valid reply.*temperature"):
        Session(ReplayTransport(iter(lambda: b"temperature 21.5\n" * 100, None)))


def test_protocol_version_mismatch_is_rejected(elf):
    board = SimulatorTransport(elf)
    board.write(Frame(lib.CT_MSG_IDENTIFY, 7, b"", version=2).to_bytes())
    assert FrameDecoder().decode_frames(board.read()) == [
        Frame(0x85, 7, struct.pack("<I", lib.CT_ERR_UNSUPPORTED_VERSION))
    ]
    with pytest.raises(ToolchainError, match="protocol version 2"):
        Session(ReplayTransport([Frame(0x85, 0, bytes(4), version=2).to_bytes()]))


@given(st.binary(max_size=300), st.binary(max_size=300), st.integers(0, 700))
def test_frame_is_decoded_after_unframed_bytes(noise, payload, cut):
    frame, decoder = Frame(0xC0, 0xDBC0, payload), FrameDecoder()
    wire = noise + frame.to_bytes()
    assert (decoder.decode_frames(wire[:cut]) + decoder.decode_frames(wire[cut:]))[-1] == frame


words = st.sampled_from([0, 1, 2, 3, 4, 8, 15, 2048, 5119, 5120, 2**31, 2**32 - 1]).map(struct.Struct("<I").pack)
payloads = st.lists(words, max_size=4).map(b"".join) | st.binary(max_size=20) | st.just(bytes(3000))


@given(st.lists(st.tuples(st.integers(0, 13), payloads), max_size=12))
def test_board_rejects_invalid_requests_and_continues(sanitized_board, requests):
    for kind, payload in requests:
        sanitized_board.write(Frame(kind, 999, payload).to_bytes())
    assert Session(sanitized_board).identity.digest == MODEL.digest
