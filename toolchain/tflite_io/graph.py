"""An int8 TFLite graph as plain data, and the set of supported operators."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from toolchain.errors import ToolchainError

# Each supported operator's minimum and maximum number of inputs.
OPERATOR_INPUT_COUNTS = {
    "ADD": (2, 2),
    "AVERAGE_POOL_2D": (1, 1),
    "BATCH_TO_SPACE_ND": (3, 3),
    "CONCATENATION": (1, 10),
    "CONV_2D": (2, 3),
    "DEPTHWISE_CONV_2D": (2, 3),
    "EXPAND_DIMS": (2, 2),
    "FULLY_CONNECTED": (2, 3),
    "HARD_SWISH": (1, 1),
    "LEAKY_RELU": (1, 1),
    "LOGISTIC": (1, 1),
    "MAXIMUM": (2, 2),
    "MAX_POOL_2D": (1, 1),
    "MEAN": (2, 2),
    "MINIMUM": (2, 2),
    "MUL": (2, 2),
    "PACK": (1, 1024),
    "PAD": (2, 2),
    "PADV2": (3, 3),
    "PRELU": (2, 2),
    "QUANTIZE": (1, 1),
    "REDUCE_MAX": (2, 2),
    "RELU": (1, 1),
    "RELU6": (1, 1),
    "RESHAPE": (1, 2),
    "SLICE": (3, 3),
    "SOFTMAX": (1, 1),
    "SPACE_TO_BATCH_ND": (3, 3),
    "SQUEEZE": (1, 1),
    "STRIDED_SLICE": (4, 4),
    "SUB": (2, 2),
    "SUM": (2, 2),
    "TANH": (1, 1),
    "TRANSPOSE": (2, 2),
}
RESHAPE_OPERATORS = ("RESHAPE", "SQUEEZE", "EXPAND_DIMS")


@dataclass(frozen=True, eq=False)
class Tensor:
    """An int8 activation, or a constant with `data`. Weights may have one scale per channel."""

    index: int
    name: str
    shape: tuple[int, ...]
    scales: np.ndarray
    zero_points: np.ndarray
    data: np.ndarray | None

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def scale(self) -> float:
        return float(self.scales[0])

    @property
    def zero_point(self) -> int:
        return int(self.zero_points[0])


@dataclass(frozen=True, eq=False)
class Operator:
    """`options` holds the schema's fields in snake case. An omitted optional bias is absent from `inputs`."""

    index: int
    name: str
    inputs: tuple[Tensor, ...]
    output: Tensor
    options: Mapping[str, Any]

    def check_constraint(self, condition: object, reason: str) -> None:
        """Raise ToolchainError, naming this operator and `reason`, unless `condition` is true."""
        if not condition:
            raise ToolchainError(f"Operator {self.index} of the model ({self.name}) cannot be compiled: {reason}.")

    def check_output_shape(self, shape: tuple[int, ...]) -> None:
        """Raise ToolchainError unless the output has `shape`."""
        self.check_constraint(shape == self.output.shape, f"output shape is {self.output.shape}, expected {shape}")

    def get_constant(self, input_index: int, dtype: type[np.integer] = np.int32) -> np.ndarray:
        """Return an input's values as int64. Raises ToolchainError unless it is a constant of `dtype`."""
        data = self.inputs[input_index].data
        self.check_constraint(
            data is not None and data.dtype == dtype, f"input {input_index} must be an {dtype.__name__} constant"
        )
        return np.asarray(data, np.int64)


@dataclass(frozen=True)
class Graph:
    """A single-input graph, with `operators` in execution order."""

    input: Tensor
    outputs: tuple[Tensor, ...]
    operators: tuple[Operator, ...]
