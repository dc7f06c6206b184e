"""The result of `data check` as text for the terminal."""

import textwrap
from collections import Counter

from tabulate import tabulate

from toolchain.datasets.summary import DatasetSummary

_MAX_LISTED_GROUPS = 10


def format_findings(findings: list[str]) -> str:
    """Return the findings as a wrapped list under a heading."""
    lines = [textwrap.fill(f"- {finding}", 100, subsequent_indent="  ") for finding in findings]
    return "\n".join(["Data check", *(lines or ["- Nothing found."])])


def format_dataset_summary(summary: DatasetSummary) -> str:
    """Return the labels, the counts, the largest groups and the findings."""
    label_rows = [
        [split, label, counts.clips, counts.recordings, counts.annotations, counts.groups]
        for split, by_label in summary.counts.items()
        for label, counts in by_label.items()
    ]
    sizes = Counter(summary.groups.values())
    examples = {group: name for name, group in reversed(summary.groups.items())}
    group_rows = [[group, size, examples[group]] for group, size in sizes.most_common(_MAX_LISTED_GROUPS)]
    rules = ", ".join(f"{rule.replace('_', ' ')} ({count:,} files)" for rule, count in summary.group_rules.items())
    sections = [
        f"Labels: {', '.join(summary.labels) or '(none)'}\nBackground: {summary.background or '(none)'}",
        tabulate(label_rows, ["Split", "Label", "Clips", "Recordings", "Annotations", "Groups"], disable_numparse=True),
        f"{len(sizes):,} group(s). Rules: {rules}. --json lists every file.",
        tabulate(group_rows, ["Largest groups", "Files", "Example"], disable_numparse=True),
        format_findings(summary.findings),
    ]
    return "\n\n".join(sections)
