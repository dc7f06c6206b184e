"""Writes a .tflite file as sources for the TensorFlow Lite Micro runtime."""

from collections.abc import Sequence
from pathlib import Path

from toolchain.compiler.codegen import render_template
from toolchain.compiler.ir import MAX_ARENA_BYTES
from toolchain.compiler.plan import MAX_INTERNAL_BYTES, Spill, compile_network
from toolchain.errors import ToolchainError
from toolchain.tflite_io.graph import Operator
from toolchain.tflite_io.reader import read_graph

ARENA_HEADER = "tflm_arena.h"

# ESP-NN stores the dimensions and indices of these operators in 16 bits.
_INT16_INDEXED_OPERATORS = {"AVERAGE_POOL_2D", "CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED", "MAX_POOL_2D"}
_MAX_AXIS_LENGTH = 2**15 - 1
_MAX_SLICE_RANK = 4


def write_tflm_sources(tflite: bytes, output_directory: Path, spill: Spill = Spill.NOTHING) -> None:
    """Write the model, its op resolver and an arena header of the maximum size.

    The build later measures the linked program's arena requirement and rewrites the header. Raises ToolchainError
    if the compiler or ESP-NN does not support the model.
    """
    compile_network(tflite)  # TFLM does not validate its input, so the compiler does
    operators = read_graph(tflite).operators
    for operator in operators:
        if reason := find_esp_nn_limitation(operator):
            raise ToolchainError(
                f"Operator {operator.index} of the model ({operator.name}) cannot run on the tflm runtime: {reason}. "
                "Use --runtime compiled."
            )
    write_tflm_model(
        tflite, sorted({get_tflm_kernel_name(operator.name) for operator in operators}), output_directory, spill
    )
    write_arena_header(MAX_ARENA_BYTES, output_directory)


def write_tflm_model(
    tflite: bytes, kernels: Sequence[str], output_directory: Path, spill: Spill = Spill.NOTHING
) -> None:
    """Write tflm_model.cpp, which embeds `tflite` unvalidated and registers `kernels` with the op resolver."""
    render_template(
        "tflm_model.cpp",
        output_directory,
        tflite=tflite,
        kernels=kernels,
        max_internal_arena_bytes=MAX_INTERNAL_BYTES if spill < Spill.WEIGHTS_AND_ARENA else 0,
        max_internal_total_bytes=MAX_INTERNAL_BYTES if spill < Spill.WEIGHTS else 0,
    )


def write_arena_header(arena_bytes: int, output_directory: Path) -> None:
    """Write ARENA_HEADER, which sets the size of the tensor arena."""
    render_template(ARENA_HEADER, output_directory, arena_bytes=arena_bytes)


def get_tflm_kernel_name(operator: str) -> str:
    """Return the name in MicroMutableOpResolver's Add method for `operator`: Conv2D for CONV_2D."""
    return "PadV2" if operator == "PADV2" else operator.title().replace("_", "")


def find_esp_nn_limitation(operator: Operator) -> str | None:
    """Return the reason that TFLM with ESP-NN cannot run `operator`, or None if it can."""
    if operator.name == "STRIDED_SLICE" and len(operator.inputs[0].shape) > _MAX_SLICE_RANK:
        return f"its input has over {_MAX_SLICE_RANK} axes, as in a TimeDistributed 2-D convolution"
    if operator.name == "CONV_2D" and operator.inputs[0].shape[-1] != operator.inputs[1].shape[-1]:
        return "grouped convolutions are not supported"
    axis_length = max(length for tensor in operator.inputs for length in (1, *tensor.shape))
    if operator.name in _INT16_INDEXED_OPERATORS and axis_length > _MAX_AXIS_LENGTH:
        return f"it has an axis of {axis_length:,} values, and the limit is {_MAX_AXIS_LENGTH:,}"
    return None
