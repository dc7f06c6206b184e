"""Cuts annotated recordings into clips."""

from collections.abc import Collection, Iterator

import numpy as np

from toolchain.audio.reader import read_audio_info
from toolchain.datasets.dataset import AnnotatedRecording, Clip, DataSplit
from toolchain.datasets.splits import MIN_GROUP_COUNT, split_single_group_classes


def extract_clips(
    split: DataSplit,
    window_s: float,
    *,
    add_centered: bool = True,
    labels: Collection[str] = (),
    step_s: float | None = None,
    split_groups: bool = True,
) -> list[Clip]:
    """Return the split's clips, then windows of its recordings, `step_s` apart or else adjacent.

    `add_centered` adds a window centered on each annotation. A window has a label if their overlap covers half of
    the annotation or half of the window. A label is unknown in a window with less overlap, and in a recording whose
    table does not cover it; `labels` adds to the labels that are considered.
    `split_groups` divides groups into segments where there are too few for a holdout.
    """
    labels = frozenset(labels).union(
        *(clip.labels for clip in split.clips), *(recording.covered_labels for recording in split.recordings)
    )
    has_few_groups = len({recording.group for recording in split.recordings}) < MIN_GROUP_COUNT
    segment_count = MIN_GROUP_COUNT if split_groups and has_few_groups else 1
    clips = split_single_group_classes(split.clips) if split_groups else split.clips
    windows = (
        window
        for recording in split.recordings
        for window in _generate_windows(recording, window_s, step_s or window_s, labels, add_centered, segment_count)
    )
    return [*clips, *(window for window in windows if window.unknown_labels != labels)]


def _generate_windows(
    recording: AnnotatedRecording,
    window_s: float,
    step_s: float,
    labels: frozenset[str],
    add_centered: bool,
    segment_count: int,
) -> Iterator[Clip]:
    duration_s = read_audio_info(recording.path).duration_s
    recording.check_annotation_times(duration_s)
    annotations = sorted((*recording.annotations, *recording.unlabeled_annotations), key=lambda row: row.start_s)
    spans = np.array([(row.start_s, row.end_s) for row in annotations]).reshape(-1, 2).clip(max=duration_s)
    starts = np.arange(0, duration_s, step_s)
    if add_centered:
        starts = np.append(starts, spans.mean(axis=1) - window_s / 2)
    max_ends = np.maximum.accumulate(spans[:, 1])
    for start in np.unique(starts.clip(0, max(0, duration_s - window_s))).tolist():
        end = min(start + window_s, duration_s)
        present_labels: set[str] = set()
        partial_labels: set[str] = set()
        for index in range(np.searchsorted(max_ends, start), np.searchsorted(spans[:, 0], end)):
            call_start, call_end = spans[index]
            overlap = min(end, call_end) - max(start, call_start)
            if (label := annotations[index].label) and overlap >= min(call_end - call_start, window_s) / 2:
                present_labels.add(label)
            elif overlap > 0:
                partial_labels.update([label] if label else labels)
        group_suffix = f", part {int(start / duration_s * segment_count) + 1}" if segment_count > 1 else ""
        yield Clip(
            path=recording.path,
            name=f"{recording.name} at {start:.1f} s",
            labels=frozenset(present_labels),
            unknown_labels=(labels - recording.covered_labels | partial_labels) - present_labels,
            group=recording.group + group_suffix,
            span_s=(start, end),
            channel=recording.channel,
            other_channels=recording.other_channels,
        )
