"""Data retention when the SD card, the flash or the power fails."""

import random
from datetime import timedelta

import numpy as np
import pytest
import soundfile

from tests.field.harness import (
    START_TIME,
    create_whale_like_model,
    generate_calls,
    generate_quiet_noise,
    get_record_keys,
)
from tests.support.models import SAMPLE_RATE, create_tone_model
from toolchain import Detector
from toolchain.device.session import BoardPanicError
from toolchain.device.target import Target
from toolchain.field.faults import list_fault_names
from toolchain.field.log_reader import Log
from toolchain.field.settings import format_settings
from toolchain.field.summary import summarize_log
from toolchain.field.timeline import build_timeline
from toolchain.native import lib
from toolchain.reports.field import render_field_report

NOISE = np.random.default_rng(1).integers(-9000, 9000, 60_000, np.int16)


def detect_calls(count):
    return Detector(create_tone_model()).detect(generate_calls(count))


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def test_two_second_card_stall_loses_no_data(board):
    board.power_on()
    for _ in range(3):
        board.set_conditions(stall=2000)
        board.play_audio(generate_calls(2))
    assert list_fault_names(board.client.get_status().health.faults) == ["slow card"]
    board.stop_run()
    [run] = board.read_timeline().runs
    assert (run.events, run.duration_s, len(run.clips)) == (detect_calls(6), 18, 6)
    [health] = board.get_health_records()
    assert (health.lost_samples, health.clips_missed, health.slowest_write_ms // 100) == (0, 0, 20)


def test_one_minute_card_stall_drops_only_oldest_clips(board):
    board.power_on().set_conditions(stall=60_000)
    board.play_audio(generate_calls(22))
    board.stop_run()
    [run] = board.read_timeline().runs
    assert run.events == detect_calls(22)
    assert list(run.clips) == run.events[board.get_health_records()[0].clips_missed :] != run.events
    for event, path in run.clips.items():
        start, end = round((event.start_s - 1) * SAMPLE_RATE), round((event.end_s + 1) * SAMPLE_RATE)
        assert np.array_equal(soundfile.read(path, dtype="int16")[0], generate_calls(22)[start:end])


def test_full_card_stops_clips_then_leaves_records_in_flash(board):
    board.power_on().set_conditions(space=32 * 2**20 + 100_000)
    assert list_fault_names(board.play_audio(generate_calls(5)).health.faults) == ["full card"]
    [run] = board.read_timeline().runs
    assert (run.events, list(run.clips)) == (detect_calls(5), detect_calls(5)[:2])
    board.set_conditions(space=1000)
    board.play_audio(generate_calls(1), repeat_count=125)
    board.stop_run()
    assert 100 < len(board.read_timeline().runs[0].events) < 128  # the remaining sectors of the open log file
    assert board.read_timeline(from_flash=True).runs[0].events == detect_calls(130)
    assert board.get_health_records()[-1].clips_missed >= 110


def test_reinserted_card_receives_every_event(board):
    board.power_on().play_audio(generate_calls(2))
    board.set_conditions(card=0)
    before = read_files(board.card_directory)
    assert list_fault_names(board.play_audio(generate_calls(15)).health.faults) == ["missing card"]
    assert read_files(board.card_directory) == before
    board.set_conditions(card=1)
    assert board.play_audio(generate_calls(5)).health.faults == 0
    board.stop_run()
    [run] = board.read_timeline().runs
    assert run.events == detect_calls(22)
    assert list(run.clips) == run.events[:2] + run.events[2 + board.get_health_records()[0].clips_missed :]
    assert 10 < len(run.clips) < 22  # the clip buffer holds the last 33 s of audio
    assert before.items() <= read_files(board.card_directory).items()


def test_card_reinserted_between_writes_sets_no_fault(board):
    board.power_on().play_audio(generate_quiet_noise(1))
    board.set_conditions(card=0)
    board.set_conditions(card=1)
    board.client.get_status(lib.CT_STATUS_TEST)
    assert board.play_audio(generate_quiet_noise(1)).health.faults == 0
    assert get_record_keys(board.read_log()) == board.get_saved_keys()


def test_stalled_mount_sets_slow_card_fault(board):
    board.power_on(boot_condition=("card", 0)).set_conditions(card=1, stall=10**6)
    board.client.get_status(lib.CT_STATUS_TEST)
    assert "slow card" in list_fault_names(board.play_audio(generate_quiet_noise(4)).health.faults)


def test_new_card_receives_only_uncopied_records(board, tmp_path):
    board.power_on().play_audio(generate_calls(2))
    board.power_off()
    first = get_record_keys(board.read_log())
    board.card_directory = tmp_path / "second"
    board.card_directory.mkdir()
    (board.card_directory / "notes.txt").write_text("site 4")
    board.power_on().play_audio(generate_calls(1))
    assert get_record_keys(board.read_log()) == board.get_saved_keys() - first
    assert (board.card_directory / "notes.txt").read_text() == "site 4"


def test_unusable_card_sets_fault_and_stays_unmodified(board):
    status = board.power_on(boot_condition=("card", 2)).play_audio(generate_calls(1))
    assert (list_fault_names(status.health.faults), read_files(board.card_directory)) == (["unusable card"], {})
    assert board.read_timeline(from_card=False, from_flash=True).runs[0].events == detect_calls(1)


def test_full_flash_keeps_records_and_counts_drops_until_pulled(board_factory):
    board = board_factory(create_whale_like_model()).power_on(
        time=None, boot_condition=("card", 0), threshold="0.3", clips="off"
    )
    while not board.play_audio(NOISE, repeat_count=10).health.faults & lib.CT_FAULT_FLASH_FULL:
        pass
    saved = board.get_saved_keys()
    assert 8000 < len(saved) < len(board.get_notified_records())  # dropped records are still sent as notifications
    board.set_clock(START_TIME)  # the full flash drops this clock record
    pulled = board.read_log(from_card=False, from_flash=True)
    assert len(get_record_keys(pulled) - saved) == 1
    assert saved < get_record_keys(pulled)
    assert build_timeline(pulled).runs[0].start_time == START_TIME - timedelta(
        seconds=board.client.get_status().uptime_s
    )
    assert not board.play_audio(NOISE).health.faults & lib.CT_FAULT_FLASH_FULL
    board.stop_run()
    assert board.get_health_records()[-1].records_dropped == len(board.get_notified_records()) - len(
        board.get_saved_keys()
    )
    board.set_conditions(card=1)
    board.play_audio(generate_quiet_noise(20, 100))
    assert board.get_saved_keys() - saved < get_record_keys(board.read_log())


def test_model_change_keeps_log_and_settings_but_ignores_threshold(board, firmware_builder):
    board.power_on(boot_condition=("card", 0), gain="12", threshold="0.9").play_audio(generate_calls(1))
    board.executable, board.sample_rate = firmware_builder(create_whale_like_model(), Target("host")).elf, 100
    status = board.power_on().client.get_status()
    output = format_settings(status.settings, status.model_id)
    assert (output["gain"], output["threshold"], status.boot.number) == ("12", "model", 2)
    [run] = board.read_timeline().runs
    assert ([event.label for event in run.events], run.sample_rate) == (["tone"], SAMPLE_RATE)


@pytest.mark.parametrize("seed", range(20))
def test_power_cuts_lose_no_saved_record_or_setting(board_factory, seed):
    """Cut the power 50 times on one board and card, each during a write or an erase. Odd seeds disable clips."""
    board, rng = board_factory(create_whale_like_model()), random.Random(seed)
    board.power_on(pre_roll="0", clips=["on", "off"][seed % 2])
    allowed_values, boots, previous_files = {"0"}, [], {}
    for cut in range(50):
        with pytest.raises(BoardPanicError, match="status 3"):  # noqa: PT012
            board.power_on(boot_condition=("cut", rng.randint(1, rng.choice([8, 60, 300]))))
            status = board.client.get_status()
            boots.append(status.boot.number)
            stored = format_settings(status.settings, status.model_id)["pre_roll"]
            assert stored in allowed_values
            allowed_values = {stored, requested := f"{cut / 100:g}"}
            board.client.change_settings({"pre_roll": requested})
            allowed_values = {requested}
            while True:
                board.play_audio(np.roll(NOISE, cut)[:3000])
        new_files = {
            path: path.read_bytes() for path in board.card_directory.rglob("*.ctl") if path not in previous_files
        }
        previous_files |= new_files
        log = Log()
        for directory in {path.parent for path in new_files}:
            log.add_card(directory)
        assert log.errors == []
    board.power_on().stop_run()
    log = board.read_log()
    assert len(board.get_saved_keys()) > 300
    assert board.get_saved_keys() <= get_record_keys(log)
    assert boots == sorted(set(boots))
    assert all(path.read_bytes() == data for path, data in previous_files.items())
    assert log.torn_file_count > 0
    timeline = build_timeline(log)
    assert "restart (power-on)" in render_field_report(timeline, summarize_log(timeline, log))
