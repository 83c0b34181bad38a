"""The options and the result of a least-squares fit."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ...agents.equilibrium import Equilibrium, solve
from ...envs.checks import Floats, Pair
from ...envs.game import Game
from ...envs.markov import MarkovGame
from ...envs.rollouts import Rollouts
from .._base import Estimate
from .._display._summary import WEIGHTS
from .._feasible._quadrics import QuadricSet, equation_bound
from .._feasible._sets import Extreme, FeasibleSet
from .._inference._inference import Inference, conclude
from .._model._build import build
from .._model._settings import Settings
from .._results import Fit
from .._statistics._clusters import Clusters
from .._statistics._dependence import Dependence
from ._equations import Play, Solved
from ._system import System, positive

HANDOVER = (
    "Least squares (Liao et al. 2025) has no confidence level of its own. Intervals, tests and checks "
    "therefore come from the likelihood, and need not surround the estimates."
)
FAR = (
    "The least-squares estimates fit the plays far worse than the likelihood's do; thin counts bias them. "
    "Use the intervals, or method='likelihood'."
)


@dataclass(frozen=True)
class LeastSquaresSettings(Settings):
    """The options of a least-squares fit. Policy features are held as nested lists."""

    method: str = "least_squares"
    policy_model: Any = None


class LeastSquaresFit(Fit):
    """Weights by least squares. Whatever has a confidence level comes from the likelihood, on first use."""

    _words = WEIGHTS._replace(subject=f"{WEIGHTS.subject} by least squares")

    _system: System
    _plays: Sequence[Play]
    _solved: Solved
    _data: tuple[Rollouts, ...]
    _settings: LeastSquaresSettings
    _found: list[Dependence | None]
    _clusters: Clusters | None
    _sources: Sequence[str]
    _notes: tuple[str, ...]

    def __init__(self, **fields: Any) -> None:
        self.__dict__.update(fields, _tables={})

    @cached_property
    def _inference(self) -> Inference:
        """Unless ridge was asked for, it counts unknown transitions: thin plays cannot show them linear."""
        games = tuple(part.game for part in self._system.parts)
        return conclude(build(games, self._data, self._settings, self._clusters), list(self._found))

    @cached_property
    def _refusal(self) -> str | None:
        """Why the likelihood has no answer, if it has none. The estimate stands without it."""
        try:
            self._inference  # noqa: B018
        except ValueError as error:
            return f"There are no intervals: {error}."
        return None

    @property
    def settings(self) -> LeastSquaresSettings:
        return self._settings

    @cached_property
    def notes(self) -> tuple[str, ...]:
        if self._refusal:
            return (*self._notes, self._refusal)
        return (HANDOVER, *self._notes, *self._inference.model.notes)

    @cached_property
    def _warnings(self) -> tuple[str, ...]:
        chance = self._inference.threshold(0.99, self._inference.maximum.rank)
        far = 2 * (super().log_likelihood - self.log_likelihood) > 5 * chance
        return (FAR,) * far + super()._warnings

    @property
    def weights(self) -> Floats:
        return self._solved.weights.reshape(self._system.shape).copy()

    @property
    def names(self) -> tuple[str, ...]:
        return self._system.names

    @property
    def eta(self) -> Any:
        return 1.0 if self.settings.eta is None else self.settings.eta

    @property
    def unidentified(self) -> Floats:
        """(k, number of weights): orthonormal directions that the equations in use cannot reveal."""
        return self._solved.null.copy()

    @cached_property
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
                kernel = part.kernel.maximum(0)
                changes["transitions"] = kernel.multiply(1 / np.maximum(kernel.sum(axis=1), 1e-300)[:, None])
            games.append(part.game.replace(**changes))
        return tuple(games)

    @cached_property
    def equilibrium(self) -> Equilibrium:
        return solve(self.game, self._system.parts[0].eta)

    @property
    def policies(self) -> Pair[Floats]:
        return self.equilibrium.policies

    @property
    def log_likelihood(self) -> float:
        total = 0.0
        for game, part, data in zip(self.games, self._system.parts, self._data, strict=True):
            for counts, logs in zip(data.counts(game), solve(game, part.eta).log_policies, strict=True):
                total += float(counts[counts > 0] @ logs[counts > 0])
        return total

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

    @property
    def _play(self) -> list[tuple[Game, Pair[Floats], Pair[Floats]]]:
        each = zip(self.games, self._system.parts, self._data, strict=True)
        return [(game, data.counts(game), solve(game, part.eta).policies) for game, part, data in each]

    def _with_outcomes(self, game: Game, index: int = 0) -> Game:
        return game  # least squares takes the plain means

    @property
    def _member(self) -> Extreme:
        game = self.game
        assert isinstance(game, MarkovGame)
        kernel = None if self._sources[0] == "known" else game.kernel
        return Extreme(0.0, self._solved.weights, self._system.parts[0].eta, kernel)

    def _estimates(self, level: float, dispersion: float) -> list[Estimate]:
        table, null = super()._estimates(level, dispersion), self._solved.null
        if len(null) <= len(self.identification.unidentified):
            return table
        # Empty cells took away equations that the likelihood still has.
        rows = dict(zip(self.names, np.eye(len(self.names)), strict=True)) | self.identification.identified
        lost = {name for name, row in rows.items() if np.linalg.norm(null @ row) > 1e-6 * np.linalg.norm(row)}
        return [row._replace(identified=False) if row.name in lost else row for row in table]

    def __repr__(self) -> str:
        if self._refusal:
            return f"<Fit by least squares: {len(self.names)} weight(s), with no intervals; see its notes>"
        return self._described("Fit by least squares", self._solved.weights, len(self._solved.null))
