"""Profiles a model on a board, and on the host also as `detect` runs it."""

import shutil
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from toolchain.atomic_write import check_replaceable, create_text_file, is_html_path
from toolchain.device.target import Target
from toolchain.errors import ToolchainError
from toolchain.model.storage import is_bare_network, load_any_model, load_network
from toolchain.model.types import AnyModel, Network
from toolchain.profiling.host import measure_host_timing
from toolchain.profiling.power import PowerSupply
from toolchain.progress import ProgressCallback, use_progress_callback
from toolchain.reports.timing import format_host_timing, render_host_timing_page


@dataclass(frozen=True)
class ProfileReport:
    fields: dict[str, object]  # the object that --json prints
    text: str
    page: str


def profile_model(
    model: str | Path,
    target: Target,
    *,
    port: str | None = None,
    supply: PowerSupply | None = None,
    html_path: Path | None = None,
    replace: bool = False,
    on_progress: ProgressCallback | None = None,
) -> ProfileReport:
    """Time one clip, and write the page to `html_path` if given. A physical board must already hold the model."""
    if html_path:
        check_replaceable([html_path], replace=replace or is_html_path(html_path))
    with use_progress_callback(on_progress):
        if target.board_spec.is_host_process and not is_bare_network(model):
            if port is not None:
                raise ToolchainError(f"--port is for a real board, not for --board {target.board}.")
            report = _profile_on_host(load_any_model(model), target)
        else:
            report = _profile_firmware(load_network(model), target, port, supply)
    if html_path:
        with create_text_file(html_path) as file:
            file.write(report.page)
    return report


def _profile_firmware(
    network: Network, target: Target, port: str | None = None, supply: PowerSupply | None = None
) -> ProfileReport:
    # These need the device extra.
    from toolchain.device.connection import connect_board
    from toolchain.profiling.device import profile_board
    from toolchain.reports.profile import format_profile, render_profile_page

    with connect_board(network, target, port=port) as board:
        profile = profile_board(board, network, supply)
    return ProfileReport(vars(profile), format_profile(profile), render_profile_page(profile))


def _profile_on_host(model: AnyModel, target: Target) -> ProfileReport:
    """The base install cannot build the firmware, and still reports the timing of `detect`."""
    timing = measure_host_timing(model)  # first, so that the peak memory is that of detection
    fields, stages = timing.to_json(), ""
    if model.has_firmware and find_spec("serial") and shutil.which("cmake"):
        firmware = _profile_firmware(model, target)
        fields, stages = fields | firmware.fields, firmware.text
    elif model.has_firmware:
        stages = "The firmware's stages are omitted: building it needs the device extra, CMake and a C compiler."
        fields |= {"ms": dict.fromkeys(("features", "network", "total")), "ram_bytes": None, "notes": [stages]}
    text = f"{format_host_timing(timing)}\n\n{stages}".rstrip()
    return ProfileReport(fields, text, render_host_timing_page(timing, more=stages))
