"""Compiles a .tflite file to a plan: kernel calls, their constants and a static arena."""

from dataclasses import dataclass, replace
from enum import IntEnum

import numpy as np

from toolchain.compiler.fusion import Layer, lower_graph
from toolchain.compiler.ir import MAX_ARENA_BYTES, OVER_READ_BYTES, Buffer, BufferMap, KernelCall, align_size
from toolchain.compiler.memory_planner import assign_offsets, compute_arena_extent
from toolchain.compiler.strided_copy import build_copy_call, build_offsets
from toolchain.errors import ToolchainError
from toolchain.native.constants import Struct
from toolchain.tflite_io.graph import Graph, Tensor
from toolchain.tflite_io.reader import read_graph

# The internal RAM and the flash partition space that the application leaves for the network.
MAX_INTERNAL_BYTES = 200 * 1024
MAX_CONSTANT_BYTES = 3 * 2**20


class Spill(IntEnum):
    """What to move out of internal RAM even within MAX_INTERNAL_BYTES, as a large front end may require."""

    NOTHING = 0
    WEIGHTS = 1
    WEIGHTS_AND_ARENA = 2


@dataclass(frozen=True)
class Plan:
    """A compiled network. `offsets` are arena byte offsets, and `output_buffer` is all `outputs` concatenated."""

    input: Tensor
    outputs: tuple[Tensor, ...]
    layers: tuple[Layer, ...]
    input_buffer: Buffer
    output_buffer: Buffer
    offsets: dict[Buffer, int]
    spill: Spill = Spill.NOTHING

    @property
    def calls(self) -> list[KernelCall]:
        return [call for layer in self.layers for call in layer.calls]

    @property
    def constant_buffers(self) -> list[Buffer]:
        buffers = [*(buffer for call in self.calls for buffer in call.buffers), self.output_buffer]
        return [buffer for buffer in dict.fromkeys(buffers) if buffer.data is not None]

    @property
    def macs(self) -> int:
        return sum(layer.macs for layer in self.layers)

    @property
    def arena_bytes(self) -> int:
        return compute_arena_extent(self.offsets) + OVER_READ_BYTES

    @property
    def constant_bytes(self) -> int:
        """The size of the packed weights and tables."""
        arrays = sum(_count_constant_bytes(buffer.data) for buffer in self.constant_buffers)
        return arrays + sum(_count_constant_bytes(call.settings) for call in self.calls)

    @property
    def is_arena_in_psram(self) -> bool:
        return self.spill == Spill.WEIGHTS_AND_ARENA or self.arena_bytes > MAX_INTERNAL_BYTES

    @property
    def has_constants_in_flash(self) -> bool:
        internal_arena_bytes = 0 if self.is_arena_in_psram else self.arena_bytes
        return self.spill >= Spill.WEIGHTS or self.constant_bytes + internal_arena_bytes > MAX_INTERNAL_BYTES

    @property
    def has_external_memory(self) -> bool:
        """Whether inference reads flash or PSRAM through the cache, which makes simulated cycles a lower bound."""
        return self.is_arena_in_psram or self.has_constants_in_flash


def _count_constant_bytes(value: int | np.ndarray | Struct | None) -> int:
    if isinstance(value, Struct):
        return sum(map(_count_constant_bytes, value.fields.values()))
    return align_size(value.nbytes) if isinstance(value, np.ndarray) else 4


def compile_network(tflite: bytes) -> Plan:
    """Compile the contents of an int8 .tflite file.

    Raises ToolchainError if the file is corrupt, uses an unsupported feature, or exceeds the ESP32-S3's memory.
    """
    graph = read_graph(tflite)
    for tensor in (graph.input, *(operator.output for operator in graph.operators)):
        _check_size_limit(f"its tensor {tensor.name or tensor.index!r} takes", tensor.size, MAX_ARENA_BYTES)
    _check_size_limit("its file takes", len(tflite), MAX_CONSTANT_BYTES)
    layers, buffers = lower_graph(graph)
    if not layers:
        raise ToolchainError("The model has no layers: it only reshapes its input.")
    layers[-1], output = _concatenate_outputs(graph, layers[-1], buffers)
    calls = [call for layer in layers for call in layer.calls]
    # The layer hook reads the last layer's output after the concatenation, so that buffer must stay live.
    buffers_by_step = [(buffers[graph.input],), *(call.buffers for call in calls), (output, layers[-1].output)]
    plan = Plan(
        graph.input, graph.outputs, tuple(layers), buffers[graph.input], output, assign_offsets(buffers_by_step)
    )
    largest = max(layers, key=lambda layer: layer.output_bytes)
    _check_size_limit(f"its activations (largest in {largest.name}) take", plan.arena_bytes, MAX_ARENA_BYTES)
    _check_size_limit("its packed weights take", plan.constant_bytes, MAX_CONSTANT_BYTES)
    return plan


def _check_size_limit(description: str, size: int, limit: int) -> None:
    if size > limit:
        raise ToolchainError(
            f"The model does not fit the ESP32-S3: {description} {size:,} bytes, and the limit is {limit:,}."
        )


def _concatenate_outputs(graph: Graph, last_layer: Layer, buffers: BufferMap) -> tuple[Layer, Buffer]:
    if len(graph.outputs) == 1:
        return last_layer, buffers[graph.outputs[0]]
    concatenated = Buffer(sum(tensor.size for tensor in graph.outputs))
    calls, start = list(last_layer.calls), 0
    for tensor in graph.outputs:
        calls.append(
            build_copy_call(
                buffers[tensor], build_offsets((tensor.size,)), concatenated, start + build_offsets((tensor.size,))
            )
        )
        start += tensor.size
    return replace(last_layer, calls=tuple(calls)), concatenated
