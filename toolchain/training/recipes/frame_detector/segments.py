"""Annotated audio in the cache: the examples that the frame detector's folds hold."""

import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from toolchain.annotations.annotation import Annotation
from toolchain.audio.reader import AudioReader
from toolchain.datasets.audio_cache import AudioCache, CachedArray
from toolchain.datasets.dataset import AnnotatedRecording
from toolchain.training.splits import assign_folds

UNLABELED = ""  # the key of the spans whose frames are masked out of the loss

type SpansByLabel = dict[str, np.ndarray]  # n x 2 sample indices

_CHUNK_SAMPLES = 2**18


@dataclass(frozen=True, kw_only=True, eq=False)
class CachedSegment:
    """A recording, or part of one. The times in `recording` count from the start of `samples`."""

    recording: AnnotatedRecording
    samples: CachedArray
    sample_rate: int

    @property
    def group(self) -> str:
        return self.recording.group

    @property
    def sample_count(self) -> int:
        return len(self.samples)

    @cached_property
    def spans(self) -> SpansByLabel:
        """The annotations of each label that the table covers, and of UNLABELED sounds."""
        tables = {label: self.recording.get_annotations(label) for label in sorted(self.recording.covered_labels)}
        return {
            label: np.reshape([(row.start_s, row.end_s) for row in rows], (-1, 2)) * self.sample_rate
            for label, rows in {**tables, UNLABELED: self.recording.unlabeled_annotations}.items()
        }

    def read_chunks(self) -> Iterator[np.ndarray]:
        for start in range(0, self.sample_count, _CHUNK_SAMPLES):
            yield np.asarray(self.samples[start : start + _CHUNK_SAMPLES])

    def read_excerpt(self, start: int, count: int) -> tuple[np.ndarray, SpansByLabel]:
        """Return `count` samples from as near `start` as fits, and the spans that overlap them. Short audio loops."""
        start = max(0, min(start, self.sample_count - count))
        offsets = np.arange(0, count, self.sample_count)[:, None, None] - start
        looped = {label: (spans + offsets).reshape(-1, 2) for label, spans in self.spans.items()}
        overlapping = {label: spans[(spans[:, 1] > 0) & (spans[:, 0] < count)] for label, spans in looped.items()}
        return np.resize(np.asarray(self.samples[start : start + count]), count), overlapping

    def split_in_time(self, part_count: int) -> Iterator[CachedSegment]:
        """Yield equal parts, each in a group of its own. An annotation goes to the part that has its center."""
        whole, boundaries = self.recording, np.linspace(0, self.sample_count, part_count + 1).astype(int).tolist()
        for number, (start, end) in enumerate(pairwise(boundaries), 1):
            span_s = start / self.sample_rate, end / self.sample_rate
            recording = replace(
                whole,
                name=f"{whole.name}, part {number}",
                group=f"{whole.group}, part {number}",
                annotations=_crop_annotations(whole.annotations, *span_s),
                unlabeled_annotations=_crop_annotations(whole.unlabeled_annotations, *span_s),
            )
            if end > start:
                yield replace(self, recording=recording, samples=self.samples[start:end])


def cache_segments(recordings: Sequence[AnnotatedRecording], reader: AudioReader) -> list[CachedSegment]:
    """Return a segment for each recording that has audio. Raises ToolchainError for an annotation past its end."""
    segments = []
    for recording, samples in zip(recordings, AudioCache().append_recordings(recordings, reader), strict=True):
        recording.check_annotation_times(len(samples) / reader.sample_rate)
        if len(samples):
            segments.append(CachedSegment(recording=recording, samples=samples, sample_rate=reader.sample_rate))
    return segments


def assign_segment_folds(
    segments: Sequence[CachedSegment], labels: Sequence[str], fold_count: int
) -> list[list[CachedSegment]]:
    """Like assign_folds, but first split in time the recordings of any label that has only one group."""
    groups = {label: {s.group for s in segments if label in s.recording.labels} for label in labels}
    if lone_labels := [label for label in labels if len(groups[label]) < 2]:
        warnings.warn(
            f"The calls of {lone_labels[0]!r} come from one site or day, so segments of time are held out, and the "
            "held-out metrics are optimistically biased. Add recordings, or say with --group which part of a name "
            "identifies the source.",
            stacklevel=1,
        )
        lone_groups = set().union(*(groups[label] for label in lone_labels))
        segments = [part for s in segments for part in (s.split_in_time(fold_count) if s.group in lone_groups else [s])]
    return assign_folds(segments, labels, fold_count, _count_labels)


def _count_labels(segment: CachedSegment) -> Counter[str]:
    """Return the calls of each label or, for a segment without calls, its samples under ""."""
    return Counter([call.label for call in segment.recording.annotations] or {"": segment.sample_count})


def _crop_annotations(rows: Sequence[Annotation], start_s: float, end_s: float) -> tuple[Annotation, ...]:
    inside = (row for row in rows if start_s <= (row.start_s + row.end_s) / 2 < end_s)
    return tuple(replace(row, start_s=max(0, row.start_s - start_s), end_s=row.end_s - start_s) for row in inside)
