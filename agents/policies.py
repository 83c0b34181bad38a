"""The one door through which arrays, agents, SB3 models and results become policy tables."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ..envs.catalogue import require_table
from ..envs.checks import Bools, Floats, distributions, expect_shape, listed, numbers
from ..envs.environments.models import Trained, checked_model, predictions
from ..envs.game import Game
from ..envs.openspiel.policies import is_openspiel_policy, openspiel_table
from ..envs.simulator import played_actions
from ._protocol import Tabulated

#: How many observations an agent is shown at once.
PIECE = 4096


def policy_tables(game: Game, players: Any) -> tuple[Floats, ...]:
    """`policy_table` for every seat, from a result with `.policies`, an OpenSpiel policy or one for each."""
    count = checked_game(game).players
    each = (players,) * count if is_openspiel_policy(players) else getattr(players, "policies", players)
    if not isinstance(each, tuple | list | np.ndarray) or len(each) != count:
        raise TypeError(
            f"policies is a {type(players).__name__}; it must be an equilibrium, a result of training, "
            f"or a {'pair' if count == 2 else f'list of {count}'} with one policy for each seat"
        )
    return tuple(policy_table(game, seat, policy) for seat, policy in enumerate(each))


def opponent_tables(game: Game, seat: int, opponent: Any) -> dict[int, Floats]:
    """`policy_table` for every seat but `seat`. Several opponents come as a list in order, or as a result."""
    others = [other for other in range(game.players) if other != seat]
    if len(others) == 1 or is_openspiel_policy(opponent) or hasattr(opponent, "policies"):
        return {other: policy_table(game, other, opponent) for other in others}
    if not isinstance(opponent, tuple | list) or len(opponent) not in (len(others), game.players):
        raise TypeError(
            f"opponent is a {type(opponent).__name__}; with {game.players} seats it must be an equilibrium, "
            f"or a list with a policy for each of seats {listed(others, 'and')}"
        )
    given = opponent if len(opponent) == len(others) else [opponent[other] for other in others]
    return {other: policy_table(game, other, policy) for other, policy in zip(others, given, strict=True)}


def policy_table(game: Game, seat: int, policy: Any) -> Floats:
    """What `tabulate` returns, as a view that may be read-only."""
    seat = seat_index(seat, checked_game(game))
    name, legal = f"player_{seat}'s policy", game.legal[seat]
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
    return game


def seat_index(seat: Any, game: Game | None = None) -> int:
    """`seat` as a number. The game's own names for its players are understood too, and "player_0"..."""
    players = 2 if game is None else game.players
    if isinstance(seat, str):
        own, standard = () if game is None else game.seat_names, [f"player_{k}" for k in range(players)]
        meant = {names.index(seat) for names in (own, standard) if seat in names}
        if len(meant) > 1:
            raise ValueError(
                f"seat is {seat!r}, which is this game's name for seat {own.index(seat)} and its "
                f"environments' name for seat {standard.index(seat)}; give the number"
            )
        if meant:
            return meant.pop()
    if isinstance(seat, int | np.integer) and 0 <= seat < players:
        return int(seat)
    raise ValueError(f"seat is {seat!r}; it must be {listed(range(players), 'or')}")


def _probabilities(game: Game, seat: int, policy: Any) -> Any:
    if is_openspiel_policy(policy):
        return openspiel_table(game, seat, policy)
    if hasattr(policy, "policies"):
        return _probabilities(game, seat, policy.policies[seat])
    if isinstance(policy, Tabulated):
        if policy.seat != seat:
            raise ValueError(
                f"an agent made for player_{policy.seat} was given as player_{seat}; "
                "to use its policy there all the same, pass its .table"
            )
        return policy.table
    if isinstance(policy, Trained):
        return _ask(game, seat, lambda seen, legal: policy.probabilities(seen, action_mask=legal))
    if hasattr(policy, "probabilities"):
        return _ask(game, seat, lambda seen, legal: policy.probabilities(seen))
    if hasattr(policy, "predict"):
        return _ask(game, seat, partial(predictions, checked_model(policy)))
    if callable(policy):
        raise TypeError(
            f"player_{seat}'s policy is a plain function, whose probabilities are unknown; pass an agent "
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
        name = f"the answer of player_{seat}'s probabilities()"
        expect_shape(name, np.shape(found), {"(observations, actions)": (len(cells), actions)})
        table[cells] = found
    return table.reshape(game.steps, points, actions)
