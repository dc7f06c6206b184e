import fcntl
import io
import os
import signal
import subprocess
import sys
import termios
import time
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from click.testing import CliRunner

from tests.support.models import SAMPLE_RATE, create_tone_model, generate_tone
from toolchain import Detector
from toolchain.atomic_write import lock_output
from toolchain.audio import pcm_stream
from toolchain.audio.reader import AudioReader
from toolchain.cli import main
from toolchain.model.storage import save_model

QUIET = np.random.default_rng(0).integers(-50, 50, 3 * SAMPLE_RATE, np.int16)
CALL = np.concatenate([QUIET, generate_tone(0.2), QUIET])


def restore_default_sigint():
    """SIGINT is ignored if the tests run as a shell's background job."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


@pytest.fixture
def model(tmp_path):
    save_model(create_tone_model(), tmp_path / "tones", extra_files={})
    return str(tmp_path / "tones")


def test_event_is_printed_before_stream_ends(model):
    command = [sys.executable, "-m", "toolchain", "detect", model, "-", "--rate", str(SAMPLE_RATE)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as process:
        for chunk in np.array_split(CALL.view(np.uint8), 7):  # some end in the middle of a sample
            os.write(process.stdin.fileno(), chunk.tobytes())
        _, row = process.stdout.readline(), process.stdout.readline().decode().split(",")
    [event] = Detector(model).detect(CALL)
    assert (row[1], float(row[2]), float(row[3])) == (event.label, event.start_s, event.end_s)


def test_restart_appends_to_table(model, tmp_path):
    stereo = np.stack([np.zeros_like(CALL), CALL], axis=1).repeat(3, axis=0)
    line = f"detect {model} - --rate 48000 --channels 2 --channel 2 --clock --out {tmp_path}/events.csv"
    for _ in range(2):
        assert CliRunner().invoke(main, line.split(), input=stereo.tobytes()).exit_code == 0
    _, first, second = (row.split(",") for row in (tmp_path / "events.csv").read_text().splitlines())
    assert first[:5] == second[:5]
    assert float(first[2]) < 3 < float(first[3])
    assert first[5].endswith("+00:00")


@pytest.mark.parametrize(
    ("options", "message"), [("", "--rate"), ("--rate 16000", "file's header"), ("--rate 8000", "cannot hold")]
)
def test_invalid_raw_input_exits_2(model, options, message):
    result = CliRunner().invoke(main, f"detect {model} - {options}".split(), input=b"RIFF" + bytes(100))
    assert (result.exit_code, message in result.stderr) == (2, True)


@pytest.mark.parametrize(("processing_s", "expects_warning"), [(2, False), (2.2, True)])
def test_backlog_triggers_warning(monkeypatch, processing_s, expects_warning):
    clock, warnings = [0], []
    monkeypatch.setattr(time, "monotonic", lambda: clock[0])
    pipe = io.BytesIO(bytes(100 * 2**16))  # each chunk holds 2.048 s
    for _ in pcm_stream.read_pcm_stream(
        pipe, AudioReader(sample_rate=SAMPLE_RATE), sample_rate=SAMPLE_RATE, channel_count=1, on_warning=warnings.append
    ):
        clock[0] += processing_s
    assert bool(warnings) == expects_warning
    assert len(warnings) < 6


def test_partial_last_row_does_not_corrupt_next_row(model, tmp_path):
    table = tmp_path / "events.csv"
    table.write_text("file,label,start_s,end_s,score,start_time,end_time\nstdin,tone,1.5,2")
    result = CliRunner().invoke(
        main, f"detect {model} - --rate {SAMPLE_RATE} --out {table}".split(), input=CALL.tobytes()
    )
    assert table.read_text().splitlines()[1:] == ["stdin,tone,1.5,2", result.stdout.splitlines()[1]]


def test_sigint_exits_130(model, monkeypatch):
    monkeypatch.setattr(pcm_stream, "_read_frames", lambda *_: signal.default_int_handler(signal.SIGINT, None))
    assert CliRunner().invoke(main, f"detect {model} - --rate {SAMPLE_RATE}".split()).exit_code == 130


@pytest.mark.parametrize("sample_rate", [SAMPLE_RATE, 3 * SAMPLE_RATE])
@pytest.mark.parametrize(("signal_number", "exit_code"), [(signal.SIGINT, 130), (signal.SIGTERM, -signal.SIGTERM)])
def test_signal_flushes_buffered_events(model, sample_rate, signal_number, exit_code):
    command = [sys.executable, "-m", "toolchain", "detect", model, "-", "--rate", str(sample_rate)]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, preexec_fn=restore_default_sigint
    ) as process:
        process.stdin.write(np.concatenate([QUIET, generate_tone(0.2)]).repeat(sample_rate // SAMPLE_RATE).tobytes())
        process.stdin.flush()
        while process.poll() is None and any(fcntl.ioctl(process.stdin, termios.FIONREAD, bytes(4))):
            time.sleep(0.01)
        process.send_signal(signal_number)
        assert process.wait(30) == exit_code  # with the pipe still open
        [row] = process.stdout.read().decode().splitlines()[1:]
    assert float(row.split(",")[3]) == 3.2


def test_first_signal_is_deferred_and_second_sigint_is_not(tmp_path):
    (tmp_path / "samples").write_bytes(bytes(100))
    reads = []

    def read_after_signals(pipe):
        for _ in range(2):
            signal.raise_signal(signal.SIGINT)
            reads.append(pipe.read())

    original_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    with (
        (tmp_path / "samples").open("rb") as pipe,
        pytest.raises(KeyboardInterrupt),
        pcm_stream.end_pipe_on_signal(pipe),
    ):
        read_after_signals(pipe)
    assert signal.signal(signal.SIGINT, original_handler) is signal.default_int_handler
    assert reads == [b""]


def run_live(model, samples, options=""):
    return CliRunner().invoke(main, f"detect {model} - --rate {SAMPLE_RATE} {options}".split(), input=samples.tobytes())


def test_live_input_reports_each_call_once_with_its_channel(model, tmp_path):
    stereo = np.c_[
        np.r_[QUIET, QUIET, generate_tone(0.2), CALL],
        np.r_[CALL, CALL[-3200:] * 0, QUIET[:-3200], generate_tone(0.2), QUIET],
    ]
    result = run_live(model, stereo[:, ::-1], f"--channels 2 --out {tmp_path}/events.csv")
    header, *rows = (line.split(",") for line in result.stdout.splitlines())
    assert (header[-1], [round(float(row[2])) for row in rows]) == ("channel", [3, 6, 9])
    assert [row[-1] for row in rows[:2]] == ["1", "2"]
    assert (tmp_path / "events.csv").read_text() == result.stdout


def test_appending_keeps_existing_columns(model, tmp_path):
    run_live(model, CALL, f"--out {tmp_path}/events.csv")
    run_live(model, np.c_[CALL, CALL], f"--channels 2 --out {tmp_path}/events.csv")
    assert [line.count(",") for line in (tmp_path / "events.csv").read_text().splitlines()] == [6, 6, 6]


@pytest.mark.parametrize("content", [b"file,label,start_s,end_s\n", b"\xff\xfe\x00binary"])
def test_live_output_rejects_unrelated_file(model, tmp_path, content):
    (path := tmp_path / "truth.csv").write_bytes(content)
    result = run_live(model, CALL, f"--out {path}")
    assert (result.exit_code, "not a table of events" in result.stderr, path.read_bytes()) == (2, True, content)


def test_live_output_rejects_concurrent_run(model, tmp_path):
    with lock_output(tmp_path / "events.csv"):
        result = run_live(model, CALL, f"--out {tmp_path}/events.csv")
    assert (result.exit_code, "Another run" in result.stderr) == (2, True)


def test_live_clock_corrects_for_dropped_samples():
    start = datetime.now(UTC) - timedelta(seconds=1000)
    live_clock = pcm_stream.LiveClock(start)
    live_clock.observe_arrival(399, 400)
    assert live_clock.clock.get_time(398) == start + timedelta(seconds=398)
    assert (live_clock.clock.get_time(400) - start).total_seconds() == pytest.approx(1000, abs=30)
    live_clock.observe_arrival(4999, 5000)  # the samples were buffered, not dropped
    assert live_clock.clock.get_time(5000) == start + timedelta(seconds=5000)
