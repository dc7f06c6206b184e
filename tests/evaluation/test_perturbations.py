"""The perturbations behind the conditions of a clip evaluation."""

import numpy as np
import pytest

from tests.datasets.sounds import SAMPLE_RATE, generate_clip
from toolchain.evaluation.perturbations import add_wind_noise, list_perturbations, normalize_rms, rotate_samples


def test_rotation_is_a_circular_shift():
    rotated = rotate_samples(np.arange(1000, dtype=np.int16), np.random.default_rng(0))
    assert rotated[0] != 0
    np.testing.assert_array_equal(rotated, (np.arange(1000) + rotated[0]) % 1000)


def test_rms_normalization_gives_minus_40_dbfs_at_any_input_level():
    for clip in (generate_clip(0), generate_clip(1, "low", level=30000), generate_clip(2) + 5000):
        assert 20 * np.log10(normalize_rms(clip, None).std() / 32768) == pytest.approx(-40, abs=0.01)
    assert not normalize_rms(np.zeros(10, np.int16), None).any()


@pytest.mark.parametrize("level", [100, 20000])
def test_wind_noise_is_below_200_hz_at_30_db_without_clipping(level):
    clip = np.rint(level * np.sin(2 * np.pi * 1000 * np.arange(SAMPLE_RATE) / SAMPLE_RATE)).astype(np.int16)
    power = np.abs(np.fft.rfft(add_wind_noise(clip, np.random.default_rng(0), sample_rate=SAMPLE_RATE))) ** 2
    assert 10 * np.log10(power[:200].sum() / power[200:].sum()) == pytest.approx(30, abs=0.01)


def test_wind_noise_is_skipped_at_low_sample_rates():
    assert "wind" not in list_perturbations(250)


def test_wind_noise_repeats_without_discontinuity_in_long_files():
    samples = np.resize(np.int16([10, -10]), 2**20 + 8)
    wind = add_wind_noise(samples, np.random.default_rng(0), sample_rate=16000) - samples
    np.testing.assert_allclose(wind[2**19 :], wind[: -(2**19)], atol=1)
    assert np.abs(np.diff(wind)).max() < 0.4 * wind.std()
