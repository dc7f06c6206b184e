"""The paper's Figure 3: separable and dilated convolutions, then attention over time."""

from typing import Any

from toolchain.conversion.backend import KerasModel, keras
from toolchain.model.attention_spec import AttentionFeatureConfig

_LEAKY_RELU_SLOPE = 0.1
_BATCH_NORM_MOMENTUM = 0.95  # Keras's 0.99 would lag the weights by much of a short epoch
_POOLED_BINS = 8  # the total stride of the three poolings
_RECEPTIVE_MARGIN_BINS = 15  # of one pooled row, on each side of its own bins


def build_network(shape: tuple[int, int, int], *, output_count: int, bin_count: int | None = None) -> KerasModel:
    """Return a model that gives the logits of each label, and of its attention (frames x labels).

    With `bin_count`, it ignores the higher bins of its input. The weights do not depend on the number of bins.
    """
    layers, ops = keras.layers, keras.ops
    values = inputs = keras.Input(shape)
    if bin_count:
        values = layers.Cropping2D(((0, shape[0] - bin_count), (0, 0)))(values)
    for channels in (16, 32):
        values = layers.MaxPooling2D((2, 1))(_add_activation(_add_convolution(values, channels, (3, 3))))
    values = _add_activation(_add_convolution(values, 64, (3, 3)))
    values = layers.Concatenate()([_add_convolution(values, 32, (1, 3), dilation) for dilation in (1, 2, 4)])
    values = layers.MaxPooling2D((2, 1))(_add_activation(values))
    values = _add_activation(_add_convolution(values, 128, (1, 5)))
    values = _add_activation(_add_convolution(values, 64, (3, 3)))
    frames = ops.max(values, axis=1)

    attention = layers.Dense(output_count)(layers.Dense(32, "tanh")(frames))
    # The output layer is linear, so weighting its result for each frame equals applying it to the weighted features.
    logits = ops.sum(ops.softmax(attention, axis=1) * layers.Dense(output_count)(frames), axis=1)
    return keras.Model(inputs, [logits, attention])


def count_required_bins(config: AttentionFeatureConfig) -> int:
    """Return the smallest `bin_count` that leaves the network's outputs unchanged.

    Features are constant above the band, and the maximum over frequency needs only one row that covers nothing else.
    """
    bin_count = config.shape[0]
    required = config.band.stop + 2 * (_RECEPTIVE_MARGIN_BINS + _POOLED_BINS)
    return bin_count - max(0, bin_count - required) // _POOLED_BINS * _POOLED_BINS


def _add_convolution(values: Any, channels: int, kernel: tuple[int, int], dilation: int = 1) -> Any:
    return keras.layers.SeparableConv2D(channels, kernel, padding="same", dilation_rate=(1, dilation))(values)


def _add_activation(values: Any) -> Any:
    normalized = keras.layers.BatchNormalization(momentum=_BATCH_NORM_MOMENTUM)(values)
    return keras.layers.LeakyReLU(_LEAKY_RELU_SLOPE)(normalized)
