"""Line charts in SVG coordinates, for the `render_charts` macro of recordings.html.j2."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

WIDTH, HEIGHT = 300, 170

type Points = Sequence[Sequence[float]] | np.ndarray


@dataclass(frozen=True, kw_only=True)
class Chart:
    caption: str
    x_title: str
    paths: dict[str, str]  # SVG path data, by series name
    x_ticks: dict[str, float]  # coordinates, by tick label
    y_ticks: dict[str, float]
    marker_x: float | None  # the coordinate of a vertical line


def build_line_chart(
    caption: str,
    x_title: str,
    series: Mapping[str, Points],
    *,
    marker_x: float | None = None,
    has_unit_axes: bool = False,
) -> Chart:
    """Scale each series of (x, y) points to the chart. Both axes start at 0; with `has_unit_axes`, they end at 1."""
    points = {name: np.reshape(values, (-1, 2)) for name, values in series.items() if len(values)}
    maxima = np.ones(2) if has_unit_axes else np.vstack([np.zeros(2), *points.values()]).max(axis=0)
    x_ticks, y_ticks = map(_compute_ticks, maxima)
    scale = np.array([WIDTH / x_ticks[-1], -HEIGHT / y_ticks[-1]])
    return Chart(
        caption=caption,
        x_title=x_title,
        paths={name: _format_path(values * scale + (0, HEIGHT)) for name, values in points.items()},
        x_ticks={f"{x:g}": round(x * scale[0], 1) for x in x_ticks},
        y_ticks={f"{y:g}": round(HEIGHT + y * scale[1], 1) for y in y_ticks},
        marker_x=None if marker_x is None else round(marker_x * scale[0], 1),
    )


def _format_path(coordinates: np.ndarray) -> str:
    """Start with a zero-length segment, so that a single point is drawn as a dot."""
    first, *rest = dict.fromkeys(f"{x:.1f} {y:.1f}" for x, y in coordinates)
    return "L".join([f"M{first}h0", *rest])


def _compute_ticks(maximum: float) -> list[float]:
    """Return at most six round values, from 0 to the first one that is at least `maximum`."""
    maximum = maximum or 1
    decade = 10 ** math.floor(math.log10(maximum / 5))
    step = next(factor * decade for factor in (1, 2, 5, 10) if 5 * factor * decade >= maximum)
    return [index * step for index in range(math.ceil(maximum / step) + 1)]
