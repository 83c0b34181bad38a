"""Choosing rows by conditions such as `round>100`.

A condition is tried in Python on each distinct cell of its column. The cells that pass reach DuckDB as data,
so nothing that the user wrote is run, or becomes a part of a query.
"""

import operator
import re
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ..checks import Bools
from ._labels import BLANK, Coded, unknown
from ._roles import Setting
from ._source import WHERE, Source
from ._table import Table
from .cells import DATE, folded, number, plain, text
from .options import Options, is_action

_ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_COLUMN = r"\s*(?:`(?P<quoted>.+)`|(?P<column>[^<>=`]+?))"
_VALUE = r"""\s*(?:"([^"]*)"|'([^']*)'|([^,<>=\s"'][^,<>=]*+))\s*"""
_VALUES = rf"(?P<values>{_VALUE}(?:,{_VALUE})*)"
_FORMS = (
    re.compile(rf"{_COLUMN}\s*(?P<sign><=|>=|!=|==|=|<|>){_VALUES}"),
    re.compile(rf"{_COLUMN}\s+(?P<sign>not in|in)\s*[(\[]{_VALUES}"),
)


class Condition(NamedTuple):
    """A column, one of `<`, `<=`, `>`, `>=`, `=` and `!=`, and the values that it is compared with."""

    written: str
    column: str
    sign: str
    values: list[str]

    @classmethod
    def of(cls, written: str) -> "Condition":
        found = _FORMS[0].fullmatch(written) or _FORMS[1].fullmatch(re.sub(r"[)\]]\s*$", "", written))
        if found is None:
            raise ValueError(
                f"cannot read the condition {written!r}. Give each as a column, a sign and a value, as in "
                "'round>100', 'treatment=A,B' or 'site!=Bonn', and repeat --where for more (a list in where= "
                "in Python). In a shell, put it in quotes"
            )
        sign = {"==": "=", "in": "=", "not in": "!="}.get(found["sign"], found["sign"])
        values = ["".join(each) for each in re.findall(f"{_VALUE}(?:,|$)", found["values"])]
        return cls(written.strip(), found["quoted"] or found["column"], sign, list(map(text, values)))


def chosen_rows(source: Source, options: Options, setting: Setting) -> tuple[Source, list[str]]:
    """`source` with only the rows that meet every condition, and notes on the choice."""
    headers, allowed, notes = dict(source.headers), {}, []
    for i, condition in enumerate(map(Condition.of, options.where)):
        role, part = f"{WHERE}{i}", source.parts[0]
        standard = source.headers.get(condition.column, ()) if part.find(condition.column) is None else ()
        headers[role] = (part.header[part.position(standard[0] if len(standard) == 1 else condition.column)],)
        roles = {own for own, names in source.headers.items() if names == headers[role]}
        notes += _check_role(condition, roles, source, setting)
        cells, table = _distinct(replace(source, headers={role: headers[role]}), role, options)
        passes, blank = _passes(table, role, condition, options)
        if not passes.any():
            raise ValueError(f"no row of {source.name} has {condition.written}")
        if blank:
            notes.append(f"{blank:,} row(s) were left out because {headers[role][0]} is missing.")
        allowed[role] = cells[passes].tolist()
    every, chosen = replace(source, headers=headers, allowed=allowed, filtered=False), " AND ".join(allowed)
    if "episode" in headers and setting.horizon != 1 and not setting.tree:
        _check_whole_episodes(every, chosen)
    tally = every.fetch(f"SELECT {chosen} AS chosen, count(*) AS rows, 0 AS place FROM plays GROUP BY 1")
    kept, said = int(tally["rows"][tally["chosen"]].sum()), " and ".join(map(str.strip, options.where))
    if not kept:
        raise ValueError(
            f"no row of {source.name} has {said}; to take any of several values, list them: a=1,2"
        )
    note = f"Kept the {kept:,} of {int(tally['rows'].sum()):,} rows of {source.name} that have {said}."
    return replace(every, filtered=True), [note, *notes]


def _check_role(condition: Condition, roles: set[str], source: Source, setting: Setting) -> list[str]:
    """Refuse a choice that would cut paths that no episode column shows; warn of one that depends on play."""
    moves = "next_state" in source.headers and "episode" not in source.headers and setting.horizon != 1
    if moves and roles & {"state", "next_state", "terminated", "truncated"}:
        raise ValueError(
            f"the condition {condition.written!r} would drop some transitions and keep others that lead to "
            "their states; choose by a column that is constant within an episode"
        )
    if not any(is_action(role) or role in ("action", "outcome", "reward") for role in roles):
        return []
    return [
        f"The condition {condition.written} chooses rows by an action or an outcome, and the fit does not "
        "allow for that, so it can bias every estimate."
    ]


def _distinct(source: Source, role: str, options: Options) -> tuple[Any, Table]:
    """The distinct cells of a column as they are written, and as a table."""
    query = f"SELECT {role}, count(*) AS rows, min(place) AS place FROM plays GROUP BY 1"
    frame = source.fetch(query, numbered=True)
    table = Table.of(frame, source, lambda: frame, options.decimal)
    if all(part.column(source.headers[role][0]).kind != "text" for part in source.parts):
        table.decimal = "."
    return frame[role].to_numpy(object), table


def _passes(table: Table, role: str, condition: Condition, options: Options) -> tuple[Bools, int]:
    """Which cells meet the condition, and how many rows fail only because they are missing."""
    written = table.labels(role, blanks=True)
    table.columns[role] = cells = written.without(options.missing)
    blank = cells.codes == BLANK
    if condition.sign in _ORDERS:
        return _compared(table, role, condition) & ~blank, table.total(blank)
    equal = np.zeros(len(table), dtype=bool)
    for value in condition.values:
        if value in ("", "NA") or (value in options.missing and value not in written.labels):
            equal |= blank | _equal(table, role, written, value)
        elif (found := _equal(table, role, written, value)).any():
            equal |= found
        else:
            problem = unknown(f"{table.heading(role)} called", value, sorted(written.labels))
            raise ValueError(f"in the condition {condition.written!r}: {problem}")
    return equal if condition.sign == "=" else ~equal, 0


def _equal(table: Table, role: str, cells: Coded, value: str) -> Bools:
    """The cells that spell `value` or its number. But where it is spelled so, 1.1 is not 1.10."""
    if "." in value and value in cells.labels:
        return np.asarray(cells.through([plain(label) == plain(value) for label in cells.labels], False))
    spelled = cells.through([folded(label) == folded(value) for label in cells.labels], False)
    return np.asarray(spelled | (table.parsed(role)[0] == number(value)))


def _compared(table: Table, role: str, condition: Condition) -> Bools:
    cells, value, compare = (
        table.labels(role, blanks=True),
        ",".join(condition.values),
        _ORDERS[condition.sign],
    )
    if DATE.fullmatch(value):
        problem = f"the condition {condition.written!r} needs an ISO date here, such as 2024-01-31"
        table.check(
            cells.through([not DATE.fullmatch(label) for label in cells.labels], False), role, problem
        )
        # Against a day, a time of that day is equal.
        return np.asarray(
            cells.through(
                [compare(label[: 10 if len(value) == 10 else None], value) for label in cells.labels], False
            )
        )
    if not np.isfinite(number(value)):
        raise ValueError(
            f"in the condition {condition.written!r}, {condition.sign} needs one number, such as 0.5, or an "
            "ISO date, such as 2024-01-31"
        )
    table.only(cells.codes != BLANK).numbers(role, f", for the condition {condition.written!r}")
    return np.asarray(compare(table.parsed(role)[0], number(value)))


def _check_whole_episodes(source: Source, chosen: str) -> None:
    """Refuse a choice that keeps a part of an episode. Those that start alike in each file are its own."""
    order = next((role for role in ("step", "time") if role in source.headers), "NULL")
    pieces = (
        f"SELECT episode, bool_or({chosen}) AS partly, bool_and({chosen}) AS wholly, "
        f"min(coalesce(TRY_CAST({order}::VARCHAR AS DOUBLE)::VARCHAR, {order}::VARCHAR)) AS start, "
        f"min(place) FILTER (NOT ({chosen})) AS place FROM plays WHERE episode IS NOT NULL "
        "GROUP BY episode, part"
    )
    spans_files = "bool_or(partly) AND NOT bool_and(wholly) AND min(start) <> max(start)"
    query = (
        f"SELECT min(place) AS place FROM ({pieces}) GROUP BY episode "
        f"HAVING bool_or(partly AND NOT wholly) OR ({spans_files}) ORDER BY 1 LIMIT 1"
    )
    frame = source.fetch(query, numbered=True, by="episode").sort_values("place")[:1]
    Table.of(frame, source, lambda: frame).check(
        np.ones(len(frame), dtype=bool),
        "episode",
        "the conditions drop this row but keep others of its episode, which would break it. Choose by a "
        "column that is constant within an episode. If each row is a game of its own, say "
        "--independent-rounds; if ids repeat, map every column that tells episodes apart "
        "(independent_rounds= or columns= in Python)",
    )
