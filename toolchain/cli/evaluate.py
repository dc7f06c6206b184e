"""The `evaluate` command."""

from pathlib import Path
from typing import Any

import click

from toolchain.cli.data_options import add_data_options
from toolchain.cli.options import echo_json, exit_on_errors, json_option, replace_option
from toolchain.cli.progress_bar import create_progress_callback


@click.command("evaluate")
@click.argument("model")
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option(
    "--out",
    "output_path",
    type=click.Path(dir_okay=False, path_type=Path),
    default="report.html",
    show_default=True,
    help="The HTML report to write.",
)
@click.option("--split", type=click.Choice(["validation", "test"]), help="The split to evaluate, if DATA has both.")
@click.option(
    "--subset",
    "subsets",
    metavar="FIELD=A,B",
    multiple=True,
    help="Also score the positive clips with one of these values in that field of the file name, such as 4=F,G,H.",
)
@click.option(
    "--by", type=click.IntRange(min=1), metavar="FIELD", multiple=True, help="Report recall by this file name field."
)
@add_data_options
@replace_option
@json_option
def evaluate(model: str, data: Path, output_path: Path, as_json: bool, **options: Any) -> None:
    """Evaluate a model on labelled audio that was not used in training, and write a report."""
    from toolchain.reports.evaluation import build_evaluation_json, format_evaluation
    from toolchain.workflows.evaluate import evaluate_model

    result = evaluate_model(model, data, output_path=output_path, on_progress=create_progress_callback(), **options)
    if as_json:
        echo_json(build_evaluation_json(result.evaluation, result.check))
    else:
        click.echo(f"{format_evaluation(result.evaluation, result.check)}\n\nReport: {output_path}")
    exit_on_errors(result.errors)
