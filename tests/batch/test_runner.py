"""Sharded, resumed and distributed runs give the results of one sequential stream per recording."""

import os
import signal
from contextlib import suppress
from dataclasses import replace

import distributed
import numpy as np
import pytest
import soundfile
from click.testing import CliRunner
from msgspec import structs

from tests.detection.test_stream import GRIDS, generate_noise
from tests.support.models import SAMPLE_RATE, create_random_model
from toolchain import Detector
from toolchain.atomic_write import get_temporary_prefix
from toolchain.audio.discovery import find_recordings
from toolchain.batch import executors, runner, sharding, worker
from toolchain.cli import main
from toolchain.model.spec import EventRules, PeakRule
from toolchain.model.storage import save_model
from toolchain.workflows.detect import detect_events

MODEL = create_random_model(GRIDS[2], hop=32, events=EventRules(max_gap_rows=2, max_rows=7))


@pytest.fixture(autouse=True)
def small_tasks(monkeypatch):
    monkeypatch.setattr(sharding, "TASK_BYTES", 2**15)
    monkeypatch.setattr(sharding, "SHARD_SAMPLES", 2**14)


@pytest.fixture
def archive(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_model(MODEL, tmp_path / "model", extra_files={})
    (tmp_path / "audio").mkdir()
    for index, count in enumerate([900, 200_001, 5000, 150_000, 30]):
        soundfile.write(f"audio/{index}_20240501_060000.wav", generate_noise(count, index), SAMPLE_RATE)
    return tmp_path


def run_detect(options=""):
    return CliRunner().invoke(
        main, f"detect model audio --out events.csv --replace {options}".split(), catch_exceptions=False
    )


def detect_in_shards(detector, path, output_path):
    with runner.open_batch_runner(detector, find_recordings([path]), output_path=output_path, thread_count=2) as batch:
        return [event for _, stream in batch for event in detector.collect_events(stream)], batch.errors


@pytest.mark.parametrize("grid", GRIDS)
@pytest.mark.parametrize(
    ("name", "sample_rate", "subtype"),
    [("a.wav", SAMPLE_RATE, "PCM_16"), ("a.flac", 22050, "PCM_24"), ("a.mp3", SAMPLE_RATE, None)],
)
def test_sharded_recording_gives_same_events(tmp_path, grid, name, sample_rate, subtype):
    soundfile.write(tmp_path / name, generate_noise(100_003) / 2**20, sample_rate, subtype)
    detector = Detector(create_random_model(grid, hop=32, events=EventRules(max_gap_rows=3, max_rows=9)))
    shards = list(sharding.plan_tasks(find_recordings([tmp_path]), detector))
    assert (len(shards) > 3) == (name != "a.mp3")
    expected = detector.detect(tmp_path / name)
    assert len(expected) > 10
    assert detect_in_shards(detector, tmp_path / name, tmp_path / "out") == (expected, [])


def test_event_can_span_many_shards(tmp_path):
    soundfile.write(tmp_path / "a.wav", generate_noise(100_000), SAMPLE_RATE)
    model = replace(MODEL, spec=structs.replace(MODEL.spec, thresholds={"a": 0}, events=EventRules()))
    [event], _ = detect_in_shards(Detector(model), tmp_path / "a.wav", tmp_path / "out")
    assert (event.start_s, event.end_s) == (0, pytest.approx(100_000 / SAMPLE_RATE, abs=0.002))


@pytest.mark.parametrize("suffix", ["wav", "flac"])
def test_truncated_recording_gives_events_and_one_error(tmp_path, suffix):
    path, samples = tmp_path / f"a.{suffix}", generate_noise(200_000)
    soundfile.write(path, samples, SAMPLE_RATE)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    events, errors = detect_in_shards(Detector(MODEL), path, tmp_path / "out")
    assert len(errors) == 1
    assert events[-1].end_s > 5.5
    assert events[:-9] == Detector(MODEL).detect(samples)[: len(events) - 9]


def test_events_have_clock_times(archive):
    run_detect()
    row = (archive / "events.csv").read_text().splitlines()[-50].split(",")
    assert row[-2] == f"2024-05-01T06:00:{float(row[2]):09.6f}"


def test_interrupted_run_resumes_from_checkpoint(archive, monkeypatch):
    tasks_run = []

    def process_or_fail(config, shards, on_chunk):
        tasks_run.append(shards)
        if len(tasks_run) == failing_task_number:
            raise OSError(28, "No space left on device")
        return worker.process_shards(config, shards, on_chunk)

    monkeypatch.setattr(runner, "process_shards", process_or_fail)
    failing_task_number = None
    run_detect("--jobs 1")
    expected, task_count = (archive / "events.csv").read_text(), len(tasks_run)

    (archive / "events.csv").write_text("earlier")
    tasks_run.clear()
    failing_task_number = 9
    assert "The disk is full" in run_detect("--jobs 1").stderr
    assert (archive / "events.csv").read_text() == "earlier"

    with (archive / ".events.csv.resume").open("ab") as checkpoint:
        checkpoint.write(b"half a line")
    (archive / f"{get_temporary_prefix(archive / 'events.csv')}left").mkdir()
    tasks_run.clear()
    failing_task_number = None
    assert "interrupted" in run_detect("--jobs 2").stderr
    assert ((archive / "events.csv").read_text(), len(tasks_run)) == (expected, task_count - 8)
    assert not list(archive.glob(".*"))


@pytest.mark.parametrize("change", ["--threshold 0.6", "recording"])
def test_checkpoint_is_ignored_after_threshold_or_audio_changes(archive, change):
    recordings = find_recordings([archive / "audio"])
    with (
        suppress(KeyboardInterrupt),
        runner.open_batch_runner(Detector("model"), recordings, output_path=archive / "events.csv") as batch,
    ):
        list(batch)
        raise KeyboardInterrupt
    assert (archive / ".events.csv.resume").exists()
    if change == "recording":
        soundfile.write("audio/0_20240501_060000.wav", generate_noise(900, 77), SAMPLE_RATE)
    options = change.removeprefix("recording")
    run_detect(options)
    resumed = (archive / "events.csv").read_text()
    run_detect(options)
    assert resumed == (archive / "events.csv").read_text()


def kill_worker_once(config, shards, on_chunk):
    directory = os.path.dirname(shards[0].path)  # noqa: PTH120
    if shards[0].sample_range and shards[0].sample_range.first_sample:
        try:
            os.mkdir(directory + b"/killed")  # noqa: PTH102
            os.kill(os.getpid(), signal.SIGKILL)
        except FileExistsError:
            pass
    return worker.process_shards(config, shards, on_chunk)


def test_cluster_gives_same_table_after_worker_is_killed(archive, monkeypatch, pytestconfig):
    run_detect()
    expected = (archive / "events.csv").read_text()
    (archive / "events.csv").unlink()
    monkeypatch.setattr(runner, "process_shards", kill_worker_once)
    monkeypatch.setenv("PYTHONPATH", str(pytestconfig.rootpath))
    cluster_options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with distributed.LocalCluster(n_workers=2, **cluster_options) as cluster:
        assert run_detect(f"--cluster {cluster.scheduler_address}").exit_code == 0
    assert (archive / "audio/killed").exists()
    assert (archive / "events.csv").read_text() == expected


def test_cluster_without_workers_times_out_and_resumes(archive, monkeypatch):
    def close_after_two_tasks(self, shards, results):
        save_results(self, shards, results)
        recorded.append(shards)
        if len(recorded) == 2:
            cluster.sync(cluster.workers[0].close)

    run_detect()
    expected, save_results, recorded = (archive / "events.csv").read_text(), runner.Checkpoint.save_results, []
    (archive / "events.csv").unlink()
    monkeypatch.setattr(executors, "WORKER_TIMEOUT_S", 0.1)
    monkeypatch.setattr(executors, "_POLL_INTERVAL_S", 0.05)
    monkeypatch.setattr(runner.Checkpoint, "save_results", close_after_two_tasks)
    cluster_options = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "threads_per_worker": 1,
        "processes": False,
    }
    with distributed.LocalCluster(n_workers=1, protocol="tcp://", **cluster_options) as cluster:
        for _ in ("part-way", "at the start"):
            result = run_detect(f"--cluster {cluster.scheduler_address}")
            assert result.exit_code == 2
            assert "has no workers. Waiting" in result.stderr
            assert "had no workers for 0.1 s" in result.stderr
    assert "interrupted" in run_detect().stderr
    assert (archive / "events.csv").read_text() == expected


@pytest.mark.parametrize("rules", [MODEL.spec.events, EventRules(peaks={"a": PeakRule(rows=9, spacing_rows=4)})])
def test_multichannel_shards_give_same_events(tmp_path, rules):
    soundfile.write(
        tmp_path / "a.wav",
        np.c_[generate_noise(100_003, 1), generate_noise(100_003, 2), generate_noise(100_003, 3)],
        SAMPLE_RATE,
    )
    detector = Detector(create_random_model(GRIDS[2], hop=32, events=rules))
    expected = detector.detect(tmp_path / "a.wav")
    assert {event.channel for event in expected} == {1, 2, 3}
    assert detect_in_shards(detector, tmp_path / "a.wav", tmp_path / "out") == (expected, [])


def test_interrupted_audacity_run_resumes_without_replace(archive, monkeypatch):
    def fail_on_last_file(config, shards, on_chunk):
        if b"/4_" in shards[-1].path:
            raise OSError(28, "No space left on device")
        return worker.process_shards(config, shards, on_chunk)

    arguments = ["detect", "model", "audio", "--format", "audacity", "--out", "labels"]
    with monkeypatch.context() as patch:
        patch.setattr(runner, "process_shards", fail_on_last_file)
        assert CliRunner().invoke(main, arguments).exit_code == 2
    assert "interrupted" in CliRunner().invoke(main, arguments).stderr
    assert len(list((archive / "labels").iterdir())) == 5


def test_checkpoint_is_inside_output_directory_with_read_only_parent(archive, monkeypatch):
    (output_path := archive / "labels").mkdir()
    monkeypatch.setattr(os, "access", lambda path, mode: path != archive)  # root ignores file modes
    with runner.open_batch_runner(Detector(MODEL), [], output_path=output_path):
        assert list(archive.rglob(".*.resume")) == [output_path / ".labels.resume"]


def test_workflow_returns_summary_and_reports_progress_without_printing(archive, capsys):
    updates, output_path = [], archive / "events.csv"
    summary = detect_events(
        MODEL, [archive / "audio"], output_path=output_path, thread_count=1, on_progress=updates.append
    )
    assert (summary.file_count, summary.errors, summary.is_resumed) == (5, [], False)
    assert summary.row_count == len(output_path.read_text().splitlines()) - 1
    assert updates[-1].is_finished
    assert updates[-1].total == pytest.approx(355_931 / SAMPLE_RATE)
    assert updates[-1].completed == pytest.approx(updates[-1].total, rel=0.05)  # shards overlap
    assert capsys.readouterr() == ("", "")
