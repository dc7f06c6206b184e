"""The `toolchain` command. Each subcommand imports what it needs when it runs, so that starting is quick."""

import errno

import click

from toolchain import extras
from toolchain.cli import benchmark, data, detect, device, doctor, evaluate, field, importing, score, train
from toolchain.errors import ToolchainError

_EXIT_INTERRUPTED = 130  # as shells report Ctrl-C


def _format_os_error(error: OSError) -> str:
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        import tempfile

        location = error.filename or f"the output directory or in the temporary directory {tempfile.gettempdir()}"
        return (
            f"The disk is full: no space is left in {location}. Earlier files are untouched. Free some space, or set "
            "TMPDIR to move temporary files, then run the same command again."
        )
    return f"{error.filename}: {error.strerror}." if error.filename else str(error)


class _ErrorHandlingGroup(click.Group):
    """Converts expected errors into a message and an exit status."""

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:  # click would exit with 1, which says that the output was written
            click.echo("\nInterrupted.", err=True)
            raise click.exceptions.Exit(_EXIT_INTERRUPTED) from None
        except ToolchainError as error:
            message = str(error)
        except OSError as error:
            message = _format_os_error(error)
        except ModuleNotFoundError as error:
            package = (error.name or "").partition(".")[0]
            extra = next((name for name, modules in extras.MODULES_BY_EXTRA.items() if package in modules), None)
            if package == "ai_edge_litert":
                message = f"This needs {extras.LITERT_REQUIREMENT}. Run it elsewhere, and copy the model directory."
            elif extra:
                message = f"This needs the {extra} extra. Install it with:\n{extras.format_install_command(extra)}"
            else:
                raise
        click.echo(f"Error: {message}", err=True)
        raise click.exceptions.Exit(2)


@click.group(cls=_ErrorHandlingGroup)
@click.version_option(package_name="calltrap")
def main() -> None:
    """Train tiny detectors of animal calls, and run them on recordings or on an ESP32-S3."""


for command in (
    importing.import_network,
    train.train,
    evaluate.evaluate,
    data.data,
    detect.classify,
    detect.detect,
    score.score,
    device.generate,
    device.build,
    device.flash,
    device.build_and_flash,
    device.profile,
    device.parity,
    field.listen,
    field.self_test,
    field.settings,
    field.pull,
    benchmark.benchmark,
    benchmark.benchmark_host,
    doctor.doctor,
):
    main.add_command(command)
