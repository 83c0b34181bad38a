"""The Hausdorff distance between feasible sets, through their support functions.

For convex sets it is the largest |h_A(u) - h_B(u)| over u of unit dual norm; for others a lower bound.
"""

from typing import NamedTuple

import numpy as np

from ...envs.checks import Floats
from .._optimiser._rank import orthonormal
from ._sets import Distance, FeasibleSet

STARTS, CLIMBS = 12, 5


class _Gap(NamedTuple):
    """The gap between the support functions in the direction of `start`, and its gradient there."""

    size: float
    start: Floats
    slope: Floats


def hausdorff(first: FeasibleSet, second: FeasibleSet, entries: Floats | None) -> Distance:
    """The distance in the Euclidean norm, or in max |entries @ weights|."""
    frames = first._frame, second._frame
    endless = orthonormal(np.vstack([frame[2] for frame in frames]))
    if any(len(frame[2]) < len(endless) for frame in frames):
        return Distance(np.inf, True)
    across = np.linalg.svd(endless)[2][len(endless) :]
    if not len(across):
        return Distance(0.0, all(not frame[1].size for frame in frames))
    distinct = None if entries is None else np.unique(entries, axis=0)

    def direction(gap: Floats) -> Floats:
        """The u of unit dual norm, blind to the endless directions, that `gap` is longest along."""
        if distinct is None:
            flat = across.T @ (across @ gap)
            return np.asarray(flat / max(float(np.linalg.norm(flat)), 1e-300))
        return np.asarray(across.T @ (across @ _uniform_dual(distinct, endless, gap)))

    rng = np.random.default_rng(0)
    starts = [frames[0][0] - frames[1][0], *across[:STARTS]]
    starts += list(rng.normal(size=(STARTS if len(across) > 1 else 0, len(across))) @ across)
    starts = [sign * gap for gap in starts for sign in (1, -1)]
    if distinct is None and all(
        np.linalg.norm(frame[1]) < 0.5 * np.linalg.norm(frame[0]) for frame in frames
    ):
        # Small sets are close to their frames' ellipsoids, on which the search costs nothing.
        def apart(u: Floats) -> Floats:
            one, two = (c + a @ (u @ a) / max(float(np.linalg.norm(u @ a)), 1e-300) for c, a, _ in frames)
            return np.asarray(np.sign(u @ (one - two)) * (one - two))

        for _ in range(30):
            starts = [apart(direction(start)) for start in starts]
        top = max(starts, key=lambda start: float(direction(start) @ start))
        starts = [top, -top]

    def measure(start: Floats, rough: bool = True) -> _Gap:
        u = direction(start)
        one, two = (each._rough_extreme(u) if rough else each._extreme(u) for each in (first, second))
        size = 0.0 if one.value == two.value else one.value - two.value  # both may be infinite
        return _Gap(abs(size), start, np.sign(size) * (one.weights - two.weights))

    def climb(here: _Gap) -> _Gap:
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
    leads = sorted(gaps, key=lambda each: -each.size)[:CLIMBS]
    best = 0.0
    for lead in sorted(map(climb, leads), key=lambda each: -each.size):
        if lead.size >= 1.01 * best:  # a gap between rough extremes is no bound, so it is measured again
            best = max(best, measure(lead.start, rough=False).size)
    return Distance(best, best == np.inf or len(across) == 1 or all(not frame[1].size for frame in frames))


def _uniform_dual(entries: Floats, endless: Floats, gap: Floats) -> Floats:
    """The mix of entries, with total weight 1 and no slope along `endless`, that is largest at `gap`."""
    values = entries @ gap
    values = values / max(np.abs(values).max(), 1e-300)
    if not len(endless):
        top = np.abs(values).argmax()
        return np.asarray(np.sign(values[top]) * entries[top])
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
