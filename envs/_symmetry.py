"""The check that a game's players are interchangeable."""

import numpy as np

from ._constant_sum import ARITHMETIC, TYPED
from .checks import SUM_TOLERANCE, Floats, first
from .simultaneous import SimultaneousGame


def check_symmetry(game: SimultaneousGame) -> None:
    """Refuse a general-sum game that changes when two players trade places.

    Every order of the players follows from swaps of player 0 with another, so only those are tried.
    """
    tables = {f"feature {name!r}": game.features[..., j] for j, name in enumerate(game.feature_names)}
    if game.known_reward is not None:
        tables["payoff"] = game.known_reward
    for seat in range(1, game.players):
        if not np.array_equal(game.legal[0], game.legal[seat]):
            raise ValueError(f"symmetric is True, but player_0 and player_{seat} have different actions")
    for seat in range(1, game.players):
        for what, table in tables.items():
            _check_table(game, what, table, seat)
        if game.kernel is not None:
            rows = np.arange(game.kernel.shape[0]).reshape(-1, *game.shape[1:]).swapaxes(1, 1 + seat)
            if abs(game.kernel - game.kernel[rows.ravel()]).max() > SUM_TOLERANCE:
                raise ValueError(
                    f"symmetric is True, but the next state changes when player_0 and player_{seat} swap "
                    "actions. Players share a strategy only if no state tells them apart"
                )


def _check_table(game: SimultaneousGame, what: str, table: Floats, seat: int) -> None:
    order = list(range(game.players))
    order[0], order[seat] = seat, 0
    swapped = table[order].swapaxes(2, 2 + seat)
    slack = TYPED * np.minimum(np.abs(table), np.ptp(table)) + ARITHMETIC * np.abs(table).mean()
    if (off := game.live & (np.abs(table - swapped) > slack)).any():
        player, state, *actions = where = first(off)
        played = [str(names[k]) for names, k in zip(game.action_labels, actions, strict=True)]
        raise ValueError(
            f"symmetric is True, but in state {game.state_labels[state]!r} player_{player}'s {what} is "
            f"{table[where]:g} at ({', '.join(played)}), and player_{order[player]}'s is {swapped[where]:g} "
            f"once player_0 and player_{seat} swap actions"
        )
