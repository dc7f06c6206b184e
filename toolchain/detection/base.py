"""The detector interface: events, clip scores and presence, all derived from one stream of results."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np
from msgspec import structs

from toolchain.audio.decoder import open_decoder
from toolchain.audio.reader import AudioReader
from toolchain.errors import ToolchainError
from toolchain.events import ChannelMerger
from toolchain.events import Event as Event
from toolchain.model.types import AnyModel, AttentionModel, Model

Audio = str | Path | np.ndarray | Iterable[np.ndarray]

PRESENCE_WINDOW_S = 15  # over which the scores of a model that predicts peaks are pooled

_EVENT_DTYPE = np.dtype(
    [("start_s", float), ("label", np.uint16), ("end_s", float), ("score", float), ("channel", np.uint16)]
)


@dataclass(frozen=True)
class StreamResult:
    """The outputs and events that one segment of audio added."""

    outputs: np.ndarray  # timesteps x labels, as the network gives them; for several channels, see `merge_outputs`
    events: list[Event]  # ordered by end time
    processed_s: float  # the duration of the audio so far
    # By label: a lower bound on the start of any later event. Only `stream_mono` sets it.
    horizons_s: Mapping[str, float] = field(default_factory=dict)
    stacked_outputs: np.ndarray | None = None  # only for several channels

    @property
    def channel_outputs(self) -> np.ndarray:
        """The outputs as channels x timesteps x labels."""
        return self.outputs[None] if self.stacked_outputs is None else self.stacked_outputs


class _Window(NamedTuple):
    start_s: float
    end_s: float
    scores: list[float]
    channels: list[int]  # of each score
    processed_s: float


class BaseDetector(ABC):
    """A model, ready to run. Use one in each thread.

    Audio is the path of a recording, or int16 samples at the model's rate: one array, or an iterable of chunks.
    """

    model: AnyModel
    reader: AudioReader
    channel: int | None  # None analyzes every channel of a recording

    @abstractmethod
    def stream_mono(self, chunks: Iterable[np.ndarray]) -> Iterator[StreamResult]:
        """Yield the results of one channel. Their count and lengths depend only on the lengths of `chunks`."""

    @abstractmethod
    def convert_to_scores(self, outputs: np.ndarray) -> np.ndarray:
        """Return `outputs`, with shape (..., labels), as scores from 0 to 1."""

    @abstractmethod
    def get_timestep_span(self, timestep: int) -> tuple[float, float]:
        """Return the start and end of the audio that `timestep` covers, in seconds, not clipped to the duration."""

    def stream(self, audio: Audio) -> Iterator[StreamResult]:
        """Yield results as the audio arrives, in constant memory."""
        if isinstance(audio, str | Path):
            return self.stream_channels(self.read_channels(Path(audio)))
        return self.stream_mono(self._validate_chunks(audio))

    def list_channels(self, channel_count: int) -> list[int]:
        """Return the channels to analyze, from 1, in audio that has `channel_count`."""
        return [self.channel] if self.channel else list(range(1, channel_count + 1))

    def read_channels(self, path: Path) -> Iterator[np.ndarray]:
        """Yield the channels to analyze as int16 arrays, channels x samples."""
        with open_decoder(path) as source:
            yield from self.reader.read_channels(source, self.list_channels(source.channel_count))

    def stream_channels(self, chunks: Iterable[np.ndarray]) -> Iterator[StreamResult]:
        """Like `stream`, for int16 arrays of channels x samples."""
        return self._map_channels(self.stream_mono, chunks, list)

    def decode_events(self, stream: Iterable[StreamResult]) -> Iterator[StreamResult]:
        """Add the events to the outputs of one recording's shards. Requires `model.has_bounded_memory`."""
        raise NotImplementedError

    def compute_scores(self, result: StreamResult) -> np.ndarray:
        """Return timesteps x labels: the highest score of any channel, and for the background the lowest."""
        return self._select_scores(result)[0]

    def detect(self, audio: Audio) -> list[Event]:
        """Return the events, ordered by start time."""
        return list(self.collect_events(self.stream(audio)))

    def classify(self, audio: Audio) -> dict[str, float]:
        """Return each label's maximum score over all windows."""
        return self.compute_max_scores(self.stream(audio))

    def presence(self, audio: Audio) -> Iterator[Event]:
        """Yield each window once for each label that reaches its threshold there, or else once as background."""
        return self.generate_presence(self.stream(audio))

    def outputs(self, audio: Audio) -> np.ndarray:
        """Return the network's outputs, timesteps x labels."""
        return np.concatenate([result.outputs for result in self.stream(audio)])

    def collect_events(self, stream: Iterable[StreamResult]) -> Iterator[Event]:
        """Consume `stream`, and yield its events ordered by start time."""
        labels = sorted(self.model.spec.labels)
        # A month of fin pulses would take hundreds of megabytes as objects.
        rows = (
            (e.start_s, labels.index(e.label), e.end_s, e.score, e.channel) for result in stream for e in result.events
        )
        table = np.fromiter(rows, _EVENT_DTYPE)
        table.sort()
        for row in table:
            start_s, label, end_s, score, channel = row.item()
            yield Event(labels[label], start_s, end_s, score, channel)

    def compute_max_scores(self, stream: Iterable[StreamResult]) -> dict[str, float]:
        """Return the result of `classify` for `stream`."""
        max_scores = np.zeros(len(self.model.spec.labels))
        for result in stream:
            max_scores = np.maximum(max_scores, self.compute_scores(result).max(axis=0, initial=0))
        return dict(zip(self.model.spec.labels, max_scores.tolist(), strict=True))

    def generate_presence(self, stream: Iterable[StreamResult]) -> Iterator[Event]:
        """Yield the result of `presence` for `stream`."""
        spec = self.model.spec
        background = spec.background or "background"
        timesteps = (
            (scores.tolist(), channels.tolist(), result.processed_s)
            for result in stream
            for scores, channels in zip(*self._select_scores(result), strict=True)
        )
        windows = (_Window._make((*self.get_timestep_span(index), *values)) for index, values in enumerate(timesteps))
        for start_s, end_s, scores, channels, processed_s in (
            _pool_windows(windows) if self.model.predicts_peaks else windows
        ):
            by_label = dict(zip(spec.labels, zip(scores, channels, strict=True), strict=True))
            present_labels = [label for label, threshold in spec.thresholds.items() if by_label[label][0] >= threshold]
            by_label.setdefault(background, (1 - max(scores), channels[scores.index(max(scores))]))
            for label in present_labels or [background]:
                yield Event(label, min(start_s, processed_s), min(end_s, processed_s), *by_label[label])

    def merge_outputs(self, channel_outputs: np.ndarray, events: list[Event], processed_s: float) -> StreamResult:
        """Combine `channel_outputs`, channels x timesteps x labels, into one result with the merged `events`."""
        if len(channel_outputs) == 1:
            return StreamResult(channel_outputs[0], events, processed_s)
        if self.model.has_independent_labels:
            outputs = channel_outputs.max(axis=0)
        else:  # the labels of a softmax compete, so each timestep comes from the channel with the top call score
            is_call = [label != self.model.spec.background for label in self.model.spec.labels]
            indices = self.convert_to_scores(channel_outputs).max(axis=2, where=is_call, initial=0).argmax(axis=0)
            outputs = channel_outputs[indices, np.arange(len(indices))]
        return StreamResult(outputs, events, processed_s, stacked_outputs=channel_outputs)

    def _select_scores(self, result: StreamResult) -> tuple[np.ndarray, np.ndarray]:
        """Return the scores of `compute_scores`, and the channel of each."""
        if result.stacked_outputs is None:
            return self.convert_to_scores(result.outputs), np.full(result.outputs.shape, self.reader.channel)
        scores, spec = self.convert_to_scores(result.stacked_outputs), self.model.spec
        indices = (scores * [-1 if label == spec.background else 1 for label in spec.labels]).argmax(axis=0)
        return np.take_along_axis(scores, indices[None], axis=0)[0], indices + 1

    def _map_channels[Item, Column](
        self,
        process: Callable[[Iterable[Column]], Iterator[StreamResult]],
        items: Iterable[Item],
        split: Callable[[Item], Sequence[Column]],
    ) -> Iterator[StreamResult]:
        """Run `process` on each channel in lockstep, and merge the results. `split` divides an item by channel."""
        inputs = _unzip_rows(map(split, items))
        if len(inputs) == 1:
            yield from process(inputs[0])
            return
        merger = ChannelMerger()
        for results in zip(*map(process, inputs), strict=True):
            events = [replace(e, channel=channel) for channel, result in enumerate(results, 1) for e in result.events]
            horizons_s = {label: min(result.horizons_s[label] for result in results) for label in results[0].horizons_s}
            outputs = np.stack([result.outputs for result in results])
            yield self.merge_outputs(outputs, merger.merge_events(events, horizons_s), results[0].processed_s)

    def _validate_chunks(self, audio: np.ndarray | Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        for chunk in [audio] if isinstance(audio, np.ndarray) else audio:
            if chunk.dtype != np.int16 or chunk.ndim != 1:
                raise ToolchainError(f"Samples must be one channel of int16, not {chunk.dtype} of shape {chunk.shape}.")
            yield chunk


def _unzip_rows[Column](rows: Iterator[Sequence[Column]]) -> list[Iterator[Column]]:
    """Return a lazy iterator for each column, or one empty one. `itertools.tee` would retain dozens of chunks."""
    if (first := next(rows, None)) is None:
        return [iter(())]
    queues = [deque([value]) for value in first]

    def read_queue(queue: deque[Column]) -> Iterator[Column]:
        while True:
            while queue:
                yield queue.popleft()
            if (row := next(rows, None)) is None:
                return
            for destination, value in zip(queues, row, strict=True):
                destination.append(value)

    return list(map(read_queue, queues))


def _pool_windows(windows: Iterable[_Window]) -> Iterator[_Window]:
    """Max-pool over each PRESENCE_WINDOW_S. Otherwise all of a call but its center would count as background."""
    for window_index, members in groupby(
        windows, lambda window: (window.start_s + window.end_s) / 2 // PRESENCE_WINDOW_S
    ):
        *_, scores, channels, processed_s = zip(*members, strict=True)
        indices = np.argmax(scores, axis=0), np.arange(len(scores[0]))
        span = window_index * PRESENCE_WINDOW_S, (window_index + 1) * PRESENCE_WINDOW_S
        yield _Window(*span, np.array(scores)[indices].tolist(), np.array(channels)[indices].tolist(), processed_s[-1])


def override_thresholds[ModelType: (Model, AttentionModel)](model: ModelType, threshold: float | None) -> ModelType:
    """Return `model` with `threshold` for every call label, or unchanged if it is None."""
    if threshold is None:
        return model
    if not 0 <= threshold <= 1:
        raise ToolchainError(f"threshold must be from 0 to 1, not {threshold}.")
    call_labels = [label for label in model.spec.labels if label != model.spec.background]
    return replace(model, spec=structs.replace(model.spec, thresholds=dict.fromkeys(call_labels, threshold)))
