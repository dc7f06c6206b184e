"""Escapes text cells, so that a spreadsheet does not evaluate them as formulas."""

import re

_FORMULA_PREFIX = re.compile(r"'*[=+\-@\t\r]")


def escape_formula(cell: str) -> str:
    """Prefix an apostrophe if `cell` starts like a formula."""
    return f"'{cell}" if _FORMULA_PREFIX.match(cell) else cell


def unescape_formula(cell: str) -> str:
    """Undo `escape_formula`."""
    return cell.removeprefix("'") if _FORMULA_PREFIX.match(cell) else cell


def parse_label(cell: str) -> str:
    """Undo `escape_formula`, and replace the no-break spaces of pasted text."""
    return unescape_formula(cell).replace("\xa0", " ")
