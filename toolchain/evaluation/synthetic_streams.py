"""Continuous audio with reference events, for event metrics: annotated recordings, and concatenated clips."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import cycle, islice

import numpy as np

from toolchain.audio.reader import AudioReader, read_audio_info
from toolchain.datasets.clip_reader import read_file_channels
from toolchain.datasets.dataset import AnnotatedRecording, Clip
from toolchain.metrics.ranking import Span, match_by_overlap

# Both limits scale with the clip length, so that an always-on detector cannot give exactly one event for each call.
NEGATIVES_PER_GAP = 3
MAX_EVENT_CLIPS = 3
CROSSFADE_S = 0.1


def _squeeze_mono(chunk: np.ndarray) -> np.ndarray:
    return chunk[0] if len(chunk) == 1 else chunk


@dataclass(frozen=True, eq=False, kw_only=True)
class Stream:
    """Audio with the reference events of one label."""

    audio_key: Hashable  # among the streams of one StreamBuilder, equal keys mean equal audio
    read_chunks: Callable[[], Iterator[np.ndarray]]  # int16: 1-D for one channel, otherwise channels x samples
    duration_s: float
    block_s: float  # the duration of the model's input
    reference_spans: list[Span]
    reference_groups: list[str]
    sources: list[tuple[float, str]]  # the start time and the group of each clip or recording
    unlabeled_spans: Sequence[Span] = ()  # annotations without a label

    @cached_property
    def max_event_s(self) -> float:
        """The maximum duration of an event that can match. A longer event does not localize the call."""
        return round(MAX_EVENT_CLIPS * max([self.block_s, *(end - start for start, end in self.reference_spans)]), 6)

    def drop_undecidable(self, events: Sequence[Span]) -> list[Span]:
        """Drop the unmatched events that overlap `unlabeled_spans`: they are neither true nor false positives."""
        matched = {event for _, event in self.match_events(events)} if self.unlabeled_spans else set()
        starts, ends = np.reshape(self.unlabeled_spans, (-1, 2)).T
        return [
            (start, end)
            for index, (start, end) in enumerate(events)
            if index in matched or end - start > self.max_event_s or not ((starts < end) & (start < ends)).any()
        ]

    def match_events(self, events: Sequence[Span]) -> list[tuple[int, int]]:
        """Return the (reference index, event index) pairs of a one-to-one matching by overlap."""
        indices = [index for index, (start, end) in enumerate(events) if round(end - start, 6) <= self.max_event_s]
        pairs = match_by_overlap(self.reference_spans, [events[index] for index in indices])
        return [(reference, indices[event]) for reference, event in pairs]

    def count_false_alarms(self, events: Sequence[Span], pairs: Sequence[tuple[int, int]]) -> int:
        """Count the events that are not in `pairs`, once for each started `max_event_s` of their duration."""
        durations_s = np.delete(np.diff(np.reshape(events, (-1, 2))), [event for _, event in pairs])
        return int(np.ceil(durations_s.round(6) / self.max_event_s).clip(min=1).sum())


@dataclass(frozen=True)
class LabelStreams:
    """The streams of one label. An annotated recording is in both lists."""

    recall_streams: list[Stream]
    false_alarm_streams: list[Stream]  # separate, since calls and repeated negatives would bias the rate

    @property
    def false_alarm_hours(self) -> float:
        return sum(stream.duration_s for stream in self.false_alarm_streams) / 3600

    def list_unique_streams(self) -> list[Stream]:
        return list(dict.fromkeys([*self.recall_streams, *self.false_alarm_streams]))


@dataclass(frozen=True)
class StreamBuilder:
    """Builds the streams of each label, without reading audio."""

    clips: Sequence[Clip]
    samples: Sequence[np.ndarray]
    sample_counts: Sequence[int]  # the length of each item of `samples`, which may be slow to read
    recordings: Sequence[AnnotatedRecording]
    reader: AudioReader
    block_samples: int

    def build_streams(self, label: str) -> LabelStreams:
        """Return the recordings that cover `label`, and the other clips concatenated in a seeded order."""
        recorded = [
            self._wrap_recording(label, index)
            for index, recording in enumerate(self.recordings)
            if label in recording.covered_labels
        ]
        clips, recording_paths = self.clips, {recording.path for recording in self.recordings}
        rng = np.random.default_rng(0)
        order = [index for index in rng.permutation(len(clips)).tolist() if clips[index].path not in recording_paths]
        positives = [index for index in order if label in clips[index].labels]
        negatives = [index for index in order if label not in clips[index].labels | clips[index].unknown_labels]
        if not negatives:
            return LabelStreams(recorded, recorded)

        max_positive_samples = max([self.block_samples, *(self.sample_counts[index] for index in positives)])
        median_negative_samples = np.median([self.sample_counts[index] for index in negatives])
        gap_size = max(NEGATIVES_PER_GAP, round(NEGATIVES_PER_GAP * max_positive_samples / median_negative_samples))
        fillers = list(islice(cycle(negatives), gap_size * (len(positives) + 1)))
        rng.shuffle(fillers)
        sequence = fillers[:gap_size]
        for gap_index, positive in enumerate(positives, 1):
            sequence += [positive, *fillers[gap_size * gap_index : gap_size * (gap_index + 1)]]
        interleaved = [self._concatenate_clips(label, sequence)] if positives else []
        return LabelStreams([*recorded, *interleaved], [*recorded, self._concatenate_clips(label, negatives)])

    def _wrap_recording(self, label: str, index: int) -> Stream:
        recording = self.recordings[index]
        spans = [(row.start_s, row.end_s) for row in recording.get_annotations(label)]
        return Stream(
            audio_key=("recording", index),
            read_chunks=lambda: map(_squeeze_mono, read_file_channels(recording, self.reader)),
            duration_s=read_audio_info(recording.path).duration_s,
            block_s=self.block_samples / self.reader.sample_rate,
            reference_spans=spans,
            reference_groups=[recording.group] * len(spans),
            sources=[(0, recording.group)],
            unlabeled_spans=[(row.start_s, row.end_s) for row in recording.unlabeled_annotations],
        )

    def _concatenate_clips(self, label: str, sequence: list[int]) -> Stream:
        """Concatenate the clips whose indices are in `sequence`, with equal-power crossfades."""
        sample_rate, lengths = self.reader.sample_rate, np.array([self.sample_counts[index] for index in sequence])
        fades = np.minimum(round(CROSSFADE_S * sample_rate), np.minimum(lengths[:-1], lengths[1:]) // 2)
        ends = np.cumsum(lengths - np.append(0, fades))
        spans = list(zip(((ends - lengths) / sample_rate).tolist(), (ends / sample_rate).tolist(), strict=True))
        channel_count = 1 + max(len(self.clips[index].other_channels) for index in sequence)

        def read_chunks() -> Iterator[np.ndarray]:
            tail = np.empty((channel_count, 0))
            for index, fade in zip(sequence, [*fades, 0], strict=True):
                # A clip with fewer channels repeats them; their equal events merge into one.
                audio = np.atleast_2d(self.samples[index]).take(range(channel_count), 0, mode="wrap").astype(np.float64)
                overlap = tail.shape[1]
                angles = (np.arange(overlap) + 0.5) / max(1, overlap) * np.pi / 2
                audio[:, :overlap] = audio[:, :overlap] * np.sin(angles) + tail * np.cos(angles)
                body, tail = np.split(audio, [audio.shape[1] - fade], axis=1)
                yield _squeeze_mono(np.rint(body).clip(-32768, 32767).astype(np.int16))

        timeline = [(span, self.clips[index]) for span, index in zip(spans, sequence, strict=True)]
        return Stream(
            audio_key=("clips", *sequence),
            read_chunks=read_chunks,
            duration_s=spans[-1][1],
            block_s=self.block_samples / sample_rate,
            reference_spans=[span for span, clip in timeline if label in clip.labels],
            reference_groups=[clip.group for _, clip in timeline if label in clip.labels],
            sources=[(span[0], clip.group) for span, clip in timeline],
        )
