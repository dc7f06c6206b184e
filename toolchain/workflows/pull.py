"""The job of `pull`: converts the logs of SD cards and boards to tables and a report."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from toolchain.atomic_write import check_replaceable, check_text_file_path, create_text_file, reserve_outputs
from toolchain.errors import ToolchainError
from toolchain.field import csv_export
from toolchain.field.log_reader import Log, is_log_file
from toolchain.field.summary import LogSummary, summarize_log
from toolchain.field.timeline import build_timeline
from toolchain.progress import ProgressCallback, use_progress_callback
from toolchain.reports.field import render_field_report


@dataclass(frozen=True, kw_only=True)
class PullResult:
    summary: LogSummary
    report_path: Path


def pull_logs(
    card_paths: Sequence[Path],
    *,
    output_path: Path,
    port: str | None = None,
    table_format: str = "csv",
    report_path: Path | None = None,
    runs_path: Path | None = None,
    health_path: Path | None = None,
    clips_path: Path | None = None,
    replace: bool = False,
    on_progress: ProgressCallback | None = None,
) -> PullResult:
    """Write the events in the logs to `output_path`, and a report to `report_path` (by default, beside it).

    Each of `card_paths` is a directory or a card image. With `port` (a name, or "auto"), the board's flash is read
    too, and the board may erase its records once every output is written. Raise ToolchainError if no record is
    readable, or if an output exists and `replace` is false.
    """
    if port is not None and output_path.exists():
        raise ToolchainError(
            f"{output_path} exists, and may hold events that the board has since erased. With --port, it is not "
            "replaced even with --replace. Choose a new --out."
        )
    report_path = report_path or output_path.resolve().with_suffix(".html")
    secondary_paths = [path for path in (report_path, runs_path, health_path, clips_path) if path]
    _check_output_conflicts([output_path, *secondary_paths], card_paths)
    for path in secondary_paths:
        check_text_file_path(path)
    with (
        use_progress_callback(on_progress),
        reserve_outputs([output_path, *secondary_paths], replace=replace),
        _read_logs(card_paths, port) as log,
    ):
        timeline = build_timeline(log)
        summary = summarize_log(timeline, log)
        check_replaceable(csv_export.list_event_tables(timeline, output_path, table_format), replace=replace)
        csv_export.write_events(timeline, output_path, table_format)
        if runs_path:
            csv_export.write_runs(timeline, runs_path)
        if health_path:
            csv_export.write_health(timeline, health_path)
        if clips_path:
            csv_export.write_clips(timeline, clips_path)
        with create_text_file(report_path) as file:
            file.write(render_field_report(timeline, summary))
    return PullResult(summary=summary, report_path=report_path)


def _check_output_conflicts(output_paths: Sequence[Path], card_paths: Sequence[Path]) -> None:
    used_paths = {path.resolve() for path in card_paths}
    for path in output_paths:
        if path.resolve() in used_paths or is_log_file(path):
            raise ToolchainError(f"Writing {path} would replace a log or another output. Choose another output path.")
        used_paths.add(path.resolve())


@contextmanager
def _read_logs(card_paths: Sequence[Path], port: str | None) -> Iterator[Log]:
    """Yield the merged log. The board's flash pages are released only if the block succeeds."""
    log = Log()
    for path in card_paths:
        log.add_card(path)
    with ExitStack() as stack:
        if port is not None:
            from toolchain.device.connection import attach_board  # needs an extra, which reading cards does not
            from toolchain.field.client import DeviceClient

            session = stack.enter_context(attach_board(None if port == "auto" else port))
            stack.enter_context(DeviceClient(session).read_flash_log(log))
        if not log.boots:
            raise ToolchainError("\n".join(["Found no readable Calltrap log record.", *log.errors[:10]]))
        yield log
