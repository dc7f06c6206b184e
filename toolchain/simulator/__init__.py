"""A simulator of the ESP32-S3's core and vector unit, with cycle counts. `cross` builds programs for it."""

from importlib import import_module
from typing import TYPE_CHECKING

from toolchain.simulator.errors import SimulatorError

if TYPE_CHECKING:
    from toolchain.simulator.machine import Machine

__all__ = ["Machine", "SimulatorError"]


def __getattr__(name: str) -> object:
    """Import Numba only on first use, so that `doctor` can look for compilers without it."""
    if name != "Machine":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return import_module("toolchain.simulator.machine").Machine
