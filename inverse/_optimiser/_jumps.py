"""Finding where a likelihood jumps, as the solver passes between equilibria, and searching across that.

Where many states each have several equilibria, each jumps at other parameters. The likelihood is then a
staircase, whose score points only to the edge of the present step.
"""

import math

import numpy as np

from ...envs.checks import Floats
from .._likelihood._algebra import norm
from .._likelihood._joint import Point
from ._local import maximise_locally
from ._scoring import FAR_OUT, FINE, LocalMaximum

REACH = 3.0  # standard errors from the estimate, along each axis, within which a jump counts
SMALLEST_JUMP = 0.01  # of a probability at a visited point
#: A jump outlasts this many halvings, and as many more as make the segment this short, in units. From a very
#: large eta to a small one, smooth play changes only at the very end.
HALVINGS, SHORT = 10, 0.01
#: Of a smooth change along a segment, the larger half has no more than this share.
SMOOTH_SHARE = 0.75
#: The size of a simplex, in standard errors, at the start and at the end of a search.
FIRST_SIMPLEX, LAST_SIMPLEX = 2.0, 0.02
#: A simplex can collapse on a low step, so searches go on until one gains less log-likelihood than this.
LEAST_GAIN = 0.5
MOST_SOLVES = 3000  # of all those searches together


def has_jumps(best: Point, axes: Floats) -> bool:
    """Whether play is discontinuous near `best`. The columns of `axes` are each of one standard error."""
    axes = axes.T
    if best.size > FAR_OUT:  # From an estimate on its way to infinity, any change looks abrupt.
        axes = axes[np.linalg.norm(axes * best.likelihood.units, axis=1) < best.size / REACH]
    if best.likelihood.is_slow_far_out and len(axes) > 2:
        axes = axes[[0, -1]]  # Play changes fastest toward a jump, so the shortest axis points at it.
    ends = (best.moved(best.theta + sign * REACH * axis) for axis in axes for sign in (1, -1))
    return any(_jumps_between(best, end) for end in ends if end.states)


def across_jumps(found: LocalMaximum, axes: Floats) -> LocalMaximum:
    """A higher maximum than `found`, by Nelder and Mead's search, which needs no slopes; or else `found`."""
    best, rng, solves = found.point, np.random.default_rng(0), 0
    while solves < MOST_SOLVES:
        rotation = np.linalg.qr(rng.normal(size=(axes.shape[1],) * 2))[0]
        point, used = _simplex_search(best, axes @ rotation, MOST_SOLVES - solves)
        if point.value < best.value + LEAST_GAIN:
            break
        best, solves = point, solves + used
    if best is found.point:
        return found
    # The score need not vanish at the edge of a step, so only the smooth search says whether it converged.
    return found._replace(point=maximise_locally(best, tolerance=FINE).point)


def _simplex_search(start: Point, axes: Floats, most_solves: int) -> tuple[Point, int]:
    """The best point that one search along `axes` finds, and how many solves it took."""
    from scipy.optimize import minimize  # slow to import, and seldom needed

    count = axes.shape[1]
    simplex = FIRST_SIMPLEX * np.eye(count + 1, count, k=-1)
    limits = {"xatol": LAST_SIMPLEX, "fatol": math.inf, "maxfev": most_solves}
    with np.errstate(invalid="ignore"):  # The likelihood is -inf where a game cannot be solved.
        result = minimize(
            lambda errors: -start.moved(start.theta + axes @ errors).value,
            simplex[0],
            method="Nelder-Mead",
            options={"initial_simplex": simplex, "adaptive": count > 2, **limits},
        )
    return start.moved(start.theta + axes @ result.x), result.nfev


def _jumps_between(first: Point, last: Point) -> bool:
    """Bisection, into the half that changes more. A smooth change shrinks with it, and a jump does not."""
    length = norm((last.theta - first.theta) * first.likelihood.units)
    for _ in range(max(HALVINGS, math.ceil(math.log2(1 + length / SHORT)))):
        whole = np.abs(_play(last) - _play(first)).max()
        if whole < SMALLEST_JUMP or not (middle := first.moved((first.theta + last.theta) / 2)).states:
            return False
        before, after = (np.abs(_play(middle) - _play(end)).max() for end in (first, last))
        if max(before, after) < SMOOTH_SHARE * whole:
            return False
        first, last = (first, middle) if before > after else (middle, last)
    return True


def _play(point: Point) -> Floats:
    pairs = zip(point.likelihood.terms, point.states, strict=True)
    return np.concatenate([state.solution.policies[term.counts.totals > 0] for term, state in pairs])
