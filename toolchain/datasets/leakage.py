"""Warnings for data whose groups cannot keep each source on one side of a holdout."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from toolchain.datasets.dataset import DataSplit
from toolchain.datasets.grouping import Group, GroupRule
from toolchain.datasets.source_names import ParsedPath, get_source_words
from toolchain.datasets.splits import MIN_GROUP_COUNT, find_single_group_classes

_CONSEQUENCE = "so the metrics may be inflated by leakage"
_INFERRED_RULES = (GroupRule.DIRECTORY, GroupRule.RECORDER, GroupRule.DAY, GroupRule.NAME_STEM, GroupRule.SOURCE_NUMBER)
_MAX_GROUPS_PER_IDENTIFIER = 4  # words with fewer values than that, such as habitats, are attributes and not sources
# rec12, or a number that is too long for a counter and too irregular for an offset
_RECORDING_NUMBER = re.compile(r"(?<![a-z])(?:rec|recording|file)[ _-]?\d+|(?<![\d.])[1-9]\d{3,}[1-9](?!\d)", re.I)
_LEADING_NUMBER = re.compile(r"\d+(?=[_-]\d)")
_SERIAL_NAME = re.compile(r"\d")


def describe_unidentified_sources(splits: Iterable[DataSplit], groups: Mapping[str, Group]) -> Iterator[str]:
    """Yield a warning if some paths name no source."""
    files = [file for split in splits for file in split.files]
    if unidentified := [file for file in files if groups[file.name].rule is GroupRule.UNIDENTIFIED]:
        classes = sorted({label for file in unidentified for label in file.labels or ["background"]})
        yield (
            f"The sources of {len(unidentified)} of {len(files)} files ({_format_list(classes)}) cannot be told apart "
            f"by their paths, such as {unidentified[0].name}. One source may be in both training and evaluation, "
            f"{_CONSEQUENCE}. Put each source in its own subdirectory, or pass --group."
        )


def describe_ambiguous_sources(
    files: Sequence[ParsedPath], groups: Mapping[str, Group], notes: list[str]
) -> Iterator[str]:
    """Yield a warning if another part of the paths, which could also name the sources, recurs across the groups.

    Recorders on one schedule produce equal names. Where the groups look like recorders, this is appended to `notes`
    instead: they have serial numbers, or are directories that contain equal file names.
    """
    for rule in _INFERRED_RULES:
        members = [
            file
            for file in files
            if groups[file.name].rule is rule and (file.class_directory or rule is not GroupRule.DIRECTORY)
        ]
        if not (pair := _find_related_files(members, groups, rule)):
            continue
        first, second = (groups[file.name].name for file in pair)
        is_recorder = rule in (GroupRule.DIRECTORY, GroupRule.RECORDER) and _SERIAL_NAME.search(first + second)
        if is_recorder or (rule is GroupRule.DIRECTORY and _has_equal_stems(members, groups)):
            notes.append(
                f"The groups {first} and {second} are taken as different sources, although {pair[0].name} and "
                f"{pair[1].name} have similar names. If they hold parts or copies of one recording, pass --group."
            )
        else:
            yield (
                f"The sources cannot be told apart reliably: {pair[0].name} and {pair[1].name} are in different groups "
                f"({first} and {second}), but share another part of their paths. One source may be in both training "
                f"and evaluation, {_CONSEQUENCE}. Pass --group to select the part that names the source."
            )


def _find_related_files(
    files: Sequence[ParsedPath], groups: Mapping[str, Group], rule: GroupRule
) -> tuple[ParsedPath, ParsedPath] | None:
    """Return two files in different groups that share a timestamp, or one of enough recurring identifiers."""
    examples: dict[str | tuple[str, str], dict[str, ParsedPath]] = defaultdict(dict)  # by identifier, then by group
    for file in files:
        for identifier in _list_identifiers(file, rule):
            examples[identifier].setdefault(groups[file.name].name, file)
    group_count = len({groups[file.name].name for file in files})
    shared = {key: list(by_group.values()) for key, by_group in examples.items() if len(by_group) > 1}
    is_shared_often = len(shared) >= max(2, group_count / _MAX_GROUPS_PER_IDENTIFIER)
    return next(((each[0], each[1]) for key, each in shared.items() if is_shared_often or isinstance(key, tuple)), None)


def _list_identifiers(file: ParsedPath, rule: GroupRule) -> Iterator[str | tuple[str, str]]:
    """Yield the parts of a path that could name its source. A timestamp is a tuple of its day and time."""
    texts = (file.stem,) if rule is GroupRule.DIRECTORY else (file.stem, *file.directories)
    for text in texts:
        words = get_source_words(text, file.class_words).split("_")
        yield from (word for word in words if word[:2].isalpha() and len(word) > 2 and word != file.recorder)
    if file.timestamp:
        yield file.timestamp.day, file.timestamp.time
    else:
        yield from _RECORDING_NUMBER.findall(file.stem)
        if rule is GroupRule.DIRECTORY and (match := _LEADING_NUMBER.match(file.stem)):
            yield match[0]


def _has_equal_stems(files: Sequence[ParsedPath], groups: Mapping[str, Group]) -> bool:
    """Return whether one class has equal stems in several groups, which sorting clips into categories cannot cause."""
    first_groups: dict[tuple[str, str], Group] = {}
    return any(first_groups.setdefault((f.class_directory, f.stem), groups[f.name]) != groups[f.name] for f in files)


def describe_divided_sources(train: DataSplit, *, has_validation: bool) -> Iterator[str]:
    """Yield warnings if a holdout from `train` must divide a source. With `has_validation`, only thresholds use it."""
    consequence = "so the thresholds are not tested on a new source" if has_validation else _CONSEQUENCE
    if labels := [label or "background" for label in find_single_group_classes(train.clips)]:
        yield (
            f"All clips of {_format_list(labels)} come from one source. Training holds out part of that source, "
            f"{consequence}. Add recordings from other sources, or pass --group if the paths tell them apart."
        )
    if 0 < (group_count := len({recording.group for recording in train.recordings})) < MIN_GROUP_COUNT:
        yield (
            f"The annotated recordings have only {group_count} source(s). Training on them may hold out time segments "
            f"instead of whole sources, {consequence}."
        )


def _format_list(names: list[str], max_count: int = 5) -> str:
    return ", ".join(names[:max_count]) + (f" and {len(names) - max_count} more" if len(names) > max_count else "")
