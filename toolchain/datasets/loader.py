"""Reads a data directory's layout: splits, class directories and annotated recordings."""

import os
import re
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import replace
from itertools import combinations
from pathlib import Path

from toolchain.audio.discovery import list_audio_files
from toolchain.datasets.annotation_index import AnnotationIndex, build_annotation_index
from toolchain.datasets.class_names import (
    ClassLabels,
    is_background_name,
    parse_class_directories,
    select_background_labels,
    split_labels,
)
from toolchain.datasets.dataset import AnnotatedRecording, Clip, Dataset, DataSplit
from toolchain.datasets.grouping import group_by_pattern, group_by_source
from toolchain.datasets.leakage import (
    describe_ambiguous_sources,
    describe_divided_sources,
    describe_unidentified_sources,
)
from toolchain.datasets.source_names import parse_paths
from toolchain.errors import ToolchainError, escape_surrogates

_SPLIT_PATTERNS = {"train": "train(ing)?", "validation": "val(id(ation)?)?|dev", "test": "test(ing)?|eval(uation)?"}


def parse_split_name(name: str) -> str | None:
    """Return the split that a directory name denotes: train, validation, test or None."""
    return next(
        (
            split
            for split, words in _SPLIT_PATTERNS.items()
            if re.fullmatch(f"({words})([ _-]?(set|data))?", name, re.I)
        ),
        None,
    )


def find_enclosing_split(directory: Path) -> tuple[Path, str] | None:
    """Return (parent, split) for a validation or test directory that has a training directory beside it."""
    directory = Path(os.path.abspath(directory))  # noqa: PTH100 (resolve would follow a link away from its siblings)
    if (split := parse_split_name(directory.name)) not in ("validation", "test"):
        return None
    has_training = any(parse_split_name(path.name) == "train" and path.is_dir() for path in directory.parent.iterdir())
    return (directory.parent, split) if has_training else None


def load_dataset(
    directory: Path,
    *,
    background: str | None = None,
    group: str | None = None,
    label_column: str | None = None,
    encoding: str | None = None,
    channel: int | None = None,
    needs_labels: bool = True,
    needs_holdout: bool = True,
    spellings: Collection[str] | None = None,
) -> Dataset:
    """List a data directory without reading audio. The first five keywords are the command-line options.

    A label that differs from one of `spellings` only in case is spelled that way. `needs_holdout` adds warnings
    for training data that has too few sources to hold one out. Without `needs_labels`, a clip may have no class.
    Raises ToolchainError for an invalid layout or table.
    """
    if not directory.is_dir():
        raise ToolchainError(f"{directory} is not a directory.")
    files = list_audio_files(directory)
    if not files:
        raise ToolchainError(f"{directory} holds no recordings.")
    names = {path: escape_surrogates("/".join(path.parts[len(directory.parts) :])) for path in files}
    explicit_background = split_labels(background) if background else frozenset()
    directories = {part for name in names.values() for part in name.split("/")[:-1]}
    backgrounds = {name for name in directories if is_background_name(name) or name in explicit_background}
    tables = build_annotation_index(
        directory, files, label_column=label_column, encoding=encoding, backgrounds=backgrounds
    )
    splits = _find_split_directories(directory, names.values())
    if splits and (outside_names := {name.partition("/")[0] for name in names.values()} - splits.keys()):
        tables.notes.append(f"Left out the paths that are in no split directory: {', '.join(sorted(outside_names))}.")
        names = {path: name for path, name in names.items() if name.partition("/")[0] in splits}
    class_directories = {path: _get_class_directory(name, is_split=bool(splits)) for path, name in names.items()}
    _restore_class_directories(tables, class_directories, backgrounds)
    coverage_notes = _describe_coverage(tables, names)
    names = {
        path: name for path, name in names.items() if path not in tables.unannotated and path not in tables.excluded
    }
    if not names:
        raise ToolchainError("\n".join([f"No recording in {directory} can be used.", *tables.notes, *coverage_notes]))

    clip_directories = {path: class_directories[path] for path in names if path not in tables.annotations}
    if needs_labels and (unlabeled_paths := [path for path, name in clip_directories.items() if not name]):
        advice = f"{unlabeled_paths[0]} has no label. Put it in a class directory, or beside an annotation table."
        raise ToolchainError("\n".join([advice, *tables.notes]))
    classes = {"": ClassLabels(), **parse_class_directories(set(clip_directories.values()) - {""}, tables.notes)}
    _unify_label_case(classes, Counter(clip_directories.values()), tables, [*(spellings or ()), *explicit_background])
    all_labels = frozenset().union(
        *(labels.present for labels in classes.values()),
        *(tables.covered_labels[p] for p in names.keys() - clip_directories),
    )
    if needs_labels and not all_labels:
        raise ToolchainError("\n".join([f"The tables in {directory} name no label.", *tables.notes]))
    background_labels = select_background_labels(all_labels, background, tables.notes)
    call_labels = (all_labels | frozenset(spellings or ())) - background_labels

    if group:
        groups, leak_warnings = group_by_pattern(list(names.values()), group), []
    else:
        recording_names = [name for path, name in names.items() if path not in clip_directories]
        paths = parse_paths([names[path] for path in clip_directories], recording_names, is_split=bool(splits))
        groups = group_by_source(paths)
        leak_warnings = list(describe_ambiguous_sources(paths, groups, tables.notes))
    clips: dict[str, list[Clip]] = {split: [] for split in _SPLIT_PATTERNS}
    recordings: dict[str, list[AnnotatedRecording]] = {split: [] for split in _SPLIT_PATTERNS}
    for path, name in names.items():
        split, group_name = splits[name.partition("/")[0]] if splits else "train", groups[name].name
        if path in clip_directories:
            labels = classes[clip_directories[path]]
            unknown_labels = call_labels - labels.absent if labels.absent and not labels.present else frozenset()
            clips[split].append(
                Clip(
                    path=path,
                    name=name,
                    labels=labels.present - background_labels,
                    unknown_labels=unknown_labels,
                    group=group_name,
                )
            )
        else:
            rows = sorted(tables.annotations[path], key=lambda row: row.start_s)
            recording = AnnotatedRecording(
                path=path,
                name=name,
                annotations=tuple(row for row in rows if row.label and row.label not in background_labels),
                unlabeled_annotations=tuple(row for row in rows if not row.label),
                covered_labels=frozenset(tables.covered_labels[path] - background_labels),
                group=group_name,
            )
            recordings[split].append(recording)
    data = {split: DataSplit(tuple(clips[split]), tuple(recordings[split])) for split in _SPLIT_PATTERNS}
    leak_warnings += describe_unidentified_sources(data.values(), groups)
    if needs_holdout:
        leak_warnings += describe_divided_sources(data["train"], has_validation=bool(data["validation"]))
    return Dataset(
        directory=directory,
        labels=tuple(sorted(all_labels - background_labels)),
        background="+".join(sorted(background_labels)) or None,
        is_split=bool(splits),
        train=data["train"],
        validation=data["validation"],
        test=data["test"],
        notes=tuple(map(escape_surrogates, [*tables.notes, *coverage_notes])),
        leak_warnings=tuple(leak_warnings),
        group_rules={name: group.rule for name, group in groups.items()},
        channel=channel,
    )


def _get_class_directory(name: str, *, is_split: bool) -> str:
    return next(iter(name.split("/")[1 if is_split else 0 : -1]), "")


def _restore_class_directories(
    tables: AnnotationIndex, class_directories: Mapping[Path, str], backgrounds: set[str]
) -> None:
    """Keep a class directory's files as clips when a table above it lists none of them.

    Otherwise wren/a.wav would be call-free beside a table of wren calls in other recordings.
    """
    if not tables.annotations:
        return
    table_labels = {label.casefold() for labels in tables.covered_labels.values() for label in labels}
    listed = {class_directories.get(path) for path in tables.annotations.keys() - tables.unlisted}
    label_directories = {
        name
        for name in set(class_directories.values()) - listed - backgrounds - {""}
        if not table_labels.isdisjoint(label.casefold() for label in split_labels(name, "+,"))
    }
    for path, directory in class_directories.items():
        if directory in label_directories:
            tables.annotations.pop(path, None)
        if directory in label_directories or directory in backgrounds:
            tables.unannotated.discard(path)
            tables.unlisted.discard(path)
            tables.excluded.pop(path, None)


def _describe_coverage(tables: AnnotationIndex, names: Mapping[Path, str]) -> list[str]:
    notes = []
    if unannotated := tables.unannotated & names.keys():
        notes.append(
            f"Left out {len(unannotated)} recording(s) with no table, such as {min(unannotated)}. "
            "An empty table says that a recording holds no call."
        )
    if excluded := tables.excluded.keys() & names.keys():
        notes.append(
            f"Left out {len(excluded)} recording(s) that a skipped table may annotate, such as {min(excluded)} "
            f"in {tables.excluded[min(excluded)]}. Correct that table, or move it out of the data directory."
        )
    if unlisted := (tables.unlisted & names.keys()) - excluded:
        notes.append(
            f"{len(unlisted)} recording(s) have no row in any table and are taken as call-free, such as "
            f"{min(unlisted)}. If they were not annotated, move them out of the data directory, or use one table per "
            "recording, which leaves out recordings that have none."
        )
    return notes


def _find_split_directories(directory: Path, names: Collection[str]) -> dict[str, str]:
    """Return the split of each top-level directory that denotes one."""
    top_names = sorted({name.partition("/")[0] for name in names})
    splits = {name: split for name in top_names if (split := parse_split_name(name))}
    is_nested = any(name.count("/") > 1 and name.partition("/")[0] in splits for name in names)
    if len(splits) == 1 < len(top_names) and not is_nested:
        return {}  # a class, such as the sound of a train
    for first, second in combinations(splits, 2):
        if splits[first] == splits[second]:
            raise ToolchainError(
                f"{directory / first} and {directory / second} are both a {splits[first]} directory. Keep one."
            )
    return splits


def _unify_label_case(
    classes: dict[str, ClassLabels], clip_counts: Mapping[str, int], tables: AnnotationIndex, preferred: Collection[str]
) -> None:
    """Make Wren and wren one label; otherwise each would be a negative example of the other."""
    counts = Counter(row.label for rows in tables.annotations.values() for row in rows)
    for directory, names in classes.items():
        counts.update(dict.fromkeys(names.present, clip_counts[directory]))
    labels = set(counts).union(*tables.covered_labels.values(), *(names.absent for names in classes.values()))
    spelling_by_key = {
        label.casefold(): label for label in (*sorted(labels, key=lambda label: (counts[label], label)), *preferred)
    }
    spelling = {label: label if label in preferred else spelling_by_key[label.casefold()] for label in labels}
    if changed := sorted(f"{label} as {new}" for label, new in spelling.items() if new != label):
        tables.notes.append(f"Labels are case-insensitive. Read {', '.join(changed)}.")
        for directory, names in classes.items():
            classes[directory] = ClassLabels(
                frozenset(spelling[label] for label in names.present),
                frozenset(spelling[label] for label in names.absent),
            )
        for path, covered in tables.covered_labels.items():
            tables.covered_labels[path] = {spelling[label] for label in covered}
        for path, rows in tables.annotations.items():
            tables.annotations[path] = [replace(row, label=spelling[row.label]) for row in rows]
