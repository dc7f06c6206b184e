"""The commands that run a model over recordings."""

import sys
from datetime import UTC, datetime
from functools import partial
from io import BufferedReader
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import click

from toolchain.cli.options import audio_argument, echo_json, exit_on_errors, json_option, replace_option
from toolchain.cli.progress_bar import create_progress_callback

if TYPE_CHECKING:
    from toolchain.workflows.detect import BatchSummary

_print_warning = partial(click.echo, err=True)

_channel_option = click.option(
    "--channel", type=click.IntRange(min=1), help="Analyze only this channel, counted from 1.  [default: all]"
)
_jobs_option = click.option(
    "--jobs", "thread_count", type=click.IntRange(1, 256), help="The number of cores to use.  [default: all]"
)
_cluster_option = click.option(
    "--cluster", "cluster_address", metavar="ADDRESS", help="Run on this Dask scheduler's workers."
)


@click.command()
@click.argument("model")
@audio_argument
@click.option("--out", "output_path", required=True, type=click.Path(path_type=Path), help="The CSV file to write.")
@replace_option
@_channel_option
@_jobs_option
@_cluster_option
@json_option
def classify(model: str, audio: tuple[Path, ...], output_path: Path, as_json: bool, **options: Any) -> None:
    """Score each clip for each label. A longer file gets its highest window's score."""
    from toolchain.workflows.detect import classify_recordings

    summary = classify_recordings(
        model,
        audio,
        output_path=output_path,
        on_warning=_print_warning,
        on_progress=create_progress_callback(),
        **options,
    )
    _print_summary(summary, f"Scored {summary.file_count:,} file(s) into {output_path}", {}, as_json=as_json)


@click.command()
@click.argument("model")
@click.argument("audio", nargs=-1, required=True, type=click.Path(exists=True, allow_dash=True, path_type=Path))
@click.option(
    "--out", "output_path", type=click.Path(path_type=Path), help="The table to write. Required unless AUDIO is -."
)
@click.option(
    "--format",
    "table_format",
    type=click.Choice(["csv", "raven", "audacity", "biodcase"], case_sensitive=False),
    default="csv",
    show_default=True,
    help="For audacity, --out is one .txt file or a directory that gets a table for each recording.",
)
@click.option("--presence", is_flag=True, help="Instead of events, write each window with its calls, or as background.")
@click.option("--threshold", type=click.FloatRange(0, 1), help="The minimum score. Overrides the model's thresholds.")
@replace_option
@_channel_option
@_jobs_option
@_cluster_option
@click.option("--rate", "sample_rate", type=click.IntRange(10, 1_000_000), help="With -: the sample rate, in Hz.")
@click.option(
    "--channels",
    "channel_count",
    type=click.IntRange(1, 256),
    default=1,
    help="With -: the number of interleaved channels.",
)
@click.option("--clock", is_flag=True, help="With -: add clock times, assuming that the audio starts now.")
@json_option
def detect(
    model: str,
    audio: tuple[Path, ...],
    table_format: str,
    replace: bool,
    thread_count: int | None,
    cluster_address: str | None,
    sample_rate: int | None,
    channel_count: int,
    clock: bool,
    as_json: bool,
    **options: Any,
) -> None:
    """Find calls in recordings of any length.

    If AUDIO is -, raw 16-bit samples are read from standard input, and events are printed as they end.
    """
    if Path("-") in audio:
        if len(audio) > 1 or table_format != "csv" or cluster_address or as_json:
            raise click.UsageError("- prints CSV, and cannot be used with recordings, --format, --cluster or --json.")
        if replace:
            raise click.UsageError("With -, rows are appended to --out, so --replace does not apply.")
        if sample_rate is None:
            raise click.UsageError("With -, --rate is required: raw samples have no header.")
        start_time = datetime.now(UTC) if clock else None  # before the imports, which take seconds on a Raspberry Pi
        _detect_from_stdin(
            model, sample_rate=sample_rate, channel_count=channel_count, start_time=start_time, **options
        )
        return
    if options["output_path"] is None:
        raise click.UsageError("Missing option '--out'.")
    if sample_rate or clock or channel_count > 1:
        raise click.UsageError("--rate, --channels and --clock apply only to standard input, not to recordings.")
    from toolchain.workflows.detect import detect_events

    summary = detect_events(
        model,
        audio,
        table_format=table_format,
        replace=replace,
        thread_count=thread_count,
        cluster_address=cluster_address,
        on_warning=_print_warning,
        on_progress=create_progress_callback(),
        **options,
    )
    key, unit = ("rows", "row(s) of presence") if options["presence"] else ("events", "event(s)")
    text = f"Found {summary.row_count:,} {unit} in {summary.file_count:,} file(s); see {options['output_path']}"
    _print_summary(summary, text, {key: summary.row_count}, as_json=as_json)


def _detect_from_stdin(model: str, **options: Any) -> None:
    from toolchain.audio.pcm_stream import end_pipe_on_signal
    from toolchain.workflows.detect import detect_live_events

    with end_pipe_on_signal(stdin := cast(BufferedReader, sys.stdin.buffer)):
        detect_live_events(model, stdin, echo_file=sys.stdout, on_warning=_print_warning, **options)


def _print_summary(summary: BatchSummary, text: str, counts: dict[str, int], *, as_json: bool) -> None:
    if summary.is_resumed:
        click.echo("Resumed an interrupted run.", err=True)
    if as_json:
        echo_json({"files": summary.file_count, **counts, "unreadable": summary.errors})
    else:
        click.echo(text)
    exit_on_errors(summary.errors)
