"""The two benchmark suites as whole jobs."""

from itertools import chain
from pathlib import Path

from toolchain.audio.discovery import find_recordings
from toolchain.benchmarks import cycles, frontend_accuracy
from toolchain.benchmarks.cycles import BenchmarkMetric
from toolchain.benchmarks.throughput import measure_bird_throughput, measure_whale_throughput
from toolchain.device.target import Target
from toolchain.model.types import Network
from toolchain.progress import ProgressCallback, track_progress, use_progress_callback
from toolchain.targets import SIMULATOR


def run_cycle_benchmark(
    *,
    baseline_path: Path | None = None,
    clips_path: Path | None = None,
    route: str | None = None,
    compiler: str | None = None,
    on_progress: ProgressCallback | None = None,
) -> tuple[list[BenchmarkMetric], str]:
    """Return the simulated metrics and the compiler's description. `clips_path` adds the front end's accuracy."""
    baseline = Network("2026 baseline", baseline_path.read_bytes()) if baseline_path else None
    benchmark = cycles.Benchmark(Target(SIMULATOR.name, route=route, compiler=compiler), baseline)
    with use_progress_callback(on_progress):
        metrics = list(track_progress(benchmark.measure_metrics(), "Measuring", unit="metrics"))
    if clips_path:
        metrics += frontend_accuracy.measure_frontend_accuracy([each.path for each in find_recordings([clips_path])])
    return metrics, benchmark.compiler


def run_host_benchmark(
    hours: float, *, birds: Path | None = None, whales: Path | None = None, on_progress: ProgressCallback | None = None
) -> list[BenchmarkMetric]:
    """Time `detect` on `hours` of audio, repeated from the directories `birds` and `whales`, or else noise."""
    metrics = chain(measure_bird_throughput(hours, birds), measure_whale_throughput(hours, whales))
    with use_progress_callback(on_progress):
        return list(track_progress(metrics, "Measuring", unit="metrics"))
