"""Assigns each file to a group, the files that share a source. docs/data.md states the rules."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from enum import StrEnum
from itertools import pairwise
from typing import NamedTuple

from toolchain.datasets.generic_words import SEGMENT_WORDS
from toolchain.datasets.source_names import ParsedPath, get_source_words
from toolchain.datasets.splits import MIN_GROUP_COUNT
from toolchain.errors import ToolchainError

_RUN_LENGTH = 10  # neighboring numbers that are assumed to share a source
_MIN_SOURCE_COUNT = 3  # of recorders or directories; with fewer, clips are grouped by day
_MAX_COUNTER = 9999
_MIN_ID = 1000
_MIN_ID_SPACING = 100  # mean gap at which numbers are catalog ids and not a sequence
_SEGMENT_WORD = rf"(?<![^\W\d_])(?:{'|'.join(sorted(SEGMENT_WORDS))})[ _-]?"
_SEGMENT_PREFIX = re.compile(rf"{_SEGMENT_WORD}$", re.I)
_OFFSET = r"\d+(?:\.\d+s?|m?s)"
_LEADING_INDEX = re.compile(
    rf"(?:(?P<counter>\d{{1,4}}|00\d+)|{_SEGMENT_WORD}\d+|{_OFFSET}(?:[ _-]{_OFFSET})?)"
    r"[ _.-]+(?P<rest>[^\W\d_]{2}.*)",
    re.I,
)
_TAKE_SUFFIX = re.compile(r"[ _-]+(?:a?[^\W\d_]|copy)$", re.I)  # `split` appends aa, ab, ...


class GroupRule(StrEnum):
    PATTERN = "pattern"
    RECORDING_ID = "recording_id"
    DIRECTORY = "directory"
    RECORDER = "recorder"
    DAY = "day"
    NAME_STEM = "name_stem"
    SOURCE_NUMBER = "source_number"
    UNIDENTIFIED = "unidentified"


class Group(NamedTuple):
    name: str
    rule: GroupRule


class _Number(NamedTuple):
    prefix: str  # the text before the digits
    value: int


def group_by_pattern(names: Sequence[str], pattern: str) -> dict[str, Group]:
    """Group by the pattern's capture groups, or else its whole match. A name with no match is its own group."""
    try:
        matches = list(map(re.compile(pattern).search, names))
    except re.error as error:
        raise ToolchainError(f"--group {pattern!r} is not a regular expression: {error}.") from error
    if not any(matches):
        raise ToolchainError(f"--group {pattern!r} matches no file. Names look like {names[0]!r}.")
    return {
        name: Group(" ".join(match.groups("") or [match[0]]), GroupRule.PATTERN)
        if match
        else Group(name, GroupRule.UNIDENTIFIED)
        for name, match in zip(names, matches, strict=True)
    }


def group_by_source(files: Sequence[ParsedPath]) -> dict[str, Group]:
    """Apply the default rules, and return the group of each relative path."""
    groups = {file.name: Group(file.catalog_id, GroupRule.RECORDING_ID) for file in files if file.catalog_id}
    files = [file for file in files if file.name not in groups]
    groups |= _group_by_recorder_or_day([file for file in files if file.day])
    groups |= _group_by_hash([file for file in files if file.hash_id])
    groups |= _group_by_stem_or_number([file for file in files if file.name not in groups])
    for directories in (_get_clip_directories(files), _get_recording_directories(files)):
        if not _has_sources_across_directories(directories, groups):
            groups |= {name: Group(directory, GroupRule.DIRECTORY) for name, directory in directories.items()}
    return groups


def _group_by_recorder_or_day(files: Sequence[ParsedPath]) -> dict[str, Group]:
    """Group by recorder if there are enough and one of them spans several days, or else by day."""
    recorder_days = {(file.recorder, file.day) for file in files if file.recorder}
    recorder_count, day_count = len({name for name, _ in recorder_days}), len({day for _, day in recorder_days})
    min_count = _MIN_SOURCE_COUNT if any(file.class_directory for file in files) else MIN_GROUP_COUNT
    if day_count < min_count:
        is_by_recorder = recorder_count >= min_count or recorder_count > day_count == 1
    else:
        is_by_recorder = min_count <= recorder_count < len(recorder_days)
    return {
        file.name: Group(file.recorder, GroupRule.RECORDER)
        if is_by_recorder and file.recorder
        else Group(str(file.day), GroupRule.DAY)
        for file in files
    }


def _group_by_hash(files: Sequence[ParsedPath]) -> dict[str, Group]:
    """A hash that recurs names a recording. Hashes that are all distinct name only the clips."""
    has_repeats = 2 * len({file.hash_id for file in files}) <= len(files)
    rule = GroupRule.RECORDING_ID if has_repeats else GroupRule.UNIDENTIFIED
    return {file.name: Group(str(file.hash_id), rule) for file in files}


def _get_clip_directories(files: Sequence[ParsedPath]) -> dict[str, str]:
    """Return each clip's directory at the first depth that varies within its class, or one that another class uses."""
    clips = [file for file in files if file.class_directory and file.directories]
    classes: dict[str, list[ParsedPath]] = defaultdict(list)
    for file in clips:
        classes[file.class_directory].append(file)
    sources: set[str] = set()
    for members in classes.values():
        paths = {file.directories for file in members}
        day_count = len({file.day for file in members})
        for depth in range(max(map(len, paths))):
            names = {path[depth] for path in paths if depth < len(path)}
            if len(names) >= (_MIN_SOURCE_COUNT if day_count >= _MIN_SOURCE_COUNT else 2):
                sources |= names
                break
    directories = {file.name: next(filter(sources.__contains__, file.directories), None) for file in clips}
    return {name: directory for name, directory in directories.items() if directory}


def _get_recording_directories(files: Sequence[ParsedPath]) -> dict[str, str]:
    """Return each annotated recording's site, if there are enough. A site has one name in all splits."""
    recordings = [file for file in files if not file.class_directory and file.directories]
    sites = {file.directories: file.parent for file in reversed(recordings)}
    if len(sites) < MIN_GROUP_COUNT:
        return {}
    return {file.name: sites[file.directories] for file in recordings}


def _has_sources_across_directories(directories: Mapping[str, str], groups: Mapping[str, Group]) -> bool:
    """Return whether file names give sources that the directories would divide, as call types do."""
    rules = (GroupRule.RECORDER, GroupRule.NAME_STEM, GroupRule.RECORDING_ID)
    pairs = {(groups[name].name, directory) for name, directory in directories.items() if groups[name].rule in rules}
    source_count = len({source for source, _ in pairs})
    return source_count >= _MIN_SOURCE_COUNT and len(pairs) >= 1.5 * source_count


def _group_by_stem_or_number(files: Sequence[ParsedPath]) -> dict[str, Group]:
    stems = _move_leading_indices([file.stem for file in files])
    numbers = dict(_find_varying_numbers({index: re.split(r"(\d+)", stem) for index, stem in enumerate(stems)}))
    recurring_prefixes = _find_recurring_prefixes(files, numbers)
    words = [
        get_source_words(numbers[index].prefix if index in numbers else _TAKE_SUFFIX.sub("", stem), file.class_words)
        for index, (file, stem) in enumerate(zip(files, stems, strict=True))
    ]
    numbered_words = {words[index] for index, number in numbers.items() if number.prefix in recurring_prefixes}
    source_words = _select_source_stems(files, words, numbered_words)
    class_counts = Counter(zip((file.class_directory for file in files), words, strict=True))
    recurring_words = {word for (_, word), count in class_counts.items() if count > 1}

    groups = {}
    series: dict[tuple[str | None, str], dict[int, _Number]] = defaultdict(dict)
    for index, file in enumerate(files):
        if words[index] in source_words:
            is_identified = words[index] in recurring_words or index in numbers or not file.class_directory
            groups[file.name] = Group(words[index], GroupRule.NAME_STEM if is_identified else GroupRule.UNIDENTIFIED)
        elif number := numbers.get(index):
            # A prefixed name that appears in two classes is one recording. A bare counter belongs to its directory.
            is_shared = bool(file.class_directory) and (bool(number.prefix) or number.value > _MAX_COUNTER)
            scope = file.split_directory if is_shared else file.parent
            key = (None, words[index]) if number.prefix in recurring_prefixes else (scope, number.prefix)
            series[key][index] = number
        elif file.class_directory:
            name = f"{file.split_directory}/{stems[index]}".lstrip("/") if len(stems[index]) > 1 else file.name
            groups[file.name] = Group(name, GroupRule.UNIDENTIFIED)
        else:
            groups[file.name] = Group(file.name, GroupRule.NAME_STEM)
    for (series_scope, _), members in series.items():
        groups |= _group_series({files[index]: number for index, number in members.items()}, series_scope)
    return groups


def _find_recurring_prefixes(files: Sequence[ParsedPath], numbers: Mapping[int, _Number]) -> set[str]:
    """Return the prefixes whose numbers mostly recur within a directory. Those name sources; others are counters."""
    balance: Counter[str] = Counter()
    locations = [(file.split_directory, file.class_directory, file.directories) for file in files]
    for (_, number), count in Counter((locations[index], number) for index, number in numbers.items()).items():
        balance[number.prefix] += count if count > 1 else -1
    return set(+balance)


def _group_series(numbers: Mapping[ParsedPath, _Number], scope: str | None) -> dict[str, Group]:
    """Group one series of numbered files. `scope` is the directory of a counter, or None if the numbers recur."""
    prefix = min(number.prefix for number in numbers.values())
    values = sorted({number.value for number in numbers.values()})
    is_offset = values[-1] > 0 and all(value % 100 == 0 for value in values)  # milliseconds, samples or a time of day
    is_sparse = values[0] >= _MIN_ID and values[-1] - values[0] > _MIN_ID_SPACING * len(values)
    # Catalog ids can be consecutive, but are far larger than their count.
    is_catalog = values[len(values) // 2] > max(_MAX_COUNTER, _RUN_LENGTH * len(values)) and not is_offset
    if not is_offset and (is_sparse or (is_catalog and scope is None)):
        return {file.name: Group(f"{prefix}{number.value}", GroupRule.RECORDING_ID) for file, number in numbers.items()}
    is_identified = scope is None and not is_offset and not _SEGMENT_PREFIX.search(prefix)
    rule = GroupRule.SOURCE_NUMBER if is_identified else GroupRule.UNIDENTIFIED
    if scope is not None:
        parents = {file.parent for file in numbers}
        prefix = f"{parents.pop() if len(parents) == 1 else scope}/{prefix}".lstrip("/")
    runs = ([value] for value in values) if is_catalog else _split_runs(values)
    groups = {value: Group(prefix + _format_run(run), rule) for run in runs for value in run}
    return {file.name: groups[number.value] for file, number in numbers.items()}


def _move_leading_indices(stems: Sequence[str]) -> list[str]:
    """Move a leading index to the end of `seg3_oak`, `0.0_3.0_oak` or `03-oak`, so that it is not taken as the source.

    A bare counter moves only if the text after it recurs. `061_forest_A` keeps its source number.
    """
    matches = [_LEADING_INDEX.fullmatch(stem) for stem in stems]
    matches = [m if m and (get_source_words(m["rest"]) or re.search(r"\d", m["rest"])) else None for m in matches]
    counts = Counter(m["rest"] for m in matches if m and m["counter"] and not _TAKE_SUFFIX.search(m["rest"]))
    recurring = counts.keys() if _MIN_SOURCE_COUNT <= len(counts) <= counts.total() / 2 else set[str]()
    return [
        f"{match['rest']}_{stem[: match.start('rest') - 1]}"
        if match and (not match["counter"] or match["rest"] in recurring)
        else stem
        for stem, match in zip(stems, matches, strict=True)
    ]


def _select_source_stems(files: Sequence[ParsedPath], words: Sequence[str], numbered_words: set[str]) -> set[str]:
    """Return the stems that vary within a class. Two suffice, unless source numbers follow them."""
    classes: dict[str, set[str]] = defaultdict(set)
    for file, word in zip(files, words, strict=True):
        if len(word) > 1:
            classes[file.class_directory].add(word)
    sources: set[str] = set()
    for class_directory, stems in classes.items():
        min_clip_count = 2 if stems.isdisjoint(numbered_words) else _MIN_SOURCE_COUNT
        if len(stems) >= (min_clip_count if class_directory else MIN_GROUP_COUNT):
            sources |= stems
    return sources


def _find_varying_numbers(names: dict[int, list[str]], offset: int = 1) -> Iterator[tuple[int, _Number]]:
    """Yield each index with the first number that varies among names with equal prefixes.

    Each name is split into alternating text and digits.
    """
    by_prefix: dict[str, dict[int, list[str]]] = defaultdict(dict)
    for index, parts in names.items():
        if len(parts) > offset:
            by_prefix["".join(parts[:offset])][index] = parts
    for prefix, members in by_prefix.items():
        is_constant = len({parts[offset] for parts in members.values()}) == 1
        if is_constant and all(len(parts) > offset + 2 for parts in members.values()):
            yield from _find_varying_numbers(members, offset + 2)
        else:
            yield from ((index, _Number(prefix, int(parts[offset]))) for index, parts in members.items())


def _split_runs(numbers: list[int]) -> Iterator[list[int]]:
    """Split sorted numbers at wide gaps, then into equal runs of about _RUN_LENGTH; shorter ones in a short series."""
    length = max(1, min(_RUN_LENGTH, len(numbers) // MIN_GROUP_COUNT))
    gaps = [index for index in range(1, len(numbers)) if numbers[index] - numbers[index - 1] > length]
    for start, end in pairwise([0, *gaps, len(numbers)]):
        span = numbers[end - 1] - numbers[start] + 1
        run_count, runs = max(1, round(span / length)), defaultdict(list)
        for number in numbers[start:end]:
            runs[(number - numbers[start]) * run_count // span].append(number)
        yield from runs.values()


def _format_run(run: list[int]) -> str:
    return f"{run[0]}..{run[-1]}" if len(run) > 1 else str(run[0])
