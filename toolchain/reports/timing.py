"""A model's timing on this computer beside the whale paper's Table 4, for the terminal or as a page."""

from tabulate import tabulate

from toolchain.profiling.host import RECORDING_COUNT, TRIAL_COUNT, HostTiming, Latency
from toolchain.reports.page import render_page

_HEADER = ["", "This computer", "van Toor (2025), Pi Zero 2 W"]


def _build_rows(timing: HostTiming) -> list[list[str]]:
    def format_latency(latency: Latency) -> str:
        return f"{latency.mean:.3f} +/- {latency.deviation:.3f}"

    return [
        ["Model size (MB)", f"{timing.model_bytes / 1e6:.3f}", "0.15"],
        ["Input shape", str(list(timing.input_shape)), "[1, 513, 60, 3]"],
        ["Step between windows (s)", f"{timing.window_step_s:g}", "6"],
        ["Features per window (ms)", f"{timing.features_ms:.3f}", "not given"],
        ["Inference per window (ms)", format_latency(timing.inference_ms), "187.42 +/- 1.07"],
        ["Inference, 95th percentile (ms)", f"{timing.inference_ms.percentile_95:.3f}", "189.21"],
        ["Real-time factor", f"{timing.real_time_factor:.1f}", "24.5"],
        ["Event rules per window (ms)", format_latency(timing.temporal_ms), "0.79 +/- 0.17"],
        ["Event rules against inference (%)", f"{timing.temporal_overhead_percent:.1f}", "0.4"],
        ["Peak memory (MB)", f"{timing.peak_memory_bytes / 1e6:.1f}" if timing.peak_memory_bytes else "n/a", "213.1"],
        ["Peak CPU (%)", f"{timing.peak_cpu_percent:.1f}", "155.6"],
    ]


def _format_title(timing: HostTiming) -> str:
    return f"{timing.model} on host: {timing.engine}"


def _format_method(timing: HostTiming) -> str:
    return f"{RECORDING_COUNT} noise recordings of {timing.recording_s:g} s, {TRIAL_COUNT} runs each, thresholds 0."


def format_host_timing(timing: HostTiming) -> str:
    """Return the timing as text for the terminal."""
    table = tabulate(_build_rows(timing), _HEADER, disable_numparse=True, colalign=["left", "right", "right"])
    return "\n\n".join([_format_title(timing), table, _format_method(timing)])


def render_host_timing_page(timing: HostTiming, *, more: str = "") -> str:
    """`more` is text to show under the table."""
    return render_page(
        "timing",
        title=_format_title(timing),
        header=_HEADER,
        rows=_build_rows(timing),
        method=_format_method(timing),
        more=more,
    )
