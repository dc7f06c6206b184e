"""Pairs the recording names of two tables, which may differ in path length, letter case and audio suffix."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection
from pathlib import PureWindowsPath

from toolchain.errors import ToolchainError, escape_surrogates
from toolchain.file_types import AUDIO_SUFFIXES

type RecordingName = tuple[str, ...]  # a recording's directories and stem; empty if the table names no file


def parse_name(file: str) -> RecordingName:
    """Split the path `file` into case-folded parts, without an audio suffix."""
    path = PureWindowsPath(unicodedata.normalize("NFC", escape_surrogates(file)).casefold())  # accepts either slash
    return (path.with_suffix("") if path.suffix in AUDIO_SUFFIXES else path).parts


def format_name(name: RecordingName) -> str:
    """Return a recording's name as text for a message."""
    return PureWindowsPath(*name).as_posix()


def pair_names(
    reference: Collection[RecordingName], predicted: Collection[RecordingName]
) -> dict[RecordingName, RecordingName]:
    """Return the reference name of each predicted name that has one. One path may be a suffix of the other."""
    by_stem = _group_by_stem(reference)
    pairs: dict[RecordingName, RecordingName] = {}
    predicted_by_reference: dict[RecordingName, RecordingName] = {}
    for name in sorted(predicted):
        if name in reference:
            matches = [name]
        else:
            candidates = [*by_stem[name[-1:]], *by_stem[()]] if name else reference
            matches = [other for other in candidates if other not in predicted and not all(_get_roots(name, other))]
        if len(matches) > 1:
            raise _create_ambiguity_error(name, *sorted(matches)[:2])
        if matches:
            if (first := predicted_by_reference.setdefault(matches[0], name)) != name:
                raise _create_ambiguity_error(matches[0], first, name)
            pairs[name] = matches[0]
    return pairs


def pair_moved_names(
    reference: Collection[RecordingName], predicted: Collection[RecordingName]
) -> dict[RecordingName, RecordingName]:
    """Pair paths that differ only in their root directory, as after a copy to another computer.

    One path of each pair is absolute. The roots chosen are those under which the most path components agree.
    """
    by_stem = _group_by_stem(reference)
    pairs = [
        (name, other, _get_roots(name, other))
        for name in predicted
        for other in by_stem[name[-1:]]
        if name and (_is_absolute(name) or _is_absolute(other))
    ]

    ranks = Counter[tuple[RecordingName, RecordingName]]()
    for name, _, roots in pairs:
        ranks[roots] += len(name) - len(roots[0])
    if not (top_ranks := ranks.most_common(2)):
        return {}
    if len(top_ranks) == 2 and top_ranks[0][1] == top_ranks[1][1]:
        raise ToolchainError(
            "The two tables have no path in common, and their directories can be paired in several ways, such as "
            + " or ".join(f"{format_name(first)} with {format_name(second)}" for (first, second), _ in top_ranks)
            + ". Give both tables the same paths."
        )
    return {name: other for name, other, roots in pairs if roots == top_ranks[0][0]}


def _is_absolute(name: RecordingName) -> bool:
    return name[0].endswith("\\")


def _group_by_stem(names: Collection[RecordingName]) -> dict[RecordingName, list[RecordingName]]:
    by_stem = defaultdict(list)
    for name in names:
        by_stem[name[-1:]].append(name)
    return by_stem


def _get_roots(first: RecordingName, second: RecordingName) -> tuple[RecordingName, RecordingName]:
    """Return both names without their common suffix."""
    while first and second and first[-1] == second[-1]:
        first, second = first[:-1], second[:-1]
    return first, second


def _create_ambiguity_error(name: RecordingName, *candidates: RecordingName) -> ToolchainError:
    return ToolchainError(
        f"{format_name(name) if name else 'A table that names no file'} could mean "
        f"{' or '.join(map(format_name, candidates))} in the other table. Give both tables a column named file, with "
        "the same paths, or name such a column with --file-column."
    )
