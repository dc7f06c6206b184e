"""The tables and the HTML page of an evaluation on clips."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from tabulate import tabulate

from toolchain.evaluation.clip_metrics import ClipScores
from toolchain.evaluation.evaluate import ClipEvaluation
from toolchain.evaluation.perturbations import AS_RECORDED, TARGET_RMS_DBFS, WIND_CUTOFF_HZ, WIND_GAIN_DB
from toolchain.evaluation.results import ClipMetrics
from toolchain.reports.filters import extract_first_layer_filters
from toolchain.reports.formatting import format_interval, format_metric
from toolchain.reports.page import render_page
from toolchain.reports.pictures import MIN_PLAYBACK_RATE, encode_audio_url, encode_spectrogram_url, encode_weights_url

_MAX_EXAMPLES = 6  # of positive clips, and again of negative clips
_EXAMPLE_CLIPS = 3  # the maximum length of an example, as a multiple of the model's clip length
_MAX_CURVES = 24
_MAX_FILTERS = 64
_CURVE_RESOLUTION = 400  # steps on each axis
_CONDITION_TITLES = {
    AS_RECORDED: "As recorded",
    "rotated": "Rotated in time",
    "equal_level": f"Normalized to {TARGET_RMS_DBFS} dBFS RMS",
    "wind": f"With wind noise (below {WIND_CUTOFF_HZ} Hz, +{WIND_GAIN_DB} dB)",
    "new_groups": "Only groups absent from training",
}


@dataclass(frozen=True, kw_only=True)
class _HardExample:
    name: str
    label: str
    score: float
    is_misclassified: bool
    duration_s: float
    spectrogram_url: str
    audio_url: str | None


@dataclass(frozen=True)
class _PrCurve:
    label: str
    points: list[tuple[float, float]]  # recall, precision


def format_clip_tables(metrics: ClipMetrics) -> list[str]:
    """Return the text tables of conditions, labels, streams and file name fields."""
    condition_rows = [
        [
            _format_condition(key),
            format_metric(m.average_precision),
            format_interval(m.interval),
            format_metric(m.chance),
        ]
        for key, m in metrics.conditions.items()
    ]
    if metrics.leaked_clips:
        condition_rows.append(
            [f"With {metrics.leaked_clips} leaked clips", format_metric(metrics.average_precision_with_leaked), "", ""]
        )
    label_rows = [
        [
            label,
            format_metric(m.average_precision),
            format_metric(m.roc_auc),
            format_metric(m.threshold, 3),
            m.tp,
            m.fp,
            m.fn,
            m.tn,
        ]
        for label, m in metrics.labels.items()
    ]
    stream_rows = [
        [
            label,
            f"{m.matched} of {m.calls}\n{format_interval(m.recall_interval, 3)}",
            f"{m.matched} of {m.events}\n{format_interval(m.precision_interval, 3)}",
            f"{m.longest_event_s:.1f} s",
            f"{format_metric(m.false_alarms_per_hour, 1)}\nat most {format_metric(m.false_alarms_per_hour_at_most, 1)}",
        ]
        for label, label_metrics in metrics.labels.items()
        if (m := label_metrics.stream)
    ]
    tables: dict[tuple[str, ...], Sequence[Sequence[object]]] = {
        (f"{metrics.clips} clips", "Average precision", "95% interval", "Chance"): condition_rows,
        ("Label", "Average precision", "ROC-AUC", "Threshold", "TP", "FP", "FN", "TN"): label_rows,
        ("In a stream", "Recall", "Precision", "Longest event", "False alarms per hour"): stream_rows,
    }
    for field, values in metrics.fields.items():
        tables[f"Field {field}", "Clips", "Recall", "Average precision"] = [
            [value, m.clips, format_metric(m.recall, 3), format_metric(m.average_precision)]
            for value, m in values.items()
        ]
    return [tabulate(rows, headers, disable_numparse=True) for headers, rows in tables.items() if rows]


def render_clip_page(evaluation: ClipEvaluation, findings: list[str], *, include_audio: bool) -> str:
    """Return the HTML page. `include_audio` adds a playable excerpt to each example."""
    model, sample_rate = evaluation.model, evaluation.model.spec.front_end.sample_rate
    max_frequency_hz = min(sample_rate / 2, 1.25 * model.spec.front_end.high_hz)
    filters = extract_first_layer_filters(model) if model.has_firmware else []

    def list_examples(*, is_positive: bool) -> list[_HardExample]:
        return [
            _build_example(evaluation, row, column, max_frequency_hz, include_audio=include_audio)
            for row, column in _find_hardest_clips(evaluation.scores, is_positive=is_positive)
        ]

    return render_page(
        "clips",
        title=f"Evaluation of {model.name}",
        model=model,
        metrics=evaluation.metrics,
        findings=findings,
        quantization=model.spec.metrics.get("quantization"),
        curves=list(_generate_pr_curves(evaluation.scores))[:_MAX_CURVES],
        filter_urls=[encode_weights_url(weights) for weights in filters[:_MAX_FILTERS]],
        filter_shape=np.shape(filters),
        hard_positives=list_examples(is_positive=True),
        hard_negatives=list_examples(is_positive=False),
        max_frequency_hz=max_frequency_hz,
        include_audio=include_audio,
        playback_speed=max(1, MIN_PLAYBACK_RATE / sample_rate),
        format_metric=format_metric,
        format_interval=format_interval,
        format_condition=_format_condition,
    )


def _format_condition(key: str) -> str:
    return _CONDITION_TITLES.get(key, f"Calls with field {key}")


def _generate_pr_curves(scores: ClipScores) -> Iterator[_PrCurve]:
    for label, ranking in zip(scores.labels, scores.rankings, strict=True):
        if not math.isnan(ranking.compute_average_precision()):
            points = np.transpose(ranking.compute_pr_curve())
            indices = np.unique(np.rint(points * _CURVE_RESOLUTION), axis=0, return_index=True)[1]
            yield _PrCurve(label, points[np.sort(indices)].tolist())


def _find_hardest_clips(scores: ClipScores, *, is_positive: bool) -> list[tuple[int, int]]:
    """Return the (clip index, label index) of the positives, or of the negatives, with the smallest margins."""
    margins = (scores.scores - scores.thresholds) * (1 if is_positive else -1)
    margins[(scores.targets != is_positive) | ~scores.label_mask] = np.inf
    rows = np.argsort(margins.min(axis=1), kind="stable")[:_MAX_EXAMPLES]
    return [(row, int(margins[row].argmin())) for row in rows.tolist() if np.isfinite(margins[row].min())]


def _build_example(
    evaluation: ClipEvaluation, row: int, column: int, max_frequency_hz: float, *, include_audio: bool
) -> _HardExample:
    """Cut the audio around the maximum score of clip `row` and label `column`."""
    scores, spec, predictions = evaluation.scores, evaluation.model.spec, evaluation.predictions
    index, sample_rate = evaluation.clip_indices[row], spec.front_end.sample_rate
    samples = np.atleast_2d(evaluation.samples[index])[predictions.peak_channels[index, column]]
    length = _EXAMPLE_CLIPS * spec.clip_samples
    start = np.clip(predictions.peak_offsets[index, column] - spec.clip_samples, 0, max(0, len(samples) - length))
    samples = samples[start : start + length]
    return _HardExample(
        name=scores.clips[row].name,
        label=scores.labels[column],
        score=scores.scores[row, column],
        is_misclassified=scores.decisions[row, column] != scores.targets[row, column],
        duration_s=len(samples) / sample_rate,
        spectrogram_url=encode_spectrogram_url(
            samples, window=min(256, spec.front_end.window), band_fraction=2 * max_frequency_hz / sample_rate
        ),
        audio_url=encode_audio_url(samples, sample_rate) if include_audio else None,
    )
