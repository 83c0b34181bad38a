"""A frozen opponent, against whom one seat is judged."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import xlogy

from ...agents.concepts.base import Concept
from ...agents.concepts.named import NAMED, is_named
from ...agents.equilibrium import Equilibrium, solver_for
from ...agents.policies import policy_table, policy_tables, seat_index
from ...envs.checks import Eta, Floats, Pair, precisions
from ...envs.game import Game
from .._fit import fit
from .._identify import Identification, expected_plays
from ._players import Contestant, holds_all_seats

_EPISODES = 1e9  # expected counts are taken for this many, so that no direction looks weak


@dataclass(frozen=True, eq=False)
class Opponent:
    """The `policy` that faces the judged `seat`. With `entropy`, its own counts in that seat's values."""

    seat: int
    policy: Floats
    entropy: bool

    @classmethod
    def of(cls, game: Game, given: Any, seat: int, concept: Concept, entropy: bool) -> "Opponent":
        if not (game.simultaneous and is_named(concept)):
            raise ValueError("opponent= is for Markov games, under a named concept")
        if hasattr(given, "columns"):
            raise TypeError("opponent is a set of plays; it must be a policy, such as an agent or an array")
        table = (
            policy_tables(game, given)[1 - seat]
            if holds_all_seats(given)
            else policy_table(game, 1 - seat, given)
        )
        return cls(seat, table, entropy)

    def beside(self, policy: Floats) -> Pair[Floats]:
        """The pair in which the judged seat plays `policy`."""
        return (self.policy, policy) if self.seat else (policy, self.policy)

    def response(self, game: Game, eta: Eta, concept: Concept) -> Equilibrium:
        """The soft best response under the game's reward, with the opponent in the other seat."""
        solver = (concept if self.entropy else NAMED["discrete_choice"]).solver(game, None, 1 - self.seat)
        solver = solver.altered(opponent=np.ravel(self.policy))
        return Equilibrium(game, solver, solver.solve(game.rewards(), precisions(eta)), concept)

    def identification(self, response: Equilibrium, per_step: bool) -> Identification:
        """What plays of this `response` could reveal."""
        plays = expected_plays(response.game, self.beside(response.policies[self.seat]), _EPISODES)
        options: Mapping[str, Any] = {"seat": self.seat, "opponent_entropy": self.entropy}
        found = fit(
            response.game, plays, response.eta, concept=response.concept, per_step=per_step, **options
        )
        return found.identification

    def regret(self, game: Game, player: Contestant, response: Equilibrium, regularised: bool) -> float:
        """What a best response gains over the player; NaN if it could reach where it was never seen.

        With entropy, that is the discounted sum of KL(player || soft `response`) / eta over its own play.
        """
        solver, own = solver_for(game), player.policies[self.seat]
        pair = self.beside(own)
        if solver.visits(pair)[self.seat][player.unknown[self.seat]].sum() > 1e-12:
            return math.nan
        if regularised:
            logs = np.where(own > 0, response.log_policies[self.seat], 0.0)
            gaps = np.sum(xlogy(own, own) - own * logs, axis=2) / response.eta[self.seat]
            return max(solver.payoff(pair, gaps[..., None, None] * game.live), 0.0)
        best = solver.respond(game.rewards(), self.seat, self.policy, None)[1]
        return max((1 - 2 * self.seat) * (best - solver.payoff(pair, game.rewards())), 0.0)


def judged_seat(opponent: Any, players: Iterable[Any]) -> int:
    """The seat that faces `opponent`, where it or the players say which they were made for."""
    seats = {seat_index(each.seat) for each in players if getattr(each, "seat", None) is not None}
    if getattr(opponent, "seat", None) is not None and not holds_all_seats(opponent):
        return 1 - seat_index(opponent.seat)
    if len(seats) != 1:
        raise ValueError(
            "opponent= needs seat=0 or seat=1, the seat that the compared players take against it"
        )
    return seats.pop()
