"""Simulated cycles are deterministic for one compiler, so a regression of more than 1% fails."""

import pytest

from tests.contract.inputs import BENCHMARK_COMMAND, HOST_BENCHMARK_COMMAND, PROFILE_COMMAND
from tests.contract.interface import assert_released_keys, run_json_command

TOLERANCE = 1.01
PROFILE_BASELINES = {
    "yellowhammer": {"features": 212_758, "network": 14_723, "cycles_per_second": 175_486},
    "whales": {"features": 1_499_933, "network": 2_592_258, "cycles_per_second": 14_920},
}
BENCHMARK_BASELINES = {
    "yellowhammer, clip": 227_481,
    "yellowhammer, RAM bytes": 9_333,
    "yellowhammer, a second of listening": 175_486,
    "yellowhammer-paper, clip": 407_856,
    "yellowhammer-paper, network": 24_094,
    "wide-convolution, MAC a cycle": 8.917,
    "separable, MAC a cycle": 3.470,
    "keyword-spotter, MAC a cycle": 3.849,
    "residual, MAC a cycle": 6.740,
    "dilated, MAC a cycle": 4.861,
    "squeeze-excite, MAC a cycle": 1.398,
    "narrow, MAC a cycle": 1.634,
    "normalised, MAC a cycle": 3.351,
    "window 256, hop 100, 13 bands, a frame": 2_128,
    "window 1024, hop 441, 64 bands, a frame": 8_674,
    "window 2048, hop 512, 40 bands, a frame": 12_874,
}


@pytest.mark.parametrize("model", PROFILE_BASELINES)
def test_profile_stays_within_cycle_limits(model):
    profile = run_json_command(PROFILE_COMMAND.format(model=model))
    assert_released_keys(PROFILE_COMMAND, profile)
    assert profile["source"] == "simulated"
    for name, baseline in PROFILE_BASELINES[model].items():
        assert 0 < (profile | profile["cycles"])[name] <= baseline * TOLERANCE, name


def test_benchmark_stays_within_cycle_limits():
    result = run_json_command(BENCHMARK_COMMAND)
    assert_released_keys(BENCHMARK_COMMAND, result)
    assert result["source"] == "simulated"
    metrics = {metric["name"]: metric for metric in result["figures"]}
    for name, baseline in BENCHMARK_BASELINES.items():
        value = metrics[name]["value"]
        assert 0 < (baseline / value if metrics[name]["more_is_better"] else value / baseline) <= TOLERANCE, name


def test_host_benchmark_measures_every_model():
    result = run_json_command(HOST_BENCHMARK_COMMAND, exit_codes=(0, 1))  # 36 s of audio misses the speed targets
    assert_released_keys(HOST_BENCHMARK_COMMAND, result)
    assert result["source"] == "host"
    assert len(result["figures"]) >= 9
    assert all(metric["value"] > 0 for metric in result["figures"])
    assert {"librosa and LiteRT", "whales-paper"} <= {metric["peer_name"] for metric in result["figures"]}
