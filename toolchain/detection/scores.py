"""Converts between int8 outputs, scores from 0 to 1, and the quantized scores of the C event rules."""

import numpy as np

from toolchain.model.types import Model
from toolchain.native import lib


def dequantize_outputs(model: Model, outputs: np.ndarray) -> np.ndarray:
    """Return the real values of int8 outputs."""
    tensor = model.plan.outputs[0]
    return (outputs.astype(np.float64) - tensor.zero_point) * tensor.scale


def apply_activation(activation: str, values: np.ndarray) -> np.ndarray:
    """Convert real `values`, with shape (..., labels), to scores."""
    if activation == "softmax":
        return np.exp(values - np.logaddexp.reduce(values, axis=-1, keepdims=True))
    if activation == "sigmoid":
        return np.exp(-np.logaddexp(0, -values))
    return values.clip(0, 1)


def convert_outputs_to_scores(model: Model, outputs: np.ndarray) -> np.ndarray:
    """Convert int8 `outputs`, with shape (..., labels), to scores."""
    return apply_activation(model.spec.activation, dequantize_outputs(model, outputs))


class ScoreQuantizer:
    """The monotonic mapping between scores and the quantized scores of events.h."""

    def __init__(self, model: Model) -> None:
        if model.spec.activation == "softmax":
            self._min_quantized_score, self._scores = 0, np.linspace(0, 1, lib.CT_PROBABILITY_ONE + 1)
        else:
            self._min_quantized_score, self._scores = -128, convert_outputs_to_scores(model, np.arange(-128, 128))

    def dequantize_score(self, quantized_score: int) -> float:
        return float(self._scores[quantized_score - self._min_quantized_score])

    def quantize_threshold(self, score: float) -> int:
        """Return the lowest quantized score whose value is at least `score`."""
        return self._min_quantized_score + int(np.searchsorted(self._scores, score))
