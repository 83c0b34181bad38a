"""The fixed opponents of a single-seat environment."""

from typing import Any

import numpy as np

from ..envs.checks import Eta, player_precisions
from ..envs.environments.batch import cumulative
from ..envs.game import Game
from .equilibrium import solve
from .policies import opponent_tables


class Opponent:
    """The other seats' tables (steps, points + 1, actions). The last point, -1, is "no move".

    `mass` has each one's cumulative policy by seat, and `by_agent` by name. In a zero-sum game, `bonus`
    may have what each of the opponent's actions adds to the learner's reward.
    """

    def __init__(self, game: Game, seat: int, policy: Any, eta: Eta, entropy: bool) -> None:
        if entropy:
            game.needs_zero_sum(
                "entropy=True", "no player's value includes another's entropy, so leave it out"
            )
        if entropy and not game.simulator.public:
            raise ValueError(
                "entropy=True is for Markov games; in a tree the opponent's dilated entropy does not "
                "depend on your play, so leave it out"
            )
        self._game, self._seat, self._entropy, self._eta = game, seat, entropy, (1.0,) * game.players
        self.set(policy, eta)

    def set(self, policy: Any, eta: Eta | None) -> None:
        """Play `policy`, or the QRE if that is None. An `eta` of None keeps the last one."""
        game, seat = self._game, self._seat
        etas = self._eta if eta is None else player_precisions(eta, game.players)
        if policy is not None and not self._entropy and etas != self._eta:
            raise ValueError(
                "eta is the precision of the default opponent and of entropy=True, and does not change an "
                "opponent that is given; leave it out"
            )
        tables = opponent_tables(game, seat, solve(game, etas) if policy is None else policy)
        for other, table in tables.items():
            idle = np.broadcast_to(game.simulator.masks[other][-1], (len(table), 1, table.shape[2]))
            tables[other] = np.concatenate([table, idle], axis=1)
        self._eta, self.bonus = etas, None
        self.mass = {other: cumulative(own) for other, own in tables.items()}
        self.by_agent = [(game.seats[other], mass) for other, mass in self.mass.items()]
        if self._entropy:
            self.bonus = np.log(np.where(tables[1 - seat] > 0, tables[1 - seat], 1.0)) / etas[1 - seat]


class HasOpponent:
    """An environment whose opponent can be changed."""

    _opponent: Opponent

    def set_opponent(self, opponent: Any = None, eta: Eta | None = None) -> None:
        """Play against `opponent` from the next step on, without ending any episode.

        The arguments are those of `single_env`, but an `eta` that is left out stays as it was.
        """
        self._opponent.set(opponent, eta)
