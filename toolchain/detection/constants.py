"""Converts a model's spec to the structs of the C stream, for the host and for firmware."""

import numpy as np

from toolchain.detection.scores import ScoreQuantizer
from toolchain.features.tables import build_log_mel_struct, build_normalization_struct
from toolchain.model.types import Model
from toolchain.native import lib
from toolchain.native.constants import Struct


def build_event_rules_struct(model: Model) -> Struct:
    """Return the `ct_event_rules` of `model`, with quantized thresholds."""
    spec, quantizer = model.spec, ScoreQuantizer(model)
    thresholds = [
        quantizer.quantize_threshold(spec.thresholds[label]) if label in spec.thresholds else lib.CT_THRESHOLD_DISABLED
        for label in spec.labels
    ]
    fields: dict[str, int | np.ndarray] = {
        "labels": len(spec.labels),
        "softmax": spec.activation == "softmax",
        "min_rows": spec.events.min_rows,
        "max_gap_rows": spec.events.max_gap_rows,
        "max_rows": spec.events.max_rows,
        "thresholds": np.array(thresholds, np.int32),
    }
    if spec.activation == "softmax":
        fields["exp_table"] = np.round(65535 * np.exp(-np.arange(256) * model.plan.outputs[0].scale)).astype(np.uint16)
    if peaks := spec.events.peaks:
        pairs = [(peaks[label].rows, peaks[label].spacing_rows) if label in peaks else (0, 0) for label in spec.labels]
        fields["peaks"] = np.array(pairs, np.uint32)
    return Struct("ct_event_rules", fields)


def build_detector_struct(model: Model) -> Struct:
    """Return the `ct_detector` of `model`."""
    grid = model.spec.grid
    return Struct(
        "ct_detector",
        {
            "log_mel": build_log_mel_struct(model.spec.front_end),
            "normalization": build_normalization_struct(model.spec.normalisation),
            "grid": Struct(
                "ct_grid", {name: getattr(grid, name) for name in ("block", "step", "stride", "offset", "span")}
            ),
            "event_rules": build_event_rules_struct(model),
        },
    )
