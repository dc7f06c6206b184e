"""Seeded random graphs that cover the supported operators on irregular shapes."""

import numpy as np

from toolchain.benchmarks.builder import NetworkBuilder

CHANNELS = (1, 2, 3, 4, 5, 8, 11, 16, 16, 17, 24, 32, 33, 48)
ACTIVATIONS = ("NONE", "NONE", "RELU", "RELU", "RELU6", "RELU_N1_TO_1")
MAX_TENSOR_SIZE = 12_000
LARGE_SHAPES = ((1, 700, 3), (300, 1, 20), (61, 47, 1), (33, 40, 8), (5, 6, 130), (2, 3, 600), (1, 2500, 1))


class RandomGraph(NetworkBuilder):
    """Builds a chain of random operators. Each `append_*` method adds operators after `source`."""

    def __init__(self, seed):
        rng = np.random.default_rng([seed, 1])
        height, width = (1 if rng.random() < 0.2 else rng.integers(2, 15) for _ in range(2))
        shape = (height, width, rng.choice(CHANNELS))
        if rng.random() < 0.1:  # these shapes need several tiles or several passes
            shape = rng.choice(LARGE_SHAPES)
        super().__init__((1 + (rng.random() < 0.1), *shape), seed)
        self.scale_spread = self.choose_value(0.5, 0.5, 3, 12)
        self.tensors = [self.input]

    def build_random_model(self):
        appenders = [getattr(self, name) for name in sorted(vars(RandomGraph)) if name.startswith("append_")]
        appenders += [self.append_convolution] * 4 + [self.append_depthwise, self.append_pool, self.append_pool]
        for _ in range(self.sample_integer(2, 6)):
            if self.tensors[-1].size > MAX_TENSOR_SIZE:
                break
            result = self.choose_value(*appenders)(self.tensors[-1])
            self.tensors.append(
                self.add_reshape(result, (1, 1, 1, *result.shape)[-4:]) if len(result.shape) < 4 else result
            )
        extra = self.tensors[1:-1][: self.choose_value(0, 0, 0, 1, 2)]
        return self.build_tflite(self.add_convolution(self.tensors[-1], 2, (1, 1), activation="NONE"), *extra)

    def choose_value(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def sample_integer(self, low, high):
        return int(self.rng.integers(low, high + 1))

    def draw_channel_scales(self, channels):
        return np.exp2(self.rng.uniform(-self.scale_spread, self.scale_spread, channels))

    def sample_quantization(self, source):
        return source.scale * self.rng.uniform(0.5, 2), self.sample_integer(-128, 127)

    def sample_window_options(self, source):
        same, dilation = self.choose_value(True, False), (self.choose_value(1, 1, 2, 3), self.choose_value(1, 1, 2, 3))
        high = [5 if same else min(8, (source.shape[1 + axis] - 1) // dilation[axis] + 1) for axis in (0, 1)]
        return {
            "kernel": (self.sample_integer(1, high[0]), self.sample_integer(1, high[1])),
            "stride": (self.choose_value(1, 1, 2, 3), self.choose_value(1, 1, 2, 3)),
            "dilation": dilation,
            "same": same,
            "activation": self.choose_value(*ACTIVATIONS),
            "per_channel": self.choose_value(True, True, False),
        }

    def append_convolution(self, source):
        return self.add_convolution(source, self.choose_value(*CHANNELS), **self.sample_window_options(source))

    def append_grouped_convolution(self, source):
        groups = self.choose_value(*(count for count in (1, 2, 3, 4) if source.shape[-1] % count == 0))
        return self.add_convolution(
            source, groups * self.sample_integer(1, 9), groups=groups, **self.sample_window_options(source)
        )

    def append_depthwise(self, source):
        return self.add_depthwise(
            source, multiplier=self.choose_value(1, 1, 1, 2, 3), **self.sample_window_options(source)
        )

    def append_pooled_convolution(self, source):
        x = self.choose_value(self.append_convolution, self.append_depthwise)(source)
        kernel = self.sample_integer(1, min(3, x.shape[1])), self.sample_integer(1, min(4, x.shape[2]))
        return self.add_pool(x, kernel, activation=self.choose_value(*ACTIVATIONS))

    def append_normalized_pool(self, source):
        """Append a batch normalization as Keras exports it, then a pool. Some gains are negative."""
        x = (
            self.add_convolution(source, self.choose_value(*CHANNELS), (1, 1))
            if self.choose_value(True, False)
            else source
        )
        channels = x.shape[-1]
        gains = self.rng.integers(self.choose_value(-128, -100, -100), 128, channels, np.int8)
        x = self.add_binary("MUL", x, self.add_tensor((channels,), 0.01, -100, gains))
        x = self.add_binary(self.choose_value("ADD", "SUB"), x, self.add_random_constant((1, 1, channels), x.scale / 3))
        if self.choose_value(True, False):
            x = self.append_leaky_relu(x)
        x = self.add_reshape(x, self.choose_value(x.shape, (1, 1, -1, channels), (1, -1, channels, 1)))
        return self.choose_value(self.append_pool, self.append_reduction, self.append_global_maximum)(x)

    def append_global_maximum(self, source):
        return self.add_reduction(source, self.choose_value((1, 2), (2,), (-1,)), name="REDUCE_MAX")

    def append_swish(self, source):
        gate = self.add_logistic(source)
        return self.add_binary(self.choose_value("MUL", "MUL", "SUB"), *(source, gate)[:: self.choose_value(1, -1)])

    def append_dense(self, source):
        rows = self.choose_value(source, self.add_reshape(source, (1, -1)))
        per_channel = self.choose_value(True, False)
        return self.add_dense(
            rows, self.choose_value(*CHANNELS), activation=self.choose_value(*ACTIVATIONS), per_channel=per_channel
        )

    def append_pool(self, source):
        window = {
            key: value
            for key, value in self.sample_window_options(source).items()
            if key not in ("dilation", "per_channel")
        }
        return self.add_pool(source, name=self.choose_value("MAX_POOL_2D", "AVERAGE_POOL_2D"), **window)

    def append_reduction(self, source):
        axes = tuple(
            int(axis) - self.choose_value(0, 4) for axis in self.rng.permutation(4)[: self.sample_integer(1, 3)]
        )
        return self.add_reduction(
            source, axes, name=self.choose_value("MEAN", "SUM", "REDUCE_MAX"), keep_dims=self.choose_value(True, False)
        )

    def sample_operand(self, source):
        candidates = [tensor for tensor in self.tensors if tensor.shape == source.shape]
        if self.choose_value(True, False):
            return self.choose_value(*candidates)
        shape = [self.choose_value(1, length) for length in source.shape][self.sample_integer(0, 3) :]
        return self.add_random_constant(shape, source.scale * self.rng.uniform(0.3, 3))

    def append_arithmetic(self, source):
        pair = (source, self.sample_operand(source))[:: self.choose_value(1, -1)]
        return self.add_binary(self.choose_value("ADD", "ADD", "SUB", "MUL"), *pair, self.choose_value(*ACTIVATIONS))

    def append_branch(self, source):
        branch = (
            self.add_depthwise(source, (3, 3), same=True)
            if self.choose_value(True, False)
            else self.add_reduction(source, (1, 2), keep_dims=True)
        )
        return self.add_binary(self.choose_value("ADD", "MUL"), source, branch, self.choose_value(*ACTIVATIONS))

    def append_selection(self, source):
        return self.add_operator(self.choose_value("MAXIMUM", "MINIMUM"), [source, self.sample_operand(source)])

    def append_relu(self, source):
        name = self.choose_value("RELU", "RELU6", "QUANTIZE", "HARD_SWISH")
        return self.add_operator(
            name, [source], None, None if name == "RELU6" else self.choose_value(None, self.sample_quantization(source))
        )

    def append_leaky_relu(self, source):
        if self.choose_value(True, False):
            return self.add_operator(
                "LEAKY_RELU", [source], None, self.sample_quantization(source), alpha=self.choose_value(0.01, 0.3)
            )
        slopes = self.add_random_constant((1, 1, source.shape[-1]), 0.004)
        return self.add_operator("PRELU", [source, slopes], None, self.sample_quantization(source))

    def append_saturating_activation(self, source):
        return (
            self.add_logistic(source)
            if self.choose_value(True, False)
            else self.add_operator("TANH", [source], None, (1 / 128, 0))
        )

    def append_softmax(self, source):
        return self.add_softmax(source, self.choose_value(1.0, 0.5, 3.0)) if source.shape[-1] < 512 else source

    def append_concatenation(self, source):
        axis = self.sample_integer(1, 3)
        other = (
            self.append_relu(source) if axis < 3 else self.add_convolution(source, self.choose_value(*CHANNELS), (1, 1))
        )
        return self.add_concatenation(
            [source, other, source][: self.sample_integer(2, 3)], axis - self.choose_value(0, 4)
        )

    def append_stack(self, source):
        axis, count = self.sample_integer(0, 3), self.sample_integer(1, 3)
        flat = self.add_reshape(source, (-1, *source.shape[2:]))
        parts = [flat, self.add_operator("RELU6", [flat]), flat][:count]
        shape = np.insert(flat.shape, axis, count)
        return self.add_operator("PACK", parts, shape, axis=axis - self.choose_value(0, 4), values_count=count)

    def append_padding(self, source):
        return self.add_padding(
            source, [(0, 0), *((self.sample_integer(0, 2), self.sample_integer(0, 3)) for _ in range(3))]
        )

    def append_transposition(self, source):
        return self.add_transpose(source, [0, *(1 + self.rng.permutation(3)).tolist()])

    def append_slice(self, source):
        begins = [self.sample_integer(0, length // 2) for length in source.shape]
        ends = [self.sample_integer(begin + 1, length) for begin, length in zip(begins, source.shape, strict=True)]
        if self.choose_value(True, False):
            sizes = np.subtract(ends, begins)
            return self.add_operator(
                "SLICE", [source, self.add_int32_constant(begins), self.add_int32_constant(sizes)], sizes
            )
        steps, reversed_axis = [self.choose_value(1, 2) for _ in begins], self.sample_integer(1, 3)
        steps[reversed_axis] *= -1
        index = [slice(*bounds) for bounds in zip(begins, ends, steps, strict=True)]
        index[reversed_axis] = slice(None, None, steps[reversed_axis])
        inputs = [source, *map(self.add_int32_constant, (begins, ends, steps))]
        shape = np.empty(source.shape)[tuple(index)].shape
        return self.add_operator(
            "STRIDED_SLICE", inputs, shape, begin_mask=1 << reversed_axis, end_mask=1 << reversed_axis
        )

    def append_batched_dilation(self, source):
        """Append a dilated convolution in the form that TensorFlow emits when its converter does not fold it."""
        batch, *space, channels = source.shape
        block = np.array([self.sample_integer(1, 2), self.sample_integer(1, 3)])
        margins = np.stack([block, -np.array(space) % block], axis=1)
        shape = (batch * block.prod(), *(margins.sum(axis=1) + space) // block, channels)
        x = self.add_padding(source, [(0, 0), *margins, (0, 0)])  # TFLM's SPACE_TO_BATCH_ND pads with an undefined byte
        x = self.add_operator(
            "SPACE_TO_BATCH_ND", [x, self.add_int32_constant(block), self.add_int32_constant(0 * margins)], shape
        )
        x = self.add_depthwise(x, (2, 2), same=True)
        return self.add_operator(
            "BATCH_TO_SPACE_ND", [x, self.add_int32_constant(block), self.add_int32_constant(margins)], source.shape
        )
