"""Weeks of simulated listening."""

from datetime import timedelta
from pathlib import Path

import numpy as np
import pytest

from tests.field.harness import IS_FULL_SIZE, LOW_SAMPLE_RATE, START_TIME, create_low_rate_model, generate_quiet_noise
from tests.support.models import generate_tone
from toolchain import Detector

# 50 days exceed 2^32 milliseconds. At full size they exceed 2^32 samples too.
DAYS, SAMPLE_RATE = 50, 1024 if IS_FULL_SIZE else LOW_SAMPLE_RATE
MODEL = create_low_rate_model(SAMPLE_RATE)
# About an hour, in whole blocks, with one event.
SEGMENT = np.concatenate(
    [generate_quiet_noise(1024, SAMPLE_RATE), generate_tone(0.2), generate_quiet_noise(4096, SAMPLE_RATE)]
)
SEGMENT = SEGMENT[: 4096 * SAMPLE_RATE]


def read_anonymous_memory_kb(board):
    status = Path(f"/proc/{board.transport.process.pid}/smaps_rollup").read_text()
    return int(status.partition("Anonymous:")[2].split()[0])


@pytest.mark.skipif(not Path("/proc/self/smaps_rollup").exists(), reason="reads memory from Linux's /proc")
def test_fifty_day_run_keeps_memory_constant_and_times_exact(board_factory):
    board, repeats, memory_kb = board_factory(MODEL).power_on(), 106, []
    board.play_audio(SEGMENT)
    for _ in range(10):
        board.set_conditions(repeat=repeats)
        board.client.get_status()
        memory_kb.append(read_anonymous_memory_kb(board))
    status = board.stop_run()
    count, period_s = 1 + 10 * repeats, len(SEGMENT) / SAMPLE_RATE
    assert count * period_s > DAYS * 86400 > 2**32 / 1000
    assert not IS_FULL_SIZE or count * len(SEGMENT) > 2**32
    assert max(memory_kb) - memory_kb[1] <= 8
    assert status.time == START_TIME + timedelta(seconds=count * period_s)

    [run], [first] = board.read_timeline().runs, Detector(MODEL).detect(SEGMENT)
    assert (run.start_time, run.sample_count, len(run.clips), run.boot.missing_record_count) == (
        START_TIME,
        count * len(SEGMENT),
        count,
        0,
    )
    expected = [(first.start_s + n * period_s, first.end_s + n * period_s, first.score) for n in range(count)]
    assert [(event.start_s, event.end_s, event.score) for event in run.events] == expected
    assert sum(health.levels.sample_count for health in board.get_health_records()) == run.sample_count
    assert len(board.get_health_records()) == count * period_s // 600 + 1
