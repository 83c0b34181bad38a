"""The maximum over theta and the nuisances together, by SciPy's L-BFGS-B in standardised coordinates."""

import math

import numpy as np

from ...envs.checks import Floats
from .._likelihood._joint import Point
from ._coordinates import Coordinates, count_slopes
from ._scoring import FAR_OUT, FINE, LocalMaximum

MAX_STEPS = 1500
#: Steps before the coordinates are standardised anew: with the Gauss-Newton curvature, and without it.
EXACT_ROUND, ROUND = 8, 100
#: Steps from which L-BFGS learns the curvature: in its first round, and later. A curved valley needs longer
#: rounds and more memory, so each later round may last as long as all before it.
MEMORY, LONG_MEMORY = 30, 100
#: A search ends if this many steps together gain less than this many tolerances, or after a whole round, less
#: than this log-likelihood. It is then creeping along a ridge, by amounts that no interval would show.
WINDOW, CREEP_TOLERANCES, CREEP = 20, 1e3, 1e-3
#: Below this size of theta the likelihood has no narrow valleys, so a point of a profile needs no gain below
#: this. That moves an interval's end by 0.02% of its width, and can halve the steps.
MODERATE_SIZE, NEGLIGIBLE = 4.0, 2e-5
#: An event that was never observed starts at a count of 0. Below this x it is still there.
NEAR_ZERO = 0.02
#: It is given a count if each would gain more than the root of the tolerance, or than this log-likelihood.
CLEAR_GAIN = 0.04
RELEASED, MOST_RELEASES = 0.0025, 5  # the count that it gets at such a gain, and how often


def quasi_newton(point: Point, rows: Floats, tolerance: float) -> LocalMaximum:
    """The maximum near `point` with `rows @ theta` as it is. The rows are those of `Constraints`."""
    tolerance = max(tolerance / 5, 10 * point.likelihood.noise)
    values, releases = [point.value], 0
    while len(values) <= MAX_STEPS:
        before = point.value
        point, is_done = _one_round(Coordinates(point, rows), tolerance, values)
        if is_done or point.value < before + 10 * tolerance:
            released = _released(point, tolerance) if releases < MOST_RELEASES else point
            if released.value <= point.value:
                return LocalMaximum(point, True, len(values) - 1)
            point, releases = released, releases + 1
    return LocalMaximum(point, point.size > FAR_OUT, len(values) - 1)


def _one_round(coordinates: Coordinates, tolerance: float, values: list[float]) -> tuple[Point, bool]:
    """The best point that L-BFGS-B reaches, and whether the search is done. Each step adds to `values`."""
    from scipy.optimize import Bounds, minimize

    start = best = coordinates.point
    slope = coordinates.gradient(start)
    place = np.zeros(len(slope))
    is_easy = tolerance > FINE and start.size < MODERATE_SIZE and not coordinates.is_exact
    enough = max(tolerance, NEGLIGIBLE * is_easy)
    is_done = coordinates.promise(place, slope) < enough

    def loss(z: Floats) -> tuple[float, Floats]:
        nonlocal best, place, slope
        if not z.any():
            return 0.0, -slope
        point = coordinates.at(z, best)
        if not point.states:
            return 1e10, np.zeros(len(z))
        gradient = coordinates.gradient(point)
        if point.value > best.value:
            best, place, slope = point, z.copy(), gradient
        return start.value - point.value, -gradient

    def after_step(_: Floats) -> None:
        nonlocal is_done
        values.append(best.value)
        least = max(CREEP_TOLERANCES * tolerance, CREEP * (len(values) > ROUND))
        is_creeping = len(values) > WINDOW and values[-1] < values[-1 - WINDOW] + least
        if is_done := is_creeping or (coordinates.promise(place, slope) < enough and _is_near(best, start)):
            raise StopIteration

    if not is_done:
        steps = min(EXACT_ROUND if coordinates.is_exact else max(ROUND, len(values)), MAX_STEPS)
        memory = LONG_MEMORY if steps > ROUND else MEMORY
        options = {"maxiter": steps, "maxcor": memory, "ftol": tolerance / 10, "gtol": 0.0}
        bounds = (
            Bounds(coordinates.low, coordinates.high)
            if np.isfinite([coordinates.low, coordinates.high]).any()
            else None
        )
        zero = np.zeros(len(slope))
        found = minimize(
            loss, zero, method="L-BFGS-B", jac=True, bounds=bounds, callback=after_step, options=options
        )
        is_done |= found.success and _is_near(best, start)
    return best, is_done


def _is_near(point: Point, start: Point) -> bool:
    """Whether coordinates that were standardised at `start` still serve at `point`."""
    return abs(math.log((1 + point.size) / (1 + start.size))) < 1


def _released(point: Point, tolerance: float) -> Point:
    """`point`, with a small count for each event that has none and would gain from one."""
    at_zero = point.likelihood.dormant & (np.abs(point.x) < NEAR_ZERO)
    if not at_zero.any():
        return point
    gains = np.where(at_zero, count_slopes(point), 0.0).clip(0, CLEAR_GAIN)
    gaining = gains >= min(math.sqrt(tolerance), CLEAR_GAIN)
    x = np.where(gaining, np.sqrt(point.x**2 + 4 * RELEASED * gains / CLEAR_GAIN), point.x)
    return point.moved(point.theta, x) if gaining.any() else point
