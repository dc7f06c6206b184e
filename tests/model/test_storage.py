import codecs
import json
import shutil

import pytest

from tests.support.models import create_tone_model
from toolchain.errors import ToolchainError
from toolchain.model.storage import (
    list_shipped_models,
    load_any_model,
    load_model,
    load_network,
    save_model,
    verify_checksum,
)
from toolchain.resources import SHIPPED_MODELS_DIRECTORY


@pytest.fixture
def directory(tmp_path):
    save_model(create_tone_model(), tmp_path / "tones", extra_files={"README.md": "A card"})
    return tmp_path / "tones"


def edit_spec(directory, change):
    spec = json.loads((directory / "model.json").read_text())
    change(spec)
    (directory / "model.json").write_text(json.dumps(spec))


def test_model_round_trips_with_bom_and_crlf(directory):
    path = directory / "model.json"
    path.write_bytes(codecs.BOM_UTF8 + path.read_bytes().replace(b"\n", b"\r\n"))
    assert load_model(directory) == create_tone_model()


def test_digest_covers_spec_but_not_metrics(directory):
    edit_spec(directory, lambda spec: spec["metrics"].update(note=1))
    assert load_model(directory).digest == create_tone_model().digest
    edit_spec(directory, lambda spec: spec["thresholds"].update(tone=0.75))
    assert load_model(directory).digest != create_tone_model().digest


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda spec: spec.update(format_version=2, future=1), "format version 2"),
        (lambda spec: spec.update(treshold=0.5), "treshold"),
        (lambda spec: spec["thresholds"].update(tone=50), "thresholds"),
        (lambda spec: spec["thresholds"].update(wren=0.5), "'wren', which is not a label"),
        (lambda spec: spec["front_end"].update(window=500), "window must be one of"),
        (lambda spec: spec["front_end"]["filters"][0].update(first_bin=10**6), "reaches the Nyquist bin"),
        (lambda spec: spec["grid"].update(step=500, stride=500), "at most the block"),
        (lambda spec: spec["labels"].append("wren"), "2 labels"),
    ],
)
def test_invalid_spec_error_names_the_field(directory, change, message):
    edit_spec(directory, change)
    with pytest.raises(ToolchainError, match=message):
        load_model(directory)


def test_save_requires_replace_and_keeps_other_files(directory, tmp_path):
    with pytest.raises(ToolchainError, match="--replace"):
        save_model(create_tone_model(), directory, extra_files={})
    with pytest.raises(ToolchainError, match="not a model directory"):
        save_model(create_tone_model(), tmp_path, extra_files={}, replace=True)
    (directory / "notes.txt").write_text("mine")
    save_model(create_tone_model(), directory, extra_files={"README.md": "New"}, replace=True)
    assert [(directory / name).read_text() for name in ("notes.txt", "README.md")] == ["mine", "New"]


def flip_bit(path, offset):
    content = bytearray(path.read_bytes())
    content[offset] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize("name", list_shipped_models())
def test_damaged_shipped_network_is_refused(tmp_path, name):
    directory = shutil.copytree(SHIPPED_MODELS_DIRECTORY / name, tmp_path / name)
    assert load_any_model(directory).name == name
    flip_bit(directory / "model.tflite", 1000)
    with pytest.raises(ToolchainError, match=r"model\.tflite is damaged"):
        load_any_model(directory)


def test_damaged_bare_network_is_refused(directory):
    (directory / "model.json").unlink()
    flip_bit(directory / "model.tflite", -1)
    with pytest.raises(ToolchainError, match="checksum"):
        load_network(directory)


def test_directory_without_checksum_opens_with_the_same_hash(directory):
    (directory / "model.sha256").unlink()
    assert load_model(directory).digest == create_tone_model().digest


def test_int8_network_may_replace_the_float_one(tmp_path):
    directory = shutil.copytree(SHIPPED_MODELS_DIRECTORY / "whales-paper", tmp_path / "int8")
    int8_path = shutil.copyfile(directory / "model.int8.tflite", directory / "model.tflite")
    assert load_any_model(directory).tflite == int8_path.read_bytes()


def test_unknown_model_error_lists_shipped_models():
    with pytest.raises(ToolchainError, match="yellowhammer-paper"):
        load_model("yelowhammer")


def test_checksum_covers_only_listed_files(directory):
    verify_checksum(directory / "other.tflite", b"unrelated")
    with pytest.raises(ToolchainError, match="checksum"):
        verify_checksum(directory / "model.tflite", b"unrelated")
