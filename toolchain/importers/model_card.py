"""The model card of an imported model."""

from toolchain.importers.importer import ImportedNetwork


def format_model_card(imported: ImportedNetwork, file_name: str) -> str:
    """Return the Markdown text of README.md."""
    network, plan = imported.network, imported.network.plan
    lines = [
        f"Imported from {file_name}: {len(network.tflite):,} bytes, {plan.macs:,} multiplications, "
        f"{plan.arena_bytes:,} bytes of activations.",
        *imported.notes,
    ]
    if plan.has_external_memory:
        lines.append("It does not fit internal RAM, so a simulated cycle count is a lower bound.")
    if not (model := network.audio_model):
        lines.append("With no front end, it can be built and profiled, but cannot process audio.")
    else:
        if cost := model.spec.metrics.get("quantization"):
            lines.append(
                f"On the {cost['clips']} clips, int8 changed a score by {cost['mean_score_change']:.4f} on average and "
                f"{cost['largest_score_change']:.4f} at most."
            )
        if cost and "int8_average_precision" in cost:
            lines.append(
                f"Average precision there is {cost['float_average_precision']:.4f} in float and "
                f"{cost['int8_average_precision']:.4f} in int8. If the float value is lower than expected, "
                "the settings do not describe the features that it was trained on."
            )
        lines.append("Its thresholds come from the settings, and were not selected on data.")
    return f"# {network.name}\n\n" + "".join(f"- {line}\n" for line in lines)
