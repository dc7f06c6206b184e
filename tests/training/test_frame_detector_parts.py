"""The parts of the frame detector that need no TensorFlow."""

import tracemalloc
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import soundfile

from toolchain.annotations.annotation import Annotation
from toolchain.audio.reader import AudioReader
from toolchain.datasets.audio_cache import CachedArray
from toolchain.datasets.dataset import AnnotatedRecording
from toolchain.errors import ToolchainError
from toolchain.evaluation.predictions import RecordingPredictions, match_events
from toolchain.evaluation.threshold_search import ThresholdConstraints
from toolchain.training.batch import UNKNOWN, draw_batch
from toolchain.training.preset import load_preset
from toolchain.training.recipes.frame_detector.event_calibration import choose_event_rule
from toolchain.training.recipes.frame_detector.label_screening import drop_misaligned_annotations
from toolchain.training.recipes.frame_detector.label_statistics import compute_label_statistics, design_spec
from toolchain.training.recipes.frame_detector.preset import AugmentationConfig
from toolchain.training.recipes.frame_detector.sampler import FrameSampler
from toolchain.training.recipes.frame_detector.segments import CachedSegment, assign_segment_folds, cache_segments

PRESET = load_preset("whale")
SAMPLE_RATE = 100


def create_calls(label, starts, duration_s=1, band=(18, 30)):
    return tuple(Annotation(None, label, start, start + duration_s, *band) for start in starts)


def create_recording(annotations, *, path=Path("a.wav"), group="a", covered=(), unlabeled=()):
    covered = frozenset(covered).union(call.label for call in annotations)
    return AnnotatedRecording(
        path=path,
        name=path.name,
        annotations=annotations,
        covered_labels=covered,
        group=group,
        unlabeled_annotations=unlabeled,
    )


def write_pulses(path, annotations, *, duration_s=400, sample_rate=SAMPLE_RATE, **fields):
    """Noise, with a 24 Hz pulse in each annotation."""
    audio = np.random.default_rng(0).normal(0, 100, duration_s * sample_rate)
    for call in annotations:
        times = np.arange(round(call.start_s * sample_rate), round(call.end_s * sample_rate))
        audio[times] += 3000 * np.hanning(len(times)) * np.sin(2 * np.pi * 24 * times / sample_rate)
    soundfile.write(path, audio.astype(np.int16), sample_rate)
    return create_recording(annotations, path=path, **fields)


def design_model(recordings, framing=PRESET.framing):
    labels = sorted(set().union(*(each.labels for each in recordings)))
    statistics = {label: compute_label_statistics(recordings, label, framing) for label in labels}
    return design_spec(recordings, statistics, framing), statistics


def draw_blocks(recordings, config, count):
    """Return the features, and targets with UNKNOWN where they are masked."""
    segments = cache_segments(recordings, AudioReader(sample_rate=SAMPLE_RATE))
    batch = draw_batch(FrameSampler(segments, *design_model(recordings), config, seed=0), count)
    return batch.features, np.where(batch.weights > 0, batch.targets, UNKNOWN)


@pytest.mark.parametrize(
    ("sample_rate", "band", "expected"),
    [(250, (15, 33), (100, 128, 32)), (250, (15, 125), (250, 256, 48)), (2000, (200, 300), (750, 1024, 48))],
)
def test_annotations_determine_band_and_sample_rate(tmp_path, sample_rate, band, expected):
    spec, _ = design_model(
        [write_pulses(tmp_path / "a.wav", create_calls("x", [1, 31], 4, band), duration_s=40, sample_rate=sample_rate)]
    )
    front_end = spec.front_end
    assert (front_end.sample_rate, front_end.window, front_end.bands) == expected
    assert front_end.low_hz < band[0] < min(band[1], 0.44 * sample_rate) < front_end.high_hz
    assert (spec.events.peaks["x"].rows, spec.events.peaks["x"].spacing_rows) == (12, 47)  # 4 s, and half of 30 s


def test_annotations_without_frequencies_get_widest_band_and_warning(tmp_path):
    with pytest.warns(UserWarning, match="give no frequencies"):
        spec, _ = design_model(
            [write_pulses(tmp_path / "a.wav", create_calls("x", [1], band=(None, None)), duration_s=5)]
        )
    assert spec.trained_band_hz == pytest.approx((5, 45), abs=1.5)


@pytest.mark.parametrize(
    ("annotations", "sample_rate", "message"),
    [
        (create_calls("x", [1], duration_s=0), 100, "less than a frame"),
        (create_calls("x", [1], duration_s=130), 100, "allows at most 122.88 s"),
        (create_calls("x", [1], band=(300, 400)), 100, "cannot hold the band"),
        (create_calls("x", [1], band=(3000, 7000)), 16000, "too high for a window"),
    ],
)
def test_unsupported_calls_are_rejected(tmp_path, annotations, sample_rate, message):
    with pytest.raises(ToolchainError, match=message):
        design_model([write_pulses(tmp_path / "a.wav", annotations, duration_s=132, sample_rate=sample_rate)])


def test_segment_holds_its_recordings_channel(tmp_path):
    samples = np.random.default_rng(0).integers(-9000, 9000, (500, 2), np.int16)
    soundfile.write(tmp_path / "a.wav", samples, SAMPLE_RATE)
    recordings = [replace(create_recording((), path=tmp_path / "a.wav"), channel=channel) for channel in (2, 1)]
    segments = cache_segments(recordings, AudioReader(sample_rate=SAMPLE_RATE))
    np.testing.assert_array_equal([np.concatenate(list(each.read_chunks())) for each in segments], samples.T[::-1])


def create_segment(annotations, group):
    return CachedSegment(
        recording=create_recording(annotations, group=group),
        samples=CachedArray(None, range(900 * SAMPLE_RATE)),
        sample_rate=SAMPLE_RATE,
    )


def test_folds_keep_groups_whole_and_spread_each_label():
    sizes = [("fin", "mon", 9), ("fin", "mon", 9), ("fin", "tue", 8), ("fin", "wed", 7), ("blue", "thu", 2)]
    segments = [
        create_segment(create_calls(label, range(n)), day)
        for label, day, n in [*sizes, ("blue", "fri", 1), ("", "sat", 0)]
    ]
    folds = assign_segment_folds(segments, ["blue", "fin"], 3)
    groups = [sorted(each.recording.group for each in fold) for fold in folds]
    assert groups == [["mon", "mon", "sat", "thu"], ["fri", "tue"], ["wed"]]


def test_single_group_is_split_in_time_with_warning():
    with pytest.warns(UserWarning, match="segments of time"):
        folds = assign_segment_folds([create_segment(create_calls("fin", [10, 310, 599.8]), "mon")], ["fin"], 3)
    assert [(t.samples.indices.start, t.recording.annotations[0].start_s) for [t] in folds] == [
        (0, 10),
        (30000, 10),
        (60000, 0),
    ]
    with pytest.warns(UserWarning, match="segments of time"), pytest.raises(ToolchainError, match="too close together"):
        assign_segment_folds([create_segment(create_calls("fin", [10, 20]), "mon")], ["fin"], 3)


@pytest.mark.parametrize("duration_s", [50, 400])
def test_targets_stay_aligned_under_speed_change_and_echoes(tmp_path, duration_s):
    recordings = [
        write_pulses(tmp_path / "a.wav", create_calls("fin", range(7, duration_s - 5, 23)), duration_s=duration_s)
    ]
    features, targets = draw_blocks(
        recordings, AugmentationConfig(speed=0.1, echo=1, echo_db=(-15, -10), precursor_db=(-15, -10)), 8
    )
    frame_maxima = features.max(axis=2)
    for maxima, target in zip(frame_maxima, targets[..., 0], strict=True):
        assert maxima[target > 0.8].min() > maxima[target < 0.01].max() > np.median(maxima) + 30


def test_uncovered_labels_and_unlabeled_sounds_are_masked(tmp_path):
    unlabeled = create_calls("", range(0, 400, 20), duration_s=5)
    recordings = [
        write_pulses(tmp_path / "a.wav", create_calls("blue", [100], duration_s=20)),
        write_pulses(tmp_path / "b.wav", create_calls("fin", [110]), unlabeled=unlabeled),
    ]
    unknown = (draw_blocks(recordings, AugmentationConfig(), 2)[1] == UNKNOWN).mean(axis=1)
    np.testing.assert_allclose(unknown, [[0, 1], [1, 0.26]], atol=0.04)
    assert not draw_blocks(recordings, AugmentationConfig(empty=1), 2)[1].any()


def test_memory_does_not_grow_with_audio(tmp_path, monkeypatch):
    monkeypatch.setattr("toolchain.training.recipes.frame_detector.song_synthesis._MAX_CALL_COUNT", 20)
    recording, peaks = write_pulses(tmp_path / "a.wav", create_calls("fin", range(0, 3600, 300)), duration_s=3600), []
    for copies in (2, 2, 20):  # the first pass imports
        tracemalloc.start()
        draw_blocks([recording] * copies, PRESET.augmentation, 8)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] - peaks[1] < 200_000  # the further audio takes 13 MB


def screen_recordings(*lags):
    """Each recording has 30 calls, and an event `lag` seconds after each."""
    folds, predictions = [], []
    for number, lag in enumerate(lags):
        recording = create_recording(create_calls("fin", range(0, 600, 20)), path=Path(f"{number}.wav"))
        folds.append(
            [
                CachedSegment(
                    recording=recording, samples=CachedArray(None, range(600 * SAMPLE_RATE)), sample_rate=SAMPLE_RATE
                )
            ]
        )
        events = match_events(recording, "fin", np.add.outer(np.arange(0, 600, 20) + lag, [0, 1]), np.full(30, 0.9))
        predictions.append(
            RecordingPredictions(
                recording=recording, duration_s=600, peak_amplitude=0, events_by_label={"fin": events}, window_scores={}
            )
        )
    return [each.recording.name for fold in drop_misaligned_annotations(folds, predictions, "fin") for each in fold]


def test_screening_drops_only_outlier_recording_with_misaligned_annotations():
    with pytest.warns(UserWarning, match=r"In 1\.wav, the clearest 'fin'"):
        assert screen_recordings(0, 3, 0, 10) == ["0.wav", "2.wav", "3.wav"]  # the last is merely hard
    assert len(screen_recordings(0, 3, 0, 3)) == 4


@pytest.fixture
def rule_chooser(tmp_path):
    """Twenty calls. Ten score 0.9, eight 0.5; two false events score 0.6, and forty 0.2."""
    recording = write_pulses(tmp_path / "a.wav", create_calls("fin", range(0, 200, 10)))
    spec, _ = design_model([recording])

    def choose_rule(constraints, delay_s=0.0):
        centers = np.r_[np.arange(18) * 10 + 0.5 + delay_s, 205 + np.arange(42) * 4]
        scores = np.repeat([0.9, 0.5, 0.6, 0.2], [10, 8, 2, 40])
        events = match_events(recording, "fin", np.add.outer(centers, [-0.1, 0.1]), scores)
        predictions = RecordingPredictions(
            recording=recording, duration_s=3600, peak_amplitude=0, events_by_label={"fin": events}, window_scores={}
        )
        return choose_event_rule([predictions], "fin", spec, constraints)[:2]

    return choose_rule


@pytest.mark.parametrize(
    ("constraints", "threshold"),
    [
        (ThresholdConstraints(), 0.35),
        (ThresholdConstraints(precision=0.95), 0.75),
        (ThresholdConstraints(false_alarms_per_hour=1), 0.75),
        (ThresholdConstraints(precision=0.9), 0.35),
    ],
)
def test_threshold_is_middle_of_best_range_within_constraints(rule_chooser, constraints, threshold):
    assert rule_chooser(constraints)[0] == pytest.approx(threshold, abs=2e-4)


def test_events_are_lengthened_only_if_f1_improves(rule_chooser):
    assert [rule_chooser(ThresholdConstraints(), delay_s)[1].rows for delay_s in (0, 0.57)] == [3, 4]
    with pytest.raises(ToolchainError, match="annotations line up"):
        rule_chooser(ThresholdConstraints(), delay_s=3)
