from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.datasets.sounds import write_noise_clips
from toolchain.datasets.dataset import Clip
from toolchain.datasets.loader import find_enclosing_split, load_dataset
from toolchain.datasets.splits import split_holdout
from toolchain.errors import ToolchainError


def get_labels_by_name(split):
    return {clip.name: set(clip.labels) for clip in split.clips}


@pytest.mark.parametrize(("train", "validation"), [("Training_Set", "Validation_Set"), ("TRAIN", "val")])
def test_splits_are_recognized_by_directory_name(tmp_path, train, validation):
    write_noise_clips(
        tmp_path, f"{train}/Wren/a.wav", f"{train}/Negatives/b.flac", f"{validation}/Wren/c.WAV", "extra/d.wav"
    )
    dataset = load_dataset(tmp_path)
    assert (dataset.labels, dataset.background, dataset.is_split) == (("Wren",), "Negatives", True)
    assert get_labels_by_name(dataset.train) == {f"{train}/Wren/a.wav": {"Wren"}, f"{train}/Negatives/b.flac": set()}
    assert get_labels_by_name(dataset.validation) == {f"{validation}/Wren/c.WAV": {"Wren"}}
    assert dataset.notes == ("Left out the paths that are in no split directory: extra.",)
    assert find_enclosing_split(tmp_path / validation) == (tmp_path, "validation")
    assert find_enclosing_split(tmp_path / train) is None


def test_class_directory_may_have_two_labels_or_be_named_train(tmp_path):
    dataset = load_dataset(write_noise_clips(tmp_path, "train/a.wav", "wren/site/b.wav", "train + wren/c.wav"))
    assert (dataset.labels, dataset.background, dataset.is_split) == (("train", "wren"), None, False)
    assert get_labels_by_name(dataset.train)["train + wren/c.wav"] == {"train", "wren"}


def test_ambiguous_background_requires_the_option(tmp_path):
    write_noise_clips(tmp_path, "wren/a.wav", "noise/b.wav", "other/c.wav")
    with pytest.raises(ToolchainError, match="noise and other could each be the background"):
        load_dataset(tmp_path)
    assert load_dataset(tmp_path, background="noise").labels == ("other", "wren")
    assert load_dataset(tmp_path, background="noise+other").labels == ("wren",)
    with pytest.raises(ToolchainError, match="'wind' is none of the classes: noise, other, wren"):
        load_dataset(tmp_path, background="wind")


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ([], "holds no recordings"),
        (["a.wav", "wren/b.wav"], r"a\.wav has no label"),
        (["val/wren/a.wav", "validation/wren/b.wav"], "both a validation directory"),
    ],
)
def test_invalid_layout_is_rejected(tmp_path, names, message):
    with pytest.raises(ToolchainError, match=message):
        load_dataset(write_noise_clips(tmp_path, *names))


@pytest.mark.parametrize("name", ["Non-breeding call", "non_vocal", "not_sure", "No. 5"])
def test_negated_name_that_negates_no_label_is_a_call(tmp_path, name):
    dataset = load_dataset(write_noise_clips(tmp_path, f"{name}/a.wav", "song/b.wav", "alarm/c.wav"))
    assert (set(dataset.labels), dataset.background) == ({name, "song", "alarm"}, None)


@pytest.mark.parametrize(
    ("directories", "expected"),
    [
        (["wren", "not_wren"], "not_wren"),
        (["wren", "Non-Wren"], "Non-Wren"),
        (["YH", "no yellowhammer"], "no yellowhammer"),
        (["wren", "robin", "no_bird"], "no_bird"),
        (["wren", "non_wren_sounds"], "non_wren_sounds"),
        (["song", "Non-breeding call"], None),
        (["breeding", "non-breeding", "noise"], "noise"),
    ],
)
def test_background_is_selected_by_name(tmp_path, directories, expected):
    assert load_dataset(write_noise_clips(tmp_path, *(f"{name}/a.wav" for name in directories))).background == expected


@pytest.mark.parametrize(("name", "note_count"), [("Not breeding call", 1), ("not_song", 0)])
def test_assumed_background_is_reported(tmp_path, name, note_count):
    dataset = load_dataset(write_noise_clips(tmp_path, "song/a.wav", f"{name}/b.wav"))
    assert (dataset.background, len(dataset.notes)) == (name, note_count)


@pytest.mark.parametrize("third_class", ["background", "robin"])
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("clips.csv", "file,source,offset,duration\na.wav,XC1,0,3\nb.wav,XC2,1,3\nn.wav,XC3,60,3\n"),
        ("clips.csv", "file,offset,duration\na.wav,0,3\nb.wav,1,3\nn.wav,60,3\n"),
        ("visits.csv", "observer,start time,duration\nAnn,05:30,60\n"),
        ("effort.csv", "recorder,begin,end\nSM1,0500,0900\n"),
        ("locked.xlsx", "encrypted"),
    ],
)
def test_metadata_file_beside_class_directories_is_skipped(tmp_path, third_class, name, text):
    write_noise_clips(tmp_path, "wren/a.wav", "wren/b.wav", f"{third_class}/n.wav")
    (tmp_path / name).write_text(text)
    dataset = load_dataset(tmp_path)
    assert (set(dataset.labels), len(dataset.train.clips)) == ({"wren", third_class} - {"background"}, 3)
    assert dataset.notes[0].startswith(f"Skipped: {tmp_path / name}")


def test_birdnet_directories_give_several_labels_and_negatives(tmp_path):
    names = ["wren", "robin", "robin,wren", "-Wren", "robin,-wren", "noise", "Warbler, Garden"]
    dataset = load_dataset(write_noise_clips(tmp_path, *(f"{name}/a.wav" for name in names)))
    assert dataset.labels == ("Warbler, Garden", "robin", "wren")
    clips = {clip.path.parent.name: (clip.labels, clip.unknown_labels) for clip in dataset.train.clips}
    assert clips["robin,wren"] == ({"robin", "wren"}, set())
    assert clips["robin,-wren"] == ({"robin"}, set())
    assert clips["-Wren"] == (set(), {"robin", "Warbler, Garden"})


def create_clip(label, group):
    return Clip(path=Path("x"), name="x", labels=frozenset(label), group=group)


@given(st.lists(st.integers(1, 9), min_size=6, max_size=60), st.integers(0, 99))
def test_holdout_keeps_groups_whole_and_every_label_on_both_sides(sizes, seed):
    clips = [create_clip(["a", "b", ""][n % 3], str(n)) for n, size in enumerate(sizes) for _ in range(size)]
    train, holdout = split_holdout(clips, fraction=0.2, seed=seed)
    assert len(train) + len(holdout) == len(clips)
    assert not {c.group for c in train} & {c.group for c in holdout}
    assert {c.labels for c in train} == {c.labels for c in holdout} == {c.labels for c in clips}
    assert Counter(holdout) == Counter(split_holdout(clips[::-1], fraction=0.2, seed=seed)[1])


def test_holdout_size_matches_the_fraction():
    clips = [create_clip("a", str(n // 5)) for n in range(200)]
    assert len(split_holdout(clips, fraction=0.25, seed=1)[1]) == 50


def test_holdout_rejects_a_label_with_one_group():
    with pytest.raises(ToolchainError, match="No group of 'a' can be held out"):
        split_holdout(
            [create_clip("a", "1"), create_clip("a", "1"), create_clip("", "2"), create_clip("", "3")],
            fraction=0.2,
            seed=0,
        )
