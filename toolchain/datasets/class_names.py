"""Interprets class directory names, and selects the background label."""

import re
import unicodedata
from collections.abc import Collection
from dataclasses import dataclass

from toolchain.errors import ToolchainError

_BACKGROUND = re.compile(
    r"_?(background([ _-]noise)?|neg(ative)?|noise|other|none|absent|ambient|silence"
    r"|no[nt]?[ _-]?(call|bird|whale|bat|frog|animal|target|event|signal|song|sound|detection))s?_?",
    re.I,
)
_NEGATED = re.compile(r"(no[nt]?)[ _-](.+)", re.I)
_AUDIO_NOUN = re.compile(r"[ _-](sound|noise|audio|clip|sample|file|example|recording)s?$", re.I)
_UNCERTAIN = re.compile(r"sure|certain|clear|known|id|identified|label(l?ed|s)?|checked|reviewed|verified|used", re.I)


@dataclass(frozen=True)
class ClassLabels:
    present: frozenset[str] = frozenset()
    absent: frozenset[str] = frozenset()  # from BirdNET's `-wren`


def is_background_name(name: str) -> bool:
    """Return whether `name` is a conventional name for the class with no call."""
    return bool(_BACKGROUND.fullmatch(name))


def split_labels(name: str, separators: str = "+") -> frozenset[str]:
    """Split a directory name into its labels, unless one would be empty."""
    name = unicodedata.normalize("NFC", name)  # macOS stores accents decomposed
    labels = [label.strip() for label in re.split(f"[{separators}]", name)]
    return frozenset(labels if all(labels) else [name])


def parse_class_directories(names: Collection[str], notes: list[str]) -> dict[str, ClassLabels]:
    """Parse `robin+wren`, and BirdNET's `robin,wren` and `-wren`. Assumptions are appended to `notes`."""
    plain_labels = {label.casefold() for name in names if "," not in name for label in split_labels(name)}
    classes = {}
    for name in sorted(names):
        labels = split_labels(name, "+,")
        if ", " in name and not any(label.removeprefix("-").casefold() in plain_labels for label in labels):
            labels = split_labels(name)
            notes.append(f"The directory {name!r} is read as one label. To give it several, join them with '+'.")
        absent = frozenset(label[1:].strip() for label in labels if re.match(r"-\s*\w", label))
        classes[name] = ClassLabels(frozenset(label for label in labels if not re.match(r"-\s*\w", label)), absent)
        if absent and not classes[name].present:
            notes.append(
                f"The clips in {name!r} hold no {' or '.join(sorted(absent))}, and count neither way for other labels."
            )
    return classes


def find_background(labels: Collection[str], notes: list[str] | None = None) -> str | None:
    """Return the label whose name means that there is no call. Assumptions are appended to `notes`."""
    candidates = sorted(label for label in labels if is_background_name(label) or _is_complement(label, labels))
    if len(candidates) > 1:
        raise ToolchainError(
            f"{' and '.join(candidates)} could each be the background. Name it with --background; "
            f"--background {'+'.join(candidates)!r} joins them."
        )
    if notes is not None:
        for label in sorted(filter(_NEGATED.fullmatch, labels)):
            if not candidates:
                notes.append(f"{label!r} is read as a call. If it is the background, pass --background {label!r}.")
            elif label in candidates and not is_background_name(label) and not _is_sole_complement(label, labels):
                notes.append(
                    f"{label!r} is read as the background, so it must contain none of the other labels. If it is a "
                    "call, rename it."
                )
    return candidates[0] if candidates else None


def _is_complement(label: str, labels: Collection[str]) -> bool:
    """Return True for `not_wren` beside `wren`; False for `Non-breeding call` beside `song`, and for `not_sure`."""
    if not (match := _NEGATED.fullmatch(label)) or _UNCERTAIN.fullmatch(match[2]):
        return False
    negates_label = _is_label_name(match[2], labels)
    has_one_call = len(labels) == 2 and not any(map(is_background_name, labels))
    return negates_label and has_one_call if match[1].lower() == "non" else negates_label or has_one_call


def _is_sole_complement(label: str, labels: Collection[str]) -> bool:
    """Return whether `label` negates the only other label, so that it certainly is the background."""
    return len(labels) == 2 and _is_label_name(_NEGATED.sub(r"\2", label), labels)


def _is_label_name(text: str, labels: Collection[str]) -> bool:
    """Return whether `text` is one of `labels`, also in the plural or as in `wren_sounds`."""
    names = {text.casefold(), _AUDIO_NOUN.sub("", text).casefold()}
    return any(not names.isdisjoint((label.casefold(), f"{label.casefold()}s")) for label in labels)


def select_background_labels(labels: Collection[str], explicit: str | None, notes: list[str]) -> frozenset[str]:
    """Return the labels that `explicit`, the value of --background, names, or else the default background."""
    name = explicit or find_background(labels, notes)
    selected = split_labels(name) if name else frozenset()
    if missing := selected.difference(labels):
        raise ToolchainError(f"--background {min(missing)!r} is none of the classes: {', '.join(sorted(labels))}.")
    return selected
