"""A likelihood with the meaning of its parameters."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ...agents.solvers.markov import MarkovSolver
from ...envs.checks import Floats, Pair
from ...envs.game import Game
from ...envs.rollouts import Rollouts
from .._contrasts import weight_names
from .._inputs._outcomes import MeanOutcomes
from .._inputs._transitions import Moves, ridge_warnings
from .._likelihood._joint import Likelihood, Point
from .._optimiser._profile import Function
from .._statistics._clusters import Clusters
from ._on_policy import OnPolicy
from ._settings import Settings


@dataclass(frozen=True, eq=False)
class Model:
    """A likelihood, and what its parameters mean.

    theta holds the weights. Where eta is estimated it holds them times eta, and then eta, which keeps
    the rewards linear in theta. An estimated discount follows.
    """

    likelihood: Likelihood
    games: tuple[Game, ...]
    data: tuple[Rollouts, ...]
    settings: Settings
    features: tuple[str, ...]
    shape: tuple[int, ...]
    moves: tuple[Moves | None, ...]
    notes: tuple[str, ...]
    clusters: Clusters | None = None
    on_policy: OnPolicy | None = None
    doubts: tuple[str, ...] = ()

    @property
    def count(self) -> int:
        """The number of weights."""
        return int(np.prod(self.shape))

    @property
    def names(self) -> tuple[str, ...]:
        """A name for each weight."""
        return weight_names(self.features, self.shape)

    @cached_property
    def warnings(self) -> tuple[str, ...]:
        """What must lead a summary: the `doubts` about a saved fit, and failed tests of the transitions."""
        parts = (block.nuisances.get("transitions") for block in self.likelihood.blocks)
        return self.doubts + tuple(text for part in parts for text in ridge_warnings(part))

    def function(self, row: Floats) -> Function:
        """`row @ weights` as a function of theta."""
        return Function(np.pad(row, (0, len(self.likelihood.units) - len(row))), self.likelihood.positive)

    @property
    def eta_function(self) -> Function:
        """An estimated eta as a function of theta."""
        return Function(np.eye(len(self.likelihood.units))[self.count], lowest=0.0)

    @property
    def discount_function(self) -> Function:
        """An estimated discount as a function of theta."""
        likelihood = self.likelihood
        return Function(np.eye(len(likelihood.units))[likelihood.discount], None, *likelihood.discounts)

    @property
    def outcomes(self) -> list[MeanOutcomes]:
        """Each game's mean outcomes, where they are estimated."""
        return outcomes_of(self.likelihood)

    def scale(self, point: Point) -> float:
        """The estimated eta, kept just above 0; 1 where eta is not estimated."""
        positive = self.likelihood.positive
        return 1.0 if positive is None else max(point.theta[positive], 1e-9 / self.likelihood.units[positive])

    def weights(self, point: Point) -> Floats:
        return (point.theta[: self.count] / self.scale(point)).reshape(self.shape)

    def eta(self, point: Point, index: int = 0) -> Pair[float]:
        """Each seat's eta in game `index`."""
        first, second = (float(self.scale(point) * eta) for eta in point.states[index].solution.eta)
        return first, second

    def game(self, point: Point, index: int = 0) -> Game:
        """Game `index` with the weights at `point`, and its transitions and discount there if estimated."""
        game, block, changes = self.games[index], self.likelihood.blocks[index], dict[str, Any]()
        if self.settings.target == "weights":
            weights = self.weights(point).ravel()[block.columns]
            changes["weights"] = weights if self.settings.per_step and game.horizon else weights[0]
        if self.moves[index] is not None:
            changes["transitions"] = self.transitions(point, index)
        if self.likelihood.discount is not None:
            changes["discount"] = float(point.theta[self.likelihood.discount])
        return game.replace(**changes) if changes else game

    def transitions(self, point: Point, index: int = 0) -> Any:
        """The estimated transitions of game `index` at `point`, as probabilities."""
        solver = point.states[index].solver
        assert isinstance(solver, MarkovSolver)
        kernel = solver.transitions().maximum(0)
        return kernel.multiply(1 / np.maximum(kernel.sum(axis=1), 1e-300)[:, None]).tocsr()

    def with_ratio(self, near: Point) -> "Model":
        """A wider model that starts at `near`, and whose last parameter is log(eta_1 / eta_0)."""
        if self.on_policy is not None:
            raise ValueError("with transitions this thin, the test of equal etas is diagnostics.etas")
        count = len(near.theta)
        blocks = [replace(block, ratio=count) for block in self.likelihood.blocks]
        origin = np.append(near.theta * min(1.0, 10 / max(near.size, 1.0)), 0.0)
        likelihood = Likelihood(blocks, count + 1, self.likelihood.positive, origin)
        return replace(self, likelihood=likelihood, settings=replace(self.settings, assume_simultaneous=True))


def outcomes_of(likelihood: Likelihood) -> list[MeanOutcomes]:
    """The mean outcomes of each block that estimates them."""
    parts = (block.nuisances.get("outcome") for block in likelihood.blocks)
    return [part for part in parts if isinstance(part, MeanOutcomes)]
