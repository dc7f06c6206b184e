"""The command that scores a table of detections."""

from pathlib import Path
from typing import Any

import click

from toolchain.cli.options import echo_json, json_option
from toolchain.cli.table_options import encoding_option, validate_encoding

_TABLE_PATH = click.Path(exists=True, path_type=Path)


@click.command()
@click.argument("truth", type=_TABLE_PATH)
@click.argument("predicted", type=_TABLE_PATH)
@click.option(
    "--label-column",
    "label_columns",
    metavar="NAME",
    multiple=True,
    help="The column of labels, in each table that has it. Repeat it if the tables' headings differ.",
)
@click.option(
    "--file-column", "file_columns", metavar="NAME", multiple=True, help="The column of recordings, likewise."
)
@click.option(
    "--ignore-column", "ignored_columns", metavar="NAME", multiple=True, help="A column to ignore. Can be repeated."
)
@click.option(
    "--min-iou",
    type=click.FloatRange(0, 1, max_open=True),
    help="A match needs an IoU in time above this; 0 accepts any overlap.  [default: 0.3]",
)
@encoding_option
@click.option(
    "--predicted-encoding", metavar="NAME", callback=validate_encoding, help="For PREDICTED, if not --encoding."
)
@json_option
def score(truth: Path, predicted: Path, min_iou: float | None, as_json: bool, **read_options: Any) -> None:
    """Match detections to annotated calls one to one, by their intersection over union (IoU) in time.

    Each argument is a table, or a directory of tables.
    """
    from toolchain.evaluation.table_scoring import score_tables
    from toolchain.metrics.matching import DEFAULT_MIN_IOU
    from toolchain.reports.counts import format_counts_table

    result = score_tables(truth, predicted, min_iou=DEFAULT_MIN_IOU if min_iou is None else min_iou, **read_options)
    if as_json:
        echo_json(result)
    else:
        click.echo(format_counts_table("Data set", result.datasets if len(result.datasets) > 1 else {}, result.classes))
    for note in result.notes:
        click.echo(note, err=True)
