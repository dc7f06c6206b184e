import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from tests.support.ocean_audio import FRONT_END
from toolchain.detection.attention_baseline.head import TemporalHead
from toolchain.model.attention_spec import HeadConfig

PULSE = HeadConfig(median_frames=1, alpha=0.05, max_gap_s=1, max_overlap=0.2, min_s=0.92, median_s=1.38, max_s=1.93)
MOAN = HeadConfig(median_frames=5, alpha=0.1, max_gap_s=8, max_overlap=0.3, min_s=13, median_s=23, max_s=29)


def create_attention(*runs):
    weights = np.ones(60)
    for start, stop, *height in runs:
        weights[start:stop] = height or 20
    return weights / weights.sum()


def decode_calls(config, *windows, streaming=True):
    """Each window is its confidence and its attention, or None where the label is absent."""
    head, regions = TemporalHead(config, FRONT_END), []
    for index, window in enumerate(windows):
        if window:
            head.add_window(30 * index, *window)
        if streaming:
            regions += head.pop_final_regions(30 * (index + 1))
    return sorted((region.start, region.stop) for region in regions + head.pop_final_regions())


@pytest.mark.parametrize(("frame_count", "is_kept"), [(4, False), (5, True), (9, True), (10, False)])
def test_duration_limits_filter_regions(frame_count, is_kept):
    assert decode_calls(PULSE, (0.9, create_attention((10, 10 + frame_count)))) == [(10, 10 + frame_count)] * is_kept


def test_limits_between_frames_accept_nearest_length():
    assert decode_calls(replace(PULSE, min_s=0.9, median_s=0.95, max_s=0.95), (0.9, create_attention((10, 15)))) == [
        (10, 15)
    ]


def test_flat_attention_has_no_region():
    assert decode_calls(replace(PULSE, max_s=20), (0.9, create_attention())) == []


def test_alpha_raises_threshold_by_standard_deviations():
    window = 0.9, create_attention((10, 15), (40, 45, 6))
    assert decode_calls(PULSE, window) == [(10, 15), (40, 45)]
    assert decode_calls(replace(PULSE, alpha=1), window) == [(10, 15)]


def test_median_filter_bridges_dip_and_drops_spike():
    window = 0.9, create_attention((10, 13), (14, 17), (40, 41))
    assert decode_calls(PULSE, window) == []
    assert decode_calls(replace(PULSE, median_frames=3), window) == [(10, 17)]


@pytest.mark.parametrize(("start", "expected"), [(20, [(10, 25)]), (21, [(10, 15), (21, 26)])])
def test_regions_merge_up_to_max_gap(start, expected):
    assert decode_calls(PULSE, (0.9, create_attention((10, 15), (start, start + 5)))) == expected


@pytest.mark.parametrize(
    ("second", "expected"),
    [
        ((0.9, create_attention((11, 18))), [(41, 48)]),  # more confident
        ((0.7, create_attention((11, 18))), [(40, 47)]),
        ((0.8, create_attention((11, 18, 200))), [(41, 48)]),  # a higher peak
        ((0.85, create_attention((11, 16))), [(40, 47)]),  # more confident, but short
        ((0.8, create_attention((10, 17))), [(40, 47)]),  # the same in every way
        ((0.9, create_attention((15, 22))), [(40, 47), (45, 52)]),  # too little overlap to be one call
    ],
)
def test_higher_ranked_duplicate_is_kept(second, expected):
    assert decode_calls(PULSE, (0.8, create_attention((40, 47))), second) == expected


def test_long_call_is_merged_before_duration_limits():
    window = 0.9, create_attention((20, 40))
    assert decode_calls(MOAN, *[window] * 3) == [(20, 100)]
    assert decode_calls(MOAN, *[window] * 2) == decode_calls(MOAN, *[window] * 6) == []
    assert decode_calls(MOAN, *[window] * 3, None, None, *[window] * 3) == [(20, 100), (170, 250)]


runs = st.builds(lambda start, length: (start, start + length), st.integers(0, 55), st.integers(4, 12))
window = st.tuples(st.floats(0.5, 1), st.lists(runs, max_size=3).map(lambda runs: create_attention(*runs)))


@given(st.sampled_from([PULSE, MOAN]), st.lists(st.none() | window, max_size=12))
def test_streaming_matches_single_pass(config, windows):
    assert decode_calls(config, *windows) == decode_calls(config, *windows, streaming=False)
