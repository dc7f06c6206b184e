import numpy as np
import pytest
import soundfile

from toolchain.audio import reader
from toolchain.audio.decoder import AudioDecoder, open_decoder
from toolchain.audio.reader import AudioReader

SAMPLE_RATE = 16000
READER = AudioReader(sample_rate=SAMPLE_RATE, rescale=True)
NOISE = np.random.default_rng(0).normal(0, 1, 400_000)


def write_audio(directory, samples, subtype="FLOAT", sample_rate=SAMPLE_RATE):
    soundfile.write(directory / "a.wav", samples, sample_rate, subtype)
    return directory / "a.wav"


@pytest.mark.parametrize("sample_rate", [SAMPLE_RATE, 22050])
@pytest.mark.parametrize(
    ("subtype", "value", "length"),
    [("FLOAT", value, 1) for value in (1000, 3e38, np.nan, -np.inf)] + [("FLOAT", 1e20, 800), ("PCM_24", 0.99, 8000)],
)
def test_outliers_leave_the_rest_of_the_file_unchanged(tmp_path, sample_rate, subtype, value, length):
    samples = NOISE * 2e-5
    expected = READER.read_samples(write_audio(tmp_path, samples, subtype, sample_rate))
    samples[100 : 100 + length] = value
    actual = READER.read_samples(write_audio(tmp_path, samples, subtype, sample_rate))
    assert expected.std() > 30
    np.testing.assert_allclose(actual[SAMPLE_RATE:], expected[SAMPLE_RATE:], atol=1)


@pytest.mark.parametrize("scale", [2.0**-30, 2.0**10, 2.0**29])
def test_float_file_scale_does_not_affect_samples(tmp_path, scale):
    expected = READER.read_samples(write_audio(tmp_path, NOISE * 2.0**-15))
    actual = READER.read_samples(write_audio(tmp_path, NOISE * scale))
    assert np.corrcoef(actual, expected)[0, 1] > 0.9999


def test_loud_call_in_quiet_file_is_not_clipped(tmp_path):
    samples, call = NOISE * 1e-6, np.sin(np.arange(SAMPLE_RATE)) / 2
    samples[SAMPLE_RATE : 2 * SAMPLE_RATE] += call
    assert (
        np.corrcoef(READER.read_samples(write_audio(tmp_path, samples))[SAMPLE_RATE : 2 * SAMPLE_RATE], call)[0, 1]
        > 0.999
    )


def test_gain_tracks_level_without_steps(tmp_path, monkeypatch):
    monkeypatch.setattr(reader, "_SEGMENT_SAMPLES", 2**15)
    envelope = np.geomspace(1e-7, 1e-2, len(NOISE))
    actual = READER.read_samples(write_audio(tmp_path, np.sign(NOISE) * envelope))
    magnitudes = np.abs(actual.astype(int))
    assert magnitudes.min() >= 12  # 32 LSB at the first boundary, 8 dB above the first sample
    assert np.abs(np.diff(magnitudes)).max() == 1


@pytest.mark.parametrize("sample_rate", [SAMPLE_RATE, 22050])
def test_samples_do_not_depend_on_start_or_other_channels(tmp_path, monkeypatch, sample_rate):
    monkeypatch.setattr(reader, "_SEGMENT_SAMPLES", 2**15)
    samples = NOISE * np.geomspace(1e-7, 100, len(NOISE))
    samples[::50_001] = 1e30
    path = write_audio(tmp_path, np.c_[samples, samples[::-1]], sample_rate=sample_rate)
    expected = READER.read_samples(path)
    for start in (1, 2**15, 2**16 - 1, 200_000, len(expected) - 1):
        with open_decoder(path) as decoder:
            actual = np.concatenate(list(READER.read_channels(decoder, [1, 2], start=start)), axis=1)
        np.testing.assert_array_equal(actual[0], expected[start:])


@pytest.mark.parametrize("subtype", ["PCM_24", "FLOAT"])
def test_resampled_16_bit_content_matches_16_bit_file(tmp_path, subtype):
    samples = np.rint(NOISE * 5) / 32768
    expected = READER.read_samples(write_audio(tmp_path, samples, "PCM_16", 22050))
    np.testing.assert_array_equal(READER.read_samples(write_audio(tmp_path, samples, subtype, 22050)), expected)


def test_24_bit_file_is_decoded_once(tmp_path, monkeypatch):
    frame_counts, read_chunks = [], AudioDecoder.read_chunks

    def count_frames(*arguments):
        for chunk in read_chunks(*arguments):
            frame_counts.append(chunk.shape[1])
            yield chunk

    monkeypatch.setattr(AudioDecoder, "read_chunks", count_frames)
    READER.read_samples(write_audio(tmp_path, NOISE * 1e-4, "PCM_24"))
    assert sum(frame_counts) == len(NOISE)
