"""The profile likelihood of any smooth function of the parameters."""

import math
from collections.abc import Iterator

import numpy as np

from ...agents.solvers.base import ConvergenceError
from ...envs.checks import Floats
from .._likelihood._joint import Point
from .._likelihood._smooth import Smooth, UndefinedError
from ._functions import Function, Level
from ._local import maximise_locally
from ._rank import NULL_SLOPE, NullSpace, null_directions
from ._scoring import COARSE, FIRST_RADIUS, STILL_RISING

ON_LEVEL = 1e-3  # in standard errors of the function
#: Newton steps, in units: one too short to take, and one that leaves an error of only its square.
SHORTEST, LAST = 1e-9, 1e-4
FLAT = 1e-100  # a slope whose square would underflow
NEWTON_STEPS = 40  # toward a level of a smooth function, and along that level


class SmoothFunction(Function):
    """Any smooth function. It may turn, have poles, or have a range of its own, as a probability does.

    So a profile takes its steps in theta, and never needs a value that the function cannot take.
    """

    has_flat_levels = False

    def __init__(self, function: Smooth, best: Point) -> None:
        self._function, self.centre = function, float(function(best.theta))

    def __call__(self, point: Point) -> float:
        return float(self._function(point.theta))

    def gradient(self, point: Point) -> Floats:
        return self._function.slopes(point.theta)

    def unit(self, point: Point) -> float:
        slope = float(np.linalg.norm(self.gradient(point) / point.likelihood.units))
        return slope if slope > FLAT else 1.0

    def is_free(self, point: Point, null: NullSpace) -> bool:
        """The null directions may depend on theta, so they are tried at a few points near the start."""
        if not len(null.here):
            return False
        start = point.likelihood.start
        shifts = 0.1 * np.random.default_rng(0).normal(size=(3, len(point.theta))) / null.units
        probes = [each for each in map(start.moved, start.theta + shifts) if each.states] or [point]
        for probe in probes:
            slope = self.gradient(probe) / null.units
            along = null_directions(probe, len(null.here)) @ slope
            if np.linalg.norm(along) > NULL_SLOPE * np.linalg.norm(slope):
                return True
        return False

    def other_branches(self, best: Point, reach: float, end: Point) -> Iterator[Floats]:
        for axis in best.axes.T:
            yield from (best.theta + sign * 0.9 * reach * axis for sign in (1, -1))
        # For c / x, this step goes from x to -x.
        units = end.likelihood.units
        slope = self.gradient(end) / units
        if slope @ slope > FLAT**2:
            yield end.theta + 2 * self(end) * slope / (slope @ slope) / units

    def profile(self, value: float, near: Point, tolerance: float = COARSE) -> Level:
        try:
            point = near.moved(self._toward(value, near.theta, near))
            if not point.states:
                return Level(value, None)
            return Level(self(point), self._best_on_level(point, tolerance))
        except ConvergenceError:  # the function has no value, or no slope, on the way
            return Level(value, None)

    def _best_on_level(self, start: Point, tolerance: float) -> Point | None:
        """The best point where the function is as at `start`, by SLSQP over standard errors z from there.

        None if the search is stopped short, as by the edge of the model's domain.
        """
        from scipy.optimize import LinearConstraint, NonlinearConstraint, minimize

        likelihood, axes, level = start.likelihood, start.axes, self(start)
        error = float(np.linalg.norm(self.gradient(start) @ axes))
        best = latest = _with_best_nuisances(start)
        if len(axes) == 1 or not error > FLAT:
            return best
        undefined = False

        def at(z: Floats) -> Point:
            nonlocal latest, undefined
            if not np.array_equal(theta := likelihood.clipped(start.theta + axes @ z), latest.theta):
                latest = _with_best_nuisances((latest if latest.states else best).moved(theta))
                undefined |= not latest.states
            return latest

        def miss(z: Floats) -> float:
            return (float(self._function(likelihood.clipped(start.theta + axes @ z))) - level) / error

        def miss_slope(z: Floats) -> Floats:
            return np.asarray(self.gradient(at(z)) @ axes / error)

        bounds = likelihood.parameters.low - start.theta, likelihood.parameters.high - start.theta
        rows = likelihood.bounded
        constraints = [NonlinearConstraint(miss, 0.0, 0.0, miss_slope)]
        constraints += [LinearConstraint(axes[rows], bounds[0][rows], bounds[1][rows])] if rows else []
        found = minimize(
            lambda z: min(best.value - at(z).value, 1e10),
            np.zeros(len(axes)),
            jac=lambda z: -at(z).score @ axes if at(z).states else 0 * z,
            method="SLSQP",
            constraints=constraints,
            options={"ftol": tolerance, "maxiter": NEWTON_STEPS},
        )
        end = at(found.x)
        end = end if end.value > best.value and abs(miss(found.x)) < ON_LEVEL else best
        is_doubtful = undefined or not found.success
        return None if is_doubtful and _is_rising(end, self.gradient(end)) else end

    def _toward(self, value: float, theta: Floats, near: Point) -> Floats:
        """Damped Newton steps to where the function is `value`, each the way that costs the least likelihood.

        Together they go no further than the size of `near`, so they may stop short.
        """
        likelihood, gap = near.likelihood, value - float(self._function(theta))
        budget = longest = max(FIRST_RADIUS, near.size)
        for _ in range(NEWTON_STEPS):
            slope = self._function.slopes(theta)
            along = slope @ near.axes
            if not along @ along > FLAT**2 or budget <= 0:
                break
            move = gap * near.axes @ along / (along @ along)
            length = float(np.linalg.norm(move * likelihood.units))
            if length < SHORTEST:
                break
            taken = min(length, longest, budget)
            trial = likelihood.clipped(theta + move * taken / length)
            try:
                left = value - float(self._function(trial))
            except UndefinedError:
                left = math.inf
            if abs(left) < abs(gap):
                theta, gap, budget = trial, left, budget - taken
                if length < LAST:
                    break
            elif (longest := taken / 4) < SHORTEST:
                break
        return theta


def _with_best_nuisances(point: Point) -> Point:
    return maximise_locally(point, np.eye(len(point.theta)), point.theta).point if len(point.x) else point


def _is_rising(point: Point, normal: Floats) -> bool:
    """Whether a Newton step across `normal` promises a clear gain."""
    score, across = point.score @ point.axes, normal @ point.axes
    return bool(score @ score - (score @ across) ** 2 / (across @ across) > 2 * STILL_RISING)
