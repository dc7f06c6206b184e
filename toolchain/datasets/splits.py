"""Splits data into training and holdout sets, with each group on one side."""

import random
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

from toolchain.datasets.dataset import AnnotatedRecording, Clip
from toolchain.datasets.source_names import strip_export_prefix
from toolchain.errors import ToolchainError

MIN_GROUP_COUNT = 5  # for a holdout; data with fewer groups is divided into this many segments


def find_single_group_classes(clips: Sequence[Clip]) -> list[str]:
    """Return the labels whose clips are all in one group. The empty string stands for the background."""
    groups = defaultdict(set)
    for clip in clips:
        for label in clip.labels or [""]:
            groups[label].add(clip.group)
    return sorted(label for label, names in groups.items() if len(names) == 1)


def split_single_group_classes(clips: Sequence[Clip]) -> list[Clip]:
    """Divide each class that has one group into MIN_GROUP_COUNT segments, in name order, for a holdout."""
    segments: dict[Clip, int] = {}
    for label in find_single_group_classes(clips):
        members = sorted((clip for clip in clips if label in (clip.labels or [""])), key=_get_natural_key)
        segments |= {clip: 1 + index * MIN_GROUP_COUNT // len(members) for index, clip in enumerate(members)}
    return [replace(c, group=f"{c.group}, part {segments[c]}") if c in segments else c for c in clips]


def _get_natural_key(clip: Clip) -> str:
    return re.sub(r"\d+", lambda match: match[0].zfill(20), strip_export_prefix(clip.path.stem))


def split_holdout[Item: (Clip, AnnotatedRecording)](
    items: Sequence[Item], *, fraction: float, seed: int
) -> tuple[list[Item], list[Item]]:
    """Return (train, holdout). The holdout has whole groups: about `fraction` of each label, and never all of one.

    The background counts as a label. Raises ToolchainError if a call label has no group that can be held out.
    """
    counts_by_group: dict[str, Counter[str | None]] = defaultdict(Counter)
    totals: Counter[str | None] = Counter()
    for item in items:
        counts_by_group[item.group].update(item.labels or [None])
        totals.update(item.labels or [None])
    group_order = sorted(counts_by_group)
    random.Random(seed).shuffle(group_order)

    holdout_groups: set[str] = set()
    holdout_counts: Counter[str | None] = Counter()
    for label in sorted(totals, key=lambda label: (totals[label], label or "")):  # rare labels choose first
        for group in group_order:
            counts = counts_by_group[group]
            is_needed = (
                not holdout_counts[label] or holdout_counts[label] + counts[label] / 2 <= fraction * totals[label]
            )
            keeps_training_data = all(holdout_counts[key] + counts[key] < totals[key] for key in counts)
            if counts[label] and is_needed and group not in holdout_groups and keeps_training_data:
                holdout_groups.add(group)
                holdout_counts += counts
        if not holdout_counts[label] and label is not None:
            raise ToolchainError(
                f"No group of {label!r} can be held out, since none would remain for training. Add recordings from "
                "another source, or select the part of a name that identifies the source with --group."
            )
    train = [item for item in items if item.group not in holdout_groups]
    return train, [item for item in items if item.group in holdout_groups]
