"""The temporal head: finds the bounds of calls in the attention of the windows that contain them."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from toolchain.model.attention_spec import AttentionFeatureConfig, HeadConfig

_RANK_WEIGHTS = (0.4, 0.4, 0.2)  # of confidence, peak attention and duration
_TOLERANCE_S = 1e-6  # limits are in seconds, and lengths in frames


@dataclass(frozen=True)
class Region:
    """Frames `start` up to `stop`, counted from the start of the audio."""

    start: int
    stop: int
    confidence: float  # its window's score
    peak: float  # its highest attention weight

    def compute_iou(self, other: Region) -> float:
        intersection = min(self.stop, other.stop) - max(self.start, other.start)
        return max(0, intersection) / (max(self.stop, other.stop) - min(self.start, other.start))


class TemporalHead:
    """Decodes one label. It keeps only the regions that a later window could still change.

    The paper's order is duration limits, merging, then deduplication across windows. Where even a short call outlasts
    the step, a window need not hold it whole: then regions are merged across windows first, and limited afterwards.
    """

    def __init__(self, config: HeadConfig, front_end: AttentionFeatureConfig) -> None:
        self._config, self._frame_s = config, front_end.frame_s
        self._spans_windows = config.min_s > front_end.step_s
        self._open_regions: list[Region] = []
        self._closed_regions: list[Region] = []  # final, but they can still suppress open regions

    def add_window(self, start: int, confidence: float, attention: np.ndarray) -> None:
        """Add a window that reached the label's threshold. `start` is its first frame."""
        smoothed = ndimage.median_filter(attention, self._config.median_frames, mode="nearest")
        is_active = smoothed > smoothed.mean() + self._config.alpha * smoothed.std()
        if is_active.all():  # flat attention, with a mean that was rounded down
            return
        runs = np.flatnonzero(np.diff(is_active, prepend=False, append=False)).reshape(-1, 2).tolist()
        regions = [Region(start + low, start + high, confidence, smoothed[low:high].max()) for low, high in runs]
        if self._spans_windows:
            self._open_regions = self._merge_regions([*self._open_regions, *regions])
        else:
            self._open_regions += self._merge_regions(filter(self._has_valid_duration, regions))

    def pop_final_regions(self, start: float = math.inf) -> list[Region]:
        """Return the calls that no window from frame `start` on can change; by default, all remaining calls."""
        if self._spans_windows:
            ended = [region for region in self._open_regions if not self._is_within_gap(region, start)]
            self._open_regions = self._open_regions[len(ended) :]
            return list(filter(self._has_valid_duration, ended))
        competitors = [*self._closed_regions, *self._open_regions]
        ended = [region for region in self._open_regions if region.stop <= start]
        self._open_regions = [region for region in self._open_regions if region.stop > start]
        earliest = min([start, *(region.start for region in self._open_regions)])
        self._closed_regions = [region for region in (*self._closed_regions, *ended) if region.stop > earliest]
        return [
            region
            for region in dict.fromkeys(ended)
            if not any(self._is_preferred_duplicate(competitor, region) for competitor in competitors)
        ]

    def get_earliest_frame(self, start: int) -> int:
        """Return the earliest frame at which a call that `pop_final_regions(start)` left open can start."""
        return min([start, *(region.start for region in self._open_regions)])

    def _get_duration_s(self, region: Region) -> float:
        return (region.stop - region.start) * self._frame_s

    def _has_valid_duration(self, region: Region) -> bool:
        # If all annotations have one duration, no whole number of frames may lie within the limits.
        median_frame_count = max(1, round(self._config.median_s / self._frame_s))
        is_within_limits = (
            self._config.min_s - _TOLERANCE_S <= self._get_duration_s(region) <= self._config.max_s + _TOLERANCE_S
        )
        return is_within_limits or region.stop - region.start == median_frame_count

    def _is_within_gap(self, region: Region, start: float) -> bool:
        return (start - region.stop) * self._frame_s <= self._config.max_gap_s + _TOLERANCE_S

    def _merge_regions(self, regions: Iterable[Region]) -> list[Region]:
        merged: list[Region] = []
        for region in sorted(regions, key=lambda region: region.start):
            if merged and self._is_within_gap(merged[-1], region.start):
                last = merged.pop()
                confidence, peak = max(last.confidence, region.confidence), max(last.peak, region.peak)
                merged.append(Region(last.start, max(last.stop, region.stop), confidence, peak))
            else:
                merged.append(region)
        return merged

    def _is_preferred_duplicate(self, competitor: Region, region: Region) -> bool:
        return competitor.compute_iou(region) > self._config.max_overlap and self._compute_rank(
            competitor
        ) > self._compute_rank(region)

    def _compute_rank(self, region: Region) -> tuple[float, int, int]:
        criteria = region.confidence, region.peak, min(1, self._get_duration_s(region) / self._config.median_s)
        return float(np.dot(_RANK_WEIGHTS, criteria)), -region.start, region.stop
