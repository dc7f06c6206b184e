"""The C stream against a simple reference implementation."""

from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.models import SAMPLE_RATE, create_random_model, create_tone_model, generate_tone
from toolchain import Detector, ToolchainError
from toolchain.compiler.host import HostNetwork
from toolchain.detection.scores import convert_outputs_to_scores
from toolchain.features.extraction import LogMelExtractor, normalize_log_mel
from toolchain.model.spec import EventRules, Grid

GRIDS = [
    Grid(block=9, step=2, stride=2),
    Grid(block=5, step=5, stride=5),
    Grid(block=14, step=6, stride=2, offset=4),
    Grid(block=11, step=1, stride=1, offset=5),
]


def generate_noise(count, seed=0):
    rng = np.random.default_rng(seed)
    envelope = np.repeat(10 ** rng.uniform(1, 3.7, count // 100 + 1), 100)[:count]
    return (rng.normal(size=count) * envelope).astype(np.int16)


def compute_expected_outputs(model, samples):
    spec, grid = model.spec, model.spec.grid
    log_mel = LogMelExtractor(spec.front_end)(samples)
    timestep_count = 1 + max(0, -((grid.span - len(log_mel)) // grid.stride)) if len(log_mel) else 0
    blocks = np.zeros((-(-timestep_count // grid.timestep_count), grid.block, spec.front_end.bands), np.int8)
    for index, block in enumerate(blocks):
        start = index * grid.step - grid.offset
        inside = log_mel[max(start, 0) : start + grid.block]
        block[max(-start, 0) :][: len(inside)] = normalize_log_mel(spec.normalisation, inside)
    return HostNetwork(model.plan).run(blocks).reshape(-1, len(spec.labels))[:timestep_count]


def compute_expected_spans(above_threshold, rules):
    events, run = [], []
    for timestep, is_active in enumerate(above_threshold):
        run += [timestep] * int(is_active)
        if run and (
            timestep - run[-1] > rules.max_gap_rows
            or timestep - run[0] + 1 >= rules.max_rows
            or timestep == len(above_threshold) - 1
        ):
            events += [(run[0], run[-1])] * (len(run) >= rules.min_rows)
            run = []
    return events


@pytest.mark.parametrize("grid", GRIDS)
@given(
    count=st.integers(0, 3000),
    hop=st.sampled_from([7, 32, 64]),
    split_indices=st.lists(st.integers(0, 3000), max_size=12),
)
def test_outputs_do_not_depend_on_chunking(grid, count, hop, split_indices):
    model, samples = create_random_model(grid, hop=hop), generate_noise(count)
    detector, chunks = Detector(model), np.split(samples, sorted(split_indices))
    np.testing.assert_array_equal(detector.outputs(chunks), compute_expected_outputs(model, samples))
    assert detector.detect(chunks) == detector.detect(samples)


@pytest.mark.parametrize("activation", ["sigmoid", "softmax"])
@given(grid=st.sampled_from(GRIDS), min_length=st.integers(1, 3), gap=st.integers(0, 3), max_length=st.integers(3, 12))
def test_events_match_reference_rules(activation, grid, min_length, gap, max_length):
    rules = EventRules(min_rows=min_length, max_gap_rows=gap, max_rows=max_length)
    model, samples = create_random_model(grid, activation=activation, events=rules), generate_noise(40_000)
    detector = Detector(model)
    scores, all_events = convert_outputs_to_scores(model, detector.outputs(samples)), detector.detect(samples)
    assert {event.label for event in all_events} <= model.spec.thresholds.keys()
    for label, threshold in model.spec.thresholds.items():
        column = scores[:, model.spec.labels.index(label)]
        spans = compute_expected_spans(column >= threshold, rules)
        events = [event for event in all_events if event.label == label]
        assert [round(event.start_s * SAMPLE_RATE) for event in events] == [
            first * grid.stride * 64 for first, _ in spans
        ]
        ends = [min((last * grid.stride + grid.span) * 64, len(samples)) for _, last in spans]
        assert [round(event.end_s * SAMPLE_RATE) for event in events] == ends
        assert [event.score for event in events] == pytest.approx([column[a : b + 1].max() for a, b in spans], abs=2e-4)


def test_calls_at_both_ends_are_detected_without_drift():
    starts = [0, 7.3, 900.1, 1799.8]
    samples = np.random.default_rng(0).integers(-50, 50, 1800 * SAMPLE_RATE, np.int16)
    for start in starts:
        samples[round(start * SAMPLE_RATE) :][: SAMPLE_RATE // 5] += generate_tone(0.2)
    events = Detector(create_tone_model()).detect(np.array_split(samples, 777))
    assert len(events) == len(starts)
    for event, start in zip(events, starts, strict=True):
        assert start - 0.55 <= event.start_s <= start
        assert start + 0.2 - 1e-9 <= event.end_s <= min(start + 0.75, 1800)
    assert all(first.end_s < second.start_s for first, second in pairwise(events))


def test_classify_returns_maximum_window_score():
    quiet = np.random.default_rng(0).integers(-50, 50, 5 * SAMPLE_RATE, np.int16)
    detector = Detector(create_tone_model())
    assert detector.classify(quiet)["tone"] < 0.1
    assert detector.classify(np.concatenate([quiet, generate_tone(0.2), quiet]))["tone"] > 0.9


def test_float_samples_are_refused():
    with pytest.raises(ToolchainError, match="int16"):
        Detector(create_tone_model()).detect(np.zeros(100))
