"""Selects the detector class for a model."""

from pathlib import Path

from toolchain.detection.base import BaseDetector
from toolchain.detection.detector import Detector
from toolchain.model.storage import load_any_model
from toolchain.model.types import AnyModel
from toolchain.resources import DEFAULT_MODEL


def open_detector(
    model: AnyModel | str | Path = DEFAULT_MODEL, *, channel: int | None = None, threshold: float | None = None
) -> BaseDetector:
    """Return a detector for `model`: a directory, a shipped model's name or a loaded model.

    `channel`, from 1, limits the analysis to that channel of each recording. `threshold` overrides the model's
    threshold for every call label. Raises ToolchainError for an invalid model or threshold.
    """
    loaded = model if isinstance(model, AnyModel) else load_any_model(model)
    if loaded.has_firmware:
        return Detector(loaded, channel=channel, threshold=threshold)
    from toolchain.detection.attention_baseline.detector import (
        AttentionDetector,  # SciPy and LiteRT take a second to load
    )

    return AttentionDetector(loaded, channel=channel, threshold=threshold)
