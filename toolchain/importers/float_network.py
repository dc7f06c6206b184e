"""A float network in any supported format, before quantization."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from toolchain.errors import ToolchainError

MAX_INPUT_VALUES = 2**20


@dataclass(frozen=True)
class FloatNetwork:
    """Both functions take float32 examples, each of `shape` without its batch axis."""

    shape: tuple[int, ...]  # at batch 1
    run: Callable[[np.ndarray], np.ndarray]  # returns examples x outputs
    quantize: Callable[[np.ndarray], bytes]


def resolve_input_shape(inputs: Sequence[Sequence[int | None]]) -> tuple[int, ...]:
    """Return the only input's shape at batch size 1. In `inputs`, None is a dynamic dimension."""
    if len(inputs) != 1:
        raise ToolchainError(f"the network has {len(inputs)} inputs, and must have one.")
    (shape,) = inputs
    if len(shape) < 2 or shape[0] not in (None, 1) or not all(size and size > 0 for size in shape[1:]):
        raise ToolchainError(
            f"its input has the shape {tuple(shape)}. Export it with batch size 1 and static dimensions."
        )
    static_shape = tuple(int(size or 1) for size in (1, *shape[1:]))
    if math.prod(static_shape) > MAX_INPUT_VALUES:
        raise ToolchainError(f"its input, {static_shape}, is over the limit of {MAX_INPUT_VALUES:,} values.")
    return static_shape
