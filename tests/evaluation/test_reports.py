"""The components of the HTML reports."""

import numpy as np

from tests.datasets.sounds import SAMPLE_RATE, add_whistle, generate_clip
from tests.evaluation.whistle_model import build_whistle_model, find_band_index
from toolchain.detection.detector import Detector
from toolchain.evaluation.predictions import predict_clips
from toolchain.reports.charts import HEIGHT, WIDTH, build_line_chart
from toolchain.reports.filters import extract_first_layer_filters


def test_first_layer_filters_peak_in_their_bands():
    low, high = extract_first_layer_filters(build_whistle_model())
    assert low.shape == (3, 8)
    assert (low[0].argmax(), high[0].argmax()) == (find_band_index("low"), find_band_index("high"))


def test_chart_axes_end_on_round_ticks():
    chart = build_line_chart("", "", {"a": [(0, 0), (7, 0.31)], "empty": []}, marker_x=4)
    assert (list(chart.x_ticks), list(chart.y_ticks)) == (["0", "2", "4", "6", "8"], ["0", "0.1", "0.2", "0.3", "0.4"])
    assert chart.paths == {"a": f"M0.0 {HEIGHT:.1f}h0L{WIDTH * 7 / 8:.1f} {HEIGHT * 9 / 40:.1f}"}
    assert chart.marker_x == WIDTH / 2


def test_excerpt_positions_locate_the_call_of_each_label():
    channels = np.array([generate_clip(seed, seconds=10) for seed in range(2)], float)
    add_whistle(channels[1], "low", 7)
    add_whistle(channels[0], "high", 2)
    predictions = predict_clips(Detector(build_whistle_model()), [channels.astype(np.int16)], ["low", "high"])
    assert predictions.peak_channels.tolist() == [[1, 0]]
    np.testing.assert_allclose(predictions.peak_offsets / SAMPLE_RATE, [[6.6, 1.6]], atol=0.6)
