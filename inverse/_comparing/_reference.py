"""The reward that a comparison measures from, and each player's score against it."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ...agents._exploitability import exploitability, payoff
from ...agents._solve import Equilibrium, solve
from ...envs._checks import Eta, Floats
from ...envs._game import Game
from .._identify import identify
from .._results import Fit
from ._advantages import reward_metric
from ._comparison import Score
from ._players import Player, cross_payoff


@dataclass(frozen=True, eq=False)
class Reference:
    """The reward that players are measured against.

    Attributes:
        weights: Shaped as the fits' weights.
        metric: From `reward_metric`; it has no rows if the reference is too loosely known to measure from.
        rivals: The game at other weights that an expert's play cannot tell from `weights`.
        bounded: Whether the plays of an expert bound what they identify.
        fitted: Whether the reward is an expert's.
    """

    equilibrium: Equilibrium
    weights: Floats
    metric: Floats
    rivals: tuple[Game, ...]
    bounded: bool
    fitted: bool

    @classmethod
    def of(cls, world: Game, eta: Eta, expert: Fit | None, per_step: bool, level: float) -> "Reference":
        game = world if expert is None else world.replace(weights=expert.game.weights)
        assert game.weights is not None
        equilibrium, d = solve(game, eta), game.weights.shape[-1]
        found = identify(game, eta, per_step=per_step) if expert is None else expert.identification
        weights = np.broadcast_to(game.weights, (game.steps, d)) if per_step else game.weights
        identified = np.array(list(found.identified.values())).reshape(-1, weights.size)
        metric = reward_metric(game, equilibrium.policies, per_step, identified)
        image = metric @ weights.ravel()
        usable = np.linalg.norm(image) > 1e-9 * np.linalg.norm(np.abs(metric) @ np.abs(weights.ravel()))
        if expert is None:
            return cls(equilibrium, weights, metric if usable else metric[:0], (), True, False)
        bounded = _is_bounded(expert, metric, level)
        usable = usable and bounded and expert.interval(image @ metric, level)[0] > 0
        stride = float(np.linalg.norm(weights)) or 1.0
        rivals = (
            game.replace(weights=weights + stride * row.reshape(weights.shape)) for row in found.unidentified
        )
        return cls(equilibrium, weights, metric if usable else metric[:0], tuple(rivals), bounded, True)

    def score(self, player: Player, result: Fit, level: float, holds: bool) -> Score:
        equilibrium, image = self.equilibrium, self.metric @ self.weights.ravel()
        distance = scale = transfer = math.nan
        low, high = -math.inf, math.inf
        if len(image):
            row = image @ self.metric / (image @ image)
            low, high = result.interval(row, level)
            scale = float(row @ result.weights.ravel()) if math.isfinite(high - low) else math.nan
            if _is_bounded(result, self.metric, level):
                distance = float(
                    np.linalg.norm(self.metric @ result.weights.ravel() - image) / np.linalg.norm(image)
                )
                implied = solve(equilibrium.game.replace(weights=result.game.weights), equilibrium.eta)
                transfer = self._settled(lambda game: exploitability(game, implied, equilibrium.eta))
        return Score(
            distance,
            scale,
            low,
            high,
            *player.gaps(equilibrium),
            self._settled(lambda game: player.exploitability(game, equilibrium, False)),
            self._settled(lambda game: player.exploitability(game, equilibrium, True)),
            transfer,
            holds,
            result.diagnostics.rejected,
        )

    def payoff(self, first: Player, second: Player) -> float:
        """Cross-play. An expert's reward may have no fixed zero, so the QRE's own payoff is taken off."""
        if not self.fitted:
            return self._settled(lambda game: cross_payoff(game, first, second))
        return self._settled(lambda game: cross_payoff(game, first, second) - payoff(game, self.equilibrium))

    def _settled(self, figure: Callable[[Game], float]) -> float:
        """`figure` under the reference reward; NaN if it turns on what the expert's play leaves open."""
        if not self.bounded:
            return math.nan
        game = self.equilibrium.game
        value = figure(game)
        noise = 1e-6 * float(np.abs(game.rewards()).max()) + 1e-6 * abs(value)
        return value if all(abs(figure(rival) - value) <= noise for rival in self.rivals) else math.nan


def _is_bounded(result: Fit, metric: Floats, level: float) -> bool:
    """Whether the plays bound every part of the reward that `metric` sees."""
    return all(np.isfinite(result.interval(row, level)).all() for row in metric)
