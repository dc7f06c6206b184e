"""The weights of a network's first layer, arranged by time and frequency."""

import numpy as np

from toolchain.model.types import Model
from toolchain.tflite_io.reader import read_graph


def extract_first_layer_filters(model: Model) -> list[np.ndarray]:
    """Return each int8 filter as frames x bands, or none if the input is pooled or mixed before the first layer."""
    is_transposed = False
    for operator in read_graph(model.tflite).operators:
        shape = operator.inputs[0].shape
        non_unit_axes = [axis for axis, size in enumerate(shape) if size > 1]
        if operator.name == "TRANSPOSE":
            is_transposed ^= [axis for axis in operator.get_constant(1) if axis in non_unit_axes] != non_unit_axes
        elif operator.name in ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED"):
            break
    else:
        return []
    weights, block = operator.get_constant(1, np.int8), (model.spec.grid.block, model.spec.front_end.bands)
    if operator.name == "FULLY_CONNECTED":
        has_input_size = weights.shape[1] == model.plan.input.size
        filters = weights.reshape(-1, *block[:: -1 if is_transposed else 1]) if has_input_size else weights[:0]
    elif len(non_unit_axes) != 2 or operator.inputs[0].size < model.plan.input.size:
        return []
    else:
        if operator.name == "DEPTHWISE_CONV_2D":
            weights = np.moveaxis(weights[0].reshape(*weights.shape[1:3], shape[3], -1), 3, 0)
        filters = weights[
            :, *(slice(None) if axis in non_unit_axes else weights.shape[axis] // 2 for axis in (1, 2, 3))
        ]
    return [weights.T if is_transposed else weights for weights in filters]
