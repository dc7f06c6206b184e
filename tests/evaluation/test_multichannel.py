"""Multichannel audio, unlabeled annotations and output protection in `evaluate`."""

import json

import numpy as np
import pytest
from click.testing import CliRunner

from tests.datasets.sounds import SAMPLE_RATE, add_whistle, generate_clip, write_wav
from toolchain.atomic_write import lock_output
from toolchain.audio.reader import AudioReader
from toolchain.cli import main
from toolchain.datasets.clip_reader import read_clips
from toolchain.datasets.loader import load_dataset
from toolchain.datasets.validation import check_data
from toolchain.errors import ToolchainError

RAVEN_HEADER = "Selection\tChannel\tBegin Time (s)\tEnd Time (s)\tSpecies\n"


@pytest.fixture
def invoke_evaluate(tmp_path, model_directory):
    def invoke_command(*options, output_name="report.html"):
        paths = [model_directory, tmp_path / "data", "--out", tmp_path / output_name]
        return CliRunner().invoke(main, ["evaluate", *map(str, paths), "--json", *options])

    return invoke_command


def write_recording(path, *start_times_s):
    """Write 24 s with one channel for each list of call times."""
    channels = [generate_clip(seed, seconds=24).astype(float) for seed in range(len(start_times_s))]
    for samples, times_s in zip(channels, start_times_s, strict=True):
        for start_s in times_s:
            add_whistle(samples, "low", start_s)
    write_wav(path, np.transpose(channels).astype(np.int16))


@pytest.mark.parametrize(
    "first_channel",
    [
        np.zeros(SAMPLE_RATE),
        np.full(SAMPLE_RATE, 900),
        generate_clip(9) // 100,
        generate_clip(9),
        20000 * np.sin(np.arange(SAMPLE_RATE) * 0.3),
    ],
    ids=["silent", "offset", "dead", "hiss", "hum"],
)
def test_training_reads_the_channel_with_signal(tmp_path, first_channel):
    for seed in (0, 1):
        write_wav(tmp_path / f"low/XC{seed}.wav", np.c_[first_channel, generate_clip(seed, "low")].astype(np.int16))
    dataset = load_dataset(tmp_path)
    check = check_data(dataset)
    samples = next(read_clips(check.select_usable(dataset.train).clips, AudioReader(sample_rate=SAMPLE_RATE)))
    np.testing.assert_array_equal(samples, generate_clip(0, "low"))
    assert "channel 2 of 2 file(s)" in check.findings[0]
    assert [
        clip.channel for clip in check_data(load_dataset(tmp_path, channel=1)).select_usable(dataset.train).clips
    ] == [
        1,
        1,
    ]
    with pytest.raises(ToolchainError, match="no channel 3"):
        check_data(load_dataset(tmp_path, channel=3))


def test_evaluate_scores_every_channel_of_clips(tmp_path, invoke_evaluate):
    for seed in range(8):
        channels = np.c_[np.zeros(SAMPLE_RATE, np.int16), generate_clip(seed, "low")]
        write_wav(tmp_path / f"data/low/XC{seed}.wav", channels[:, :: 1 if seed % 2 else -1])
        write_wav(tmp_path / f"data/noise/XC{seed}.wav", generate_clip(20 + seed))
    result = json.loads(invoke_evaluate().stdout)["labels"]["low"]
    assert (result["tp"], result["fp"], result["stream"]["matched"], result["stream"]["events"]) == (8, 0, 8, 8)
    assert json.loads(invoke_evaluate("--channel", "1").stdout)["labels"]["low"]["tp"] == 4


def test_raven_channel_selects_annotations_and_duplicates_count_once(tmp_path, invoke_evaluate):
    write_recording(tmp_path / "data/a.wav", [2.3, 20.3], [8.3, 14.3, 20.3])
    rows = [(1, 2.3), (1, 20.3), (2, 8.3), (2, 14.3), (2, 20.32)]
    lines = [f"{index}\t{channel}\t{start}\t{start + 0.3}\tlow\n" for index, (channel, start) in enumerate(rows, 1)]
    (tmp_path / "data/a.txt").write_text(RAVEN_HEADER + "".join(lines))
    dataset = load_dataset(tmp_path / "data")
    [recording] = check_data(dataset).select_usable(dataset.train).recordings
    assert (recording.channel, [row.start_s for row in recording.annotations]) == (2, [8.3, 14.3, 20.32])
    assert [row.start_s for row in recording.unlabeled_annotations] == [2.3]
    for options, call_count in (((), 4), (("--channel", "1"), 2)):
        stream = json.loads(invoke_evaluate(*options).stdout)["labels"]["low"]["stream"]
        assert (stream["calls"], stream["matched"], stream["events"]) == (call_count,) * 3


def test_event_on_unlabeled_annotation_is_not_a_false_alarm(tmp_path, invoke_evaluate):
    write_recording(tmp_path / "data/a.wav", [2.3, 10.3, 18.3])
    (tmp_path / "data/a.txt").write_text("2.3\t2.6\tlow\n10.3\t10.6\t\n")
    stream = json.loads(invoke_evaluate().stdout)["labels"]["low"]["stream"]
    assert (stream["matched"], stream["false_alarms"]) == (1, 1)


def test_evaluate_overwrites_only_html_without_replace_option(tmp_path, invoke_evaluate):
    write_recording(tmp_path / "data/a.wav", [2.3])
    (tmp_path / "data/a.txt").write_text("2.3\t2.6\tlow\n")
    for name in ("truth.csv", "report.html"):
        (tmp_path / name).write_text("original")
    assert invoke_evaluate(output_name="truth.csv").exit_code == 2
    assert (tmp_path / "truth.csv").read_text() == "original"
    assert invoke_evaluate("--replace", output_name="truth.csv").exit_code == invoke_evaluate().exit_code == 0
    with lock_output(tmp_path / "report.html"):
        assert "Another run" in invoke_evaluate().stderr
