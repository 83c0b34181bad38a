"""How many plays each row stands for, and the tables of counts that could mean two things."""

import math
import re
from collections.abc import Sequence

import numpy as np

from ..checks import Bools, Floats
from ..groups import distinct_rows
from ._labels import BLANK, Coded
from ._part import is_named, twin_name
from ._roles import Setting, unused
from ._table import Table
from .cells import folded, heading
from .options import Options

#: What R, Stata, SQL, pandas, pivot tables and people call counts and shares, as `heading` gives it.
_COUNT_NAMES = re.compile(
    r"n|n?obs|observations|[nf]?weights?|freqs?|frequenc(y|ies)|counts?|count(of|\(|star).*|n(um|umber)?(of)?plays"
    r"|sumof(count|freq|n)|num|total|tally|times|cases|size|shares?|prop|proportion|percent|percentage|pct|%"
)
_UNSIGNED = re.compile(r"[\d.,\s]*\d(e[+-]?\d+)?\s?%?")


def counted(
    table: Table, options: Options, setting: Setting, actions: list[Coded]
) -> tuple[Table, Floats | None]:
    """`table` without any rows of totals, and how many plays each of its rows stands for."""
    given = _given(table, options)
    if given is None and {"count", "share"}.isdisjoint(options.mapped):
        _check_no_cross_table(table, setting)
        _check_no_count_is_dropped(table, actions)
    totals = np.zeros(len(table), dtype=bool) if "gap" in table else _totals(table, options, actions, given)
    if totals.all():
        raise ValueError(f"every row of {table.name} has a blank action, so they cannot be totals")
    if totals.any():
        table.notes.append(f"Skipped {table.total(totals):,} row(s) of totals in {table.name}.")
    count = given if "rows" not in table else table.rows * (1.0 if given is None else given)
    return table.only(~totals), None if count is None else count[~totals]


def _given(table: Table, options: Options) -> Floats | None:
    """The `count`, or the `share` of a sample, that each row of the source has."""
    role = next((role for role in ("count", "share") if role in table), None)
    if role is None:
        return None
    count = table.numbers(role)
    table.check(count < 0, role, "it cannot be negative; the nearest valid value is 0")
    if not count.any():
        raise ValueError(f"every {role} in {table.name} is 0, so there are no plays")
    if role == "share":
        table.check(count > 100, role, "a share is at most 1, or 100 as a percentage")
        if count.max() > 1:
            table.notes.append("Some shares are above 1, so all are read as percentages.")
            count = count / 100
        size = options.sample_size or table.numbers("sample_size")
        table.check(np.broadcast_to(np.less(size, 0), len(table)), "sample_size", "it cannot be negative")
        return np.asarray(count * size)
    if (count != np.floor(count)).any():
        if count.max() <= 1:
            raise ValueError(
                f"no count in {table.name} is above 1, so they look like shares, and the intervals depend "
                f"on how many plays there were. Say {_as_shares(table.heading(role))}"
            )
        table.notes.append(
            "Some counts are not whole. Intervals take them as numbers of plays, not as shares."
        )
    return count


def _as_shares(column: str) -> str:
    return f"--column 'share={column}' with --sample-size N (columns= and sample_size= in Python)"


def _codes(table: Table, *prefixes: str) -> list[Coded]:
    return [table.labels(role, blanks=True) for role in table.columns if role.startswith(prefixes)]


def _check_no_cross_table(table: Table, setting: Setting) -> None:
    """Refuse counts that have a column for each action of one seat."""
    spare = set(map(folded, unused(table.source.parts[0], table.source.headers)))
    for role in setting.actions:
        if (
            role not in table
            and len(spare & {folded(str(label)) for label in setting.known.get(role, ())}) > 1
        ):
            raise ValueError(
                f"{table.name} has a column for each {role}, as a cross table does; stack it into the "
                f"columns {', '.join(setting.actions)} and count"
            )


def _check_no_count_is_dropped(table: Table, actions: list[Coded]) -> None:
    """Ask about an unused column of numbers if it is named as counts are, or if the rows are a tabulation."""
    part = table.source.parts[0]
    unnamed = [name for name in part.header[1:] if not is_named(name)]
    if not (spare := unused(part, table.source.headers) + unnamed):
        return
    cells = _codes(table, "state", "infoset") + (
        [table.labels("action", blanks=True)] if "action" in table else actions
    )
    split = cells + _codes(table, "context_")
    tabulated = "gap" not in table and _is_tabulation(table, cells) and _is_tabulation(table, split)
    for name in spare:
        named = _COUNT_NAMES.fullmatch(heading(twin_name(name))) is not None
        if (named or tabulated) and _could_count(table, name, named):
            raise ValueError(
                f"the column {name!r} of {table.name} may say how many plays each row stands for. If so, say "
                f"--column 'count={name}' (columns={{'count': {name!r}}} in Python), or for shares, "
                f"{_as_shares(name)}. If each row is one play, say --column count= "
                "(columns={'count': None} in Python)"
            )


def _is_tabulation(table: Table, cells: Sequence[Coded]) -> bool:
    """Whether the rows have most combinations of `cells`, and each as often as any other.

    Single plays would do so only by chance, unless they are too few to give each column two labels.
    """
    cells = [column for column in cells if column.labels]
    groups, size = distinct_rows([column.codes for column in cells], len(table))
    labels = [len(column.labels) for column in cells]
    # Each seat's totals have rows with one action, whose numbers add up rather than multiply.
    alone = [n for n, column in zip(labels, cells, strict=True) if (column.codes == BLANK).any()]
    possible = math.prod(labels) / math.prod(alone) * max(sum(alone), 1)
    even = np.ptp(np.bincount(groups, table.rows)) == 0
    return bool(even and size > possible / 2 and size >= min(4, 2 ** len(cells)))


def _could_count(table: Table, name: str, named: bool) -> bool:
    """Whether a column starts with numbers of at least 0. Unless it is `named`, they must vary freely."""
    part = table.source.parts[0]
    if part.position(name) in part.faults:
        return named
    head = Table.head(table.source, name)
    labels = head.labels("cells", blanks=True).without(table.source.missing).labels
    if not labels or not all(map(_UNSIGNED.fullmatch, labels)):
        return False
    values = head.parsed("cells")[0]
    row_numbers = len(labels) == len(values) and np.ptp(values) == len(values) - 1 and values.min() <= 1
    return named or not (row_numbers or np.isin(values, (0, 1)).all())


def _totals(table: Table, options: Options, actions: list[Coded], count: Floats | None) -> Bools:
    """The rows that are totals of the others.

    A blank action is a seat that was not seen. But in a table of counts, a subtotal has one action only, and
    a pivot table leaves a repeated label blank. Where the rows fit either pattern, the user must say.
    """
    seen = np.array([action.codes != BLANK for action in actions])
    full, none = seen.all(axis=0), np.zeros(len(table), dtype=bool)
    if options.blanks == "totals" or (options.blanks == "above" and count is not None and full.any()):
        return np.asarray(~full)
    if count is None or options.blanks is not None or full.all() or not full.any():
        return none
    headers, part = table.source.headers, table.source.parts[0]
    roles = [f"action_{seat}" for seat in range(len(actions))]
    if "action" in headers or part.constants:
        return none
    innermost = max(roles, key=lambda role: part.position(headers[role][0]))
    keys, rows = [column.codes for column in _codes(table, "state", "context_", "cluster")], table.rows
    or_unseen = "If that seat was not seen, say --blanks unseen (blanks= in Python)"
    for role, action, own in zip(roles, actions, seen, strict=True):
        group, size = distinct_rows([*keys, action.codes], len(table))
        alone = own & (seen.sum(axis=0) == 1)
        paired, single = (np.bincount(group, count * rows * chosen, size) for chosen in (full, alone))
        if alone.any() and np.allclose(paired, single) and np.bincount(group, rows * full).max() > 1:
            problem = "the count is the total of other rows. If it is meant so, say --blanks totals."
            table.check(alone, "count", f"{problem} {or_unseen}")
        once = np.bincount(group, rows * own).max() == 1
        if once and role != innermost and not own.all() and own[np.argmin(table.places())]:
            problem = "the cell is empty. If it stands for the one above, say --blanks above."
            table.check(~own, role, f"{problem} {or_unseen}")
    return none
