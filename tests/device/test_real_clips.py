"""The shipped models on the Yellowhammer validation clips: Python, the boards and TFLM give the same bytes."""

import numpy as np
import pytest
from tflite_micro.python.tflite_micro import runtime

from toolchain import Detector
from toolchain.audio.discovery import list_audio_files
from toolchain.audio.reader import AudioReader
from toolchain.device.connection import connect_board
from toolchain.device.parity import check_parity, generate_probe_clips
from toolchain.device.target import Target
from toolchain.features.extraction import LogMelExtractor, normalize_log_mel
from toolchain.model.storage import load_model


@pytest.fixture(scope="module", params=["yellowhammer-paper", "yellowhammer"])
def model(request):
    return load_model(request.param)


@pytest.fixture(scope="module")
def clips(shared_data):
    reader = AudioReader(sample_rate=16000)
    return [
        (path.name, reader.read_samples(path)) for path in list_audio_files(shared_data / "yellowhammer/Validation_Set")
    ]


def test_tflm_on_training_features_matches_stream(model, clips):
    interpreter = runtime.Interpreter.from_bytes(model.tflite)
    extract, detector = LogMelExtractor(model.spec.front_end), Detector(model)
    for name, samples in [*clips, *generate_probe_clips(model)]:
        features = normalize_log_mel(model.spec.normalisation, extract(samples), block=model.spec.grid.block)
        interpreter.set_input(features.reshape(model.plan.input.shape), 0)
        interpreter.invoke()
        np.testing.assert_array_equal(interpreter.get_output(0).ravel(), detector.outputs(samples).ravel(), name)


def test_vector_code_matches_host_on_real_clips(model, clips):
    with connect_board(model, Target("sim")) as board:
        assert check_parity(board.session, model, clips[::40]).differences == []
