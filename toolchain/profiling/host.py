"""Times a detector on this computer, as `detect` runs it: Table 4 of van Toor (2025), for a model of either kind."""

import platform
import re
import time
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from toolchain.detection.base import BaseDetector
from toolchain.detection.detector import Detector
from toolchain.model.types import AnyModel
from toolchain.native import ffi, lib

if TYPE_CHECKING:
    from toolchain.detection.attention_baseline.detector import AttentionDetector

RECORDING_COUNT = 5
TRIAL_COUNT = 3

_MIN_RECORDING_S = 60
_MIN_STEP_COUNT = 10  # in a recording, so that the padding of its last block is negligible

_WindowTimes = tuple[float, float]  # seconds in the network, and in turning its outputs into events


@dataclass(frozen=True)
class Latency:
    """Statistics of the time for one window, in milliseconds."""

    mean: float
    deviation: float
    percentile_95: float

    @classmethod
    def from_seconds(cls, seconds: np.ndarray) -> Latency:
        ms = 1000 * seconds
        return cls(float(ms.mean()), float(ms.std()), float(np.percentile(ms, 95)))


@dataclass(frozen=True, kw_only=True)
class HostTiming:
    model: str
    engine: str
    model_bytes: int
    input_shape: tuple[int, ...]
    window_step_s: float
    recording_s: float
    features_ms: float  # of one window, including all time outside the next two stages
    inference_ms: Latency
    temporal_ms: Latency
    temporal_overhead_percent: float
    real_time_factor: float  # from samples to events
    peak_memory_bytes: int | None  # of the whole process; Linux only
    peak_cpu_percent: float

    def to_json(self) -> dict[str, object]:
        """Return the fields, with those that every board's profile has."""
        ms = {"features": self.features_ms, "network": self.inference_ms.mean}
        return {
            "board": "host",
            "source": "host",
            "cycles": dict.fromkeys([*ms, "total"]),
            "ms": ms | {"total": sum(ms.values())},
            "ram_bytes": self.peak_memory_bytes,
        } | vars(self)


def measure_host_timing(model: AnyModel) -> HostTiming:
    """Time the detector on noise, with thresholds of 0 so that the event rules process every window."""
    rng, step_s = np.random.default_rng(0), model.block_step_s
    detector: BaseDetector
    if model.has_firmware:
        detector = stream_detector = Detector(model, threshold=0)
        engine, time_windows = "the prebuilt C library", partial(_time_stream_windows, stream_detector)
    else:
        from toolchain.detection.attention_baseline.detector import AttentionDetector

        detector = attention_detector = AttentionDetector(model, threshold=0)
        engine = f"LiteRT {version('ai-edge-litert')} with XNNPACK"
        time_windows = partial(_time_attention_windows, attention_detector)
    recording_s = max(_MIN_RECORDING_S, _MIN_STEP_COUNT * step_s)
    size = round(recording_s * detector.reader.sample_rate)
    detector.detect(np.zeros(size, np.int16))  # LiteRT's first run prepares its kernels

    windows: list[_WindowTimes] = []
    detect_s, loads, instrumented_s = 0.0, [], 0.0
    for _ in range(RECORDING_COUNT):
        samples = rng.integers(-2000, 2000, size, np.int16)
        for _ in range(TRIAL_COUNT):
            cpu, start = time.process_time(), time.perf_counter()
            detector.detect(samples)
            cpu, middle = time.process_time() - cpu, time.perf_counter()
            windows += time_windows(samples)
            detect_s, instrumented_s = detect_s + middle - start, instrumented_s + time.perf_counter() - middle
            loads.append(cpu / (middle - start))

    network, temporal = np.array(windows).T
    return HostTiming(
        model=model.name,
        engine=f"{engine}, one thread, {platform.machine()}",
        model_bytes=len(model.tflite),
        input_shape=model.input_shape,
        window_step_s=step_s,
        recording_s=recording_s,
        features_ms=float(1000 * (instrumented_s - network.sum() - temporal.sum()) / len(windows)),
        inference_ms=Latency.from_seconds(network),
        temporal_ms=Latency.from_seconds(temporal),
        temporal_overhead_percent=float(100 * temporal.sum() / network.sum()),
        real_time_factor=RECORDING_COUNT * TRIAL_COUNT * recording_s / detect_s,
        peak_memory_bytes=_read_peak_memory_bytes(),
        peak_cpu_percent=100 * max(loads),
    )


def _time_stream_windows(detector: Detector, samples: np.ndarray) -> Iterator[_WindowTimes]:
    ends: list[tuple[int, float]] = []
    hook = ffi.callback("ct_stage_hook", lambda stage, *_: ends.append((stage, time.perf_counter())))

    def attach_hook(stream: Any) -> None:
        stream.hook = hook

    for _ in detector.stream(samples, attach=attach_hook):
        pass
    for ((_, before), (stage, end)), (_, after) in zip(pairwise(ends), ends[2:], strict=False):
        if stage == lib.CT_STAGE_NETWORK:
            yield end - before, after - end


def _time_attention_windows(detector: AttentionDetector, samples: np.ndarray) -> Iterator[_WindowTimes]:
    decoder = detector.create_event_decoder()
    for segment in detector.features.generate_segments([samples]):
        for window in detector.features.compute_features(segment):
            start = time.perf_counter()
            result = detector.network.predict_window(window)
            middle = time.perf_counter()
            decoder.push_window(*result, seconds=len(samples) / detector.reader.sample_rate)
            yield middle - start, time.perf_counter() - middle


def _read_peak_memory_bytes() -> int | None:
    """Read /proc, since getrusage inherits the parent process's peak."""
    status = Path("/proc/self/status")
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+) kB", status.read_text())[0]) if status.exists() else None
