"""A data set and a model directory of the synthetic whistles. Tests must not modify them."""

import pytest

from tests.datasets.sounds import generate_clip, write_wav
from toolchain.model.storage import save_model

AMPLITUDES = {"near": 2000, "mid": 250, "<far>": 40}


@pytest.fixture(scope="session")
def data_directory(tmp_path_factory):
    """Validation has 6 clips of each label at each distance, 2 with both labels, and 40 negatives (5 are leaked)."""
    directory = tmp_path_factory.mktemp("data")
    for index in range(36):
        label, distance = ("low", "high")[index % 2], list(AMPLITUDES)[index // 2 % 3]
        samples = generate_clip(index, label, level=AMPLITUDES[distance])
        write_wav(directory / f"val/{label}/W_{index // 6}_{distance}.wav", samples)
    for index in range(2):
        write_wav(directory / f"val/low+high/W_{index}_near.wav", generate_clip(50 + index, "low", "high"))
    for index in range(40):
        samples = generate_clip(100 + index, *["low"] * (index in (0, 10)), level=300)  # two have an unlabeled call
        for split in ("train", "val") if index < 5 else ("val",):
            write_wav(directory / f"{split}/noise/{index}.wav", samples)
    return directory


@pytest.fixture(scope="session")
def model_directory(tmp_path_factory):
    from tests.evaluation.whistle_model import build_whistle_model  # loads TensorFlow

    directory = tmp_path_factory.mktemp("model")
    save_model(build_whistle_model(), directory, extra_files={})
    return directory
