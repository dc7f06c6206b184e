"""Helpers that the tests of all recipes share."""

import json
import re
from contextlib import contextmanager

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from click.testing import CliRunner

from toolchain.cli import main
from toolchain.conversion.serialization import serialize_model
from toolchain.datasets.loader import load_dataset
from toolchain.datasets.validation import check_data
from toolchain.resources import get_cache_directory
from toolchain.training.checkpoints import CheckpointStore
from toolchain.training.job import TrainingJob
from toolchain.training.preset import PRESETS_DIRECTORY

COMMON_JSON_KEYS = {
    "out",
    "model_bytes",
    "thresholds",
    "training",
    "quantization",
    "evaluation",
    "findings",
    "unreadable",
}


def run_command(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def run_train(data_directory, output_directory, *options):
    return run_command("train", data_directory, "--out", output_directory, *options)


def run_train_json(data_directory, output_directory, *options):
    """Return the parsed output and the log of a run that must succeed."""
    result = run_train(data_directory, output_directory, "--json", *options)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout), result.stderr


def create_job(data_directory, *, seed=0, **data_options):
    dataset = load_dataset(data_directory, **data_options)
    return TrainingJob(dataset=dataset, check=check_data(dataset), seed=seed)


def write_preset(path, name="bird", **overrides):
    """Write a shipped preset with some values replaced."""
    text = (PRESETS_DIRECTORY / f"{name}.toml").read_text()
    for key, value in overrides.items():
        text, match_count = re.subn(rf"^{key} = .*", f"{key} = {value}", text, flags=re.M)
        assert match_count == 1, key
    path.write_text(text)
    return path


@contextmanager
def interrupt_after_first_checkpoint():
    """Raise KeyboardInterrupt once the first epoch is saved. Yields the run's checkpoint directory, in a list."""
    save_checkpoint, directories = CheckpointStore.save_checkpoint, []

    def save_and_interrupt(store, name, checkpoint):
        save_checkpoint(store, name, checkpoint)
        directories.append(store.directory)
        raise KeyboardInterrupt

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(CheckpointStore, "save_checkpoint", save_and_interrupt)
        yield directories
    assert directories[0].is_relative_to(get_cache_directory())
    assert any(directories[0].iterdir())


@contextmanager
def replay_networks(networks):
    """Skip every fit, and use the .tflite files `networks` in place of its conversions."""
    from toolchain.training.quantization import Quantizer
    from toolchain.training.trainer import FitResult, Trainer

    def skip_fit(trainer, *_, **__):
        weights, history = trainer.network.get_weights(), [{"loss": 1.0, "held_out_loss": 1.0}]
        return FitResult(weights=weights, history=history, best_epoch=1, has_stopped_early=False, step_count=1)

    remaining = list(networks)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Trainer, "fit_network", skip_fit)
        patch.setattr(Quantizer, "export_network", lambda _, weights, __: (weights, remaining.pop(0)))
        yield
    assert not remaining


def shift_logits(tflite, shift):
    """Return the network with `shift` added to the bias of its last weighted layer."""
    model = schema.ModelT.InitFromPackedBuf(tflite)
    graph, weighted = model.subgraphs[0], (schema.BuiltinOperator.CONV_2D, schema.BuiltinOperator.FULLY_CONNECTED)
    *_, layer = (op for op in graph.operators if model.operatorCodes[op.opcodeIndex].builtinCode in weighted)
    inputs, weights, bias = (graph.tensors[index] for index in layer.inputs)
    buffer, scale = model.buffers[bias.buffer], inputs.quantization.scale * weights.quantization.scale
    buffer.data = (buffer.data.view(np.int32) + np.rint(shift / scale).astype(np.int32)).view(np.uint8)
    return serialize_model(model)
