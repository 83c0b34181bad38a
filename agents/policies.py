"""The one door through which arrays, agents, SB3 models and results become policy tables."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ..envs.catalogue import require_table
from ..envs.checks import SEATS, Bools, Floats, Pair, distributions, expect_shape, numbers
from ..envs.environments.models import checked_model, predictions
from ..envs.game import Game
from ..envs.openspiel.policies import is_openspiel_policy, openspiel_table
from ..envs.simulator import played_actions
from ._protocol import Tabulated

#: How many observations an agent is shown at once.
PIECE = 4096


def policy_tables(game: Game, players: Any) -> Pair[Floats]:
    """`policy_table` for both seats, from a result that has `.policies`, an OpenSpiel policy or a pair."""
    pair = (players, players) if is_openspiel_policy(players) else getattr(players, "policies", players)
    if not isinstance(pair, tuple | list | np.ndarray) or len(pair) != 2:
        raise TypeError(
            f"policies is a {type(players).__name__}; it must be an equilibrium, a result of training, "
            "or a pair with one policy for each seat"
        )
    return policy_table(game, 0, pair[0]), policy_table(game, 1, pair[1])


def policy_table(game: Game, seat: int, policy: Any) -> Floats:
    """What `tabulate` returns, as a view that may be read-only."""
    game, seat = checked_game(game), seat_index(seat)
    name, legal = f"{SEATS[seat]}'s policy", game.legal[seat]
    table, full = numbers(name, _probabilities(game, seat, policy)), (game.steps, *legal.shape)
    shapes = {"(H, S, actions)": full, "(S, actions)": full[1:], "(actions,)": full[2:]}
    expect_shape(name, table.shape, shapes)
    table = np.broadcast_to(distributions(name, table), full)
    if legal.all() or not (table.any(axis=0) & ~legal).any():
        return table
    played = np.zeros(full)
    np.add.at(played, (*np.indices(full, sparse=True)[:2], played_actions(legal)), table)
    return played


def checked_game(game: Any) -> Game:
    """`game`, if it is one."""
    if not isinstance(game, Game):
        require_table(game)
        raise TypeError(
            f"game is a {type(game).__name__}; make one with envs.make_game, envs.MarkovGame "
            "or envs.matrix_game"
        )
    game.needs_zero_sum("this function")
    return game


def seat_index(seat: Any) -> int:
    """`seat` as 0 or 1; "player_0" and "player_1" are understood too."""
    if isinstance(seat, str) and seat in SEATS:
        return SEATS.index(seat)
    if isinstance(seat, int | np.integer) and seat in (0, 1):
        return int(seat)
    raise ValueError(f"seat is {seat!r}; it must be 0 or 1")


def _probabilities(game: Game, seat: int, policy: Any) -> Any:
    if is_openspiel_policy(policy):
        return openspiel_table(game, seat, policy)
    if hasattr(policy, "policies"):
        return policy.policies[seat]
    if isinstance(policy, Tabulated):
        if policy.seat != seat:
            raise ValueError(
                f"an agent made for {SEATS[policy.seat]} was given as {SEATS[seat]}; "
                "to use its policy there all the same, pass its .table"
            )
        return policy.table
    if hasattr(policy, "probabilities"):
        return _ask(game, seat, lambda seen, legal: policy.probabilities(seen))
    if hasattr(policy, "predict"):
        return _ask(game, seat, partial(predictions, checked_model(policy)))
    if callable(policy):
        raise TypeError(
            f"{SEATS[seat]}'s policy is a plain function, whose probabilities are unknown; pass an agent "
            "that has probabilities(observations), or play the function with envs.collect"
        )
    return policy


def _ask(game: Game, seat: int, answer: Callable[[Any, Bools], Any]) -> Floats:
    """The probabilities `answer(observations, legal actions)` at every step and point."""
    points, actions = game.legal[seat].shape
    table = np.empty((game.steps * points, actions))
    for low in range(0, len(table), PIECE):
        cells = np.arange(low, min(low + PIECE, len(table)))
        step, point = np.divmod(cells, points)
        found = answer(game.simulator.observe(seat, step, point), game.legal[seat][point])
        name = f"the answer of {SEATS[seat]}'s probabilities()"
        expect_shape(name, np.shape(found), {"(observations, actions)": (len(cells), actions)})
        table[cells] = found
    return table.reshape(game.steps, points, actions)
