from dataclasses import replace

import numpy as np
import pytest
from click.testing import CliRunner
from msgspec import structs

from tests.support.models import SAMPLE_RATE, create_random_model, create_tone_model, generate_tone
from toolchain import Detector
from toolchain.cli import main
from toolchain.model.spec import EventRules, Grid, PeakRule


def test_windows_without_calls_are_background():
    quiet = np.zeros(2 * SAMPLE_RATE, np.int16)
    detector = Detector(create_tone_model())
    rows = list(detector.presence(np.concatenate([quiet, generate_tone(1), quiet])))
    assert (rows[0].label, rows[0].start_s, rows[-1].label) == ("background", 0, "background")
    assert rows[-1].end_s == pytest.approx(5)
    assert {row.label for row in rows if 2 <= row.start_s < 2.5} == set(detector.model.spec.thresholds)


def test_event_bounds_match_window_bounds():
    detector = Detector(create_random_model(Grid(block=12, step=4, stride=2, offset=3), hop=24))
    samples = np.random.default_rng(0).integers(-9000, 9000, 5000).astype(np.int16)
    rows, events = list(detector.presence(samples)), detector.detect(samples)
    assert events
    assert {(e.label, e.start_s) for e in events} <= {(row.label, row.start_s) for row in rows}
    assert {(e.label, e.end_s) for e in events} <= {(row.label, row.end_s) for row in rows}


def test_peak_model_pools_presence_over_15_s():
    model, samples = create_tone_model(), np.zeros(40 * SAMPLE_RATE, np.int16)
    events = EventRules(peaks={"tone": PeakRule(rows=6, spacing_rows=8)})
    samples[20 * SAMPLE_RATE :][:SAMPLE_RATE] = generate_tone(1)
    rows = Detector(replace(model, spec=structs.replace(model.spec, events=events))).presence(samples)
    actual = [(row.label, row.start_s, row.end_s) for row in rows]
    assert actual == [("background", 0, 15), ("tone", 15, 30), ("background", 30, 40)]


def test_presence_rejects_biodcase_format(tmp_path):
    options = ["--presence", "--format", "biodcase", "--out", str(tmp_path / "submission.csv")]
    result = CliRunner().invoke(main, ["detect", "whales", str(tmp_path), *options])
    assert (result.exit_code, "submission holds events" in result.stderr) == (2, True)
