"""`released/presets` holds the released presets, extended to use every documented key and layer kind."""

from pathlib import Path

import pytest

from tests.contract.interface import RELEASED_DIRECTORY, run_command

PRESETS = ["bird", "bird-paper", "whale", "whale-paper"]


@pytest.fixture(autouse=True)
def empty_dataset(tmp_path, monkeypatch):
    """`train` validates its preset first, then stops at this directory without loading TensorFlow."""
    monkeypatch.chdir(tmp_path)
    Path("empty-dataset").mkdir()


def get_train_error(preset):
    return run_command(f"train empty-dataset --preset {preset} --out model", exit_codes=(2,)).stderr


@pytest.mark.parametrize("name", PRESETS)
def test_train_accepts_released_preset_name_and_file(name):
    (RELEASED_DIRECTORY / "presets" / f"{name}.toml").copy("preset.toml")
    assert "empty-dataset" in get_train_error(name)
    assert get_train_error("preset.toml") == get_train_error(name)


@pytest.mark.parametrize("name", PRESETS)
def test_train_validates_preset_keys_before_dataset(name):
    text = (RELEASED_DIRECTORY / "presets" / f"{name}.toml").read_text()
    Path("preset.toml").write_text(text.replace("[fitting]", "[fitting]\nunknown_key = 1"))
    assert "unknown_key" in get_train_error("preset.toml")
