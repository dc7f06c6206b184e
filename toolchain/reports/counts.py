"""Formats counts of matched events as a plain-text table."""

from collections.abc import Mapping

from tabulate import tabulate

from toolchain.metrics.matching import Counts


def format_counts_table(heading: str, parts: Mapping[str, Mapping[str, Counts]], totals: Mapping[str, Counts]) -> str:
    """Return a row for each label of each of `parts`, then of `totals`. `heading` is the title of the first column."""
    rows = [
        [
            name,
            label,
            counts.tp,
            counts.fp,
            counts.fn,
            *(f"{value:.3f}" for value in (counts.precision, counts.recall, counts.f1)),
        ]
        for name, by_label in [*parts.items(), ("All", totals)]
        for label, counts in by_label.items()
    ]
    return tabulate(rows, [heading, "Label", "TP", "FP", "FN", "Precision", "Recall", "F1"], disable_numparse=True)
