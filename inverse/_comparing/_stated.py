"""Rewards that are given as players, and how they are told from policies."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...envs.checks import Floats, expect_shape, numbers
from ...envs.game import Game
from ..text import listed

#: The keys with which a dict of one entry says what it holds.
FORMS = {"weights": "weights", "rewards": "a reward table", "policy": "a policy"}
#: Rows whose sums are this near 1 may be probabilities that were rounded.
NEARLY_ONE = 0.05


@dataclass(frozen=True, eq=False)
class Stated:
    """A reward that was given, and not fitted.

    Attributes:
        table: (1 or H, the axes of the game's known reward), with any known reward in it.
        weights: As given, or None if the table was.
    """

    table: Floats
    weights: Floats | None = None

    def played(self, game: Game) -> Game:
        """`game` with this reward for its own."""
        weights = np.eye(len(self.table)) if len(self.table) > 1 else [1.0]
        features = np.moveaxis(self.table, 0, -1)
        changes = {"symmetric": False} if game.symmetric and self.weights is None else {}
        return game.replace(
            features=features, weights=weights, known_reward=None, feature_names=None, **changes
        )


def read(game: Game, given: Any, seat: int | None) -> Any:
    """A `Stated` reward if `given` is one; a policy without its key; and anything else as it is."""
    form, value = labelled(given) or (_form(game, given, seat), given)
    if form == "weights":
        if not len(game.feature_names):
            raise ValueError("the game has no features to weigh; give a table, as {'rewards': table}")
        weights = game.replace(weights=value).weights
        return Stated(
            game.rewards(weights) if game.zero_sum else game.player_rewards(weights).swapaxes(0, 1), weights
        )
    if form == "rewards":
        table = numbers("the reward table", value)
        expect_shape("the reward table", table.shape, _table_shapes(game))
        if game.zero_sum:
            return Stated(table.reshape(-1, *game.cells))
        return Stated(table.reshape(game.players, -1, *game.cells).swapaxes(0, 1))
    return value


def labelled(given: Any) -> tuple[str, Any] | None:
    """The form and the value, if `given` is a dict that says which it holds, or has weights by name."""
    if not isinstance(given, Mapping):
        return None
    if len(given) == 1:
        ((key, value),) = given.items()
        if key in FORMS and not np.isscalar(value):
            return key, value
    return "weights", given


def as_array(given: Any, players: int = 2) -> Floats | None:
    """`given` as an array, if it holds only numbers. A tuple with an array a player holds policies."""
    if isinstance(given, tuple) and len(given) == players and not np.isscalar(given[0]):
        return None
    if isinstance(given, list | tuple) or (hasattr(given, "__array__") and not hasattr(given, "columns")):
        with suppress(ValueError):  # the rows of a pair of policies may differ in length
            if (array := np.asarray(given)).dtype.kind in "biuf":
                return array.astype(float, copy=False)
    return None


def _form(game: Game, given: Any, seat: int | None) -> str:
    """The one form that a bare array can have."""
    if (array := as_array(given, game.players)) is None:
        return "policy"
    d = len(game.feature_names)
    fits = {
        "weights": array.shape in ((d,), (game.horizon, d)),
        "rewards": array.shape in _table_shapes(game).values(),
        "policy": _may_be_policy(game, array, seat),
    }
    forms = [form for form, does in fits.items() if does]
    if len(forms) > 1:
        ways = " or ".join(f"{{{form!r}: array}}" for form in forms)
        alone = ". One seat's policy needs seat=0 or seat=1" * (fits["policy"] and seat is None)
        raise ValueError(
            f"in this game, {listed([FORMS[form] for form in forms])} can each have the shape "
            f"{array.shape}; say which it is, as {ways}{alone}"
        )
    if not forms and not _are_probabilities(array):
        raise ValueError(
            f"it has shape {array.shape}, and does not hold probabilities; weights have shape ({d},), and a "
            f"reward table {game.features.shape[:-1]}"
        )
    return forms[0] if forms else "policy"


def _table_shapes(game: Game) -> dict[str, tuple[int, ...]]:
    cells = game.live.shape
    if not game.zero_sum:
        own = "S, a_1, ..., a_N" if game.simultaneous else "leaves"
        steps = {"": (), "1, ": (1,), "H, ": (game.steps,)}
        shapes = {f"(N, {name}{own})": (game.players, *step, *cells) for name, step in steps.items()}
        return shapes | ({"(N, a_1, ..., a_N)": (game.players, *cells[1:])} if cells[0] == 1 else {})
    if not game.simultaneous:
        return {"(leaves,)": cells, "(1, leaves)": (1, *cells)}
    shapes = {"(S, m, n)": cells, "(1, S, m, n)": (1, *cells), "(H, S, m, n)": (game.steps, *cells)}
    return shapes | ({"(m, n)": cells[1:]} if cells[0] == 1 else {})


def _may_be_policy(game: Game, array: Floats, seat: int | None) -> bool:
    """Where one seat is judged, its policy's shape is enough: a faulty policy must not pass for a reward."""
    shapes = [[(game.steps, *legal.shape)[i:] for i in range(3)] for legal in game.legal]
    if seat is not None and array.shape in shapes[seat]:
        return True
    has_all = array.shape[:1] == (game.players,) and all(array.shape[1:] in own for own in shapes)
    return (has_all or any(array.shape in own for own in shapes)) and _are_probabilities(array)


def _are_probabilities(array: Floats) -> bool:
    return bool(array.ndim and (array >= 0).all() and (np.abs(array.sum(axis=-1) - 1) < NEARLY_ONE).all())
