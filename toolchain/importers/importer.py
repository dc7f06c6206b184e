"""Converts a network file to an int8 model, or to a bare network with no front end."""

from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path

import msgspec
import numpy as np

from toolchain.audio.reader import AudioReader
from toolchain.compiler.plan import compile_network
from toolchain.datasets.class_names import find_background
from toolchain.datasets.dataset import Dataset, DataSplit
from toolchain.datasets.segmentation import extract_clips
from toolchain.datasets.validation import DataCheck
from toolchain.detection.scores import apply_activation
from toolchain.errors import ToolchainError
from toolchain.features.config import FrontEnd
from toolchain.importers.calibration import CalibrationBlocks, measure_quantization_cost
from toolchain.importers.float_network import FloatNetwork
from toolchain.importers.settings import ImportSettings
from toolchain.model.spec import EventRules, Grid, ModelSpec
from toolchain.model.storage import MAX_FILE_BYTES, verify_checksum
from toolchain.model.types import Model, Network

SUFFIXES = (".tflite", ".keras", ".onnx")

_NOISE_EXAMPLE_COUNT = 16
_STEPS_PER_BLOCK = 8
_MAX_EVENT_BLOCKS = 3
_ALREADY_INT8_NOTE = "The network was already int8; no weight or scale was changed."


@dataclass(frozen=True)
class ImportedNetwork:
    network: Network
    notes: list[str]  # the changes that were made to it


def import_bare_network(path: Path, name: str) -> ImportedNetwork:
    """Import a network with no front end. An int8 .tflite needs neither TensorFlow nor LiteRT."""
    original = _load_network_file(path)
    if isinstance(original, bytes):
        return ImportedNetwork(Network(name, original), [_ALREADY_INT8_NOTE])
    noise = np.random.default_rng(0).standard_normal((_NOISE_EXAMPLE_COUNT, *original.shape[1:]), np.float32)
    note = "The network was quantized on random inputs: its timings are valid, but its outputs are meaningless."
    return ImportedNetwork(Network(name, _drop_log_softmax(_quantize_network(original, noise))), [note])


def import_audio_model(
    path: Path, name: str, settings: ImportSettings, data: tuple[Dataset, DataCheck] | None
) -> ImportedNetwork:
    """Import a model that processes audio. A float network needs `data`, and is calibrated on its training split."""
    original = _load_network_file(path)

    from toolchain.features.filterbank import design_front_end
    from toolchain.importers.editable_graph import EditableGraph
    from toolchain.importers.io_adapters import drop_activation, swap_input_axes

    shape = Network(name, original).plan.input.shape if isinstance(original, bytes) else original.shape
    block, is_bands_first = settings.resolve_input_layout(shape)
    front_end = design_front_end(settings.front_end)
    block_samples = front_end.window + (block - 1) * front_end.hop

    def read_blocks(check: DataCheck, split: DataSplit) -> tuple[CalibrationBlocks, np.ndarray]:
        reader = AudioReader(sample_rate=front_end.sample_rate, rescale=settings.input.band_means)
        blocks = CalibrationBlocks.from_clips(
            extract_clips(check.select_usable(split), block_samples / reader.sample_rate, add_centered=False),
            reader,
            block_samples,
        )
        return blocks, blocks.compute_inputs(front_end, settings.input, shape, is_bands_first=is_bands_first)

    if isinstance(original, bytes):
        tflite, notes = original, [_ALREADY_INT8_NOTE]
    elif data is None:
        raise ToolchainError(
            f"{path} is a float network. Give --data, a directory of clips, to calibrate its quantization."
        )
    else:
        dataset, check = data
        blocks, inputs = read_blocks(check, dataset.train or dataset.validation or dataset.test)
        tflite, notes = (
            _quantize_network(original, inputs),
            [f"The network was quantized on {len(blocks.clips):,} clips."],
        )

    graph = EditableGraph(tflite)
    if is_bands_first:
        swap_input_axes(graph)
        notes.append("Its input was transposed from bands x frames to frames x bands.")
    final_activation = drop_activation(graph)
    if final_activation in ("sigmoid", "softmax"):
        notes.append(f"Its final {final_activation} runs on the host, so that scores do not saturate.")
    network = Network(name, graph.serialize_model())
    model = Model(name, network.tflite, _build_spec(network, settings, front_end, block, final_activation))

    if data and isinstance(original, FloatNetwork):
        dataset, check = data
        if dataset.validation:
            blocks, inputs = read_blocks(check, dataset.validation)
        if missing_labels := [label for label in dataset.labels if label not in settings.labels]:
            notes.append(
                f"The settings lack these labels, so their clips count as negatives: {', '.join(missing_labels)}."
            )
        scores = _compute_float_scores(original.run(inputs), model.spec.activation, final_activation)
        cost = {
            "clips": "validation" if dataset.train and dataset.validation else "calibration",
            **measure_quantization_cost(model, blocks, scores),
        }
        model = replace(model, spec=msgspec.structs.replace(model.spec, metrics={"quantization": cost}))
    return ImportedNetwork(model, notes)


def _load_network_file(path: Path) -> FloatNetwork | bytes:
    suffix = path.suffix.lower()
    if suffix not in SUFFIXES:
        raise ToolchainError(f"{path} is not one of {', '.join(SUFFIXES)}. Save the network in one of those formats.")
    if not 0 < path.stat().st_size <= 4 * MAX_FILE_BYTES:  # float weights take four times the space
        raise ToolchainError(f"{path} is empty, or over the limit of {4 * MAX_FILE_BYTES // 2**20} MB.")
    if suffix == ".tflite":
        verify_checksum(path, tflite := path.read_bytes())
    try:
        if suffix == ".onnx":
            from toolchain.importers.onnx_importer import load_onnx

            return load_onnx(path)
        if suffix == ".keras":
            from toolchain.importers.keras_importer import load_keras

            return load_keras(path)
        return _load_tflite_bytes(tflite)
    except ToolchainError as error:
        raise ToolchainError(f"{path}: {error}") from error


def _load_tflite_bytes(tflite: bytes) -> FloatNetwork | bytes:
    """Return `tflite` unchanged if both runtimes support it, or else convert it."""
    try:
        layers = compile_network(tflite).layers
    except ToolchainError as compile_error:
        if not find_spec("ai_edge_litert"):
            raise
        try:
            return _convert_tflite(tflite)
        except ToolchainError as error:
            raise ToolchainError(f"{compile_error}\nIt could not be converted: {error}") from error
    return _convert_tflite(tflite) if any(layer.name == "space_to_batch_nd" for layer in layers) else tflite


def _convert_tflite(tflite: bytes) -> FloatNetwork | bytes:
    from toolchain.importers.tflite_importer import load_tflite

    return load_tflite(tflite)


def _quantize_network(original: FloatNetwork, examples: np.ndarray) -> bytes:
    from toolchain.importers.editable_graph import EditableGraph
    from toolchain.importers.rewrites import rewrite_operators

    try:
        graph = EditableGraph(original.quantize(examples))
    except Exception as error:  # the converter raises many exception types, some private
        raise ToolchainError(
            f"The TFLite converter cannot quantize the network to int8: {str(error).strip()[:500]}"
        ) from error
    rewrite_operators(graph)
    return graph.serialize_model()


def _drop_log_softmax(tflite: bytes) -> bytes:
    """Remove a final log-softmax, which is common in PyTorch networks and which neither runtime supports."""
    from toolchain.importers.editable_graph import EditableGraph
    from toolchain.importers.io_adapters import drop_activation

    graph = EditableGraph(tflite)
    if any(graph.get_operator_name(operator) == "LOG_SOFTMAX" for operator in graph.subgraph.operators):
        drop_activation(graph)
    return graph.serialize_model()


def _build_spec(
    network: Network, settings: ImportSettings, front_end: FrontEnd, block: int, final_activation: str | None
) -> ModelSpec:
    input_tensor, output_tensor = network.plan.input, network.plan.outputs[0]
    if output_tensor.size != len(settings.labels):
        raise ToolchainError(
            f"The network has {output_tensor.size} output(s), but the settings list {len(settings.labels)} labels."
        )
    if final_activation is None and settings.activation is None:
        raise ToolchainError(
            'The network ends in no softmax or sigmoid. Set activation to "softmax" or "sigmoid" for logits, '
            'or to "none" for scores from 0 to 1.'
        )
    if final_activation in ("softmax", "sigmoid") and settings.activation not in (None, "none", final_activation):
        raise ToolchainError(
            f"The network ends in a {final_activation}, but the settings have activation = {settings.activation!r}."
        )
    activation = final_activation or settings.activation
    if activation == "softmax" and output_tensor.size == 1:
        raise ToolchainError("A softmax of one output is always 1. One logit needs a sigmoid.")
    step = settings.step or max(1, block // _STEPS_PER_BLOCK)
    background = settings.background or find_background(settings.labels)
    try:
        spec = ModelSpec(
            labels=settings.labels,
            background=background,
            activation=activation,  # type: ignore[arg-type]
            front_end=front_end,
            normalisation=settings.input.build_normalization(input_tensor.scale, input_tensor.zero_point),
            grid=Grid(block=block, step=step, stride=step),
            clip_samples=front_end.window + (block - 1) * front_end.hop,
            trained_band_hz=(front_end.low_hz, front_end.high_hz),
            thresholds={label: settings.threshold for label in settings.labels if label != background},
            events=EventRules(max_gap_rows=1, max_rows=max(1, (_MAX_EVENT_BLOCKS - 1) * block // step)),
        )
        return msgspec.json.decode(msgspec.json.encode(spec), type=ModelSpec)  # applies the limits, as loading will
    except ValueError as error:
        raise ToolchainError(f"The settings do not fit this network: {error}") from error


def _compute_float_scores(outputs: np.ndarray, activation: str, final_activation: str | None) -> np.ndarray:
    values = outputs.astype(np.float64).reshape(len(outputs), -1)
    if final_activation is None:
        return apply_activation(activation, values)
    return np.exp(values) if values.min() < 0 else values  # a log-softmax, or scores already
