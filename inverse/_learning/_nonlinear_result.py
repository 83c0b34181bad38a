"""The result of `fit_nonlinear`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from ...agents._jit import readonly
from ...agents._solve import Equilibrium, solve
from ...envs._checks import Floats, labels, numbers, position
from ...envs._game import Game
from .._contrasts import Contrast, coefficients
from .._core._diagnostics import Diagnostics
from .._core._inference import Inference
from .._core._rank import null_directions
from .._core._search import weight_directions
from .._identify import Identification, _listed
from .._results import Estimate, Result
from ._contour import contour_interval
from ._smooth import Smooth

if TYPE_CHECKING:
    import pandas as pd

Quantity: TypeAlias = Callable[[Floats], ArrayLike]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class _Table(Result):
    """Estimates and intervals of a nonlinear model. Of `Result`, only the tables and the checks apply."""

    model: Smooth
    quantities: dict[str, Smooth]

    def linear(self, row: Floats, level: float) -> tuple[float, float]:
        """The interval for `row @ parameters`: by the linear fits' walk, unless that met the model's edge."""
        misses, offset = self.model.misses, float(row @ self.model.start)
        low, high = self._inference.interval(self._inference.model.function(row), level)
        if self.model.misses == misses:
            return low + offset, high + offset
        return self.curved(Smooth(row.dot, self.model.start, lambda _: row), level)

    def curved(self, function: Smooth, level: float) -> tuple[float, float]:
        maximum = self._inference.maximum
        threshold = self._inference.threshold(level, 1, function.slopes(maximum.best.theta)[None])
        if self.is_free(function):
            return -np.inf, np.inf
        low, high = contour_interval(maximum, self.model, function, threshold)
        return float(low), float(high)

    def is_free(self, function: Smooth) -> bool:
        """Whether the function changes along the directions that change no play, which may turn."""
        best, null = self._inference.maximum.best, self._inference.maximum.null
        if not len(null.here):
            return False
        shifts = 0.1 * np.random.default_rng(0).normal(size=(3, len(best.theta))) / null.units
        probes = [point for point in map(best.likelihood.start.moved, shifts) if point.states] or [best]
        for probe in probes:
            slope = function.slopes(probe.theta) / null.units
            if np.linalg.norm(null_directions(probe, len(null.here)) @ slope) > 1e-6 * np.linalg.norm(slope):
                return True
        return False

    @cached_property
    def identification(self) -> Identification:
        maximum, rows = self._inference.maximum, zip(self.names, np.eye(len(self.names)), strict=True)
        known = {name: row for name, row in rows if not maximum.null.leaves_free(row)}
        free = [name for name in self.names if name not in known]
        said = f"Play stays the same along a curve on which {_listed(free)} change." if free else ""
        hidden = weight_directions(maximum.best, maximum.null.here, len(self.names))
        return Identification(hidden, known, (said or "Every parameter is locally identified.",))

    def _estimates(self, level: float) -> list[Estimate]:
        theta, known = self._inference.maximum.best.theta, self.identification.identified
        rows = zip(self.names, (self.model.start + theta).tolist(), np.eye(len(theta)), strict=True)
        return [
            Estimate(name, value, *self.linear(row, level), name in known) for name, value, row in rows
        ] + [
            Estimate(name, float(each(theta)), *self.curved(each, level), not self.is_free(each))
            for name, each in self.quantities.items()
        ]


@dataclass(frozen=True, eq=False, repr=False)
class NonlinearFit:
    """The parameters of a nonlinear model of the rewards, recovered from play.

    Attributes:
        parameters: (p,), in the order of `names`. For a module, that of `parameters_to_vector`.
        rewards: Player 0's fitted rewards, shaped as the model gives them.
        unidentified: (k, p): orthonormal directions in which the parameters change no play, to first order.
    """

    parameters: Floats
    names: tuple[str, ...]
    rewards: Floats
    eta: Any
    log_likelihood: float
    unidentified: Floats
    diagnostics: Diagnostics
    _table: _Table

    @classmethod
    def of(cls, inference: Inference, model: Smooth, quantities: Mapping[str, Quantity]) -> Self:
        theta, entries = inference.maximum.best.theta, {}
        for name, quantity in quantities.items():
            for index in np.ndindex(numbers(f"the quantity {name!r}", quantity(model.start + theta)).shape):
                entries[f"{name}{list(index) or ''}"] = _entry(quantity, index, model.start)
        names = inference.model.names
        labels("the parameters and quantities", (*names, *entries), len(names) + len(entries))
        table = _Table(inference, model=model, quantities=entries)
        return cls(
            readonly(model.start + theta),
            names,
            readonly(model(theta)),
            table.settings.eta,
            table.log_likelihood,
            readonly(table.identification.unidentified),
            table.diagnostics,
            table,
        )

    def interval(self, c: Contrast | Quantity, level: float = 0.95) -> tuple[float, float]:
        """(low, high): the hull of the profile-likelihood set. An end that the data do not bound is infinite.

        `c` is the name of a parameter or a quantity, a smooth function from the parameters to a number, or
        coefficients as `Fit.interval` takes them.
        """
        table = self._table
        if callable(c):
            if shape := numbers("the function's value", c(self.parameters.copy())).shape:
                raise ValueError(f"the function gives an array of shape {shape}; it must give one number")
            return table.curved(Smooth(c, table.model.start), level)
        known = (*self.names, *table.quantities)
        if isinstance(c, str) and position("parameter or quantity", c, known) >= len(self.names):
            return table.curved(table.quantities[c], level)
        return table.linear(coefficients(c, self.names, self.parameters.shape), level)

    @cached_property
    def game(self) -> Game:
        """The game with the fitted rewards."""
        game = self._table._inference.model.games[0]
        cells = game.features.shape[:-1]
        rewards = self.rewards.reshape(-1, *cells)
        if len(rewards) > 1:  # a feature for each step
            steps = {"features": np.moveaxis(rewards, 0, -1), "weights": np.eye(len(rewards))}
            return game.replace(**steps, known_reward=None, feature_names=None)
        return game.replace(
            features=np.zeros((*cells, 0)), weights=None, known_reward=rewards[0], feature_names=None
        )

    @cached_property
    def equilibrium(self) -> Equilibrium:
        """The QRE of `game`."""
        return solve(self.game, self.eta)

    def estimates(self, level: float = 0.95) -> tuple[Estimate, ...]:
        """Each parameter with its interval, and then each quantity."""
        return self._table.estimates(level)

    def to_frame(self, level: float = 0.95) -> "pd.DataFrame":
        """`estimates` as a data frame indexed by name."""
        return self._table.to_frame(level)

    def summary(self, level: float = 0.95) -> str:
        """The findings as text."""
        return self._table.summary(level).replace("Weights of", "Parameters of", 1)

    def __str__(self) -> str:
        return self.summary()

    def __repr__(self) -> str:
        shown = ", ".join(f"{n} {v:.4g}" for n, v in zip(self.names[:8], self.parameters, strict=False))
        hidden = f"; {len(self.unidentified)} direction(s) not identified" if len(self.unidentified) else ""
        rejected = "; model rejected" * self.diagnostics.rejected
        return f"<NonlinearFit: {shown}{', ...' * (len(self.names) > 8)}{hidden}{rejected}>"


def _entry(quantity: Quantity, index: tuple[int, ...], start: Floats) -> Smooth:
    return Smooth(lambda parameters: np.asarray(quantity(parameters))[index], start)
