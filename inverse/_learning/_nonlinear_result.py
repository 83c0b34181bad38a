"""The result of `fit_nonlinear`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from ...agents.jit import readonly
from ...envs.checks import Floats, labels, numbers, position
from ...envs.game import Game
from .._base import Estimate, Result
from .._contrasts import Contrast, coefficients, flat_weights
from .._display._summary import Words
from .._identify import Identification, _listed
from .._inference._inference import Inference
from .._likelihood._smooth import Smooth
from .._optimiser._contour import contour_interval
from .._optimiser._rank import null_directions
from .._optimiser._search import weight_directions

Quantity: TypeAlias = Callable[[Floats], ArrayLike]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class NonlinearFit(Result):
    """The parameters of a nonlinear model of the rewards, recovered from play.

    Its `estimates` are each parameter, and then each quantity. It cannot be saved, since its model is code.
    """

    _model: Smooth
    _quantities: dict[str, Smooth]

    _words = Words(
        "Parameters of player_0's reward", "parameter", "parameters", "quantity", "quantities", False
    )

    @cached_property
    def parameters(self) -> Floats:
        """(p,), in the order of `names`. For a module, that of `parameters_to_vector`."""
        return readonly(self._model.start + self._inference.maximum.best.theta)

    @cached_property
    def rewards(self) -> Floats:
        """Player 0's fitted rewards, shaped as the model gives them."""
        return readonly(self._model(self._inference.maximum.best.theta))

    @property
    def eta(self) -> Any:
        """As given."""
        return self.settings.eta

    @property
    def unidentified(self) -> Floats:
        """(k, p): orthonormal directions in which the parameters change no play, to first order."""
        return readonly(self.identification.unidentified)

    def interval(self, c: Contrast | Quantity, level: float = 0.95) -> tuple[float, float]:
        """(low, high): the hull of the profile-likelihood set. An end that the data do not bound is infinite.

        `c` is the name of a parameter or a quantity, a smooth function from the parameters to a number, or
        coefficients as `Fit.interval` takes them.
        """
        if callable(c):
            if shape := numbers("the function's value", c(self.parameters.copy())).shape:
                raise ValueError(f"the function gives an array of shape {shape}; it must give one number")
            return self._curved(Smooth(c, self._model.start), level)
        known = (*self.names, *self._quantities)
        if isinstance(c, str) and position("parameter or quantity", c, known) >= len(self.names):
            return self._curved(self._quantities[c], level)
        return self._linear(coefficients(c, self.names, self.parameters.shape), level)

    @cached_property
    def game(self) -> Game:
        """The game with the fitted rewards."""
        game = self._inference.model.games[0]
        cells = game.features.shape[:-1]
        rewards = self.rewards.reshape(-1, *cells)
        if len(rewards) > 1:  # a feature for each step
            steps = {"features": np.moveaxis(rewards, 0, -1), "weights": np.eye(len(rewards))}
            return game.replace(**steps, known_reward=None, feature_names=None)
        return game.replace(
            features=np.zeros((*cells, 0)), weights=None, known_reward=rewards[0], feature_names=None
        )

    def _linear(self, row: Floats, level: float, dispersion: float = 0.0) -> tuple[float, float]:
        """The interval for `row @ parameters`: by the linear fits' walk, unless that met the model's edge."""
        misses, offset = self._model.misses, float(row @ self._model.start)
        low, high = self._inference.interval(self._inference.model.function(row), level, dispersion)
        if self._model.misses == misses:
            return low + offset, high + offset
        return self._curved(Smooth(row.dot, self._model.start, lambda _: row), level, dispersion)

    def _curved(self, function: Smooth, level: float, dispersion: float = 0.0) -> tuple[float, float]:
        maximum = self._inference.maximum
        threshold = self._inference.threshold(level, 1, function.slopes(maximum.best.theta)[None], dispersion)
        if self._is_free(function):
            return -np.inf, np.inf
        low, high = contour_interval(maximum, self._model, function, threshold)
        return float(low), float(high)

    def _is_free(self, function: Smooth) -> bool:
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

    def _estimates(self, level: float, dispersion: float) -> list[Estimate]:
        theta, known = self._inference.maximum.best.theta, self.identification.identified
        rows = zip(self.names, (self._model.start + theta).tolist(), np.eye(len(theta)), strict=True)
        return [
            Estimate(name, value, *self._linear(row, level, dispersion), name in known)
            for name, value, row in rows
        ] + [
            Estimate(
                name, float(each(theta)), *self._curved(each, level, dispersion), not self._is_free(each)
            )
            for name, each in self._quantities.items()
        ]

    def _true_values(self, truth: ArrayLike) -> dict[str, float]:
        true = flat_weights("truth", truth, self.names, self.parameters.shape)
        derived = {name: float(each(true - self._model.start)) for name, each in self._quantities.items()}
        return dict(zip(self.names, true.tolist(), strict=True)) | derived

    def __repr__(self) -> str:
        return self._described("NonlinearFit", self.parameters, len(self.unidentified))


def nonlinear_fit(inference: Inference, model: Smooth, quantities: Mapping[str, Quantity]) -> NonlinearFit:
    """The result, with a row for each entry of each quantity."""
    best, names, entries = model.start + inference.maximum.best.theta, inference.model.names, {}
    for name, quantity in quantities.items():
        for index in np.ndindex(numbers(f"the quantity {name!r}", quantity(best)).shape):
            entries[f"{name}{list(index) or ''}"] = _entry(quantity, index, model.start)
    labels("the parameters and quantities", (*names, *entries), len(names) + len(entries))
    return NonlinearFit(inference, _model=model, _quantities=entries)


def _entry(quantity: Quantity, index: tuple[int, ...], start: Floats) -> Smooth:
    return Smooth(lambda parameters: np.asarray(quantity(parameters))[index], start)
