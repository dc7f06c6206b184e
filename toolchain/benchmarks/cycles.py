"""Simulated cycles, with their targets and published references. docs/benchmarks.md gives the sources."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from toolchain.benchmarks.front_ends import ESPRESSIF_FFT_CYCLES, FRONT_ENDS, build_front_end_model
from toolchain.benchmarks.networks import NETWORKS
from toolchain.device.connection import connect_board
from toolchain.device.parity import check_parity, generate_probe_clips
from toolchain.device.target import Target
from toolchain.errors import ToolchainError
from toolchain.model.storage import load_model
from toolchain.model.types import Network
from toolchain.profiling.device import Profile, profile_board


@dataclass(frozen=True)
class BenchmarkMetric:
    """A measurement with an optional target and reference. The field names are keys of the benchmarks' JSON."""

    name: str
    value: float
    target: float | None = None
    peer: float | None = None
    peer_name: str = ""
    more_is_better: bool = False

    def _compute_ratio(self, reference: float) -> float:
        return self.value / reference if self.more_is_better else reference / self.value

    @property
    def ratio(self) -> float | None:
        """The improvement factor over `peer`; above 1 is better."""
        return None if self.peer is None else self._compute_ratio(self.peer)

    @property
    def is_met(self) -> bool:
        return self.target is None or self._compute_ratio(self.target) >= 1


class Benchmark:
    """Builds and times models in the simulator. TFLM is timed only if `target` builds through ESP-IDF."""

    def __init__(self, target: Target, baseline: Network | None) -> None:
        self._target, self._baseline = target, baseline
        self._bird, self._paper = load_model("yellowhammer"), load_model("yellowhammer-paper")
        self._profiles: dict[tuple[bytes, str], Profile] = {}

    @property
    def compiler(self) -> str:
        return self._get_profile(self._bird).compiler

    def measure_metrics(self) -> Iterator[BenchmarkMetric]:
        """Yield every metric. Raises `ToolchainError` if a model's outputs differ from the host's."""
        yield from self._measure_shipped_models()
        yield from self._measure_networks()
        yield from self._measure_front_ends()
        if self._target.uses_idf:
            yield from self._compare_with_tflm()

    def _measure_shipped_models(self) -> Iterator[BenchmarkMetric]:
        bird, paper = self._get_profile(self._bird), self._paper
        assert bird.cycles_per_second is not None
        yield BenchmarkMetric(
            "yellowhammer, clip", self._get_cycles(self._bird, "total"), 265_000, 2_680_000, "fastest entry"
        )
        yield BenchmarkMetric("yellowhammer, RAM bytes", bird.ram_bytes, 20_000, 20_924, "most accurate entry's arena")
        yield BenchmarkMetric("yellowhammer, a second of listening", bird.cycles_per_second, 240_000)
        yield BenchmarkMetric(
            "yellowhammer-paper, clip", self._get_cycles(paper, "total"), 1_000_000, 10_400_000, "the paper"
        )
        yield BenchmarkMetric("yellowhammer-paper, network", self._get_cycles(paper), 40_000, 2_630_000, "the paper")

    def _measure_networks(self) -> Iterator[BenchmarkMetric]:
        if self._baseline:
            yield BenchmarkMetric(
                "2026 baseline, network", self._get_cycles(self._baseline), 5_000_000, 237_500_000, "as published"
            )
        for name, build in NETWORKS.items():
            network = Network(name, build())
            metric = BenchmarkMetric(
                f"{name}, MAC a cycle", network.plan.macs / self._get_cycles(network), more_is_better=True
            )
            yield (
                replace(metric, target=8, peer=6.6, peer_name="ESP-DL's best") if name == "wide-convolution" else metric
            )

    def _measure_front_ends(self) -> Iterator[BenchmarkMetric]:
        for name, config in FRONT_ENDS.items():
            model = build_front_end_model(config)
            cycles = round(self._get_cycles(model, "features") / model.spec.grid.block)
            yield BenchmarkMetric(
                f"{name}, a frame", cycles, None, ESPRESSIF_FFT_CYCLES[config.window], "esp-dsp's FFT alone"
            )

    def _compare_with_tflm(self) -> Iterator[BenchmarkMetric]:
        separable = Network("separable", NETWORKS["separable"]())
        for network in filter(None, [self._bird, self._paper, self._baseline, separable]):
            tflm_cycles = self._get_cycles(network, runtime="tflm")
            yield BenchmarkMetric(
                f"{network.name}, against TFLM",
                self._get_cycles(network),
                tflm_cycles / 2,
                tflm_cycles,
                "TFLM with ESP-NN",
            )

    def _get_cycles(self, network: Network, stage: str = "network", runtime: str = "compiled") -> int:
        cycles = self._get_profile(network, runtime).cycles[stage]
        assert cycles is not None
        return cycles

    def _get_profile(self, network: Network, runtime: str = "compiled") -> Profile:
        """Return the cached profile of `network`, after checking its parity with the host."""
        key = network.digest, runtime
        if key not in self._profiles:
            with connect_board(network, replace(self._target, runtime=runtime)) as board:
                if differences := check_parity(board.session, network, generate_probe_clips(network)).differences:
                    raise ToolchainError(
                        f"{network.name} on {runtime} differs from the host at {differences[0].stage}."
                    )
                self._profiles[key] = profile_board(board, network)
        return self._profiles[key]
