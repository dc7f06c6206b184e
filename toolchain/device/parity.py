"""Checks that a board computes the same bytes as the host, stage by stage."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import Any

import numpy as np

from toolchain.compiler.host import HostNetwork
from toolchain.detection.detector import Detector
from toolchain.device.build.project import list_layer_names
from toolchain.device.session import Session, Trace
from toolchain.model.types import Model, Network
from toolchain.native import ffi, lib

STAGES = tuple(
    ffi.string(ffi.cast("ct_stage", stage)).removeprefix("CT_STAGE_").lower() for stage in range(lib.CT_STAGE_COUNT)
)


@dataclass(frozen=True)
class Difference:
    clip: str
    stage: str  # the first that differs
    occurrence: int  # which of that stage's frames or blocks, from 0


@dataclass
class ParityResult:
    clips: int = 0
    differences: list[Difference] = field(default_factory=list)

    def to_json(self) -> dict[str, object]:
        return {
            "clips": self.clips,
            "mismatches": len(self.differences),
            "first_stage": self.differences[0].stage if self.differences else None,
            "differences": self.differences,
        }


def list_slot_names(network: Network, runtime: str) -> list[str]:
    """Return the names of the stages, followed by those of the layers."""
    return [*STAGES, *(f"layer {index}: {name}" for index, name in enumerate(list_layer_names(network, runtime)))]


def check_parity(
    session: Session, network: Network, clips: Iterable[tuple[str, np.ndarray]], *, every_stage: bool = False
) -> ParityResult:
    """Compare the traces of each named clip: int16 audio, or int8 inputs for a bare network.

    A frame's inner stages are slow to send, so without `every_stage` they are fetched only to explain a mismatch.
    """
    reference = _HostStreamTracer(network.audio_model) if network.audio_model else _HostNetworkTracer(network)
    names = list_slot_names(network, session.identity.runtime)
    # TFLM has different layers from the compiled runtime, so only its outputs can be compared.
    compared_slot_count = len(names) if session.identity.runtime == "compiled" else len(STAGES)

    def find_first_difference(clip: np.ndarray, first_slot: int) -> tuple[int, int] | None:
        if network.audio_model:
            runs = session.run_audio(clip, detailed=True, first_traced_slot=first_slot)
        else:
            runs = [session.run_network(clip, detailed=True, first_traced_slot=first_slot)]
        actual_traces = [trace for run in runs for trace in run.traces if trace[0] < compared_slot_count]
        expected_traces = [
            trace for trace in reference.collect_traces(clip, first_slot) if trace[0] < compared_slot_count
        ]
        for index, (expected, actual) in enumerate(zip_longest(expected_traces, actual_traces)):
            if expected != actual:
                slot = (expected or actual)[0]
                return slot, sum(earlier == slot for earlier, _ in expected_traces[:index])
        return None

    parity = ParityResult()
    for name, clip in clips:
        parity.clips += 1
        if difference := find_first_difference(clip, 0 if every_stage else lib.CT_STAGE_LOG_MEL):
            slot, occurrence = find_first_difference(clip, 0) or difference
            parity.differences.append(Difference(name, names[slot], occurrence))
    return parity


def generate_probe_clips(network: Network) -> Iterator[tuple[str, np.ndarray]]:
    """Yield named, seeded inputs that cover the extremes of the input range."""
    rng = np.random.default_rng(0)
    limits: np.iinfo[Any]
    if model := network.audio_model:
        size, limits = model.spec.clip_samples, np.iinfo(np.int16)
    else:
        size, limits = math.prod(network.plan.input.shape), np.iinfo(np.int8)
    yield "full-scale noise", rng.integers(limits.min, limits.max, size, limits.dtype, endpoint=True)
    yield "silence", np.zeros(size, limits.dtype)
    yield "faint noise", rng.integers(-20, 20, size, limits.dtype)
    sweep = np.sin(np.pi / 2 * np.arange(size) ** 2 / size) * limits.max / 2
    yield "sweep in noise", (sweep + rng.normal(0, limits.max / 100, size)).astype(limits.dtype)


class _HostStreamTracer:
    def __init__(self, model: Model) -> None:
        self._detector = Detector(model)

    def collect_traces(self, samples: np.ndarray, first_slot: int) -> list[Trace]:
        traces: list[Trace] = []

        def record_trace(slot: int, output: Any, size: int) -> None:
            if slot >= first_slot:
                traces.append((slot, ffi.buffer(output, size)[:]))

        stage_hook = ffi.callback("ct_stage_hook", record_trace)
        layer_hook = ffi.callback("ct_layer_hook", lambda layer, *output: record_trace(len(STAGES) + layer, *output))

        def attach_hooks(stream: Any) -> None:
            stream.hook, stream.frames.hook, stream.layer_hook = stage_hook, stage_hook, layer_hook

        for _ in self._detector.stream(samples, attach=attach_hooks):
            pass
        return traces


class _HostNetworkTracer:
    def __init__(self, network: Network) -> None:
        self._host = HostNetwork(network.plan)

    def collect_traces(self, block: np.ndarray, first_slot: int) -> list[Trace]:
        layers = [(len(STAGES) + index, bytes(output)) for index, output in enumerate(self._host.trace_layers(block))]
        outputs = (lib.CT_STAGE_NETWORK, self._host.run(block[None]).tobytes())
        return [trace for trace in (*layers, outputs) if trace[0] >= first_slot]
