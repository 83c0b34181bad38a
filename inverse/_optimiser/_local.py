"""The local maximum of a likelihood, within its bounds and under linear constraints."""

import math
from typing import NamedTuple

import numpy as np

from ...agents.solvers.base import ConvergenceError
from ...envs.checks import Floats, Ints
from .._likelihood._curvature import Curvature, has_curvature
from .._likelihood._joint import Point
from ._quasi_newton import quasi_newton
from ._scoring import COARSE, LocalMaximum, fisher_scoring

MET = 1e-14  # the share of theta's size by which rounding leaves a constraint unmet


class Constraints(NamedTuple):
    """`rows @ theta = values`. Over theta times its units, `rows` and `free`'s columns are orthonormal."""

    rows: Floats
    values: Floats
    free: Floats

    @classmethod
    def of(cls, rows: Floats, values: Floats, units: Floats) -> "Constraints":
        if not len(rows):
            return cls(rows, values, np.eye(len(units)))
        lengths = np.linalg.norm(rows / units, axis=1)
        left, singular, right = np.linalg.svd(rows / units / lengths[:, None])
        rank = int(np.sum(singular > 1e-13))
        return cls(
            right[:rank] * units, left[:, :rank].T @ (values / lengths) / singular[:rank], right[rank:].T
        )

    def holding(self, chosen: Ints, theta: Floats, units: Floats) -> "Constraints":
        """These, and more that keep the `chosen` parameters as they are in `theta`."""
        rows = np.vstack([self.rows, np.eye(len(theta))[chosen]])
        return Constraints.of(rows, np.append(self.values, theta[chosen]), units)

    def movable(self, chosen: Ints) -> Ints:
        """Those of the `chosen` parameters that are not fixed."""
        return chosen[np.linalg.norm(self.free[chosen], axis=1) > 1e-10] if len(chosen) else chosen


def maximise_locally(
    start: Point, rows: Floats | None = None, values: Floats | None = None, tolerance: float = COARSE
) -> LocalMaximum:
    """The local maximum near `start` with `rows @ theta = values`. An infinite `tolerance` only projects."""
    if rows is None or values is None:
        rows, values = np.empty((0, len(start.theta))), np.empty(0)
    if rows.shape == (1, 1) and rows[0, 0] and start.states and not len(start.x):  # nothing is left to choose
        theta, likelihood = values / rows[0], start.likelihood
        point = (
            start.moved(theta) if likelihood.allows(theta) else Point(likelihood, theta, start.x, (), -np.inf)
        )
        return LocalMaximum(point, bool(point.states), 0)
    return _within_bounds(start, Constraints.of(rows, values, start.likelihood.units), tolerance)


def _within_bounds(start: Point, constraints: Constraints, tolerance: float) -> LocalMaximum:
    """An active-set method: hold the parameters that met a bound, then see if releasing one gains."""
    likelihood, found = start.likelihood, _until_a_bound(start, constraints, tolerance)
    while (
        likelihood.bounded
        and found.point.states
        and len(active := constraints.movable(found.point.at_bounds))
    ):
        theta = found.point.theta
        held = _within_bounds(found.point, constraints.holding(active, theta, likelihood.units), tolerance)
        fewer = (constraints.holding(active[active != i], theta, likelihood.units) for i in active)
        found = max(
            (_until_a_bound(held.point, each, tolerance) for each in fewer), key=lambda end: end.point.value
        )
        if not found.point.value > held.point.value + 10 * max(tolerance, likelihood.noise):
            return held
    return found


def _until_a_bound(point: Point, constraints: Constraints, tolerance: float) -> LocalMaximum:
    try:
        if point.states and len(constraints.rows):
            point = _projected(point, constraints)
        if point.states and tolerance < math.inf and len(point.x):
            return quasi_newton(point, constraints.rows, tolerance)
        if point.states and tolerance < math.inf and constraints.free.size:
            return fisher_scoring(point, constraints.free / point.likelihood.units[:, None], tolerance)
    except ConvergenceError:
        return LocalMaximum(point, False, 0)
    return LocalMaximum(point, bool(point.states), 0)


def _projected(start: Point, constraints: Constraints) -> Point:
    """The point that meets the constraints at the least cost in likelihood, as far as curvature can tell."""
    (rows, values, free), likelihood, theta, x = constraints, start.likelihood, start.theta, start.x
    if np.abs(values - rows @ theta).max() <= MET * (1 + start.size):
        return start
    curvature = Curvature.of(start) if has_curvature(likelihood) else None
    if free.size:
        axes = start.axes if curvature is None else curvature.axes
        theta = theta + axes @ np.linalg.lstsq(rows @ axes, values - rows @ theta)[0]
    theta = theta + (values - rows @ theta) @ rows / likelihood.units**2
    if likelihood.bounded and not likelihood.allows(theta):
        inside = likelihood.clipped(theta)
        crossed = constraints.movable(np.flatnonzero(inside != theta))[:1]
        if not len(crossed):
            return Point(likelihood, theta, x, (), -np.inf)
        return _projected(start, constraints.holding(crossed, inside, likelihood.units))
    point = start.moved(theta)
    if curvature is None:
        return point
    following = curvature.absorbing(curvature.in_theta @ (theta - start.theta)[:, None])[:, 0]
    return max(point, start.moved(theta, x + following), key=lambda each: each.value)
