import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

from toolchain.compiler.host import HostNetwork
from toolchain.compiler.plan import compile_network
from toolchain.errors import ToolchainError
from toolchain.importers.onnx_importer import load_onnx
from toolchain.importers.onnx_operators import CONVERTERS
from toolchain.tflite_io.reader import read_graph

# The input's shape, the nodes, and the shape of each weight.
PAPER = (
    "N, 1, 16, 30",
    """a = Conv(x, w1, b1) b = Relu(a) c = Conv(b, w2) d = MaxPool<kernel_shape = [1, 8], strides = [1, 8]>(c)
    e = Flatten(d) f = Gemm<transB = 1>(e, w3, b3) g = Relu(f) h = MatMul(g, w4) y = Softmax<axis = 1>(h)""",
    {"w1": (4, 1, 8, 8), "b1": (4,), "w2": (1, 4, 9, 9), "w3": (8, 1), "b3": (8,), "w4": (8, 2)},
)
ONE_DIMENSION = (
    "1, 6, 20",
    """v = Constant<value = float[6] {1, 2, 1, 2, 1, 2}>() a = BatchNormalization(x, gain, bias, bias, v)
    b = Conv<pads = [2, 0]>(a, w1) c = LeakyRelu<alpha = 0.2>(b) d = Conv<group = 4, dilations = [2]>(c, w2)
    e = AveragePool<kernel_shape = [3], pads = [1, 1], count_include_pad = 1>(d) f = GlobalMaxPool(e) y = Flatten(f)""",
    {"gain": (6,), "bias": (6,), "w1": (4, 6, 3), "w2": (8, 1, 3)},
)
BRANCHES = (
    "1, 8, 12, 1",
    """a = Transpose<perm = [0, 3, 1, 2]>(x) b = Conv<strides = [2, 2], pads = [1, 1, 1, 1]>(a, w1)
    c = Conv<auto_pad = "SAME_UPPER", dilations = [1, 2]>(b, w2) d = Add(b, c) e = Mul(d, gain)
    f = Concat<axis = 1>(e, b) pads = Constant<value_ints = [0, 0, 1, 0, 0, 0, 0, 2]>() g = Pad(f, pads)
    axes = Constant<value_ints = [2]>() h = ReduceMean<keepdims = 0>(g, axes)
    shape = Shape<end = 1>(h) rest = Constant<value_ints = [-1]>() flat = Concat<axis = 0>(shape, rest)
    i = Reshape(h, flat) y = Gemm(i, w3)""",
    {"w1": (3, 1, 3, 3), "w2": (3, 3, 2, 3), "gain": (3, 1, 1), "w3": (48, 3)},
)
# As PyTorch writes the parts of a ResNet or a MobileNet.
PYTORCH = (
    "1, 1, 18, 28",
    """a = Conv(x, w1) b = MaxPool<kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1]>(a) c = PRelu(b, slopes)
    d = Conv<group = 4, strides = [1, 2], pads = [1, 1, 1, 1]>(c, w2) e = HardSwish(d) f = Conv<group = 2>(e, w3)
    g = MaxPool<kernel_shape = [3, 2], strides = [2, 2], ceil_mode = 1>(f) h = HardSigmoid<alpha = 0.16667>(g)
    last = Constant<value_int = -1>() one = Constant<value_ints = [1]>() two = Constant<value_ints = [2]>()
    end = Constant<value_ints = [9223372036854775807]>() i = Slice(h, one, end, two) j = Gather<axis = 3>(i, last)
    whole = Constant<value_int = 2>() gain = CastLike(whole, j) k = Mul(j, gain) y = Flatten(k)""",
    {"w1": (4, 1, 3, 3), "slopes": (4, 1, 1), "w2": (4, 1, 3, 3), "w3": (6, 2, 1, 1)},
)


def save_onnx(path, shape, nodes, weights, opset=18):
    model = onnx.parser.parse_model(
        f'<ir_version: 9, opset_import: ["" : {opset}]> network (float[{shape}] x) => (float[N, M] y) {{ {nodes} }}'
    )
    rng = np.random.default_rng(0)
    for name, size in weights.items():
        values = rng.normal(0, np.prod(size[1:]) ** -0.5, size).astype(np.float32)
        model.graph.initializer.append(onnx.numpy_helper.from_array(values, name))
    onnx.save(model, path)
    return model


@pytest.mark.parametrize(
    "network", [PAPER, ONE_DIMENSION, BRANCHES, PYTORCH], ids=["paper", "one-dimension", "branches", "pytorch"]
)
def test_int8_network_matches_reference_runtime(tmp_path, network):
    reference = ReferenceEvaluator(save_onnx(tmp_path / "a.onnx", *network))
    original = load_onnx(tmp_path / "a.onnx")
    inputs = np.random.default_rng(1).standard_normal((12, *original.shape[1:]), np.float32)
    expected = np.concatenate([reference.run(None, {"x": example[None]})[0] for example in inputs])
    np.testing.assert_allclose(original.run(inputs), expected, atol=1e-4)

    tflite = original.quantize(inputs)
    plan = compile_network(tflite)
    features = (np.rint(inputs / plan.input.scale) + plan.input.zero_point).clip(-128, 127).astype(np.int8)
    outputs = (HostNetwork(plan).run(features).astype(int) - plan.outputs[0].zero_point) * plan.outputs[0].scale
    assert np.abs(outputs - expected).max() < 0.05 * np.ptp(expected)
    assert [operator.name for operator in read_graph(tflite).operators].count("TRANSPOSE") <= 1


@pytest.mark.parametrize("opset", [9, 11])
def test_older_operator_set_keeps_its_semantics(tmp_path, opset):
    nodes = """v = Constant<value = float[2] {4, 4}>() m = Constant<value = float[2] {1, 1}>()
    a = BatchNormalization<momentum = 0.9, epsilon = 0.0>(x, m, m, m, v) b = Softmax(a) y = Flatten(b)"""
    save_onnx(tmp_path / "a.onnx", "N, 2, 3", nodes, {}, opset)
    inputs = np.random.default_rng(1).standard_normal((1, 2, 3), np.float32)
    exponentials = np.exp(inputs / 2).reshape(1, -1)  # that softmax is over all axes but the first
    np.testing.assert_allclose(load_onnx(tmp_path / "a.onnx").run(inputs), exponentials / exponentials.sum(), atol=1e-5)


def test_intermediate_mismatch_is_detected_despite_saturated_output(tmp_path, monkeypatch):
    monkeypatch.setitem(CONVERTERS, "Relu", CONVERTERS["Identity"])
    nodes = "a = Relu(x) far = Constant<value_float = 50.0>() b = Add(a, far) y = Sigmoid(b)"
    save_onnx(tmp_path / "a.onnx", "1, 8", nodes, {})
    with pytest.raises(ToolchainError, match="its converted Relu differs"):
        load_onnx(tmp_path / "a.onnx")


@pytest.mark.parametrize(
    ("shape", "nodes", "weights", "message"),
    [
        ("1, 4", "a = Erf(x) y = Sqrt(a)", {}, "unsupported ONNX operator.s. Erf, Sqrt"),
        ("1, 4, T", "y = Flatten(x)", {}, "static dimensions"),
        ("1, 4096, 4096", "y = Flatten(x)", {}, "over the limit"),
        ("1, 4, 9", "a = MaxPool<kernel_shape = [3], dilations = [2]>(x) y = Flatten(a)", {}, "MaxPool.*dilated"),
        ("1, 4", "y = Relu(missing)", {}, "not a valid ONNX file"),
        ("1, 4, 4", "a = AveragePool<kernel_shape = [3], pads = [2, 0]>(x) y = Flatten(a)", {}, "AveragePool"),
        ("1, 4", "k = Constant<value_float = nan>() y = Mul(x, k)", {}, "Mul gives NaN"),
        ("4, 4", "y = Relu(x)", {}, "with batch size 1"),
    ],
)
def test_unsupported_network_is_rejected_with_its_cause(tmp_path, shape, nodes, weights, message):
    save_onnx(tmp_path / "a.onnx", shape, nodes, weights)
    with pytest.raises(ToolchainError, match=message):
        load_onnx(tmp_path / "a.onnx")
