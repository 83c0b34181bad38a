"""What is known of a compared player, and how far its play is from an equilibrium."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import xlogy

from ...agents.equilibrium import Equilibrium, solver_for
from ...agents.policies import policy_table, policy_tables, seat_index
from ...agents.scores import exploitability
from ...envs.checks import Bools, Floats
from ...envs.game import Game
from ...envs.openspiel.policies import is_openspiel_policy
from ...envs.rollouts import Rollouts
from .._identify import expected_plays

KNOWN = "known_reward"


def as_features(game: Game) -> Game:
    """`game` with its known reward as a last feature, whose true weight is 1.

    A learner may heed that part too much or too little. Held at 1, it would bend the other weights.
    """
    if game.known_reward is None or not (game.known_reward.any() or not len(game.feature_names)):
        return game
    if KNOWN in game.feature_names:
        raise ValueError(
            f"the game has both a known reward and a feature named {KNOWN!r}; rename the feature"
        )
    weights = game.weights
    return game.replace(
        features=np.concatenate([game.features, game.known_reward[..., None]], axis=-1),
        weights=None if weights is None else np.insert(weights, weights.shape[-1], 1.0, axis=-1),
        known_reward=None,
        feature_names=[*game.feature_names, KNOWN],
    )


def holds_all_seats(given: Any, players: int = 2) -> bool:
    """Whether `given` holds a policy for each seat."""
    listed = isinstance(given, tuple | list) and len(given) == players and not np.isscalar(given[0])
    return listed or hasattr(given, "policies")


@dataclass(frozen=True, eq=False)
class Contestant:
    """One entry of a comparison.

    Attributes:
        plays: What is fitted: the given plays, or a table's expected counts.
        seat: The one seat that is judged, or None for all.
        counts: Of the judged seats; the other's are 0.
        policies: The tables, or observed frequencies; uniform where `unknown`, (steps, points).
    """

    plays: Rollouts
    seat: int | None
    counts: tuple[Floats, ...]
    policies: tuple[Floats, ...]
    unknown: tuple[Bools, ...]
    sampled: bool

    @classmethod
    def of(
        cls,
        game: Game,
        given: Any,
        seat: int | None,
        others: tuple[Floats, ...] | None,
        episodes: float,
        opponent: Floats | None = None,
    ) -> "Contestant":
        """From plays, policies for all seats, or one seat's agent, which meets the other seat of `others`.

        An `opponent` takes the other seat, whatever policy was given for it.
        """
        if not isinstance(given, Rollouts) and hasattr(given, "columns"):
            given = Rollouts.from_table(given, game)
        if sampled := isinstance(given, Rollouts):
            plays, counts = given, given.counts(game)
            filled = [
                np.where(c.any(axis=2, keepdims=True), c, legal)
                for c, legal in zip(counts, game.legal, strict=True)
            ]
            policies = tuple(table / table.sum(axis=2, keepdims=True) for table in filled)
        else:
            if is_openspiel_policy(given) and seat is None:
                given = (given,) * game.players
            if opponent is not None:
                assert seat is not None
                own = (
                    policy_tables(game, given)[seat]
                    if holds_all_seats(given)
                    else policy_table(game, seat, given)
                )
                policies = (opponent, own) if seat else (own, opponent)
            elif holds_all_seats(given, game.players) or not game.zero_sum:
                policies = policy_tables(game, given)
            else:
                seat = getattr(given, "seat", None) if seat is None else seat
                if seat is None or others is None:
                    raise TypeError(
                        f"it is a {type(given).__name__}; give Rollouts, a result of training, or a pair of "
                        "policies. One seat's policy needs seat=0 or seat=1, and cannot be the expert"
                    )
                seat, own = seat_index(seat), policy_table(game, seat, given)
                policies = (others[0], own) if seat else (own, others[1])
            plays = expected_plays(game, policies, episodes)
            counts = plays.counts(game)
        judged = [table * (seat in (None, i)) for i, table in enumerate(counts)]
        unseen = [
            (~table.any(axis=2) & (legal.sum(axis=1) > 1) & sampled) | (seat not in (None, i))
            for i, (table, legal) in enumerate(zip(counts, game.legal, strict=True))
        ]
        return cls(plays, seat, tuple(judged), policies, tuple(unseen), sampled)

    @property
    def decisions(self) -> float:
        """How many the judged seats made."""
        return float(sum(table.sum() for table in self.counts))

    def gaps(self, equilibrium: Equilibrium) -> tuple[float, float]:
        """TV and KL(player || equilibrium), averaged over the player's own decisions."""
        tv = kl = 0.0
        for counts, own, logs in zip(self.counts, self.policies, equilibrium.log_policies, strict=True):
            tv += float(counts.sum(axis=2).ravel() @ np.abs(own - np.exp(logs)).sum(axis=2).ravel()) / 2
            seen = counts > 0
            kl += float(np.sum(xlogy(counts[seen], own[seen]) - counts[seen] * logs[seen]))
        return tv / self.decisions, max(kl / self.decisions, 0.0)

    def chance_tv(self, equilibrium: Equilibrium) -> float:
        """The mean TV that the equilibrium's own samples would show, in as many visits.

        De Moivre: E|X - n p| = 2 k (1 - p) P(X = k) for a binomial X, with k = floor(n p) + 1.
        """
        from scipy.stats import binom

        gap = total = 0.0
        for counts, policy in zip(self.counts, equilibrium.policies, strict=True):
            visits = counts.sum(axis=2).round()
            n, p = visits[visits > 0, None], policy[visits > 0].clip(1e-100, 1)
            k = np.floor(n * p) + 1
            gap, total = gap + float(np.sum(k * (1 - p) * binom.pmf(k, n, p))), total + float(n.sum())
        return gap / max(total, 1.0)

    def exploitability(self, game: Game, equilibrium: Equilibrium, regularised: bool) -> float:
        """As `agents.exploitability`; NaN if an opponent could steer to where the player was never seen.

        A lone seat is paired with the equilibrium's other seat.
        """
        solver = solver_for(game)
        uniform = [
            np.broadcast_to(ok / ok.sum(axis=1, keepdims=True), (game.steps, *ok.shape)) for ok in game.legal
        ]
        judged = range(game.players) if self.seat is None else [self.seat]
        policies = tuple(
            self.policies[i] if i in judged else each for i, each in enumerate(equilibrium.policies)
        )
        unseen = [seat for seat in judged if self.unknown[seat].any()]
        for deviator in range(game.players if unseen else 0):
            visits = solver.visits((*policies[:deviator], uniform[deviator], *policies[deviator + 1 :]))
            if any(visits[seat][self.unknown[seat]].any() for seat in unseen if seat != deviator):
                return math.nan
        return exploitability(game, policies, equilibrium.eta if regularised else None)


def cross_payoff(game: Game, first: Contestant, second: Contestant) -> float:
    """What `first` gains as player 0, with `second` in every other seat.

    It is NaN if they could meet where one was never seen.
    """
    solver, policies = solver_for(game), (first.policies[0], *second.policies[1:])
    unknown = first.unknown[0], *second.unknown[1:]
    if any(mask.any() for mask in unknown):
        reached = solver.visits(policies)
        if any(visits[mask].sum() > 1e-12 for visits, mask in zip(reached, unknown, strict=True)):
            return math.nan
    return solver.payoff(policies, game.rewards() if game.zero_sum else game.player_rewards()[0])
