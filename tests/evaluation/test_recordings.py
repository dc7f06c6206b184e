"""`evaluate` on annotated recordings, with a model that detects each generated tone."""

import json
from dataclasses import replace

import numpy as np
import pytest
import soundfile
from click.testing import CliRunner
from msgspec import structs

from tests.support.models import SAMPLE_RATE, create_tone_model, generate_tone
from toolchain.cli import main
from toolchain.datasets.loader import load_dataset
from toolchain.datasets.validation import check_data, format_fingerprints
from toolchain.model.spec import EventRules, PeakRule
from toolchain.model.storage import save_model

HEADER = "file,label,start_s,end_s\n"


def write_recording(path, tone_starts_s, rows, duration_s=60):
    samples = np.zeros(duration_s * SAMPLE_RATE, np.int16)
    for start in tone_starts_s:
        samples[start * SAMPLE_RATE :][:SAMPLE_RATE] = generate_tone(1)
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, samples, SAMPLE_RATE)
    path.with_suffix(".csv").write_text(HEADER + "".join(f"{path.name},{row}\n" for row in rows))


@pytest.fixture
def invoke_evaluate(tmp_path):
    model = create_tone_model()
    events = EventRules(peaks={"tone": PeakRule(rows=6, spacing_rows=8)})
    save_model(replace(model, spec=structs.replace(model.spec, events=events)), tmp_path / "model", extra_files={})

    def invoke_command(*options):
        paths = [str(tmp_path / "model"), str(tmp_path / "data"), "--out", str(tmp_path / "report.html")]
        return CliRunner().invoke(main, ["evaluate", *paths, *options], catch_exceptions=False)

    return invoke_command


def extract_counts(table):
    return {name: tuple(row["tone"][key] for key in ("tp", "fp", "fn")) for name, row in table.items()}


def test_events_are_counted_by_file_site_and_condition(tmp_path, invoke_evaluate):
    # A call with an echo, a false positive far from any call, a false negative, and a tone annotated without a label.
    write_recording(tmp_path / "data/<north>/a.wav", [5, 9, 20, 50], ["tone,5,6", "tone,35,36", ",50,51"])
    write_recording(tmp_path / "data/south/b.wav", [7], ["tone,7,8"], duration_s=20)
    write_recording(tmp_path / "data/west/c.wav", [3], ["owl,1,2"], duration_s=10)
    result = json.loads(invoke_evaluate("--json").stdout)
    assert extract_counts(result["files"]) == {"<north>/a.wav": (1, 2, 1), "south/b.wav": (1, 0, 0)}
    assert extract_counts(result["datasets"]) == {"<north>": (1, 2, 1), "south": (1, 0, 0)}
    assert result["classes"]["tone"]["f1"] == 4 / 7
    conditions = extract_counts(result["conditions"])
    assert (conditions["without_echoes"], conditions["full_scale"]) == ((2, 1, 1), (2, 2, 1))
    windows = result["windows"]["tone"]
    assert (windows["windows"], extract_counts({"": {"tone": windows["at_threshold"]}})[""]) == (5, (2, 1, 1))
    assert "The model has no label for owl." in result["findings"]
    assert any("leaks cannot be found" in finding for finding in result["findings"])

    page = (tmp_path / "report.html").read_text()
    assert "<north>" not in page
    assert [page.count(f'<span class="{kind}"') for kind in ("reference", "true-positive", "false-positive")] == [
        3,
        2,
        2,
    ]


def test_recordings_used_in_training_are_excluded(tmp_path, invoke_evaluate):
    write_recording(tmp_path / "data/train/a.wav", [5], ["tone,5,6"], duration_s=10)
    write_recording(tmp_path / "data/validation/copy.wav", [5], ["tone,5,6"], duration_s=10)
    assert "used in training, so it cannot test" in invoke_evaluate().stderr
    write_recording(tmp_path / "data/validation/new.wav", [], ["tone,3,4"], duration_s=10)
    text = invoke_evaluate().stdout
    assert "1 recording(s) were used in training" in text
    assert "validation/new.wav tone 0 0 1" in " ".join(text.split())


def test_partly_leaked_unsplit_data_emits_threshold_warning(tmp_path, invoke_evaluate):
    write_recording(tmp_path / "data/fitted.wav", [5], ["tone,5,6"], duration_s=10)
    write_recording(tmp_path / "data/held_out.wav", [3], ["tone,3,4"], duration_s=10)
    dataset = load_dataset(tmp_path / "data")
    (tmp_path / "model/trained-on.txt").write_text(format_fingerprints(check_data(dataset), dataset.train.files[:1]))
    assert "may have been used for threshold selection" in invoke_evaluate().stdout


def test_annotations_of_other_labels_are_rejected(tmp_path, invoke_evaluate):
    write_recording(tmp_path / "data/a.wav", [], ["owl,1,2"], duration_s=5)
    assert "The model's labels are tone, but the annotation tables cover owl" in invoke_evaluate().stderr


def test_clip_options_are_rejected_for_recordings(tmp_path, invoke_evaluate):
    write_recording(tmp_path / "data/a.wav", [1], ["tone,1,2"], duration_s=5)
    result = invoke_evaluate("--by", "1")
    assert (result.exit_code, (tmp_path / "report.html").exists()) == (2, False)
    assert "--subset and --by apply only to clips" in result.stderr
