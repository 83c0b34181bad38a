"""The reward that a comparison measures from, and each player's score against it."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ...agents.concepts.base import Concept
from ...agents.concepts.named import is_named
from ...agents.concepts.shift import applicable
from ...agents.equilibrium import Equilibrium, solve
from ...agents.scores import exploitability, payoff
from ...envs.checks import Eta, Floats
from ...envs.game import Game
from .._feasible._sets import FeasibleSet
from .._identify import Identification, identify
from .._result import Fit
from ._advantages import reward_metric
from ._comparison import Score
from ._expert import ScaleError, share_a_reward
from ._players import Contestant, cross_payoff


@dataclass(frozen=True, eq=False)
class Reference:
    """The reward that players are measured against.

    Attributes:
        weights: Shaped as the fits' weights.
        metric: From `reward_metric`; it has no rows if the reference is too loosely known to measure from.
        rivals: The game at other weights that an expert's play cannot tell from `weights`.
        bounded: Whether the plays of an expert bound what they identify.
        expert: The fit whose reward this is; None for the game's own.
        sampled: Whether that fit is to plays, and so has a sampling error.
        error: What that error adds to a scale, where there is one.
    """

    equilibrium: Equilibrium
    weights: Floats
    metric: Floats
    rivals: tuple[Game, ...] = ()
    bounded: bool = True
    expert: Fit | None = None
    sampled: bool = False
    error: ScaleError | None = None

    @classmethod
    def of_game(cls, game: Game, eta: Eta, per_step: bool, concept: Concept) -> "Reference":
        """The game's own reward."""
        return cls(
            *_measure(
                solve(game, eta, concept), per_step, identify(game, eta, per_step=per_step, concept=concept)
            )
        )

    @classmethod
    def of_expert(cls, world: Game, eta: Eta, expert: Fit, sampled: bool, level: float) -> "Reference":
        """The reward fitted to an expert, in `world`."""
        found, per_step = expert.identification, expert.weights.ndim == 2
        concept, parameters = expert.equilibrium.concept, expert.equilibrium.parameters

        def measured(weights: Floats) -> tuple[Equilibrium, Floats, Floats]:
            play = solve(world.replace(weights=weights), eta, concept, parameters=parameters)
            return _measure(play, per_step, found)

        equilibrium, weights, metric = measured(expert.weights)

        def row_at(moved: Floats) -> Floats:
            return _scale_row(measured(moved.reshape(weights.shape))[2], moved)

        widths, error = np.array([np.ptp(expert.interval(row, level)) for row in metric]), None
        bounded = bool(np.isfinite(widths).all())
        ends = expert.interval(_scale_row(metric, weights), level) if bounded and len(metric) else (0.0, 0.0)
        if ends[0] <= 0:
            metric = metric[:0]
        elif sampled:
            error = ScaleError.of(expert, level, metric, widths, ends, row_at)
        stride = float(np.linalg.norm(weights)) or 1.0
        rivals = tuple(
            world.replace(weights=weights + stride * row.reshape(weights.shape)) for row in found.unidentified
        )
        return cls(equilibrium, weights, metric, rivals, bounded, expert, sampled, error)

    @property
    def is_regularised(self) -> bool:
        """Whether the reference plays as the regularised QRE does, from which exploitability is measured."""
        concept = self.equilibrium.concept
        return is_named(concept) and (concept.name == "regularised" or not applicable(self.equilibrium.game))

    def score(self, player: Contestant, result: Fit, feasible: FeasibleSet, level: float) -> Score:
        equilibrium, image = self.equilibrium, self.metric @ self.weights.ravel()
        distance = scale = transfer = regularised = math.nan
        low, high = -math.inf, math.inf
        if len(image):
            scale, low, high = self._scale(result, level)
            if result is self.expert or _is_bounded(result, self.metric, level):
                distance = float(
                    np.linalg.norm(self.metric @ result.weights.ravel() - image) / np.linalg.norm(image)
                )
            if self.is_regularised and not math.isnan(distance):
                implied = solve(equilibrium.game.replace(weights=result.game.weights), equilibrium.eta)
                transfer = self._settled(lambda game: exploitability(game, implied, equilibrium.eta))
        if self.is_regularised:
            regularised = self._settled(lambda game: player.exploitability(game, equilibrium, True))
        holds = feasible.contains(self.weights)
        if not holds and self.expert is not None and self.sampled:
            holds = (feasible.radius is None or not feasible.is_empty) and share_a_reward(
                result, self.expert, level
            )
        return Score(
            distance,
            scale,
            low,
            high,
            *player.gaps(equilibrium),
            self._settled(lambda game: player.exploitability(game, equilibrium, False)),
            regularised,
            transfer,
            holds,
            result.diagnostics.rejected,
        )

    def payoff(self, first: Contestant, second: Contestant) -> float:
        """Cross-play. An expert's reward may have no fixed zero, so the QRE's own payoff is taken off."""
        if self.expert is None:
            return self._settled(lambda game: cross_payoff(game, first, second))
        return self._settled(lambda game: cross_payoff(game, first, second) - payoff(game, self.equilibrium))

    def _scale(self, result: Fit, level: float) -> tuple[float, float, float]:
        """The scale of a fitted reward, and its interval."""
        if result is self.expert:
            return 1.0, 1.0, 1.0
        row, weights = _scale_row(self.metric, self.weights), result.weights.ravel()
        ends = result.interval(row, level)
        scale = float(row @ weights) if np.isfinite(ends).all() else math.nan
        return scale, *(ends if self.error is None else self.error.interval(weights, ends))

    def _settled(self, figure: Callable[[Game], float]) -> float:
        """`figure` under the reference reward; NaN if it turns on what the expert's play leaves open."""
        if not self.bounded:
            return math.nan
        game = self.equilibrium.game
        value = figure(game)
        noise = 1e-6 * float(np.abs(game.rewards()).max()) + 1e-6 * abs(value)
        return value if all(abs(figure(rival) - value) <= noise for rival in self.rivals) else math.nan


def _measure(
    equilibrium: Equilibrium, per_step: bool, found: Identification
) -> tuple[Equilibrium, Floats, Floats]:
    """The equilibrium, its weights, and the metric there, which has no rows if it finds the reward 0."""
    game = equilibrium.game
    assert game.weights is not None
    d = game.weights.shape[-1]
    weights = np.broadcast_to(game.weights, (game.steps, d)) if per_step else game.weights
    identified = np.array(list(found.identified.values())).reshape(-1, weights.size)
    metric, flat = reward_metric(game, equilibrium.policies, per_step, identified), weights.ravel()
    felt = np.linalg.norm(metric @ flat) > 1e-9 * np.linalg.norm(np.abs(metric) @ np.abs(flat))
    return equilibrium, weights, metric if felt else metric[:0]


def _scale_row(metric: Floats, reference: Floats) -> Floats:
    """The coefficients that give the slope of any weights' reward on that of `reference`."""
    image = metric @ reference.ravel()
    return np.asarray(image @ metric / (image @ image))


def _is_bounded(result: Fit, metric: Floats, level: float) -> bool:
    """Whether the plays bound every part of the reward that `metric` sees."""
    return all(np.isfinite(result.interval(row, level)).all() for row in metric)
