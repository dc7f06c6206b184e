"""Bindings to the firmware's portable C, compiled for the host."""

from typing import Any

from toolchain.native import _core  # type: ignore[attr-defined]

ffi: Any = _core.ffi
lib: Any = _core.lib
