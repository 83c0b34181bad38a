"""Which plays share an eta."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ...envs.checks import Floats, listed
from ...envs.game import Game
from ...envs.rollouts import Rollouts
from ...envs.simultaneous import SimultaneousGame
from ._members import MARKET, members
from ._settings import Spline

#: Each eta's interval is a search in all of them, so the time grows with the cube of their number.
MOST_ETAS = 200


class Groups(NamedTuple):
    """Several etas, and how they mix into that of each state.

    Attributes:
        names: Such as "eta[treatment=high]".
        shares: For each game (S or 1, etas), with rows that sum to 1; or with a first axis of seats.
        are_seats: Whether each seat has one of the etas. A state's is then their mean.
    """

    names: tuple[str, ...]
    shares: tuple[Floats, ...]
    are_seats: bool = False


def groups(by: str | Spline, games: Sequence[Game], data: Sequence[Rollouts]) -> Groups:
    """The groups that `fit`'s option `by` asks for."""
    if by == "seat":
        return _seats(games)
    if by == "player" and MARKET in games[0].contexts:
        names, shares = members(games[0])
        if len(names) > MOST_ETAS:
            raise ValueError(
                f"there are {len(names):,} players, and the limit is {MOST_ETAS} etas; fit sessions apart"
            )
        return Groups(tuple(f"eta[{name}]" for name in names), (shares,))
    if by == "game" and len(games) > 1:
        return Groups(_names("game", range(len(games))), tuple(np.eye(len(games))[:, None]))
    column = by.column if isinstance(by, Spline) else by
    values = [_values(game, column) for game in games]
    visits = [
        sum(t.sum(axis=(0, 2)) for t in plays.counts(game)) for game, plays in zip(games, data, strict=True)
    ]
    seen, weights = (np.concatenate(each) for each in (values, visits))
    seen, weights = seen[weights > 0], weights[weights > 0]
    found = _along(by, values, seen, weights) if isinstance(by, Spline) else _levels(column, values, seen)
    for game, shares in zip(games, found.shares, strict=True):
        _require_closed(game, shares, column)
    return found


def _names(column: str, levels: Any) -> tuple[str, ...]:
    return tuple(f"eta[{column}={f'{each:.12g}' if isinstance(each, float) else each}]" for each in levels)


def _seats(games: Sequence[Game]) -> Groups:
    players = games[0].players
    if any(game.players != players for game in games):
        raise ValueError("an eta for each seat needs games with the same number of players")
    shares = np.full((1, players), 1 / players)
    return Groups(tuple(f"eta[{name}]" for name in games[0].seat_names), (shares,) * len(games), True)


def _values(game: Game, column: str) -> np.typing.NDArray[Any]:
    """Each state's value of `column`."""
    if not game.simultaneous:
        raise ValueError(
            f"by is {column!r}, but a tree has no contexts; use by='seat', or give a list with each group's "
            "plays and by='game'"
        )
    if column in game.contexts:
        return np.asarray(game.contexts[column])
    if column == "state":
        return np.array([str(label) for label in game.point_labels[0]], dtype=object)
    offered = listed([repr(name) for name in ("seat", "state", "player", *game.contexts)], "or")
    raise ValueError(
        f"by is {column!r}; it must be {offered}, or 'game' in a pooled fit. For a column of the plays, give "
        f"them as a data frame, or read them and the game with context=[{column!r}]"
    )


def _levels(column: str, values: Sequence[np.typing.NDArray[Any]], seen: np.typing.NDArray[Any]) -> Groups:
    """An eta for each value that was seen: numbers in rising order, and text in the order of the states."""
    levels = np.unique(seen).tolist() if seen.dtype.kind in "iuf" else list(dict.fromkeys(seen.tolist()))
    if len(levels) < 2:
        raise ValueError(f"all the plays have the same {column!r}, so they are one group; leave out by=")
    if len(levels) > MOST_ETAS:
        raise ValueError(
            f"{column!r} has {len(levels):,} values, and the limit is {MOST_ETAS} etas; put them in bins, or "
            f"let eta change smoothly with by=inverse.Spline({column!r}) (--knots)"
        )
    shares = [np.column_stack([own == level for level in levels]).astype(float) for own in values]
    for own in shares:
        own[~own.any(axis=1), 0] = 1.0  # nobody was seen there
    return Groups(_names(column, levels), tuple(shares))


def _along(
    spline: Spline, values: Sequence[np.typing.NDArray[Any]], seen: np.typing.NDArray[Any], weights: Floats
) -> Groups:
    """An eta at each knot, and a natural cubic spline through those."""
    from scipy.interpolate import CubicSpline

    if seen.dtype.kind not in "iuf" or not np.isfinite(seen).all():
        raise ValueError(f"a spline needs a number for every play, and {spline.column!r} has text or blanks")
    levels = np.linspace(0, 1, spline.knots)
    knots = np.unique(np.quantile(seen, levels, weights=weights, method="inverted_cdf")).astype(float)
    if len(knots) < spline.knots:
        raise ValueError(
            f"{spline.column!r} has too few distinct values for {spline.knots} knots; use fewer, or give "
            f"each value its own eta with by={spline.column!r}"
        )
    basis = CubicSpline(knots, np.eye(len(knots)), bc_type="natural")
    shares = (basis(np.clip(np.nan_to_num(own, nan=knots[0]), knots[0], knots[-1])) for own in values)
    return Groups(_names(spline.column, knots.tolist()), tuple(shares))


def _require_closed(game: Game, shares: Floats, column: str) -> None:
    """A state's eta is taken into its rewards. That is right only if play stays at one eta."""
    if not game.dynamic:
        return
    assert isinstance(game, SimultaneousGame)
    changes = column not in game.contexts
    if (moves := game.moves()) is not None:
        rows, after = moves.nonzero()
        before, kinds = (
            rows // game.live[0].size % len(shares),
            np.unique(shares, axis=0, return_inverse=True)[1],
        )
        live = game.live_points(0)
        changes = bool(np.any((kinds[before] != kinds[after]) & live[before] & live[after]))
    if changes:
        raise ValueError(f"{column!r} changes within an episode; a column for by= must be constant in each")
