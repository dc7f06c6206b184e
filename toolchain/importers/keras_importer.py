"""Loads a .keras file that contains only built-in Keras layers."""

import json
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from toolchain.conversion.backend import keras
from toolchain.errors import ToolchainError
from toolchain.importers.float_network import FloatNetwork, resolve_input_shape
from toolchain.importers.tracing import trace_network

_MAX_UNPACKED_BYTES = 256 * 2**20
_MODULES = ("keras.layers", "keras.initializers", "keras.regularizers", "keras.constraints", "keras.activations")
_MODEL_CLASSES = {"Sequential", "Functional", "Model", "DTypePolicy", "FloatDTypePolicy"}
_PLAIN_DATA = {"__keras_tensor__", "__tensor__", "__numpy__", "__tuple__", "__slice__", "__ellipsis__"}
# These layers run code, or open files, that the model names.
_WRAPPERS = ("Lambda", "TFSMLayer", "TorchModuleWrapper", "JaxLayer", "FlaxLayer", "Lookup", "TextVectorization")


def load_keras(path: Path) -> FloatNetwork:
    """Load a Keras 3 file without running code from it. Raises ToolchainError if it is invalid or unsupported."""
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > _MAX_UNPACKED_BYTES:
                raise ToolchainError(f"unpacks to over the limit of {_MAX_UNPACKED_BYTES // 2**20} MB.")
            _check_config(json.loads(archive.read("config.json")))
    except (zipfile.BadZipFile, zlib.error, KeyError, ValueError) as error:
        raise ToolchainError(f"is not a valid Keras 3 file: {error}") from error
    try:
        network = keras.saving.load_model(path.absolute(), compile=False, safe_mode=True)
        shapes, output_count = [tensor.shape for tensor in network.inputs], len(network.outputs)
    except Exception as error:  # Keras and h5py raise many exception types
        raise ToolchainError(f"Keras cannot load it: {str(error).strip().splitlines()[0]}") from error
    for layer in _iterate_layers(network):
        if isinstance(layer, keras.layers.RNN | keras.layers.Bidirectional):  # the converter crashes on these
            raise ToolchainError(f"it has a recurrent layer, {type(layer).__name__}, which is not supported.")
        if layer.dtype_policy.name.startswith("mixed_"):  # its weights are float32, and only its arithmetic was 16-bit
            layer.dtype_policy = "float32"
    if not all(np.isfinite(weights).all() for weights in network.get_weights()):
        raise ToolchainError("some of its weights are NaN or infinite. Its training probably diverged.")
    if output_count != 1:
        raise ToolchainError(f"the network has {output_count} outputs, and must have one.")

    def call_network(example: Any) -> Any:
        """The input and the output may be wrapped in a list or a dictionary."""
        inputs = keras.tree.map_structure(lambda _: example, getattr(network, "input", example))
        return keras.tree.flatten(network(inputs, training=False))[0]

    return trace_network(resolve_input_shape(shapes), call_network)


def _iterate_layers(layer: Any) -> Iterator[Any]:
    yield layer
    for inner in [layer.layer] if isinstance(layer, keras.layers.Wrapper) else getattr(layer, "layers", []):
        yield from _iterate_layers(inner)


def _check_config(config: Any) -> None:
    """Reject classes outside the allowlist before loading, since Keras's safe mode imports what a file names."""
    if isinstance(config, dict):
        if "class_name" in config and not _is_allowed_class(str(config.get("module") or ""), str(config["class_name"])):
            raise ToolchainError(
                f"contains {config.get('registered_name') or config['class_name']}, which is not a built-in Keras "
                "layer. Code from a model file is never run. Convert the network to a float .tflite, and import that."
            )
        config = [value for key, value in config.items() if key != "compile_config"]
    if isinstance(config, list):
        for value in config:
            _check_config(value)


def _is_allowed_class(module: str, name: str) -> bool:
    if name in _PLAIN_DATA:
        return True
    if name in _MODEL_CLASSES:
        return module.partition(".")[0] == "keras"
    if name == "function" or name.endswith(_WRAPPERS):
        return module == "keras.activations"
    return module in _MODULES or module in ("keras.src.ops.numpy", "keras.src.ops.nn")
