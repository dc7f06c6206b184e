"""The networks that the benchmark times. Each function returns the same .tflite bytes on every call."""

from collections.abc import Callable

from toolchain.benchmarks.builder import NetworkBuilder


def build_wide_convolution_network() -> bytes:
    """The shape of the BioDCASE-Tiny 2026 baseline's largest layer, without the pool that would hide requantization."""
    builder = NetworkBuilder((1, 19, 65, 32))
    return builder.build_tflite(builder.add_convolution(builder.input, 64, (3, 3)))


def build_separable_network() -> bytes:
    """Depthwise-separable blocks over a spectrogram, about 5 M MACs."""
    builder = NetworkBuilder((1, 64, 40, 1))
    x = builder.add_convolution(builder.input, 32, (3, 3), stride=(2, 2), same=True)
    for channels, stride in [(64, 1), (64, 2), (64, 1), (128, 2), (128, 1), (128, 1)]:
        x = builder.add_depthwise(x, (3, 3), stride=(stride, stride), same=True)
        x = builder.add_convolution(x, channels, (1, 1))
    return builder.build_tflite(builder.add_dense(builder.add_reduction(x, (1, 2)), 10))


def build_keyword_spotter_network() -> bytes:
    """A tall first kernel on one channel, separable blocks and an average pool."""
    builder = NetworkBuilder((1, 49, 10, 1))
    x = builder.add_convolution(builder.input, 64, (10, 4), stride=(2, 2), same=True)
    for _ in range(4):
        x = builder.add_convolution(builder.add_depthwise(x, (3, 3), same=True), 64, (1, 1))
    x = builder.add_reshape(builder.add_pool(x, (25, 5), name="AVERAGE_POOL_2D"), (1, -1))
    return builder.build_tflite(builder.add_softmax(builder.add_dense(x, 12)))


def build_residual_network() -> bytes:
    """Three residual blocks of full 3x3 convolutions."""
    builder = NetworkBuilder((1, 32, 32, 1))
    x = builder.add_convolution(builder.input, 16, (3, 3), same=True)
    for channels, stride in [(16, 1), (32, 2), (64, 2)]:
        y = builder.add_convolution(x, channels, (3, 3), stride=(stride, stride), same=True)
        y = builder.add_convolution(y, channels, (3, 3), same=True, activation="NONE")
        if stride > 1:
            x = builder.add_convolution(x, channels, (1, 1), stride=(stride, stride), same=True, activation="NONE")
        x = builder.add_binary("ADD", x, y, "RELU")
    return builder.build_tflite(builder.add_dense(builder.add_reduction(x, (1, 2)), 10))


def build_dilated_network() -> bytes:
    """Dilated 1-D convolutions with a score for each frame, on channel counts that do not fill a vector."""
    builder = NetworkBuilder((1, 1, 256, 20))
    x = builder.input
    for dilation in (1, 2, 4, 8, 16):
        x = builder.add_convolution(x, 24, (1, 3), dilation=(1, dilation))
    return builder.build_tflite(builder.add_logistic(builder.add_convolution(x, 3, (1, 1), activation="NONE")))


def build_squeeze_excite_network() -> bytes:
    """Inverted residual blocks with 5x5 depthwise kernels and channel attention."""
    builder = NetworkBuilder((1, 48, 32, 1))
    x = builder.add_convolution(builder.input, 8, (3, 3), stride=(2, 2), same=True, activation="RELU6")
    for _ in range(2):
        y = builder.add_depthwise(
            builder.add_convolution(x, 40, (1, 1), activation="RELU6"), (5, 5), same=True, activation="RELU6"
        )
        gate = builder.add_convolution(builder.add_reduction(y, (1, 2), keep_dims=True), 10, (1, 1))
        y = builder.add_binary(
            "MUL", y, builder.add_logistic(builder.add_convolution(gate, 40, (1, 1), activation="NONE"))
        )
        x = builder.add_binary("ADD", x, builder.add_convolution(y, 8, (1, 1), activation="NONE"))
    return builder.build_tflite(builder.add_dense(builder.add_reduction(x, (1, 2), name="REDUCE_MAX"), 4))


def build_narrow_network() -> bytes:
    """Few and odd channels, overlapping pools and a flattened dense layer."""
    builder = NetworkBuilder((1, 40, 61, 1))
    x = builder.add_pool(builder.add_convolution(builder.input, 6, (5, 5)), (3, 3), stride=(2, 2))
    x = builder.add_pool(builder.add_convolution(x, 11, (3, 3), same=True), (2, 2), name="AVERAGE_POOL_2D")
    x = builder.add_dense(builder.add_reshape(x, (1, -1)), 20, activation="RELU")
    return builder.build_tflite(builder.add_softmax(builder.add_dense(x, 2)))


def build_normalized_network() -> bytes:
    """A typical Keras network: convolution, ReLU, batch normalization and pool, three times."""
    builder = NetworkBuilder((1, 49, 40, 1))
    x = builder.input
    for channels in (8, 16, 32):
        x = builder.add_pool(builder.add_batch_normalization(builder.add_convolution(x, channels, (3, 3))), (2, 2))
    return builder.build_tflite(builder.add_softmax(builder.add_dense(builder.add_reshape(x, (1, -1)), 4)))


# The kernels were designed around shapes like the first two. The others measure how well they generalize.
NETWORKS: dict[str, Callable[[], bytes]] = {
    "wide-convolution": build_wide_convolution_network,
    "separable": build_separable_network,
    "keyword-spotter": build_keyword_spotter_network,
    "residual": build_residual_network,
    "dilated": build_dilated_network,
    "squeeze-excite": build_squeeze_excite_network,
    "narrow": build_narrow_network,
    "normalised": build_normalized_network,
}
