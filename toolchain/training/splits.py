"""Divides examples into training and holdout sets of whole groups: one holdout, or k folds."""

import warnings
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from toolchain.datasets.dataset import Clip
from toolchain.datasets.splits import split_holdout
from toolchain.datasets.validation import DataCheck
from toolchain.errors import ToolchainError, escape_surrogates


class _Grouped(Protocol):
    @property
    def group(self) -> str: ...


@dataclass(frozen=True)
class Split[Example]:
    train: list[Example]
    holdout: list[Example]


def create_fold_splits[Example](folds: Sequence[list[Example]]) -> list[Split[Example]]:
    """Return one split for each fold, which holds that fold out."""
    return [Split([example for other in folds if other is not fold for example in other], fold) for fold in folds]


def merge_splits[Example](splits: Sequence[Split[Example]]) -> list[Example]:
    """Return every example of `splits` once, the held-out ones first."""
    parts = [*(split.holdout for split in splits), *(split.train for split in splits)]
    return list(dict.fromkeys(example for part in parts for example in part))


def split_clips(
    clips: Sequence[Clip], labels: Sequence[str], *, fold_count: int | None, holdout_fraction: float, seed: int
) -> list[Split[Clip]]:
    """Return up to `fold_count` splits or, if that is None, one that holds out about `holdout_fraction`."""
    if fold_count is None:
        return [Split(*split_holdout(clips, fraction=holdout_fraction, seed=seed))]
    return create_fold_splits(assign_folds(clips, labels, fold_count, lambda clip: Counter(clip.labels or [""])))


def assign_folds[Example: _Grouped](
    examples: Sequence[Example], labels: Sequence[str], fold_count: int, count_labels: Callable[[Example], Counter[str]]
) -> list[list[Example]]:
    """Return at most `fold_count` folds of whole groups, with each label spread as evenly as the groups allow.

    `count_labels` gives an example's amount of each label, and of background under "".
    Raises ToolchainError unless each of `labels` is in at least two folds.
    """

    def sum_counts(members: Sequence[Example]) -> Counter[str]:
        return sum(map(count_labels, members), Counter())

    totals = sum_counts(examples)
    groups = [
        (members, {label: count / totals[label] for label, count in sum_counts(members).items()})
        for members in _partition_by_group(examples)
    ]
    folds: list[list[Example]] = [[] for _ in range(fold_count)]
    fold_fractions: list[dict[str, float]] = [defaultdict(float) for _ in folds]
    for members, fractions in sorted(groups, key=lambda pair: -max(pair[1].values())):
        loads = [sum(used[label] * fraction for label, fraction in fractions.items()) for used in fold_fractions]
        fold_index = loads.index(min(loads))
        folds[fold_index] += members
        for label, fraction in fractions.items():
            fold_fractions[fold_index][label] += fraction
    for label in labels:
        if sum(used[label] > 0 for used in fold_fractions) < 2:
            raise ToolchainError(
                f"A threshold needs calls of {label!r} in at least 2 folds, and its {totals[label]} call(s) are too "
                "few or too close together. Annotate more of them."
            )
    return [fold for fold in folds if fold]


def _partition_by_group[Example: _Grouped](examples: Sequence[Example]) -> list[list[Example]]:
    groups = defaultdict(list)
    for example in examples:
        groups[example.group].append(example)
    return list(groups.values())


def drop_leaked_clips(splits: Sequence[Split[Clip]], check: DataCheck) -> list[Split[Clip]]:
    """Drop the holdout clips that repeat the audio and span of a training clip, and any split that then has none.

    Warns of the clips.
    """
    remaining = []
    leaked: list[Clip] = []
    for split in splits:
        train_keys = {(check.fingerprints[clip.path], clip.span_s) for clip in split.train}
        holdout: list[Clip] = []
        for clip in split.holdout:
            (leaked if (check.fingerprints[clip.path], clip.span_s) in train_keys else holdout).append(clip)
        if holdout:
            remaining.append(Split(split.train, holdout))
    if leaked:
        warnings.warn(
            f"{len(leaked):,} held-out clip(s), such as {escape_surrogates(leaked[0].name)}, are copies of training "
            "audio, and are left out.",
            stacklevel=2,
        )
    return remaining
