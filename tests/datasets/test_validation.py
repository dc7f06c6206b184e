import numpy as np

from tests.datasets.sounds import generate_clip, write_wav
from toolchain.datasets.loader import load_dataset
from toolchain.datasets.validation import check_data


def get_findings(directory):
    return "\n".join(check_data(load_dataset(directory)).findings)


def test_valid_data_gives_no_findings(tmp_path):
    for n in range(20):
        write_wav(tmp_path / ("wren", "noise")[n % 2] / f"XC{n}.wav", generate_clip(n) * (1 + n // 2))
    assert get_findings(tmp_path) == ""


def test_check_reports_each_defect(tmp_path):
    for n, split in enumerate(["train"] * 4 + ["val"] * 2):
        write_wav(tmp_path / split / f"wren/W_{min(n, 3)}_{n}.wav", generate_clip(n, "low"))
        write_wav(tmp_path / split / f"noise/{n}.wav", generate_clip(10 + n))
    write_wav(tmp_path / "train/wren/W_3_again.wav", generate_clip(30, "low"))
    write_wav(tmp_path / "val/noise/copy.flac", generate_clip(10), subtype="PCM_24")
    write_wav(tmp_path / "train/noise/mislabelled.wav", generate_clip(0, "low"))
    write_wav(tmp_path / "train/Wren/loud.wav", np.resize(np.int16([32767, -32768]), 800))
    write_wav(tmp_path / "train/noise/flat.wav", np.zeros(800, np.int16))
    (tmp_path / "train/noise/broken.wav").write_text("not audio")
    text = get_findings(tmp_path)
    for expected in (
        "1 of 5 validation files are identical to training files, such as val/noise/copy.flac",
        "1 group(s) have files in both training and validation, such as W_3",
        "1 sound(s) appear under two labels, such as train/noise/mislabelled.wav and train/wren/W_0_0.wav",
        "Loudness alone scores average precision 1.000 for wren on the validation clips",
        "1 file(s) are clipped",
        "1 file(s) are silent, such as train/noise/flat.wav",
        "1 file(s) could not be read",
        "Read Wren as wren",
    ):
        assert expected in text


def test_quiet_24_bit_files_have_distinct_fingerprints(tmp_path):
    for n, name in enumerate(["train/wren/a.wav", "val/wren/b.wav"]):
        write_wav(tmp_path / name, generate_clip(n) / 2**28, subtype="PCM_24")
    assert "identical" not in get_findings(tmp_path)


def test_check_reports_known_defects_of_yellowhammer_set(shared_data):
    text = get_findings(shared_data / "yellowhammer")
    assert "246 of 1156 validation files are identical to training files" in text
    assert "average precision 0.864 for Yellowhammer on the validation clips" in text
    assert "group(s)" not in text
