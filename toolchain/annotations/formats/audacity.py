"""Converts Audacity labels, including BirdNET's with a score, into a header and rows."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, pairwise, takewhile

from toolchain.annotations.csv_escaping import parse_label
from toolchain.annotations.formats.delimited import Row

_NUMBER = r"\d[\d.,:eE+-]*"
_FIRST_LINE = re.compile(rf'\s*"?{_NUMBER}"? *\t *"?{_NUMBER}"? *(\t|\n|$)')
_SCORE = re.compile(r"\d+([.,]\d+)?([eE][+-]?\d+)?")
# "Genus species_Common name" or "Dog_Dog". Before version 3, BirdNET separates the names with a comma.
_BIRDNET_LABEL = re.compile(r"([A-Z][a-z]+ [a-z]+)(?:_|, )(.+)|(.+)(?:_|, )\3")


def is_audacity_text(text: str) -> bool:
    """Return whether the first line of `text` starts with two tab-separated times."""
    return bool(_FIRST_LINE.match(text))


@dataclass(frozen=True)
class AudacityRows:
    """A header on line 0, then a row for each label. A frequency line is merged into the label above it."""

    rows: Iterable[Row]

    def __iter__(self) -> Iterator[Row]:
        scored_rows = takewhile(_get_score, (cells for _, cells in self.rows))
        has_two_names = any(_BIRDNET_LABEL.fullmatch(parse_label(cells[2])) for cells in scored_rows)
        label_headings = ["Common name", "Scientific name"] if has_two_names else ["label", ""]
        yield 0, ["start", "end", *label_headings, "score", "low_hz", "high_hz", "column 4"]
        for (line, cells), (_, next_cells) in pairwise(chain(self.rows, [(0, [""])])):
            if cells[0] == "\\":
                continue
            start, end, label, extra = [*cells, "", "", ""][:4]
            names = [label, label if has_two_names else ""]
            if has_two_names and (match := _BIRDNET_LABEL.fullmatch(parse_label(label))):
                names = [match[2] or match[3], match[1] or match[3]]
            band = [*next_cells[1:], "", ""][:2] if next_cells[0] == "\\" else ["", ""]
            band = ["" if frequency.startswith("-") else frequency for frequency in band]  # -1 means undefined
            yield line, [start, end, *names, _get_score(cells), *band, extra]


def _get_score(cells: list[str]) -> str:
    return cells[3] if len(cells) > 3 and _SCORE.fullmatch(cells[3]) else ""
