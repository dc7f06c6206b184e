"""Hoists max pools above preceding elementwise operators, such as a batch normalization after a ReLU.

A non-decreasing function commutes with the maximum, so it gives the same bytes and runs on fewer values.
"""

from collections import Counter
from dataclasses import replace

import numpy as np

from toolchain.compiler.fixed_point import INT8_RANGE, compute_activation_range
from toolchain.compiler.lowering.activations import INT8_VALUES
from toolchain.compiler.lowering.elementwise import build_channel_lookup_table, build_lookup_table
from toolchain.tflite_io.graph import RESHAPE_OPERATORS, Graph, Operator, Tensor

SYNTHETIC_TENSOR_INDEX = -1  # marks a tensor that this pass creates, which the .tflite file lacks


def hoist_max_pools(graph: Graph) -> Graph:
    """Return an equivalent graph with each max pool moved above its non-decreasing elementwise producers."""
    producers = {operator.output: operator for operator in graph.operators}
    consumer_counts = Counter([*graph.outputs, *(tensor for operator in graph.operators for tensor in operator.inputs)])
    operators: list[Operator] = []
    replaced: set[Operator] = set()
    for operator in graph.operators:
        deferred: list[Operator] = []
        while _is_hoistable_max_pool(operator):
            reshapes, tensor = [], operator.inputs[0]
            while (
                (producer := producers.get(tensor))
                and consumer_counts[tensor] == 1
                and producer.name in RESHAPE_OPERATORS
            ):
                reshapes.append(producer)
                tensor = producer.inputs[0]
            if not (
                producer and consumer_counts[tensor] == 1 and (source := _find_monotonic_input(producer, operator))
            ):
                break
            reshape, operator, moved_producer = _swap_operators(source, producer, operator)
            replaced.update(reshapes, [producer])
            operators.append(reshape)
            producers[reshape.output], consumer_counts[reshape.output] = reshape, 1
            deferred.insert(0, moved_producer)
        operators += [operator, *deferred]
    return replace(graph, operators=tuple(operator for operator in operators if operator not in replaced))


def _is_hoistable_max_pool(operator: Operator) -> bool:
    source, output = operator.inputs[0], operator.output
    return (
        operator.name in ("MAX_POOL_2D", "REDUCE_MAX")
        and output.size < source.size
        and (source.scale, source.zero_point) == (output.scale, output.zero_point)
        and compute_activation_range(operator) == INT8_RANGE
    )


def _find_monotonic_input(producer: Operator, pool: Operator) -> Tensor | None:
    """Return the variable input of `producer` if its function is non-decreasing within each window of `pool`."""
    lookup = build_lookup_table(producer)
    if not lookup and _has_same_channels(pool, producer.output.shape[-1:]):
        lookup = build_channel_lookup_table(producer)
    return lookup[0] if lookup and np.all(np.diff(lookup[1][np.argsort(INT8_VALUES)], axis=0) >= 0) else None


def _has_same_channels(pool: Operator, channels: tuple[int, ...]) -> bool:
    shape = pool.inputs[0].shape
    if not shape[-1:] == pool.output.shape[-1:] == channels:
        return False
    return pool.name == "MAX_POOL_2D" or not {-1, len(shape) - 1} & set(pool.get_constant(1).ravel().tolist())


def _swap_operators(source: Tensor, producer: Operator, pool: Operator) -> tuple[Operator, Operator, Operator]:
    """Return the reshape that feeds the hoisted pool, that pool, and `producer` rewired to follow it."""
    reshaped, pooled = (
        replace(source, index=SYNTHETIC_TENSOR_INDEX, shape=tensor.shape) for tensor in (pool.inputs[0], pool.output)
    )
    inputs = tuple(pooled if tensor is source else _flatten_tensor(tensor) for tensor in producer.inputs)
    return (
        Operator(pool.index, "RESHAPE", (source,), reshaped, {}),
        replace(pool, inputs=(reshaped, *pool.inputs[1:]), output=pooled, options=_drop_fused_activation(pool)),
        replace(producer, inputs=inputs, output=pool.output),
    )


def _flatten_tensor(constant: Tensor) -> Tensor:
    return replace(constant, shape=(constant.size,))


def _drop_fused_activation(pool: Operator) -> dict[str, object]:
    return {name: value for name, value in pool.options.items() if name != "fused_activation_function"}
