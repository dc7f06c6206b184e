"""Model directories, an SD card and a flash image of format version 1, as the first release wrote them."""

import csv
from pathlib import Path

import pytest

from tests.contract.inputs import PULL_COMMAND, PULL_TABLES, STORED_MODELS
from tests.contract.interface import RELEASED_DIRECTORY, run_command, run_json_command

pytestmark = pytest.mark.usefixtures("workspace")

MODEL_HASHES = {
    "yellowhammer": "375756db942a861e",
    "yellowhammer-paper": "7ee3cc5771e3a5e8",
    "whales": "346fa0420b6ae6b3",
    "tones": "aebd9612bf6ca9be",
    "peaks": "ef7fe411656e9df5",
}
STORED_SETTINGS = {
    "threshold": "0.75",
    "gain": "21",
    "schedule": "03:30-09:00,22:00-01:00",
    "duty": "60s/240s",
    "clips": "off",
    "pre_roll": "2.5",
    "low_battery": "3.6",
}


def assert_released_table(name):
    """Compare every row of CSV file `name` with the released output. Columns may be added."""
    expected_rows = list(csv.DictReader((RELEASED_DIRECTORY / "outputs" / name).read_text().splitlines()))
    actual_rows = list(csv.DictReader(Path(name).read_text().splitlines()))
    assert len(actual_rows) == len(expected_rows) > 0
    for actual, expected in zip(actual_rows, expected_rows, strict=True):
        assert list(actual)[: len(expected)] == list(expected)
        if "score" in expected:  # a float, whose last digits depend on the CPU
            assert float(actual["score"]) == pytest.approx(float(expected.pop("score")), abs=1e-5)
        assert {column: actual[column] for column in expected} == expected


@pytest.mark.parametrize("model", MODEL_HASHES)
def test_model_hash_is_unchanged(model):
    """A board stores the first 8 bytes of the hash beside a threshold, and ignores the threshold on a mismatch."""
    run_command(f"settings {model} --board host --flash new-flash.bin --threshold 0.5")
    assert bytes.fromhex(MODEL_HASHES[model]) in Path("new-flash.bin").read_bytes()


@pytest.mark.parametrize(("model", "audio"), STORED_MODELS.items())
def test_stored_model_detects_released_events(model, audio):
    run_command(f"detect {model} {audio} --out {model}.csv")
    assert_released_table(f"{model}.csv")


def test_stored_card_gives_released_tables():
    run_command(PULL_COMMAND)
    for name in PULL_TABLES:
        assert_released_table(name)


def test_stored_flash_gives_released_settings():
    settings = run_json_command("settings tones --board host --flash flash.bin")
    assert {name: settings[name] for name in STORED_SETTINGS} == STORED_SETTINGS
