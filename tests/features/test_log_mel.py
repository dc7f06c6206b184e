import numpy as np
import pytest
import scipy.signal
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from toolchain.benchmarks.frontend_accuracy import compute_log_mel_errors_db
from toolchain.errors import ToolchainError
from toolchain.features.config import WINDOW_SIZES, LogMelConfig, NormalizationConfig
from toolchain.features.extraction import LogMelExtractor, normalize_log_mel
from toolchain.features.filterbank import design_front_end
from toolchain.features.tables import DB_PER_LOG_MEL_UNIT

PAPER_CONFIG = LogMelConfig(sample_rate=16000, window=2048, hop=1024, bands=16, low_hz=125, high_hz=7500)
BIRD_CONFIG = LogMelConfig(
    sample_rate=16000, window=512, hop=512, bands=16, low_hz=2500, high_hz=7800, preemphasis=True
)


def compute_log_mel_db(config, samples):
    return LogMelExtractor(design_front_end(config))(samples) * DB_PER_LOG_MEL_UNIT


def compute_errors_db(config, clips, within_db=40):
    return compute_log_mel_errors_db(design_front_end(config), clips, within_db=within_db)


def convert_to_pcm16(audio):
    return np.round(audio).clip(-32768, 32767).astype(np.int16)


@pytest.mark.parametrize("window", WINDOW_SIZES)
@pytest.mark.parametrize("preemphasis", [False, True])
@pytest.mark.parametrize("amplitude", [50, 1000, 32767])
def test_noise_at_any_amplitude_matches_librosa(window, preemphasis, amplitude):
    config = LogMelConfig(
        sample_rate=16000, window=window, hop=window // 2, bands=7, low_hz=0, high_hz=8000, preemphasis=preemphasis
    )
    noise = np.random.default_rng(window).uniform(-amplitude, amplitude, 9 * window + 5)
    assert compute_errors_db(config, [convert_to_pcm16(noise)]).mean() < 0.06


@given(
    window=st.sampled_from(WINDOW_SIZES),
    preemphasis=st.booleans(),
    cycles=st.floats(0.1, 0.45),
    amplitude=st.integers(100, 60000),
)
def test_tone_does_not_overflow(window, preemphasis, cycles, amplitude):
    """A tone puts all the energy in one bin, which is the worst case for the FFT's headroom."""
    config = LogMelConfig(
        sample_rate=16000, window=window, hop=window, bands=4, low_hz=0, high_hz=8000, preemphasis=preemphasis
    )
    tone = convert_to_pcm16(amplitude * np.sin(2 * np.pi * cycles * np.arange(3 * window)))
    assert compute_errors_db(config, [tone], within_db=6).max() < 0.1


@pytest.mark.parametrize("config", [PAPER_CONFIG, BIRD_CONFIG])
def test_full_scale_impulse_does_not_overflow(config):
    impulse = np.zeros(config.window, np.int16)
    impulse[config.window // 2 :][:2] = 32767, -32768
    assert compute_errors_db(config, [impulse], within_db=10).max() < 0.1


def test_silence_returns_floor_value():
    assert compute_log_mel_db(BIRD_CONFIG, np.zeros(1024, np.int16)) == pytest.approx(-100, abs=0.01)


def test_preemphasis_preserves_accuracy_in_wind():
    rng = np.random.default_rng(0)
    wind = scipy.signal.sosfilt(scipy.signal.butter(8, 200, fs=16000, output="sos"), rng.normal(size=32000))
    assert (
        compute_errors_db(BIRD_CONFIG, [convert_to_pcm16(wind / wind.std() * 6000 + rng.normal(0, 30, 32000))]).mean()
        < 0.15
    )


@pytest.mark.parametrize("config", [PAPER_CONFIG, BIRD_CONFIG])
def test_real_clips_match_librosa(config, shared_data):
    paths = sorted(shared_data.glob("yellowhammer/Validation_Set/*/*.flac"))[::8]
    errors = compute_errors_db(config, [soundfile.read(path, dtype="int16")[0] for path in paths])
    assert errors.mean() <= 0.05
    assert np.percentile(errors, 99) <= 0.5


@pytest.mark.parametrize(("samples", "frames"), [(0, 0), (1, 1), (2048, 1), (2049, 2), (3072, 2), (32000, 31)])
def test_frames_cover_every_sample(samples, frames):
    assert compute_log_mel_db(PAPER_CONFIG, np.ones(samples, np.int16)).shape == (frames, 16)


def test_design_rejects_bands_narrower_than_fft_bin():
    with pytest.raises(ToolchainError, match="cannot resolve 30 bands"):
        design_front_end(LogMelConfig(sample_rate=16000, window=64, hop=64, bands=30, low_hz=0, high_hz=1000))


@given(st.integers(1, 300), st.integers(1, 20), st.booleans(), st.floats(0.1, 1), st.floats(-20, 20))
def test_normalization_subtracts_center_and_divides_by_step(frames, bands, band_means, step_db, centre_db):
    log_mel = np.random.default_rng(frames).integers(-8000, 2000, (frames, bands), np.int16)
    centered = (log_mel - band_means * log_mel.mean(axis=0)) * DB_PER_LOG_MEL_UNIT - centre_db
    config = NormalizationConfig(band_means=band_means, step_db=step_db, centre_db=centre_db)
    features = normalize_log_mel(config, log_mel, block=frames + 2)
    assert np.abs(features[:frames] - (centered / step_db).clip(-128, 127)).max() < 0.8
    assert not features[frames:].any()
