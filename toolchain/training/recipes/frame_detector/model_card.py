"""The frame detector's part of the model card."""

from toolchain.model.types import Model
from toolchain.training.model_card import escape_markdown, format_table

_LABEL_HEADINGS = (
    "Label",
    "Training calls",
    "Threshold",
    "Event duration",
    "F1 on held-out training groups",
    "F1 on validation",
)


def format_card_paragraphs(model: Model, preset_name: str) -> list[str]:
    """Return Markdown paragraphs on the model and its stored metrics."""
    spec, front_end, metrics = model.spec, model.spec.front_end, model.spec.metrics
    training, frame_s = metrics["training"], front_end.hop / front_end.sample_rate
    facts = [
        ["Input", f"{front_end.sample_rate:,} Hz, in blocks of {spec.grid.block * frame_s:.0f} s"],
        ["Output", f"A score for each label, every {frame_s:g} s"],
        ["Band", f"{front_end.low_hz:.1f} to {front_end.high_hz:.1f} Hz, in {front_end.bands} bands"],
        ["Network", f"int8, {training['parameters']:,} parameters, {len(model.tflite):,} B"],
        ["Training", f"{training['hours']:g} hours, preset {escape_markdown(preset_name)}, seed {training['seed']}"],
    ]
    validation = metrics["evaluation"]["classes"] if metrics["evaluation"]["on"] == "validation" else {}
    label_rows = [
        [
            escape_markdown(label),
            f"{training['calls'][label]:,}",
            f"{threshold:g}",
            f"{spec.events.peaks[label].rows * frame_s:g} s",
            *(table.get(label, {}).get("f1") for table in (metrics["held_out"], validation)),
        ]
        for label, threshold in spec.thresholds.items()
    ]
    return [
        f"Finds and times calls of {', '.join(map(escape_markdown, spec.labels))}. Trained with Calltrap; model.json "
        "holds every setting.",
        format_table(facts, ["Model", ""]),
        format_table(label_rows, _LABEL_HEADINGS),
        f"Thresholds were chosen on held-out training groups, for {metrics['threshold_target']}. Other sites, "
        "hydrophones and populations will give other results: run `toolchain evaluate` on your own recordings.",
    ]
