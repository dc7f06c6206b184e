"""Runs the firmware's stream on the host."""

import math
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from toolchain.audio.reader import AudioReader
from toolchain.compiler.host import HostNetwork
from toolchain.detection.base import Audio, BaseDetector, StreamResult, override_thresholds
from toolchain.detection.constants import build_detector_struct
from toolchain.detection.scores import ScoreQuantizer, convert_outputs_to_scores
from toolchain.events import Event
from toolchain.model.storage import load_model
from toolchain.model.types import Model
from toolchain.native import ffi, lib
from toolchain.native.constants import LoadedStruct
from toolchain.resources import DEFAULT_MODEL

_MIN_BUFFER_TIMESTEPS = 1024
_MAX_PUSH_SAMPLES = 2**30  # the C sample count has 32 bits


class Detector(BaseDetector):
    """Runs a model as the firmware does. Its outputs are int8."""

    model: Model

    def __init__(
        self, model: Model | str | Path = DEFAULT_MODEL, *, channel: int | None = None, threshold: float | None = None
    ) -> None:
        """See `open_detector` for the parameters."""
        self.model = override_thresholds(model if isinstance(model, Model) else load_model(model), threshold)
        spec, self.channel = self.model.spec, channel
        self.reader = AudioReader(
            sample_rate=spec.front_end.sample_rate,
            max_frequency_hz=spec.trained_band_hz[1],
            channel=1 if channel is None else channel,
            rescale=spec.normalisation.band_means,
        )
        self.constants = LoadedStruct(build_detector_struct(self.model))
        self.network = HostNetwork(self.model.plan)
        self.score_quantizer = ScoreQuantizer(self.model)

    def convert_to_scores(self, outputs: np.ndarray) -> np.ndarray:
        return convert_outputs_to_scores(self.model, outputs)

    def get_timestep_span(self, timestep: int) -> tuple[float, float]:
        grid, front_end = self.model.spec.grid, self.model.spec.front_end
        first_frame, margin = timestep * grid.stride, (front_end.window - front_end.hop) // 2  # as in the C stream
        start = first_frame * front_end.hop + margin if first_frame else 0
        end = (first_frame + grid.span) * front_end.hop + margin
        return start / front_end.sample_rate, end / front_end.sample_rate

    def stream_mono(
        self, chunks: Iterable[np.ndarray], *, attach: Callable[[Any], None] | None = None
    ) -> Iterator[StreamResult]:
        """Yield the results of one channel. `attach` receives the `ct_stream`, and may set its hooks."""
        stream = _NativeStream(self)
        if attach:
            attach(stream.state)
        for chunk in chunks:
            yield from stream.push_samples(np.ascontiguousarray(chunk))
        yield from stream.flush_results()

    def stream(self, audio: Audio, *, attach: Callable[[Any], None] | None = None) -> Iterator[StreamResult]:
        """Yield results as the audio arrives. With `attach`, only the reader's channel is analyzed."""
        if attach is None:
            return super().stream(audio)
        chunks = self.reader.read_chunks(Path(audio)) if isinstance(audio, str | Path) else self._validate_chunks(audio)
        return self.stream_mono(chunks, attach=attach)

    def decode_events(self, stream: Iterable[StreamResult]) -> Iterator[StreamResult]:
        return self._map_channels(
            self._decode_channel_events,
            stream,
            lambda result: [(outputs, result.processed_s) for outputs in result.channel_outputs],
        )

    def _decode_channel_events(self, segments: Iterable[tuple[np.ndarray, float]]) -> Iterator[StreamResult]:
        stream = _NativeStream(self)
        for outputs, processed_s in segments:
            yield from stream.push_outputs(outputs, sample_count=round(processed_s * self.reader.sample_rate))
        yield from stream.flush_results()


class _NativeStream:
    """One `ct_stream`, with its memory and the buffers that it fills."""

    def __init__(self, detector: Detector) -> None:
        self._spec, self._score_quantizer = detector.model.spec, detector.score_quantizer
        self._channel = detector.reader.channel
        label_count, capacity = len(self._spec.labels), max(_MIN_BUFFER_TIMESTEPS, self._spec.grid.timestep_count)
        self._outputs = np.empty((capacity, label_count), np.int8)
        rules = ffi.addressof(detector.constants.pointer, "event_rules")
        self._events = _allocate_uninitialized("ct_event[]", lib.ct_events_get_max_count(rules, capacity))
        self._results = ffi.new("ct_results *", [ffi.from_buffer("int8_t[]", self._outputs), self._events, capacity])
        self._memory = _allocate_uninitialized("uint8_t[]", lib.ct_stream_get_memory_bytes(detector.constants.pointer))
        self.state = ffi.new("ct_stream *")
        lib.ct_stream_init_state(self.state, detector.constants.pointer, detector.network.pointer, self._memory)

    def push_samples(self, chunk: np.ndarray) -> Iterator[StreamResult]:
        samples, consumed_count = ffi.from_buffer("int16_t[]", chunk), 0
        while consumed_count < len(chunk):
            count = min(len(chunk) - consumed_count, _MAX_PUSH_SAMPLES)
            consumed_count += lib.ct_stream_push_samples(self.state, samples + consumed_count, count, self._results)
            if self._results.row_count:
                yield self._pop_result()

    def push_outputs(self, outputs: np.ndarray, *, sample_count: int) -> Iterator[StreamResult]:
        self.state.frames.samples_seen = sample_count
        for offset in range(0, len(outputs), len(self._outputs)):
            batch = outputs[offset : offset + len(self._outputs)]
            lib.ct_stream_push_outputs(self.state, ffi.from_buffer("int8_t[]", batch), len(batch), self._results)
            yield self._pop_result()

    def flush_results(self) -> Iterator[StreamResult]:
        while not lib.ct_stream_flush_results(self.state, self._results):
            yield self._pop_result()
        yield self._pop_result(is_last=True)

    def _compute_horizons_s(self) -> dict[str, float]:
        """Return, for each label, a lower bound on the start of any event that has not ended."""
        spec, horizons_s = self._spec, {}
        timestep_s = spec.grid.stride * spec.front_end.hop / spec.front_end.sample_rate
        for index, label in enumerate(spec.labels):
            state, peak = self.state.states[index], spec.events.peaks.get(label)
            open_timestep_count = state.timestep_count + state.gap + (peak.rows + 1 if peak else 0)
            horizons_s[label] = (self.state.timestep_count - open_timestep_count) * timestep_s
        return horizons_s

    def _pop_result(self, *, is_last: bool = False) -> StreamResult:
        results, sample_rate = self._results, self._spec.front_end.sample_rate
        events = [
            Event(
                self._spec.labels[e.label],
                e.start / sample_rate,
                e.end / sample_rate,
                self._score_quantizer.dequantize_score(e.peak),
                self._channel,
            )
            for e in self._events[0 : results.event_count]
        ]
        horizons_s = dict.fromkeys(self._spec.labels, math.inf) if is_last else self._compute_horizons_s()
        processed_s = self.state.frames.samples_seen / sample_rate
        result = StreamResult(self._outputs[: results.row_count].copy(), events, processed_s, horizons_s)
        results.row_count = results.event_count = 0
        return result


_allocate_uninitialized = ffi.new_allocator(should_clear_after_alloc=False)
