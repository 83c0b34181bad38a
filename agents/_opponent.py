"""The fixed opponent of a single-seat environment."""

from typing import Any

import numpy as np

from ..envs.checks import Eta, precisions
from ..envs.environments.batch import cumulative
from ..envs.game import Game
from .equilibrium import solve
from .policies import policy_table


class Opponent:
    """The other seat's tables (steps, points + 1, actions). The last point, -1, is "no move".

    `mass` is its cumulative policy, and `bonus` what each of its actions adds to the learner's reward.
    """

    def __init__(self, game: Game, seat: int, policy: Any, eta: Eta, entropy: bool) -> None:
        if entropy and not game.simulator.public:
            raise ValueError(
                "entropy=True is for Markov games; in a tree the opponent's dilated entropy does not "
                "depend on your play, so leave it out"
            )
        self._game, self._seat, self._entropy, self._eta = game, 1 - seat, entropy, (1.0, 1.0)
        self.set(policy, eta)

    def set(self, policy: Any, eta: Eta | None) -> None:
        """Play `policy`, or the QRE if that is None. An `eta` of None keeps the last one."""
        game, seat, pair = self._game, self._seat, self._eta if eta is None else precisions(eta)
        if policy is not None and not self._entropy and pair != self._eta:
            raise ValueError(
                "eta is the precision of the default opponent and of entropy=True, and does not change an "
                "opponent that is given; leave it out"
            )
        table = policy_table(game, seat, solve(game, pair) if policy is None else policy)
        idle = np.broadcast_to(game.simulator.masks[seat][-1], (len(table), 1, table.shape[2]))
        table = np.concatenate([table, idle], axis=1)
        self.mass, self._eta = cumulative(table), pair
        self.bonus = np.log(np.where(table > 0, table, 1.0)) / pair[seat] if self._entropy else None


class HasOpponent:
    """An environment whose opponent can be changed."""

    _opponent: Opponent

    def set_opponent(self, opponent: Any = None, eta: Eta | None = None) -> None:
        """Play against `opponent` from the next step on, without ending any episode.

        The arguments are those of `single_env`, but an `eta` that is left out stays as it was.
        """
        self._opponent.set(opponent, eta)
