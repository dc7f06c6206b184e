import librosa
import numpy as np
import pytest
import pywt
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage, signal

from tests.support.ocean_audio import FRONT_END, SAMPLE_RATE, generate_ocean_audio
from toolchain.detection.attention_baseline.features import AttentionFeatureExtractor
from toolchain.model.attention_spec import Standardization


def compute_windows(*chunks, standardization=None):
    features = AttentionFeatureExtractor(FRONT_END, standardization)
    return np.concatenate([features.compute_features(segment) for segment in features.generate_segments(chunks)])


def test_channels_match_reference_implementation():
    samples = generate_ocean_audio(70, [(55, 56, 20), (10, 30, 17)])
    audio = signal.sosfilt(signal.butter(4, [5, 124], "bandpass", output="sos", fs=SAMPLE_RATE), samples)
    hz = librosa.fft_frequencies(sr=SAMPLE_RATE, n_fft=1024)
    band = (hz >= 5) & (hz <= 120)
    power = np.abs(librosa.stft(audio, n_fft=1024, win_length=500, hop_length=50)) ** 2
    for index in (3, 9):
        levels = librosa.power_to_db(power[band, 30 * index : 30 * index + 60], ref=np.max, top_db=None)
        levels -= ndimage.gaussian_filter1d(levels.mean(axis=1), 15)[:, None]
        low, high = np.percentile(levels, [5, 95])
        expected = np.zeros((513, 60, 3))
        expected[band, :, 0] = (levels - low) / (high - low) * 40 - 20
        expected[band, :, 1] = np.gradient(expected[band, :, 0], axis=0)
        parts = pywt.wavedec(audio[1500 * index - 25 :][:3000], "db4", "periodization", 3)
        for part, rows in zip(parts, [hz < 15.625, (hz >= 15.625) & (hz < 31.25)], strict=False):
            energy = [10 * np.log10(np.mean(part[np.arange(50 * n, 50 * n + 50) // 8] ** 2)) for n in range(60)]
            expected[band & rows, :, 2] = energy - np.mean(energy)
        np.testing.assert_allclose(compute_windows(samples)[index], expected, atol=0.1)


def test_pulse_appears_at_its_time_and_frequency():
    window = compute_windows(generate_ocean_audio(30, [(9.7, 10.3, 20)]))[1]
    row, frame = np.unravel_index(window[..., 0].argmax(), (513, 60))
    assert row * SAMPLE_RATE / 1024 == pytest.approx(20, abs=0.3)
    assert frame == 20
    assert abs(window[row, :, 2].argmax() - 20) <= 1


@given(st.integers(1, 8000), st.lists(st.integers(0, 8000), max_size=6))
def test_features_do_not_depend_on_chunking(length, split_indices):
    samples = generate_ocean_audio(length / SAMPLE_RATE)
    np.testing.assert_allclose(
        compute_windows(*np.split(samples, sorted(split_indices))), compute_windows(samples), atol=1e-3
    )


@pytest.mark.parametrize(("samples", "count"), [(1, 1), (250, 1), (2950, 1), (2951, 2), (4450, 2), (4451, 3)])
def test_window_count_is_minimum_that_covers_audio(samples, count):
    assert compute_windows(generate_ocean_audio(samples / SAMPLE_RATE)).shape == (count, 513, 60, 3)


def test_features_are_invariant_to_gain_and_offset():
    samples = generate_ocean_audio(30, [(9, 10, 20)])
    np.testing.assert_allclose(compute_windows(samples * 4 + 5000), compute_windows(samples), atol=0.01)


def test_silence_gives_zeros():
    np.testing.assert_allclose(compute_windows(np.zeros(5000, np.int16)), 0, atol=0.01)


def test_channels_are_standardized():
    statistics = Standardization(mean=(1, 2, 3), deviation=(4, 5, 6))
    expected = (compute_windows(generate_ocean_audio(12)) - statistics.mean) / statistics.deviation
    np.testing.assert_allclose(
        compute_windows(generate_ocean_audio(12), standardization=statistics), expected, atol=1e-4
    )
