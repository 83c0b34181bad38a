"""Linking the episodes of a long log without sorting it.

Each shortcut gives the table that sorting would, or None if it cannot show that.
"""

from dataclasses import replace

import numpy as np

from .._episodes import NEXT, REPEATED
from ..checks import Bools
from ..groups import distinct_rows
from ._labels import BLANK, Coded
from ._query import CHECKSUM, STEP, Query
from ._source import Source
from ._table import Table


def linked_quickly(source: Source, query: Query, decimal: str | None) -> Table | None:
    """The tally of a log with steps, whose episodes all start at the first step that its head has."""
    if "step" not in query.roles or query.seats or query.filled:
        return None
    steps = Table.head(source, source.headers["step"][0]).parsed("cells")[0]
    if not len(steps := steps[np.isfinite(steps)]) or steps.min() < 0 or steps.max() > 2**53:
        return None
    query = replace(query, span=(int(steps.min()), int(steps.max())))
    starts = f"{STEP} = {int(steps.min()):d}"
    if repeats(source, query, starts):
        query = replace(query, apart=True)
        if not source.is_in_order or len(source.parts) == 1 or repeats(source, query, starts):
            return None
    # Each episode has one start, so two spellings of its id would show as a break in it.
    source = replace(source, verbatim=True)
    table = _by_checksums(source, query, decimal) if "next_state" in query.roles else None
    return _in_order(source, query, decimal) if table is None and source.is_in_order else table


def _in_order(source: Source, query: Query, decimal: str | None) -> Table | None:
    """The tally, if the log lists one episode after another."""
    assert query.span is not None
    table = Table.read(source, query, decimal)
    begins, follows = table.parsed("begins")
    sound = REPEATED not in table.parsed("gap")[0] and table.blank("bad_step").all()
    return table if sound and (begins[~follows] == query.span[0]).all() else None


def repeats(source: Source, query: Query, starts: str | None = None) -> bool:
    """Whether some episode has several rounds, or several `starts`. A start without an id counts as such."""
    rows = f"FROM {query.rows()[0]} WHERE {'true' if starts else 'episode IS NOT NULL'}"
    # Ids that rise cannot repeat, which takes no memory to see.
    same_file = "AND part = lag(part) OVER ()" if query.apart else ""
    falls = f"SELECT 1 {rows} QUALIFY episode IS NULL OR episode <= lag(episode) OVER () {same_file} LIMIT 1"
    twice = f"SELECT 1 {rows} GROUP BY {query.episode} HAVING episode IS NULL OR count(*) > 1 LIMIT 1"
    return all(
        len(source.fetch(sql, numbered=query.filled, by="episode", where=starts or "true"))
        for sql in ((falls, twice) if source.is_in_order else (twice,))
    )


def _by_checksums(source: Source, query: Query, decimal: str | None) -> Table | None:
    """The tally, if each episode goes from step to step as its `next_state` says, in any order of rows.

    A group has the sums of a hash of its rows' (episode, step), as `enters`, and of (episode, step + 1), as
    `leaves`. In sound episodes, what leaves for a state is what enters it, except at the first step.
    """
    table = Table.read(source, replace(query, linked=False), decimal)
    assert query.span is not None
    state, following = (table.labels(role, blanks=True) for role in ("state", "next_state"))
    contexts = {role: table.labels(role, blanks=True) for role in query.roles if role.startswith("context_")}
    target = following.within(state.labels)
    keys = [np.concatenate([state.codes, target]), *(np.tile(one.codes, 2) for one in contexts.values())]
    if query.steps:
        if ((step := table.parsed("step")[0]) != np.floor(step.clip(0, 2**53))).any():
            return None
        keys.append(np.concatenate([step, step + 1]).astype(np.int64))
        opens, closes = step == query.span[0], step == step.max()
    elif table.blank("opens").any():
        return None
    else:
        opens, closes = table.flags("opens"), table.flags("closes")
    groups, size = distinct_rows(keys, 2 * len(table))
    enters, leaves = (table.ids(name) for name in ("enters", "leaves"))

    def balanced(goes_on: Bools) -> bool:
        balance = np.zeros(size, dtype=np.int64)
        np.add.at(balance, groups, np.concatenate([enters * ~opens, -leaves * goes_on]))
        return not (balance % CHECKSUM).any()

    unflagged = target >= 0
    for role in ("terminated", "truncated"):
        unflagged &= table.parsed(role)[0] != 1 if role in table else True
    # Every episode may be cut off at one step, unmarked.
    goes_on = next(filter(balanced, (unflagged & ~closes, unflagged)), None)
    if goes_on is None:
        return None
    table.columns["gap"] = np.where(goes_on, NEXT, np.nan)
    for role, column in (contexts | {"state": Coded(target, state.labels)}).items():
        table.columns[f"then_{role}"] = Coded(np.where(goes_on, column.codes, BLANK), column.labels)
    return table
