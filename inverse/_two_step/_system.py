"""The equilibrium conditions of all games and steps, and their least-squares solution."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ...envs.checks import Floats
from ...envs.markov import MarkovGame
from .._contrasts import weight_names
from .._feasible._quadrics import Bound
from .._likelihood._joint import lopsided
from .._model._layout import etas_of, weight_columns
from .._model._settings import Settings
from ._equations import Conditions, Play, Solved, least_norm, rank_of, scales


@dataclass(frozen=True, eq=False)
class System:
    """The conditions of one or more games on shared weights."""

    parts: tuple[Conditions, ...]
    features: tuple[str, ...]
    shape: tuple[int, ...]

    @classmethod
    def of(cls, games: Sequence[MarkovGame], kernels: Sequence[Any], settings: Settings) -> "System":
        features, shape, columns = weight_columns(games, settings)
        etas = etas_of(1.0 if settings.eta is None else settings.eta, games)
        each = zip(games, kernels, etas, columns, strict=True)
        return cls(tuple(Conditions(*part, int(np.prod(shape))) for part in each), features, shape)

    @property
    def names(self) -> tuple[str, ...]:
        return weight_names(self.features, self.shape)

    @cached_property
    def units(self) -> Floats:
        units = np.full(self.parts[0].count, 1e-300)
        for part in self.parts:
            units[part.columns] = np.maximum(units[part.columns], scales(part.game.features))
        return units

    def residuals(self, plays: Sequence[Play]) -> list[Floats]:
        """Those of each game and step."""
        return [step for part, play in zip(self.parts, plays, strict=True) for step in part.residuals(play)]

    def probe(self, plays: Sequence[Play], near: Floats | float = 0.0) -> list[Play]:
        """The equations of `plays`, at the model's own policies for weights near `near` with no symmetry."""
        count, eta = len(self.units), max(max(part.eta) for part in self.parts)
        weights = near + lopsided(count) / np.sqrt(count) / self.units / eta
        pairs = zip(self.parts, plays, strict=True)
        return [part.own_play(weights)._replace(used=play.used) for part, play in pairs]

    def solve(self, plays: Sequence[Play]) -> Solved:
        """Least squares at the rank that the model's own policies give: noise in `plays` fakes more."""
        residuals = np.vstack(self.residuals(plays))
        solved, rank = least_norm(residuals, self.units), 0
        for near in (0.0, solved.weights):
            rank = max(rank, rank_of(np.vstack(self.residuals(self.probe(plays, near)))[:, :-1] / self.units))
            if rank + len(solved.null) >= len(self.units):
                return solved
        return least_norm(residuals, self.units, rank)

    def q_bounds(self, plays: Sequence[Play], q_radius: float | None) -> list[Bound]:
        """The second inequality of set (15)."""
        if q_radius is None or positive("q_radius", q_radius) == np.inf:
            return []
        pairs = zip(self.parts, plays, strict=True)
        return [Bound(theta, q_radius**2) for part, play in pairs for theta in part.q_weights(play)]


def positive(name: str, value: Any) -> float:
    if not (isinstance(value, int | float | np.number) and value > 0):
        raise ValueError(f"{name} is {value!r}; it must be a number above 0")
    return float(value)
