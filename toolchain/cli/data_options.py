"""The options of every command that reads a data directory. Each is a keyword of `load_dataset`."""

from collections.abc import Callable

import click

from toolchain.cli.table_options import encoding_option

_OPTIONS = (
    click.option("--channel", type=click.IntRange(min=1), help="Read only this channel of each recording."),
    encoding_option,
    click.option("--label-column", metavar="NAME", help="The column of annotation tables that holds the labels."),
    click.option("--group", metavar="REGEX", help="The part of a file's path that names its source."),
    click.option("--background", metavar="CLASS", help="The class with no call, if it has no conventional name."),
)


def add_data_options[Command: Callable[..., None]](command: Command) -> Command:
    """Decorate a command with these options."""
    for option in _OPTIONS:
        command = option(command)
    return command
