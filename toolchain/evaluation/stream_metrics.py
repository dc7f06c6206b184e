"""Event metrics of one label on its streams, with events matched by overlap."""

import bisect
import math
from collections.abc import Mapping

import numpy as np

from toolchain.evaluation.predictions import AudioPredictions
from toolchain.evaluation.results import StreamMetrics
from toolchain.evaluation.synthetic_streams import LabelStreams, Stream
from toolchain.metrics.ranking import Interval, bootstrap_group_interval, compute_poisson_upper_bound, divide_or_nan

_Z_SCORE = 1.96  # of a two-sided 95% interval

type _Outcome = tuple[str, bool]  # an event's group, and whether the event is matched


def compute_stream_metrics(
    label: str, streams: LabelStreams, predictions: Mapping[Stream, AudioPredictions]
) -> StreamMetrics:
    """Compute the recall, precision and false-alarm rate of `label`. `predictions` has an entry for each stream."""
    events, pairs = {}, {}
    for stream in streams.list_unique_streams():
        spans = sorted((start_s, end_s) for start_s, end_s, _ in predictions[stream].events[label].tolist())
        events[stream] = stream.drop_undecidable(spans)
        pairs[stream] = stream.match_events(events[stream])

    references: list[_Outcome] = []
    predicted: list[_Outcome] = []
    for stream in streams.recall_streams:
        matched_references = {reference for reference, _ in pairs[stream]}
        matched_groups = {event: stream.reference_groups[reference] for reference, event in pairs[stream]}
        references += [(group, index in matched_references) for index, group in enumerate(stream.reference_groups)]
        for index, (start_s, end_s) in enumerate(events[stream]):
            _, source_group = stream.sources[bisect.bisect(stream.sources, ((start_s + end_s) / 2, "")) - 1]
            predicted.append((matched_groups.get(index, source_group), index in matched_groups))

    false_alarms = sum(s.count_false_alarms(events[s], pairs[s]) for s in streams.false_alarm_streams)
    true_positives = sum(is_matched for _, is_matched in references)
    positive_groups = sorted({group for group, _ in references})
    hours = streams.false_alarm_hours
    return StreamMetrics(
        calls=len(references),
        events=len(predicted),
        matched=true_positives,
        recall=divide_or_nan(true_positives, len(references)),
        recall_interval=_compute_proportion_interval(references, positive_groups),
        precision=divide_or_nan(true_positives, len(predicted)),
        precision_interval=_compute_proportion_interval(predicted, positive_groups),
        longest_event_s=max((end - start for s in streams.recall_streams for start, end in events[s]), default=0),
        false_alarms=false_alarms,
        false_alarm_hours=hours,
        false_alarms_per_hour=divide_or_nan(false_alarms, hours),
        false_alarms_per_hour_at_most=divide_or_nan(compute_poisson_upper_bound(false_alarms), hours),
    )


def _compute_proportion_interval(outcomes: list[_Outcome], positive_groups: list[str]) -> Interval | None:
    """Return the group bootstrap interval, widened to the Wilson interval: with no errors, a bootstrap has no width."""
    if not outcomes:
        return None
    groups, is_matched = map(np.array, zip(*outcomes, strict=True))
    bootstrap = bootstrap_group_interval(
        lambda weights: divide_or_nan(weights @ is_matched, weights.sum()), groups, np.isin(groups, positive_groups)
    )
    count, total = int(is_matched.sum()), len(is_matched)
    center = count + _Z_SCORE**2 / 2
    margin = _Z_SCORE * math.sqrt(count * (total - count) / total + _Z_SCORE**2 / 4)
    low, high = np.clip([(center + sign * margin) / (total + _Z_SCORE**2) for sign in (-1, 1)], 0, 1).tolist()
    return bootstrap and (min(bootstrap[0], low), max(bootstrap[1], high))
