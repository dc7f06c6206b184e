import pytest

from toolchain.model.storage import load_any_model, load_model
from toolchain.model.types import Network


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("yellowhammer", {"has_firmware", "has_bounded_memory"}),
        ("whales", {"has_firmware", "has_bounded_memory", "predicts_peaks", "localizes_calls"}),
        ("whales-paper", {"localizes_calls"}),
    ],
)
def test_shipped_model_has_expected_capabilities(name, expected):
    model = load_any_model(name)
    capabilities = ("has_firmware", "has_bounded_memory", "predicts_peaks", "localizes_calls")
    assert {capability for capability in capabilities if getattr(model, capability)} == expected


def test_bare_network_has_no_audio_model():
    model = load_model("yellowhammer")
    assert model.audio_model is model
    assert Network("bare", model.tflite).audio_model is None
