"""The parts of a model card, the README.md of a model directory, that all recipes share."""

import re
from collections.abc import Sequence
from typing import Any

from tabulate import tabulate


def build_model_card(
    model_name: str, paragraphs: Sequence[str], *, credit: str | None, leak_warnings: Sequence[str]
) -> str:
    """Return the card as Markdown. `paragraphs` and `credit` are Markdown, and the other arguments are plain text."""
    parts = [
        f"# {escape_markdown(model_name)}",
        *paragraphs,
        *(f"**Possible leakage.** {escape_markdown(warning)}" for warning in leak_warnings),
        *(["## Training data", credit] if credit else []),
    ]
    return "\n\n".join(parts) + "\n"


def format_table(rows: Sequence[Sequence[Any]], headings: Sequence[str]) -> str:
    """Return a Markdown table. Floats get three decimals, None becomes "n/a", and text stays as it is."""
    cells = [["n/a" if v is None else f"{v:.3f}" if isinstance(v, float) else v for v in row] for row in rows]
    return tabulate(cells, headings, "github", disable_numparse=True)


def escape_markdown(text: str) -> str:
    """Return a user's `text` on one line, with every Markdown control character escaped."""
    return re.sub(r"[\\`*_\[\]<>|&#~!]", r"\\\g<0>", " ".join(text.split()))
