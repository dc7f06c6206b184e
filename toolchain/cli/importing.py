"""The command that imports a network that was trained elsewhere."""

from pathlib import Path
from typing import Any

import click

from toolchain.cli.data_options import add_data_options
from toolchain.cli.options import echo_json, exit_on_errors, json_option
from toolchain.cli.progress_bar import create_progress_callback

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.command("import")
@click.argument("network_path", metavar="FILE", type=_FILE)
@click.option(
    "--out", "output_directory", required=True, type=click.Path(path_type=Path), help="The model directory to write."
)
@click.option(
    "--settings",
    "settings_path",
    type=_FILE,
    help="A TOML file with the labels and the front end. Without it, the network can only be built and profiled.",
)
@click.option(
    "--data",
    "data_directory",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="Clips for calibrating a float network's quantization. With labels, average precision is also compared.",
)
@add_data_options
@click.option("--replace", is_flag=True, help="Replace the model that is already in --out.")
@json_option
def import_network(network_path: Path, output_directory: Path, as_json: bool, **options: Any) -> None:
    """Create a model directory from a .tflite, .keras or .onnx network."""
    from toolchain.workflows.import_model import import_model

    result = import_model(
        network_path, output_directory=output_directory, **options, on_progress=create_progress_callback()
    )
    for finding in result.findings:
        click.echo(f"Data check: {finding}", err=True)
    if as_json:
        model = result.network.audio_model
        echo_json(
            {
                "model_bytes": len(result.network.tflite),
                "macs": result.network.plan.macs,
                "network_only": model is None,
                "quantization": model.spec.metrics.get("quantization") if model else None,
                "notes": result.notes,
                "findings": result.findings,
            }
        )
    else:
        click.echo(f"{result.model_card}\nSaved in {output_directory}")
    exit_on_errors(result.unreadable)
