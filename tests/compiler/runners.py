"""Runs a network on TFLM, the portable kernels and the vector kernels, and returns each layer's output bytes."""

from dataclasses import replace

import numpy as np
from tflite_micro.python.tflite_micro import runtime

from toolchain.compiler.host import HostNetwork
from toolchain.compiler.ir import OVER_READ_BYTES, align_size
from toolchain.compiler.plan import compile_network
from toolchain.compiler.pool_hoisting import SYNTHETIC_TENSOR_INDEX
from toolchain.native import ffi
from toolchain.native.constants import Struct
from toolchain.resources import FIRMWARE_DIRECTORY
from toolchain.simulator import Machine
from toolchain.simulator.cross import find_compiler

KERNEL_DIRECTORY = FIRMWARE_DIRECTORY / "components" / "nn"
INCLUDE_DIRECTORIES = [KERNEL_DIRECTORY / "include", FIRMWARE_DIRECTORY / "components" / "model" / "include"]
GUARD_BYTES = 64
ALL_INT8_VALUES = np.arange(-128, 128).astype(np.int8)


def link_kernels(output, *sources, compiler="debian"):
    find_compiler(compiler).link(
        [*sorted(KERNEL_DIRECTORY.glob("*.c")), *sorted(KERNEL_DIRECTORY.glob("s3/*.S")), *sources],
        INCLUDE_DIRECTORIES,
        output,
    )
    return output


def generate_random_int8(shape, seed=0):
    return np.random.default_rng(seed).integers(-128, 128, shape, np.int8)


def run_tflm_interpreter(tflite, plan, block):
    """Return each layer's output (None for a tensor created by pool hoisting), then the network's outputs."""
    config = runtime.InterpreterConfig.kPreserveAllTensors
    interpreter = runtime.Interpreter.from_bytes(tflite, arena_size=2**23, intrepreter_config=config)
    interpreter.set_input(block, 0)
    interpreter.invoke()
    layers = [
        None if index == SYNTHETIC_TENSOR_INDEX else interpreter.GetTensor(index, 0)["tensor_data"].tobytes()
        for index in (layer.tensor.index for layer in plan.layers)
    ]
    return [*layers, b"".join(interpreter.get_output(index).tobytes() for index in range(len(plan.outputs)))]


def compute_expected_layers(tflite, plan, block):
    """Return TFLM's bytes for each layer, or the portable kernels' where TFLM has no such tensor."""
    return [
        expected_bytes or actual
        for expected_bytes, actual in zip(
            run_tflm_interpreter(tflite, plan, block), run_portable_kernels(plan, block), strict=True
        )
    ]


def run_portable_kernels(plan, block):
    network = HostNetwork(plan)
    network.arena[:] = generate_random_int8(network.arena.shape)
    return [*network.trace_layers(block), network.run(block[None]).tobytes()]


def run_portable_with_guards(plan, block):
    """Run with guard bytes around every buffer, assert that they are intact, and return each layer's output."""
    offsets, end = {}, GUARD_BYTES
    for buffer in plan.offsets:
        offsets[buffer], end = end, end + align_size(buffer.size) + GUARD_BYTES
    network = HostNetwork(replace(plan, offsets=offsets))
    network.arena[:] = before = generate_random_int8(network.arena.shape, seed=1)
    layers = network.trace_layers(block)
    guards = np.ones(before.size, bool)
    for buffer, offset in offsets.items():
        guards[offset : offset + align_size(buffer.size)] = False
    assert np.array_equal(network.arena[guards], before[guards])
    return layers


class VectorKernels:
    """Allocates each buffer and table separately, so the simulator traps any access that kernels.h does not allow."""

    def __init__(self, elf):
        self.machine = Machine(elf)
        self.cycles = []

    def run_plan(self, plan, block):
        machine = self.machine
        contents = {buffer: generate_random_int8(align_size(buffer.size) + OVER_READ_BYTES) for buffer in plan.offsets}
        addresses = {buffer: machine.allocate(data) for buffer, data in contents.items()}
        addresses |= {buffer: machine.allocate(buffer.data) for buffer in plan.constant_buffers}
        machine.write(addresses[plan.input_buffer], block)
        layers = []
        for layer in plan.layers:
            start = machine.cycles
            for call in layer.calls:
                settings = machine.allocate(np.array(self._serialize_struct(call.settings), np.int64).astype(np.int32))
                machine.call(call.symbols.function, settings, *(addresses[buffer] for buffer in call.buffers))
            self.cycles.append(machine.cycles - start)
            layers.append(machine.read(addresses[layer.output], layer.output_bytes))
        for buffer, data in contents.items():
            assert (
                machine.read(addresses[buffer] + align_size(buffer.size), OVER_READ_BYTES)
                == data[-OVER_READ_BYTES:].tobytes()
            )
        return [*layers, machine.read(addresses[plan.output_buffer], plan.output_buffer.size)]

    def _serialize_struct(self, struct):
        """Return `struct` as a list of words. On the ESP32-S3, every member of these structs is 32 bits."""
        words = []
        for name, field in ffi.typeof(struct.ctype).fields:
            value = struct.fields.get(name, 0)
            if field.type.kind == "struct":
                words += self._serialize_struct(value or Struct(field.type.cname, {}))
            else:
                words.append(self.machine.allocate(value) if isinstance(value, np.ndarray) else int(value))
        return words


def assert_matches_tflm(tflite, kernels, block=None):
    plan = compile_network(tflite)
    block = generate_random_int8(plan.input.shape) if block is None else block
    expected = compute_expected_layers(tflite, plan, block)
    names = [*(f"{layer.name} ({layer.path})" for layer in plan.layers), "the outputs"]
    runs = {
        "portable": run_portable_kernels(plan, block),
        "guarded": [*run_portable_with_guards(plan, block), expected[-1]],
        "vector": VectorKernels(kernels).run_plan(plan, block),
    }
    for runner, layers in runs.items():
        for name, actual, expected_bytes in zip(names, layers, expected, strict=True):
            np.testing.assert_array_equal(
                *(np.frombuffer(data, np.int8) for data in (actual, expected_bytes)), f"{runner}: {name}"
            )
    return plan, expected
