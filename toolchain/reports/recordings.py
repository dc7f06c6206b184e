"""The tables and the HTML page of an evaluation on annotated recordings."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from toolchain.detection.base import PRESENCE_WINDOW_S
from toolchain.evaluation.evaluate import ATTENUATION_DB, RecordingEvaluation
from toolchain.evaluation.perturbations import AS_RECORDED
from toolchain.evaluation.predictions import ECHO_TOLERANCE_S, RecordingPredictions
from toolchain.evaluation.recording_metrics import get_site_name
from toolchain.evaluation.results import RecordingMetrics
from toolchain.reports import charts
from toolchain.reports.charts import Chart, build_line_chart
from toolchain.reports.counts import format_counts_table
from toolchain.reports.excerpts import encode_feature_images, generate_excerpts
from toolchain.reports.formatting import format_metric
from toolchain.reports.page import render_page

_MAX_FILES = 40  # in a table; the JSON output has all of them
_MAX_CHARTS = 24
_MIN_BINS, _MAX_BINS = 8, 100
_CONDITION_TITLES = {
    AS_RECORDED: "As recorded",
    "without_echoes": f"Without unmatched events within {ECHO_TOLERANCE_S} s of a call",
    "lowered": f"Each file attenuated by {ATTENUATION_DB} dB",
    "full_scale": "Each file amplified to full scale",
}


def format_recording_tables(metrics: RecordingMetrics) -> list[str]:
    """Return the text tables of event counts by file (or by site, if there are many files), and by condition."""
    breakdown = metrics.files if len(metrics.files) <= _MAX_FILES else metrics.datasets
    conditions = {_CONDITION_TITLES[key]: counts for key, counts in metrics.conditions.items() if key != AS_RECORDED}
    conditions[f"Windows of {PRESENCE_WINDOW_S} s"] = {label: m.at_threshold for label, m in metrics.windows.items()}
    return [
        format_counts_table(f"Events in {metrics.hours:.1f} hours", breakdown, metrics.classes),
        format_counts_table("Other conditions", conditions, {}),
    ]


def render_recording_page(evaluation: RecordingEvaluation, findings: list[str]) -> str:
    """Return the HTML page. It reads excerpts of the recordings for spectrograms, and contains no audio."""
    model, metrics, excerpts = evaluation.model, evaluation.metrics, list(generate_excerpts(evaluation))
    error_counts = {name: sum(c.fp + c.fn for c in counts.values()) for name, counts in metrics.files.items()}
    listed_names = sorted(error_counts, key=lambda name: -error_counts[name])[:_MAX_FILES]
    return render_page(
        "recordings",
        title=f"Evaluation of {model.name}",
        model=model,
        metrics=metrics,
        findings=findings,
        conditions={_CONDITION_TITLES[key]: counts for key, counts in metrics.conditions.items()},
        files={name: metrics.files[name] for name in sorted(listed_names)},
        threshold_charts=list(_generate_threshold_charts(evaluation))[:_MAX_CHARTS],
        history_charts=list(_generate_history_charts(model.spec.metrics.get("training", {}).get("history", []))),
        call_rate_charts=list(_generate_call_rate_charts(evaluation.predictions))[:_MAX_CHARTS],
        excerpts=excerpts,
        feature_images=encode_feature_images(model, excerpts[0].samples) if excerpts else {},
        window_s=PRESENCE_WINDOW_S,
        width=charts.WIDTH,
        height=charts.HEIGHT,
        format_metric=format_metric,
    )


def _generate_threshold_charts(evaluation: RecordingEvaluation) -> Iterator[Chart]:
    for label, curve in evaluation.curves.items():
        series = {name: curve[:, [0, column]] for name, column in (("F1", 3), ("Precision", 1), ("Recall", 2))}
        threshold = evaluation.model.spec.thresholds[label]
        yield build_line_chart(label, "Threshold", series, marker_x=threshold, has_unit_axes=True)


def _generate_history_charts(history: Sequence[dict[str, Any]]) -> Iterator[Chart]:
    for caption, suffix in (("Loss", "loss"), ("F1", "f1")):
        series = defaultdict(list)
        for epoch, metrics in enumerate(history, 1):
            for name, value in metrics.items():
                if name.endswith(suffix) and value is not None:
                    series[name.replace("held_out", "held-out").replace("_", " ")].append((epoch, value))
        if series:
            yield build_line_chart(caption, "Epoch", series)


def _generate_call_rate_charts(predictions: Sequence[RecordingPredictions]) -> Iterator[Chart]:
    """Plot events per hour over each site's concatenated recordings, in bins of about an hour where limits allow."""
    by_site_and_label = defaultdict(list)
    for prediction in predictions:
        for label in prediction.events_by_label:
            by_site_and_label[get_site_name(prediction.recording), label].append(prediction)
    for (site, label), members in by_site_and_label.items():
        *offsets_h, total_h = np.cumsum([0, *(member.duration_s for member in members)]) / 3600
        edges = np.linspace(0, total_h, 1 + int(np.clip(math.ceil(total_h), _MIN_BINS, _MAX_BINS)))
        events = [member.events_by_label[label] for member in members]
        spans_by_series = {
            "Annotated": [matched.reference_spans for matched in events],
            "Detected": [matched.predicted_spans for matched in events],
        }
        series = {}
        for name, spans in spans_by_series.items():
            starts_h = np.concatenate([offset + s[:, 0] / 3600 for offset, s in zip(offsets_h, spans, strict=True)])
            rates = np.histogram(starts_h, edges)[0] / edges[1]
            series[name] = np.column_stack([edges.repeat(2)[1:-1], rates.repeat(2)])
        yield build_line_chart(f"{label} at {site}", "Hours of audio", series)
