"""The contents of a data directory: clips, annotated recordings and splits."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from toolchain.annotations.annotation import Annotation
from toolchain.errors import ToolchainError


@dataclass(frozen=True, kw_only=True)
class Clip:
    path: Path
    name: str  # relative to the data directory
    labels: frozenset[str]  # the calls in it; none in a background clip
    group: str  # clips of one group are not independent, so they stay on one side of any split
    unknown_labels: frozenset[str] = frozenset()  # labels that may or may not be in it
    span_s: tuple[float, float] | None = None  # its start and end within an annotated recording
    channel: int = 1  # the audio channel to read, 1-based
    other_channels: tuple[int, ...] = ()  # further channels that evaluation scores

    @property
    def name_fields(self) -> tuple[str, ...]:
        """The parts of the file's name between underscores. Users count them from 1."""
        return tuple(self.path.stem.split("_"))


@dataclass(frozen=True, kw_only=True)
class AnnotatedRecording:
    path: Path
    name: str
    annotations: tuple[Annotation, ...]  # by start time
    covered_labels: frozenset[str]  # the labels whose calls are all annotated; others are unknown
    group: str
    unlabeled_annotations: tuple[Annotation, ...] = ()  # neither call nor background, for every label
    channel: int = 1  # the audio channel to read, 1-based
    other_channels: tuple[int, ...] = ()  # further channels that evaluation scores

    @property
    def labels(self) -> frozenset[str]:
        return frozenset(annotation.label for annotation in self.annotations)

    def get_annotations(self, label: str) -> list[Annotation]:
        """Return the annotations of `label`, by start time."""
        return [annotation for annotation in self.annotations if annotation.label == label]

    @property
    def last_start_s(self) -> float:
        return max((row.start_s for row in (*self.annotations, *self.unlabeled_annotations)), default=-1)

    def check_annotation_times(self, duration_s: float) -> None:
        """Raise ToolchainError if an annotation starts at or after `duration_s`, the end of the audio."""
        if self.last_start_s >= duration_s:
            raise ToolchainError(
                f"{self.path} lasts {duration_s:g} s, but has an annotation at {self.last_start_s:g} s. "
                "Times must be seconds from the start of each file."
            )


@dataclass(frozen=True)
class DataSplit:
    """The training, validation or test files of a dataset."""

    clips: tuple[Clip, ...] = ()
    recordings: tuple[AnnotatedRecording, ...] = ()

    @property
    def files(self) -> tuple[Clip | AnnotatedRecording, ...]:
        return (*self.clips, *self.recordings)

    def __bool__(self) -> bool:
        return bool(self.clips or self.recordings)


@dataclass(frozen=True, kw_only=True)
class Dataset:
    directory: Path
    labels: tuple[str, ...]  # sorted, without the background
    background: str | None
    is_split: bool  # if not, everything is in `train`
    train: DataSplit
    validation: DataSplit
    test: DataSplit
    notes: tuple[str, ...]  # what was skipped or assumed; the data check reports them
    leak_warnings: tuple[str, ...] = ()  # why the groups may not separate the sources
    group_rules: Mapping[str, str] = field(default_factory=dict)  # the GroupRule that applied, by file name
    channel: int | None = None  # from --channel


def build_targets(clips: Sequence[Clip], labels: Sequence[str]) -> np.ndarray:
    """Return a boolean array of clips x labels that is true where the clip contains the call."""
    rows = [[label in clip.labels for label in labels] for clip in clips]
    return np.array(rows, bool).reshape(len(clips), len(labels))


def build_label_mask(clips: Sequence[Clip], labels: Sequence[str]) -> np.ndarray:
    """Return a boolean array of clips x labels that is true where the target is known."""
    rows = [[label not in clip.unknown_labels for label in labels] for clip in clips]
    return np.array(rows, bool).reshape(len(clips), len(labels))
