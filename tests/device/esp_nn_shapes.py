"""Seeded single layers, on the shapes at which ESP-NN chooses between its kernels."""

import numpy as np

from toolchain.benchmarks.builder import NetworkBuilder

CHANNELS = (1, 2, 3, 4, 5, 8, 8, 12, 16, 16, 24, 32)
KINDS = ("convolution", "pointwise", "depthwise", "depthwise", "dense", "max", "average", "add", "multiply", "softmax")


def build_random_layer(seed, kind=None):
    random = np.random.default_rng([seed, 2])

    def draw_integer(*choices):
        return choices[random.integers(len(choices))]

    height, width, same = draw_integer(1, 2, 5, 6, 9), draw_integer(1, 3, 4, 7, 10), draw_integer(True, False)
    batch, channels = draw_integer(1, 1, 1, 3), draw_integer(*CHANNELS)
    if draw_integer(*range(12)) == 0:  # large enough to be worked on in tiles
        batch, height, width, channels = 1, draw_integer(33, 40), draw_integer(39, 42), draw_integer(16, 24, 32)
    net = NetworkBuilder((batch, height, width, channels), seed)
    kernel = draw_integer((3, 3), (draw_integer(1, 2, 3, 4, 5), draw_integer(1, 2, 3, 4, 5)))
    kernel = kernel if same else (min(kernel[0], height), min(kernel[1], width))
    activation = draw_integer("NONE", "RELU")
    window = {"stride": (draw_integer(1, 1, 2, 3), draw_integer(1, 1, 2, 3)), "same": same, "activation": activation}
    x = net.input
    layers = {
        "convolution": lambda: net.add_convolution(
            x, draw_integer(*CHANNELS[:6] if height > 9 else CHANNELS), kernel, **window
        ),
        "pointwise": lambda: net.add_convolution(x, draw_integer(*CHANNELS), (1, 1), activation=activation),
        "depthwise": lambda: net.add_depthwise(
            x, kernel, draw_integer(1, 1, 1, 1, 2, 4, 8) if height <= 9 else 1, **window
        ),
        "dense": lambda: net.add_dense(
            net.add_reshape(x, (draw_integer(height, batch * height * width), -1)),
            draw_integer(*CHANNELS),
            activation=activation,
            per_channel=draw_integer(True, False),
        ),
        "max": lambda: net.add_pool(x, kernel, **window),
        "average": lambda: net.add_pool(x, kernel, name="AVERAGE_POOL_2D", **window),
        "add": lambda: net.add_binary(
            "ADD", x, net.add_random_constant(x.shape, random.uniform(0.01, 0.1)), activation
        ),
        "multiply": lambda: net.add_binary(
            "MUL", x, net.add_random_constant(x.shape, random.uniform(0.01, 0.1)), activation
        ),
        "softmax": lambda: net.add_softmax(
            net.add_reshape(x, draw_integer(x.shape, (batch * height, -1)) if height <= 9 else x.shape)
        ),
    }
    return net.build_tflite(layers[kind or draw_integer(*KINDS)]())
