"""The reward and the play that a comparison in a game measures from, and each player's score against them."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import null_space

from ...agents.branch import solve_near
from ...agents.concepts.base import Concept
from ...agents.concepts.named import is_named
from ...agents.concepts.shift import applicable
from ...agents.equilibrium import Equilibrium, solve
from ...agents.scores import payoff
from ...agents.solvers.base import ConvergenceError
from ...envs.checks import Eta, Floats
from ...envs.game import Game
from .._equilibria._fitted import DIFFERENT
from .._feasible._sets import FeasibleSet
from .._identify import Identification, identify
from .._result import Fit
from ._advantages import nearest_weights, reward_metric
from ._comparison import Score
from ._opponent import Opponent
from ._players import Contestant, cross_payoff
from ._rewards import ReferenceReward, unless_zero
from ._stated import Stated


@dataclass(frozen=True, eq=False)
class Reference:
    """What players in a game are measured against.

    Attributes:
        equilibrium: The QRE of the reward; or the soft best response to `opponent`, beside that opponent.
        identification: What that play reveals.
        per_step: Whether the fits have weights for each step.
        rivals: The game at other weights that an expert's play cannot tell from the reward's.
    """

    equilibrium: Equilibrium
    reward: ReferenceReward
    identification: Identification
    per_step: bool
    opponent: Opponent | None
    rivals: tuple[Game, ...] = ()

    @classmethod
    def of_game(
        cls, game: Game, eta: Eta, per_step: bool, concept: Concept, opponent: Opponent | None, level: float
    ) -> "Reference":
        """The game's own reward."""
        found: Identification
        if opponent is None:
            play, found = solve(game, eta, concept), identify(game, eta, per_step=per_step, concept=concept)
        else:
            play = opponent.response(game, eta, concept)
            found = opponent.identification(play, per_step)
        reward = ReferenceReward(_flat(game, per_step), _metric(play, per_step, _rows(found)), level)
        return cls(play, reward, found, per_step, opponent)

    @classmethod
    def of_expert(
        cls, world: Game, eta: Eta, expert: Fit, sampled: bool, opponent: Opponent | None, level: float
    ) -> "Reference":
        """The reward fitted to an expert, in `world`."""
        found, weights, per_step = expert.identification, expert.weights, expert.weights.ndim == 2

        def play_at(flat: Floats) -> Equilibrium:
            return _play(
                world.replace(weights=flat.reshape(weights.shape)), eta, expert.equilibrium, opponent
            )

        reward = ReferenceReward.of_expert(
            expert, sampled, level, lambda flat: _metric(play_at(flat), per_step, _rows(found))
        )
        stride = float(np.linalg.norm(weights)) or 1.0
        rivals = tuple(
            world.replace(weights=weights + stride * row.reshape(weights.shape)) for row in found.unidentified
        )
        return cls(play_at(weights), reward, found, per_step, opponent, rivals)

    @property
    def is_regularised(self) -> bool:
        """Whether the reference play is best once entropy counts, so that `regularised` measures from it."""
        concept = self.equilibrium.concept
        game, best = self.equilibrium.game, ["regularised"]
        if not (game.zero_sum or game.simultaneous):
            return False
        best += ["discrete_choice"] * (self.opponent is not None or not game.zero_sum)
        return is_named(concept) and (concept.name in best or not applicable(game))

    def nearest(self, player: Contestant) -> Equilibrium:
        """The reference play; or another equilibrium of its reward, if that is closer to the player."""
        own = self.equilibrium
        if own.game.zero_sum or own.selection == "unique":
            return own
        try:
            play = player.plays if player.sampled else player.policies
            other = solve_near(own.game, play, own.eta, own.concept, parameters=own.parameters)
        except ConvergenceError:
            return own
        return other if player.gaps(other)[0] < player.gaps(own)[0] - DIFFERENT else own

    def play(self, game: Game) -> Equilibrium:
        """How the reference would play for another game's reward."""
        return _play(game, self.equilibrium.eta, self.equilibrium, self.opponent)

    def score_fit(self, player: Contestant, result: Fit, feasible: FeasibleSet) -> Score:
        """The score of a player whose reward is fitted."""
        score = self._with_play(self.reward.score_fit(result, feasible, player.sampled), player)
        if not self.is_regularised or math.isnan(score.distance):
            return score
        world = self.equilibrium.game
        believed = world.replace(weights=result.weights)
        implied = self.play(believed) if world.zero_sum else result.predict(believed)
        seat = None if self.opponent is None else self.opponent.seat
        learner = Contestant.of(world, implied, seat, None, 1.0)
        return score._replace(transfer=self._exploitability(learner, True))

    def score_stated(self, player: Contestant, stated: Stated) -> Score:
        """The score of a reward that was given, and of the `player` that it makes."""
        play, reward = self.equilibrium, self.reward
        if not reward.sampled and reward.bounded:
            # Both rewards are exact, so only what is hidden at this very play needs leaving out.
            revealed = null_space(self.identification.unidentified).T
            reward = replace(reward, metric=_metric(play, self.per_step, revealed))
        if stated.weights is not None and (self.per_step or stated.weights.ndim == 1):
            score = reward.score_stated(_flat(play.game.replace(weights=stated.weights), self.per_step))
        else:
            seats = range(play.game.players) if self.opponent is None else (self.opponent.seat,)
            score = reward.score_stated(
                *nearest_weights(play.game, play.policies, self.per_step, stated.table, seats)
            )
        score = self._with_play(score, player)
        return score._replace(transfer=score.regularised)

    def payoff(self, first: Contestant, second: Contestant) -> float:
        """Cross-play. An expert's reward may have no fixed zero, so the QRE's own payoff is taken off."""
        if self.reward.expert is None:
            return self._settled(lambda game: cross_payoff(game, first, second))
        return self._settled(lambda game: cross_payoff(game, first, second) - payoff(game, self.equilibrium))

    def _with_play(self, score: Score, player: Contestant) -> Score:
        tv, kl = player.gaps(self.nearest(player))
        plain, soft = (self._exploitability(player, regularised) for regularised in (False, True))
        return score._replace(tv=tv, kl=kl, exploitability=plain, regularised=soft)

    def _exploitability(self, player: Contestant, regularised: bool) -> float:
        if regularised and not self.is_regularised:
            return math.nan
        if (opponent := self.opponent) is None:
            return self._settled(lambda game: player.exploitability(game, self.equilibrium, regularised))
        return self._settled(lambda game: opponent.regret(game, player, self.equilibrium, regularised))

    def _settled(self, figure: Callable[[Game], float]) -> float:
        """`figure` under the reference reward; NaN if it turns on what the expert's play leaves open."""
        if not self.reward.bounded:
            return math.nan
        game = self.equilibrium.game
        value = figure(game)
        noise = 1e-6 * float(np.abs(game._payments()).max()) + 1e-6 * abs(value)
        return value if all(abs(figure(rival) - value) <= noise for rival in self.rivals) else math.nan


def _play(game: Game, eta: Eta, like: Equilibrium, opponent: Opponent | None) -> Equilibrium:
    """The play of `game` under the concept of `like`, and at its kind of equilibrium."""
    if opponent is not None:
        return opponent.response(game, eta, like.concept)
    if like.selection in ("nearest", "later"):
        return solve_near(game, like, eta, like.concept, parameters=like.parameters)
    return solve(game, eta, like.concept, parameters=like.parameters)


def _flat(game: Game, per_step: bool) -> Floats:
    """The game's weights, laid out as a fit's."""
    assert game.weights is not None
    shape = (game.steps, game.weights.shape[-1]) if per_step else game.weights.shape
    return np.broadcast_to(game.weights, shape).ravel()


def _rows(found: Identification) -> Floats:
    return np.array(list(found.identified.values())).reshape(-1, found.unidentified.shape[1])


def _metric(play: Equilibrium, per_step: bool, identified: Floats) -> Floats:
    """The metric at this play. It has no rows if it finds the reward of the play's own game to be 0."""
    metric = reward_metric(play.game, play.policies, per_step, identified)
    return unless_zero(metric, _flat(play.game, per_step))
