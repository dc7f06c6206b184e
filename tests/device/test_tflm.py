"""The tflm runtime's sources and refusals, which need no ESP-IDF."""

import re

import pytest

from toolchain.benchmarks.builder import NetworkBuilder
from toolchain.compiler.tflm import write_tflm_sources
from toolchain.errors import ToolchainError


def test_sources_contain_model_and_only_its_operators(tmp_path):
    net = NetworkBuilder((1, 8, 8, 2))
    tflite = net.build_tflite(net.add_pool(net.add_depthwise(net.add_depthwise(net.input, (3, 3)), (3, 3)), (2, 2)))
    write_tflm_sources(tflite, tmp_path)
    source = (tmp_path / "tflm_model.cpp").read_text()
    assert re.findall(r"operators\.Add(\w+)", source) == ["DepthwiseConv2D", "MaxPool2D"]
    assert bytes(map(int, re.findall(r"\d+", re.search(r"(?s)= \{(.*?)\}", source)[1]))) == tflite


@pytest.mark.parametrize(
    ("shape", "grow", "message"),
    [
        ((1, 4, 4, 8), lambda net, x: net.add_operator("ABS", [x]), "not supported: ABS"),
        (
            (1, 4, 4, 8),
            lambda net, x: net.add_convolution(x, 4, (3, 3), groups=2),
            r"CONV_2D.*grouped.*--runtime compiled",
        ),
        (
            (1, 1, 1, 1, 2),
            lambda net, x: net.add_operator(
                "STRIDED_SLICE", [x, *(net.add_int32_constant([n] * 5) for n in (0, 2, 1))]
            ),
            "STRIDED_SLICE.*over 4 axes",
        ),
        ((1, 40_000), lambda net, x: net.add_dense(x, 2), r"FULLY_CONNECTED.*40,000 values"),
        ((1, 1000, 1000, 1), lambda net, x: net.add_convolution(x, 8, (1, 1)), r"does not fit.*8,000,000 bytes"),
    ],
)
def test_unsupported_operator_is_rejected_by_name(shape, grow, message, tmp_path):
    net = NetworkBuilder(shape)
    with pytest.raises(ToolchainError, match=message):
        write_tflm_sources(net.build_tflite(grow(net, net.input)), tmp_path)
    assert not any(tmp_path.iterdir())
