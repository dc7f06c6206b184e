"""The command that lists missing optional dependencies."""

import shutil
import textwrap
from collections.abc import Callable, Iterator
from pathlib import Path

import click

from toolchain import extras
from toolchain.cli.options import echo_json, json_option
from toolchain.errors import ToolchainError

_USES_BY_EXTRA = {"train": "train, import", "device": "every board command", "cluster": "--cluster"}


@click.command()
@json_option
def doctor(as_json: bool) -> None:
    """List the optional parts that are missing, and how to get each. detect and score need none of them."""
    checks = list(_run_checks())
    if as_json:
        echo_json({name: {"needed_for": use, "found": not fix, "fix": fix} for name, use, fix in checks})
        return
    for name, use, fix in checks:
        click.echo(f"{'MISSING' if fix else 'found':8} {name}, for {use}")
        if fix:
            click.echo(textwrap.indent(fix, " " * 9))


def _run_checks() -> Iterator[tuple[str, str, str | None]]:
    from toolchain.device.build.backends import select_backend
    from toolchain.simulator.cross import find_compiler

    for extra, use in _USES_BY_EXTRA.items():
        yield f"{extra} extra", use, None if extras.is_installed(extra) else extras.format_install_command(extra)
    found = shutil.which("cmake") and shutil.which("cc")
    yield "host compiler", "--board host", None if found else "sudo apt-get install cmake build-essential"
    yield "Xtensa compiler", "--board sim", _get_error_message(find_compiler)
    yield (
        "ESP-IDF",
        "--board korvo2, --runtime tflm",
        _get_error_message(lambda: select_backend(Path("/project"), None)),
    )


def _get_error_message(find: Callable[[], object]) -> str | None:
    try:
        find()
    except ToolchainError as error:
        return str(error)
    return None
