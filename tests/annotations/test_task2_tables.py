import numpy as np
import soundfile
from click.testing import CliRunner

from tests.support.models import SAMPLE_RATE, create_tone_model, generate_tone
from tests.support.tables import read_annotations
from tests.support.task2 import SITES, write_task2_dataset
from toolchain.cli import main
from toolchain.datasets.loader import load_dataset
from toolchain.datasets.segmentation import extract_clips
from toolchain.datasets.validation import check_data
from toolchain.model.storage import save_model


def test_task2_layout_loads_with_merged_classes_and_one_group_per_site(tmp_path):
    write_task2_dataset(tmp_path, duration_s=300)
    (tmp_path / "train/annotations/casey2014.csv").unlink()
    dataset = load_dataset(tmp_path)
    assert dataset.labels == ("bmabz", "bp", "d")
    assert [r.group for r in dataset.train.recordings] == [
        f"train/audio/{s}" for s in SITES["train"] if s != "casey2014"
    ]
    assert "casey2014" in dataset.notes[0]
    for recording in dataset.validation.recordings:
        assert {call.dataset for call in recording.annotations} == {recording.path.parent.name}
        assert recording.annotations[0].start_s < 10
        assert 240 < recording.annotations[-1].end_s < 300  # past midnight


def test_out_of_range_row_excludes_only_its_recording(tmp_path):
    write_task2_dataset(tmp_path, file_count=15, duration_s=40)
    with (tmp_path / "train/annotations/casey2014.csv").open("a") as table:
        table.write("casey2014,2014-02-18T23-58-00_000.wav,bma,x,20,28,2014-02-19T00:58:10,2014-02-19T00:58:18\n")
    dataset = load_dataset(tmp_path)
    check = check_data(dataset)
    assert len({clip.path for clip in extract_clips(check.select_usable(dataset.train), 10)}) == 74
    assert "after their end, and are left out, such as train/audio/casey2014/2014-02-18T23" in check.findings[0]
    assert not check.unreadable


def test_clock_times_convert_to_offsets_from_the_file_name_timestamp(tmp_path):
    (table := tmp_path / "a.csv").write_text(
        "Dataset;Filename;Annotation;Low_Frequency;High_Frequency;Start_Datetime;End_Datetime\n"
        "casey;2014-02-18T21-00-00_500.wav;BmZ;17,5;28;2014-02-18 21:00:03;2014-02-18T22:00:10.25+01:00\n"
    )
    [row] = read_annotations(table)
    assert (row.label, row.start_s, row.end_s, row.low_hz, row.dataset) == ("bmabz", 2.5, 9.75, 17.5, "casey")


def test_submission_has_clock_times_and_requires_timestamped_file_names(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_model(create_tone_model(), tmp_path / "tones", extra_files={})
    (tmp_path / "casey").mkdir()
    samples = np.concatenate([np.zeros(3 * SAMPLE_RATE, np.int16), generate_tone(0.2)])
    soundfile.write("casey/2014-12-31T23-59-57_000.wav", samples, SAMPLE_RATE)
    command = ["detect", "tones", "casey", "--out", "out.csv", "--format", "biodcase"]
    result = CliRunner().invoke(main, command)
    assert (result.exit_code, "not this model's tone" in result.stderr) == (0, True)
    written = (tmp_path / "out.csv").read_text()
    header, row = written.splitlines()
    assert header == "dataset,filename,annotation,start_datetime,end_datetime"
    assert row.startswith("casey,2014-12-31T23-59-57_000.wav,tone,2014-12-31T23:59:59.")
    assert row.endswith(",2015-01-01T00:00:00.200000+00:00")

    soundfile.write("casey/undated.wav", samples, SAMPLE_RATE)
    assert "needs the start time" in CliRunner().invoke(main, [*command, "--replace"]).stderr
    assert (tmp_path / "out.csv").read_text() == written
