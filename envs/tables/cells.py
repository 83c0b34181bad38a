"""What one cell of a table says: a label, a number or a flag."""

import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}([.,]\d{3})+")
#: Two players' payoffs in one cell, such as "3, 0" or "(3;0)".
PAIR = re.compile(r"\(?\s*([+\-\u2212]?[\d.,]*\d)\s*[,;]\s*([+\-\u2212]?[\d.,]*\d)\s*\)?")
DATE = re.compile(r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d.*)?")
#: A bin's label, such as "(22, 45]".
INTERVAL = re.compile(r"[(\[](-inf|-?\d+(?:\.\d+)?), (inf|-?\d+(?:\.\d+)?)\]")
#: Printable ASCII without a space, an apostrophe, a point or a colon: it needs no tidying.
BARE = re.compile(r"[!-&(-\-/-9;-~]*")
_SORTED_PIECE = re.compile(r"([(\[][-\w.]+, (?:inf|-?[0-9]+(?:\.[0-9]+)?)\]|[0-9]{1,18})")
_FORMULA = re.compile(r"'*[=+\-@\t\r]")
_DECIMAL = re.compile(r"-?\d+\.\d+")
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?")
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([,\s]\d{3})+(\.\d*)?")
_PLAIN_NUMBERS = re.compile(r"[0-9.eE+-]*")
_TRUTH = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}
_INITIALS = {word[0]: word for word in _TRUTH}


def text(cell: Any) -> str:
    """A cell as a label, without surrounding spaces or the mark that `escaped` adds; "" when blank."""
    if isinstance(cell, bytes):
        cell = cell.decode(errors="backslashreplace")
    elif not isinstance(cell, str):
        if pd.isna(cell) is True:
            return ""
        if isinstance(cell, float | np.floating):
            return _decimal(cell)
    label = str(cell).strip()
    if label[10:11] in (" ", "T") and DATE.fullmatch(label):
        return _moment(label)
    return label[1:] if label[:1] == "'" and _FORMULA.match(label) else label


def _decimal(value: "float | np.floating[Any]") -> str:
    """A number as text in which no point can be taken to set off thousands."""
    written = str(int(value)) if value.is_integer() else str(value)
    return written + "0" if THOUSANDS.fullmatch(written) else written


def _moment(label: str) -> str:
    """An ISO time in one spelling: in UTC if it has a zone, and as a date if it is midnight."""
    try:
        moment = datetime.fromisoformat(label)
        moment = moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment
    except (ValueError, OverflowError):
        return label
    return str(moment).removesuffix(" 00:00:00")


def escaped(label: str) -> str:
    """A label as a CSV cell that no spreadsheet runs as a formula."""
    return "'" + label if _FORMULA.match(label) else label


def shortest(label: str) -> str:
    """A decimal without its trailing zeros, so that 1.0 is 1; any other label as it is."""
    return label.rstrip("0").rstrip(".") if _DECIMAL.fullmatch(label) else label


def plain(label: str) -> str:
    """What is left of a label once letter case and spacing are set aside."""
    label = label.lstrip("'") if label[:1] == "'" and _FORMULA.match(label) else label
    return " ".join(unicodedata.normalize("NFKC", label).casefold().split())


def folded(label: str) -> str:
    """As `plain`, and with one spelling for each decimal."""
    return shortest(label if _DECIMAL.fullmatch(label) and label.isascii() else plain(label))


@lru_cache(4096)
def heading(name: str) -> str:
    """What is left of a column's name, so that "Next State" is next_state."""
    return re.sub(r"[ _-]", "", folded(text(name)))


def number(cell: str) -> float:
    """The number in a cell's text, with yes and no as 1 and 0; NaN if there is none."""
    if _NUMBER.fullmatch(cell):
        return float(cell)
    bare = plain(cell).replace("\N{MINUS SIGN}", "-")
    return float(bare) if _NUMBER.fullmatch(bare) else _TRUTH.get(bare, np.nan)


def plain_numbers(cells: Sequence[str], doubt_points: bool) -> list[float] | None:
    """The numbers in a column, found quickly if every cell is plainly one."""
    joined = "".join(cells)
    if _PLAIN_NUMBERS.fullmatch(joined) and not (doubt_points and "." in joined):
        with suppress(ValueError):
            return list(map(float, cells))
    return None


def column_numbers(cells: Sequence[str], decimal: str | None, doubt_points: bool) -> list[float]:
    """The numbers in a column; NaN for a cell that holds none, or could hold either of two. Y is yes.

    Without `decimal`, the cells together must show which mark sets off the decimals: "1,234" alone does
    not, and with `doubt_points` nor does "1.234". Beside "60%", "90" could be 90% or 9000%.
    """
    if (values := plain_numbers(cells, decimal == "," or doubt_points)) is not None:
        return values
    cells = [_INITIALS.get(cell.lower(), cell) for cell in cells]
    if any(cell.endswith("%") for cell in cells):
        found = column_numbers([cell.rstrip("%").strip() for cell in cells], decimal, doubt_points)
        pairs = zip(cells, found, strict=True)
        return [value / 100 if cell.endswith("%") or value == 0 else np.nan for cell, value in pairs]

    def sets_off_decimals(mark: str, other: str) -> bool:
        last = (cell for cell in cells if cell.rfind(mark) > cell.rfind(other))
        shown = (other in cell or not THOUSANDS.fullmatch(cell) for cell in last if cell[-1].isdigit())
        return decimal == mark if decimal else any(shown)

    comma, point = sets_off_decimals(",", "."), sets_off_decimals(".", ",")
    if comma and not point:
        cells = [cell.translate(str.maketrans(",.", ".,")) for cell in cells]
    elif comma or not point:
        doubtful = ",." if doubt_points and not point else ","
        cells = ["?" if set(doubtful) & set(cell) else cell for cell in cells]
    return [number(re.sub(r"[,\s]", "", cell) if _GROUPED.fullmatch(cell) else cell) for cell in cells]


def natural(label: str) -> tuple[float, list[Any], str]:
    """A sort key: numbers by value, then text, with "game 2" before "game 10" and bins in order."""
    value = number(label)
    pieces: list[Any] = _SORTED_PIECE.split(folded(label))
    pieces[1::2] = [int(p) if p.isdigit() else float(p[:-1].partition(",")[2]) for p in pieces[1::2]]
    return np.inf if np.isnan(value) else value, pieces, label
