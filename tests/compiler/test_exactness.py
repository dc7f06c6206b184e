"""Every layer's output equals TFLM's, on the portable kernels and on the vector kernels in the simulator."""

import os
from dataclasses import replace

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from tests.compiler.random_graphs import RandomGraph
from tests.compiler.runners import (
    ALL_INT8_VALUES,
    VectorKernels,
    assert_matches_tflm,
    generate_random_int8,
    run_portable_kernels,
)
from toolchain.benchmarks.builder import NetworkBuilder
from toolchain.benchmarks.networks import NETWORKS
from toolchain.compiler.plan import compile_network
from toolchain.tflite_io.graph import OPERATOR_INPUT_COUNTS
from toolchain.tflite_io.reader import read_graph

SEEDS = range(int(os.environ.get("CALLTRAP_RANDOM_GRAPHS", "240")))


def get_conv_settings(plan):
    (settings,) = [call.settings.fields for call in plan.calls if call.kernel == "conv"]
    return settings


@pytest.mark.parametrize("seed", SEEDS)
def test_random_graph_matches_tflm(seed, kernels):
    assert_matches_tflm(RandomGraph(seed).build_random_model(), kernels)


def test_random_graphs_cover_supported_operators():
    seen = {
        operator.name for seed in SEEDS for operator in read_graph(RandomGraph(seed).build_random_model()).operators
    }
    assert OPERATOR_INPUT_COUNTS.keys() - seen == {"EXPAND_DIMS", "PADV2", "SQUEEZE"}  # covered by the next test


def test_squeeze_expand_dims_and_padv2_match_tflm(kernels):
    net = NetworkBuilder((1, 1, 9, 5))
    x = net.add_operator("SQUEEZE", [net.input], (9, 5))
    x = net.add_operator("EXPAND_DIMS", [x, net.add_int32_constant(0)], (1, 9, 5))
    value = net.add_tensor((), x.scale, x.zero_point, np.array(77, np.int8))
    x = net.add_operator("PADV2", [x, net.add_int32_constant([(0, 0), (2, 1), (0, 3)]), value], (1, 12, 8))
    _, layers = assert_matches_tflm(net.build_tflite(x), kernels)
    assert layers[0][:16] == bytes([77] * 16)


@pytest.mark.parametrize("name", NETWORKS)
def test_benchmark_network_matches_tflm(name, kernels):
    _, layers = assert_matches_tflm(NETWORKS[name](), kernels)
    assert all(len(set(layer)) > 1 for layer in layers)


def test_2026_baseline_fits_internal_ram(shared_data, kernels):
    plan, _ = assert_matches_tflm((shared_data / "peer-models/biodcase2026/test_Baseline.tflite").read_bytes(), kernels)
    assert not plan.has_external_memory


@pytest.mark.parametrize("channels", [1, 2, 7, 16, 19])
@pytest.mark.parametrize("kernel", [(3, 3), (8, 8), (2, 5), (1, 7)])
@pytest.mark.parametrize("depthwise", [False, True])
def test_asymmetric_same_padding_matches_tflm(channels, kernel, depthwise, kernels):
    net = NetworkBuilder((1, 10, 12, channels))
    x = net.add_convolution(
        net.input, channels, kernel, stride=(2, 2), same=True, depthwise=depthwise, activation="NONE"
    )
    assert_matches_tflm(net.build_tflite(x), kernels)


class UniformWeights(NetworkBuilder):
    """Sets all weights to `weight` for worst-case sums, with scales at which an overflow changes the output."""

    weight = 0

    def draw_weights(self, shape):
        return np.full(shape, self.weight, np.int8)

    def draw_channel_scales(self, channels):
        return np.full(channels, 0.01)


@pytest.mark.parametrize("weight", [-128, -127, 127])
@pytest.mark.parametrize("value", [-128, 127])
@pytest.mark.parametrize(("depthwise", "kernel"), [(True, (1, 32)), (True, (7, 7)), (False, (1, 2)), (False, (5, 5))])
def test_worst_case_sums_do_not_overflow_accumulators(weight, value, depthwise, kernel, kernels):
    net = UniformWeights((1, 8, 40, 16))
    net.weight = weight
    tflite = net.build_tflite(net.add_convolution(net.input, 16, kernel, depthwise=depthwise, activation="NONE"))
    _, layers = assert_matches_tflm(tflite, kernels, np.full(net.input.shape, value, np.int8))
    assert not {127, 128} & set(layers[0])


@pytest.mark.parametrize("activation", [0, 1])
@pytest.mark.parametrize("exponents", [(-40, 6), (-17, -3), (-24, -10), (-4, 0)])
def test_extreme_scales_and_rounding_ties_match_tflm(exponents, activation, kernels):
    """Each channel's sums step by one across the boundary between two output values, which exercises rounding."""
    net, channels = NetworkBuilder((1, 1, 256, 1)), 128
    factors = np.exp2(np.linspace(*exponents, channels))
    factors[::4] = np.exp2(np.round(np.log2(factors[::4])))
    boundaries = (net.rng.integers(-100, 100, channels) + 0.5) / factors
    scales = factors / net.input.scale
    weights = net.add_tensor((channels, 1, 1, 1), scales, 0, np.ones((channels, 1, 1, 1), np.int8))
    bias = net.add_int32_constant(np.clip(boundaries, -(2**31) + 256, 2**31 - 256), factors)
    options = {"stride_h": 1, "stride_w": 1, "fused_activation_function": activation}
    x = net.add_operator("CONV_2D", [net.input, weights, bias], (1, 1, 256, channels), (1.0, -7), **options)
    plan, _ = assert_matches_tflm(net.build_tflite(x), kernels, ALL_INT8_VALUES.reshape(net.input.shape))
    assert get_conv_settings(plan)["requantization"].fields["outlier_count"] < channels


@pytest.mark.parametrize("dead_channels", [slice(None, None, 3), slice(None)])
def test_dead_channels_use_vector_requantization(dead_channels, kernels):
    """A batch normalization whose gain has decayed leaves a tiny scale and a large bias."""
    net, factors = NetworkBuilder((1, 5, 6, 4)), np.full(20, 2e-3)
    factors[dead_channels] = 1e-8
    weights = net.add_tensor((20, 1, 1, 4), factors / net.input.scale, 0, net.draw_weights((20, 1, 1, 4)))
    bias = net.add_int32_constant(np.arange(-10, 10) / factors, factors)
    x = net.add_operator("CONV_2D", [net.input, weights, bias], (1, 5, 6, 20), (1.0, -7), stride_h=1, stride_w=1)
    plan, _ = assert_matches_tflm(net.build_tflite(x), kernels)
    assert get_conv_settings(plan)["requantization"].fields["outlier_count"] == 0


def test_strided_average_pool_groups_pixels_when_channels_are_few(kernels):
    net = NetworkBuilder((1, 40, 40, 3))
    plan, _ = assert_matches_tflm(net.build_tflite(net.add_pool(net.input, (2, 2), name="AVERAGE_POOL_2D")), kernels)
    assert "pixels a vector" in plan.layers[0].path


@pytest.mark.parametrize("name", ["ADD", "SUB", "MUL"])
@pytest.mark.parametrize("scale", [1e-4, 0.03, 0.04, 5.0])
def test_binary_operator_matches_tflm_on_all_int8_pairs(name, scale, kernels):
    net = NetworkBuilder((256, 1))
    other = net.add_tensor((1, 256), scale, 100, ALL_INT8_VALUES[None])
    assert_matches_tflm(net.build_tflite(net.add_binary(name, net.input, other)), kernels, ALL_INT8_VALUES[:, None])


@pytest.mark.parametrize("name", ["HARD_SWISH", "LOGISTIC", "TANH", "SOFTMAX"])
@pytest.mark.parametrize("scale", [0.001, 0.011, 0.0625, 0.19, 1.7, 20.0])
def test_activation_matches_tflm_on_all_int8_values(name, scale, kernels):
    net = NetworkBuilder((64, 4), scale=scale)
    output = {"HARD_SWISH": (0.7 * scale, -100), "TANH": (1 / 128, 0)}.get(name, (1 / 256, -128))
    x = net.add_operator(name, [net.input], None, output, beta=1.0)
    assert_matches_tflm(
        net.build_tflite(x), kernels, np.random.default_rng(0).permutation(ALL_INT8_VALUES).reshape(64, 4)
    )


@pytest.mark.parametrize("count", [1, 2, 3, 6, 7, 64, 125, 1000])
def test_average_pool_rounds_once(count, kernels):
    """The sums sweep through the remainders of the division, on both sides of zero."""
    net = NetworkBuilder((1, 1, count, 64))
    sums = np.linspace(-count, count, 64).round().astype(int)
    sums[:6] = [sign * (count // 2 + delta) for sign in (-1, 1) for delta in (-1, 0, 1)]
    block = np.sign(sums) * (np.arange(count)[:, None] < np.abs(sums))
    tflite = net.build_tflite(net.add_pool(net.input, (1, count), name="AVERAGE_POOL_2D"))
    assert_matches_tflm(tflite, kernels, block.astype(np.int8).reshape(net.input.shape))


@pytest.mark.parametrize("name", ["MEAN", "SUM"])
@pytest.mark.parametrize(("count", "gain"), [(2, 1.0), (3, 1.37), (4, 2.9), (8, 1.6), (13, 4.4)])
def test_short_reductions_use_vector_requantization(name, count, gain, kernels):
    """The input covers every possible sum."""
    sums = np.arange(255 * count + 1)
    block = (np.clip(sums - 255 * np.arange(count)[:, None], 0, 255) - 128).astype(np.int8)
    net = NetworkBuilder(block.shape)
    net.input = replace(net.input, zero_points=np.array([-128]))
    scale = net.input.scale / gain * (count if name == "SUM" else 1)
    x = net.add_operator(name, [net.input, net.add_int32_constant([0])], sums.shape, (scale, -128))
    plan, _ = assert_matches_tflm(net.build_tflite(x), kernels, block)
    assert get_conv_settings(plan)["requantization"].fields["outlier_count"] == 0


def test_multiple_outputs_are_concatenated_in_order(kernels):
    net = NetworkBuilder((1, 37))
    hidden = net.add_dense(net.input, 21, activation="RELU")
    plan, layers = assert_matches_tflm(
        net.build_tflite(net.add_dense(hidden, 3), net.add_dense(hidden, 2), hidden), kernels
    )
    assert [output.size for output in plan.outputs] == [3, 2, 21]
    assert layers[-1] == layers[1] + layers[2] + layers[0]


def test_space_to_batch_pads_with_zero_point(kernels):
    """TFLM leaves the padding undefined, so LiteRT's reference kernel gives the expected bytes."""
    net = NetworkBuilder((1, 13, 3))
    tflite = net.build_tflite(
        net.add_operator(
            "SPACE_TO_BATCH_ND", [net.input, net.add_int32_constant([4]), net.add_int32_constant([(4, 3)])], (4, 5, 3)
        )
    )
    block, plan = generate_random_int8(net.input.shape), compile_network(tflite)
    interpreter = Interpreter(model_content=tflite, experimental_op_resolver_type=OpResolverType.BUILTIN_REF)
    interpreter.allocate_tensors()
    interpreter.set_tensor(net.input.index, block)
    interpreter.invoke()
    expected = interpreter.get_tensor(plan.outputs[0].index).tobytes()
    assert run_portable_kernels(plan, block)[-1] == VectorKernels(kernels).run_plan(plan, block)[-1] == expected
