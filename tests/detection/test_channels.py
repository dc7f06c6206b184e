import math

import numpy as np
import pytest
import soundfile

from tests.detection.test_stream import GRIDS, generate_noise
from tests.support.models import SAMPLE_RATE, create_random_model
from toolchain import Detector, Event
from toolchain.audio import decoder
from toolchain.events import ChannelMerger
from toolchain.model.spec import EventRules, PeakRule


def merge_events(events):
    return ChannelMerger().merge_events(events, {event.label: math.inf for event in events})


@pytest.mark.parametrize(
    ("rows", "expected_indices"),
    [
        ([("a", 0, 3, 0.7, 1), ("a", 0.5, 3.2, 0.9, 2), ("a", 1, 2, 0.8, 3)], [1]),
        ([("a", 0, 3, 0.9, 1), ("a", 0, 3, 0.9, 2)], [0]),
        ([("a", 0, 3, 0.7, 1), ("a", 2, 5, 0.9, 2)], [0, 1]),
        ([("a", 0, 3, 0.7, 1), ("b", 0, 3, 0.9, 2)], [0, 1]),
        ([("a", 0, 3, 0.7, 1), ("a", 1, 4, 0.9, 1)], [0, 1]),
        ([("a", 0, 2, 0.7, 2), ("a", 0, 6, 0.9, 1), ("a", 3, 6, 0.7, 2)], [0, 1]),
    ],
)
def test_only_duplicates_across_channels_are_merged(rows, expected_indices):
    events = [Event(*row) for row in rows]
    assert merge_events(events) == [events[index] for index in expected_indices]


@pytest.fixture
def stereo_path(tmp_path):
    soundfile.write(tmp_path / "a.wav", np.c_[generate_noise(60_000, 1), generate_noise(60_000, 2)], SAMPLE_RATE)
    return tmp_path / "a.wav"


@pytest.mark.parametrize("grid", GRIDS)
@pytest.mark.parametrize(
    "rules", [EventRules(max_gap_rows=2, max_rows=7), EventRules(peaks={"a": PeakRule(rows=5, spacing_rows=2)})]
)
def test_streaming_merge_equals_merge_of_complete_channels(stereo_path, monkeypatch, grid, rules):
    monkeypatch.setattr(decoder, "_MAX_CHUNK_VALUES", 500)
    model = create_random_model(grid, hop=32, events=rules)
    separate = [event for channel in (1, 2) for event in Detector(model, channel=channel).detect(stereo_path)]
    expected = merge_events(separate)
    assert len(separate) > len(expected) > 10
    results = list(Detector(model).stream(stereo_path))
    assert sorted((event for result in results for event in result.events), key=repr) == sorted(expected, key=repr)
    assert len(results[-1].events) < len(expected) / 2


@pytest.mark.parametrize(
    "model", [create_random_model(GRIDS[2], hop=32), "yellowhammer-paper"], ids=["sigmoid", "softmax"]
)
def test_scores_are_the_highest_call_and_the_lowest_background(stereo_path, model):
    detector = Detector(model)
    spec = detector.model.spec
    left, right = (
        detector.convert_to_scores(Detector(model, channel=channel).outputs(stereo_path)) for channel in (1, 2)
    )
    is_background = [label == spec.background for label in spec.labels]
    expected = np.where(is_background, np.minimum(left, right), np.maximum(left, right))
    np.testing.assert_allclose(detector.convert_to_scores(detector.outputs(stereo_path)), expected)
    assert list(detector.classify(stereo_path).values()) == pytest.approx(expected.max(axis=0))
    call_rows = [row for row in Detector(model, threshold=0).presence(stereo_path) if row.label == spec.labels[0]]
    assert [row.channel for row in call_rows] == (1 + (right[:, 0] > left[:, 0])).tolist()
