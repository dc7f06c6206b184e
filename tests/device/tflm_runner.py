"""Runs any model on the TFLM and ESP-NN of one linked firmware, in the simulator."""

import struct

import numpy as np
from tflite_micro.python.tflite_micro import runtime

from toolchain.compiler.tflm import get_tflm_kernel_name, write_tflm_model
from toolchain.device.build import idf
from toolchain.device.build.project import generate_project
from toolchain.device.elf_loader import load_firmware
from toolchain.native import ffi
from toolchain.tflite_io.graph import OPERATOR_INPUT_COUNTS
from toolchain.tflite_io.reader import read_graph

ARENA_BYTES = 2**19
MARK = b"\xa5"
CONTEXT = "_ZN6tflite23MicroInterpreterContext"


def link_every_operator(network, project, route):
    generate_project(network, "tflm", project)
    write_tflm_model(
        network.tflite, [get_tflm_kernel_name(name) for name in OPERATOR_INPUT_COUNTS], project / "components" / "model"
    )
    return idf.build_project(project, route).elf


class LinkedTflm:
    """Fails on a write outside an operator's output and scratch. Scratch is moved out of the arena to see that."""

    def __init__(self, elf):
        self.machine = machine = load_firmware(elf)
        self._model, self._arena = machine.allocate(2**20), machine.allocate(ARENA_BYTES)
        self._network, self._scratch = machine.allocate(ffi.sizeof("ct_network")), machine.allocate(2**21)
        # Any function that a run does not call can serve as the layer hook's address.
        machine.hook("app_main", self._check_layer)
        machine.hook(f"{CONTEXT}27RequestScratchBufferInArenaEjPi", self._request_scratch)
        machine.hook(f"{CONTEXT}16GetScratchBufferEi", lambda _context, index: self._buffers[index][0])

    def remove_guard(self, function):
        """Makes its wrapper start with a jump to ESP-NN's own. Call this before any run."""
        wrapper, real = self.machine.symbol(f"__wrap_{function}"), self.machine.symbol(function)
        self.machine.write(wrapper, ((real - wrapper - 4) % 2**18 << 6 | 6).to_bytes(3, "little"))

    def run_network(self, tflite, block, *, offset=0):
        """Each operator's output, then the network's. `offset` moves the model off its alignment."""
        machine = self.machine
        self._layers, self._buffers = [], []
        machine.write(self._model + offset, tflite)
        assert machine.call("ct_tflm_init_network", self._network, self._model + offset, self._arena, ARENA_BYTES)
        source, output, _, output_bytes, _, run = struct.unpack("<6I", machine.read(self._network, 24))
        machine.write(source, block)
        self._before = self._read_arena()
        machine.reset_counters()
        machine.call(run, self._network, machine.symbol("app_main"))
        for address, size in self._buffers:
            assert machine.read(address - 64, 64) + machine.read(address + size, 1024) == MARK * 1088, "overran scratch"
        return [*self._layers, machine.read(output, output_bytes)]

    def _request_scratch(self, _context, size, index):
        address, size = sum(self._buffers[-1]) if self._buffers else self._scratch, -(-size // 16) * 16
        self.machine.write(address, MARK * (2048 + size + 1024))
        self.machine.write(index, struct.pack("<i", len(self._buffers)))
        self._buffers.append((address + 2048, size))

    def _read_arena(self):
        """Without its end, where the interpreter keeps its own records."""
        return np.frombuffer(self.machine.read(self._arena, ARENA_BYTES - 2**16), np.uint8)

    def _check_layer(self, _layer, output, size):
        self._layers.append(self.machine.read(output, size))
        before, self._before = self._before, self._read_arena()
        written = np.flatnonzero(before != self._before) + self._arena - output
        assert np.all((written >= 0) & (written < -(-size // 16) * 16)), "wrote outside its output"


def run_wheel(tflite, block):
    """The same, from TFLM's reference kernels."""
    graph, config = read_graph(tflite), runtime.InterpreterConfig.kPreserveAllTensors
    interpreter = runtime.Interpreter.from_bytes(tflite, arena_size=2**23, intrepreter_config=config)
    interpreter.set_input(block, 0)
    interpreter.invoke()
    layers = [interpreter.GetTensor(each.output.index, 0)["tensor_data"].tobytes() for each in graph.operators]
    return [*layers, b"".join(interpreter.get_output(index).tobytes() for index in range(len(graph.outputs)))]
