"""The whole principal branch of one problem, as a `Path` that can be refined between its points."""

from collections.abc import Callable
from functools import partial
from typing import TypeAlias

import numpy as np

from ....envs.checks import Floats, Ints, affordable
from ..base import MAX_ITERATIONS
from ..path import Path
from ._branch import Curve, Equations, Trial, checked
from ._choices import finite
from ._kernels import Ends
from ._tracer import NEWTON_STEPS, SOLVED

Placing: TypeAlias = Callable[[Floats], Floats]
#: Later crossings are sought until the branch reaches this multiple of eta, or has taken this many steps.
FAR, FAR_STEPS = 100.0, 300


def whole_branch(equations: Equations, origin: Floats, rows: slice, placed: Placing = np.asarray) -> Path:
    """The branch from `origin` (1, n), the equilibrium at eta 0. `placed` lays logs out as `rows` are."""
    curve, ends, trail = _followed(equations, origin, MAX_ITERATIONS)
    if trail[-1, 0, -1] < 1:  # It ended on a bifurcation, which has no tangent of its own.
        trail = np.concatenate([trail, trail[-1:]])
    trail[-1, 0] = np.append(finite(checked(ends, MAX_ITERATIONS).logs[0]), 1.0)
    return _as_path(equations, curve, float(ends.notes[0, 1]), trail, rows, placed)


def later_crossings(far: Equations) -> Ints:
    """How often each principal branch comes back to eta, given equations at `FAR` times eta.

    A branch that cannot be followed so far, or not in `FAR_STEPS`, is searched as far as it goes.
    """
    counts, suspects = np.zeros(far.problems, dtype=int), np.arange(far.problems)
    if far.problems > 1:  # Few branches ever turn back, and a batch finds those quickly.
        suspects = np.flatnonzero(far.follow(Curve(far.prior, far.prior, 0.0), FAR_STEPS)[0].notes[:, 3])
    for k in suspects:
        one = far.part(np.array([k]))
        curve, ends, trail = _followed(one, one.prior, FAR_STEPS)
        past = _as_path(one, curve, float(ends.notes[0, 1]), trail, slice(None), np.asarray).t >= 1 / FAR
        counts[k] = np.diff(past[np.argmax(past) :]).sum()
    return counts


def _followed(equations: Equations, origin: Floats, limit: int) -> tuple[Curve, Ends, Floats]:
    shape = (limit + 1, 2, origin.shape[1] + 1)
    affordable("the whole branch", 8.0 * np.prod(shape))
    curve, trail = Curve(origin, equations.prior, 0.0), np.zeros(shape)
    ends, count = equations.follow(curve, limit, trail)
    return curve, ends, trail[: max(count, 1)].copy()


def _as_path(
    equations: Equations, curve: Curve, stakes: float, trail: Floats, rows: slice, placed: Placing
) -> Path:
    """The points and tangents in `trail`, with the turning points put in between."""
    from scipy.optimize import brentq  # slow to import, and seldom needed

    refine = partial(_between, equations, curve, stakes)
    for k in np.flatnonzero(trail[1:, 1, -1] * trail[:-1, 1, -1] < 0)[::-1]:
        pair = trail[k : k + 2]
        share = brentq(lambda share, pair=pair: refine(pair, share)[1, -1], 0.0, 1.0, xtol=1e-9)
        if 0 < share < 1:
            trail = np.insert(trail, k + 1, refine(pair, share), axis=0)

    def logs(points: Floats) -> Floats:
        legal = equations.prior[0] > -np.inf
        return placed(equations.choices.log_softmax(np.where(legal, points[..., :-1], -np.inf)))

    def between(k: int, share: float) -> tuple[float, Floats]:
        point = refine(trail[k : k + 2], share)[0]
        return float(point[-1]), logs(point)

    return Path(rows, trail[:, 0, -1], logs(trail[:, 0]), between)


def _between(equations: Equations, curve: Curve, stakes: float, pair: Floats, share: float) -> Floats:
    """The point and tangent (2, n + 1) that lie level with `share` of the chord between a `pair` of them."""
    if share in (0, 1):
        return np.asarray(pair[int(share)])
    (start, leaving), (end, arriving) = pair
    chord, scale = end - start, 1 + np.abs(start)
    scale[-1] = start[-1] + 1 / (1 + stakes)
    normal = chord / scale**2
    normal /= normal @ chord
    leaving, arriving = leaving / (normal @ leaving), arriving / (normal @ arriving)
    # Hermite's cubic is the first guess, and the answer beside a bifurcation, where the points are close.
    bend = (1 - share) * (leaving - chord) + share * (chord - arriving)
    point, tangent = start + share * (chord + (1 - share) * bend), (1 - share) * leaving + share * arriving
    for _ in range(NEWTON_STEPS):
        trial = Trial(equations, curve, point)
        move, slope, _ = trial.directions()
        if not np.isfinite(slope).all():
            break
        tangent = slope / (normal @ slope)
        if trial.residual <= SOLVED * (1 + stakes * point[-1]):
            break
        point = point + move - (normal @ move) * tangent
    return np.array([point, tangent])
