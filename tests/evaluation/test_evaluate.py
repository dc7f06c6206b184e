"""`evaluate` on clips."""

import json
import os
import re
import shutil
import subprocess
import sys
from itertools import chain

import numpy as np
import pytest
import soundfile
from click.testing import CliRunner
from sklearn import metrics

from tests.datasets.sounds import SAMPLE_RATE, add_whistle, generate_clip, write_wav
from tests.evaluation.whistle_model import build_whistle_model
from toolchain.cli import main
from toolchain.datasets.loader import load_dataset
from toolchain.datasets.validation import check_data, format_fingerprints
from toolchain.detection.detector import Detector
from toolchain.extras import MODULES_BY_EXTRA
from toolchain.model.storage import FINGERPRINTS_FILE
from toolchain.workflows.evaluate import evaluate_model


@pytest.fixture(scope="module")
def report(data_directory, model_directory, tmp_path_factory):
    """The command's JSON and HTML, from a process that cannot import SciPy or the packages of any extra."""
    page = tmp_path_factory.mktemp("report") / "report.html"
    blocked_modules = dict.fromkeys(["scipy", "sklearn", *chain.from_iterable(MODULES_BY_EXTRA.values())])
    script = f"import sys; sys.modules.update({blocked_modules}); from toolchain.cli import main; main()"
    arguments = ["evaluate", model_directory, data_directory, "--out", page, "--subset", "3=mid,<far>", "--json"]
    process = subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    return json.loads(process.stdout), page.read_text()


def invoke_evaluate(*arguments, output_directory):
    return CliRunner().invoke(main, ["evaluate", *map(str, arguments), "--out", str(output_directory / "report.html")])


def test_clip_metrics_equal_scikit_learn_on_classify_scores(data_directory, report):
    paths, detector, result = sorted(data_directory.glob("val/*/*")), Detector(build_whistle_model()), report[0]
    scores = np.array([list(detector.classify(path).values()) for path in paths])
    targets = np.array([[label in path.parent.name for label in ("low", "high")] for path in paths])
    is_unseen = np.array([not (data_directory / "train/noise" / path.name).exists() for path in paths])
    is_distant = is_unseen & ["near" not in path.name for path in paths]

    def compute_expected_ap(rows):
        return pytest.approx(metrics.average_precision_score(targets[rows], scores[rows]))

    assert (result["clips"], result["leaked_clips"]) == (73, 5)
    assert result["average_precision"] == compute_expected_ap(is_unseen)
    assert result["average_precision_with_leaked"] == compute_expected_ap(...) != result["average_precision"]
    assert result["conditions"]["3=mid,<far>"]["average_precision"] == compute_expected_ap(is_distant)
    assert result["average_precision_interval"][0] < result["average_precision"] < 0.95
    assert result["conditions"]["as_recorded"]["chance"] == pytest.approx(targets[is_unseen].mean())
    assert result["roc_auc"] == pytest.approx(metrics.roc_auc_score(targets[is_unseen], scores[is_unseen]))
    assert result["accuracy"] == pytest.approx(metrics.accuracy_score(targets[is_unseen], scores[is_unseen] >= 0.9))
    tables = metrics.multilabel_confusion_matrix(targets[is_unseen], scores[is_unseen] >= 0.9)
    for label, table in zip(result["labels"].values(), tables, strict=True):
        assert [label[count] for count in ("tn", "fp", "fn", "tp")] == table.ravel().tolist()
    assert result["confusion"]["low+high"]["low+high"] == 2
    assert sum(result["confusion"]["noise"].values()) == 35
    assert [result["fields"]["3"][distance]["recall"] for distance in ("near", "<far>")] == [1, 0]


def test_streams_exclude_leaked_clips(report):
    stream = report[0]["labels"]["low"]["stream"]
    assert (stream["calls"], stream["false_alarms"]) == (20, 1)
    assert stream["false_alarms_per_hour"] == pytest.approx(3600 / (53 * 0.9 + 0.1))


def test_report_is_self_contained_and_escapes_file_names(report):
    page = report[1]
    assert re.findall(r'(?:src|href)="([^:"]*)', page) == ["data"] * (2 + 2 * 12)
    assert "&lt;far&gt;" in page
    assert "<far>" not in page


def test_validation_directory_argument_excludes_leaks_from_sibling_training_directory(
    data_directory, model_directory, report, tmp_path
):
    result = json.loads(
        invoke_evaluate(model_directory, data_directory / "val", "--json", output_directory=tmp_path).stdout
    )
    assert result["average_precision"] == report[0]["average_precision"]


def test_model_fingerprints_exclude_training_clips(data_directory, model_directory, tmp_path):
    copy, clip_directory = (
        shutil.copytree(model_directory, tmp_path / "model"),
        shutil.copytree(data_directory / "val", tmp_path / "clips"),
    )
    dataset = load_dataset(clip_directory)
    (copy / FINGERPRINTS_FILE).write_text(format_fingerprints(check_data(dataset), dataset.train.clips[::2]))
    assert (
        json.loads(invoke_evaluate(copy, clip_directory, "--json", output_directory=tmp_path).stdout)["leaked_clips"]
        == 39
    )
    (copy / FINGERPRINTS_FILE).write_text(format_fingerprints(check_data(dataset), dataset.train.clips))
    assert (
        "All of this audio was used in training"
        in invoke_evaluate(copy, clip_directory, output_directory=tmp_path).stderr
    )


def test_unreadable_clip_exits_1_and_other_clips_are_evaluated(model_directory, tmp_path):
    write_wav(tmp_path / "data/low/a.wav", generate_clip(0, "low"))
    write_wav(tmp_path / "data/owl/b.wav", generate_clip(1, seconds=0.01))
    (tmp_path / "data/owl/c.wav").write_bytes(b"")
    result = invoke_evaluate(model_directory, tmp_path / "data", output_directory=tmp_path)
    assert result.exit_code == 1
    assert "c.wav" in result.stderr
    for warning in ("no label for owl", "No average precision for high", "leaks cannot be found"):
        assert warning in " ".join(result.stdout.split())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--subset", "far"], "such as 4=F,G,H"),
        (["--subset", "3=nearby"], "matches no positive clip. One file name has the fields 1=W, 2=0, 3="),
        (["--by", "9"], "--by 9: no file name has that field"),
        (["--split", "test"], "has no test directory"),
    ],
)
def test_invalid_options_exit_2_and_write_no_file(data_directory, model_directory, tmp_path, options, message):
    result = invoke_evaluate(model_directory, data_directory, *options, output_directory=tmp_path)
    assert (result.exit_code, list(tmp_path.iterdir())) == (2, [])
    assert message in result.stderr


def test_stream_metrics_use_only_labels_covered_by_annotations(model_directory, tmp_path):
    audio = generate_clip(0, seconds=30).astype(float)
    for label, start in (("low", 3.3), ("low", 12.3), ("high", 17.3), ("low", 22.3)):
        add_whistle(audio, label, start)
    write_wav(tmp_path / "data/a.wav", audio.astype(np.int16))
    (tmp_path / "data/a.txt").write_text("3.3\t3.6\tlow\n12.3\t12.6\tlow\n27.3\t27.6\tlow\n")
    labels = json.loads(
        invoke_evaluate(model_directory, tmp_path / "data", "--json", output_directory=tmp_path).stdout
    )["labels"]
    assert [labels["low"]["stream"][key] for key in ("calls", "events", "matched")] == [3, 3, 2]
    assert labels["low"]["stream"]["false_alarms_per_hour"] == pytest.approx(120)
    assert (labels["high"]["fp"], labels["high"]["stream"]) == (0, None)


def test_low_sample_rate_and_non_utf8_name_do_not_abort_evaluation(model_directory, tmp_path):
    for index in range(4):
        write_wav(
            tmp_path / "data" / ("LOW", "noise")[index % 2] / f"{index}.wav",
            generate_clip(index, *["low"] * (1 - index % 2)),
        )
    (tmp_path / "data/LOW/0.wav").rename(tmp_path / os.fsdecode(b"data/LOW/caf\xe9.wav"))
    shutil.copy(tmp_path / os.fsdecode(b"data/LOW/caf\xe9.wav"), tmp_path / "data/LOW/0.wav")
    soundfile.write(tmp_path / "data/noise/slow.wav", generate_clip(9), SAMPLE_RATE // 2)
    result = invoke_evaluate(model_directory, tmp_path / "data", "--json", output_directory=tmp_path)
    output = json.loads(result.stdout)
    assert (result.exit_code, output["clips"], output["labels"]["low"]["tp"]) == (1, 5, 3)
    assert re.search(r"slow\.wav: .*rate.* 4000 Hz", output["unreadable"][0])


def test_report_in_model_directory_has_no_audio_and_requires_replace(model_directory, tmp_path, monkeypatch):
    write_wav(tmp_path / "data/low/a.wav", generate_clip(0, "low"))
    write_wav(tmp_path / "data/noise/b.wav", generate_clip(1))
    monkeypatch.chdir(shutil.copytree(model_directory, tmp_path / "model"))
    report_path, arguments = tmp_path / "model/report.html", ["evaluate", ".", "../data"]
    report_path.write_text("original")

    result = CliRunner().invoke(main, arguments)
    assert (result.exit_code, report_path.read_text()) == (2, "original")
    assert "--replace" in result.stderr
    assert CliRunner().invoke(main, [*arguments, "--replace"]).exit_code == 0
    assert "data:image" in report_path.read_text()
    assert "data:audio" not in report_path.read_text()
    for path, has_audio in ((tmp_path / "model/other.html", False), (tmp_path / "report.html", True)):
        path.write_text("original")
        assert CliRunner().invoke(main, [*arguments, "--out", str(path)]).exit_code == 0
        assert ("data:audio" in path.read_text()) == has_audio


def test_workflow_reports_progress_and_prints_nothing(data_directory, model_directory, report, tmp_path, capsys):
    updates = []
    result = evaluate_model(
        model_directory, data_directory, output_path=tmp_path / "report.html", on_progress=updates.append
    )
    assert result.evaluation.metrics.average_precision == report[0]["average_precision"]
    completed = {update.stage: update.completed for update in updates if update.is_finished}
    assert (completed["Scoring"], completed["Detecting events"]) == (78, 4)
    assert capsys.readouterr() == ("", "")
