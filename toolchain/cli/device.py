"""The commands that build firmware and run it on a board."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from toolchain.cli.options import channel_option, echo_json, exit_on_errors, json_option, replace_option
from toolchain.cli.progress_bar import create_progress_callback
from toolchain.device.target import Target
from toolchain.resources import DEFAULT_MODEL
from toolchain.targets import BOARDS, DEFAULT_BOARD

if TYPE_CHECKING:
    from toolchain.device.parity import ParityResult
    from toolchain.workflows.deploy import FlashResult

model_argument = click.argument("model", default=DEFAULT_MODEL)
board_option = click.option(
    "--board",
    type=click.Choice(list(BOARDS)),
    default=DEFAULT_BOARD.name,
    show_default=True,
    help="A real board, the ESP32-S3 simulator, or this computer.",
)
runtime_option = click.option(
    "--runtime",
    type=click.Choice(["compiled", "tflm"]),
    default="compiled",
    show_default=True,
    help="Calltrap's kernels, or TensorFlow Lite Micro with ESP-NN.",
)
route_option = click.option(
    "--route",
    type=click.Choice(["auto", "idf", "docker", "platformio"]),
    help="How to run ESP-IDF. With --board sim, simulates the program that ESP-IDF links.",
)
compiler_option = click.option(
    "--compiler", type=click.Choice(["debian", "esp-idf"]), help="For --board sim; by default, whichever is there."
)
port_option = click.option("--port", help="The board's serial port; by default it is searched for.")
_project_option = click.option(
    "--out", type=click.Path(path_type=Path), help="The project directory; by default, the cache."
)


@click.command()
@model_argument
@runtime_option
@click.option("--out", required=True, type=click.Path(path_type=Path), help="The project directory to write.")
def generate(model: str, runtime: str, out: Path) -> None:
    """Write a model's ESP-IDF project."""
    from toolchain.device.build import project
    from toolchain.model.storage import load_network

    project.generate_project(load_network(model), runtime, out)
    click.echo(f"Wrote the project to {out}")


@click.command()
@model_argument
@board_option
@runtime_option
@route_option
@compiler_option
@_project_option
@json_option
def build(model: str, out: Path | None, as_json: bool, **choices: str) -> None:
    """Generate and build a model's firmware."""
    from toolchain.workflows.deploy import build_model

    firmware = build_model(model, Target(**choices), directory=out, on_progress=create_progress_callback())
    if firmware.is_spilled:
        click.echo("Some of the network did not fit internal RAM, so it is slower in flash or PSRAM.", err=True)
    if as_json:
        images = {hex(offset): str(path) for offset, path in firmware.images.items()}
        echo_json({"elf": str(firmware.elf), "images": images, "flash_bytes": firmware.flash_bytes})
    else:
        click.echo(f"Built {firmware.elf} ({firmware.flash_bytes:,} B)")


@click.command()
@model_argument
@port_option
@runtime_option
@route_option
@_project_option
def flash(model: str, port: str | None, out: Path | None, **choices: str) -> None:
    """Write a model's firmware to a Korvo-2, building it first if need be."""
    from toolchain.workflows.deploy import flash_model

    result = flash_model(
        model,
        Target(**choices),
        port=port,
        confirm=_confirm_overwrite,
        directory=out,
        on_progress=create_progress_callback(),
    )
    _print_listening_status(result)
    click.echo(f"Flashed {result.port}")


@click.command("build-and-flash")
@model_argument
@board_option
@port_option
@runtime_option
@route_option
@compiler_option
@_project_option
@json_option
def build_and_flash(model: str, port: str | None, out: Path | None, as_json: bool, **choices: str) -> None:
    """Build, flash, check that the board computes the same bytes as the host, and profile it."""
    from toolchain.reports.profile import format_profile
    from toolchain.workflows.deploy import deploy_model

    result = deploy_model(
        model,
        Target(**choices),
        port=port,
        confirm=_confirm_overwrite,
        directory=out,
        on_progress=create_progress_callback(),
    )
    if result.flash:
        _print_listening_status(result.flash)
    if as_json:
        echo_json({"parity": result.parity.to_json(), "profile": result.profile})
    else:
        click.echo(f"{_format_parity(result.parity)}\n\n{format_profile(result.profile)}")
    exit_on_errors([], passed=not result.parity.differences)


@click.command()
@model_argument
@board_option
@port_option
@runtime_option
@route_option
@compiler_option
@click.option("--html", type=click.Path(path_type=Path), help="Also write the profile as a page.")
@click.option("--battery-mah", type=click.FloatRange(min=1), help="For the battery estimate: the battery's capacity.")
@click.option(
    "--board-ma",
    type=(click.FloatRange(min=0), click.FloatRange(min=0)),
    metavar="LISTENING ASLEEP",
    help="For the battery estimate: what the board draws besides its ESP32-S3.",
)
@replace_option
@json_option
def profile(
    model: str,
    port: str | None,
    html: Path | None,
    battery_mah: float | None,
    board_ma: tuple[float, float] | None,
    replace: bool,
    as_json: bool,
    **choices: str,
) -> None:
    """Time one clip, stage by stage. A Korvo-2 must already hold the model.

    On host, also time `detect` itself: latencies, real-time factor and peak memory.
    """
    from toolchain.profiling.power import PowerSupply
    from toolchain.workflows.profile import profile_model

    supply = PowerSupply(battery_mah or PowerSupply.capacity_mah, *board_ma or ())
    report = profile_model(
        model,
        Target(**choices),
        port=port,
        supply=supply,
        html_path=html,
        replace=replace,
        on_progress=create_progress_callback(),
    )
    if as_json:
        echo_json(report.fields)
    else:
        click.echo(report.text)


@click.command()
@click.argument("model")
@click.argument("audio", nargs=-1, type=click.Path(exists=True, path_type=Path))
@board_option
@port_option
@runtime_option
@route_option
@compiler_option
@channel_option
@json_option
def parity(model: str, audio: tuple[Path, ...], port: str | None, channel: int, as_json: bool, **choices: str) -> None:
    """Compare a board with the host, byte for byte: on AUDIO, or else on generated clips."""
    from toolchain.workflows.deploy import verify_parity

    result, errors = verify_parity(
        model, audio, Target(**choices), port=port, channel=channel, on_progress=create_progress_callback()
    )
    if as_json:
        echo_json(result.to_json() | {"unreadable": errors})
    else:
        click.echo(_format_parity(result))
    exit_on_errors(errors, passed=not result.differences)


def _print_listening_status(result: FlashResult) -> None:
    ready = "The board's clock is set, and it starts listening by itself. Check it with `toolchain self-test`."
    click.echo(result.microphone_error or ready, err=True)


def _confirm_overwrite(question: str) -> bool:
    return sys.stdin.isatty() and click.confirm(question, err=True)


def _format_parity(result: ParityResult) -> str:
    if not result.differences:
        return f"Parity: the board gave the host's bytes on all {result.clips:,} clip(s)."
    lines = [f"  {each.clip}: first at {each.stage}, number {each.occurrence}" for each in result.differences]
    return "\n".join([f"Parity FAILED on {len(lines):,} of {result.clips:,} clip(s):", *lines[:20]])
