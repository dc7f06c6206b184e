"""The commands that download and check data sets."""

from pathlib import Path
from typing import Any

import click

from toolchain.cli.data_options import add_data_options
from toolchain.cli.options import echo_json, exit_on_errors, json_option
from toolchain.cli.progress_bar import create_progress_callback


@click.group()
def data() -> None:
    """Download public data sets, and check your own."""


@data.command("check")
@click.argument("directory", metavar="DATA", type=click.Path(exists=True, file_okay=False, path_type=Path))
@add_data_options
@json_option
def check_directory(directory: Path, as_json: bool, **dataset_options: Any) -> None:
    """Show the labels, counts, groups and findings of a data directory, without training."""
    from toolchain.reports.dataset import format_dataset_summary
    from toolchain.workflows.check_data import check_data_directory

    summary = check_data_directory(directory, **dataset_options, on_progress=create_progress_callback())
    if as_json:
        echo_json(summary)
    else:
        click.echo(format_dataset_summary(summary))
    exit_on_errors(summary.unreadable)


@data.command("fetch")
@click.argument("name", type=click.Choice(["task2", "task3"], case_sensitive=False))
@click.option(
    "--out", "output_directory", type=click.Path(path_type=Path), help="The directory to create.  [default: data/NAME]"
)
@click.option("--server", default="https://zenodo.org", show_default=True, help="Zenodo, or a mirror of it.")
@json_option
def fetch_dataset(name: str, output_directory: Path | None, server: str, as_json: bool) -> None:
    """Download and extract a BioDCASE 2025 development set: task2 (whales) or task3 (Yellowhammer).

    If the download is interrupted, the same command resumes it.
    """
    from toolchain.datasets.download import PUBLIC_DATASETS, download_dataset
    from toolchain.progress import use_progress_callback

    dataset, output_directory = PUBLIC_DATASETS[name], output_directory or Path("data", name)
    with use_progress_callback(create_progress_callback()):
        download_dataset(dataset, output_directory, server=server)
    if as_json:
        echo_json({"out": str(output_directory), "credit": dataset.credit, "doi": dataset.doi})
    else:
        click.echo(f"{output_directory} contains {dataset.credit}.\nTerms and citation: https://doi.org/{dataset.doi}")
