"""Arguments and output that several commands share."""

from pathlib import Path

import click

audio_argument = click.argument("audio", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
channel_option = click.option(
    "--channel", type=click.IntRange(min=1), default=1, show_default=True, help="The channel to read, from 1."
)
replace_option = click.option("--replace", is_flag=True, help="Replace outputs that already exist.")
json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object and nothing else.")


def echo_json(value: object) -> None:
    """Print `value` as indented JSON."""
    import msgspec

    click.echo(msgspec.json.format(msgspec.json.encode(value)))


def exit_on_errors(errors: list[str], *, passed: bool = True) -> None:
    """Print the read `errors`, and exit with status 1 if there are any or `passed` is false."""
    for error in errors:
        click.echo(f"Not read: {error}", err=True)
    if errors or not passed:
        raise click.exceptions.Exit(1)
