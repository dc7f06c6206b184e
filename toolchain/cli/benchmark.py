"""The commands that measure the speed targets."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import click

from toolchain.cli.device import compiler_option, route_option
from toolchain.cli.options import echo_json, exit_on_errors, json_option
from toolchain.cli.progress_bar import create_progress_callback

if TYPE_CHECKING:
    from toolchain.benchmarks.cycles import BenchmarkMetric

_DIRECTORY = click.Path(exists=True, file_okay=False, path_type=Path)


@click.command()
@click.option(
    "--baseline",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="The .tflite of the BioDCASE-Tiny 2026 baseline.",
)
@click.option(
    "--clips", type=click.Path(exists=True, path_type=Path), help="Clips on which to compare features with librosa's."
)
@route_option
@compiler_option
@json_option
def benchmark(
    baseline: Path | None, clips: Path | None, route: str | None, compiler: str | None, as_json: bool
) -> None:
    """Print simulated cycles beside their targets and peers. With --route, time TFLM too."""
    from toolchain.benchmarks.suites import run_cycle_benchmark

    metrics, built_by = run_cycle_benchmark(
        baseline_path=baseline, clips_path=clips, route=route, compiler=compiler, on_progress=create_progress_callback()
    )
    note = f"Simulated, not measured on a board. Built by {built_by}."
    _print_metrics(metrics, "cycles", note, {"source": "simulated", "compiler": built_by} if as_json else None)


@click.command("benchmark-host")
@click.option("--hours", type=click.FloatRange(0.01, 36), default=24, show_default=True, help="115 MB of disk each.")
@click.option("--birds", type=_DIRECTORY, help="Recordings to repeat for the bird model, in place of noise.")
@click.option("--whales", type=_DIRECTORY, help="The same for the whale models.")
@json_option
def benchmark_host(hours: float, birds: Path | None, whales: Path | None, as_json: bool) -> None:
    """Time `detect` on one core of this computer, beside its targets and peers."""
    from toolchain.benchmarks.suites import run_host_benchmark

    metrics = run_host_benchmark(hours, birds=birds, whales=whales, on_progress=create_progress_callback())
    _print_metrics(
        metrics, "seconds", "Processor time of whole commands, on one core.", {"source": "host"} if as_json else None
    )


def _print_metrics(metrics: list[BenchmarkMetric], unit: str, note: str, json_fields: dict[str, str] | None) -> None:
    from tabulate import tabulate

    if json_fields:
        records = [asdict(metric) | {"ratio": metric.ratio, "met": metric.is_met} for metric in metrics]
        echo_json(json_fields | {"figures": records})
    else:
        rows = [
            [
                f.name,
                *map(_format_number, (f.value, f.target)),
                "" if f.is_met else "MISSED",
                *map(_format_number, (f.peer, f.ratio)),
                f.peer_name,
            ]
            for f in metrics
        ]
        header = [f"{unit}, unless stated", "Calltrap", "target", "", "peer", "ratio", ""]
        click.echo(tabulate(rows, header, disable_numparse=True, colalign=["left", *["right"] * 5, "left"]))
        click.echo(f"\n{note}")
    exit_on_errors([], passed=all(metric.is_met for metric in metrics))


def _format_number(value: float | None) -> str:
    return "" if value is None else f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
