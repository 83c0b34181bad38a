"""Predictions for rows that were not played."""

from typing import Any

import numpy as np

from .. import envs
from ..envs.checks import Floats
from ..envs.game import Game
from ._equilibria._fitted import FittedEquilibrium
from ._feasible._support import Extreme


def game_of(given: Any, fitted: Game) -> Any:
    """The game that `fitted` is in some new rows; anything else as it is."""
    return envs.game_for_rows(fitted, given) if hasattr(given, "items") else given


def starting_near(member: Extreme, game: Game, weights: Floats) -> Extreme:
    """`member`, to be solved in `game`, whose states are not those that were fitted.

    If the fit is off the principal branch, each state starts from the play of the fitted one whose rewards
    are closest to its own.
    """
    if not member.equilibria or member.equilibria[0].selection in ("principal", "unique"):
        return member._replace(equilibria=())
    from scipy.spatial import KDTree

    fitted = member.equilibria[0]
    known, new = (_coordinates(each, weights) for each in (fitted.game, game))
    _, nearest = KDTree(known).query(new)
    start = FittedEquilibrium(game, tuple(policy[:, nearest] for policy in fitted.policies), fitted.selection)
    return member._replace(equilibria=[start])


def _coordinates(game: Game, weights: Floats) -> Any:
    """(S, k): each state's rewards, with a cell that cannot be played far from any that can."""
    rewards = np.where(game.live, game.player_rewards(weights)[:, 0], 1e9)
    return np.moveaxis(rewards, 1, 0).reshape(game.cells[0], -1)
