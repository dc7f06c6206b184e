"""Selects the audio channel of each file, and the annotations that apply to it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from toolchain.annotations.annotation import Annotation, drop_cross_channel_duplicates
from toolchain.datasets.dataset import AnnotatedRecording

_FRAME_S, _MIN_FRAME_SAMPLES = 0.05, 256
_MIN_TRANSIENT_RATIO = 4  # of energy; below it the first channel is kept
_DEAD_RMS_RATIO = 0.1  # of the loudest channel


@dataclass(frozen=True)
class ChannelLevel:
    rms: float
    transient_energy: float


def compute_transient_energy(samples: np.ndarray, sample_rate: int) -> float:
    """Return the energy above twice the median frame power. Silence, hum and hiss have almost none."""
    frame_length = max(_MIN_FRAME_SAMPLES, round(_FRAME_S * sample_rate))
    if not (frame_count := len(samples) // frame_length):
        return 0
    powers = samples[: frame_count * frame_length].reshape(frame_count, -1).var(axis=1)
    return float((powers - 2 * np.median(powers)).clip(min=0).sum()) * frame_length


def select_channel(levels: Sequence[ChannelLevel], annotations: Sequence[Annotation] = ()) -> int:
    """Return the most annotated channel that is not constant, or else the channel that holds the signal; 1-based."""
    for channel, _ in Counter(row.channel for row in annotations).most_common():
        if channel and channel <= len(levels) and levels[channel - 1].rms > 0:
            return channel
    min_rms = _DEAD_RMS_RATIO * max(level.rms for level in levels)
    first_live = next(index for index, level in enumerate(levels) if level.rms >= min_rms)
    most_active = max(range(len(levels)), key=lambda index: levels[index].transient_energy)
    is_dominant = levels[most_active].transient_energy > _MIN_TRANSIENT_RATIO * levels[first_live].transient_energy
    return 1 + (most_active if is_dominant else first_live)


def assign_channels(
    recording: AnnotatedRecording, channel: int, other_channels: tuple[int, ...], *, live_channels: Sequence[int]
) -> AnnotatedRecording:
    """Set the channels to read. A call marked only on a live channel that is not read becomes unlabeled."""
    calls = drop_cross_channel_duplicates(recording.annotations, channel)
    unread = set(live_channels).difference([channel, *other_channels])
    return replace(
        recording,
        channel=channel,
        other_channels=other_channels,
        annotations=tuple(row for row in calls if row.channel not in unread),
        unlabeled_annotations=(
            *recording.unlabeled_annotations,
            *(replace(row, label="") for row in calls if row.channel in unread),
        ),
    )
