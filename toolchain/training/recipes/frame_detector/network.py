"""A network at three time scales: frames for timing, and two coarser scales that make a long context cheap."""

from typing import Any

import numpy as np

from toolchain.conversion.backend import KerasModel, keras
from toolchain.training.recipes.frame_detector.preset import POOL_SIZE, FramePreset

INPUT_SCALE = 1 / 16  # of the int8 features

_BATCH_NORM_MOMENTUM = 0.9


def build_network(preset: FramePreset, *, band_count: int, priors: np.ndarray) -> KerasModel:
    """Return a model from 1 x frames x bands to 1 x frames x labels logits. `priors` are each label's mean target."""
    layers, framing, sizes = keras.layers, preset.framing, preset.network
    channels, kernel_size = sizes.coarse_channels, sizes.middle_kernel
    inputs = keras.Input((1, framing.block, band_count))
    # The logarithm of noise has deep, uninformative troughs. A MAXIMUM would make the converter rescale the input.
    floor = framing.floor_db / framing.step_db * INPUT_SCALE
    log_mel = layers.ReLU()(inputs - floor) + floor
    fine = _add_batch_norm_relu(_add_convolution(log_mel, sizes.first_channels, 3))
    fine = _add_batch_norm_relu(_add_convolution(fine, sizes.fine_channels, 3))

    # Max pooling preserves pulses, and average pooling raises faint tones out of the noise.
    pulses, tones = layers.MaxPool2D((1, POOL_SIZE))(fine), layers.AveragePooling2D((1, POOL_SIZE))(log_mel)
    pulses, tones = (_add_batch_norm(_add_convolution(values, channels)) for values in (pulses, tones))
    middle = layers.ReLU()(pulses + tones)
    middle += _add_separable_block(middle, kernel_size)
    coarse = layers.MaxPool2D((1, POOL_SIZE))(middle)
    coarse += _add_separable_block(coarse, sizes.coarse_kernels[0])
    # Whether a pulse is a call or an echo depends on how it compares with the block's strongest.
    coarse += _add_convolution(layers.MaxPool2D(coarse.shape[1:3])(coarse), channels)
    coarse += _add_separable_block(coarse, sizes.coarse_kernels[1])

    middle = _add_separable_block(_merge_scales(middle, coarse), kernel_size)
    timing = _add_batch_norm(_add_convolution(fine, sizes.fine_channels, 3))
    fine = layers.ReLU()(_merge_scales(timing, _add_convolution(middle, sizes.fine_channels)))
    bias = keras.initializers.Constant(np.log(priors / (1 - priors)))
    return keras.Model(inputs, layers.Conv2D(len(priors), 1, bias_initializer=bias)(fine))


def crop_outputs(network: KerasModel, offset: int) -> KerasModel:
    """Return `network` without the `offset` timesteps at each end, which lack context on one side."""
    return keras.Model(network.input, keras.layers.Cropping2D((0, offset))(network.output))


def _add_convolution(values: Any, channels: int, kernel_size: int = 1) -> Any:
    return keras.layers.Conv2D(channels, (1, kernel_size), padding="same", use_bias=False)(values)


def _add_batch_norm(values: Any) -> Any:
    return keras.layers.BatchNormalization(momentum=_BATCH_NORM_MOMENTUM)(values)


def _add_batch_norm_relu(values: Any) -> Any:
    return keras.layers.ReLU()(_add_batch_norm(values))


def _add_separable_block(values: Any, kernel_size: int) -> Any:
    depthwise = keras.layers.DepthwiseConv2D((1, kernel_size), padding="same", use_bias=False)(values)
    return _add_batch_norm_relu(_add_convolution(depthwise, values.shape[-1]))


def _merge_scales(fine: Any, coarse: Any) -> Any:
    """Add each coarse timestep to the fine timesteps that it covers."""
    reshape, timesteps, channels = keras.layers.Reshape, coarse.shape[2], coarse.shape[3]
    total = reshape((timesteps, -1, channels))(fine) + reshape((timesteps, 1, channels))(coarse)
    return reshape(fine.shape[1:])(total)
