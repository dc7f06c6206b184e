"""Groups a graph's operators into layers, fusing them where the output is bit-exact, and lowers each layer."""

from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np

from toolchain.compiler.fixed_point import compute_activation_range
from toolchain.compiler.ir import Buffer, BufferMap, KernelCall, LoweredOperator
from toolchain.compiler.lowering.activations import INT8_VALUES, lower_softmax
from toolchain.compiler.lowering.convolution import can_fuse_pool, lower_convolution, lower_dense
from toolchain.compiler.lowering.data_movement import DATA_MOVEMENT_LOWERINGS
from toolchain.compiler.lowering.elementwise import (
    BINARY_OPERATORS,
    build_lookup_table,
    evaluate_binary,
    lower_binary,
    lower_lookup,
)
from toolchain.compiler.lowering.pooling import find_unpadded_max_pool, lower_average_pool, lower_max_pool, lower_sum
from toolchain.compiler.pool_hoisting import hoist_max_pools
from toolchain.compiler.sliding_window import PoolWindows
from toolchain.tflite_io.graph import RESHAPE_OPERATORS, Graph, Operator, Tensor

_CONVOLUTIONS = ("CONV_2D", "DEPTHWISE_CONV_2D")
# Operators other than convolutions whose last step is a clamp.
_CLAMPING_LOWERINGS = {
    "ADD": lower_binary,
    "AVERAGE_POOL_2D": lower_average_pool,
    "FULLY_CONNECTED": lower_dense,
    "MAX_POOL_2D": lower_max_pool,
    "MEAN": lower_sum,
    "MUL": lower_binary,
    "REDUCE_MAX": lower_max_pool,
    "SUB": lower_binary,
    "SUM": lower_sum,
}


@dataclass(frozen=True)
class Layer:
    """A group of fused operators. `macs` counts their multiply-accumulates as the .tflite file defines them."""

    name: str
    path: str
    macs: int
    tensor: Tensor
    output: Buffer
    calls: tuple[KernelCall, ...]

    @property
    def output_bytes(self) -> int:
        return self.tensor.size


@dataclass
class _FusedChain:
    """An operator and those fused into it so far. For a unary chain, `table` is (input tensor, lookup table)."""

    head: Operator
    tensor: Tensor
    output_range: tuple[int, int]
    table: tuple[Tensor, np.ndarray] | None
    pool: PoolWindows | None = None
    fused: list[Operator] = field(default_factory=list)

    def fuse_operator(self, operator: Operator, buffers: BufferMap) -> bool:
        """Fuse `operator`, the sole consumer of the chain, if that is bit-exact. Return whether it was fused."""
        if lookup := build_lookup_table(operator):
            table = lookup[1]
            low, high = int(table.min()), int(table.max())
            if self.table:
                self.table = self.table[0], table[self.table[1]]
            elif self.head.name in (*_CLAMPING_LOWERINGS, *_CONVOLUTIONS) and np.array_equal(
                table, np.clip(INT8_VALUES, low, high)
            ):
                self._narrow_output_range(low, high)
            else:
                return False
        elif self.table and operator.name in BINARY_OPERATORS and operator.output.size == self.tensor.size:
            # Both operands derive from the chain's input, as in swish: x * logistic(x).
            values_by_buffer = {buffers[self.table[0]]: INT8_VALUES, buffers[self.tensor]: self.table[1]}
            if any(buffers[tensor] not in values_by_buffer for tensor in operator.inputs):
                return False
            self.table = (
                self.table[0],
                evaluate_binary(operator, *(values_by_buffer[buffers[tensor]] for tensor in operator.inputs)),
            )
        elif not self.pool and (pool := find_unpadded_max_pool(operator)) and can_fuse_pool(self.head, pool):
            self.pool = pool
            self._narrow_output_range(*compute_activation_range(operator))
        else:
            return False
        self.fused.append(operator)
        self.tensor = operator.output
        return True

    def _narrow_output_range(self, low: int, high: int) -> None:
        self.output_range = min(max(self.output_range[0], low), high), min(max(self.output_range[1], low), high)

    def lower_operators(self, buffers: BufferMap) -> LoweredOperator:
        head, target = self.head, buffers[self.tensor]
        if self.table:
            return lower_lookup(self.table[1], buffers[self.table[0]], target)
        if head.name in _CONVOLUTIONS:
            return lower_convolution(head, buffers, target, self.output_range, self.pool)
        if head.name in DATA_MOVEMENT_LOWERINGS:
            return LoweredOperator("copy", DATA_MOVEMENT_LOWERINGS[head.name](head, buffers, target))
        if head.name == "SOFTMAX":
            return lower_softmax(head, buffers, target)
        return _CLAMPING_LOWERINGS.get(head.name, lower_binary)(head, buffers, target, self.output_range)


def _is_reshape(operator: Operator) -> bool:
    source = operator.inputs[0]
    if operator.name == "TRANSPOSE":
        order = operator.get_constant(1).ravel().tolist()
        permuted_axes = [axis for axis in order if not 0 <= axis < len(source.shape) or source.shape[axis] > 1]
        return permuted_axes == [axis for axis, length in enumerate(source.shape) if length > 1]
    return operator.name in RESHAPE_OPERATORS


def lower_graph(graph: Graph) -> tuple[list[Layer], BufferMap]:
    """Return the fused layers in execution order, and each tensor's buffer. A reshape only aliases its input."""
    reshape_sources: dict[Tensor, Tensor] = {}
    consumers: defaultdict[Tensor, list[Operator | None]] = defaultdict(list)
    operators = []
    for operator in hoist_max_pools(graph).operators:
        sources = [reshape_sources.get(tensor, tensor) for tensor in operator.inputs]
        if _is_reshape(operator):
            operator.check_constraint(
                operator.output.size == sources[0].size,
                f"input has {sources[0].size} elements but output has {operator.output.size}",
            )
            reshape_sources[operator.output] = sources[0]
        else:
            operators.append(operator)
            for source in sources:
                consumers[source].append(operator)
    for output in graph.outputs:
        consumers[reshape_sources.get(output, output)].append(None)

    buffers = BufferMap(reshape_sources)
    layers, fused = [], set()
    for operator in operators:
        if operator in fused:
            continue
        chain = _FusedChain(operator, operator.output, compute_activation_range(operator), build_lookup_table(operator))
        while (
            len(successors := consumers[chain.tensor]) == 1
            and successors[0]
            and chain.fuse_operator(successors[0], buffers)
        ):
            fused.add(successors[0])
        lowered = chain.lower_operators(buffers)
        name = " + ".join(member.name.lower() for member in (operator, *chain.fused))
        layers.append(
            Layer(name, lowered.path, lowered.macs, chain.tensor, buffers[chain.tensor], tuple(lowered.calls))
        )
    return layers, buffers
