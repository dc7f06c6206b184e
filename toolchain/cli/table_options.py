"""Options of the commands that read annotation tables."""

import click


def validate_encoding(_context: click.Context, _parameter: click.Parameter, encoding: str | None) -> str | None:
    """Click callback that returns `encoding` if it names a text codec."""
    try:
        "a".encode(encoding or "utf-8")
    except (LookupError, UnicodeError) as error:
        raise click.BadParameter(f"{encoding!r} is not a text encoding. Examples: cp1252, utf-16.") from error
    return encoding


encoding_option = click.option(
    "--encoding",
    metavar="NAME",
    callback=validate_encoding,
    help="The text encoding of the tables, such as cp1252 or utf-16.  [default: utf-8]",
)
