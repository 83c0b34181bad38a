"""The Hausdorff distance between feasible sets, through their support functions.

For convex sets it is the largest |h_A(u) - h_B(u)| over u of unit dual norm; for others a lower bound.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ...envs.checks import Floats
from .._optimiser._rank import orthonormal
from ._support import Distance, Extreme, Frame

STARTS, ASCENTS = 12, 5  # directions that are tried, and the best of them that are improved


class Support(NamedTuple):
    """A set's frame, and its extreme along a direction: found with care, and found quickly."""

    frame: Frame
    extreme: Callable[[Floats], Extreme]
    rough_extreme: Callable[[Floats], Extreme]


class _Gap(NamedTuple):
    """The gap between the support functions in the direction of `start`, and its gradient there."""

    size: float
    start: Floats
    slope: Floats


def hausdorff(first: Support, second: Support, entries: Floats | None) -> Distance:
    """The distance in the Euclidean norm, or in max |entries @ weights|."""
    frames = first.frame, second.frame
    endless = orthonormal(np.vstack([frame.endless for frame in frames]))
    if any(len(frame.endless) < len(endless) for frame in frames):
        return Distance(np.inf, True)
    across = np.linalg.svd(endless)[2][len(endless) :]
    if not len(across):
        return Distance(0.0, all(not frame.axes.size for frame in frames))
    distinct = None if entries is None else np.unique(entries, axis=0)

    def direction(gap: Floats) -> Floats:
        """The u of unit dual norm, blind to the endless directions, that `gap` is longest along."""
        if distinct is None:
            flat = across.T @ (across @ gap)
            return np.asarray(flat / max(float(np.linalg.norm(flat)), 1e-300))
        return np.asarray(across.T @ (across @ _uniform_dual(distinct, endless, gap)))

    rng = np.random.default_rng(0)
    starts = [frames[0].middle - frames[1].middle, *across[:STARTS]]
    starts += list(rng.normal(size=(STARTS if len(across) > 1 else 0, len(across))) @ across)
    starts = [sign * gap for gap in starts for sign in (1, -1)]
    if distinct is None and all(
        np.linalg.norm(frame.axes) < 0.5 * np.linalg.norm(frame.middle) for frame in frames
    ):
        # Small sets are close to their frames' ellipsoids, on which the search costs nothing.
        def apart(u: Floats) -> Floats:
            one, two = (c + a @ (u @ a) / max(float(np.linalg.norm(u @ a)), 1e-300) for c, a, _ in frames)
            return np.asarray(np.sign(u @ (one - two)) * (one - two))

        for _ in range(30):
            starts = [apart(direction(start)) for start in starts]
        largest = max(starts, key=lambda start: float(direction(start) @ start))
        starts = [largest, -largest]

    def measure(start: Floats, rough: bool = True) -> _Gap:
        u = direction(start)
        one, two = (each.rough_extreme(u) if rough else each.extreme(u) for each in (first, second))
        size = 0.0 if one.value == two.value else one.value - two.value  # both may be infinite
        return _Gap(abs(size), start, np.sign(size) * (one.weights - two.weights))

    def ascend(here: _Gap) -> _Gap:
        for _ in range(7):
            if not 0 < here.size < np.inf or (there := measure(here.slope)).size <= here.size * 1.001:
                break
            here = there
        return here

    gaps = []
    for gap in map(measure, starts):
        gaps.append(gap if gap.size < np.inf else measure(gap.start, rough=False))
        if gaps[-1].size == np.inf:
            return Distance(np.inf, True)
    leads = sorted(gaps, key=lambda each: -each.size)[:ASCENTS]
    best = 0.0
    for lead in sorted(map(ascend, leads), key=lambda each: -each.size):
        if lead.size >= 1.01 * best:  # a gap between rough extremes is no bound, so it is measured again
            best = max(best, measure(lead.start, rough=False).size)
    return Distance(best, best == np.inf or len(across) == 1 or all(not frame.axes.size for frame in frames))


def _uniform_dual(entries: Floats, endless: Floats, gap: Floats) -> Floats:
    """The mix of entries, with total weight 1 and no slope along `endless`, that is largest at `gap`."""
    values = entries @ gap
    values = values / max(np.abs(values).max(), 1e-300)
    if not len(endless):
        largest = np.abs(values).argmax()
        return np.asarray(np.sign(values[largest]) * entries[largest])
    from scipy.optimize import linprog

    slopes = endless @ entries.T
    found = linprog(
        np.concatenate([-values, values]),
        A_ub=np.ones((1, 2 * len(entries))),
        b_ub=[1.0],
        A_eq=np.hstack([slopes, -slopes]),
        b_eq=np.zeros(len(endless)),
    )
    return np.asarray((found.x[: len(entries)] - found.x[len(entries) :]) @ entries)
