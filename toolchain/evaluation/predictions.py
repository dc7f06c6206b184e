"""The second stage of evaluation: inference. One pass over an audio stream gives the predictions of every label."""

from array import array
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from toolchain.datasets.clip_reader import read_file_channels
from toolchain.datasets.dataset import AnnotatedRecording
from toolchain.detection.base import PRESENCE_WINDOW_S, BaseDetector
from toolchain.evaluation.perturbations import AS_RECORDED, list_perturbations
from toolchain.evaluation.synthetic_streams import Stream
from toolchain.metrics.matching import Counts, match_by_iou
from toolchain.progress import track_progress

ECHO_TOLERANCE_S = 6

_TIMESTEPS_PER_BATCH = 2**16  # converted to float64 scores at once


@dataclass(frozen=True, kw_only=True)
class AudioPredictions:
    """The result of one inference pass."""

    outputs: np.ndarray  # channels x timesteps x labels, as the network gives them
    events: dict[str, np.ndarray]  # by label, events x (start_s, end_s, score), in the order in which they ended
    duration_s: float
    peak_amplitude: int


@dataclass(frozen=True, kw_only=True)
class ClipPredictions:
    """The maximum score of each clip and label, over all timesteps and channels."""

    scores: dict[str, np.ndarray]  # by condition, clips x labels
    peak_channels: np.ndarray  # clips x labels: the channel index of the AS_RECORDED maximum
    peak_offsets: np.ndarray  # clips x labels: the first sample of that maximum's timestep
    sample_counts: list[int]


@dataclass(frozen=True, kw_only=True)
class MatchedEvents:
    """One label's events in one recording. Spans are n x 2, in seconds; predicted events are by descending score."""

    reference_spans: np.ndarray
    predicted_spans: np.ndarray
    scores: np.ndarray
    is_matched: np.ndarray

    def apply_threshold(self, threshold: float) -> MatchedEvents:
        """Keep the predicted events with a score of at least `threshold`."""
        return self._select_events(self.scores >= threshold)

    def drop_echoes(self) -> MatchedEvents:
        """Drop the unmatched events whose center is within ECHO_TOLERANCE_S of a reference event's center."""
        references, centers = np.sort(self.reference_spans.mean(axis=1)), self.predicted_spans.mean(axis=1)
        first_indices = np.searchsorted(references, centers - ECHO_TOLERANCE_S)
        is_near = np.searchsorted(references, centers + ECHO_TOLERANCE_S, "right") > first_indices
        return self._select_events(self.is_matched | ~is_near)

    def count_outcomes(self) -> Counts:
        """Return the true positives, false positives and false negatives."""
        return Counts.from_totals(
            true_positives=int(self.is_matched.sum()),
            predicted_count=len(self.predicted_spans),
            reference_count=len(self.reference_spans),
        )

    def _select_events(self, mask: np.ndarray) -> MatchedEvents:
        return MatchedEvents(
            reference_spans=self.reference_spans,
            predicted_spans=self.predicted_spans[mask],
            scores=self.scores[mask],
            is_matched=self.is_matched[mask],
        )


@dataclass(frozen=True, kw_only=True)
class RecordingPredictions:
    """The predictions for the labels that the recording's annotations cover and that have a threshold."""

    recording: AnnotatedRecording
    duration_s: float
    peak_amplitude: int
    timestep_span_s: float = 0  # the duration of the audio that one timestep covers
    events_by_label: dict[str, MatchedEvents]
    window_scores: dict[str, np.ndarray]  # the maximum in each PRESENCE_WINDOW_S; NaN if no timestep is centered in it


def predict_audio(detector: BaseDetector, chunks: Iterable[np.ndarray]) -> AudioPredictions:
    """Run one inference pass over int16 `chunks`, each of which is 1-D or channels x samples."""
    sample_count = peak_amplitude = 0

    def measure_chunks() -> Iterator[np.ndarray]:
        nonlocal sample_count, peak_amplitude
        for chunk in chunks:
            sample_count += chunk.shape[-1]
            peak_amplitude = max(peak_amplitude, int(chunk.max(initial=0)), -int(chunk.min(initial=0)))
            yield np.atleast_2d(chunk)

    outputs, events = [], {label: array("d") for label in detector.model.spec.labels}
    for result in detector.stream_channels(measure_chunks()):
        outputs.append(result.channel_outputs)
        for event in result.events:
            events[event.label].extend((event.start_s, event.end_s, event.score))
    return AudioPredictions(
        outputs=np.concatenate(outputs, axis=1),
        events={label: np.reshape(values, (-1, 3)) for label, values in events.items()},
        duration_s=sample_count / detector.reader.sample_rate,
        peak_amplitude=peak_amplitude,
    )


def predict_clips(detector: BaseDetector, samples: Sequence[np.ndarray], labels: Sequence[str]) -> ClipPredictions:
    """Score each clip as recorded and under each perturbation. A clip is 1-D or channels x samples."""
    sample_rate, shape = detector.reader.sample_rate, (len(samples), len(labels))
    perturbations, columns = list_perturbations(sample_rate), [detector.model.spec.labels.index(n) for n in labels]

    def compute_scores(audio: np.ndarray) -> np.ndarray:
        return detector.convert_to_scores(predict_audio(detector, [audio]).outputs)[..., columns]

    scores = {condition: np.zeros(shape) for condition in (AS_RECORDED, *perturbations)}
    peak_channels, peak_offsets = np.zeros((2, *shape), int)
    rng, sample_counts = np.random.default_rng(0), []
    for index, clip in enumerate(track_progress(samples, "Scoring", unit="clips")):
        channels = np.atleast_2d(clip)
        sample_counts.append(channels.shape[1])
        if (recorded := compute_scores(channels)).size:
            scores[AS_RECORDED][index] = recorded.max(axis=(0, 1))
            peaks = recorded.reshape(-1, len(labels)).argmax(axis=0)
            peak_channels[index], timesteps = np.divmod(peaks, recorded.shape[1])
            peak_offsets[index] = [round(detector.get_timestep_span(t)[0] * sample_rate) for t in timesteps.tolist()]
        for condition, perturb in perturbations.items():
            perturbed = np.stack([perturb(channel, rng) for channel in channels])
            scores[condition][index] = compute_scores(perturbed).max(axis=(0, 1), initial=0)
    return ClipPredictions(
        scores=scores, peak_channels=peak_channels, peak_offsets=peak_offsets, sample_counts=sample_counts
    )


def predict_streams(detector: BaseDetector, streams: Iterable[Stream]) -> dict[Stream, AudioPredictions]:
    """Run one pass for each distinct `audio_key`. Streams with equal keys share its result, whatever their labels."""
    streams = list(streams)
    distinct = {stream.audio_key: stream for stream in streams}
    predictions: dict[Hashable, AudioPredictions] = {
        key: predict_audio(detector, stream.read_chunks())
        for key, stream in track_progress(distinct.items(), "Detecting events", unit="streams")
    }
    return {stream: predictions[stream.audio_key] for stream in streams}


def predict_recording(
    detector: BaseDetector, recording: AnnotatedRecording, chunks: Iterable[np.ndarray] | None = None
) -> RecordingPredictions:
    """Run one pass over `recording`, or over `chunks` in place of its audio, and match the events to its annotations.

    Raise ToolchainError if an annotation starts after the end of the audio.
    """
    spec = detector.model.spec
    audio = predict_audio(detector, read_file_channels(recording, detector.reader) if chunks is None else chunks)
    recording.check_annotation_times(audio.duration_s)
    events = {label: audio.events[label] for label in spec.thresholds if label in recording.covered_labels}
    window_scores = _pool_window_scores(detector, audio)
    return RecordingPredictions(
        recording=recording,
        duration_s=audio.duration_s,
        peak_amplitude=audio.peak_amplitude,
        timestep_span_s=float(np.ptp(detector.get_timestep_span(1))),
        events_by_label={label: match_events(recording, label, e[:, :2], e[:, 2]) for label, e in events.items()},
        window_scores={label: window_scores[:, spec.labels.index(label)] for label in events},
    )


def _pool_window_scores(detector: BaseDetector, audio: AudioPredictions) -> np.ndarray:
    """Return windows x labels: the maximum score of the timesteps centered in each PRESENCE_WINDOW_S, or NaN."""
    _, timestep_count, label_count = audio.outputs.shape
    pooled = np.full((int(-(-audio.duration_s // PRESENCE_WINDOW_S)), label_count), np.nan)
    # Timestep 0 is extended to the start of the audio, so timesteps 1 and 2 define the grid.
    center_s, next_center_s = np.mean([detector.get_timestep_span(1), detector.get_timestep_span(2)], axis=1)
    for first in range(0, timestep_count, _TIMESTEPS_PER_BATCH):
        scores = detector.convert_to_scores(audio.outputs[:, first : first + _TIMESTEPS_PER_BATCH]).max(axis=0)
        centers_s = center_s + (next_center_s - center_s) * (first - 1 + np.arange(len(scores)))
        windows, offsets = np.unique((centers_s // PRESENCE_WINDOW_S).astype(int), return_index=True)
        maxima, is_inside = np.maximum.reduceat(scores, offsets), (windows >= 0) & (windows < len(pooled))
        np.fmax.at(pooled, windows[is_inside], maxima[is_inside])
    return pooled


def match_events(recording: AnnotatedRecording, label: str, spans: np.ndarray, scores: np.ndarray) -> MatchedEvents:
    """Match predicted `spans` (n x 2, in seconds) to the annotations of `label` by IoU, in order of descending score.

    An unmatched event that overlaps an unlabeled annotation is dropped: it is neither a true nor a false positive.
    """
    references = np.reshape([(row.start_s, row.end_s) for row in recording.get_annotations(label)], (-1, 2))
    order = np.argsort(-scores, kind="stable")
    spans, scores = spans[order], scores[order]
    is_matched = match_by_iou(references.tolist(), spans.tolist())
    mask = np.ones(len(spans), bool)
    for row in recording.unlabeled_annotations:
        mask &= is_matched | (spans[:, 1] <= row.start_s) | (spans[:, 0] >= row.end_s)
    return MatchedEvents(
        reference_spans=references, predicted_spans=spans[mask], scores=scores[mask], is_matched=is_matched[mask]
    )
