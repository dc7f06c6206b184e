"""Classification metrics, computed from the scores of clips."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from toolchain.datasets.dataset import Clip, build_label_mask, build_targets
from toolchain.errors import ToolchainError
from toolchain.evaluation.perturbations import AS_RECORDED
from toolchain.evaluation.results import ClipMetrics, ConditionMetrics, FieldValueMetrics, LabelMetrics, StreamMetrics
from toolchain.metrics.ranking import Ranking, bootstrap_group_interval, compute_nanmean, divide_or_nan

_MAX_FIELD_VALUES = 12  # a field with more values is treated as a serial number, and reported only on request


@dataclass(frozen=True)
class Subset:
    """The positive clips that have one of `values` in a field of the file name. It is scored against all negatives."""

    field: int  # 1-based
    values: tuple[str, ...]

    @classmethod
    def from_text(cls, text: str) -> Subset:
        """Parse FIELD=A,B. Raise ToolchainError for any other syntax."""
        if not (match := re.fullmatch(r"([1-9]\d*)=(.+)", text)):
            raise ToolchainError(f"--subset takes a field number and its values, such as 4=F,G,H, not {text!r}.")
        return cls(int(match[1]), tuple(value.strip() for value in match[2].split(",")))

    def __str__(self) -> str:
        return f"{self.field}={','.join(self.values)}"

    def __contains__(self, clip: Clip) -> bool:
        return len(clip.name_fields) >= self.field and clip.name_fields[self.field - 1] in self.values


@dataclass(frozen=True)
class ClipScores:
    """Clips with their scores under one condition."""

    clips: list[Clip]
    labels: tuple[str, ...]
    scores: np.ndarray  # clips x labels
    thresholds: np.ndarray  # one for each label

    @cached_property
    def targets(self) -> np.ndarray:
        return build_targets(self.clips, self.labels)

    @cached_property
    def label_mask(self) -> np.ndarray:
        return build_label_mask(self.clips, self.labels)

    @cached_property
    def is_positive(self) -> np.ndarray:
        return np.asarray(self.targets.any(axis=1))

    @cached_property
    def decisions(self) -> np.ndarray:
        """bool, clips x labels: the score reaches the threshold, and the target is known."""
        return np.asarray((self.scores >= self.thresholds) & self.label_mask)

    @cached_property
    def rankings(self) -> list[Ranking]:
        columns = zip(self.targets.T, self.scores.T, self.label_mask.T, strict=True)
        return [Ranking(targets[mask], scores[mask]) for targets, scores, mask in columns]

    def select_clips(self, mask: np.ndarray) -> ClipScores:
        return replace(self, clips=[self.clips[index] for index in np.flatnonzero(mask)], scores=self.scores[mask])

    def select_label(self, index: int) -> ClipScores:
        column = slice(index, index + 1)
        return ClipScores(self.clips, self.labels[column], self.scores[:, column], self.thresholds[column])

    def select_subset(self, subset: Subset) -> ClipScores:
        """Keep the positive clips in `subset`, and all negative clips."""
        return self.select_clips(~self.is_positive | [clip in subset for clip in self.clips])

    def compute_average_precision(self, weights: np.ndarray | None = None) -> float:
        """Return the macro average over the labels for which it is defined. `weights` has one count for each clip."""
        return compute_nanmean(
            [
                ranking.compute_average_precision(None if weights is None else weights[mask])
                for ranking, mask in zip(self.rankings, self.label_mask.T, strict=True)
            ]
        )


def compute_clip_metrics(
    scores: Mapping[str, ClipScores],
    *,
    scores_with_leaked: ClipScores,
    stream_metrics: Mapping[str, StreamMetrics],
    background: str | None,
    training_groups: Collection[str],
    subsets: Sequence[Subset],
    fields: Collection[int],
) -> ClipMetrics:
    """Compute all clip metrics from `scores`, which is by condition and excludes leaked clips.

    `stream_metrics` is by label. `fields` holds the numbers of the file name fields to report in any case.
    """
    recorded = scores[AS_RECORDED]
    variants = {**scores} | {str(subset): recorded.select_subset(subset) for subset in subsets}
    is_new_group = np.array([clip.group not in training_groups for clip in recorded.clips])
    if is_new_group.any() and not is_new_group.all():
        variants["new_groups"] = recorded.select_clips(is_new_group)
    conditions = {name: _compute_condition_metrics(variant) for name, variant in variants.items()}
    labels = {
        label: _compute_label_metrics(recorded.select_label(index), stream_metrics.get(label))
        for index, label in enumerate(recorded.labels)
    }
    return ClipMetrics(
        clips=len(recorded.clips),
        leaked_clips=len(scores_with_leaked.clips) - len(recorded.clips),
        average_precision=conditions[AS_RECORDED].average_precision,
        average_precision_interval=conditions[AS_RECORDED].interval,
        average_precision_with_leaked=scores_with_leaked.compute_average_precision(),
        roc_auc=compute_nanmean([metrics.roc_auc for metrics in labels.values()]),
        accuracy=float((recorded.decisions == recorded.targets).all(axis=1).mean()),
        labels=labels,
        confusion=_build_confusion_matrix(recorded, background or "(none)"),
        conditions=conditions,
        fields=_compute_field_metrics(recorded, {*fields, *(subset.field for subset in subsets)}),
    )


def _compute_condition_metrics(scores: ClipScores) -> ConditionMetrics:
    groups = np.array([clip.group for clip in scores.clips])
    return ConditionMetrics(
        average_precision=scores.compute_average_precision(),
        interval=bootstrap_group_interval(scores.compute_average_precision, groups, scores.is_positive),
        chance=replace(scores, scores=np.zeros_like(scores.scores)).compute_average_precision(),
        positives=int(scores.is_positive.sum()),
        negatives=int((~scores.is_positive).sum()),
        positive_groups=len(set(groups[scores.is_positive])),
    )


def _compute_label_metrics(scores: ClipScores, stream: StreamMetrics | None) -> LabelMetrics:
    outcomes = (2 * scores.targets + scores.decisions)[scores.label_mask]
    tn, fp, fn, tp = np.bincount(outcomes, minlength=4).tolist()
    condition = _compute_condition_metrics(scores)
    return LabelMetrics(
        average_precision=condition.average_precision,
        interval=condition.interval,
        roc_auc=scores.rankings[0].compute_roc_auc(),
        threshold=float(scores.thresholds[0]),
        tp=tp,
        fp=fp,
        fn=fn,
        tn=tn,
        precision=divide_or_nan(tp, tp + fp),
        recall=divide_or_nan(tp, tp + fn),
        stream=stream,
    )


def _build_confusion_matrix(scores: ClipScores, background: str) -> dict[str, dict[str, int]]:
    def format_class(row: np.ndarray) -> str:
        return "+".join(scores.labels[index] for index in np.flatnonzero(row)) or background

    counts = Counter(zip(map(format_class, scores.targets), map(format_class, scores.decisions), strict=True))
    rows = sorted({target for target, _ in counts}, key=lambda name: (name == background, name))
    columns = rows + sorted({predicted for _, predicted in counts}.difference(rows))
    return {row: {column: counts[row, column] for column in columns} for row in rows}


def _compute_field_metrics(scores: ClipScores, requested: set[int]) -> dict[int, dict[str, FieldValueMetrics]]:
    """Return the metrics of the `requested` fields, and of any field with a few recurring values in positive clips."""
    names = [scores.clips[index].name_fields for index in np.flatnonzero(scores.is_positive)]
    metrics = {}
    for field in range(1, max(map(len, names)) + 1):
        counts = Counter(name[field - 1] for name in names if len(name) >= field)
        if field in requested or (1 < len(counts) <= _MAX_FIELD_VALUES and np.median([*counts.values()]) >= 2):
            metrics[field] = {
                value: _compute_value_metrics(scores.select_subset(Subset(field, (value,)))) for value in sorted(counts)
            }
    return metrics


def _compute_value_metrics(scores: ClipScores) -> FieldValueMetrics:
    return FieldValueMetrics(
        clips=int(scores.is_positive.sum()),
        recall=divide_or_nan((scores.decisions & scores.targets).sum(), scores.targets.sum()),
        average_precision=scores.compute_average_precision(),
    )
