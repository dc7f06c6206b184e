"""The C rule that makes an event of each peak."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.detection.test_stream import GRIDS, generate_noise
from tests.support.models import create_random_model
from toolchain import Detector
from toolchain.model.spec import EventRules, PeakRule
from toolchain.native import ffi, lib
from toolchain.native.constants import LoadedStruct, Struct


def create_peak_rules(length, spacing, threshold):
    arrays = {"thresholds": np.array([threshold], np.int32), "peaks": np.array([length, spacing], np.uint32)}
    return LoadedStruct(Struct("ct_event_rules", {"labels": 1, **arrays}))


def find_peak_events(scores, *, length, spacing, threshold=1):
    rules = create_peak_rules(length, spacing, threshold)
    run, ended_event, events = ffi.new("ct_event_state *"), ffi.new("ct_event *"), []
    for index, score in enumerate(scores):
        if lib.ct_events_push_timestep(rules.pointer, run, index, [score], ended_event):
            assert ended_event.end <= (index + 1) * lib.CT_SUBSTEPS_PER_TIMESTEP
            events.append((ended_event.start, ended_event.end, ended_event.peak))
    if lib.ct_events_flush_pending(rules.pointer, run, len(scores), ended_event):
        events.append((ended_event.start, ended_event.end, ended_event.peak))
    return [
        (start / lib.CT_SUBSTEPS_PER_TIMESTEP, end / lib.CT_SUBSTEPS_PER_TIMESTEP, peak) for start, end, peak in events
    ]


@pytest.mark.parametrize(
    ("scores", "events"),
    [
        ([0, 0, 3, 9, 3, 0, 0, 0], [(1, 6, 9)]),
        ([0, 0, 9, 9, 9, 0, 0, 0], [(1, 6, 9)]),  # a flat top
        ([0, 0, 2, 9, 2, 7, 0, 0, 0], [(1, 6, 9)]),  # an echo
        ([0, 7, 2, 9, 2, 0, 0], [(1, 6, 9)]),
        ([0, 5, 9, 5, 4, 5, 7, 5, 0], [(0, 5, 9), (4, 9, 7)]),  # calls that overlap
        ([0, 8, 9, 8, 7, 6, 5, 4, 3], [(0, 5, 9)]),  # a long tail
        ([0, 0, 0, 9, 6, 0, 0, 0], [(1.25, 6.25, 9)]),
        ([0, 0, 6, 9, 0, 0, 0, 0], [(0.75, 5.75, 9)]),
        ([0, 0, 0, 9, 9, 0, 0, 0], [(1.5, 6.5, 9)]),
        ([0, 0, 0, 9], [(1, 6, 9)]),
        ([9, 0, 0, 0, 0], [(0, 3, 9)]),
        ([9] * 50, [(0, 5, 9)]),
        ([0] * 9, []),
    ],
)
def test_event_is_centered_on_each_peak(scores, events):
    assert find_peak_events(scores, length=5, spacing=3) == events


@given(st.floats(20, 21), st.integers(1, 9))
def test_peak_center_is_interpolated_between_timesteps(center, length):
    scores = np.rint(100 - 30 * (np.arange(40) + 0.5 - center) ** 2).clip(-128).astype(int).tolist()
    [(start, end, _)] = find_peak_events(scores, length=length, spacing=5)
    assert end - start == length
    assert (start + end) / 2 == pytest.approx(center, abs=0.08)


@given(st.lists(st.integers(-4, 4), max_size=60), st.integers(1, 7), st.integers(3, 9), st.integers(-4, 4))
def test_threshold_only_removes_events(scores, length, spacing, threshold):
    """The threshold search relies on this, since it runs once at the lowest threshold."""
    all_events = find_peak_events(scores, length=length, spacing=spacing, threshold=-128)
    filtered_events = find_peak_events(scores, length=length, spacing=spacing, threshold=threshold)
    assert filtered_events == [event for event in all_events if event[2] >= threshold]


@given(st.lists(st.integers(0, 3), min_size=1, max_size=6), st.integers(1, 5), st.integers(1, 30))
def test_event_count_never_exceeds_buffer_capacity(pattern, spacing, rows):
    rules, run, ended_event = create_peak_rules(2, spacing, 1), ffi.new("ct_event_state *"), ffi.new("ct_event *")
    counts = [
        lib.ct_events_push_timestep(rules.pointer, run, n, [score], ended_event) for n, score in enumerate(pattern * 30)
    ]
    assert (
        np.convolve(counts, np.ones(rows)).max()
        < lib.ct_events_get_max_count(rules.pointer, rows)
        <= rows / spacing + 2
    )


def test_peak_and_run_rules_combine_in_one_stream():
    samples, grid = generate_noise(20_000), GRIDS[2]
    mixed = Detector(create_random_model(grid, events=EventRules(peaks={"a": PeakRule(rows=9, spacing_rows=4)})))
    events = mixed.detect(samples)
    assert events == mixed.detect(np.array_split(samples, 131))
    runs = Detector(create_random_model(grid)).detect(samples)
    assert [event for event in events if event.label == "c"] == [event for event in runs if event.label == "c"]
    lengths = [round((event.end_s - event.start_s) * 16000) for event in events if event.label == "a"]
    assert set(lengths[1:-1]) == {9 * grid.stride * 64}
