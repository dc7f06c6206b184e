"""The commands for a board in the field: listen, self-test, settings and pull."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from toolchain.cli import device
from toolchain.cli.options import echo_json, exit_on_errors, json_option, replace_option
from toolchain.cli.progress_bar import create_progress_callback

if TYPE_CHECKING:
    from toolchain.field.monitor import BoardSetup

type _Command = Callable[..., None]
_SETTING_HELP = {
    "threshold": "The minimum score, or `model` for the model's threshold.",
    "gain": "The microphone gain in dB: 0 to 30 in steps of 3, or 36.",
    "schedule": "Daily windows in UTC, as in 03:30-09:00,18:00-21:00, or `always`.",
    "duty": "Time listening/time asleep, as in 60s/4m, or `off`.",
    "clips": "`on` or `off`: whether to save a WAV file for each event.",
    "pre_roll": "The seconds of audio that a clip holds on each side of its event.",
    "low_battery": "The battery voltage at which listening stops, or `off`.",
}
_PATH = click.Path(path_type=Path)


def _combine_options(*options: Callable[[_Command], _Command]) -> Callable[[_Command], _Command]:
    def add_options(command: _Command) -> _Command:
        for option in reversed(options):
            command = option(command)
        return command

    return add_options


def _format_option_name(setting_name: str) -> str:
    return f"--{setting_name.replace('_', '-')}"


_setting_options = _combine_options(
    *(click.option(_format_option_name(name), help=text) for name, text in _SETTING_HELP.items())
)
_board_options = _combine_options(
    device.board_option,
    device.port_option,
    click.option(
        "--card",
        "card_directory",
        type=click.Path(file_okay=False, path_type=Path),
        help="For host and sim: a directory to use as the SD card.",
    ),
    click.option(
        "--flash",
        "flash_path",
        type=click.Path(dir_okay=False, path_type=Path),
        help="For host: a file in which to persist the flash.",
    ),
    device.runtime_option,
    device.route_option,
    device.compiler_option,
    json_option,
)
_microphone_options = _combine_options(
    click.option(
        "--mic",
        "recording_path",
        type=click.Path(exists=True, dir_okay=False, path_type=Path),
        help="For host and sim: a recording to use as the microphone.",
    ),
    click.option(
        "--channel", type=click.IntRange(min=1), help="The channel of --mic; by default, the first that is not silent."
    ),
)


def _pop_setting_changes(options: dict[str, Any]) -> dict[str, str]:
    return {name: text for name in _SETTING_HELP if (text := options.pop(name)) is not None}


def _create_setup(*, board: str, runtime: str, route: str | None, compiler: str | None, **options: Any) -> BoardSetup:
    from toolchain.device.target import Target
    from toolchain.field.monitor import BoardSetup

    return BoardSetup(target=Target(board, runtime, route, compiler), **options)


def _echo_warning(message: str) -> None:
    click.echo(message, err=True)


@click.command("listen")
@device.model_argument
@_board_options
@_microphone_options
@click.option(
    "--seconds",
    "duration_s",
    type=click.FloatRange(min=0),
    help="Stop after this long; by default, at the end of --mic or at Ctrl-C.",
)
@_setting_options
def listen(model: str, duration_s: float | None, as_json: bool, **options: Any) -> None:
    """Show a board's input level, scores and events as it listens.

    On host and sim, run the field application over a recording, with any settings given here.
    """
    from toolchain.field.console import LiveView
    from toolchain.field.faults import describe_faults, format_faults, list_fault_names
    from toolchain.model.storage import load_model
    from toolchain.workflows.listen import monitor_board

    changes, loaded_model = _pop_setting_changes(options), load_model(model)
    view = LiveView(loaded_model, event_file=sys.stdout, meter_file=sys.stderr)
    result = monitor_board(
        loaded_model,
        setup=_create_setup(**options),
        duration_s=duration_s,
        setting_changes=changes,
        on_update=None if as_json else view.show_update,
        on_warning=_echo_warning,
    )
    if as_json:
        echo_json(
            {
                "seconds": result.duration_s,
                "events": result.events,
                "faults": list_fault_names(result.faults),
                "microphone_fault_s": round(result.microphone_fault_s, 1),
                "unreadable": result.read_errors,
            }
        )
    else:
        view.clear_meter()
        click.echo(f"{len(result.events):,} event(s) in {result.duration_s:,.0f} s.")
        for message in format_faults(result.status.health, result.microphone_fault_s):
            _echo_warning(message)
        if cleared_faults := describe_faults(result.faults & ~result.status.health.faults, result.microphone_fault_s):
            _echo_warning(f"Earlier: {', '.join(cleared_faults.values())}.")
    exit_on_errors(result.read_errors, passed=not result.is_card_incomplete)


@click.command("self-test")
@click.argument("model", required=False)
@_board_options
@_microphone_options
def self_test(model: str | None, as_json: bool, **options: Any) -> None:
    """Check a board's microphone, SD card, clock and battery. Exits with 1 if there is a fault."""
    from toolchain.field.console import format_status, serialize_status
    from toolchain.model.storage import load_model
    from toolchain.workflows.listen import run_self_test

    loaded_model = load_model(model) if model else None
    result = run_self_test(loaded_model, setup=_create_setup(**options), on_warning=_echo_warning)
    if as_json:
        echo_json(serialize_status(result.status) | {"microphone_fault_s": round(result.microphone_fault_s, 1)})
    else:
        click.echo("\n".join([format_status(result.status), "", *(result.fault_messages or ["No faults found."])]))
        if result.undated_behavior:
            click.echo(result.undated_behavior)
    exit_on_errors([], passed=not result.fault_messages)


@click.command("settings")
@click.argument("model", required=False)
@_board_options
@_setting_options
def settings(model: str | None, as_json: bool, **options: Any) -> None:
    """Apply any changes to a board's settings, and show them. They persist through power cuts and reflashing."""
    from tabulate import tabulate

    from toolchain.model.storage import load_model
    from toolchain.workflows.listen import configure_board

    changes = _pop_setting_changes(options)
    result = configure_board(load_model(model) if model else None, setup=_create_setup(**options), changes=changes)
    if as_json:
        echo_json(result.values)
    else:
        rows = [(_format_option_name(name), text) for name, text in result.values.items()]
        click.echo(tabulate(rows, tablefmt="plain", disable_numparse=True))
        if result.undated_behavior:
            click.echo(f"\n{result.undated_behavior}")


@click.command("pull")
@click.argument("card_paths", metavar="[CARD]...", nargs=-1, type=click.Path(exists=True, path_type=Path))
@click.option("--port", help="Read the log in the flash of the board on this port; `auto` searches for it.")
@click.option("--out", "output_path", required=True, type=_PATH, help="The table of events to write.")
@click.option(
    "--format",
    "table_format",
    type=click.Choice(["csv", "raven", "audacity"], case_sensitive=False),
    default="csv",
    show_default=True,
    help="As for `detect`, with each run of listening as a recording.",
)
@click.option("--html", "report_path", type=_PATH, help="The report to write; by default, beside --out.")
@click.option("--runs", "runs_path", type=_PATH, help="Also write each run of listening to this CSV file.")
@click.option("--health", "health_path", type=_PATH, help="Also write the health records to this CSV file.")
@click.option("--clips", "clips_path", type=_PATH, help="Also list each event's clip in this CSV file.")
@replace_option
@json_option
def pull(card_paths: tuple[Path, ...], port: str | None, output_path: Path, as_json: bool, **options: Any) -> None:
    """Convert the logs on SD cards, or in a board's flash, to a table of events and a report."""
    from toolchain.workflows.pull import pull_logs

    if not card_paths and port is None:
        raise click.UsageError("Name a card's directory, or pass --port.")
    result = pull_logs(
        card_paths, output_path=output_path, port=port, on_progress=create_progress_callback(), **options
    )
    summary = result.summary
    if as_json:
        echo_json(summary)
    else:
        click.echo(
            f"{summary.events:,} event(s) in {summary.runs:,} run(s), {summary.seconds_listened / 3600:,.2f} h "
            f"listened; see {output_path} and {result.report_path}"
        )
        for warning in summary.warnings:
            _echo_warning(warning)
    exit_on_errors(summary.unreadable)
