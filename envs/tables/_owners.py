"""Whose reward each numeric column of a game table belongs to."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from ._labels import listed
from ._table import Table
from .cells import heading
from .options import Options, is_payoff

#: A feature's name, then a player's number.
_OWN = re.compile(r"(.*[^ _.-])[ _.-](0|[1-9][0-9]?)")


class Layout(NamedTuple):
    """Where the columns go in a game's rewards.

    Attributes:
        names: The features. None is the known reward.
        places: For each column's role, its player (None for all, or for player 0 of a zero-sum game) and
            its index in `names`.
    """

    zero_sum: bool
    names: list[str | None]
    places: dict[str, tuple[int | None, int]]


def own_columns(feature: str, header: Sequence[str]) -> list[str]:
    """The columns `FEATURE_0`, `FEATURE_1`... of `header`."""
    return [name for name in header if (own := _OWN.fullmatch(name)) and heading(own[1]) == heading(feature)]


def layout(table: Table, roles: Sequence[str], players: int, options: Options) -> Layout:
    """The place of each of the numeric columns `roles`."""
    headings = {role: table.heading(role) for role in roles if role != "payoff" and not is_payoff(role)}
    if _is_zero_sum(table, roles, list(headings.values()), players, options):
        places = {role: (None, j) for j, role in enumerate(roles)}
        return Layout(True, [headings.get(role) for role in roles], dict(places))

    _check_payoffs(table, roles, players)
    found, index = Layout(False, [], {}), dict[str | None, int]()
    for role in roles:
        if is_payoff(role):
            name, player = None, int(role.rpartition("_")[2])
        elif own := _OWN.fullmatch(headings[role]):
            name, player = own[1], int(own[2])
        else:
            name, player = headings[role], None
        if (j := index.setdefault(name and heading(name), len(index))) == len(found.names):
            found.names.append(name)
        if player is not None and player >= players:
            raise ValueError(
                f"{table.name} has the column {table.heading(role)!r}, but its players are numbered from 0 "
                f"to {players - 1}. Renumber the columns, or if the number is a part of the feature's name, "
                "leave out the mark before it"
            )
        for other, (owner, k) in found.places.items():
            if k == j and (player == owner or None in (player, owner)):
                raise ValueError(
                    f"{table.name} has both {table.heading(other)!r} and {table.heading(role)!r}; a feature "
                    "has one column for all players, or at most one for each"
                )
        found.places[role] = player, j
    shared = [headings[role] for role, (player, _) in found.places.items() if player is None]
    if options.features is None and (twins := _for_each_player(shared, players, re.compile(r"(.*\D)(\d+)"))):
        raise ValueError(
            f"{table.name} has {listed(twins)}, which may be each player's values of one feature. If so, put "
            "_ before each number; if not, name each feature with --feature (features= in Python)"
        )
    table.notes += _notes(table, found, shared, players)
    return found


def _is_zero_sum(
    table: Table, roles: Sequence[str], headings: list[str], players: int, options: Options
) -> bool:
    """Whether the table holds only player 0's rewards. Where that is unclear, ask."""
    by_stem = not set(map(heading, options.features or ())) <= set(map(heading, headings))
    if players > 2 or any(map(is_payoff, roles)):
        if options.zero_sum:
            has = f"{players} players" if players > 2 else "a payoff for each player"
            raise ValueError(
                f"{table.name} has {has}, so it is not read as zero-sum; leave that option out, or to take "
                "one column as player 0's payoff, say --column payoff=NAME (columns= in Python)"
            )
        return False
    if options.zero_sum is not None or options.features is not None or "payoff" in roles:
        return not by_stem if options.zero_sum is None else options.zero_sum
    if twins := _for_each_player(headings, players, _OWN):
        raise ValueError(
            f"{table.name} has {twins[0]!r} and {twins[1]!r}. If they are each player's values of one "
            "feature, say --general-sum (zero_sum=False in Python); if they are two features of what player "
            "1 pays player 0, say --zero-sum (zero_sum=True)"
        )
    return True


def _for_each_player(headings: Sequence[str], players: int, pattern: re.Pattern[str]) -> list[str]:
    """The first set of columns whose names differ only in a number that runs over the players."""
    families: dict[str, dict[int, str]] = {}
    for name in headings:
        if found := pattern.fullmatch(name):
            families.setdefault(heading(found[1]), {})[int(found[2])] = name
    numberings = (set(range(players)), set(range(1, players + 1)))
    return next((list(own.values()) for own in families.values() if set(own) in numberings), [])


def _check_payoffs(table: Table, roles: Sequence[str], players: int) -> None:
    needed, given = [f"payoff_{seat}" for seat in range(players)], list(filter(is_payoff, roles))
    if "payoff" in roles or (given and set(given) != set(needed)):
        has = listed([table.heading(role) for role in roles if role in (*given, "payoff")])
        raise ValueError(
            f"{table.name} has numbers in {has}, but a general-sum game of {players} players needs "
            f"{', '.join(needed)}, numbered as the actions are. Fill them in or rename them, or map each, as "
            "in --column payoff_0=NAME (columns= in Python)"
        )


def _notes(table: Table, found: Layout, shared: list[str], players: int) -> list[str]:
    owned = [j for player, j in found.places.values() if player is not None]
    partly = [name for j, name in enumerate(found.names) if 0 < owned.count(j) < players]
    notes = [f"In {table.name}, every player has the same {listed(shared)}."] if shared else []
    return notes + [f"In {table.name}, a player with no column for {listed(partly)} has 0."] * bool(partly)
