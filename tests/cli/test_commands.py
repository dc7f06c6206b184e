import csv
import json
import subprocess
import sys

import numpy as np
import pytest
import soundfile
from click.testing import CliRunner

from tests.support.models import SAMPLE_RATE, create_tone_model, generate_tone
from toolchain import extras
from toolchain.atomic_write import lock_output
from toolchain.cli import main
from toolchain.model.storage import save_model

INJECTION_LABEL = '=1+1 */ "<b>'


@pytest.fixture
def toolchain(tmp_path, monkeypatch):
    """Runs commands in a directory that holds a model and two recordings, one with a tone from 3 s."""
    monkeypatch.chdir(tmp_path)
    save_model(create_tone_model(), tmp_path / "tones", extra_files={})
    quiet = np.random.default_rng(0).integers(-50, 50, 3 * SAMPLE_RATE, np.int16)
    (tmp_path / "audio/site 1").mkdir(parents=True)
    soundfile.write("audio/site 1/call.wav", np.concatenate([quiet, generate_tone(0.2), quiet]), SAMPLE_RATE)
    soundfile.write("audio/quiet.flac", quiet, SAMPLE_RATE)
    return lambda line: CliRunner().invoke(main, line.split(), catch_exceptions=False)


def read_rows(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def test_classify_scores_each_file(toolchain, tmp_path):
    assert toolchain("classify tones audio --out scores.csv").exit_code == 0
    scores = {row["file"]: round(float(row["tone"])) for row in read_rows(tmp_path / "scores.csv")}
    assert scores == {"quiet.flac": 0, "site 1/call.wav": 1}


def test_detect_continues_after_unreadable_file(toolchain, tmp_path):
    (tmp_path / "audio/broken.wav").write_text("not audio")
    result = toolchain("detect tones audio --out events.csv --json")
    assert (result.exit_code, json.loads(result.stdout)["events"]) == (1, 1)
    assert "broken.wav" in result.stderr
    [event] = read_rows(tmp_path / "events.csv")
    assert list(event) == ["file", "label", "start_s", "end_s", "score", "start_time", "end_time"]
    assert float(event["start_s"]) < 3 < 3.2 < float(event["end_s"])


@pytest.mark.parametrize("arguments", ["audio/quiet.flac --out audio/quiet.flac", "tones --out tones/model.json"])
def test_failed_detect_leaves_files_unchanged(toolchain, tmp_path, arguments):
    target = tmp_path / arguments.split()[-1]
    before = target.read_bytes()
    assert toolchain(f"detect tones {arguments}").exit_code == 2
    assert target.read_bytes() == before


def test_build_and_flash_checks_parity_and_profiles(toolchain):
    result = toolchain("build-and-flash tones --board sim")
    assert result.exit_code == 0
    assert "host's bytes on all 4 clip(s)" in result.stdout
    assert "not measured on a board" in result.stdout


def test_profile_and_parity_print_documented_json_fields(toolchain, tmp_path):
    profile = json.loads(toolchain("profile tones --board sim --json --html profile.html").stdout)
    assert (profile["source"], list(profile["cycles"])) == ("simulated", ["features", "network", "total"])
    assert profile["model_bytes"] == (tmp_path / "tones/model.tflite").stat().st_size
    assert f"{profile['cycles']['total']:,}" in (tmp_path / "profile.html").read_text()
    parity = json.loads(toolchain("parity tones audio --board sim --json").stdout)
    assert (parity["clips"], parity["mismatches"]) == (2, 0)


def test_generate_rejects_foreign_directory_and_omits_labels_from_c(toolchain, tmp_path):
    assert toolchain("generate tones --out audio").exit_code == 2
    settings = tmp_path / "tones/model.json"
    settings.write_text(settings.read_text().replace('"tone"', json.dumps(INJECTION_LABEL)))
    for runtime in ("tflm", "compiled"):
        assert toolchain(f"generate tones --runtime {runtime} --out project").exit_code == 0
    sources = list((tmp_path / "project/components/model").glob("*.c*"))
    assert sorted(path.name for path in sources) == ["model.c", "network.c"]
    assert not any("1+1" in path.read_text() for path in sources)


def test_detect_runs_without_extras(toolchain, monkeypatch, pytestconfig):
    monkeypatch.setenv("PYTHONPATH", str(pytestconfig.rootpath))
    program = (
        "import sys; sys.modules.update(dict.fromkeys(['tensorflow', 'librosa', 'numba', 'scipy', 'serial']));"
        "from toolchain.cli import main; main()"
    )

    def run_without_extras(line):
        return subprocess.run([sys.executable, "-c", program, *line.split()], capture_output=True, text=True)

    assert "Found 1 event(s)" in run_without_extras("detect tones audio --out events.csv").stdout
    line = run_without_extras("profile tones --board sim").stderr.splitlines()[-1]
    assert "pip install" in line
    assert "'numba>=" in line
    assert "tensorflow" not in line
    checks = json.loads(run_without_extras("doctor --json").stdout)
    assert (checks["device extra"]["fix"], checks["Xtensa compiler"]["found"]) == (line, True)


def test_install_hint_suggests_python_version_with_tensorflow(monkeypatch):
    assert "tensorflow" in extras.format_install_command("train")
    monkeypatch.setattr(sys, "version_info", (3, 15, 1))
    assert extras.format_install_command("train").startswith("python3.14 -m venv")
    assert "numba" in extras.format_install_command("device")


@pytest.mark.parametrize("command", ["detect", "classify"])
def test_existing_table_requires_replace(toolchain, tmp_path, command):
    (table := tmp_path / "truth.csv").write_text("labelled by hand")
    result = toolchain(f"{command} tones audio --out truth.csv")
    assert (result.exit_code, "--replace" in result.stderr, table.read_text()) == (2, True, "labelled by hand")
    with lock_output(table):
        assert "Another run" in toolchain(f"{command} tones audio --out truth.csv --replace").stderr
    assert toolchain(f"{command} tones audio --out truth.csv --replace").exit_code == 0
    assert read_rows(table)[-1]["file"] == "site 1/call.wav"


def test_audacity_directory_keeps_existing_labels_and_other_files(toolchain, tmp_path):
    (tmp_path / "labels/site 1").mkdir(parents=True)
    table, notes = tmp_path / "labels/site 1/call.wav.txt", tmp_path / "labels/site 1/notes.txt"
    for path in (table, notes):
        path.write_text("labelled by hand")
    assert toolchain("detect tones audio --format audacity --out labels").exit_code == 2
    assert (table.read_text(), (tmp_path / "labels/quiet.flac.txt").exists()) == ("labelled by hand", False)
    assert toolchain("detect tones audio --format audacity --out labels --replace").exit_code == 0
    assert (table.read_text().split()[-1], notes.read_text()) == ("tone", "labelled by hand")
    assert (tmp_path / "labels/quiet.flac.txt").read_text() == ""


def test_tables_have_channel_column_for_multichannel_recordings(toolchain, tmp_path):
    samples, _ = soundfile.read("audio/site 1/call.wav", dtype="int16")
    soundfile.write("audio/stereo.wav", np.c_[samples * 0, samples], SAMPLE_RATE)
    toolchain("detect tones audio --out all.csv")
    mono, stereo = read_rows(tmp_path / "all.csv")
    assert (mono["channel"], stereo) == ("1", mono | {"file": "stereo.wav", "channel": "2"})
    toolchain("detect tones audio --channel 1 --out first.csv")
    assert [row | {"channel": "1"} for row in read_rows(tmp_path / "first.csv")] == [mono]
    assert "channel" not in read_rows(tmp_path / "first.csv")[0]
    for option in ("", "--channel 2"):
        toolchain(f"detect tones audio/stereo.wav --format raven --out raven.txt --replace {option}")
        assert (tmp_path / "raven.txt").read_text().splitlines()[1].split("\t")[2] == "2"
    toolchain("classify tones audio/stereo.wav --out scores.csv")
    assert float(read_rows(tmp_path / "scores.csv")[0]["tone"]) > 0.9
