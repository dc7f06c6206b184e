"""An evaluation of either kind as terminal text, as an HTML report, and as JSON."""

from typing import Any

from msgspec import structs

from toolchain.datasets.validation import DataCheck
from toolchain.evaluation.evaluate import ClipEvaluation, Evaluation
from toolchain.reports.clips import format_clip_tables, render_clip_page
from toolchain.reports.dataset import format_findings
from toolchain.reports.recordings import format_recording_tables, render_recording_page


def format_evaluation(evaluation: Evaluation, check: DataCheck) -> str:
    """Return the main metrics and the findings as text for a terminal."""
    if isinstance(evaluation, ClipEvaluation):
        tables = format_clip_tables(evaluation.metrics)
    else:
        tables = format_recording_tables(evaluation.metrics)
    return "\n\n".join([*tables, format_findings(check.findings + evaluation.warnings)])


def render_evaluation_report(evaluation: Evaluation, check: DataCheck, *, include_audio: bool = True) -> str:
    """Return the HTML report. If `include_audio` is false, it has spectrograms but no playable excerpt."""
    findings = check.findings + evaluation.warnings
    if isinstance(evaluation, ClipEvaluation):
        return render_clip_page(evaluation, findings, include_audio=include_audio)
    return render_recording_page(evaluation, findings)


def build_evaluation_json(evaluation: Evaluation, check: DataCheck) -> dict[str, Any]:
    """Return the object that `evaluate --json` prints."""
    return {
        **structs.asdict(evaluation.metrics),
        "quantization": evaluation.model.spec.metrics.get("quantization"),
        "findings": check.findings + evaluation.warnings,
        "unreadable": list(check.unreadable.values()),
    }
