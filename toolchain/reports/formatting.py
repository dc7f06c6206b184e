"""Metric values as text."""

import math

from toolchain.metrics.ranking import Interval


def format_metric(value: float, digits: int = 4) -> str:
    """Format `value` with `digits` decimals. A value below 1 is never rounded up to 1, and NaN is "n/a"."""
    if math.isnan(value):
        return "n/a"
    return f"{min(value, 1 - 10**-digits) if value < 1 else value:.{digits}f}"


def format_interval(bounds: Interval | None, digits: int = 4) -> str:
    """Format `bounds` as "low to high", or as "n/a" for None."""
    return " to ".join(format_metric(bound, digits) for bound in bounds) if bounds else "n/a"
