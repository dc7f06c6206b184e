"""One row of an annotation table."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import PureWindowsPath

from toolchain.annotations.formats.biodcase import NAME_EXAMPLE, parse_start_time
from toolchain.errors import ToolchainError
from toolchain.metrics.matching import match_by_iou


@dataclass(frozen=True, slots=True)
class Annotation:
    """A labeled interval of one recording."""

    file: str | None  # as the table names it; None if the table has no file column
    label: str  # empty for a sound of unknown class
    start_s: float  # offset from the start of `file`
    end_s: float
    low_hz: float | None = None
    high_hz: float | None = None
    score: float | None = None
    dataset: str | None = None  # the directory of `file`, if the table has a dataset column
    is_clock_timed: bool = False  # from a Task 2 table; if `file` has no timestamp, times are Unix time
    channel: int | None = None  # 1-based; None if the table gives no channel, or several
    # By heading, the case-folded cells of columns that have no role but may identify a recording. See `ColumnOptions`.
    extra_cells: dict[str, str] | None = field(default=None, compare=False, repr=False)

    @property
    def path(self) -> str | None:
        """`file`, prefixed with `dataset` unless that is already its directory."""
        if self.dataset is None or self.file is None or PureWindowsPath(self.file).parent.name == self.dataset:
            return self.file
        return f"{self.dataset}/{self.file}"

    def check_start_time_known(self) -> None:
        """Raise ToolchainError if the row has clock times and its file name has no timestamp to subtract."""
        if self.is_clock_timed and not parse_start_time(self.file or ""):
            raise ToolchainError(
                f"A table gives clock times for {self.file!r}, whose name does not say when it starts. "
                f"Name it like {NAME_EXAMPLE}, or give start_s and end_s."
            )


def drop_duplicates(annotations: Iterable[Annotation]) -> list[Annotation]:
    """Keep the first of the annotations of one recording that have equal labels, times and frequencies.

    Duplicates on different channels give one annotation with `channel` None.
    """
    distinct: dict[object, Annotation] = {}
    for row in annotations:
        key = (row.label.casefold(), row.start_s, row.end_s, row.low_hz, row.high_hz)
        if (first := distinct.setdefault(key, row)).channel != row.channel:
            distinct[key] = replace(first, channel=None)
    return list(distinct.values())


def drop_cross_channel_duplicates(annotations: Sequence[Annotation], preferred_channel: int = 1) -> list[Annotation]:
    """Keep one annotation of each call that is marked on several channels of one recording.

    Annotations of one label on different channels are the same call if they match at the default IoU. The one on
    `preferred_channel` is kept, or else the one on the lowest channel. With several channels, the result is sorted by
    start time.
    """
    channels = {row.channel for row in annotations}
    if len(channels) < 2:
        return list(annotations)
    distinct: list[Annotation] = []
    for label in sorted({row.label for row in annotations}):
        calls: list[Annotation] = []
        for channel in sorted(channels, key=lambda channel: (channel != preferred_channel, channel or 0)):
            rows = [row for row in annotations if (row.label, row.channel) == (label, channel)]
            matched = match_by_iou([(c.start_s, c.end_s) for c in calls], [(row.start_s, row.end_s) for row in rows])
            calls += [row for row, is_duplicate in zip(rows, matched, strict=True) if not is_duplicate]
        distinct += calls
    return sorted(distinct, key=lambda row: row.start_s)
