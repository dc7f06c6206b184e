"""Operator fusion, memory planning and rejection of invalid models."""

import contextlib
from dataclasses import replace

import numpy as np
import pytest

from tests.compiler.random_graphs import RandomGraph
from tests.compiler.runners import ALL_INT8_VALUES, assert_matches_tflm, generate_random_int8
from toolchain.benchmarks.builder import NetworkBuilder
from toolchain.benchmarks.networks import NETWORKS
from toolchain.compiler.host import HostNetwork
from toolchain.compiler.plan import compile_network
from toolchain.errors import ToolchainError
from toolchain.tflite_io.reader import read_graph


def get_layer_names(plan):
    return [layer.name for layer in plan.layers]


def test_pool_and_relu_fuse_into_convolution_across_reshapes(kernels):
    net = NetworkBuilder((1, 1, 40, 16))
    x = net.add_reshape(net.add_convolution(net.input, 16, (1, 3), activation="NONE"), (1, 38, 1, 16))
    x = net.add_operator("RELU", [net.add_pool(x, (4, 1))])
    plan, _ = assert_matches_tflm(net.build_tflite(x), kernels)
    assert get_layer_names(plan) == ["conv_2d + max_pool_2d + relu"]
    assert (plan.layers[0].tensor.index, plan.layers[0].output_bytes, plan.macs) == (x.index, 9 * 16, 38 * 16 * 48)


def test_second_consumer_prevents_fusion(kernels):
    net = NetworkBuilder((1, 6, 6, 4))
    x = net.add_convolution(net.input, 16, (3, 3))
    plan, _ = assert_matches_tflm(net.build_tflite(net.add_pool(x, (2, 2)), x), kernels)
    assert get_layer_names(plan) == ["conv_2d", "max_pool_2d"]


def test_unary_chain_fuses_into_one_lookup(kernels):
    net = NetworkBuilder((1, 300))
    x = net.add_logistic(net.add_binary("MUL", net.input, net.add_random_constant((), 0.02)))
    plan, _ = assert_matches_tflm(net.build_tflite(x), kernels)
    assert [call.kernel for call in plan.calls] == ["lookup"]


def test_swish_fuses_into_one_lookup(kernels):
    net = NetworkBuilder((1, 300))
    plan, _ = assert_matches_tflm(
        net.build_tflite(net.add_binary("MUL", net.input, net.add_logistic(net.input))), kernels
    )
    assert [call.kernel for call in plan.calls] == ["lookup"]


@pytest.mark.parametrize(
    ("gains", "layers"),
    [
        ([3, 100, 0], ["conv_2d + max_pool_2d", "mul", "add"]),
        ([3, 100, -9], ["conv_2d", "mul", "max_pool_2d", "add"]),
    ],
)
def test_max_pool_is_hoisted_above_batch_norm_unless_gain_is_negative(gains, layers, kernels):
    net = NetworkBuilder((1, 9, 8, 2))
    x = net.add_binary(
        "MUL", net.add_convolution(net.input, 3, (2, 2)), net.add_tensor((3,), 0.01, 0, np.array(gains, np.int8))
    )
    x = net.add_binary("ADD", x, net.add_random_constant((3,), x.scale / 3))
    plan, _ = assert_matches_tflm(net.build_tflite(net.add_pool(x, (2, 2))), kernels)
    assert get_layer_names(plan) == layers


@pytest.mark.parametrize(("ratio", "kernel"), [(0.7319, "linear"), (0.5, "add")])
def test_add_uses_affine_kernel_unless_rounding_ties_occur(ratio, kernel, kernels):
    net = NetworkBuilder((256, 1))
    other = net.add_tensor((1, 256), net.input.scale * ratio, 3, ALL_INT8_VALUES[None])
    tflite = net.build_tflite(net.add_operator("ADD", [net.input, other], (256, 256)))
    plan, _ = assert_matches_tflm(tflite, kernels, ALL_INT8_VALUES[:, None])
    assert plan.calls[-1].kernel == kernel


def test_sequential_layers_reuse_arena_memory():
    net = NetworkBuilder((1, 32, 32, 16))
    x = net.input
    for _ in range(8):
        x = net.add_convolution(x, 16, (1, 1))
    assert compile_network(net.build_tflite(x)).arena_bytes < 2.6 * x.size


def test_batch_outputs_match_single_block_outputs():
    network = HostNetwork(compile_network(NETWORKS["dilated"]()))
    blocks = generate_random_int8((3, 256, 20))
    assert [row.tobytes() for row in network.run(blocks)] == [network.trace_layers(block)[-1] for block in blocks]
    assert network.run(blocks[:0]).shape == (0, network.plan.outputs[0].size)
    with pytest.raises(TypeError):
        network.run(blocks.astype(np.float32))


def get_compile_error(tflite):
    with pytest.raises(ToolchainError) as error:
        compile_network(tflite)
    return str(error.value)


def test_error_names_unsupported_operators():
    net = NetworkBuilder((1, 8))
    assert "not supported: ABS, GELU." in get_compile_error(
        net.build_tflite(net.add_operator("ABS", [net.add_operator("GELU", [net.input])]))
    )


def test_error_explains_dynamic_batch_size():
    net = NetworkBuilder((1, 8))
    assert "fixes the batch size at 1" in get_compile_error(net.build_tflite(net.add_operator("SHAPE", [net.input])))


def test_compile_rejects_float_weights():
    net = NetworkBuilder((1, 8))
    weights = net.add_tensor((2, 8), 1.0, 0, np.ones((2, 8), np.float32))
    assert "float32" in get_compile_error(
        net.build_tflite(net.add_operator("FULLY_CONNECTED", [net.input, weights], (1, 2)))
    )


def test_compile_rejects_asymmetric_weights():
    net = NetworkBuilder((1, 8))
    weights = net.add_tensor((2, 8), 0.1, 5, np.ones((2, 8), np.int8))
    message = get_compile_error(net.build_tflite(net.add_operator("FULLY_CONNECTED", [net.input, weights], (1, 2))))
    assert "FULLY_CONNECTED" in message
    assert "zero point" in message


def test_compile_rejects_wrong_output_shape():
    net = NetworkBuilder((1, 8, 8, 4))
    x = net.add_operator(
        "MAX_POOL_2D", [net.input], (1, 9, 9, 4), stride_h=1, stride_w=1, filter_height=2, filter_width=2
    )
    assert "expected (1, 8, 8, 4)" in get_compile_error(net.build_tflite(x))


def test_compile_rejects_tensor_larger_than_psram():
    net = NetworkBuilder((1, 1000, 1000, 1))
    x = net.add_convolution(net.input, 64, (1, 1))
    assert f"does not fit the ESP32-S3: its tensor {x.index} takes 64,000,000 bytes" in get_compile_error(
        net.build_tflite(x)
    )


def test_compile_rejects_weights_larger_than_flash():
    net = NetworkBuilder((1, 2000))
    assert "does not fit the ESP32-S3" in get_compile_error(net.build_tflite(net.add_dense(net.input, 2000)))


@pytest.mark.parametrize("content", [b"", b"RIFF....WAVEfmt "])
def test_compile_rejects_non_tflite_file(content):
    assert "not a .tflite file" in get_compile_error(content)


def test_compile_rejects_truncated_file():
    tflite = NETWORKS["narrow"]()
    for length in range(8, len(tflite) - 16, len(tflite) // 50):
        assert "corrupt or truncated" in get_compile_error(tflite[:length])


@pytest.mark.parametrize("seed", range(12))
def test_bit_flips_raise_toolchain_error_or_run_safely(seed):
    """Any exception other than ToolchainError, or a crash in the kernels, fails the test."""
    tflite, rng = RandomGraph(seed).build_random_model(), np.random.default_rng(seed)
    rejected_count = 40
    for _ in range(40):
        corrupted = bytearray(tflite)
        for byte_index in rng.integers(len(tflite), size=4):
            corrupted[byte_index] ^= 1 << rng.integers(8)
        with contextlib.suppress(ToolchainError):
            network = HostNetwork(compile_network(bytes(corrupted)))
            network.run(generate_random_int8((1, network.plan.input.size)))
            rejected_count -= 1
    assert rejected_count


def test_read_graph_round_trips_written_model():
    net = NetworkBuilder((1, 9, 7, 3))
    net.input = replace(net.input, name='a "name" */')
    x = net.add_convolution(net.input, 5, (3, 2), stride=(2, 1), dilation=(1, 3))
    graph = read_graph(net.build_tflite(x))
    (operator,) = graph.operators
    assert (graph.input.name, graph.input.shape, graph.input.scale) == (net.input.name, (1, 9, 7, 3), net.input.scale)
    assert (operator.name, operator.options["stride_h"], operator.options["dilation_w_factor"]) == ("CONV_2D", 2, 3)
    assert (operator.inputs[1].data.shape, operator.inputs[1].scales.size) == ((5, 3, 2, 3), 5)
    assert (graph.outputs[0].shape, graph.outputs[0].zero_point) == ((1, 4, 4, 5), -128)
