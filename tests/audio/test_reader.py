import os

import numpy as np
import pytest
import soundfile
import soxr

from toolchain.audio.batch_reader import BatchReader
from toolchain.audio.discovery import find_recordings
from toolchain.audio.reader import AudioReader, read_audio_info
from toolchain.audio.riff import read_metadata_chunks
from toolchain.errors import AudioError, ToolchainError

READER = AudioReader(sample_rate=16000)
NOISE = np.random.default_rng(0).integers(-32768, 32768, 300_000, np.int16)


def write_audio(path, samples, sample_rate=16000, subtype=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, samples, sample_rate, subtype)
    return path


@pytest.mark.parametrize(
    ("name", "subtype"), [("a.WAV", "PCM_16"), ("a.wav", "PCM_24"), ("a.wav", "FLOAT"), ("é, b.flac", "PCM_16")]
)
def test_all_formats_decode_to_identical_samples(tmp_path, name, subtype):
    samples = NOISE / 32768 if subtype == "FLOAT" else NOISE
    np.testing.assert_array_equal(READER.read_samples(write_audio(tmp_path / name, samples, subtype=subtype)), NOISE)


def test_opposite_phase_channels_do_not_cancel(tmp_path):
    path = write_audio(tmp_path / "a.wav", np.stack([NOISE // 2, -(NOISE // 2)], axis=1))
    np.testing.assert_array_equal(READER.read_samples(path), NOISE // 2)
    np.testing.assert_array_equal(AudioReader(sample_rate=16000, channel=2).read_samples(path), -(NOISE // 2))
    with pytest.raises(AudioError, match="no channel 3"):
        AudioReader(sample_rate=16000, channel=3).read_samples(path)


def test_resampling_preserves_timing_and_saturates(tmp_path):
    square = np.where(np.arange(441_000) // 441 % 2, -32768, 32767).astype(np.int16)
    samples = READER.read_samples(write_audio(tmp_path / "a.wav", square, 44100))
    assert len(samples) == 160_000
    halves = samples.reshape(-1, 2, 160)[:, :, 2:-2]
    assert halves[:, 0].min() > 25000
    assert halves[:, 1].max() < -25000


@pytest.mark.parametrize(("scale", "subtype"), [(1e-5, "PCM_24"), (5, "FLOAT")])
def test_rescaling_preserves_quiet_and_loud_audio(tmp_path, scale, subtype):
    path = write_audio(tmp_path / "a.wav", NOISE / 32768 * scale, subtype=subtype)
    assert np.corrcoef(AudioReader(sample_rate=16000, rescale=True).read_samples(path), NOISE)[0, 1] > 0.999


def test_sample_rate_below_model_band_is_rejected(tmp_path):
    with pytest.raises(AudioError, match="8000 Hz cannot hold the model's band, up to 7500 Hz"):
        AudioReader(sample_rate=16000, max_frequency_hz=7500).read_samples(write_audio(tmp_path / "a.wav", NOISE, 8000))


def test_recording_names_are_relative_and_unique(tmp_path):
    for name in ("x/a.wav", "x/deep/b.WAV", "x/._a.wav", "x/$RECYCLE.BIN/c.wav", "y/a.wav"):
        write_audio(tmp_path / name, NOISE[:10])
    (tmp_path / "x/deep/loop").symlink_to(tmp_path / "x")
    assert [recording.name for recording in find_recordings([tmp_path / "x"])] == ["a.wav", "deep/b.WAV"]
    both = find_recordings([tmp_path / "x", tmp_path / "y"])
    assert [recording.name for recording in both] == [f"{tmp_path}/x/a.wav", "deep/b.WAV", f"{tmp_path}/y/a.wav"]


def test_batch_reader_yields_intact_audio_and_lists_errors(tmp_path):
    (tmp_path / "1 empty.wav").touch()
    write_audio(tmp_path / "2 header.wav", NOISE[:0])
    cut = write_audio(tmp_path / "3 cut.flac", np.tile(NOISE, 2))
    cut.write_bytes(cut.read_bytes()[:-10_000])
    write_audio(tmp_path / "4 nan.wav", np.full(10, np.nan), subtype="FLOAT")
    write_audio(tmp_path / "5 good.wav", NOISE)
    batch = BatchReader(find_recordings([tmp_path]), READER)
    lengths = {recording.name: sum(map(len, chunks)) for recording, chunks in batch}
    assert list(lengths) == ["3 cut.flac", "5 good.wav"]
    assert lengths["3 cut.flac"] > len(NOISE)
    assert len(batch.errors) == 4


def test_unreadable_directory_and_unknown_format_are_reported(tmp_path, monkeypatch):
    def scan_directory(directory, original_scandir=os.scandir):
        if directory.name == "locked":
            raise PermissionError
        return original_scandir(directory)

    for name in ("a.wav", "locked/b.wav"):
        write_audio(tmp_path / name, NOISE[:10])
    (tmp_path / "c.m4a").write_bytes(bytes(100))
    monkeypatch.setattr(os, "scandir", scan_directory)
    batch = BatchReader(find_recordings([tmp_path]), READER)
    assert [recording.name for recording, _ in batch] == ["a.wav"]
    assert [error.split(":")[0] for error in batch.errors] == [f"{tmp_path}/c.m4a", f"{tmp_path}/locked"]


def test_batch_reader_raises_without_readable_audio(tmp_path):
    (tmp_path / "a.wav").touch()
    with pytest.raises(ToolchainError, match="No recording could be read"):
        list(BatchReader(find_recordings([tmp_path]), READER))


def read_until_error(path, reader=READER):
    chunks = []
    with pytest.raises(AudioError) as error:
        chunks.extend(reader.read_chunks(path))
    return np.concatenate(chunks), str(error.value)


@pytest.mark.parametrize("suffix", ["wav", "aiff", "flac", "w64", "mp3", "ogg"])
def test_truncated_file_yields_intact_samples_then_raises(tmp_path, suffix):
    path = write_audio(tmp_path / f"a.{suffix}", NOISE // 4)
    expected = READER.read_samples(path)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    samples, message = read_until_error(path)
    assert len(samples) > 0.4 * len(NOISE)
    np.testing.assert_array_equal(samples, expected[: len(samples)])
    assert f"{len(samples) / 16000:.1f} s" in message


@pytest.mark.parametrize(("riff", "data"), [(36, 0), (0, 0), (2**32 - 1, 2**32 - 1), (0x7FFFF024, 0x7FFFF000)])
def test_wav_with_unset_size_is_read_completely(tmp_path, riff, data):
    contents = bytearray(write_audio(tmp_path / "a.wav", NOISE).read_bytes())
    contents[4:8], contents[40:44] = riff.to_bytes(4, "little"), data.to_bytes(4, "little")
    (tmp_path / "a.wav").write_bytes(contents)
    np.testing.assert_array_equal(READER.read_samples(tmp_path / "a.wav"), NOISE)


@pytest.mark.parametrize(
    ("size", "declared_size", "tail"),
    [
        (2**32 + 2**20, 2**20, b""),
        (2**32 + 2**20, 2**20, b"guan\4\0\0\0note"),
        (2**33 + 2**20, 2**20, b"guan\4\0\0\0note"),
        (2**32 + 2**20, 2**32 - 1, b""),
        (2**32 + 2**20, 0, b""),
        (3 * 2**30, 0x7FFFF000, b""),
        (3 * 2**30, 3 * 2**30, b"guan\4\0\0\0note"),
    ],
)
def test_wav_with_overflowed_size_is_read_completely(tmp_path, size, declared_size, tail):
    path = write_audio(tmp_path / "a.wav", NOISE)
    with path.open("r+b") as file:  # sparse, so that it takes no disk space
        for offset, number in ((4, min(declared_size + 36 + len(tail), 2**32 - 1)), (40, declared_size)):
            file.seek(offset)
            file.write(number.to_bytes(4, "little"))
        file.seek(44 + size - NOISE.nbytes)
        file.write(NOISE.tobytes() + tail)
    assert read_audio_info(path).duration_s == size / 2 / 16000
    np.testing.assert_array_equal(np.concatenate(list(READER.read_chunks(path, start=size // 2 - len(NOISE)))), NOISE)
    assert read_metadata_chunks(path, (b"guan",)).get(b"guan", b"") == tail[8:]


def test_chunked_mp3_read_matches_single_read(tmp_path):
    path = write_audio(tmp_path / "a.mp3", NOISE // 4)
    np.testing.assert_allclose(READER.read_samples(path), soundfile.read(path)[0] * 32768, atol=1)


@pytest.mark.parametrize("suffix", ["mp3", "ogg", "flac"])
def test_concatenated_files_report_undecoded_data(tmp_path, suffix):
    first, second = (write_audio(tmp_path / f"{name}.{suffix}", NOISE // 4) for name in "ab")
    (joined_path := tmp_path / f"joined.{suffix}").write_bytes(first.read_bytes() + second.read_bytes())
    samples, message = read_until_error(joined_path)
    np.testing.assert_array_equal(samples, READER.read_samples(first))
    assert "only its first 18.8 s can be read" in message


def test_mp3_with_underestimated_length_reports_undecoded_data(tmp_path):
    path = write_audio(tmp_path / "a.mp3", np.concatenate([NOISE[:16000], np.zeros_like(NOISE)]))
    contents = path.read_bytes()
    path.write_bytes(contents[contents.index(contents[:2], 4) :])  # without the frame that declares its length
    assert "more follow" in read_until_error(path)[1]


def test_mp3_with_overestimated_length_is_read_completely(tmp_path):
    path = write_audio(tmp_path / "a.mp3", np.concatenate([np.zeros(16000, np.int16), NOISE // 4]))
    contents = path.read_bytes()
    path.write_bytes(contents[contents.index(contents[:2], 4) :])
    assert soundfile.info(path).duration > 30
    assert len(READER.read_samples(path)) / 16000 == read_audio_info(path).duration_s == pytest.approx(19.75, abs=0.2)


def test_truncated_mp3_is_detected_after_large_id3_tag(tmp_path):
    path = write_audio(tmp_path / "a.mp3", NOISE // 4)
    path.write_bytes(b"ID3\3\0\0\0\4\0\0" + bytes(2**16) + path.read_bytes()[: path.stat().st_size // 2])
    assert "is truncated" in read_until_error(path)[1]


@pytest.mark.parametrize(
    ("head", "tail"),
    [(b"", b"TAG" + bytes(125)), (b"", bytes(2**16)), (b"", b"APETAGEX\0\0\0\0\0\0\1\0" + b"x" * 2**16), (b"cut", b"")],
    ids=len,
)
def test_mp3_tags_and_padding_are_ignored(tmp_path, head, tail):
    path = write_audio(tmp_path / "a.mp3", NOISE // 4)
    path.write_bytes(head + path.read_bytes() + tail)
    assert len(READER.read_samples(path)) == len(NOISE)


@pytest.mark.parametrize(
    "tail", [b"TAG" + bytes(125), bytes(2**16), b"APETAGEX\0\0\0\0\0\0\1\0" + b"x" * 2**16], ids=len
)
def test_flac_tags_and_padding_are_ignored(tmp_path, tail):
    path = write_audio(tmp_path / "a.flac", NOISE)
    path.write_bytes(path.read_bytes() + tail)
    np.testing.assert_array_equal(READER.read_samples(path), NOISE)


@pytest.mark.parametrize(("sample_rate", "output_rate"), [(44100, 16000), (100, 250), (22001, 16000), (8000, 250)])
def test_segmented_resampling_matches_single_pass_from_any_start(tmp_path, sample_rate, output_rate):
    noise = np.resize(NOISE // 4, 300_000 * sample_rate // output_rate)
    path, reader = write_audio(tmp_path / "a.wav", noise, sample_rate), AudioReader(sample_rate=output_rate)
    expected = reader.read_samples(path)
    np.testing.assert_allclose(expected, soxr.resample(noise.astype(np.float32), sample_rate, output_rate), atol=0.6)
    for start in (1000, 290_001):
        np.testing.assert_array_equal(np.concatenate(list(reader.read_chunks(path, start=start))), expected[start:])


def test_16_bit_content_in_24_bit_file_is_not_rescaled(tmp_path):
    path = write_audio(tmp_path / "a.wav", NOISE // 64, subtype="PCM_24")
    np.testing.assert_array_equal(AudioReader(sample_rate=16000, rescale=True).read_samples(path), NOISE // 64)


def test_real_recorder_files_are_read_completely(shared_data):
    recordings = find_recordings([shared_data / "formats"])
    assert len(recordings) >= 12
    for recording in recordings:
        assert abs(len(READER.read_samples(recording.path)) - soundfile.info(recording.path).duration * 16000) <= 1


def test_samples_beyond_declared_size_are_reported(tmp_path):
    contents, declared_size = bytearray(write_audio(tmp_path / "a.wav", NOISE).read_bytes()), 32_000
    contents[4:8], contents[40:44] = (declared_size + 36).to_bytes(4, "little"), declared_size.to_bytes(4, "little")
    (tmp_path / "a.wav").write_bytes(contents)
    samples, message = read_until_error(tmp_path / "a.wav")
    np.testing.assert_array_equal(samples, NOISE[: declared_size // 2])
    assert "its header counts only 1.0 s, and 0.6 MB more follow" in message


@pytest.mark.parametrize("tail", [b"iXML\0\0\1\0" + b"x" * 2**16, bytes(2**16), b"ID3\4" + b"x" * 2**16], ids=len)
def test_trailing_wav_metadata_and_padding_are_ignored(tmp_path, tail):
    path = write_audio(tmp_path / "a.wav", NOISE)
    path.write_bytes(path.read_bytes() + tail)
    np.testing.assert_array_equal(READER.read_samples(path), NOISE)


def test_broken_directory_symlink_is_reported(tmp_path):
    write_audio(tmp_path / "a.wav", NOISE[:10])
    for name, target in {"north": "unplugged", "round": "round", "latest.log": "gone.log"}.items():
        (tmp_path / name).symlink_to(tmp_path / target)
    batch = BatchReader(find_recordings([tmp_path]), READER)
    assert [recording.name for recording, _ in batch] == ["a.wav"]
    assert [error.split(":")[0] for error in batch.errors] == [f"{tmp_path}/north", f"{tmp_path}/round"]


def test_error_message_escapes_non_unicode_file_name(tmp_path):
    (path := tmp_path / os.fsdecode(b"caf\xe9.wav")).touch()
    with pytest.raises(AudioError) as error:
        READER.read_samples(path)
    assert str(error.value).encode().endswith(rb"caf\udce9.wav: is empty.")
