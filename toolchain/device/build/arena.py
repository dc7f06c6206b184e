"""Measures the arena that TFLM needs, by initializing the network in the simulator.

The size depends on the chip's word size, on ESP-NN's scratch buffers and on the compiler: a host build of TFLM differs.
"""

import bisect
from pathlib import Path

from toolchain.compiler.ir import MAX_ARENA_BYTES
from toolchain.device.elf_loader import load_firmware
from toolchain.errors import ToolchainError
from toolchain.native import ffi
from toolchain.simulator import SimulatorError

_ALIGNMENT = 16
_RAM_BYTES_OFFSET = 16  # in ct_network on the ESP32-S3; components/app/app.c asserts it
_MAX_PLANNING_BYTES = 2**17


def measure_arena_bytes(elf: Path) -> int:
    """Return the smallest aligned arena with which the linked TFLM initializes its model."""
    machine = load_firmware(elf)
    arena, network = machine.allocate(MAX_ARENA_BYTES), machine.allocate(ffi.sizeof("ct_network"))

    def init_network(size: int) -> bool:
        return bool(machine.call("ct_tflm_init_network", network, machine.symbol("ct_tflm_model"), arena, size))

    def is_sufficient(size: int) -> bool:
        try:
            return init_network(size)
        except SimulatorError:  # some kernels use an allocation without checking it
            return False

    if not init_network(MAX_ARENA_BYTES):
        raise ToolchainError("TFLM cannot initialize this model. Use --runtime compiled.")
    used_bytes = int.from_bytes(machine.read(network + _RAM_BYTES_OFFSET, 4), "little")
    sizes = range(
        -(-used_bytes // _ALIGNMENT) * _ALIGNMENT, min(used_bytes + _MAX_PLANNING_BYTES, MAX_ARENA_BYTES), _ALIGNMENT
    )
    return sizes[0] if is_sufficient(sizes[0]) else sizes[bisect.bisect_left(sizes, True, key=is_sufficient)]
