"""From a source of plays to its table: the rows one by one if they are few, and else their tally."""

import math
from dataclasses import replace
from typing import Any

from .._episodes import REPEATED
from ._dask import Partitions, dask_parts, is_dask
from ._paths import open_parts
from ._query import Query
from ._roles import Setting, count_players, roles_of, sought
from ._shortcuts import linked_quickly, repeats
from ._source import Source
from ._table import Table
from ._where import chosen_rows
from .cells import DATE, number, text
from .options import CLUSTERS, SEQUENCE, Options

KEPT_ROWS = 1_000_000
NO_LENGTH = (
    "the plays have steps or next states, but the game has no length. Give --horizon (the number of "
    "steps), --discount (no last step), or --independent-rounds if each row is a game of its own "
    "(horizon=, discount= or independent_rounds=True in Python)"
)


def load(plays: Any, options: Options, setting: Setting) -> Table:
    source = _source(plays, options, setting)
    roles = sorted(source.headers, key=lambda role: source.parts[0].position(source.headers[role][0]))
    source, notes = chosen_rows(source, options, setting) if options.where else (source, [])
    one_step = setting.horizon == 1
    few = source.is_in_order and sum(part.rows for part in source.parts) <= KEPT_ROWS
    query = Query(
        roles,
        ignored=SEQUENCE[1:] if options.independent_rounds else (),
        filled=options.blanks == "above",
        seats=seat_spellings(options, setting) if "action" in roles and not setting.tree else (),
        linked="episode" in roles and not one_step and not setting.tree,
        kept=few or options.aggregate is False,
        chosen=bool(options.where),
        absent=[value for value in map(number, options.missing) if math.isfinite(value)],
        steps=setting.horizon is not None,
    )
    if not source.is_in_order and (query.kept or query.filled):
        raise ValueError(
            "a Dask frame is always reduced to counts; to keep its rows or fill blanks, pass frame.compute()"
        )
    if one_step and "episode" in roles and not setting.gameless:
        query = _rounds(source, query, options, setting)
    elif query.linked and _repeats_one_state(source, options, setting):
        query = replace(query, clustered=repeats(source, query))

    quick = query.linked and not (query.kept or query.clustered)
    table = linked_quickly(source, query, options.decimal) if quick else None
    if table is None:
        table = Table.read(source, query, options.decimal)
        if source.is_in_order and source.parts[1:] and _clashes(table):
            table = Table.read(source, replace(query, apart=True), options.decimal)
    table.notes += notes
    if table.apart:
        table.notes.append("Ids repeat from file to file, so each file's episodes and rounds are kept apart.")
    if not query.kept:
        table.notes.append("The plays were reduced to counts.")
    return table


def seat_spellings(options: Options, setting: Setting) -> list[list[str]]:
    """What the seat column may call each seat, in lower case."""
    if options.seats:
        names = [[text(name).lower()] for name in options.seats]
    else:
        names = [[str(i), f"player_{i}"] for i in range(setting.players)]
    return [[*own, f"{own[0]}.0"] for own in names]


def players_in(plays: Any, options: Options) -> int:
    """How many players have a column of actions, for plays that come without a game."""
    marks = sought(options, Setting(1))
    parts = dask_parts(plays)[1] if is_dask(plays) else open_parts(plays, marks, "the table of plays")
    return count_players(parts[0], options.mapped)


def _source(plays: Any, options: Options, setting: Setting) -> Source:
    if is_dask(plays):
        frame, parts = dask_parts(plays)
        source: Source = Partitions(
            parts, roles_of(parts[:1], options, setting), options.missing, frame=frame
        )
    else:
        parts = open_parts(plays, sought(options, setting), "the table of plays")
        source = Source(parts, roles_of(parts, options, setting), options.missing)
    if setting.horizon != 1 and _steps_are_times(source):
        headers = {"time" if role == "step" else role: names for role, names in source.headers.items()}
        return replace(source, headers=headers)
    return source


def _steps_are_times(source: Source) -> bool:
    if not {"step", "episode"} <= source.headers.keys():
        return False
    (name,) = source.headers["step"]
    if all(part.column(name).kind != "text" for part in source.parts):
        return False
    return any(map(DATE.fullmatch, Table.head(source, name).labels("cells", blanks=True).labels[:1]))


def _rounds(source: Source, query: Query, options: Options, setting: Setting) -> Query:
    """The query for a game of one step, in which an episode of several rounds is by default a cluster."""
    free = {*source.headers, *options.mapped}.isdisjoint(CLUSTERS)
    unsure = not setting.length_known and "step" not in query.roles
    if (free or unsure) and repeats(source, query):
        if unsure:
            raise ValueError(f"{source.name}: {NO_LENGTH}")
        return replace(query, clustered=True)
    idle = options.independent_rounds and not query.round_keys
    return replace(query, ignored=SEQUENCE) if idle else query


def _repeats_one_state(source: Source, options: Options, setting: Setting) -> bool:
    """Whether each step is a round of the same game, and no clusters are named."""
    one_state = "state" not in source.headers or len(setting.known.get("state", ())) == 1
    return one_state and not options.contexts and {*source.headers, *options.mapped}.isdisjoint(CLUSTERS)


def _clashes(table: Table) -> bool:
    """Whether some episode has a step twice, or some round a seat."""
    return any(
        role in table and (table.parsed(role)[0] == value).any()
        for role, value in (("gap", REPEATED), ("clash", 1))
    )
