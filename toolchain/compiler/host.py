"""Runs a plan on the host, with the portable kernels of the prebuilt library."""

from typing import Any

import numpy as np

from toolchain.compiler.ir import Buffer, KernelCall
from toolchain.compiler.plan import Plan
from toolchain.native import ffi, lib
from toolchain.native.constants import LoadedStruct


class HostNetwork:
    """A plan loaded for inference. It owns an arena, so each thread needs its own instance.

    `pointer` is a `ct_network *`, valid for the lifetime of this object.
    """

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.arena = np.zeros(plan.arena_bytes, np.int8)
        self._references: list[Any] = []
        layers = [
            {
                "calls": self._retain_reference(
                    ffi.new("ct_plan_call[]", [self._load_call(call) for call in layer.calls])
                ),
                "call_count": len(layer.calls),
                "output": self._get_address(layer.output),
                "output_bytes": layer.output_bytes,
            }
            for layer in plan.layers
        ]
        network = {
            "input": self._get_address(plan.input_buffer),
            "output": self._get_address(plan.output_buffer),
            "input_bytes": plan.input_buffer.size,
            "output_bytes": plan.output_buffer.size,
            "ram_bytes": plan.arena_bytes,
            "run": ffi.addressof(lib, "ct_plan_run_layers"),
        }
        native_plan = self._retain_reference(
            ffi.new("ct_plan *", [network, self._retain_reference(ffi.new("ct_plan_layer[]", layers)), len(layers)])
        )
        self.pointer = ffi.addressof(native_plan, "network")

    def run(self, inputs: np.ndarray) -> np.ndarray:
        """Run int8 `inputs` of shape (batch, ...) and return int8 outputs of shape (batch, output size).

        Raises TypeError unless `inputs` is int8, and ValueError if an input's size differs from the model's.
        """
        blocks = self._flatten_inputs(inputs, len(inputs))
        outputs = np.empty((len(blocks), self.plan.output_buffer.size), np.int8)
        lib.ct_network_run_batch(self.pointer, _get_int8_pointer(blocks), _get_int8_pointer(outputs), len(blocks))
        return outputs

    def trace_layers(self, block: np.ndarray) -> list[bytes]:
        """Run one int8 input and return the output bytes of each layer."""
        layers = []
        hook = ffi.callback("ct_layer_hook", lambda _, output, size: layers.append(ffi.buffer(output, size)[:]))
        ffi.memmove(self.pointer.input, self._flatten_inputs(block, 1), self.plan.input.size)
        self.pointer.run(self.pointer, hook)
        return layers

    def _flatten_inputs(self, inputs: np.ndarray, count: int) -> np.ndarray:
        return np.ascontiguousarray(
            inputs.astype(np.int8, casting="no", copy=False).reshape(count, self.plan.input.size)
        )

    def _load_call(self, call: KernelCall) -> dict[str, Any]:
        return {
            "kernel": getattr(lib, call.symbols.enumerator),
            "settings": self._retain_reference(LoadedStruct(call.settings)).pointer,
            "buffers": [self._get_address(buffer) for buffer in call.buffers],
        }

    def _get_address(self, buffer: Buffer) -> Any:
        if buffer.data is None:
            return _get_int8_pointer(self.arena) + self.plan.offsets[buffer]
        return _get_int8_pointer(buffer.data) + 0

    def _retain_reference(self, value: Any) -> Any:
        """Keep the memory behind `value` allocated for the lifetime of this object."""
        self._references.append(value)
        return value


def _get_int8_pointer(array: np.ndarray) -> Any:
    return ffi.from_buffer("int8_t[]", array)
