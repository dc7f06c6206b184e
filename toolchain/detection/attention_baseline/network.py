"""Runs the network in LiteRT, whose default kernels are XNNPACK's."""

from typing import Any

import numpy as np
from scipy.special import expit, softmax

from toolchain.errors import ToolchainError
from toolchain.extras import LITERT_REQUIREMENT
from toolchain.model.types import AttentionModel


class LiteRtNetwork:
    """Runs the float or the int8 network on one thread."""

    def __init__(self, model: AttentionModel) -> None:
        shape, label_count = model.spec.front_end.shape, len(model.spec.labels)
        try:
            from ai_edge_litert.interpreter import Interpreter
        except ModuleNotFoundError as error:
            raise ToolchainError(f"{model.name} needs {LITERT_REQUIREMENT}.") from error
        try:
            self._interpreter = Interpreter(model_content=model.tflite, num_threads=1)
            self._interpreter.allocate_tensors()
        except (ValueError, RuntimeError) as error:
            raise ToolchainError(f"{model.name}: LiteRT cannot load its model.tflite: {error}") from error
        inputs = self._interpreter.get_input_details()
        self._outputs = sorted(self._interpreter.get_output_details(), key=lambda tensor: len(tensor["shape"]))
        expected_shapes = [(1, *shape), (1, label_count), (1, shape[1], label_count)]
        if [tuple(tensor["shape"]) for tensor in (*inputs, *self._outputs)] != expected_shapes:
            raise ToolchainError(
                f"{model.name}: the network must take {expected_shapes[0]} "
                f"and give {expected_shapes[1]} and {expected_shapes[2]}."
            )
        self._input = inputs[0]

    def predict_window(self, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return one window's scores, and its attention: frames x labels, summing to 1 for each label."""
        scale, zero_point = self._input["quantization"]
        if scale:
            features = np.rint(features / scale + zero_point).clip(-128, 127).astype(np.int8)
        self._interpreter.set_tensor(self._input["index"], features[None])
        self._interpreter.invoke()
        logits, attention = map(self._read_tensor, self._outputs)
        return expit(logits), softmax(attention, axis=0)

    def _read_tensor(self, tensor: dict[str, Any]) -> np.ndarray:
        scale, zero_point = tensor["quantization"]
        values: np.ndarray = self._interpreter.get_tensor(tensor["index"])[0].astype(np.float64)
        return (values - zero_point) * scale if scale else values
