"""No recording becomes call-free because a table was skipped, and every assumption is reported."""

import openpyxl
import pytest

from tests.datasets.sounds import write_noise_clips
from toolchain.datasets.loader import load_dataset
from toolchain.errors import ToolchainError

HEADER = "file,label,start_s,end_s\n"
SCORED_HEADER = "file,label,start_s,end_s,confidence\n"


def count_calls(dataset):
    return {recording.name: len(recording.annotations) for recording in dataset.train.recordings}


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("second.csv", SCORED_HEADER + "b.wav,wren,0,0.1,0.9\n", {"a.wav": 1, "c.wav": 0}),
        ("second.csv", "file,what,p,q\nb.wav,wren,0,0.1\n", {"a.wav": 1, "c.wav": 0}),
        ("second.ods", "PK", {"a.wav": 1}),
        ("b_labels.csv", "what,p,q\nwren,0,0.1\n", {"a.wav": 1, "c.wav": 0}),
        ("second.csv", "what,p,q\nwren,0,0.1\n", {"a.wav": 1}),
        ("second.csv", "file,label\na.wav,wren\nb.wav,wren\nc.wav,wren\n", {"a.wav": 1}),
        ("second.csv", "file,p,q\na.wav,0,0.1\nb.wav,0,0.1\nc.wav,0,0.1\n", {"a.wav": 1}),
        ("second.txt", "b.wav wren 0 0.1\n", {"a.wav": 1, "c.wav": 0}),
        ("b.json", '[{"label": "wren", "start": 0, "end": 0.1}]', {"a.wav": 1, "c.wav": 0}),
        ("b.lab", "0\t0.1\twren\n", {"a.wav": 1, "c.wav": 0}),
    ],
)
def test_recording_in_a_skipped_table_is_excluded(tmp_path, name, text, expected):
    write_noise_clips(tmp_path, "a.wav", "b.wav", "c.wav")
    (tmp_path / "first.csv").write_text(HEADER + "a.wav,wren,0,0.1\n")
    (tmp_path / name).write_text(text)
    dataset = load_dataset(tmp_path)
    assert count_calls(dataset) == expected
    assert f"b.wav in {tmp_path / name}" in dataset.notes[1]


@pytest.mark.parametrize(
    ("name", "expected"), [("more.csv", ["103.wav", "104.wav"]), ("first.tab", ["101.wav", "103.wav", "104.wav"])]
)
def test_annotated_recording_in_a_skipped_table_is_excluded_unless_that_table_was_exported(tmp_path, name, expected):
    write_noise_clips(tmp_path, "101.wav", "102.wav", "103.wav", "104.wav")
    (tmp_path / "first.csv").write_text(HEADER + "101.wav,wren,0,0.02\n103.wav,wren,0,0.02\n")
    (tmp_path / name).write_text("file,label,p,q\n101,wren,0.05,0.1\n102,wren,0,0.1\n")
    assert list(count_calls(load_dataset(tmp_path))) == expected


def test_audacity_output_of_detect_is_not_merged_with_annotations(tmp_path):
    write_noise_clips(tmp_path, "a.wav", "site/b.wav")
    (tmp_path / "a.txt").write_text("0\t0.02\twren\n")
    for name in ("a.wav.txt", "site/b.wav.txt"):
        (tmp_path / name).write_text("0.01\t0.03\twren\n0.05\t0.1\twren\n")
    dataset = load_dataset(tmp_path)
    assert count_calls(dataset) == {"a.wav": 1}
    assert "2 table(s) look like a detector's output" in dataset.notes[0]
    (tmp_path / "a.txt").unlink()
    assert count_calls(load_dataset(tmp_path)) == {"a.wav": 2, "site/b.wav": 2}


def test_tables_that_mark_one_call_with_different_times_are_reported(tmp_path):
    write_noise_clips(tmp_path, "a.wav")
    (tmp_path / "ann.csv").write_text(HEADER + "a.wav,wren,0,0.02\n")
    (tmp_path / "bob.csv").write_text(HEADER + "a.wav,wren,0.01,0.02\n")
    assert "annotate the same calls with different times" in load_dataset(tmp_path).notes[0]


def test_recordings_without_rows_are_reported_as_call_free(tmp_path):
    write_noise_clips(tmp_path, "a.wav", "b.wav", "c.wav")
    (tmp_path / "labels.csv").write_text(HEADER + "a.wav,wren,0,0.1\n")
    (tmp_path / "sites.csv").write_text("file,lat,lon\na.wav,51,1\nb.wav,52,1\nc.wav,53,1\n")
    workbook = openpyxl.Workbook()
    workbook.active.append(["permit", 120])
    workbook.save(tmp_path / "costs.xlsx")
    (tmp_path / "b.json").write_text('{"recorder": "SM4", "gain": 12}')
    dataset = load_dataset(tmp_path)
    assert count_calls(dataset) == {"a.wav": 1, "b.wav": 0, "c.wav": 0}
    assert "2 recording(s) have no row in any table and are taken as call-free" in dataset.notes[-1]


@pytest.mark.parametrize(
    ("heading", "extra_row", "unlabeled_count", "message"),
    [
        ("score", "", 1, "1 row(s) of the skipped tables count as neither"),
        ("confidence", "a.wav,wren,0,0.02,0.8\n", 1, "1 row(s) of the skipped tables count as neither"),
        ("score", "a.wav,wren,0,0.02,0.8\n", 0, "1 row(s) of the skipped tables match no annotation"),
    ],
)
def test_skipped_rows_are_masked_unless_a_detector_wrote_them(tmp_path, heading, extra_row, unlabeled_count, message):
    write_noise_clips(tmp_path, "a.wav")
    (tmp_path / "first.csv").write_text(HEADER + "a.wav,wren,0,0.02\n")
    (tmp_path / "second.csv").write_text(f"{HEADER.strip()},{heading}\na.wav,wren,0.05,0.1,0.9\n{extra_row}")
    dataset = load_dataset(tmp_path)
    [recording] = dataset.train.recordings
    assert (len(recording.annotations), len(recording.unlabeled_annotations)) == (1, unlabeled_count)
    assert message in dataset.notes[1]


def test_scored_table_is_used_in_a_directory_that_has_no_other(tmp_path):
    write_noise_clips(tmp_path, "north/a.wav", "south/b.wav")
    (tmp_path / "north/labels.csv").write_text(HEADER + "a.wav,wren,0,0.1\n")
    (tmp_path / "south/labels.csv").write_text(SCORED_HEADER + "b.wav,wren,0,0.1,0.9\n")
    assert count_calls(load_dataset(tmp_path)) == {"north/a.wav": 1, "south/b.wav": 1}


def test_scored_table_does_not_override_class_directories_named_after_its_labels(tmp_path):
    write_noise_clips(tmp_path, "wren/a.wav", "robin/b.wav")
    (tmp_path / "events.csv").write_text(SCORED_HEADER + "a.wav,robin,0,0.1,0.9\na.wav,wren,0,0.1,0.8\n")
    assert [clip.labels for clip in load_dataset(tmp_path).train.clips] == [{"robin"}, {"wren"}]


def test_table_of_an_absent_recording_is_not_assigned_to_another(tmp_path):
    write_noise_clips(tmp_path, "a.wav")
    for name in ("a.txt", "b.txt"):
        (tmp_path / name).write_text("0\t0.1\twren\n")
    with pytest.raises(ToolchainError, match=r"b\.txt names no recording"):
        load_dataset(tmp_path)


def test_workbook_labels_recordings(tmp_path):
    write_noise_clips(tmp_path, "site1/a.wav", "site2/b.wav", "background/n.wav")
    workbook = openpyxl.Workbook()
    for row in (HEADER.strip().split(","), ["a.wav", "wren", 0, 0.1], ["b.wav", "wren", 0, 0.1]):
        workbook.active.append(row)
    workbook.save(tmp_path / "labels.xlsx")
    dataset = load_dataset(tmp_path)
    assert (dataset.labels, dataset.notes) == (("wren",), ())
    assert count_calls(dataset) == {"background/n.wav": 0, "site1/a.wav": 1, "site2/b.wav": 1}


def test_class_directory_beside_a_table_is_not_call_free(tmp_path):
    write_noise_clips(tmp_path, "site/a.wav", "Wren/clip.wav")
    (tmp_path / "labels.csv").write_text(HEADER + "a.wav,Wren,0,0.1\n")
    dataset = load_dataset(tmp_path)
    assert count_calls(dataset) == {"site/a.wav": 1}
    assert [(clip.name, clip.labels) for clip in dataset.train.clips] == [("Wren/clip.wav", {"Wren"})]


def test_nested_directory_of_tables_is_found(tmp_path):
    write_noise_clips(tmp_path, "audio/north/a.wav", "audio/south/a.wav", "noise/n.wav")
    for site, text in (("north", "0\t0.1\twren\n"), ("south", "")):
        (tmp_path / "labels" / site).mkdir(parents=True)
        (tmp_path / "labels" / site / "a.txt").write_text(text)
    dataset = load_dataset(tmp_path)
    assert count_calls(dataset) == {"audio/north/a.wav": 1, "audio/south/a.wav": 0}
    assert [clip.name for clip in dataset.train.clips] == ["noise/n.wav"]


def test_dcase_unk_rows_are_unlabeled(tmp_path):
    write_noise_clips(tmp_path, "a.wav")
    (tmp_path / "a.csv").write_text("Audiofilename,Starttime,Endtime,Q\na.wav,0,0.02,POS\na.wav,0.05,0.1,UNK\n")
    dataset = load_dataset(tmp_path, label_column="Q")
    assert (dataset.labels, len(dataset.train.recordings[0].unlabeled_annotations)) == (("Q",), 1)
