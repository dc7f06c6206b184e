"""Sets a board's clock."""

import struct
from collections.abc import Callable
from datetime import UTC, datetime, timedelta

from toolchain.device.session import Session
from toolchain.errors import ToolchainError
from toolchain.native import lib

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MIN_VALID_TIME = datetime(2026, 1, 1, tzinfo=UTC)


def convert_to_utc_us(time: datetime) -> int:
    """Return an aware `time` as microseconds since 1970."""
    return (time - EPOCH) // timedelta(microseconds=1)


def get_host_time() -> datetime:
    """Return the current time. Raise ToolchainError if the host's clock was evidently never set."""
    if (now := datetime.now(UTC)) < _MIN_VALID_TIME:
        raise ToolchainError(f"This computer's clock says {now:%Y-%m-%d}. Correct it, since it sets the board's.")
    return now


def set_board_clock(session: Session, get_time: Callable[[], datetime] = get_host_time) -> None:
    """Set the clock. `get_time` is called for each attempt, so that a retry does not send a stale time."""
    session.send_request(lib.CT_MSG_SET_CLOCK, lambda: struct.pack("<Q", convert_to_utc_us(get_time())))
