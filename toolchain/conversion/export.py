"""Converts a Keras model to a .tflite file, in int8 or in float32."""

import contextlib
import os
import sys
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np

from toolchain.conversion.backend import KerasModel, tf
from toolchain.conversion.stripping import strip_metadata


def convert_to_int8(
    network: KerasModel, calibration: np.ndarray, *, input_scale: float | None = None, per_channel: bool = True
) -> bytes:
    """Convert with a batch size of 1. `calibration` holds float inputs, which set the range of each tensor.

    With `input_scale`, the int8 input has that scale and zero point 0, so that int8 features need no conversion.
    Without `per_channel`, a layer's weights share one scale, which makes the file smaller.
    """
    examples = calibration.astype(np.float32)
    if input_scale is not None:
        examples = examples.clip(-128 * input_scale, 127 * input_scale)
        examples.flat[0], examples.flat[-1] = -128 * input_scale, 127 * input_scale
    with suppress_converter_logs():
        converter = _create_converter(network, examples.shape[1:])
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
        converter.representative_dataset = lambda: ([example[None]] for example in examples)
        converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS_INT8]
        converter.inference_input_type = converter.inference_output_type = tf.int8
        converter._experimental_disable_per_channel = not per_channel
        return strip_metadata(converter.convert())


def convert_to_float32(network: KerasModel) -> bytes:
    """Convert with a batch size of 1, and without quantization."""
    with suppress_converter_logs():
        return strip_metadata(_create_converter(network, network.input.shape[1:]).convert())


def _create_converter(network: KerasModel, shape: tuple[int, ...]) -> Any:
    function = tf.function(lambda inputs: network(inputs, training=False), autograph=False)
    return tf.lite.TFLiteConverter.from_concrete_functions([function.get_concrete_function(tf.TensorSpec((1, *shape)))])


@contextlib.contextmanager
def suppress_converter_logs() -> Iterator[None]:
    """Discard stderr, to which the converter's C++ code logs at any log level."""
    sys.stderr.flush()
    stderr_copy = os.dup(2)
    with open(os.devnull, "w") as null_device:  # noqa: PTH123
        os.dup2(null_device.fileno(), 2)
        try:
            with warnings.catch_warnings(action="ignore"):
                yield
        finally:
            sys.stderr.flush()
            os.dup2(stderr_copy, 2)
            os.close(stderr_copy)
