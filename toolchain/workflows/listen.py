"""The jobs of `listen`, `self-test` and `settings`. Each connects to a board and sets its clock."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace

from toolchain.errors import AudioError, ToolchainError
from toolchain.field.client import Status
from toolchain.field.faults import CARD_FAILURES, MICROPHONE_FAILURES, format_faults, is_flat
from toolchain.field.microphone import MicrophoneFaultTimer, select_channel
from toolchain.field.monitor import BoardMonitor, BoardSetup, open_physical_monitor, open_virtual_monitor
from toolchain.field.settings import describe_undated_behavior, format_settings, validate_changes
from toolchain.field.tracker import ListenTracker, ListenUpdate, LiveEvent
from toolchain.model.storage import load_model
from toolchain.model.types import Model
from toolchain.native import lib
from toolchain.resources import DEFAULT_MODEL

_MIN_SELF_TEST_S = 4  # covers the codec's settling time, and the 2 s timeout of a microphone that sends no samples


@dataclass(frozen=True, kw_only=True)
class ListenResult:
    status: Status  # the final one
    events: list[LiveEvent]
    duration_s: float
    faults: int  # every CT_FAULT_* bit that was set at any time
    microphone_fault_s: float
    read_errors: list[str]  # of the recording, which was processed up to the error
    is_card_incomplete: bool  # `card_directory` was given, but lacks some of the log


@dataclass(frozen=True, kw_only=True)
class SelfTestResult:
    status: Status
    microphone_fault_s: float
    fault_messages: list[str]  # empty if the test passed
    undated_behavior: str | None


@dataclass(frozen=True, kw_only=True)
class SettingsResult:
    values: dict[str, str]  # as text that `changes` accepts
    undated_behavior: str | None


def monitor_board(
    model: Model,
    *,
    setup: BoardSetup,
    duration_s: float | None = None,
    setting_changes: Mapping[str, str] | None = None,
    on_update: Callable[[ListenUpdate], None] | None = None,
    on_warning: Callable[[str], None] | None = None,
) -> ListenResult:
    """Collect a board's events and faults until `duration_s`, the end of the recording or, if physical, Ctrl-C.

    `setting_changes` is only for virtual boards. `on_update` receives each status, with its new events.
    """
    if setting_changes and setup.is_physical:
        raise ToolchainError(
            "A physical board would keep these settings in the field. Change them with `toolchain settings`."
        )
    validate_changes(setting_changes or {})
    tracker, read_errors = ListenTracker(), []
    with _open_monitor(model, _resolve_microphone(setup, on_warning)) as monitor:

        def track_status(status: Status) -> ListenUpdate:
            update = tracker.add_status(status, monitor.client.pop_notifications())
            if on_update:
                on_update(update)
            return update

        monitor.client.change_settings(setting_changes or {})
        try:
            for status in monitor.poll_status(duration_s):
                track_status(status)
        except KeyboardInterrupt:
            if not setup.is_physical:
                raise
        except AudioError as error:
            if not tracker.elapsed_s:
                raise
            read_errors.append(str(error))
        status = monitor.finish_monitoring()
        microphone_fault_s = track_status(status).microphone_fault_s
    return ListenResult(
        status=status,
        events=tracker.events,
        duration_s=tracker.elapsed_s,
        faults=tracker.faults,
        microphone_fault_s=microphone_fault_s,
        read_errors=read_errors,
        is_card_incomplete=bool(setup.card_directory and (status.health.faults & CARD_FAILURES or status.is_writing)),
    )


def run_self_test(
    model: Model | None = None, *, setup: BoardSetup, on_warning: Callable[[str], None] | None = None
) -> SelfTestResult:
    """Test a board's microphone, SD card, clock and battery.

    Flat input prolongs the test until sound returns or the board reports a fault.
    """
    with _open_monitor(model, _resolve_microphone(setup, on_warning)) as monitor:
        status = monitor.client.get_status(lib.CT_STATUS_TEST | lib.CT_STATUS_LISTEN)
        start_uptime_s = status.uptime_s
        timer = MicrophoneFaultTimer(previous_uptime_s=start_uptime_s)
        for status in monitor.poll_status(_MIN_SELF_TEST_S + lib.CT_MIN_FLAT_FAULT_S, is_self_test=True):
            timer.add_status(status)
            has_failed = status.health.faults & MICROPHONE_FAILURES
            is_inconclusive = status.is_listening and is_flat(status.health.levels) and not has_failed
            if status.uptime_s - start_uptime_s >= _MIN_SELF_TEST_S and not is_inconclusive:
                break
        monitor.finish_monitoring()
    return SelfTestResult(
        status=status,
        microphone_fault_s=timer.fault_s,
        fault_messages=format_faults(status.health, timer.fault_s),
        undated_behavior=describe_undated_behavior(status.settings),
    )


def configure_board(model: Model | None = None, *, setup: BoardSetup, changes: Mapping[str, str]) -> SettingsResult:
    """Apply `changes`, which maps setting names to text and may be empty, and return all of the board's settings."""
    validate_changes(changes)
    with _open_monitor(model, setup) as monitor:
        monitor.client.change_settings(changes)
        status = monitor.client.get_status()
    return SettingsResult(
        values=format_settings(status.settings, status.model_id),
        undated_behavior=describe_undated_behavior(status.settings),
    )


def _open_monitor(model: Model | None, setup: BoardSetup) -> AbstractContextManager[BoardMonitor]:
    """Without `model`, a physical board may hold any model, and a virtual board runs the default one."""
    if setup.is_physical:
        return open_physical_monitor(model, setup)
    return open_virtual_monitor(model or load_model(DEFAULT_MODEL), setup)


def _resolve_microphone(setup: BoardSetup, on_warning: Callable[[str], None] | None) -> BoardSetup:
    """Require a recording for a virtual board, and select its channel if `setup` has none."""
    if setup.is_physical:
        return setup
    if setup.recording_path is None:
        raise ToolchainError(f"--board {setup.target.board} needs a recording as its microphone: pass --mic FILE.")
    if setup.channel is not None:
        return setup
    channel = select_channel(setup.recording_path)
    if channel > 1 and on_warning:
        on_warning(
            f"Using channel {channel} of {setup.recording_path}, since the channels before it are silent or much "
            "quieter. --channel selects another."
        )
    return replace(setup, channel=channel)
