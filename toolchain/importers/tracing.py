"""Wraps an imported network as a TensorFlow function."""

from collections.abc import Callable
from typing import Any

import numpy as np

from toolchain.conversion.backend import tf
from toolchain.conversion.export import convert_to_int8
from toolchain.importers.float_network import FloatNetwork


def trace_network(shape: tuple[int, ...], network: Callable[[Any], Any]) -> FloatNetwork:
    """Trace `network`, which maps one tensor of `shape` to one tensor."""
    traced = tf.function(network, autograph=False)
    return FloatNetwork(
        shape,
        lambda examples: np.array([traced(example[None]).numpy().ravel() for example in examples]),
        lambda examples: convert_to_int8(lambda example, training: network(example), examples),
    )
