"""How the likelihood's parameters theta give the weights that a fit reports."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...envs.checks import Floats
from .._contrasts import weight_names
from .._likelihood._joint import Point
from .._likelihood._parameters import Parameters
from .._likelihood._smooth import Smooth
from .._optimiser._functions import Function, LinearFunction, Ratio, positive
from .._optimiser._local import maximise_locally
from .._optimiser._rank import NullSpace, null_directions, orthonormal
from .._optimiser._scoring import FINE
from .._optimiser._smooth_function import SmoothFunction

MOST_SLIDES = 60  # steps toward the least norm, along an identified set that curves
#: The fall in log-likelihood that still counts as staying on the identified set.
SAME_FIT = 1e-5


@dataclass(frozen=True, eq=False)
class Weights:
    """The weights are the first entries of theta, plus `offset`.

    Where eta is estimated those entries are eta times the weights, so they are divided by it.

    Attributes:
        parameters: The blocks of theta.
        features: The names of the features, or of a nonlinear model's parameters.
        shape: (d,), or (H, d) with weights for each step.
    """

    parameters: Parameters
    features: tuple[str, ...]
    shape: tuple[int, ...]
    offset: Floats

    @property
    def count(self) -> int:
        return len(self.offset)

    @property
    def names(self) -> tuple[str, ...]:
        return weight_names(self.features, self.shape)

    @property
    def eta_index(self) -> int | None:
        """Where eta sits in theta, if it is estimated."""
        return self.parameters["eta"].start if "eta" in self.parameters else None

    def scale(self, point: Point) -> float:
        """The estimated eta, kept just above 0; 1 where eta is not estimated."""
        return 1.0 if self.eta_index is None else positive(point, self.eta_index)

    def at(self, point: Point) -> Floats:
        """The flat weights at `point`."""
        return point.theta[: self.count] / self.scale(point) + self.offset

    def function(self, row: Floats) -> Function:
        """`row @ weights` as a function of theta."""
        padded = np.zeros(len(self.parameters))
        padded[: len(row)] = row
        if self.eta_index is None:
            return LinearFunction.within(self.parameters, padded, float(row @ self.offset))
        return Ratio(padded, self.eta_index)

    def smooth_function(self, function: Callable[[Floats], Any], best: Point) -> Function:
        """`function` of the flat weights, as a function of theta."""
        count, eta, origin = self.count, self.eta_index, np.zeros(len(self.parameters))
        origin[:count] = self.offset

        def of_theta(values: Floats) -> Any:
            return function(values[:count] if eta is None else values[:count] / values[eta])

        bounds = np.column_stack([self.parameters.low, self.parameters.high])
        return SmoothFunction(Smooth(of_theta, origin, None, bounds), best)

    def constraints(self, rows: Floats, values: Floats) -> tuple[Floats, Floats]:
        """`rows @ weights = values`, as linear equations on theta."""
        padded = np.zeros((len(rows), len(self.parameters)))
        padded[:, : self.count] = rows
        if self.eta_index is None:
            return padded, values - rows @ self.offset
        padded[:, self.eta_index] = -values
        return padded, np.zeros(len(rows))

    def has_no_scale(self, point: Point) -> bool:
        """Whether eta is estimated, and is 0 at `point`."""
        return self.eta_index is not None and bool(point.theta[self.eta_index] == 0)

    def directions(self, point: Point, null: Floats) -> Floats:
        """Orthonormal directions of the weights that go with the rows `null` of a `NullSpace`."""
        units, own = point.likelihood.units, slice(self.count)
        moves = null / units
        if self.eta_index is not None:  # a move of all of theta in proportion changes no weight
            moves = moves - np.outer(moves[:, self.eta_index] / self.scale(point), point.theta)
        kept = orthonormal(moves[np.linalg.norm((moves * units)[:, own], axis=1) > 1e-7] * units)
        return orthonormal(np.where(np.abs(kept) > 1e-11, kept, 0.0)[:, own] / units[own], 0.0)

    def least_norm(self, point: Point, null: NullSpace) -> tuple[Point, NullSpace]:
        """The point with the least weights among those that fit as well as `point`, and its null space.

        The identified set is flat when both seats are seen, and one step then reaches it.
        """
        likelihood, best, length, own = point.likelihood, point.value, 1.0, slice(self.count)
        is_curved = len(null.nearby) > len(null.here)
        for attempt in range(MOST_SLIDES):
            move = length * (self._least_on_tangent(point, null, attempt == 0) - point.theta)
            if np.linalg.norm(move * likelihood.units) < 1e-7 * max(1.0, point.size):
                break
            trial, is_smaller = point.moved(point.theta + move), True
            if trial.value < best - SAME_FIT / 100 - 10 * likelihood.noise:  # back onto the set
                trial = maximise_locally(trial, tolerance=FINE).point
                is_smaller = bool(np.linalg.norm(trial.theta[own]) < np.linalg.norm(point.theta[own]))
            if trial.value < best - SAME_FIT or not is_smaller:
                length /= 2
                continue
            point = trial
            if is_curved:
                here = null_directions(point, len(null.here))
                null = NullSpace(here, orthonormal(np.vstack([null.nearby, here])), null.units)
        return point, null

    def _least_on_tangent(self, point: Point, null: NullSpace, is_first: bool) -> Floats:
        """The theta with the least weights along the null directions. A free eta is held, away from 0."""
        moves, theta, eta, own = null.here / null.units, point.theta, self.eta_index, slice(self.count)
        if eta is not None and np.linalg.norm(along := null.here[:, eta]) > 1e-6:
            if is_first and (size := theta[eta] * null.units[eta]) < 0.1:
                theta = theta + (1 - size) * along @ moves / (along @ along)
            moves = np.linalg.svd(along[None])[2][1:] @ moves
        return np.asarray(theta - np.linalg.lstsq(moves[:, own].T, theta[own])[0] @ moves)
