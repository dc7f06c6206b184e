"""The commands listen, self-test, settings and pull."""

import csv
import io
import json
import subprocess
import sys
from contextlib import nullcontext
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import pytest
import soundfile
from click.testing import CliRunner

from tests.field.harness import create_whale_like_model, generate_calls, generate_quiet_noise
from tests.support.models import SAMPLE_RATE, create_tone_model
from toolchain.atomic_write import lock_output
from toolchain.audio.decoder import open_decoder
from toolchain.audio.timestamps import read_start_time
from toolchain.cli import main
from toolchain.device import connection
from toolchain.device.framing import Frame
from toolchain.device.session import Session
from toolchain.errors import ToolchainError
from toolchain.field.console import LiveView
from toolchain.field.tracker import ListenTracker
from toolchain.model.storage import save_model
from toolchain.native import lib

RECORDING_NAME = "20260501_040000Z.wav"


@pytest.fixture
def cli(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_model(create_tone_model(), tmp_path / "tones", extra_files={})
    soundfile.write(RECORDING_NAME, generate_calls(3), SAMPLE_RATE)
    return lambda line: CliRunner().invoke(main, line.split(), catch_exceptions=False)


@pytest.fixture
def serial_board(board, monkeypatch):
    """A host board that is reached through any --port."""
    board.power_on(time=None, boot_condition=("card", 0)).play_audio(generate_calls(2))
    monkeypatch.setattr(connection, "open_serial_transport", lambda _: nullcontext(board.transport))
    return board


def read_rows(name):
    with Path(name).open(newline="") as file:
        return list(csv.DictReader(file))


def read_event_rows(name):
    return [row | {"file": ""} for row in read_rows(name)]


def assert_listen_matches_detect(cli, model, board_name):
    assert cli(f"listen {model} --board {board_name} --mic {RECORDING_NAME} --card card").exit_code == 0
    assert cli("pull card --out pulled.csv").exit_code == 0
    assert cli(f"detect {model} {RECORDING_NAME} --out detected.csv").exit_code == 0
    assert read_event_rows("pulled.csv") == read_event_rows("detected.csv")
    return len(read_event_rows("pulled.csv"))


@pytest.mark.parametrize("board_name", ["host", "sim"])
def test_listen_and_pull_match_detect_table(cli, board_name):
    assert assert_listen_matches_detect(cli, "tones", board_name) == 3
    assert read_rows("pulled.csv")[0]["start_time"].startswith("2026-05-01T04:00:00.")
    assert Path("pulled.html").read_text().count("<audio") == 3


@pytest.mark.parametrize(("board_name", "seconds"), [("host", 3600), ("sim", 60)])
def test_listen_and_pull_match_detect_on_real_audio(cli, shared_data, board_name, seconds):
    clips = np.random.default_rng(0).permutation(sorted((shared_data / "yellowhammer").rglob("*.flac")))
    samples = np.concatenate([soundfile.read(clip, dtype="int16")[0] for clip in clips[: seconds // 2 + 10]])
    soundfile.write(RECORDING_NAME, samples[: seconds * SAMPLE_RATE], SAMPLE_RATE)
    assert len(samples) >= seconds * SAMPLE_RATE
    assert assert_listen_matches_detect(cli, "yellowhammer", board_name) > seconds / 20


def test_clips_table_maps_each_event_to_its_clip(cli):
    cli(f"listen tones --board host --mic {RECORDING_NAME} --card card --pre-roll 0")
    cli("pull card --out e.csv --clips c.csv")
    for event, clip in zip(read_rows("e.csv"), read_rows("c.csv"), strict=True):
        with open_decoder(Path(clip.pop("clip"))) as source:
            assert read_start_time(source) == datetime.fromisoformat(event["start_time"])
        assert clip.items() <= event.items()
    assert len(read_rows("c.csv")) == 3


def test_listen_prints_only_events_and_appends_to_card(cli):
    output = cli(f"listen tones --board host --mic {RECORDING_NAME} --card card --seconds 6")
    assert (output.stdout.count("tone 1.000 (run 1"), len(output.stdout.splitlines()), output.stderr) == (2, 3, "")
    again = json.loads(cli(f"listen tones --board host --mic {RECORDING_NAME} --card card --clips off --json").stdout)
    assert (again["seconds"], len(again["events"]), again["faults"]) == (9, 3, [])
    pulled = json.loads(cli("pull card --out e.txt --format raven --runs r.csv --health h.csv --json").stdout)
    assert [pulled[name] for name in ("events", "runs", "seconds_listened", "clips")] == [5, 2, 15, 2]
    assert (len({row["file"] for row in read_rows("r.csv")}), len(read_rows("h.csv"))) == (2, 2)
    assert len(Path("e.txt").read_text().splitlines()) == 6


@pytest.mark.parametrize(
    ("samples", "card", "faults"),
    [
        (generate_quiet_noise(5), "--card card", []),
        (np.zeros(5 * SAMPLE_RATE, np.int16), "", ["dead microphone", "missing card"]),
    ],
)
def test_self_test_reports_faults_and_exit_code(cli, samples, card, faults):
    soundfile.write("room.wav", samples, SAMPLE_RATE)
    result = cli(f"self-test tones --board host --mic room.wav {card} --json")
    assert (result.exit_code, json.loads(result.stdout)["faults"]) == (bool(faults), faults)


def test_meter_shows_level_and_scores_on_a_terminal(board):
    terminal = io.StringIO()
    terminal.isatty = lambda: True
    view, tracker = LiveView(create_tone_model(), event_file=terminal, meter_file=terminal), ListenTracker()
    board.power_on()
    for _ in range(3):
        view.show_update(tracker.add_status(board.play_audio(generate_quiet_noise(2)), []))
    assert (terminal.getvalue().count("dBFS  tone "), "\n" in terminal.getvalue()) == (3, False)


def test_self_test_passes_brief_silence_and_times_a_dead_microphone(cli):
    soundfile.write(
        "pause.wav", np.concatenate([np.zeros(10 * SAMPLE_RATE, np.int16), generate_quiet_noise(2)]), SAMPLE_RATE
    )
    assert cli("self-test tones --board host --mic pause.wav --card card").exit_code == 0
    soundfile.write("dead.wav", np.zeros(5 * SAMPLE_RATE, np.int16), SAMPLE_RATE)
    result = cli("self-test tones --board host --mic dead.wav --card card")
    assert (result.exit_code, "Dead microphone for 30 s." in result.stdout) == (1, True)


@pytest.mark.parametrize(("silence_s", "expected_s"), [(5, 0), (45, 45)])
def test_listen_and_pull_report_duration_of_dead_microphone(cli, silence_s, expected_s):
    soundfile.write(
        RECORDING_NAME, np.concatenate([np.zeros(silence_s * SAMPLE_RATE, np.int16), generate_calls(1)]), SAMPLE_RATE
    )
    listened = cli(f"listen tones --board host --mic {RECORDING_NAME} --card card")
    pulled = cli("pull card --out e.csv")
    assert listened.stderr == (f"Earlier: dead microphone for {expected_s} s.\n" if expected_s else "")
    assert pulled.stderr == (f"Dead microphone for {expected_s} s: in 1 of 1 health record(s).\n" if expected_s else "")


@pytest.mark.parametrize("first_channel", [np.zeros(9 * SAMPLE_RATE, np.int16), generate_quiet_noise(9) // 10 + 500])
def test_mic_defaults_to_first_channel_that_is_not_silent(cli, first_channel):
    soundfile.write("stereo.wav", np.stack([first_channel, generate_calls(3)], axis=1), SAMPLE_RATE)
    result = cli("listen tones --board host --mic stereo.wav --json")
    assert (len(json.loads(result.stdout)["events"]), "Using channel 2" in result.stderr) == (3, True)
    assert json.loads(cli("listen tones --board host --mic stereo.wav --channel 1 --json").stdout)["events"] == []


@pytest.mark.parametrize("command", ["settings tones", f"self-test tones --mic {RECORDING_NAME}"])
def test_undated_behavior_is_stated_when_windows_are_set(cli, command):
    assert "saves no clips" not in cli(f"{command} --board host --flash flash").stdout
    cli("settings tones --board host --flash flash --schedule 05:00-06:00")
    assert "saves no clips" in cli(f"{command} --board host --flash flash").stdout


@pytest.mark.parametrize("existing", ["e.csv", "e.html", "r.csv", "h.csv", "c.csv"])
def test_pull_refuses_existing_output_without_replace(cli, board, tmp_path, existing):
    board.power_on().play_audio(generate_calls(1))
    Path(existing).write_text("mine")
    before = set(tmp_path.iterdir())
    command = f"pull {board.card_directory} --out e.csv --runs r.csv --health h.csv --clips c.csv"
    result = cli(command)
    assert (result.exit_code, f"{existing} already exists" in result.stderr) == (2, True)
    assert (Path(existing).read_text(), set(tmp_path.iterdir())) == ("mine", before)
    assert cli(f"{command} --replace").exit_code == 0
    assert Path(existing).read_text() != "mine"


def test_pull_keeps_edited_audacity_labels(cli, board):
    board.power_on().play_audio(generate_calls(1))
    assert cli(f"pull {board.card_directory} --format audacity --out labels").exit_code == 0
    [table] = Path("labels").iterdir()
    table.write_text("edited")
    board.power_on().play_audio(generate_calls(1))
    command = f"pull {board.card_directory} --format audacity --out labels --html second.html"
    assert cli(command).exit_code == 2
    assert [path.read_text() for path in Path("labels").iterdir()] == ["edited"]
    assert cli(f"{command} --replace").exit_code == 0
    assert [path.read_text().count("tone") for path in Path("labels").iterdir()] == [1, 1]


def test_pull_refuses_existing_or_locked_output_before_contacting_board(cli, serial_board):
    Path("r.csv").write_text("mine")
    assert "already exists" in cli("pull --port usb --out e.csv --runs r.csv").stderr
    with lock_output(Path("e.csv")):
        assert "Another run" in cli("pull --port usb --out e.csv").stderr
    assert serial_board.client.get_status().time is None


def test_flash_option_refuses_unrelated_file_of_flash_size(cli):
    Path("data.bin").write_bytes(contents := bytes(2**20 + 16))
    assert cli("settings tones --board host --flash data.bin").exit_code == 2
    assert Path("data.bin").read_bytes() == contents


def test_self_test_fails_on_lost_samples(cli, serial_board, monkeypatch):
    def play_to_blocked_board(*_, **__):
        serial_board.set_conditions(freeze=1500)
        yield serial_board.play_audio(generate_quiet_noise(4))

    serial_board.set_conditions(card=1)
    monkeypatch.setattr("toolchain.field.monitor._PhysicalBoardMonitor.poll_status", play_to_blocked_board)
    result = cli("self-test --port usb")
    assert (result.exit_code, "samples were lost" in result.stdout, "Missing" in result.stdout) == (1, True, False)


def test_settings_persist_and_invalid_value_changes_nothing(cli):
    command = "settings tones --board host --flash flash --json"
    assert cli(f"{command} --gain 12 --schedule 05:00-06:00").exit_code == 0
    assert cli(f"{command} --gain 15 --duty 3").exit_code == 2
    output = json.loads(cli(command).stdout)
    assert (output["gain"], output["schedule"], output["duty"]) == ("12", "05:00-06:00", "off")
    result = cli(f"listen tones --board host --flash flash --mic {RECORDING_NAME} --json")
    assert json.loads(result.stdout)["events"] == []  # 04:00 is outside the window


def test_listen_rejects_unsupported_sample_rate(cli, tmp_path):
    save_model(create_whale_like_model(), tmp_path / "fin-whales", extra_files={})
    result = cli("listen fin-whales")
    assert (result.exit_code, "fin-whales cannot listen on a Korvo-2: its sample rate is 100 Hz" in result.stderr) == (
        2,
        True,
    )


def test_pull_from_port_sets_clock_and_backdates_events(cli, serial_board):
    assert cli("pull --port usb --out board.csv").exit_code == 0
    first, _ = read_rows("board.csv")
    start_time = datetime.fromisoformat(first["start_time"]) - timedelta(seconds=float(first["start_s"]))
    assert 6 <= (datetime.now(UTC) - start_time).total_seconds() < 120
    assert "--gain         9" in cli("settings --port usb --gain 9").stdout


def test_listen_on_port_requires_matching_model(cli, serial_board):
    output = cli("listen tones --port usb --seconds 0.3")
    assert (output.exit_code, "Missing card" in output.stderr) == (0, True)
    assert "holds another model" in cli("listen yellowhammer --port usb").stderr


def test_pull_runs_without_extras_and_leaves_undated_times_empty(cli, board, monkeypatch, pytestconfig):
    board.power_on(time=None).play_audio(generate_calls(1))
    monkeypatch.setenv("PYTHONPATH", str(pytestconfig.rootpath))
    program = "import sys; sys.modules.update(numba=None, serial=None); from toolchain.cli import main; main()"
    result = subprocess.run(
        [sys.executable, "-c", program, "pull", board.card_directory, "--out", "e.csv"], capture_output=True
    )
    assert (result.returncode, b"1 event(s) are undated" in result.stderr) == (0, True)
    assert [row["start_time"] for row in read_rows("e.csv")] == [""]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("pull tones --out e.csv", "Found no readable"),
        ("pull tones --out e.html", "would replace"),
        ("pull --out e.csv", "Name a card"),
        ("pull --port usb --out tones/model.json", "has since erased"),
        ("listen tones --board host", "pass --mic"),
        (f"listen tones --mic {RECORDING_NAME}", "add --board host"),
        ("listen tones --gain 3", "toolchain settings"),
        (f"listen tones --board host --mic {RECORDING_NAME} --card card --gain 4", "--gain must be"),
        ("listen tones --board host --mic tones/model.json", "model.json"),
        ("settings tones --board host --flash tones/model.json", "not a host board's flash"),
    ],
)
def test_invalid_arguments_exit_2_and_leave_files_unchanged(cli, tmp_path, line, message):
    before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    result = cli(line)
    assert (result.exit_code, message in result.stderr) == (2, True)
    assert {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()} == before


def test_session_times_out_despite_continuous_notifications():
    class NotificationOnlyTransport:
        def write(self, data):
            pass

        def read(self):
            return Frame(lib.CT_MSG_NOTIFICATION | lib.CT_MSG_REPLY_FLAG, 0, b"\x01").to_bytes()

    with pytest.raises(ToolchainError, match="No valid reply"):
        Session(NotificationOnlyTransport(), timeout_s=0.01)


def test_profile_estimates_battery_life(cli):
    profile = json.loads(cli("profile tones --board sim --battery-mah 1000 --board-ma 10 1 --json").stdout)
    listening_ma = 47.6 + (87.9 - 47.6) * profile["cycles_per_second"] / 240e6 + 10
    assert profile["battery"]["source"] == "estimate"
    assert profile["battery"]["days"]["6"] == round(1000 / (6 * listening_ma + 18 * 1.38), 1)
