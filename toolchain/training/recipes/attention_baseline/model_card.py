"""The attention baseline's part of the model card, and the summary of its fit that `train` also prints."""

from typing import Any

from toolchain.model.storage import INT8_FILE
from toolchain.model.types import AttentionModel
from toolchain.training.model_card import escape_markdown, format_table


def format_card_paragraphs(model: AttentionModel, preset_name: str, *, int8_bytes: int) -> list[str]:
    """Return Markdown paragraphs on the model and its stored metrics."""
    spec, front_end, training = model.spec, model.spec.front_end, model.spec.metrics["training"]
    training = training | spec.metrics.get("refit", {})
    facts = [
        ["Input", f"{front_end.window_s:g} s at {front_end.sample_rate:,} Hz, every {front_end.step_s:g} s"],
        ["Band", "{:g} to {:g} Hz".format(*spec.trained_band_hz)],
        ["Network", f"{training['parameters']:,} parameters; float, {len(model.tflite):,} B"],
        [INT8_FILE, f"{int8_bytes:,} B"],
        ["Training", f"{training['clips']:,} windows, preset {escape_markdown(preset_name)}, seed {training['seed']}"],
    ]
    return [
        f"Detects {', '.join(map(escape_markdown, spec.thresholds))}, by the method of van Toor (BioDCASE 2025). It "
        "runs on a computer or a Raspberry Pi, not on a board. Trained with Calltrap; model.json holds every setting.",
        format_table(facts, ["Model", ""]),
        *format_training_summary(model),
        "These windows chose the thresholds, so their metrics are optimistically biased. Other sites, hydrophones and "
        "populations will give other results: run `toolchain evaluate` on your own recordings.",
        *([_format_validation_table(spec.metrics["evaluation"])] if "evaluation" in spec.metrics else []),
    ]


def format_training_summary(model: AttentionModel) -> list[str]:
    """Return Markdown paragraphs on how the fit ended, and on the metrics of the held-out windows."""
    metrics, training = model.spec.metrics, model.spec.metrics["training"]
    ending = "stopped early" if training["stopped_early"] else "reached its limit without stopping early"
    outcome = f"Training {ending}, after {training['epochs']} epoch(s). Epoch {training['best_epoch']} was the best."
    if refit := metrics.get("refit"):
        outcome += (
            f" The saved network was then trained for {refit['epochs']} epoch(s) on all the data, validation included."
        )
    if undersampled_count := (refit or training)["undersampled_clips"]:
        outcome += f" Undersampling left out {undersampled_count:,} background windows."
    rows = [
        [
            escape_markdown(label),
            model.spec.thresholds[label],
            *map(row.get, ("precision", "recall", "average_precision")),
        ]
        for label, row in metrics["held_out_windows"].items()
    ]
    title = f"{training['held_out_clips']:,} held-out windows"
    return [outcome, format_table(rows, [title, "Threshold", "Precision", "Recall", "Average precision"])]


def _format_validation_table(results: dict[str, Any]) -> str:
    rows = [[escape_markdown(label), c["precision"], c["recall"], c["f1"]] for label, c in results["classes"].items()]
    return format_table(rows, [f"Events in {results['hours']:g} hours of validation", "Precision", "Recall", "F1"])
