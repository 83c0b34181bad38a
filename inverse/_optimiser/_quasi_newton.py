"""The maximum over theta and the nuisances together, by SciPy's L-BFGS-B in standardised coordinates."""

import math

import numpy as np

from ...envs.checks import Floats
from .._likelihood._curvature import Curvature, has_curvature
from .._likelihood._joint import Point
from ._scoring import FAR_OUT, LocalMaximum

MAX_STEPS = 1500
#: Steps before the coordinates are standardised anew: with the Gauss-Newton curvature, and without it.
EXACT_ROUND, ROUND = 8, 100
#: Steps from which L-BFGS learns the curvature: in its first round, and later. A curved valley needs longer
#: rounds and more memory, so each later round may last as long as all before it.
MEMORY, LONG_MEMORY = 30, 100
#: A search ends if this many steps together gain less than this many tolerances, or after a whole round, less
#: than this log-likelihood. It is then creeping along a ridge, by amounts that no interval would show.
WINDOW, CREEP_TOLERANCES, CREEP = 20, 1e3, 1e-3
#: A probability that was never observed starts at 0, where it has no slope. Below this x it is still there.
NEAR_ZERO = 0.02
RELEASED, MOST_RELEASES = 0.1, 5  # the x that it is moved to if it would gain from mass, and how often


class _Coordinates:
    """z, in which the likelihood near `point` is about -|z|^2 / 2, and `rows @ theta` stays as it is.

    Each bounded parameter moves with one entry of z alone, so its bounds are that entry's.
    """

    def __init__(self, point: Point, rows: Floats) -> None:
        self.point, likelihood = point, point.likelihood
        self.curvature = Curvature.of(point) if has_curvature(likelihood) else None
        axes = point.axes if self.curvature is None else self.curvature.axes
        axes = axes @ _null_space(rows @ axes)
        axes -= rows.T @ (rows @ axes) / likelihood.units[:, None] ** 2  # what rounding left
        sizes = np.linalg.norm(axes, axis=1) * likelihood.units
        bounded = [i for i in likelihood.bounded if sizes[i] > 1e-10 * sizes.max()][: axes.shape[1]]
        own = np.linalg.pinv(axes[bounded])
        self.axes = axes @ np.hstack([own / np.linalg.norm(own, axis=0), _null_space(axes[bounded])])
        self.count = self.axes.shape[1]
        self.low, self.high = np.full((2, self.count + len(point.x)), np.inf) * [[-1], [1]]
        for k, i in enumerate(bounded):
            self.low[k] = (likelihood.parameters.low[i] - point.theta[i]) / self.axes[i, k]
            self.high[k] = (likelihood.parameters.high[i] - point.theta[i]) / self.axes[i, k]
        if self.curvature is not None:  # how the best x follows theta
            self.following = np.zeros((len(point.x), 0))
            if self.count:
                self.following = self.curvature.absorbing(self.curvature.in_theta @ self.axes)

    def at(self, z: Floats, near: Point) -> Point:
        along, x = z[: self.count], z[self.count :]
        if self.curvature is not None:
            x = self.curvature.given_actions(x[:, None])[:, 0] + self.following @ along
        return near.moved(self.point.theta + self.axes @ along, self.point.x + x)

    def gradient(self, point: Point) -> Floats:
        whole = point.gradient()
        along, in_x = whole[: len(point.theta)] @ self.axes, whole[len(point.theta) :]
        if self.curvature is not None:
            along, in_x = along + in_x @ self.following, self.curvature.given_actions(in_x[:, None])[:, 0]
        return np.concatenate([along, in_x])


def quasi_newton(point: Point, rows: Floats, tolerance: float) -> LocalMaximum:
    """The maximum near `point` with `rows @ theta` as it is. The rows are those of `Constraints`."""
    tolerance = max(tolerance / 5, 10 * point.likelihood.noise)
    values, releases = [point.value], 0
    while len(values) <= MAX_STEPS:
        before = point.value
        point, is_done = _one_round(_Coordinates(point, rows), tolerance, values)
        if is_done or point.value < before + 10 * tolerance:
            released = _released(point) if releases < MOST_RELEASES else point
            if released.value <= point.value:
                return LocalMaximum(point, True, len(values) - 1)
            point, releases = released, releases + 1
    return LocalMaximum(point, point.size > FAR_OUT, len(values) - 1)


def _one_round(coordinates: _Coordinates, tolerance: float, values: list[float]) -> tuple[Point, bool]:
    """The best point that L-BFGS-B reaches, and whether the search is done. Each step adds to `values`."""
    from scipy.optimize import Bounds, minimize

    start = best = coordinates.point
    slope = coordinates.gradient(start)
    is_done = bool(slope @ slope < 2 * tolerance)

    def loss(z: Floats) -> tuple[float, Floats]:
        nonlocal best, slope
        if not z.any():
            return 0.0, -slope
        point = coordinates.at(z, best)
        if not point.states:
            return 1e10, np.zeros(len(z))
        gradient = coordinates.gradient(point)
        if point.value > best.value:
            best, slope = point, gradient
        return start.value - point.value, -gradient

    def after_step(_: Floats) -> None:
        nonlocal is_done
        values.append(best.value)
        least = max(CREEP_TOLERANCES * tolerance, CREEP * (len(values) > ROUND))
        is_creeping = len(values) > WINDOW and values[-1] < values[-1 - WINDOW] + least
        if is_done := is_creeping or (float(slope @ slope) < 2 * tolerance and _is_near(best, start)):
            raise StopIteration

    if not is_done:
        steps = min(max(ROUND, len(values)) if coordinates.curvature is None else EXACT_ROUND, MAX_STEPS)
        memory = LONG_MEMORY if steps > ROUND else MEMORY
        options = {"maxiter": steps, "maxcor": memory, "ftol": tolerance / 10, "gtol": 0.0}
        bounds = Bounds(coordinates.low, coordinates.high) if start.likelihood.bounded else None
        zero = np.zeros(len(slope))
        found = minimize(
            loss, zero, method="L-BFGS-B", jac=True, bounds=bounds, callback=after_step, options=options
        )
        is_done |= found.success and _is_near(best, start)
    return best, is_done


def _is_near(point: Point, start: Point) -> bool:
    """Whether coordinates that were standardised at `start` still serve at `point`."""
    return abs(math.log((1 + point.size) / (1 + start.size))) < 1


def _released(point: Point) -> Point:
    """`point`, with some mass on each probability that is at 0 and would gain from it."""
    at_zero = point.likelihood.dormant & (np.abs(point.x) < NEAR_ZERO)
    if at_zero.any():
        at_zero &= point.gradient()[len(point.theta) :] * point.x > NEAR_ZERO * point.x**2
    return point.moved(point.theta, np.where(at_zero, RELEASED, point.x)) if at_zero.any() else point


def _null_space(rows: Floats) -> Floats:
    """Orthonormal columns that the independent `rows` send to 0."""
    return np.asarray(np.linalg.svd(rows)[2][len(rows) :].T if len(rows) else np.eye(rows.shape[1]))
