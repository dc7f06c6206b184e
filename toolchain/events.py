"""Events, and the merging of those that several channels report for one call."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

_MIN_OVERLAP_FRACTION = 0.5  # of the shorter event


@dataclass(frozen=True, slots=True)
class Event:
    label: str
    start_s: float
    end_s: float
    score: float  # the maximum over its timesteps
    channel: int = 1  # from 1; if several channels have the call, the one with the highest score


class ChannelMerger:
    """Merges events as they arrive. The result does not depend on how they are batched."""

    def __init__(self) -> None:
        self._pending: list[Event] = []

    def merge_events(self, events: Iterable[Event], horizons_s: Mapping[str, float]) -> list[Event]:
        """Return the merged events that are final, by end time. No later event starts before its label's horizon."""
        groups, self._pending = list(_group_duplicates([*self._pending, *events])), []
        merged: list[Event] = []
        for group in groups:
            if all(event.end_s <= horizons_s[event.label] for event in group):
                merged += _suppress_duplicates(group)
            else:
                self._pending += group
        return sorted(merged, key=lambda event: (event.end_s, event.start_s, event.label, event.channel))


def _compute_overlap_s(first: Event, second: Event) -> float:
    return min(first.end_s, second.end_s) - max(first.start_s, second.start_s)


def _is_duplicate(first: Event, second: Event) -> bool:
    shorter_s = min(first.end_s - first.start_s, second.end_s - second.start_s)
    return first.channel != second.channel and _compute_overlap_s(first, second) > _MIN_OVERLAP_FRACTION * shorter_s


def _group_duplicates(events: list[Event]) -> Iterator[list[Event]]:
    """Yield the connected components of `_is_duplicate`, within each label."""
    open_groups: list[list[Event]] = []
    for event in sorted(events, key=lambda event: (event.label, event.start_s)):
        groups, open_groups, joined = open_groups, [], [event]
        for group in groups:
            if group[0].label != event.label or all(member.end_s <= event.start_s for member in group):
                yield group
            elif any(_is_duplicate(member, event) for member in group):
                joined += group
            else:
                open_groups.append(group)
        open_groups.append(joined)
    yield from open_groups


def _suppress_duplicates(group: list[Event]) -> Iterator[Event]:
    """Non-maximum suppression. An event suppresses at most one of each channel, so calls that one resolves all stay."""
    remaining = sorted(group, key=lambda event: (-event.score, event.channel, event.start_s, event.end_s))
    while remaining:
        yield (best := remaining.pop(0))
        duplicates = sorted((_compute_overlap_s(best, e), i) for i, e in enumerate(remaining) if _is_duplicate(best, e))
        suppressed = {remaining[index].channel: index for _, index in duplicates}.values()
        remaining = [event for index, event in enumerate(remaining) if index not in suppressed]
