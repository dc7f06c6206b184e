"""Locations of the firmware sources, the shipped models and the cache."""

import os
from pathlib import Path

from platformdirs import user_cache_path

_PACKAGE = Path(__file__).parent
_ROOT = _PACKAGE / "bundled" if (_PACKAGE / "bundled").is_dir() else _PACKAGE.parent  # a wheel, or a checkout

FIRMWARE_DIRECTORY = _ROOT / "firmware"
SHIPPED_MODELS_DIRECTORY = _ROOT / "models"
DEFAULT_MODEL = "yellowhammer"


def get_cache_directory() -> Path:
    """Return the directory for builds and checkpoints, which is safe to delete."""
    return Path(os.environ.get("CALLTRAP_CACHE") or user_cache_path("calltrap"))
