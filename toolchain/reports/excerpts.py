"""Excerpts of evaluated recordings, as spectrograms with event boxes and as the network's input features."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from toolchain.datasets.clip_reader import read_clips
from toolchain.datasets.dataset import Clip
from toolchain.evaluation.evaluate import RecordingEvaluation
from toolchain.evaluation.predictions import RecordingPredictions
from toolchain.features.extraction import LogMelExtractor, normalize_log_mel
from toolchain.model.types import AnyModel
from toolchain.reports.pictures import encode_features_url, encode_spectrogram_url

_RECORDINGS_PER_LABEL = 3
_MAX_LABELS = 8
_SPECTROGRAM_COLUMNS = 900
_MIN_DURATION_S = 90
_MIN_DURATION_CALLS = 15  # as a multiple of the median call duration

type _Box = tuple[float, float, float, float]  # left, top, width and height, in percent of the image


@dataclass(frozen=True, kw_only=True)
class Excerpt:
    label: str
    name: str
    start_s: float
    end_s: float
    max_frequency_hz: float
    spectrogram_url: str
    reference_boxes: list[_Box]
    predicted_boxes: list[tuple[_Box, bool]]  # with whether the event is matched
    samples: np.ndarray


def generate_excerpts(evaluation: RecordingEvaluation) -> Iterator[Excerpt]:
    """For each label, yield excerpts of the recordings with the highest, the median and the lowest F1."""
    for label in list(evaluation.metrics.classes)[:_MAX_LABELS]:
        candidates = [
            prediction
            for prediction in evaluation.predictions
            if (events := prediction.events_by_label.get(label))
            and len(events.reference_spans) + len(events.predicted_spans)
        ]
        candidates.sort(key=lambda prediction: -prediction.events_by_label[label].count_outcomes().f1)
        count = min(len(candidates), _RECORDINGS_PER_LABEL)
        for index in np.unique(np.linspace(0, len(candidates) - 1, count).astype(int)):
            yield _build_excerpt(evaluation, candidates[index], label)


def _build_excerpt(evaluation: RecordingEvaluation, predictions: RecordingPredictions, label: str) -> Excerpt:
    """Center the excerpt on the middle reference event or, if there is none, on the middle predicted event."""
    events, recording = predictions.events_by_label[label], predictions.recording
    sample_rate = evaluation.reader.sample_rate
    spans = events.reference_spans if len(events.reference_spans) else events.predicted_spans
    call_s = float(np.median(np.diff(spans)))
    duration_s = min(predictions.duration_s, max(_MIN_DURATION_S, _MIN_DURATION_CALLS * call_s))
    start_s = float(np.clip(spans[len(spans) // 2].mean() - duration_s / 2, 0, predictions.duration_s - duration_s))
    clip = Clip(
        path=recording.path,
        name=recording.name,
        labels=frozenset(),
        group="",
        channel=recording.channel,
        span_s=(start_s, start_s + duration_s),
    )
    samples = next(read_clips([clip], evaluation.reader))
    low_hz, high_hz = evaluation.model.spec.trained_band_hz
    max_frequency_hz = min(sample_rate / 2, 1.25 * high_hz)

    def compute_box(span_s: tuple[float, float], band_hz: tuple[float, float]) -> _Box:
        left, right = np.clip(np.subtract(span_s, start_s), 0, duration_s) / duration_s * 100
        bottom, top = np.clip(band_hz, 0, max_frequency_hz) / max_frequency_hz * 100
        return left, 100 - top, right - left, top - bottom

    reference_boxes = [
        compute_box((row.start_s, row.end_s), (row.low_hz or low_hz, row.high_hz or high_hz))
        for row in recording.get_annotations(label)
    ]
    predicted_boxes = [compute_box(span, (low_hz, high_hz)) for span in events.predicted_spans]
    return Excerpt(
        label=label,
        name=recording.name,
        start_s=start_s,
        end_s=start_s + duration_s,
        max_frequency_hz=max_frequency_hz,
        spectrogram_url=encode_spectrogram_url(
            samples,
            window=2 ** round(np.log2(sample_rate * np.clip(call_s / 2, 0.3, 2.5))),
            band_fraction=2 * max_frequency_hz / sample_rate,
            columns=_SPECTROGRAM_COLUMNS,
        ),
        # A box outside the excerpt has zero width.
        reference_boxes=[box for box in reference_boxes if box[2]],
        predicted_boxes=[pair for pair in zip(predicted_boxes, events.is_matched, strict=True) if pair[0][2]],
        samples=samples,
    )


def encode_feature_images(model: AnyModel, samples: np.ndarray) -> dict[str, str]:
    """Return a data URL for each stage or channel of the model's features, by caption."""
    if model.has_firmware:
        log_mel = LogMelExtractor(model.spec.front_end)(samples)
        features = normalize_log_mel(model.spec.normalisation, log_mel)
        return {"Log-mel spectrogram": encode_features_url(log_mel), "int8 features": encode_features_url(features)}
    # Imported here, since SciPy takes a second to load.
    from toolchain.detection.attention_baseline.features import AttentionFeatureExtractor

    extractor = AttentionFeatureExtractor(model.spec.front_end, model.spec.standardisation)
    windows = np.concatenate([extractor.compute_features(s) for s in extractor.generate_segments([samples])])
    channels = windows[min(len(windows) - 1, round(len(windows) / 2)), model.spec.front_end.band].T
    names = "Enhanced spectrogram", "Frequency derivative", "Wavelet energy"
    return {
        f"{name} of the middle window": encode_features_url(channel)
        for name, channel in zip(names, channels, strict=True)
    }
