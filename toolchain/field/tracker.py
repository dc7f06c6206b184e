"""Accumulates the events and faults that a board reports while `listen` observes it."""

from dataclasses import dataclass

from toolchain.field.client import Notification, Status
from toolchain.field.microphone import MicrophoneFaultTimer
from toolchain.field.timeline import decode_event
from toolchain.native import lib


@dataclass(frozen=True)
class LiveEvent:
    """The field names are keys in `listen --json`."""

    run: int
    label: str
    start_s: float  # from the start of the run
    end_s: float
    score: float
    saved: bool  # in the board's flash


@dataclass(frozen=True, kw_only=True)
class ListenUpdate:
    status: Status
    new_events: list[LiveEvent]
    elapsed_s: float  # by the board's clock
    microphone_fault_s: float  # the total so far


class ListenTracker:
    def __init__(self) -> None:
        self.events: list[LiveEvent] = []
        self.faults = 0  # the union over all statuses
        self.elapsed_s = 0.0
        self._start_uptime_s: float | None = None
        self._fault_timer = MicrophoneFaultTimer()

    def add_status(self, status: Status, notifications: list[Notification]) -> ListenUpdate:
        """Add a status, and the notifications that arrived since the previous one."""
        if self._start_uptime_s is None:  # the observation starts when the connection sets the clock
            clock_records = [record for record, _ in notifications if record.kind == lib.CT_RECORD_CLOCK]
            self._start_uptime_s = min([status.uptime_s, *(record.uptime_us / 1e6 for record in clock_records)])
            self._fault_timer.previous_uptime_s = self._start_uptime_s
        self.elapsed_s = max(0, status.uptime_s - self._start_uptime_s)
        self.faults |= status.health.faults
        self._fault_timer.add_status(status)
        new_events = [_create_live_event(item) for item in notifications if item.record.kind == lib.CT_RECORD_EVENT]
        self.events += new_events
        return ListenUpdate(
            status=status, new_events=new_events, elapsed_s=self.elapsed_s, microphone_fault_s=self._fault_timer.fault_s
        )


def _create_live_event(notification: Notification) -> LiveEvent:
    event, run_number = decode_event(notification.record), notification.record.body.run.number
    return LiveEvent(run_number, event.label, event.start_s, event.end_s, event.score, notification.is_saved)
