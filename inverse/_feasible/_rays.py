"""The edge of a set along one ray from a member, and the outline of a convex slice from many."""

import math
from collections.abc import Callable

import numpy as np

from ...envs.checks import Floats
from ...envs.progress import counted

FAR = 20.0  # semi-axes beyond which a set is drawn as having no end
#: The share of its length to which a ray is measured, and the miss past which more rays are cast beside it.
PRECISION, MISS = 0.003, 0.006
FIRST_RAYS, HALVINGS = 8, 5  # round the circle, and of the angles between them
DENT = (
    0.02  # how far, as a share of its ray, a point of a convex outline may lie inside its neighbours' chord
)
MOST_STEPS, LONGEST_STEP = 12, math.log(4)  # along a ray, in the log of its length
DRAWN_POINTS = 512


def crossing(height: Callable[[float], float], length: float, furthest: float, precision: float) -> float:
    """Where `height` is 1, by secants on log scales from this `length`; inf if that is past `furthest`.

    Where the height is in proportion to the length, as in an ellipsoid, the first step arrives. SciPy's root
    finders would spend two or three more values, and each may cost a search over all nuisances.
    """
    here, inside, outside, power = math.log(length), -math.inf, math.inf, 1.0
    before: tuple[float, float] | None = None
    for _ in range(MOST_STEPS):
        miss = math.log(max(height(math.exp(here)), 1e-9))
        if math.isfinite(miss):
            if before is not None and here != before[0]:
                power = min(max((miss - before[1]) / (here - before[0]), 0.1), 4.0)
            before = here, miss
        step = min(max(-miss / power, -LONGEST_STEP), LONGEST_STEP)
        if max(abs(step), abs(miss)) < precision:
            return math.exp(here + step)
        inside, outside = (here, outside) if miss < 0 else (inside, here)
        if inside > math.log(furthest):
            return math.inf
        here = here + step if inside < here + step < outside else (inside + outside) / 2
    return math.exp(inside)


def convex_outline(height: Callable[[Floats], float]) -> Floats | None:
    """Points (k, 2) round {z: height(z) <= 1}, which is roughly the unit disc; None unless it is convex.

    Rays from 0 are added wherever a spline through the others misses the edge.
    """
    from scipy.interpolate import CubicSpline

    def log_length(angle: float, guess: float) -> float:
        length = crossing(lambda t: height(t * _directions(angle)), math.exp(guess), FAR, PRECISION)
        return math.log(length) if length > 0 else -math.inf

    step = 2 * math.pi / FIRST_RAYS
    pending, found, guesses = step * np.arange(FIRST_RAYS), dict[float, float](), np.zeros(FIRST_RAYS)
    for halving in range(HALVINGS + 1):
        for angle, guess in counted("Tracing the outline", list(zip(pending, guesses, strict=True))):
            found[angle] = log_length(angle, guess)
            if not math.isfinite(found[angle]):
                return None
        angles, logs = np.array(sorted(found.items())).T
        if not _is_convex(angles, np.exp(logs)):
            return None
        spline = CubicSpline(np.append(angles, 2 * math.pi), np.append(logs, logs[0]), bc_type="periodic")
        step /= 2
        missed = pending[np.abs([found[angle] for angle in pending] - guesses) > MISS]
        pending = (missed[:, None] + [-step, step]).ravel() if halving else pending + step
        guesses = spline(pending)
    angles = np.linspace(0, 2 * math.pi, DRAWN_POINTS, endpoint=False)
    return np.asarray((np.exp(spline(angles)) * _directions(angles)).T)


def _directions(angles: Floats | float) -> Floats:
    return np.array([np.cos(angles), np.sin(angles)])


def _is_convex(angles: Floats, lengths: Floats) -> bool:
    back, ahead = np.sin(angles - np.roll(angles, 1)), np.sin(np.roll(angles, -1) - angles)
    across = np.sin(np.roll(angles, -1) - np.roll(angles, 1))
    chords = across / (ahead / np.roll(lengths, 1) + back / np.roll(lengths, -1))
    return bool((lengths > (1 - DENT) * chords).all())
