import numpy as np
import pytest

from tests.datasets.sounds import SAMPLE_RATE, generate_clip, write_noise_clips, write_wav
from toolchain.audio.reader import AudioReader
from toolchain.datasets.clip_reader import read_clips
from toolchain.datasets.loader import load_dataset
from toolchain.datasets.segmentation import extract_clips
from toolchain.errors import ToolchainError

HEADER = "file,label,start_s,end_s\n"


def summarize_recordings(dataset):
    return {r.name: ([a.label for a in r.annotations], set(r.covered_labels)) for r in dataset.train.recordings}


def test_table_covers_only_its_own_labels_unless_declared(tmp_path):
    write_noise_clips(tmp_path, "blue/a.wav", "blue/quiet.wav", "fin/a.flac")
    (tmp_path / "blue/events.csv").write_text(HEADER + "a.wav,blue,0,0.1\n")
    (tmp_path / "fin/events.csv").write_text(HEADER + "C:\\field\\A.WAV,fin,0,0.1\n")
    assert summarize_recordings(load_dataset(tmp_path)) == {
        "blue/a.wav": (["blue"], {"blue"}),
        "blue/quiet.wav": ([], {"blue"}),
        "fin/a.flac": (["fin"], {"fin"}),
    }
    (tmp_path / "fin/covers.txt").write_text("blue\n")
    assert summarize_recordings(load_dataset(tmp_path))["fin/a.flac"] == (["fin"], {"blue", "fin"})


def test_per_recording_table_covers_only_its_recording(tmp_path):
    write_noise_clips(tmp_path, "audio/a.wav", "audio/a.2.wav", "audio/empty.wav", "audio/unread.wav")
    tables = tmp_path / "tables"
    tables.mkdir()
    (tables / "a.txt").write_text("0\t0.1\twren\n")
    (tables / "a.2.Table.1.selections.txt").write_text("Begin Time (s)\tEnd Time (s)\tSpecies\n0\t0.1\trobin\n")
    (tables / "empty.wav.txt").write_text("")
    (tables / "README.txt").write_text("Recorded in May.")
    dataset, both = load_dataset(tmp_path), {"robin", "wren"}
    assert summarize_recordings(dataset) == {
        "audio/a.wav": (["wren"], both),
        "audio/a.2.wav": (["robin"], both),
        "audio/empty.wav": ([], both),
    }
    assert "README.txt" in dataset.notes[0]
    assert "unread.wav" in dataset.notes[1]


def test_equal_file_names_are_resolved_by_directory(tmp_path):
    write_noise_clips(tmp_path, "north/a.wav", "south/a.wav")
    (tmp_path / "events.csv").write_text(HEADER + "south/a.wav,wren,0,0.1\n")
    assert summarize_recordings(load_dataset(tmp_path)) == {
        "north/a.wav": ([], {"wren"}),
        "south/a.wav": (["wren"], {"wren"}),
    }


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (HEADER + "a.wav,wren,0,0.1\n", "could mean"),
        (HEADER + "b.wav,wren,0,0.1\n", "'b.wav', which is not among"),
        ("label,start_s,end_s\nwren,0,0.1\n", "does not say which recording"),
        (HEADER + "north/a.wav,,0,0.1\n", "name no label"),
        (HEADER + "north/a.wav,wren,60,61\n", "has an annotation at 60 s"),
    ],
)
def test_row_without_a_unique_recording_is_rejected(tmp_path, table, message):
    write_noise_clips(tmp_path, "north/a.wav", "south/a.wav")
    (tmp_path / "events.csv").write_text(table)
    with pytest.raises(ToolchainError, match=message):
        extract_clips(load_dataset(tmp_path).train, 1)


def test_window_labels_depend_on_overlap(tmp_path):
    write_wav(tmp_path / "a.wav", generate_clip(0, seconds=9))
    (tmp_path / "events.csv").write_text(HEADER + "a.wav,wren,1.2,2.2\na.wav,owl,4.5,9\n")
    split = load_dataset(tmp_path).train
    assert [
        (c.span_s, set(c.labels), set(c.unknown_labels))
        for c in extract_clips(split, 2, add_centered=False, labels=["tit"])
    ] == [
        ((0, 2), {"wren"}, {"tit"}),
        ((2, 4), set(), {"wren", "tit"}),
        ((4, 6), {"owl"}, {"tit"}),
        ((6, 8), {"owl"}, {"tit"}),
        ((7, 9), {"owl"}, {"tit"}),
    ]
    assert pytest.approx((0.7, 2.7)) in [clip.span_s for clip in extract_clips(split, 2)]


def test_unlabeled_annotation_is_not_background(tmp_path):
    write_wav(tmp_path / "a.wav", generate_clip(0, seconds=6))
    (tmp_path / "a.txt").write_text("0.5\t1\twren\n2.5\t3\t\n")
    dataset = load_dataset(tmp_path)
    assert [clip.span_s for clip in extract_clips(dataset.train, 2, add_centered=False)] == [(0, 2), (4, 6)]
    assert dataset.labels == ("wren",)
    assert "1 row(s) with no label" in dataset.notes[0]


def test_windows_are_read_exactly_in_any_order(tmp_path):
    samples = generate_clip(0, seconds=100)
    write_wav(tmp_path / "a.wav", samples)
    (tmp_path / "a.txt").write_text("32\t33.5\twren\n")
    clips = extract_clips(load_dataset(tmp_path).train, 3)
    clips = [*clips, clips[-1], clips[3], clips[-2]]
    for clip, audio in zip(clips, read_clips(clips, AudioReader(sample_rate=SAMPLE_RATE)), strict=True):
        np.testing.assert_array_equal(audio, samples[round(clip.span_s[0] * SAMPLE_RATE) :][: 3 * SAMPLE_RATE])


def test_each_whale_set_covers_its_own_species(shared_data):
    recordings = load_dataset(shared_data / "whales").validation.recordings
    assert {(r.path.parent.name, *r.covered_labels) for r in recordings} == {("blue", "blue"), ("fin", "fin")}


DETECTIONS = "file,label,start_s,end_s,score\na.wav,owl,0,0.1,0.93\n"


def test_detections_do_not_replace_class_directories(tmp_path):
    write_noise_clips(tmp_path, "wren/a.wav", "noise/b.wav")
    (tmp_path / "events.csv").write_text(DETECTIONS)
    dataset = load_dataset(tmp_path)
    assert (dataset.labels, len(dataset.train.clips)) == (("wren",), 2)
    assert "skipped" in dataset.notes[0]


def test_detections_are_used_only_without_other_annotations(tmp_path):
    write_noise_clips(tmp_path, "site/a.wav")
    (tmp_path / "events.csv").write_text(DETECTIONS)
    assert summarize_recordings(load_dataset(tmp_path)) == {"site/a.wav": (["owl"], {"owl"})}
    (tmp_path / "site/a.csv").write_text("label,start_s,end_s,confidence\nwren,0,0.1,1\n")
    assert summarize_recordings(load_dataset(tmp_path)) == {"site/a.wav": (["wren"], {"wren"})}


def test_duplicate_table_adds_no_annotations(tmp_path):
    write_noise_clips(tmp_path, "a.wav")
    for name in ("events.csv", "events - Copy.csv"):
        (tmp_path / name).write_text(HEADER + "a.wav,wren,0,0.1\n")
    assert summarize_recordings(load_dataset(tmp_path)) == {"a.wav": (["wren"], {"wren"})}


def test_labels_are_case_insensitive(tmp_path):
    write_noise_clips(tmp_path, "a.wav")
    (tmp_path / "a.txt").write_text("0\t0.01\tWren\n0.02\t0.03\twren\n0.04\t0.05\tWren\n")
    assert summarize_recordings(load_dataset(tmp_path)) == {"a.wav": (["Wren"] * 3, {"Wren"})}
    assert load_dataset(tmp_path, spellings=["WREN"]).labels == ("WREN",)


def test_table_in_another_encoding_is_rejected_and_not_skipped(tmp_path):
    write_noise_clips(tmp_path, "north/a.wav", "south/b.wav")
    (tmp_path / "notes.txt").write_bytes("Près du lac".encode("cp1252"))
    assert "Skipped" in load_dataset(tmp_path).notes[0]
    (tmp_path / "events.csv").write_bytes((HEADER + "a.wav,mésange,0,0.1\n").encode("cp1252"))
    with pytest.raises(ToolchainError, match=r"events\.csv is not UTF-8"):
        load_dataset(tmp_path)
    (tmp_path / "covers.txt").write_bytes("héron".encode("cp1252"))
    assert load_dataset(tmp_path, encoding="cp1252").labels == ("héron", "mésange")
    (tmp_path / "events.csv").write_text(HEADER + "a.wav,wren,0,0.1\n")
    with pytest.raises(ToolchainError, match=r"covers\.txt is not UTF-8.*--encoding"):
        load_dataset(tmp_path)


def test_directory_of_empty_tables_is_reported(tmp_path):
    write_noise_clips(tmp_path, "north/a.wav", "south/b.wav")
    (tmp_path / "north/a.txt").write_text("0\t0.1\twren\n")
    (tmp_path / "south/b.txt").touch()
    assert "b.wav, count for no label" in load_dataset(tmp_path).notes[0]
    (tmp_path / "south/covers.txt").write_text("wren\n")
    assert load_dataset(tmp_path).notes == ()
