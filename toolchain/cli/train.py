"""The command that trains a model."""

from pathlib import Path
from typing import Any

import click

from toolchain.cli.data_options import add_data_options
from toolchain.cli.options import echo_json, exit_on_errors, json_option
from toolchain.cli.progress_bar import create_progress_callback


@click.command()
@click.argument("data_directory", metavar="DATA", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--preset", default="bird", show_default=True, help="bird, bird-paper, whale, whale-paper, or a file.")
@click.option(
    "--out", "output_directory", required=True, type=click.Path(path_type=Path), help="The model directory to write."
)
@add_data_options
@click.option(
    "--precision",
    type=click.FloatRange(0, 1, min_open=True),
    help="Choose thresholds at which this fraction of events is true, in place of the preset's target.",
)
@click.option(
    "--false-alarms-per-hour", type=click.FloatRange(min=0), help="Choose thresholds that give at most this many."
)
@click.option("--epochs", type=click.IntRange(1, 4096), help="The maximum number of epochs, in place of the preset's.")
@click.option("--refit", is_flag=True, help="whale-paper: end with a fit on all the data, validation included.")
@click.option("--seed", type=click.IntRange(0, 2**31 - 1), default=0, show_default=True)
@click.option("--credit", metavar="TEXT", help="Who made the data, and its terms, for the model card.")
@click.option("--replace", "replace_existing", is_flag=True, help="Overwrite the model in --out.")
@json_option
def train(data_directory: Path, output_directory: Path, as_json: bool, **options: Any) -> None:
    """Train a detector on class directories of clips, or on annotated recordings."""
    from toolchain.workflows.train import train_model

    result = train_model(
        data_directory,
        output_directory,
        on_finding=lambda finding: click.echo(f"Data check: {finding}", err=True),
        on_warning=lambda warning: click.echo(f"Warning: {warning}", err=True),
        on_progress=create_progress_callback(log_details=True),
        **options,
    )
    model, unreadable = result.model, list(result.check.unreadable.values())
    if as_json:
        header = {"out": str(output_directory), "model_bytes": len(model.tflite), "thresholds": model.spec.thresholds}
        findings = [*result.check.findings, *result.warnings]
        echo_json({**header, **model.spec.metrics, "findings": findings, "unreadable": unreadable})
    else:
        click.echo(f"{result.summary}\n\nModel: {output_directory}")
        if result.report_path:
            click.echo(f"Report: {result.report_path}")
    exit_on_errors(unreadable)
