"""What one cell of a table says: a label, a number or a flag."""

import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .._checks import Floats, Ints, Labels

BLANK, UNKNOWN = -1, -2
_FORMULA = re.compile(r"'*[=+\-@\t\r]")
_DECIMAL = re.compile(r"-?\d+\.\d+")
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?")
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([,\s]\d{3})+(\.\d*)?")
THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}([.,]\d{3})+")
_PLAIN_NUMBERS = re.compile(r"[0-9.eE+-]*")
_PLAIN_ID = re.compile(r"0|-?[1-9][0-9]{0,18}")
#: Printable ASCII without a space, an apostrophe or a point: it needs no tidying, and folds to lower case.
_BARE = re.compile(r"[!-&(-\-/-~]*")
_TRUTH = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}


def text(cell: Any) -> str:
    """A cell as a label, without surrounding spaces or the mark that `escaped` adds; "" when blank."""
    if isinstance(cell, str):
        label = cell.strip()
        return label[1:] if label[:1] == "'" and _FORMULA.match(label) else label
    if pd.isna(cell) is True:
        return ""
    return str(int(cell)) if isinstance(cell, float | np.floating) and cell.is_integer() else str(cell)


def escaped(label: str) -> str:
    """A label as a CSV cell that no spreadsheet runs as a formula."""
    return "'" + label if _FORMULA.match(label) else label


def shortest(label: str) -> str:
    """A decimal without its trailing zeros, so that 1.0 is 1; any other label as it is."""
    return label.rstrip("0").rstrip(".") if _DECIMAL.fullmatch(label) else label


def folded(label: str) -> str:
    """What is left of a label once letter case, spacing and the spelling of a decimal are set aside."""
    label = label.lstrip("'") if label[:1] == "'" and _FORMULA.match(label) else label
    return shortest(" ".join(unicodedata.normalize("NFKC", label).casefold().split()))


def all_folded(labels: Sequence[str]) -> list[str]:
    """Each label `folded`."""
    return list(map(str.lower if _BARE.fullmatch("".join(labels)) else folded, labels))


def identities(labels: Sequence[str]) -> Ints:
    """An integer for each label that depends on no other: its value if it is plainly one, or else a hash."""
    with suppress(ValueError, OverflowError):
        values = np.array(labels, dtype=np.int64)
        if list(map(str, values.tolist())) == labels:
            return values
    keys = all_folded(labels)
    values = (pd.util.hash_array(np.array(keys, dtype=object), categorize=False) >> 1).astype(np.int64)
    for i, key in enumerate(keys):
        if key < ":" and _PLAIN_ID.fullmatch(key) and abs(int(key)) < 2**63:
            values[i] = int(key)
    return values


@lru_cache(4096)
def heading(name: str) -> str:
    """What is left of a column's name, so that "Next State" is next_state."""
    return re.sub(r"[ _-]", "", folded(text(name)))


def number(cell: str) -> float:
    """The number in a cell's text, with true and false as 1 and 0; NaN if there is none."""
    plain = folded(cell).replace("\N{MINUS SIGN}", "-")
    return float(plain) if _NUMBER.fullmatch(plain) else _TRUTH.get(plain, np.nan)


def column_numbers(cells: Sequence[str], doubt_points: bool) -> list[float]:
    """The numbers in a column, whose cells together must show which mark sets off the decimals.

    "1,234" alone could be either, and is NaN. With `doubt_points`, so is "1.234".
    """
    joined = "".join(cells)
    if _PLAIN_NUMBERS.fullmatch(joined) and not (doubt_points and "." in joined):
        with suppress(ValueError):
            return list(map(float, cells))

    def decimal(mark: str, other: str) -> bool:
        last = (cell for cell in cells if cell.rfind(mark) > cell.rfind(other))
        return any(other in cell or not THOUSANDS.fullmatch(cell) for cell in last)

    comma, point = decimal(",", "."), decimal(".", ",")
    if comma and not point:
        cells = [cell.translate(str.maketrans(",.", ".,")) for cell in cells]
    elif comma or not point:
        doubtful = ",." if doubt_points and not point else ","
        cells = ["?" if set(doubtful) & set(cell) else cell for cell in cells]
    return [number(re.sub(r"[,\s]", "", cell) if _GROUPED.fullmatch(cell) else cell) for cell in cells]


def natural(label: str) -> tuple[float, list[Any], str]:
    """A sort key: numbers by value, then text, with "game 2" before "game 10"."""
    value = number(label)
    pieces = re.split(r"([0-9]{1,18})", folded(label))
    return np.inf if np.isnan(value) else value, [int(p) if i % 2 else p for i, p in enumerate(pieces)], label


class Coded(NamedTuple):
    """A column of labels, as indices into `labels`; `BLANK` where a cell is empty."""

    codes: Ints
    labels: Sequence[str]

    @classmethod
    def of(cls, cells: Any) -> "Coded":
        """The labels in use in an array of `cells`."""
        if isinstance(cells, pd.Categorical):
            codes, distinct = cells.codes.astype(np.intp), cells.categories.to_numpy(object, copy=True)
            used = np.zeros(len(distinct) + 1, dtype=bool)
            used[codes] = True
            distinct[~used[:-1]] = ""
        else:
            codes, distinct = pd.factorize(cells)
        labels = np.asarray(distinct, dtype=object).tolist()
        bare = set(map(type, labels)) == {str} and _BARE.fullmatch("".join(labels))
        return cls(codes, labels if bare else list(map(text, labels))).tidied()

    def tidied(self) -> "Coded":
        """The same column with equal labels joined, and "" as `BLANK`."""
        if len({"", *self.labels}) > len(self.labels):
            return self
        index: dict[str, int] = {}
        lookup = [index.setdefault(label, len(index)) if label else BLANK for label in self.labels]
        return Coded(self.through(lookup), list(index))

    def take(self, rows: Ints) -> "Coded":
        return Coded(self.codes.take(rows), self.labels)

    def through(self, lookup: Any, blank: Any = BLANK) -> Any:
        """Each row's entry in `lookup`, which has one for each label, in the type of `blank`."""
        table = np.full(len(self.labels) + 1, blank)
        table[:-1] = lookup
        return table.take(self.codes)

    def label(self, row: int) -> str:
        return self.labels[self.codes[row]] if self.codes[row] >= 0 else ""

    def examples(self) -> list[int]:
        """One row for each label in use, in the labels' `natural` order."""
        rows: list[int] = np.unique(self.codes, return_index=True)[1].tolist()
        return sorted(rows, key=lambda row: natural(self.label(row)))

    def merged(self, weights: Floats | None = None, *, sort: bool = True) -> "Coded":
        """The labels in use, with the spellings of each joined under the most frequent."""
        bins, keys = self.codes + 1, all_folded(self.labels)
        present = np.bincount(bins, minlength=len(keys) + 1)[1:]
        uses = (present if weights is None else np.bincount(bins, weights, len(keys) + 1)[1:]).tolist()
        best: dict[str, tuple[float, str]] = {}
        for i in np.flatnonzero(present).tolist():
            best[keys[i]] = max(best.get(keys[i], (-1.0, "")), (uses[i], self.labels[i]))
        order = sorted(best, key=natural) if sort else list(best)
        index = {key: i for i, key in enumerate(order)}
        return Coded(self.through([index.get(key, BLANK) for key in keys]), [best[key][1] for key in order])

    def within(self, known: Labels) -> Ints:
        """Each row's index in `known`, or `BLANK`, or `UNKNOWN`. An exact spelling is tried first."""
        exact = {str(label).strip(): i for i, label in enumerate(known)}
        if isinstance(known, range):
            exact["-1"] = BLANK
        loose: dict[str, int] = {}
        if not all(label in exact for label in self.labels):
            for label, i in exact.items():
                loose[folded(label)] = UNKNOWN if folded(label) in loose else i
        lookup = [exact[one] if one in exact else loose.get(folded(one), UNKNOWN) for one in self.labels]
        return np.asarray(self.through(lookup, np.int32(BLANK)))


def in_context(state: Coded | None, contexts: Sequence[tuple[str, Coded]]) -> Coded | None:
    """A label for each combination of a state and named contexts, such as "0-2, hand=left"."""
    for name, context in contexts:
        named = [f"{name}={shortest(label)}" for label in context.labels]
        if state is None:
            state = Coded(context.codes, named)
            continue
        codes, pairs = pd.factorize((state.codes + 1).astype(np.int64) * len(named) + context.codes)
        before = ["", *map(shortest, state.labels)]
        split = (divmod(pair, len(named)) for pair in pairs.tolist())
        state = Coded(codes, [f"{before[i]}, {named[j]}" if i else "" for i, j in split]).tidied()
    return state
