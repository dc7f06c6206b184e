"""The result of `data check`. The fields are the keys of its JSON."""

from collections import Counter, defaultdict

from msgspec import Struct

from toolchain.datasets.dataset import Dataset, DataSplit
from toolchain.datasets.validation import DataCheck


class LabelCounts(Struct, frozen=True, kw_only=True):
    clips: int
    recordings: int
    annotations: int
    groups: int


class DatasetSummary(Struct, frozen=True, kw_only=True):
    labels: tuple[str, ...]
    background: str | None
    counts: dict[str, dict[str, LabelCounts]]  # by split, then by label
    groups: dict[str, str]  # by relative path
    group_rules: dict[str, int]  # the number of files that each rule grouped
    findings: list[str]
    leak_warnings: list[str]
    unreadable: list[str]


def summarize_dataset(dataset: Dataset, check: DataCheck) -> DatasetSummary:
    """Count the usable files and the groups of each label in each split."""
    splits = {
        "train" if dataset.is_split else "all": dataset.train,
        "validation": dataset.validation,
        "test": dataset.test,
    }
    background = dataset.background or "(no call)"
    return DatasetSummary(
        labels=dataset.labels,
        background=dataset.background,
        counts={
            name: _count_labels(check.select_usable(split, all_channels=True), background)
            for name, split in splits.items()
            if split
        },
        groups={file.name: file.group for split in splits.values() for file in split.files},
        group_rules=dict(Counter(map(str, dataset.group_rules.values())).most_common()),
        findings=check.findings,
        leak_warnings=check.leak_warnings,
        unreadable=list(check.unreadable.values()),
    )


def _count_labels(split: DataSplit, background: str) -> dict[str, LabelCounts]:
    clips = Counter(label for clip in split.clips for label in clip.labels or [background])
    recordings = Counter(label for recording in split.recordings for label in recording.labels or [background])
    annotations = Counter(row.label for recording in split.recordings for row in recording.annotations)
    groups = defaultdict(set)
    for file in split.files:
        for label in file.labels or [background]:
            groups[label].add(file.group)
    return {
        label: LabelCounts(
            clips=clips[label], recordings=recordings[label], annotations=annotations[label], groups=len(groups[label])
        )
        for label in sorted(groups, key=lambda label: (label == background, label))
    }
