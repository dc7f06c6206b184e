"""The clock time of a recording's samples. A time with no stated zone stays naive: the host's zone is never used."""

import re
import struct
from bisect import bisect_left, bisect_right
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta, timezone
from operator import itemgetter

from msgspec import Struct

from toolchain.audio.decoder import AudioDecoder
from toolchain.audio.riff import read_metadata_chunks

_FIELDS = ("year", "month", "day", "hour", "minute", "second")
_OFFSET = r"(?P<sign>[+-])(?P<zone_hours>1[0-4]|0?\d)(?:[-_:]?(?P<zone_minutes>00|15|30|45))?(?![\d:])"
_FULL_OFFSET = r"\d\d[-_:]?\d\d(?![-_:]?\d\d(?!\d)|\d)"  # hours and minutes, which a counter would not have
_DATE = r"(?P<year>(?:19|20)\d\d)[-_.:/]?(?P<month>\d\d)[-_.:/]?(?P<day>\d\d)"
_TIME = r"(?P<hour>\d\d)[-_:.h]?(?P<minute>\d\d)[-_:.m]?(?P<second>\d\d)"
_FRACTION = r"(?:(?:\.|_(?=\d{3}(?!\d))|(?=\d{3}(?:\d{3})?[-+Z]))(?P<fraction>\d+))?(?!\d)"
_TIMESTAMP = rf"{_DATE}[T ]?{_TIME}(?:\.(?P<fraction>\d+))? ?(?:(?P<utc>Z)|{_OFFSET})?"

_GUANO = re.compile(rf"(?m)^Timestamp\s*:\s*{_TIMESTAMP}")
_AUDIOMOTH = re.compile(
    rf"Recorded at {_TIME} (?P<day>\d\d)/(?P<month>\d\d)/(?P<year>\d{{4}}) (?P<utc>\(UTC|by AudioMoth)(?:{_OFFSET})?"
)
_NAME_PATTERNS = (
    re.compile(rf"_\d+p_{_DATE}T{_TIME}Z"),  # BirdNET-Go, whose Z follows local time
    re.compile(rf"(?<!\d){_DATE}-birdnet-(?:RTSP_\d+-)?{_TIME}"),  # BirdNET-Pi
    # A minus sign starts a zone only in ISO 8601 form or after a separator; elsewhere, a serial number.
    re.compile(rf"(?<!\d){_DATE}(?:T|[ _](?=\d\d:)){_TIME}{_FRACTION}(?=-(?!00){_FULL_OFFSET}){_OFFSET}"),
    re.compile(
        rf"(?<!\d){_DATE}(?:[-_T $.]| at )?{_TIME}{_FRACTION}(?:[-_\s]?(?P<half_day>[AP]M|[ap]m)(?![a-zA-Z\d]))?"
        rf"(?:(?P<utc>Z|[_ ]?(?:UTC|GMT))(?![a-z]))?"
        rf"(?:(?:\(|(?<=UTC|GMT)|(?:[_ ]|(?=\+))(?=.{_FULL_OFFSET})){_OFFSET})?"
    ),
    re.compile(rf"\.(?P<year>[0-3]\d)(?P<month>\d\d)(?P<day>\d\d){_TIME}\."),  # SoundTrap
)
_SHORT_DATE_NAME = re.compile(
    rf"(?<!\d)(?P<year>[1-3]\d)(?P<month>\d\d)(?P<day>\d\d)[-_T ](?=\d{{6}}(?!\d)){_TIME}(?P<utc>Z)?"
)
_EARLY_AUDIOMOTH_NAME = re.compile(r"(?!\d+\.)(5[89A-F]|6[0-3])[0-9A-F]{6}(?=\.)")  # seconds since 1970, 2016 to 2023
_EXCERPT_NAME = re.compile(r"_[\d.]+m?s_[\d.]+m?s\b")  # BirdNET's segments, named after the start of their source
_DISCONTINUOUS_NAME = re.compile(r"\d{6}T\.\w+$|\.x\.\w+$", re.IGNORECASE)  # triggered AudioMoth; HARP
_RTC_RESET_DATES = (date(1980, 1, 1), date(2000, 1, 1))

_BEXT = struct.Struct("<256x32s32x18sQ")  # originator, date and time, samples since midnight
_BEXT_EDITORS = re.compile(
    rb"adobe|ardour|audacity|cubase|izotope|lavf|libsndfile|logic|nuendo|pro ?tools|reaper|wavelab"
)
_BEXT_TOLERANCE_S = 60
_WAMD_FIELD = struct.Struct("<HI")  # ID, size
_WAMD_TIMESTAMP_ID = 5
_HARP_HEADER = struct.Struct("<B35xH18x")  # version, segment count
_HARP_SEGMENT = struct.Struct("<6BH4xI4xI8x")  # year to second, milliseconds, byte count, sample rate
_FORMAT = struct.Struct("<8xI")  # bytes a second


class Clock(Struct, frozen=True):
    """Maps offsets into a recording to clock times."""

    segments: tuple[tuple[float, datetime | None], ...]  # (offset_s, its time) of each gapless segment, from offset 0

    def get_time(self, offset_s: float, *, is_end: bool = False) -> datetime | None:
        """Return the time at `offset_s`, if known. At a gap, `is_end` selects the earlier segment."""
        bisect = bisect_left if is_end else bisect_right
        segment_offset_s, start = self.segments[max(0, bisect(self.segments, offset_s, key=itemgetter(0)) - 1)]
        return start and start + timedelta(seconds=offset_s - segment_offset_s)


def create_clock(start: datetime | None) -> Clock | None:
    """Return the clock of a gapless recording that begins at `start`."""
    return Clock(((0.0, start),)) if start else None


def read_clock(source: AudioDecoder) -> Clock | None:
    """Return the clock from the first source that has one, in the order that docs/recordings.md lists."""
    chunks = read_metadata_chunks(source.path, (b"fmt ", b"harp", b"guan", b"wamd", b"bext"))
    if b"harp" in chunks:
        return _parse_harp_chunk(chunks[b"harp"], chunks.get(b"fmt ", b""), source)
    if _DISCONTINUOUS_NAME.search(source.path.name):
        return None
    return create_clock(
        _convert_match(_GUANO.search(chunks.get(b"guan", b"").decode(errors="replace")))
        or _parse_wamd_chunk(chunks.get(b"wamd", b""))
        or _convert_match(_AUDIOMOTH.search(source.comment))
        or parse_file_name_time(source.path.name)
        or _parse_bext_chunk(chunks.get(b"bext", b""), source.sample_rate)
    )


def read_start_time(source: AudioDecoder) -> datetime | None:
    """Return the time of the first sample, if known."""
    clock = read_clock(source)
    return clock.get_time(0) if clock else None


def parse_file_name_time(name: str) -> datetime | None:
    """Return the start time that a file name states, if any."""
    if early := _EARLY_AUDIOMOTH_NAME.match(name):
        return datetime.fromtimestamp(int(early[0], 16), UTC)
    if _EXCERPT_NAME.search(name):
        return None
    times = (_convert_match(pattern.search(name)) for pattern in _NAME_PATTERNS)
    return next(filter(None, times), None) or _parse_short_date_name(name)


def _parse_short_date_name(name: str) -> datetime | None:
    """Read YYMMDD, from 2010, unless DDMMYY gives a more recent year that has begun: that is as probable."""
    time = _convert_match(_SHORT_DATE_NAME.search(name))
    return None if time and time.year < 2000 + time.day <= date.today().year else time


def _parse_timestamp(text: bytes) -> datetime | None:
    return _convert_match(re.match(_TIMESTAMP, text.decode(errors="replace")))


def _parse_wamd_chunk(chunk: bytes) -> datetime | None:
    offset = 0
    while offset + _WAMD_FIELD.size <= len(chunk):
        field_id, size = _WAMD_FIELD.unpack_from(chunk, offset)
        offset += _WAMD_FIELD.size + size
        if field_id == _WAMD_TIMESTAMP_ID:
            return _parse_timestamp(chunk[offset - size : offset])
    return None


def _parse_bext_chunk(chunk: bytes, sample_rate: int) -> datetime | None:
    """An editor writes the time of export, which its name or a contradicting time reference reveals."""
    if len(chunk) < _BEXT.size:
        return None
    originator, timestamp, samples_since_midnight = _BEXT.unpack_from(chunk)
    if _BEXT_EDITORS.search(originator.lower()) or not (start := _parse_timestamp(timestamp)):
        return None
    reference_error_s = samples_since_midnight / sample_rate - (start.hour * 3600 + start.minute * 60 + start.second)
    return None if samples_since_midnight and abs(reference_error_s) > _BEXT_TOLERANCE_S else start


def _parse_harp_chunk(chunk: bytes, format_chunk: bytes, source: AudioDecoder) -> Clock | None:
    segments: list[tuple[float, datetime | None]] = []
    byte_offset = 0
    try:
        (byte_rate,) = _FORMAT.unpack_from(format_chunk)
        version, segment_count = _HARP_HEADER.unpack_from(chunk)
        extra_bytes = 4 * source.channel_count if version == 2 else 0  # after the header and after each segment
        for index in range(segment_count):
            offset = _HARP_HEADER.size + extra_bytes + index * (_HARP_SEGMENT.size + extra_bytes)
            year, *fields, milliseconds, byte_count, sample_rate = _HARP_SEGMENT.unpack_from(chunk, offset)
            start = None
            if sample_rate == source.sample_rate:
                with suppress(ValueError):
                    start = datetime(2000 + year, *fields) + timedelta(milliseconds=milliseconds)
            segments.append((byte_offset / byte_rate, start))
            byte_offset += byte_count
    except struct.error, ZeroDivisionError:
        return None
    return Clock((*segments, (byte_offset / byte_rate, None)))


def _convert_match(match: re.Match[str] | None) -> datetime | None:
    """Return None for an invalid date, and for one that shows a clock that was never set."""
    if match is None:
        return None
    parts = match.groupdict("")
    year, month, day, hour, minute, second = (int(parts[name]) for name in _FIELDS)
    if parts.get("half_day") and hour <= 12:
        hour = hour % 12 + 12 * (parts["half_day"].upper() == "PM")
    with suppress(ValueError):
        time = datetime(year + 2000 * (year < 100), month, day, hour, minute, second)
        time += timedelta(seconds=float(f"0.{parts.get('fraction', '')}"))
        max_year = date.today().year if year < 100 else 2099
        if not 1971 <= time.year <= max_year or time.date() in _RTC_RESET_DATES:
            return None
        if parts.get("sign"):
            offset = timedelta(hours=int(parts["zone_hours"]), minutes=int(parts["zone_minutes"] or 0))
            return time.replace(tzinfo=timezone(offset if parts["sign"] == "+" else -offset)).astimezone(UTC)
        return time.replace(tzinfo=UTC) if parts.get("utc") else time
    return None
