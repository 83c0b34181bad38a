"""A column of labels, and how its labels are matched with a game's."""

import re
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from difflib import get_close_matches
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..checks import Floats, Ints, Labels
from ..groups import distinct_rows
from .cells import BARE, folded, natural, plain_numbers, shortest, text

BLANK, UNKNOWN = -1, -2
_WHOLE = re.compile(r"0|-?[1-9][0-9]{0,17}")


class Coded(NamedTuple):
    """A column of labels, as indices into `labels`; `BLANK` where a cell is empty."""

    codes: Ints
    labels: Sequence[str]

    @classmethod
    def of(cls, cells: Any) -> "Coded":
        """The labels in use in an array of `cells`."""
        distinct: Any
        if isinstance(cells, pd.Categorical):
            codes, distinct = cells.codes.astype(np.intp), cells.categories.to_numpy(object, copy=True)
            used = np.zeros(len(distinct) + 1, dtype=bool)
            used[codes] = True
            distinct[~used[:-1]] = ""
        else:
            codes, distinct = pd.factorize(pd.Series(cells, dtype=cells.dtype, copy=False))
        labels = np.asarray(distinct, dtype=object).tolist()
        bare = set(map(type, labels)) == {str} and BARE.fullmatch("".join(labels))
        return cls(codes, labels if bare else list(map(text, labels))).tidied()

    def tidied(self) -> "Coded":
        """The same column with equal labels joined, and "" as `BLANK`."""
        if len({"", *self.labels}) > len(self.labels):
            return self
        index: dict[str, int] = {}
        lookup = [index.setdefault(label, len(index)) if label else BLANK for label in self.labels]
        return Coded(self.through(lookup), list(index))

    def without(self, words: Collection[str]) -> "Coded":
        """The same column, blank where it has one of `words`."""
        if set(words).isdisjoint(self.labels):
            return self
        return Coded(self.codes, ["" if label in words else label for label in self.labels]).tidied()

    def otherwise(self, other: "Coded") -> "Coded":
        """The same column, with the labels of `other` where it is blank."""
        filled = (self.codes == BLANK) & (other.codes != BLANK)
        codes = np.where(filled, other.codes + len(self.labels), self.codes)
        return Coded(codes, [*self.labels, *other.labels]).tidied()

    def take(self, rows: Ints) -> "Coded":
        """Some rows, with only the labels that they use."""
        codes = self.codes.take(rows)
        used = np.bincount(codes + 1, minlength=len(self.labels) + 1)[1:].tolist()
        return Coded(codes, [label if n else "" for label, n in zip(self.labels, used, strict=True)]).tidied()

    def through(self, lookup: Any, blank: Any = BLANK) -> Any:
        """Each row's entry in `lookup`, which has one for each label, in the type of `blank`."""
        table = np.full(len(self.labels) + 1, blank)
        table[:-1] = lookup
        return table.take(self.codes)

    def label(self, row: int) -> str:
        return self.labels[self.codes[row]] if self.codes[row] >= 0 else ""

    def merged(self, weights: Floats | None = None, *, sort: bool = True) -> "Coded":
        """The labels in use, with the spellings of each joined under the most frequent."""
        bins, keys = self.codes + 1, _all_folded(self.labels)
        present = np.bincount(bins, minlength=len(keys) + 1)[1:]
        uses = (present if weights is None else np.bincount(bins, weights, len(keys) + 1)[1:]).tolist()
        best: dict[str, tuple[float, str]] = {}
        for i in np.flatnonzero(present).tolist():
            best[keys[i]] = max(best.get(keys[i], (-1.0, "")), (uses[i], self.labels[i]))
        order = in_natural_order(list(best)) if sort else list(best)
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
                key = folded(text(label))
                loose[key] = UNKNOWN if key in loose else i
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


def one_of_each(state: Coded | None, contexts: Sequence[tuple[str, Coded]]) -> Ints:
    """One row for each combination: by state in `natural` order, then as each context lists its labels."""
    columns = [column for _, column in contexts]
    if state is not None:
        rank = {label: i for i, label in enumerate(in_natural_order(state.labels))}
        columns.insert(0, Coded(state.through([rank[label] for label in state.labels]), ()))
    ranks, _ = distinct_rows([column.codes for column in columns], len(columns[0].codes))
    return np.unique(ranks, return_index=True)[1]


def in_natural_order(labels: Sequence[str]) -> list[str]:
    """`labels` sorted by `natural`, which is quick if all are different numbers."""
    values = plain_numbers(labels, False)
    if values is None or len(set(values)) < len(values):
        return sorted(labels, key=natural)
    return [labels[i] for i in np.argsort(values).tolist()]


def _all_folded(labels: Sequence[str]) -> list[str]:
    return list(map(str.lower if BARE.fullmatch("".join(labels)) else folded, labels))


def identities(names: Sequence[str]) -> Ints:
    """An integer for each name that depends on no other: its value if it is plainly one, or else a hash."""
    with suppress(ValueError, OverflowError):
        values = np.array(names, dtype=np.int64)
        if list(map(str, values.tolist())) == names and np.abs(values).max(initial=0) < 10**18:
            return values
    values = (pd.util.hash_array(np.array(names, dtype=object), categorize=False) >> 1).astype(np.int64)
    for i, name in enumerate(names):
        if name < ":" and _WHOLE.fullmatch(name):
            values[i] = int(name)
    return values


def unknown(what: str, label: str, known: Labels) -> str:
    """The complaint about a label that is not in `known`, with the nearest that is."""
    valid = {folded(str(name)): str(name) for name in known[:20_000]}
    near = get_close_matches(folded(label), valid, n=1, cutoff=0.0)
    hint = f"; the nearest is {valid[near[0]]!r}" if near else ""
    choices = f" (of {listed(known)})" if len(known) > 1 else ""
    return f"there is no {what} {label!r}{hint}{choices}"


def listed(names: Sequence[Any], most: int = 8, show: Callable[[str], str] = repr) -> str:
    """The first few of `names`, quoted."""
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(show(str(name)) for name in names[:most]) + more
