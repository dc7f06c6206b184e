"""Finds the columns that give each row's label, and those that mark a row as an absence."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from toolchain.annotations import headings
from toolchain.annotations.cell_values import Presence, normalize_value, parse_presence
from toolchain.annotations.formats.delimited import has_digit
from toolchain.annotations.headings import find_column, normalize_heading
from toolchain.annotations.table_profile import TableProfile
from toolchain.errors import ToolchainError

_LETTER = re.compile(r"[^\W\d]")
_LABEL_KEYS = ("label", *headings.LABEL_KEYS)
_UNNAMED_CLASS_KEYS = ("", *_LABEL_KEYS, *headings.PRESENCE_KEYS)
_UNNAMED_CLASS = "POS"  # the label of a Boolean column whose heading names no class

type PresenceByCell = dict[str, Presence]


class LabelColumnError(ToolchainError):
    """The table has no label column, or several candidates."""


@dataclass(kw_only=True)
class LabelColumns:
    """Labels come from the column `index`, or else from `one_hot`, or else they are all `default_label`."""

    index: int | None = None
    is_guessed: bool = False  # whether `index` was chosen only because it is the one text column
    synonyms: list[int] = field(default_factory=list)  # other names of the label's species
    one_hot: dict[int, str] = field(default_factory=dict)  # the label of each Boolean class column
    default_label: str = ""
    flags: list[int] = field(default_factory=list)  # columns that say whether the row's label is present
    presence: dict[int, PresenceByCell] = field(default_factory=dict)  # for `one_hot` and `flags`

    @property
    def indices(self) -> set[int]:
        return {*self.synonyms, *self.presence, *([] if self.index is None else [self.index])}


def resolve_label_columns(
    profile: TableProfile,
    used_indices: Collection[int],
    *,
    requested_headings: Sequence[str],
    is_required: bool,
    default_label: str | None,
) -> LabelColumns:
    """Choose among the columns outside `used_indices`. The first of `requested_headings` takes precedence.

    Raises LabelColumnError if there is no single choice, and ToolchainError if absences cannot be told from calls.
    """
    requested = find_column(profile.keys, map(normalize_heading, requested_headings))
    if requested is None and requested_headings and is_required:
        present = ", ".join(filter(None, profile.header))
        raise LabelColumnError(f"{profile.source} has no column {requested_headings[0]!r}. It has: {present}.")
    return _LabelResolver(profile, used_indices, requested).resolve_columns(default_label)


class _LabelResolver:
    def __init__(self, profile: TableProfile, used_indices: Collection[int], requested: int | None) -> None:
        self._profile, self._keys, self._requested = profile, profile.keys, requested
        excluded = {*used_indices, *profile.audio_columns}
        self._unused = [
            index for index, key in enumerate(self._keys) if key not in headings.RESERVED_KEYS and index not in excluded
        ]

    def resolve_columns(self, default_label: str | None) -> LabelColumns:
        profile, keys, columns = self._profile, self._keys, LabelColumns()
        known = self._list_known_columns()
        indices = known or self._guess_columns()
        if not indices:
            columns.default_label = self._check_default_label(default_label)
        elif all(map(self._is_boolean, indices)):
            if any(keys[i] in _UNNAMED_CLASS_KEYS and self._has_value(i, Presence.PRESENT) for i in indices):
                columns.default_label = default_label or ""
            columns.one_hot = {
                i: (default_label or _UNNAMED_CLASS) if keys[i] in _UNNAMED_CLASS_KEYS else profile.header[i]
                for i in indices
            }
        elif len(indices) == 1:
            columns.index, columns.is_guessed = indices[0], not known
            self._check_class_names(indices[0])
        elif all(keys[index] in headings.SPECIES_NAME_KEYS for index in indices):
            columns.index, *columns.synonyms = sorted(indices, key=lambda i: headings.SPECIES_NAME_KEYS.index(keys[i]))
        else:
            raise LabelColumnError(
                f"{profile.source}: the labels could be in {profile.format_headings(indices)}. "
                "Choose one with --label-column."
            )
        columns.flags = [index for index in self._unused if index not in indices and self._is_flag(index)]
        columns.presence = {index: self._map_presence(index) for index in (*columns.one_hot, *columns.flags)}
        return columns

    def _get_values(self, index: int) -> set[str]:
        return self._profile.collect_values([index])[index]

    def _list_known_columns(self) -> list[int]:
        """Return the requested column, or else the filled columns with a standard label heading."""
        profile, label_index = self._profile, find_column(self._keys, ["label"])
        index = label_index if self._requested is None else self._requested
        if index in profile.audio_columns:
            raise ToolchainError(
                f"{profile.source}: the column {profile.header[index]!r} holds file names, not labels."
            )
        if self._requested is not None:
            return [self._requested]
        others = [other for other in self._unused if self._keys[other] in headings.LABEL_KEYS]
        if index is not None and not (others and self._has_only_boolean_values(index)):
            return [index]
        # Beside a column of species, a Boolean `label` is a flag.
        return [i for i, values in profile.collect_values(others).items() if values] or (
            [] if index is None else [index]
        )

    def _guess_columns(self) -> list[int]:
        """Return the candidates in a table with no standard label heading: Boolean class columns, or text columns."""
        header, keys = self._profile.header, self._keys
        values = self._profile.collect_values([i for i in self._unused if not headings.is_site_heading(header[i])])
        boolean = [index for index in values if self._is_boolean(index)]
        text = [index for index in values if index not in boolean and any(map(_LETTER.search, values[index]))]
        for index in text:
            if not headings.is_attribute_heading(header[index]):
                self._check_class_names(index)
        if dcase := [i for i in boolean if {"pos", "neg", "unk"} >= set(map(normalize_value, values[i]))]:
            return dcase
        boolean = [i for i in boolean if keys[i] and not headings.is_attribute_heading(header[i])]
        one_hot = [i for i in boolean if keys[i] not in headings.PRESENCE_KEYS and not self._uses_present_and_absent(i)]
        if not text:
            return one_hot or boolean
        if not any(self._has_value(index, Presence.ABSENT) for index in one_hot):
            return text
        return [*(index for index in text if not headings.is_attribute_heading(header[index])), *one_hot]

    def _has_only_boolean_values(self, index: int) -> bool:
        if not all(map(parse_presence, set(self._profile.get_sample_values(index)))):
            return False
        values = self._get_values(index)
        return all(map(parse_presence, values)) and any(parse_presence(v) != Presence.UNKNOWN for v in values)

    def _has_value(self, index: int, presence: Presence) -> bool:
        return presence in map(parse_presence, self._get_values(index))

    def _uses_present_and_absent(self, index: int) -> bool:
        return self._has_only_boolean_values(index) and "absent" in map(normalize_value, self._get_values(index))

    def _is_boolean(self, index: int) -> bool:
        """Return whether the column gives presence, and not class names."""
        if not self._has_only_boolean_values(index):
            return False
        if self._keys[index] not in _LABEL_KEYS:
            return True
        # Under a label heading, 0, no and n may be class names.
        return any(len(value) > 2 and value != "yes" for value in self._list_boolean_words(index))

    def _list_boolean_words(self, index: int) -> set[str]:
        values = map(normalize_value, self._get_values(index))
        return {value for value in values if parse_presence(value) in (Presence.PRESENT, Presence.ABSENT)}

    def _check_class_names(self, index: int) -> None:
        """Reject a label column whose values may give presence."""
        profile = self._profile
        if not any(map(parse_presence, set(profile.get_sample_values(index)))):
            return
        words, heading = self._list_boolean_words(index), profile.header[index]
        others = sorted(value for value in self._get_values(index) if not parse_presence(value))
        if self._keys[index] in _LABEL_KEYS:
            if not others and words & {"0", "no"} and index != self._requested:
                raise ToolchainError(
                    f"{profile.source}: {min(words & {'0', 'no'})!r} in the column {heading!r} could be a class name "
                    f"or an absence. For a class name, pass --label-column {heading}. For an absence, rename the "
                    "column after the class."
                )
        elif words & {"pos", "true"} or words >= {"yes", "no"} or (words >= {"0", "1"} and index != self._requested):
            raise ToolchainError(
                f"{profile.source}: the column {heading!r} has {others[0]!r} among {', '.join(sorted(words)).upper()}. "
                "Correct that value, or rename the column to label if it holds class names."
            )

    def _check_default_label(self, default_label: str | None) -> str:
        source = self._profile.source
        if default_label is None:
            raise LabelColumnError(
                f"{source} has no column of labels. Add one named label, or name it with --label-column."
            )
        if (index := find_column(self._keys, [normalize_heading(default_label)])) is not None and index in self._unused:
            raise ToolchainError(
                f"{source}: the column {self._profile.header[index]!r} is named after a class, but its values are not "
                "all 0 or 1. If they are scores, apply a threshold first."
            )
        return default_label

    def _is_flag(self, index: int) -> bool:
        """Return whether the column says, for the row's label, if it is present."""
        profile, key = self._profile, self._keys[index]
        if key in headings.COUNT_KEYS:
            return True
        if key in ("present", "presence"):
            return bool(self._get_values(index))
        if key in headings.REVIEW_KEYS and self._has_value(index, Presence.ABSENT):
            raise ToolchainError(
                f"{profile.source}: the rows that the column {profile.header[index]!r} marks as false may not be "
                "calls. To leave them out, rename the column to present. To keep them, delete the column."
            )
        if key in headings.PRESENCE_KEYS or key == "label":
            # Other numbers make 0 an identifier or a score.
            others = [value for value in self._get_values(index) if not parse_presence(value)]
            return bool(self._list_boolean_words(index)) and not any(map(has_digit, others))
        return self._uses_present_and_absent(index)

    def _map_presence(self, index: int) -> PresenceByCell:
        """Parse each distinct cell once. A cell that is not in the result means present."""
        presence = {cell: value for cell in ("", *self._get_values(index)) if (value := parse_presence(cell))}
        if self._keys[index] in headings.COUNT_KEYS:  # a call that was not counted is still a call
            return {cell: value for cell, value in presence.items() if value == Presence.ABSENT}
        return presence
