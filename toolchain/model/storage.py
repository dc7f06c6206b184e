"""Loads and saves model directories. Loading one runs no code from it."""

import hashlib
import os
import re
from collections.abc import Mapping
from pathlib import Path

import msgspec

from toolchain.atomic_write import create_directory
from toolchain.errors import ToolchainError
from toolchain.model.attention_spec import AttentionSpec
from toolchain.model.spec import FORMAT_VERSION, ModelSpec
from toolchain.model.types import AnyModel, AttentionModel, Model, Network
from toolchain.resources import DEFAULT_MODEL, SHIPPED_MODELS_DIRECTORY

MAX_FILE_BYTES = 16 * 2**20
FINGERPRINTS_FILE = "trained-on.txt"
CHECKSUM_FILE = "model.sha256"  # in the format of sha256sum
INT8_FILE = "model.int8.tflite"  # beside an AttentionModel's float network

# Deleted when a model is replaced without them, since they would describe the previous model.
_OPTIONAL_FILES = {FINGERPRINTS_FILE, INT8_FILE, "report.html"}


def list_shipped_models() -> list[str]:
    """Return the sorted names of the models in the package."""
    return sorted(path.parent.name for path in SHIPPED_MODELS_DIRECTORY.glob("*/model.json"))


def find_model_directory(name: str | Path) -> Path:
    """Return `name` if it is a model directory, or else the directory of the shipped model `name`."""
    if Path(name, "model.json").is_file():
        return Path(name)
    if str(name) in list_shipped_models():
        return SHIPPED_MODELS_DIRECTORY / name
    if is_bare_network(name):
        raise ToolchainError(
            f"{name} holds a network with no front end, which cannot process audio. Import it with --settings."
        )
    raise ToolchainError(
        f"{name} is neither a directory with a model.json nor a shipped model ({', '.join(list_shipped_models())})."
    )


def load_any_model(name: str | Path) -> AnyModel:
    """Load a model directory or a shipped model. Raise ToolchainError if it is missing, damaged or invalid."""
    directory = find_model_directory(name)
    return _read_model(directory / "model.json", directory.resolve().name, _read_tflite(directory))


def load_model(name: str | Path = DEFAULT_MODEL) -> Model:
    """Like `load_any_model`, but raise ToolchainError for a model that has no firmware."""
    model = load_any_model(name)
    if not model.has_firmware:
        raise ToolchainError(
            f"{model.name} is a whale-paper model, which has float features and no firmware. It runs on the host "
            "only: with detect, classify, evaluate and profile --board host, or in Python with open_detector."
        )
    return model


def is_bare_network(name: str | Path) -> bool:
    """Return whether `name` is a directory with a model.tflite and no model.json."""
    return Path(name, "model.tflite").is_file() and not Path(name, "model.json").exists()


def load_network(name: str | Path) -> Network:
    """Like `load_model`, but also accept a bare network."""
    if is_bare_network(name):
        return Network(Path(name).resolve().name, _read_tflite(Path(name)))
    return load_model(name)


def check_destination(directory: Path, *, replace: bool) -> None:
    """Raise ToolchainError if a model cannot be saved in `directory` without data loss. Call it before long work."""
    parent = next((path for path in directory.resolve().parents if path.exists()), directory)
    if not (parent.is_dir() and os.access(parent, os.W_OK)):
        raise ToolchainError(
            f"{directory} cannot be written: {parent} is read-only or not a directory. Choose another --out."
        )
    if not directory.exists() or (directory.is_dir() and not any(directory.iterdir())):
        return
    if not (directory / "model.tflite").is_file():
        raise ToolchainError(f"{directory} exists and is not a model directory. Choose another --out.")
    if not replace:
        raise ToolchainError(f"{directory} already holds a model. Choose another --out, or pass --replace.")


def save_model(
    model: Network | AttentionModel, directory: Path, *, extra_files: Mapping[str, str | bytes], replace: bool = False
) -> None:
    """Write `directory` atomically. `extra_files` maps further file names, such as README.md, to their contents."""
    check_destination(directory, replace=replace)
    with create_directory(directory, last="model.json") as temporary_directory:
        files = {"model.tflite": model.tflite, **extra_files}
        if audio_model := model.audio_model:
            files["model.json"] = _format_spec(audio_model.spec)
        for name, content in files.items():
            (temporary_directory / name).write_bytes(content.encode() if isinstance(content, str) else content)
        paths = sorted(temporary_directory.glob("*.tflite"))
        checksums = "".join(f"{_compute_checksum(path.read_bytes())}  {path.name}\n" for path in paths)
        (temporary_directory / CHECKSUM_FILE).write_text(checksums, encoding="ascii")
    for name in _OPTIONAL_FILES - files.keys():
        (directory / name).unlink(missing_ok=True)


def verify_checksum(path: Path, tflite: bytes) -> None:
    """Raise ToolchainError if a CHECKSUM_FILE beside `path` lists its name, but not the checksum of `tflite`.

    Any listed checksum is valid, since INT8_FILE may be copied over model.tflite.
    """
    checksum_path = path.with_name(CHECKSUM_FILE)
    if not checksum_path.exists():
        return
    listing = _read_limited_bytes(checksum_path)
    is_covered = path.name == "model.tflite" or os.fsencode(path.name) in listing.split()
    if is_covered and _compute_checksum(tflite).encode() not in listing:
        raise ToolchainError(
            f"{path} is damaged: its SHA-256 checksum is not the one in {CHECKSUM_FILE}. Copy the model directory "
            f"again from its source. If you replaced the network on purpose, delete {CHECKSUM_FILE}."
        )


def _format_spec(spec: ModelSpec | AttentionSpec) -> str:
    """Return indented JSON, with each list of numbers on one line, since the filters have thousands of weights."""
    text = msgspec.json.format(msgspec.json.encode(spec), indent=2).decode()
    return re.sub(r"\[\n[-+.,\de\s]+\]", lambda numbers: "".join(numbers[0].split()), text) + "\n"


def _compute_checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _read_tflite(directory: Path) -> bytes:
    tflite = _read_limited_bytes(path := directory / "model.tflite")
    verify_checksum(path, tflite)
    return tflite


def _read_limited_bytes(path: Path) -> bytes:
    if path.stat().st_size > MAX_FILE_BYTES:
        raise ToolchainError(f"{path} is over the limit of {MAX_FILE_BYTES // 2**20} MB.")
    return path.read_bytes()


class _SpecHeader(msgspec.Struct):
    format_version: int
    system: str | None = None


def _read_model(spec_path: Path, name: str, tflite: bytes) -> AnyModel:
    try:
        text = _read_limited_bytes(spec_path).decode("utf-8-sig")
        header = msgspec.json.decode(text, type=_SpecHeader)
        if (version := header.format_version) != FORMAT_VERSION:
            raise ToolchainError(
                f"{spec_path} has format version {version}; this release reads {FORMAT_VERSION}. Upgrade Calltrap."
            )
        if header.system:
            return AttentionModel(name, tflite, msgspec.json.decode(text, type=AttentionSpec))
        return Model(name, tflite, msgspec.json.decode(text, type=ModelSpec))
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise ToolchainError(f"{spec_path}: {error}") from error
