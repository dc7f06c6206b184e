"""Writes the firmware project for one model and runtime."""

import filecmp
import math
import shutil
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from toolchain.atomic_write import name_write_errors
from toolchain.compiler.codegen import render_template, write_compiled_network
from toolchain.compiler.plan import Spill
from toolchain.compiler.tflm import write_tflm_sources
from toolchain.detection.constants import build_detector_struct
from toolchain.detection.scores import ScoreQuantizer
from toolchain.errors import ToolchainError
from toolchain.model.types import Model, Network
from toolchain.native import ffi, lib
from toolchain.native.constants import LoadedStruct
from toolchain.resources import FIRMWARE_DIRECTORY
from toolchain.tflite_io.reader import read_graph

_MODEL_COMPONENT = Path("components", "model")
_MANIFEST = "generated-files.txt"
_MAX_CLIP_BYTES = 2**16  # longer audio is sent in chunks


def generate_project(network: Network, runtime: str, directory: Path, spill: Spill = Spill.NOTHING) -> None:
    """Write or update a project. Unchanged files keep their modification times, so that rebuilds are incremental."""
    manifest = directory / _MANIFEST
    if directory.exists() and any(directory.iterdir()) and not manifest.is_file():
        raise ToolchainError(f"{directory} is not empty, and is not a generated project. Choose another --out.")
    with tempfile.TemporaryDirectory() as temporary, name_write_errors(temporary):
        staging_directory = FIRMWARE_DIRECTORY.copy(Path(temporary, "project"))
        _write_model(network, runtime, staging_directory / _MODEL_COMPONENT, spill)
        names = sorted(
            path.relative_to(staging_directory).as_posix() for path in staging_directory.rglob("*") if path.is_file()
        )
        previous_names = manifest.read_text(encoding="utf-8").splitlines() if manifest.is_file() else []
        for name in set(previous_names) - set(names):
            if (directory / name).resolve().is_relative_to(directory.resolve()):
                (directory / name).unlink(missing_ok=True)
        directory.mkdir(parents=True, exist_ok=True)
        if names != previous_names:  # a new modification time makes CMake reconfigure
            manifest.write_text("".join(f"{name}\n" for name in names), encoding="utf-8")
        for name in names:
            if not (
                (directory / name).is_file() and filecmp.cmp(staging_directory / name, directory / name, shallow=False)
            ):
                (directory / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(staging_directory / name, directory / name)


def list_layer_names(network: Network, runtime: str) -> list[str]:
    """Return the names in the order in which `runtime` reports its layers."""
    layers = network.plan.layers if runtime == "compiled" else read_graph(network.tflite).operators
    return [layer.name for layer in layers]


def _write_model(network: Network, runtime: str, directory: Path, spill: Spill) -> None:
    if runtime == "compiled":
        write_compiled_network(replace(network.plan, spill=spill), directory)
    else:
        write_tflm_sources(network.tflite, directory, spill)
    context: dict[str, object] = {"detector": None, "name_bytes": _encode_record_text(network.name)}
    clip_bytes = math.prod(network.plan.input.shape)
    if model := network.audio_model:
        spec, detector = model.spec, build_detector_struct(model)
        loaded = LoadedStruct(detector)
        clip_bytes = max(clip_bytes, min(2 * spec.clip_samples, _MAX_CLIP_BYTES))
        context |= {
            "detector": detector,
            "stream_bytes": lib.ct_stream_get_memory_bytes(loaded.pointer),
            "rows": spec.grid.timestep_count,
            "events": lib.ct_events_get_max_count(
                ffi.addressof(loaded.pointer, "event_rules"), spec.grid.timestep_count
            ),
            "labels": len(spec.labels),
            "label_bytes": b"".join(map(_encode_record_text, spec.labels)),
            "scores": None if spec.activation == "softmax" else _compute_score_table(model),
            "background": (*spec.labels, spec.background).index(spec.background),
            "sample_rate": spec.front_end.sample_rate,
        }
    layers = len(list_layer_names(network, runtime))
    render_template(
        "model.c", directory, runtime=runtime, digest=network.digest, layers=layers, clip_bytes=clip_bytes, **context
    )


def _encode_record_text(text: str) -> bytes:
    """Truncate `text` to a record's capacity, and append a NUL."""
    return text.replace("\0", " ").encode(errors="replace")[: lib.CT_MAX_TEXT_BYTES] + b"\0"


def _compute_score_table(model: Model) -> list[int]:
    quantizer = ScoreQuantizer(model)
    return np.abs([quantizer.dequantize_score(value) for value in range(-128, 128)]).view(np.uint64).tolist()
