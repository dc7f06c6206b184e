"""The metrics of an evaluation. Field names are the keys of `evaluate --json`, where NaN becomes null."""

from msgspec import Struct

from toolchain.metrics.matching import Counts
from toolchain.metrics.ranking import Interval

type CountsByLabel = dict[str, Counts]


class ConditionMetrics(Struct, frozen=True, kw_only=True):
    """The average precision of a set of clips. With several labels, it is the macro average."""

    average_precision: float
    interval: Interval | None
    chance: float  # the average precision of a constant score
    positives: int
    negatives: int
    positive_groups: int


class StreamMetrics(Struct, frozen=True, kw_only=True):
    """The event metrics of one label on its streams."""

    calls: int
    events: int
    matched: int
    recall: float
    recall_interval: Interval | None
    precision: float
    precision_interval: Interval | None
    longest_event_s: float
    false_alarms: int
    false_alarm_hours: float
    false_alarms_per_hour: float
    false_alarms_per_hour_at_most: float


class FieldValueMetrics(Struct, frozen=True, kw_only=True):
    """The metrics of the positive clips that have one value in a field of the file name."""

    clips: int
    recall: float
    average_precision: float  # against all the negatives


class LabelMetrics(Struct, frozen=True, kw_only=True):
    """The clip metrics and the stream metrics of one label."""

    average_precision: float
    interval: Interval | None
    roc_auc: float
    threshold: float
    tp: int
    fp: int
    fn: int
    tn: int
    precision: float
    recall: float
    stream: StreamMetrics | None


class ClipMetrics(Struct, frozen=True, kw_only=True):
    """The metrics on clips. Only `leaked_clips` and `average_precision_with_leaked` include leaked clips."""

    clips: int
    leaked_clips: int
    average_precision: float
    average_precision_interval: Interval | None
    average_precision_with_leaked: float
    roc_auc: float
    accuracy: float
    labels: dict[str, LabelMetrics]
    confusion: dict[str, dict[str, int]]  # by true class, then by predicted class
    conditions: dict[str, ConditionMetrics]
    fields: dict[int, dict[str, FieldValueMetrics]]  # by field number, then by value


class WindowMetrics(Struct, frozen=True, kw_only=True):
    """The presence metrics of one label on fixed windows."""

    windows: int
    average_precision: float
    at_threshold: Counts


class RecordingMetrics(Struct, frozen=True, kw_only=True):
    """The metrics on annotated recordings, with events matched by IoU."""

    hours: float
    classes: CountsByLabel
    datasets: dict[str, CountsByLabel]  # by directory
    files: dict[str, CountsByLabel]
    conditions: dict[str, CountsByLabel]
    windows: dict[str, WindowMetrics]
