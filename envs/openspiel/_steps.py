"""Steps of an OpenSpiel game. A step is one decision, by one seat or all, and the chance moves after it."""

import math
import random
from collections.abc import Callable, Iterable, Mapping, Sequence
from reprlib import repr as brief
from typing import Any, TypeAlias

import numpy as np

from .._constant_sum import zero_sum_form
from ..checks import Floats, numbers

#: Each seat's action, by OpenSpiel's numbers; None where it has no move.
Actions: TypeAlias = tuple[int | None, ...]
#: What a step pays, by feature name and seat. What is left out counts as 0.
Amounts: TypeAlias = dict[tuple[str, int], float]


class TooLarge(ValueError):
    """A game that cannot be listed within the limit."""


def is_public(game: Any) -> bool:
    """Whether the game has perfect information."""
    kind = game.get_type()
    return bool(kind.information == kind.Information.PERFECT_INFORMATION)


def choices(state: Any) -> tuple[list[Any], ...]:
    """Each seat's legal actions at a decision, or [None] where it has no move."""
    seats = range(state.num_players())
    if state.is_simultaneous_node():
        return tuple([state.legal_actions(seat) or [None] for seat in seats])
    mover = state.current_player()
    return tuple([state.legal_actions() if seat == mover else [None] for seat in seats])


def child(state: Any, actions: Actions) -> Any:
    """The state after a decision, before any chance move."""
    if not state.is_simultaneous_node():
        return state.child(actions[state.current_player()])
    state = state.clone()
    _apply_all(state, actions)
    return state


def move_at_random(state: Any, rng: random.Random) -> int:
    """Make one move in place, for chance or the players, and return how many there were."""
    if state.is_simultaneous_node():
        offers = choices(state)
        _apply_all(state, tuple(map(rng.choice, offers)))
        return math.prod(map(len, offers))
    actions = state.legal_actions()
    state.apply_action(rng.choice(actions))
    return len(actions)


def _apply_all(state: Any, actions: Actions) -> None:
    state.apply_actions([-1 if action is None else action for action in actions])


class Features:
    """The user's `features(before, actions, after)`, checked.

    Attributes:
        for_each: Whether it gives each player's features, and not only player 0's; None until it has.
    """

    def __init__(self, function: Callable[[Any, Actions, Any], Any]) -> None:
        if not callable(function):
            raise TypeError(
                f"features is {brief(function)}; it must be a function of (before, actions, after)"
            )
        self._function, self._count = function, -1
        self.for_each: bool | None = None

    def __call__(self, before: Any, actions: Actions, after: Any) -> Amounts:
        given = self._function(before, actions, after)
        named = isinstance(given, Mapping)
        values = np.atleast_1d(numbers("the value of features", list(given.values()) if named else given))
        if not values.size:
            return {}
        for_each = values.ndim == 2
        table = (values if named else values.T) if for_each else values[:, None]
        fits = values.ndim <= 2 and table.shape[1] == (len(actions) if for_each else 1)
        if not fits or self.for_each is (not for_each) or not (named or self._count in (-1, len(table))):
            raise ValueError(
                f"features gave {brief(given)}; it must give a dict of numbers, or equally many at every "
                "step. In a general-sum game, it gives a dict of lists with a number for each player, or an "
                "array (players, features)"
            )
        self.for_each, self._count = for_each, self._count if named else len(table)
        names = map(str, given) if named else (f"w{j}" for j in range(len(table)))
        rows = zip(names, table.tolist(), strict=True)
        return {(name, seat): value for name, row in rows for seat, value in enumerate(row)}


def seats_paid(returns: Sequence[Sequence[float]], features: Features | None, players: int) -> int:
    """How many seats' amounts make the game: 1 if player 0's say it all, given the `returns` at its ends."""
    if features is not None and features.for_each:
        return players
    table = np.reshape(returns, (-1, players)).T
    live = np.ones((1, len(returns)), dtype=bool)
    if players == 2 and (not returns or zero_sum_form(np.zeros((*table.shape, 0)), table, live)):
        return 1
    if features is not None:
        raise ValueError(
            "the game is not constant-sum, so features must give each player's: a dict of lists with a "
            "number for each player, or an array (players, features)"
        )
    return players


def added(first: Amounts, second: Amounts, times: float = 1.0) -> Amounts:
    """`first + times * second`."""
    return first | {key: first.get(key, 0.0) + times * value for key, value in second.items()}


def names_of(rows: Iterable[Amounts]) -> list[str]:
    """The features that `rows` name, in order of first use."""
    names = list(dict.fromkeys(name for row in rows for name, _ in row))
    if not names:
        raise ValueError("features gave no feature at any step; it must name at least one")
    return names


def as_array(rows: Sequence[Amounts], names: Sequence[str], seats: int) -> Floats:
    """(seats, rows, names)."""
    table = [row.get((name, seat), 0.0) for seat in range(seats) for name in names for row in rows]
    return np.array(table).reshape(seats, len(names), len(rows)).swapaxes(1, 2)


def with_seats(table: Floats) -> Floats:
    """`table`, without its axis of seats if that has only player 0."""
    return table if len(table) > 1 else np.asarray(table[0])
