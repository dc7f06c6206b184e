"""Events, clips, faults and scheduling in the field application."""

from datetime import timedelta

import numpy as np
import pytest
import soundfile

from tests.field.harness import (
    START_TIME,
    create_long_block_model,
    create_whale_like_model,
    generate_calls,
    generate_quiet_noise,
)
from tests.support.models import SAMPLE_RATE, create_tone_model, generate_tone
from toolchain import Detector
from toolchain.audio.decoder import open_decoder
from toolchain.audio.riff import read_metadata_chunks
from toolchain.audio.timestamps import read_start_time
from toolchain.device.parity import check_parity
from toolchain.device.session import BoardPanicError
from toolchain.field.faults import convert_to_dbfs, list_fault_names
from toolchain.field.summary import summarize_log
from toolchain.native import lib
from toolchain.reports.field import render_field_report

NOISE = np.random.default_rng(1).integers(-9000, 9000, 60_001, np.int16)


def read_guano_text(path):
    return read_metadata_chunks(path, {b"guan"})[b"guan"].decode()


def list_stop_reasons(timeline):
    return [run.stop_reason for run in timeline.runs]


@pytest.mark.parametrize("threshold", [None, 0.0, 0.37, 0.625, 1.0])
def test_softmax_and_peak_events_match_detector_at_each_threshold(board_factory, threshold):
    board = board_factory(create_whale_like_model()).power_on(
        threshold="model" if threshold is None else str(threshold)
    )
    board.play_audio(NOISE)
    board.stop_run()
    expected = Detector(create_whale_like_model(), threshold=threshold).detect(NOISE)
    [run] = board.read_timeline().runs
    assert run.events == expected
    assert threshold == 1 or len({event.label for event in expected}) == 2


@pytest.mark.parametrize("threshold", [0.0, 0.99999, 1.0])
def test_sigmoid_events_match_detector_at_each_threshold(board, threshold):
    samples = np.concatenate([generate_calls(1), generate_calls(1) // 8, generate_quiet_noise(1)])
    board.power_on(threshold=str(threshold)).play_audio(samples)
    board.stop_run()
    assert board.read_timeline().runs[0].events == Detector(create_tone_model(), threshold=threshold).detect(samples)


def test_block_with_many_events_saves_every_clip(board_factory):
    board = board_factory(create_long_block_model()).power_on(threshold="0")
    board.play_audio(NOISE[:20_000])
    board.stop_run()
    [run] = board.read_timeline().runs
    assert len(run.clips) == len(run.events) > 20


def test_clip_contains_event_pre_roll_and_metadata(board):
    samples = np.concatenate([NOISE[:40_000] // 300, generate_calls(1), generate_tone(0.2)])
    board.power_on(time=START_TIME + timedelta(hours=20, seconds=8), pre_roll="0.5").play_audio(samples)
    board.stop_run()
    [run] = board.read_timeline().runs
    assert len(run.clips) == 2
    for event, path in run.clips.items():
        start, end = round((event.start_s - 0.5) * SAMPLE_RATE), round((event.end_s + 0.5) * SAMPLE_RATE)
        assert np.array_equal(soundfile.read(path, dtype="int16")[0], samples[start:end])  # the second ends early
        with open_decoder(path) as source:
            assert read_start_time(source) == run.get_time(start / SAMPLE_RATE)  # just into the day after a leap day
        fields = dict(line.split(": ") for line in read_guano_text(path).strip().splitlines())
        assert (fields["Species Auto ID"], fields["Calltrap|Score"]) == ("tone", f"{event.score:.6f}")
        assert fields["Calltrap|Model"] == create_tone_model().digest[:8].hex()


def test_clip_metadata_replaces_newline_in_label(board_factory):
    board = board_factory(create_whale_like_model()).power_on(time=None)
    board.play_audio(NOISE[:6000])
    board.stop_run()
    texts = [read_guano_text(path) for path in board.read_log().clips.values()]
    assert any('Species Auto ID: =bleue "é" */\n' in text for text in texts)
    assert not any("Timestamp" in text for text in texts)


def test_lost_samples_are_counted_and_restart_the_stream(board):
    board.power_on().play_audio(generate_calls(1))
    board.set_conditions(freeze=900)  # fits in the capture buffer
    board.play_audio(generate_calls(1))
    board.set_conditions(freeze=2000)
    board.play_audio(generate_calls(2))
    board.stop_run()
    first, second = board.read_timeline().runs
    assert (first.stop_reason, first.duration_s) == (lib.CT_STOP_LOST_SAMPLES, 6)
    assert first.sample_count + first.lost_sample_count + second.sample_count == 12 * SAMPLE_RATE
    assert second.start_time == START_TIME + timedelta(seconds=6 + first.lost_sample_count / SAMPLE_RATE)
    assert second.events == Detector(create_tone_model()).detect(generate_calls(2)[first.lost_sample_count :])
    assert (
        sum(health.lost_samples for health in board.get_health_records()) == first.lost_sample_count >= 2 * SAMPLE_RATE
    )


@pytest.mark.parametrize(
    ("samples", "faults"),
    [
        (generate_quiet_noise(2), []),
        (np.zeros(29 * SAMPLE_RATE, np.int16), []),
        (np.zeros(30 * SAMPLE_RATE, np.int16), ["dead microphone"]),
        (np.full(30 * SAMPLE_RATE, -32768, np.int16), ["stuck microphone"]),
        ((generate_tone(2) * 8.0).clip(-32768, 32767).astype(np.int16), ["clipping microphone"]),
    ],
)
def test_input_signal_determines_microphone_faults(board, samples, faults):
    assert list_fault_names(board.power_on().play_audio(samples).health.faults) == faults
    assert board.play_audio(generate_quiet_noise(1)).health.faults == 0
    board.stop_run()
    assert list_fault_names(board.get_health_records()[0].faults) == faults


def test_stalled_microphone_sets_fault_and_is_reopened(board):
    board.power_on().play_audio(generate_quiet_noise(1))
    board.set_conditions(microphone=0)
    assert list_fault_names(board.play_audio(generate_quiet_noise(5)).health.faults) == ["dead microphone"]
    board.set_conditions(microphone=1)
    assert board.play_audio(generate_calls(1)).health.faults == 0
    board.stop_run()
    first, second = board.read_timeline().runs
    assert (first.stop_reason, first.duration_s, first.lost_sample_count // SAMPLE_RATE) == (
        lib.CT_STOP_MICROPHONE,
        1,
        2,
    )
    assert (second.start_time, len(second.events)) == (START_TIME + timedelta(seconds=6), 1)
    assert (
        summarize_log(board.read_timeline(), board.read_log())
        .warnings[0]
        .startswith("Dead microphone for 4 s: in 1 of 1 ")
    )


def test_constant_zero_input_resets_codec_without_ending_run(board_factory):
    board = board_factory(create_whale_like_model()).power_on(threshold="1")
    board.play_audio(generate_quiet_noise(1, 100))
    board.set_conditions(microphone=2)
    assert list_fault_names(board.play_audio(generate_quiet_noise(590, 100)).health.faults) == ["dead microphone"]
    assert board.play_audio(generate_quiet_noise(20, 100)).health.faults == 0
    board.stop_run()
    assert [run.duration_s for run in board.read_timeline().runs] == [611]


@pytest.mark.parametrize(("duty", "listening_fraction"), [("off", 1), ("2m/2m", 0.5)])
def test_report_excludes_hours_with_dead_microphone(board_factory, duty, listening_fraction):
    board = board_factory(create_whale_like_model()).power_on(
        time=START_TIME + timedelta(seconds=10), threshold="1", duty=duty
    )
    for samples, periods in [
        (generate_quiet_noise(600, 100), 3),
        (np.zeros(60_000, np.int16), 18),
        (generate_quiet_noise(600, 100), 3),
    ]:
        board.play_audio(samples, repeat_count=periods)
    board.stop_run()
    timeline = board.read_timeline()
    assert sum(run.microphone_fault_s for run in timeline.runs) == pytest.approx(
        3 * 3600 * listening_fraction, abs=1200 * listening_fraction + 1
    )
    summary = summarize_log(timeline, board.read_log())
    assert summary.warnings[0].startswith(f"Dead microphone for {3 * listening_fraction:.1f} h: in ")
    # Of 24 hours, only those from 04:00 and 07:00 have a working microphone.
    assert render_field_report(timeline, summary).count('class="inactive"') == 22


def test_health_levels_exclude_dc_offset(board):
    samples = np.concatenate(
        [generate_quiet_noise(1) + 9000, generate_tone(1), np.array([32767, -32768, 5] * 20, np.int16)]
    )
    board.power_on().play_audio(samples)
    board.stop_run()
    [health] = board.get_health_records()
    energy = sum(part.var() * len(part) for part in np.split(samples, [SAMPLE_RATE, 2 * SAMPLE_RATE]))
    assert (health.levels.sample_count, health.levels.clipped_count, health.battery_mv) == (len(samples), 40, 4000)
    assert health.levels.mean_square == pytest.approx(energy / len(samples), abs=1)
    assert health.levels.min_mean_square == int(generate_quiet_noise(1).var())
    assert convert_to_dbfs(32768**2 // 2) == -3


@pytest.mark.parametrize(
    ("conditions", "samples", "led_mask", "flash_count"),
    [
        ({}, generate_quiet_noise(0.25), lib.BOARD_LED_BLUE, 1),
        ({}, np.full(SAMPLE_RATE // 4, 77, np.int16), lib.BOARD_LED_RED, 2),
        ({"card": 0}, generate_quiet_noise(0.25), lib.BOARD_LED_RED | lib.BOARD_LED_BLUE, 1),
    ],
)
def test_led_flash_count_identifies_fault(board, conditions, samples, led_mask, flash_count):
    board.power_on().set_conditions(**conditions)
    board.client.get_status(lib.CT_STATUS_TEST)
    board.play_audio(samples, repeat_count=11 + 120)
    assert [board.play_audio(samples).led_mask for _ in range(12)] == ([led_mask, 0] * flash_count + [0] * 12)[:12]


def test_leds_show_no_fault_and_no_ok_pattern_during_brief_silence(board):
    silence = np.zeros(SAMPLE_RATE // 4, np.int16)
    board.power_on().play_audio(silence, repeat_count=8)
    assert {board.play_audio(silence).led_mask for _ in range(24)} == {0}


def test_board_follows_schedule_and_duty_cycle_and_sleeps_between_runs(board_factory):
    board = board_factory(create_whale_like_model()).power_on(
        schedule="23:50-00:15,04:00-04:10", duty="4m/6m", threshold="1"
    )
    board.play_audio(generate_quiet_noise(600, 100), repeat_count=6 * 25)
    board.stop_run()
    timeline = board.read_timeline()
    starts = [f"{run.start_time:%d %H:%M}" for run in timeline.runs]
    assert starts == ["29 04:00", "29 23:50", "01 00:00", "01 00:10", "01 04:00"]
    assert all(run.start_time.second <= 1 and 239 <= run.duration_s <= 241 for run in timeline.runs)
    assert {gap.cause for gap in timeline.gaps} == {"schedule"}
    assert sum(health.slept_ms for health in board.get_health_records()) / 1000 == pytest.approx(
        25 * 3600 - 5 * 240, rel=0.005
    )
    assert len(board.get_health_records()) >= 25  # also logged during sleep, to distinguish it from a failure


def test_low_battery_stops_listening_until_recharged(board_factory):
    board = board_factory(create_whale_like_model()).power_on(threshold="1")
    for millivolts, seconds, listening in [(3300, 15, True), (3500, 20, True), (3300, 40, False), (3550, 4000, False)]:
        board.set_conditions(battery=millivolts)
        assert board.play_audio(generate_quiet_noise(seconds, 100)).is_listening == listening
    assert list_stop_reasons(board.read_timeline()) == [lib.CT_STOP_LOW_BATTERY]
    # No more writes to the card.
    assert (
        len(board.read_timeline().boots[0].select_records(lib.CT_RECORD_HEALTH)) == 1 < len(board.get_health_records())
    )
    board.set_conditions(battery=3650)
    assert board.play_audio(generate_quiet_noise(20, 100)).is_listening
    assert board.read_timeline().boots[0].missing_record_count == 0


def test_gap_cause_includes_low_battery_for_missed_windows(board_factory):
    board = board_factory(create_whale_like_model()).power_on(duty="10s/7190s", threshold="1")
    for millivolts, hours in [(4000, 1), (3300, 4), (4000, 4)]:
        board.set_conditions(battery=millivolts)
        board.play_audio(generate_quiet_noise(600, 100), repeat_count=6 * hours)
    assert [gap.cause for gap in board.read_timeline().gaps][-2:] == ["schedule, then low battery", "schedule"]


@pytest.mark.parametrize("millivolts", [3100, 2450])
def test_boot_on_low_battery_leaves_card_unmodified(board, millivolts):
    assert not board.power_on(boot_condition=("battery", millivolts)).play_audio(generate_calls(1)).is_listening
    assert list(board.card_directory.iterdir()) == []


@pytest.mark.parametrize("reset", [lib.CT_RESET_POWER_ON, lib.CT_RESET_BROWNOUT, lib.CT_RESET_OTHER])
def test_power_loss_leaves_later_records_undated(board, reset):
    board.power_on().play_audio(generate_calls(1))
    board.reset_board(reset)
    board.power_on(time=None).play_audio(generate_calls(1))
    timeline = board.read_timeline()
    assert [(run.boot.id.number, run.start_time, len(run.events)) for run in timeline.runs] == [
        (1, START_TIME, 1),
        (2, None, 1),
    ]
    assert {record.utc_us for record in timeline.boots[1].records} == {0}
    assert timeline.boots[1].records[0].body.reset_reason == reset


def test_watchdog_restarts_hung_firmware_and_keeps_date(board):
    board.power_on().play_audio(generate_calls(1))
    board.set_conditions(freeze=60_000)
    with pytest.raises(BoardPanicError, match="status 3"):
        board.play_audio(generate_quiet_noise(40))
    board.power_on(time=None).play_audio(generate_calls(1))
    timeline = board.read_timeline()
    assert (timeline.runs[1].start_time - START_TIME).total_seconds() == pytest.approx(
        3 + lib.BOARD_WATCHDOG_TIMEOUT_S, abs=0.04
    )
    assert [gap.cause for gap in timeline.gaps] == ["restart (watchdog)"]


def test_watchdog_restarts_board_when_card_hangs(board_factory):
    board = board_factory(create_whale_like_model()).power_on()
    board.set_conditions(stall=10**9)
    with pytest.raises(BoardPanicError, match="status 3"):
        board.play_audio(NOISE, repeat_count=2)
    saved = board.get_saved_keys()
    assert len(saved) > 50
    assert board.power_on(time=None).client.get_status().reset_reason == lib.CT_RESET_WATCHDOG
    assert board.read_timeline().boots[0].records[-1].sequence == max(sequence for _, sequence in saved)


def test_setting_clock_backdates_earlier_runs_and_reports_drift(board):
    board.power_on(time=None).play_audio(generate_calls(1))
    for seconds in (3, 6.5, 100):  # the second is too small a step to end a run
        board.set_clock(START_TIME + timedelta(seconds=seconds))
        board.play_audio(generate_calls(1))
    timeline = board.read_timeline()
    assert [((run.start_time - START_TIME).total_seconds(), run.is_backdated) for run in timeline.runs] == [
        (0, True),
        (3, False),
        (100, False),
    ]
    assert "90 s slow" in summarize_log(timeline, board.read_log()).warnings[1]


def test_parity_check_pauses_and_resumes_listening(board):
    board.power_on().play_audio(generate_calls(1))
    assert check_parity(board.client.session, create_tone_model(), [("noise", NOISE)]).differences == []
    board.play_audio(np.concatenate([generate_quiet_noise(10), generate_calls(1)]))
    board.stop_run()
    first, second = board.read_timeline().runs
    assert (first.stop_reason, len(first.events), second.start_time) == (
        lib.CT_STOP_HOST,
        1,
        START_TIME + timedelta(seconds=13),
    )
    assert second.events == Detector(create_tone_model()).detect(generate_calls(1))
