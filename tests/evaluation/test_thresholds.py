"""Threshold selection on synthetic streams."""

import pytest

from tests.datasets.sounds import SAMPLE_RATE
from tests.evaluation.test_recordings import write_recording
from tests.evaluation.whistle_model import build_whistle_model, build_whistle_variant
from tests.support.models import create_tone_model
from toolchain.datasets.clip_reader import read_clips
from toolchain.datasets.loader import load_dataset
from toolchain.datasets.validation import check_data
from toolchain.detection.detector import Detector
from toolchain.evaluation.evaluate import evaluate
from toolchain.evaluation.predictions import predict_audio
from toolchain.evaluation.synthetic_streams import StreamBuilder
from toolchain.evaluation.thresholds import CANDIDATE_THRESHOLDS, choose_thresholds, detect_events_per_threshold
from toolchain.training.job import TrainingJob
from toolchain.training.pipeline import TrainedModel
from toolchain.workflows.train import evaluate_trained_model


@pytest.fixture(scope="module")
def holdout(data_directory):
    """The validation clips and their samples."""
    clips = load_dataset(data_directory).validation.clips
    return clips, list(read_clips(clips, Detector(build_whistle_model()).reader))


def test_threshold_sweep_equals_detector_events(holdout):
    detector = Detector(build_whistle_model())
    builder = StreamBuilder(*holdout, [SAMPLE_RATE] * 78, [], detector.reader, SAMPLE_RATE)
    (stream,) = builder.build_streams("high").recall_streams
    spec, outputs = detector.model.spec, predict_audio(detector, stream.read_chunks()).outputs[0]
    scores = detector.convert_to_scores(outputs)[:, spec.labels.index("high")]
    spans_by_candidate = detect_events_per_threshold(spec, scores, stream.duration_s)
    for index in (0, 90, 110, 127, 160, 254):
        model = build_whistle_variant(thresholds={"high": CANDIDATE_THRESHOLDS[index]})
        events = Detector(model).detect(stream.read_chunks())
        assert spans_by_candidate[index] == [(event.start_s, event.end_s) for event in events] != []


def test_stricter_constraints_are_met_with_lower_recall(holdout):
    def evaluate_constraints(**constraints):
        model = build_whistle_variant(thresholds=choose_thresholds(build_whistle_model(), *holdout, **constraints))
        return evaluate(model, *holdout).metrics.labels["low"].stream

    no_alarms = evaluate_constraints(false_alarms_per_hour=0)
    strict, loose = evaluate_constraints(precision=1), evaluate_constraints(precision=0.7)
    assert (no_alarms.false_alarms, strict.precision) == (0, 1)
    assert strict.precision_interval == pytest.approx((strict.events / (strict.events + 1.96**2), 1))
    assert 0.7 <= loose.precision < 1
    assert 8 <= no_alarms.matched <= strict.matched < loose.matched

    capped = evaluate_constraints(precision=0.7, recall_cap=strict.recall)
    assert strict.matched <= capped.matched < loose.matched
    assert capped.precision > loose.precision


def test_zero_threshold_gives_low_precision_and_high_false_alarm_rate(holdout):
    stream = evaluate(build_whistle_variant(thresholds={"low": 0.0}), *holdout).metrics.labels["low"].stream
    assert stream.precision < 0.6
    assert stream.false_alarms_per_hour >= 3600 / 3


def test_unreachable_precision_emits_warning(holdout):
    clips, samples = holdout
    with pytest.warns(UserWarning, match="No threshold meets the target"):
        choose_thresholds(build_whistle_model(), clips, samples[::-1], precision=0.99)


def test_validation_copy_of_holdout_recording_is_not_evaluated(tmp_path):
    write_recording(tmp_path / "train/fitted.wav", [5], ["tone,5,6"], duration_s=10)
    for name in ("train/held_out.wav", "validation/copy.wav"):
        write_recording(tmp_path / name, [3], ["tone,3,4"], duration_s=10)
    dataset = load_dataset(tmp_path)
    trained = TrainedModel(
        model=create_tone_model(), network=None, trained_files=dataset.train.files[:1], evaluate_holdout=None
    )
    assert evaluate_trained_model(trained, TrainingJob(dataset=dataset, check=check_data(dataset))) == (
        None,
        "held-out",
    )
