"""Steps of an OpenSpiel game. A step is one decision, by one seat or both, and the chance moves after it."""

import random
from collections.abc import Callable, Iterable, Mapping, Sequence
from reprlib import repr as brief
from typing import Any, TypeAlias

import numpy as np

from ..checks import Floats, Pair, numbers

#: Each seat's action, by OpenSpiel's numbers; None where it has no move.
Actions: TypeAlias = Pair[int | None]
#: What a step pays, by feature name. A name that is left out counts as 0.
Amounts: TypeAlias = dict[str, float]


class TooLarge(ValueError):
    """A game that cannot be listed within the limit."""


def is_public(game: Any) -> bool:
    """Whether the game has perfect information."""
    kind = game.get_type()
    return bool(kind.information == kind.Information.PERFECT_INFORMATION)


def choices(state: Any) -> Pair[list[Any]]:
    """Each seat's legal actions at a decision, or [None] where it has no move."""
    if state.is_simultaneous_node():
        return state.legal_actions(0) or [None], state.legal_actions(1) or [None]
    return ([None], state.legal_actions()) if state.current_player() else (state.legal_actions(), [None])


def child(state: Any, actions: Actions) -> Any:
    """The state after a decision, before any chance move."""
    if not state.is_simultaneous_node():
        return state.child(actions[state.current_player()])
    state = state.clone()
    _apply_both(state, actions)
    return state


def move_at_random(state: Any, rng: random.Random) -> int:
    """Make one move in place, for chance or the players, and return how many there were."""
    if state.is_simultaneous_node():
        first, second = choices(state)
        _apply_both(state, (rng.choice(first), rng.choice(second)))
        return len(first) * len(second)
    actions = state.legal_actions()
    state.apply_action(rng.choice(actions))
    return len(actions)


def _apply_both(state: Any, actions: Actions) -> None:
    state.apply_actions([-1 if action is None else action for action in actions])


class Features:
    """The user's `features(before, actions, after)`, checked."""

    def __init__(self, function: Callable[[Any, Actions, Any], Any]) -> None:
        if not callable(function):
            raise TypeError(
                f"features is {brief(function)}; it must be a function of (before, actions, after)"
            )
        self._function, self._count = function, -1

    def __call__(self, before: Any, actions: Actions, after: Any) -> Amounts:
        given = self._function(before, actions, after)
        named = isinstance(given, Mapping)
        values = np.atleast_1d(numbers("the value of features", list(given.values()) if named else given))
        if values.ndim > 1 or (not named and self._count not in (-1, len(values))):
            raise ValueError(
                f"features gave {brief(given)}; it must give a dict of numbers, or equally many at every step"
            )
        if not named:
            self._count = len(values)
        names = map(str, given) if named else (f"w{j}" for j in range(len(values)))
        return dict(zip(names, values.tolist(), strict=True))


def added(first: Amounts, second: Amounts, times: float = 1.0) -> Amounts:
    """`first + times * second`."""
    return first | {name: first.get(name, 0.0) + times * value for name, value in second.items()}


def names_of(rows: Iterable[Amounts]) -> list[str]:
    """The features that `rows` name, in order of first use."""
    names = list(dict.fromkeys(name for row in rows for name in row))
    if not names:
        raise ValueError("features gave no feature at any step; it must name at least one")
    return names


def as_array(rows: Sequence[Amounts], names: Sequence[str]) -> Floats:
    """(rows, names)."""
    return np.array([[row.get(name, 0.0) for name in names] for row in rows]).reshape(len(rows), len(names))
