"""The options and the result of a least-squares fit."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from ...agents.equilibrium import Equilibrium, solve
from ...envs.checks import Floats
from ...envs.game import Game
from ...envs.progress import announced
from ...envs.rollouts import Rollouts
from .._display._result import Estimate, FittedPlay
from .._display._summary import brief
from .._feasible._quadrics import QuadricSet, equation_bound
from .._feasible._sets import FeasibleSet
from .._feasible._support import Extreme
from .._inputs._transitions import as_probabilities
from .._model._settings import Settings
from .._optimiser._rank import NULL_SLOPE
from .._result import Fit
from ._equations import Play, Solved
from ._system import System, positive

HANDOVER = (
    "Least squares (Liao et al. 2025) has no confidence level of its own. Intervals, tests and checks "
    "therefore come from the likelihood, and the intervals need not contain the estimates."
)
FAR = (
    "The least-squares estimates fit the plays far worse than the likelihood's do; small counts bias them. "
    "Use the intervals, or method='likelihood'."
)


@dataclass(frozen=True)
class LeastSquaresSettings(Settings):
    """The options of a least-squares fit. Policy features are held as nested lists."""

    method: str = "least_squares"
    policy_model: Any = None


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class LeastSquaresFit(Fit):
    """Weights by least squares. Whatever has a confidence level comes from the likelihood, on first use."""

    settings: LeastSquaresSettings = field()
    inputs: tuple[tuple[Game, Rollouts], ...] = field()
    _system: System
    _plays: Sequence[Play]
    _solved: Solved
    _sources: Sequence[str]
    _notes: tuple[str, ...]

    @cached_property
    def _refusal(self) -> str | None:
        """Why the likelihood has no answer, if it has none. The estimate stands without it."""
        try:
            self._inference  # noqa: B018
        except ValueError as error:
            return f"There are no intervals: {error}."
        return None

    @cached_property
    def notes(self) -> tuple[str, ...]:
        if self._refusal:
            return (*self._notes, self._refusal)
        return (HANDOVER, *self._notes, *self._inference.problem.notes)

    @cached_property
    def caveats(self) -> tuple[str, ...]:
        chance = self._inference.threshold(0.99, self._inference.maximum.rank)
        far = 2 * (self._inference.maximum.best.log_likelihood - self.log_likelihood) > 5 * chance
        return (FAR,) * far + self._problem.warnings

    @cached_property
    def names(self) -> tuple[str, ...]:
        return self._system.names

    @cached_property
    def other_parameters(self) -> dict[str, float]:
        return {}

    @cached_property
    def _weights(self) -> Floats:
        return self._solved.weights.reshape(self._system.shape)

    @property
    def unidentified(self) -> Floats:
        """(k, number of weights): an orthonormal basis of the null space of the equations in use."""
        return self._solved.null.copy()

    @cached_property
    @announced("Fitting")
    def ranks(self) -> tuple[int, ...]:
        """Each step's rank in conditions (3) and (13), judged at the model's own policies. They hold at d."""
        part = self._system.parts[0]
        found = [part.ranks(self._system.probe(self._plays, near)[0]) for near in (0.0, self._solved.weights)]
        return tuple(map(max, *found))

    @property
    def least_kappa(self) -> float:
        """The largest of the steps' squared residuals at the estimate: the kappa whose set just holds it."""
        at = np.append(self._solved.weights, 1.0)
        return max(float(np.sum((step @ at) ** 2)) for step in self._system.residuals(self._plays))

    @cached_property
    def games(self) -> tuple[Game, ...]:
        games = []
        for part, source in zip(self._system.parts, self._sources, strict=True):
            weights = self._solved.weights[part.columns]
            changes = {"weights": weights if self.settings.per_step else weights[0]}
            if source != "known":
                assert part.kernel is not None
                changes["transitions"] = as_probabilities(part.kernel)
            games.append(part.game.replace(**changes))
        return tuple(games)

    @cached_property
    def rewards(self) -> Floats:
        return self.game.rewards()

    @cached_property
    def fitted_play(self) -> tuple[FittedPlay, ...]:
        pairs = zip(self.inputs, self._equilibria, strict=True)
        return tuple(FittedPlay(data.counts(game), found.policies) for (game, data), found in pairs)

    @cached_property
    def log_likelihood(self) -> float:
        total = 0.0
        for (counts, _), found in zip(self.fitted_play, self._equilibria, strict=True):
            for table, logs in zip(counts, found.log_policies, strict=True):
                total += float(table[table > 0] @ logs[table > 0])
        return total

    @cached_property
    def _equilibria(self) -> list[Equilibrium]:
        return [solve(game, part.eta) for game, part in zip(self.games, self._system.parts, strict=True)]

    @announced("Fitting")
    def feasible_set(
        self,
        level: float | None = None,
        radius: float | None = None,
        *,
        kappa: float | None = None,
        q_radius: float | None = None,
    ) -> FeasibleSet:
        """With `kappa`, the paper's set (6) or (15), which has no level; else the likelihood's set.

        Args:
            level: Of the likelihood's set; 0.95 by default.
            kappa: The bound on each step's sum of squared residuals.
            radius: The bound on the norm of each step's reward weights: M in (6).
            q_radius: The bound on the norm of each step's Q weights: R in (15).
        """
        if kappa is None:
            if q_radius is not None:
                raise ValueError("q_radius belongs to the paper's set; give kappa too, or use radius")
            return super().feasible_set(0.95 if level is None else level, radius)
        if level is not None:
            raise ValueError(
                "give level or kappa, not both: the set of a given kappa has no confidence level"
            )
        system, kappa = self._system, positive("kappa", kappa)
        bounds = [equation_bound(step, kappa) for step in system.residuals(self._plays) if kappa < np.inf]
        bounds += system.q_bounds(self._plays, q_radius)
        return QuadricSet(system.parts[0].game, self.names, system.shape, None, radius, bounds, system.units)

    @cached_property
    def _covariance(self) -> Floats:
        """The likelihood's is not that of these estimates."""
        return np.full((len(self.estimates()),) * 2, np.nan)

    @cached_property
    def _maximises_actions_alone(self) -> bool:
        return False

    @property
    def _member(self) -> Extreme:
        own = self._system.parts[0].kernel
        kernel = None if own is None or self._sources[0] == "known" else as_probabilities(own)
        return Extreme(0.0, self._solved.weights, self._system.parts[0].eta, kernel)

    def _rows(self, level: float, dispersion: float) -> list[Estimate]:
        table, null = super()._rows(level, dispersion), self._solved.null
        if len(null) <= len(self.identification.unidentified):
            return table
        # Empty cells took away equations that the likelihood still has.
        lost = {name for name, row in self._combinations.items() if self._is_lost(row)}
        return [row._replace(identified=False) if row.name in lost else row for row in table]

    def _is_lost(self, row: Floats) -> bool:
        return bool(np.linalg.norm(self._solved.null @ row) > NULL_SLOPE * np.linalg.norm(row))

    def __repr__(self) -> str:
        """It needs no likelihood, so it is quick."""
        weights = zip(self.names, self._solved.weights, np.eye(len(self.names)), strict=True)
        words = {
            name: "not identified" if self._is_lost(row) else f"{value:.4g}" for name, value, row in weights
        }
        return f"<Fit by least squares: {brief(words)}>"
