"""The clip classifier's part of the model card."""

from toolchain.model.types import Model
from toolchain.training.model_card import escape_markdown, format_table

_METRIC_TITLES = {
    "average_precision": "Average precision",
    "average_precision_with_leaked": "The same, with clips that are also in training",
    "event_recall": "Event recall in a stream",
    "event_precision": "Event precision in a stream",
}


def format_card_paragraphs(model: Model, preset_name: str) -> list[str]:
    """Return Markdown paragraphs on the model and its stored metrics."""
    spec, front_end, training = model.spec, model.spec.front_end, model.spec.metrics["training"]
    facts = [
        ["Input", f"{spec.clip_samples / front_end.sample_rate:g} s at {front_end.sample_rate:,} Hz"],
        ["Band", f"{front_end.low_hz:,.0f} to {front_end.high_hz:,.0f} Hz, in {front_end.bands} mel bands"],
        ["Network", f"int8, {len(model.tflite):,} B, {model.plan.macs:,} MACs"],
        ["Training", f"{training['clips']:,} clips, preset {escape_markdown(preset_name)}, seed {training['seed']}"],
        *([f"Threshold for {escape_markdown(label)}", f"{value:g}"] for label, value in spec.thresholds.items()),
    ]
    tables = [format_table(facts, ["Model", ""])]
    if results := spec.metrics.get("evaluation"):
        rows = [[title, f"{results[key]:.5f}"] for key, title in _METRIC_TITLES.items() if key in results]
        tables.append(format_table(rows, [f"On {results['clips']:,} {results['on']} clips", ""]))
    limits = [f"{key.replace('_', ' ')} {value:g}" for key, value in spec.metrics["threshold_target"].items()]
    return [
        f"Detects {', '.join(map(escape_markdown, spec.thresholds))}. Trained with Calltrap; model.json holds every "
        "setting.",
        *tables,
        f"Thresholds were chosen on held-out training groups, for {' and '.join(limits)}. Other sites, recorders and "
        "species will give other results: run `toolchain evaluate` on your own recordings.",
    ]
