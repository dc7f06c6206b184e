"""Extracts what a file's path says about its source: a recording id, a date, a recorder, subdirectories."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache

from toolchain.datasets.generic_words import GENERIC_WORDS

# BirdNET's segments start with a confidence and a rank, and Raven's with a selection number and a channel.
_EXPORT_PREFIX = re.compile(r"^(?:[01]\.\d+_(?:\d{1,4}_)?|sel\.\d+\.(?:ch\d+\.)?)", re.I)
_CATALOG_ID = re.compile(
    r"(?<![a-z])(?:(xc|xeno[ _-]?canto|inat(?:uralist)?)[ _-]?(\d+)|(ml|lns|csa)[ _-]?(\d{5,}))", re.I
)
_CATALOG_NAMES = {"x": "XC", "i": "iNat"}
_HASH = re.compile(
    r"(?<![a-z\d])(?=\d*[a-f])(?=[a-f]*\d)[a-f\d]{8,}(?:(?:-[a-f\d]{4}){3}-[a-f\d]{12})?(?![a-z\d])", re.I
)
_MONTH, _DAY, _TIME = r"(0[1-9]|1[0-2])", r"(0[1-9]|[12]\d|3[01])", r"(?:[01]\d|2[0-3])[0-5]\d"
_DATES = (
    re.compile(rf"(?<!\d)((?:19|20)\d\d)[-_.]?{_MONTH}[-_.]?{_DAY}(?=\D|$|{_TIME}(?:\d\d(?:\d{{3}})?)?(?!\d))"),
    re.compile(rf"(?<!\d)([1-3]\d){_MONTH}{_DAY}(?=[-_.T]?{_TIME}[0-5]\d(?!\d))"),
)
_YEAR_LAST_DATE = re.compile(r"(?<!\d)[0-3]\d([-_.])[0-3]\d\1(?:19|20)\d\d(?!\d)")
_DATE_DIRECTORIES = re.compile(rf"(?<!\d)((?:19|20)\d\d)[-_/]?{_MONTH}[-_/]?{_DAY}(?=/)")
_TIME_AFTER_DATE = re.compile(r"[-_.T $]*(\d\d[-_.:]?\d\d(?:[-_.:]?\d\d)?)")
_TIME_BEFORE_DATE = re.compile(rf"(?<![^\W_])({_TIME}(?:[0-5]\d)?)[-_. ]*$")
_HEX_TIMESTAMP = re.compile(r"[56][\dA-F]{7}(?![\dA-Za-z])")  # early AudioMoth firmware
_UNIX_TIMESTAMP = re.compile(r"(?<![\da-z])(1[4-9]\d{8})(?:\d{3})?(?![\da-z])", re.I)
_SITE_NUMBER = re.compile(r"(?<![a-z])(site|plot|point|station|unit|recorder|moth)[ _-](?=\d)")
_WORD = re.compile(r"[^\W_]+")
_LEADING_WORD = re.compile(r"([^\W\d_][^\W_]*)[ _-]+(?=[^\W\d_])")
_COUNTER = re.compile(r"\d{1,3}p?|00\d+|(?:ch|tr)\d+")  # also BirdNET-Go's confidence, as in 81p


@dataclass(frozen=True, slots=True)
class Timestamp:
    day: str
    time: str  # as written; empty if the name has none
    preceding_text: str


@dataclass(frozen=True, slots=True, kw_only=True)
class ParsedPath:
    name: str  # the relative path
    split_directory: str
    class_directory: str  # empty for an annotated recording
    class_words: frozenset[str]  # words that name the class, and therefore no source
    stem: str  # without an export prefix, or leading class words and generic words
    directories: tuple[str, ...]  # those that may name a source, outermost first
    catalog_id: str | None
    hash_id: str | None
    timestamp: Timestamp | None

    @property
    def parent(self) -> str:
        return self.name.rpartition("/")[0]

    @property
    def day(self) -> str | None:
        return self.timestamp.day if self.timestamp else None

    @property
    def recorder(self) -> str:
        """The source words before the date."""
        return get_source_words(self.timestamp.preceding_text, self.class_words) if self.timestamp else ""


def parse_paths(
    clip_names: Sequence[str], recording_names: Sequence[str] = (), *, is_split: bool = False
) -> list[ParsedPath]:
    """Parse relative paths. A clip's path starts with its class directory, after the split directory if `is_split`."""
    names = [*clip_names, *recording_names]
    stems = [strip_export_prefix(name.rpartition("/")[2].rsplit(".", 1)[0]) for name in names]
    layouts = []
    for index, name in enumerate(names):
        directories = (_DATE_DIRECTORIES.sub(r"\1-\2-\3", name) if name.count("/") > 1 else name).split("/")[:-1]
        split_directory = directories.pop(0) if is_split and directories else ""
        class_directory = directories.pop(0) if index < len(clip_names) and directories else ""
        layouts.append((split_directory, class_directory, directories))
    catalog_ids = [
        _find_catalog_id([stem, *reversed(directories)]) for stem, (*_, directories) in zip(stems, layouts, strict=True)
    ]
    stems_by_class = defaultdict(list)
    for stem, catalog_id, (_, class_directory, _) in zip(stems, catalog_ids, layouts, strict=True):
        if class_directory and not catalog_id:
            stems_by_class[class_directory].append(stem)
    words_by_class = _find_class_words(stems_by_class)
    is_hex_dated = _has_hex_timestamps(stems)

    paths = []
    for name, stem, catalog_id, layout in zip(names, stems, catalog_ids, layouts, strict=True):
        split_directory, class_directory, directories = layout
        class_words = words_by_class.get(class_directory, frozenset())
        parts = () if catalog_id else (stem, *reversed(directories))
        timestamp = next(filter(None, (_find_timestamp(part, is_hex_dated=is_hex_dated) for part in parts)), None)
        hash_match = None if catalog_id or timestamp else _HASH.search(stem)
        path = ParsedPath(
            name=name,
            split_directory=split_directory,
            class_directory=class_directory,
            class_words=class_words,
            stem=_strip_leading_words(stem, class_words),
            directories=tuple(filter(_is_source_directory, directories)),
            catalog_id=catalog_id,
            hash_id=hash_match[0] if hash_match else None,
            timestamp=timestamp,
        )
        paths.append(path)
    return paths


def strip_export_prefix(stem: str) -> str:
    """Remove the prefix that BirdNET or Raven adds to an exported clip's name."""
    return _EXPORT_PREFIX.sub("", stem)


@lru_cache(maxsize=2**12)
def get_source_words(text: str, class_words: frozenset[str] = frozenset()) -> str:
    """Return the words of `text`, joined by underscores, except generic words, counters and `class_words`."""
    return "_".join(
        word
        for word in _split_words(text)
        if class_words.isdisjoint((word, letters := word.rstrip("0123456789")))
        and letters not in GENERIC_WORDS
        and not _COUNTER.fullmatch(word)
    )


def _split_words(text: str) -> list[str]:
    return _WORD.findall(_SITE_NUMBER.sub(r"\1", unicodedata.normalize("NFC", text).casefold()))


def _find_class_words(stems_by_class: dict[str, list[str]]) -> dict[str, frozenset[str]]:
    """Return the words of each class's name, and its codes: words that vary within no class, as EUWR for wren."""
    constant_words, varying_words = {}, set[str]()
    for name, stems in stems_by_class.items():
        words_by_stem = [set(filter(str.isalpha, _split_words(stem))) for stem in stems]
        constant_words[name] = set.intersection(*words_by_stem)
        varying_words |= set.union(*words_by_stem) - constant_words[name]
    return {name: frozenset(_split_words(name)) | (words - varying_words) for name, words in constant_words.items()}


def _strip_leading_words(stem: str, class_words: frozenset[str]) -> str:
    """Reduce `wren_pitch_rec1` to `rec1`. The word directly before a number stays."""
    while (match := _LEADING_WORD.match(stem)) and not get_source_words(match[1], class_words) and match[1].isalpha():
        stem = stem[match.end() :]
    return stem


def _find_catalog_id(parts: Sequence[str]) -> str | None:
    if not (match := next(filter(None, map(_CATALOG_ID.search, parts)), None)):
        return None
    catalog = _CATALOG_NAMES[match[1][0].lower()] if match[1] else match[3].upper()
    return f"{catalog}{int(match[2] or match[4])}"


def _has_hex_timestamps(stems: Sequence[str]) -> bool:
    """Return whether all 8-digit hexadecimal names are plausible timestamps, which random hashes are not."""
    hashes = [match[0] for stem in stems if (match := _HASH.match(stem)) and len(match[0]) == 8]
    return bool(hashes) and all(map(_HEX_TIMESTAMP.match, hashes))


@lru_cache(maxsize=2**12)
def _is_source_directory(name: str) -> bool:
    is_generic = GENERIC_WORDS.issuperset(_WORD.findall(name.casefold()))
    return not is_generic and not _find_timestamp(name, is_hex_dated=False)


def _find_timestamp(text: str, *, is_hex_dated: bool) -> Timestamp | None:
    for pattern in _DATES:
        if match := pattern.search(text):
            return _add_time_of_day(f"{match[1].rjust(3, '0').rjust(4, '2')}-{match[2]}-{match[3]}", match)
    if match := _YEAR_LAST_DATE.search(text):  # day and month may be in either order, so the text is the key
        return _add_time_of_day(match[0], match)
    if is_hex_dated and (match := _HEX_TIMESTAMP.match(text)):
        seconds = int(match[0], 16)
    elif match := _UNIX_TIMESTAMP.search(text):
        seconds = int(match[1])
    else:
        return None
    return Timestamp(datetime.fromtimestamp(seconds, UTC).date().isoformat(), match[0], text[: match.start()])


def _add_time_of_day(day: str, date_match: re.Match[str]) -> Timestamp:
    preceding_text = date_match.string[: date_match.start()]
    if match := _TIME_AFTER_DATE.match(date_match.string, date_match.end()):
        return Timestamp(day, match[1], preceding_text)
    if match := _TIME_BEFORE_DATE.search(preceding_text):
        return Timestamp(day, match[1], preceding_text[: match.start()])
    return Timestamp(day, "", preceding_text)
