"""Assigns roles to a table's columns, from their headings and values."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import PureWindowsPath

from toolchain.annotations import headings
from toolchain.annotations.formats.delimited import Row
from toolchain.annotations.headings import TimeColumn, find_column, normalize_heading
from toolchain.annotations.label_columns import LabelColumns, resolve_label_columns
from toolchain.annotations.table_profile import TableProfile
from toolchain.errors import ToolchainError

_FRACTION = re.compile(r"[+-]?\d*[.,]\d*[1-9]\d*([eE][+-]?\d+)?")
_ROW_NUMBER_KEY = re.compile(r"[nx]|.*(id|no|nr|num|number)")


@dataclass(frozen=True, kw_only=True)
class ColumnOptions:
    """Explicit headings. A table uses the first of each sequence that it has."""

    label_columns: Sequence[str] = ()
    file_columns: Sequence[str] = ()
    is_label_column_required: bool = False  # whether a table must have one of `label_columns`
    default_label: str | None = None  # for a table with no label column
    ignored_columns: Sequence[str] = ()
    keeps_extra_cells: bool = False  # whether to set `Annotation.extra_cells`


@dataclass(kw_only=True)
class Columns:
    """Column indices of one table."""

    roles: dict[str, int]  # by the keys of `headings.ROLE_KEYS`
    times: dict[str, TimeColumn]  # empty if the table has clock times
    labels: LabelColumns
    directories: list[int]
    first_channel: int
    extra: dict[int, str]  # the heading of each column for `Annotation.extra_cells`


def resolve_columns(source: str, header: list[str], body: Iterable[Row], options: ColumnOptions) -> Columns:
    """Assign a role to each column, or raise ToolchainError if one is ambiguous.

    `source` names the table in errors. `body` is iterated several times; its rows are as wide as `header`.
    """
    profile = TableProfile(source, header, body, options.ignored_columns)
    keys = profile.keys
    indices = {role: find_column(keys, role_keys) for role, role_keys in headings.ROLE_KEYS.items()}
    indices["file"] = _find_file_column(profile, options.file_columns)
    times = headings.find_time_columns(keys)  # preferred to clock times, which are less exact
    unused_roles = ("clock start", "clock end") if times else ("file offset",)
    roles = {role: index for role, index in indices.items() if index is not None and role not in unused_roles}
    labels = resolve_label_columns(
        profile,
        roles.values(),
        requested_headings=options.label_columns,
        is_required=options.is_label_column_required,
        default_label=options.default_label,
    )
    if (score_index := _find_kaleidoscope_score_column(keys, labels.index)) is not None:
        roles.setdefault("score", score_index)
    _check_time_units(profile, times)
    for index in (*roles.values(), *labels.indices, *(column.index for column in times.values())):
        if keys.count(keys[index]) > 1 and keys[index]:
            raise ToolchainError(f"{source} has two columns named {header[index]!r}. Rename one.")
    extra = _list_extra_columns(profile, roles, labels) if options.keeps_extra_cells else []
    return Columns(
        roles=roles,
        times=times,
        labels=labels,
        directories=[keys.index(key) for key in headings.DIRECTORY_KEYS if key in keys],
        first_channel=_infer_first_channel(profile, roles),
        extra={index: header[index] for index in extra},
    )


def _find_file_column(profile: TableProfile, requested_headings: Sequence[str]) -> int | None:
    keys, sample = profile.keys, profile.sample
    if (
        index := find_column(keys, (*map(normalize_heading, requested_headings), *headings.ROLE_KEYS["file"]))
    ) is not None:
        return index
    # A column that is mostly empty, such as comments, does not name each row's recording.
    filled = [i for i, key in enumerate(keys) if key not in headings.IGNORED_KEYS and profile.is_mostly_filled(i)]
    by_value = [index for index in filled if index in profile.audio_columns]
    by_heading = [index for index in filled if headings.OTHER_FILE_KEY.fullmatch(keys[index])]
    candidates = [index for index in by_value if index in by_heading] or by_value or by_heading
    if len({tuple(PureWindowsPath(cells[index]).stem for cells in sample) for index in candidates}) > 1:
        raise ToolchainError(
            f"{profile.source}: the recordings could be named in {profile.format_headings(candidates)}. "
            "Rename the right column to file."
        )
    return max(candidates, key=lambda index: len(sample[0][index]), default=None)  # the full path


def _find_kaleidoscope_score_column(keys: Sequence[str], label_index: int | None) -> int | None:
    # TOP1DIST is a confidence in BirdNET's tables, which have no MANUAL ID, and a distance in Kaleidoscope's own.
    score_keys = {"autoid": ["matchratio"], "top1match": [] if "manualid" in keys else ["top1dist"]}
    return None if label_index is None else find_column(keys, score_keys.get(keys[label_index], []))


def _infer_first_channel(profile: TableProfile, roles: dict[str, int]) -> int:
    """Return the number of the first channel: 0 in Kaleidoscope's tables or if the column has a 0, and 1 otherwise."""
    if "channel" not in roles or "selection" in roles:
        return 1
    return 0 if "infile" in profile.keys or any(cells[roles["channel"]] == "0" for _, cells in profile.body) else 1


def _list_extra_columns(profile: TableProfile, roles: dict[str, int], labels: LabelColumns) -> list[int]:
    """Return the columns that have no role, and whose heading and values could identify a recording."""
    has_file = "file" in roles
    path_keys = () if has_file else ("dataset", *headings.DIRECTORY_KEYS)
    excluded = {*roles.values(), *labels.indices, *profile.audio_columns}

    def can_identify_recording(index: int) -> bool:
        key, heading, values = profile.keys[index], profile.header[index], profile.get_sample_values(index)
        if key in path_keys:
            return True
        if index in excluded or not key or key in headings.RESERVED_KEYS:
            return False
        if headings.is_site_heading(heading):
            return True
        is_row_number = (
            _ROW_NUMBER_KEY.fullmatch(key)
            and len(set(values)) == len(values)
            and (has_file or not {"0", "1"}.isdisjoint(values))
        )
        is_measurement = headings.is_attribute_heading(heading) or any(map(_FRACTION.fullmatch, values))
        return profile.is_mostly_filled(index) and not is_row_number and not is_measurement

    return list(filter(can_identify_recording, range(len(profile.keys))))


def _check_time_units(profile: TableProfile, times: dict[str, TimeColumn]) -> None:
    if any(not column.unit for column in times.values()) and any(c.unit_s not in (1, None) for c in times.values()):
        names = profile.format_headings([column.index for column in times.values()], "and")
        raise ToolchainError(f"{profile.source}: only one of {names} states a unit. Add it to the other heading.")
    if "start" not in times or times["start"].unit_s != 1:
        return
    seconds_index = times["start"].index
    for minutes_index in (c.index for c in headings.list_time_columns(profile.keys, "start") if c.unit_s == 60):
        # Whole minutes above 0, beside seconds below 60, are the two parts of one time.
        if any(
            re.fullmatch(r"0*[1-9]\d*", cells[minutes_index])
            and re.fullmatch(r"[0-5]?\d([.,]\d*)?", cells[seconds_index])
            for _, cells in profile.body
        ):
            names = profile.format_headings([minutes_index, seconds_index], "and")
            raise ToolchainError(f"{profile.source} splits a time between {names}. Use one column, as in 2:10.")
