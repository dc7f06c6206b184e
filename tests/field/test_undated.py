"""The schedule and clips of a board that has lost its date."""

from datetime import timedelta

import numpy as np
import pytest

from tests.field.harness import LOW_SAMPLE_RATE, START_TIME, create_low_rate_model, generate_calls, generate_quiet_noise
from toolchain.field.summary import summarize_log
from toolchain.native import lib


def sum_listening_s(board):
    return sum(run.duration_s for run in board.read_timeline().runs)


@pytest.mark.parametrize(
    ("schedule", "duty", "expected_s"),
    [
        ("03:00-09:00", "off", 6 * 3600),
        ("12:00-12:07", "off", 420),
        ("23:00-01:00,00:30-02:00", "off", 3 * 3600),
        ("12:00-13:00", "1m/9m", 360),
        ("23:50-00:15,04:00-04:10", "4m/6m", 960),
        ("05:00-06:00,05:02-05:30", "4m/6m", 6 * 240 + 3 * 120),
        ("always", "1m/9m", 8640),
    ],
)
def test_undated_board_keeps_daily_listening_time(board_factory, schedule, duty, expected_s):
    board = board_factory(create_low_rate_model()).power_on(schedule=schedule, duty=duty)
    board.power_on(time=None).play_audio(generate_quiet_noise(3600, LOW_SAMPLE_RATE), repeat_count=24)
    board.stop_run()
    assert sum_listening_s(board) == pytest.approx(expected_s, rel=0.02)
    assert sum(health.slept_ms for health in board.get_health_records()) / 1000 == pytest.approx(
        86400 - expected_s, rel=0.01
    )


@pytest.mark.parametrize("settings", [{"schedule": "03:00-09:00"}, {"duty": "10m/30m"}])
def test_repeated_power_cuts_keep_listening_fraction(board_factory, settings):
    board = board_factory(create_low_rate_model()).power_on(**settings)
    for _ in range(24):
        board.power_on(time=None).play_audio(generate_quiet_noise(300, LOW_SAMPLE_RATE))
        board.stop_run()
    assert sum_listening_s(board) / (24 * 300) == pytest.approx(0.25, abs=0.03)


@pytest.mark.parametrize(("schedule", "expected_clips"), [("00:00-23:00", 0), ("always", 2)])
def test_undated_board_saves_clips_only_without_windows(board, schedule, expected_clips):
    board.power_on(schedule=schedule)
    board.power_on(time=None).play_audio(generate_calls(2)[: -board.sample_rate * 3 // 2])
    board.set_clock(START_TIME)  # inside the window; ends the undated run, and with it the second event
    board.stop_run()
    timeline = board.read_timeline()
    assert sum(len(run.events) for run in timeline.runs) == 2
    assert len(list(board.card_directory.rglob("*.wav"))) == expected_clips
    warnings = " ".join(summarize_log(timeline, board.read_log()).warnings)
    assert ("did not follow the daily windows" in warnings) == (schedule != "always")
    assert "were not saved" not in warnings


@pytest.mark.parametrize(("start_hours", "expected_clips"), [(0, 0), (1.5, 1)])
def test_listening_on_request_saves_clips_only_inside_windows(board, start_hours, expected_clips):
    board.power_on(time=START_TIME + timedelta(hours=start_hours), schedule="05:00-06:00")
    for chunk in np.split(generate_calls(1), 3):
        board.client.get_status(lib.CT_STATUS_LISTEN)
        board.play_audio(chunk)
    board.stop_run()
    [run] = board.read_timeline().runs
    assert (len(run.events), len(run.clips)) == (1, expected_clips)
