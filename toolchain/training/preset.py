"""Loads presets: TOML files that select a recipe and hold all of its settings. Imports no TensorFlow."""

import tomllib
from pathlib import Path

import msgspec

from toolchain.errors import ToolchainError
from toolchain.training.recipes.attention_baseline.preset import AttentionPreset
from toolchain.training.recipes.clip_classifier.preset import ClipPreset
from toolchain.training.recipes.frame_detector.preset import FramePreset

PRESETS_DIRECTORY = Path(__file__).parent / "presets"

type Preset = ClipPreset | FramePreset | AttentionPreset


def list_shipped_presets() -> list[str]:
    """Return the names that load_preset accepts in place of a path."""
    return sorted(path.stem for path in PRESETS_DIRECTORY.glob("*.toml"))


def load_preset(name: str | Path) -> Preset:
    """Load a shipped preset by its name, or a TOML file. Raises ToolchainError if it is missing or invalid."""
    path = PRESETS_DIRECTORY / f"{name}.toml" if name in list_shipped_presets() else Path(name)
    if not path.is_file():
        raise ToolchainError(f"{name} is neither a preset ({', '.join(list_shipped_presets())}) nor a TOML file.")
    try:
        fields = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        if "rows" in fields:
            return msgspec.convert(fields, FramePreset)
        return msgspec.convert(fields, AttentionPreset) if "system" in fields else msgspec.convert(fields, ClipPreset)
    except (tomllib.TOMLDecodeError, msgspec.ValidationError, UnicodeDecodeError) as error:
        raise ToolchainError(f"{name}: {error}") from error
