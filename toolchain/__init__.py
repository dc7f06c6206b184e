"""Calltrap: tiny int8 detectors of animal calls. docs/detecting.md describes this API."""

from importlib import import_module
from typing import TYPE_CHECKING

from toolchain.errors import ToolchainError

if TYPE_CHECKING:
    from toolchain.detection.detector import Detector
    from toolchain.detection.factory import open_detector
    from toolchain.events import Event

__all__ = ["Detector", "Event", "ToolchainError", "open_detector"]

_MODULES = {"Detector": "detection.detector", "Event": "events", "open_detector": "detection.factory"}


def __getattr__(name: str) -> object:
    """Imports NumPy only on first use, so that `toolchain --help` is quick."""
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"toolchain.{_MODULES[name]}"), name)
