"""Joins the features, the network and the temporal head into a stream."""

import math
from collections.abc import Iterable, Iterator

import numpy as np

from toolchain.audio.reader import AudioReader
from toolchain.detection.attention_baseline.features import AttentionFeatureExtractor
from toolchain.detection.attention_baseline.head import TemporalHead
from toolchain.detection.attention_baseline.network import LiteRtNetwork
from toolchain.detection.base import BaseDetector, StreamResult, override_thresholds
from toolchain.events import Event
from toolchain.model.attention_spec import AttentionSpec
from toolchain.model.types import AttentionModel

_MAX_CHUNK_SAMPLES = 2**16  # filtered at once, in float64


class EventDecoder:
    """The temporal heads of all the labels that have a threshold."""

    def __init__(self, spec: AttentionSpec, channel: int = 1) -> None:
        self._spec, self._channel, self._window_start = spec, channel, 0
        self._heads = {label: TemporalHead(spec.head[label], spec.front_end) for label in spec.thresholds}

    def push_window(self, scores: np.ndarray, attention: np.ndarray, *, seconds: float) -> list[Event]:
        """Add the next window, and return the events that became final. `seconds` is the audio's duration so far."""
        for label, head in self._heads.items():
            column = self._spec.labels.index(label)
            if scores[column] >= self._spec.thresholds[label]:
                head.add_window(self._window_start, float(scores[column]), attention[:, column])
        self._window_start += self._spec.front_end.step
        return self._pop_final_events(self._window_start, seconds)

    def flush_events(self, *, seconds: float) -> list[Event]:
        """Return the remaining events of audio that is `seconds` long."""
        return self._pop_final_events(math.inf, seconds)

    def compute_horizons_s(self) -> dict[str, float]:
        """Return, for each label, a lower bound on the start of any event that is not final."""
        frame_s = self._spec.front_end.frame_s
        return {
            label: (head.get_earliest_frame(self._window_start) - 1) * frame_s for label, head in self._heads.items()
        }

    def _pop_final_events(self, window_start: float, seconds: float) -> list[Event]:
        def get_boundary_s(frame: int) -> float:
            """Return the start of `frame`, which covers one hop around its center."""
            return min(max(0, round((frame - 0.5) * self._spec.front_end.frame_s, 6)), seconds)

        events = [
            Event(label, get_boundary_s(region.start), get_boundary_s(region.stop), region.confidence, self._channel)
            for label, head in self._heads.items()
            for region in head.pop_final_regions(window_start)
        ]
        return sorted((event for event in events if event.start_s < event.end_s), key=lambda event: event.end_s)


class AttentionDetector(BaseDetector):
    """Runs an AttentionModel. Its outputs are already scores, with one timestep for each window."""

    model: AttentionModel

    def __init__(self, model: AttentionModel, *, channel: int | None = None, threshold: float | None = None) -> None:
        self.model = override_thresholds(model, threshold)
        spec, self.channel = model.spec, channel
        self.reader = AudioReader(
            sample_rate=spec.front_end.sample_rate,
            max_frequency_hz=spec.trained_band_hz[1],
            channel=1 if channel is None else channel,
            rescale=True,
        )
        self.features = AttentionFeatureExtractor(spec.front_end, spec.standardisation)
        self.network = LiteRtNetwork(model)

    def create_event_decoder(self) -> EventDecoder:
        return EventDecoder(self.model.spec, self.reader.channel)

    def convert_to_scores(self, outputs: np.ndarray) -> np.ndarray:
        return outputs

    def get_timestep_span(self, timestep: int) -> tuple[float, float]:
        front_end = self.model.spec.front_end
        return timestep * front_end.step_s, timestep * front_end.step_s + front_end.window_s

    def stream_mono(self, chunks: Iterable[np.ndarray]) -> Iterator[StreamResult]:
        event_decoder, sample_count, sample_rate = self.create_event_decoder(), 0, self.reader.sample_rate

        def split_chunks() -> Iterator[np.ndarray]:
            nonlocal sample_count
            for chunk in chunks:
                sample_count += len(chunk)
                yield from np.split(chunk, range(_MAX_CHUNK_SAMPLES, len(chunk), _MAX_CHUNK_SAMPLES))

        for segment in self.features.generate_segments(split_chunks()):
            results = [self.network.predict_window(window) for window in self.features.compute_features(segment)]
            events = [
                event
                for result in results
                for event in event_decoder.push_window(*result, seconds=sample_count / sample_rate)
            ]
            outputs = np.array([scores for scores, _ in results])
            yield StreamResult(outputs, events, sample_count / sample_rate, event_decoder.compute_horizons_s())
        spec, events = self.model.spec, event_decoder.flush_events(seconds=sample_count / sample_rate)
        yield StreamResult(
            np.empty((0, len(spec.labels))),
            events,
            sample_count / sample_rate,
            dict.fromkeys(spec.thresholds, math.inf),
        )
