"""The pinned ESP-NN behind our guards, in the simulator, against TFLM's reference kernels."""

import shutil

import numpy as np
import pytest

from tests.compiler.random_graphs import RandomGraph
from tests.device.esp_nn_shapes import build_random_layer
from tests.device.tflm_runner import LinkedTflm, link_every_operator, run_wheel
from toolchain.benchmarks.builder import NetworkBuilder
from toolchain.compiler.tflm import find_esp_nn_limitation
from toolchain.model.storage import load_model
from toolchain.resources import get_cache_directory
from toolchain.tflite_io.reader import read_graph

CONVOLUTION, DEPTHWISE, SCRATCH = "conv_s8", "depthwise_conv_s8", "get_depthwise_conv_scratch_size"
# The guarded function, the input's shape and the layer.
FAULTS = {
    "uneven padding": (CONVOLUTION, (1, 9, 9, 8), lambda net, x: net.add_convolution(x, 4, (4, 4), same=True)),
    "window past a short input": (
        CONVOLUTION,
        (1, 1, 9, 3),
        lambda net, x: net.add_convolution(x, 4, (2, 3), stride=(2, 1), same=True),
    ),
    "depthwise batch": (DEPTHWISE, (3, 5, 7, 8), lambda net, x: net.add_depthwise(x, (3, 3))),
    "padding in tiles": (DEPTHWISE, (1, 40, 40, 16), lambda net, x: net.add_depthwise(x, (5, 5), same=True)),
    "padding on one axis": (
        SCRATCH,
        (1, 8, 8, 16),
        lambda net, x: net.add_depthwise(x, (3, 3), stride=(1, 2), same=True),
    ),
    "large strided depthwise": (
        SCRATCH,
        (1, 32, 20, 64),
        lambda net, x: net.add_depthwise(x, (3, 3), stride=(2, 2), same=True),
    ),
    "unaligned rows": ("fully_connected_per_ch_s8", (5, 21), lambda net, x: net.add_dense(x, 8)),
    "unaligned rows, one scale": ("fully_connected_s8", (5, 21), lambda net, x: net.add_dense(x, 8, per_channel=False)),
    "oblong average": ("avg_pool_s8", (1, 4, 8, 8), lambda net, x: net.add_pool(x, (2, 2), name="AVERAGE_POOL_2D")),
    "maximum with ReLU": ("max_pool_s8", (1, 8, 8, 4), lambda net, x: net.add_pool(x, (1, 2), activation="RELU")),
    "a short product": (
        "mul_elementwise_s8",
        (1, 7),
        lambda net, x: net.add_binary("MUL", x, net.add_random_constant(x.shape, 0.05)),
    ),
}


@pytest.fixture(scope="module")
def elf(idf_route, tmp_path_factory):
    linked = link_every_operator(load_model("yellowhammer"), get_cache_directory() / "esp-idf-tflm", idf_route)
    return shutil.copyfile(linked, tmp_path_factory.mktemp("tflm") / "calltrap.elf")


@pytest.fixture(scope="module")
def tflm(elf):
    return LinkedTflm(elf)


def check_network(tflm, tflite, seeds=(0,), offset=0):
    for seed in seeds:
        block = np.random.default_rng(seed).integers(-128, 128, read_graph(tflite).input.shape, np.int8)
        assert tflm.run_network(tflite, block, offset=offset) == run_wheel(tflite, block), "differs"


@pytest.mark.parametrize("fault", FAULTS)
def test_tflm_output_is_correct_only_with_each_guard(fault, tflm, elf):
    function, shape, grow = FAULTS[fault]
    net = NetworkBuilder(shape)
    tflite, seeds = net.build_tflite(grow(net, net.input)), range(max(2, 500 // net.input.size))
    check_network(tflm, tflite, seeds)
    unguarded = LinkedTflm(elf)
    unguarded.remove_guard(f"esp_nn_{function}_esp32s3")
    with pytest.raises(AssertionError, match=r"differs|overran|outside"):
        check_network(unguarded, tflite, seeds)


def test_tflm_keeps_ordinary_layers_on_the_vector_kernels(tflm):
    net = NetworkBuilder((1, 16, 16, 16))
    x = net.add_depthwise(net.add_convolution(net.input, 16, (3, 3), same=True), (3, 3), stride=(2, 2), same=True)
    x = net.add_pool(net.add_pool(net.add_convolution(x, 16, (1, 1)), (2, 2)), (2, 2), name="AVERAGE_POOL_2D")
    check_network(tflm, net.build_tflite(net.add_dense(net.add_reshape(net.add_binary("MUL", x, x), (1, -1)), 8)))
    assert [name for name in tflm.machine.profile() if name.endswith("_ansi")] == []


def test_tflm_keeps_a_wide_dense_layer_off_the_stack(tflm):
    net = NetworkBuilder((1, 16))
    check_network(tflm, net.build_tflite(net.add_dense(net.input, 4000)))
    assert tflm.machine.stack_bytes < 6000


@pytest.mark.parametrize("first", range(0, 600, 100))
def test_tflm_matches_on_random_layers(first, tflm):
    for seed in range(first, first + 100):
        print("seed", seed)
        check_network(tflm, build_random_layer(seed), offset=(0, 0, 4, 8)[seed % 4])


def test_tflm_matches_on_random_graphs(tflm):
    for seed in range(200):
        print("seed", seed)
        tflite = RandomGraph(seed).build_random_model()
        if not any(map(find_esp_nn_limitation, read_graph(tflite).operators)):
            check_network(tflm, tflite)
