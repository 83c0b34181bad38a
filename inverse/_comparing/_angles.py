"""The angle between two rewards, and its range over a feasible set.

A reward is a vector here: `metric @ weights`. STARC (Skalse et al. 2024) scales two such vectors to length 1,
and takes the distance between them, which depends on the angle alone.
"""

import math

import numpy as np

from ...envs.checks import Floats
from .._feasible._sets import FeasibleSet

#: A sweep stops at a turn that is this share of all that it has turned. Its next would be far smaller.
SETTLED = 0.1
MOST_TURNS = 20
#: Where the set has no end ahead, a sweep triples its angle, from at least this. It may overshoot.
LEAST_BLIND_TURN = math.pi / 100


def starc(angle: float) -> float:
    """Half the distance between two unit vectors at this angle, so that opposite ones score 1."""
    return math.sin(min(max(angle, 0.0), math.pi) / 2)


def angle_between(reward: Floats, reference: Floats) -> float:
    """From 0 to pi."""
    unit = _unit(reference)
    return math.atan2(float(np.linalg.norm(reward - (reward @ unit) * unit)), float(reward @ unit))


def angle_range(
    feasible: FeasibleSet, metric: Floats, estimate: Floats, reference: Floats
) -> tuple[float, float]:
    """The least and the greatest angle between `reference` and the rewards of a set around `estimate`.

    Each end is sought in one plane through the reference. The set's rough shape chooses the plane, and the
    set itself gives the end, so that skew and missing bounds carry over.
    """
    if not estimate.any() or feasible._extreme(-estimate @ metric).value >= 0:
        return 0.0, math.pi  # the plays do not show that the reward points any way
    if estimate @ reference < 0:
        low, high = angle_range(feasible, metric, estimate, -reference)
        return math.pi - high, math.pi - low
    angle, unit = angle_between(estimate, reference), _unit(reference)
    if len(metric) == 1:
        return angle, angle
    axes = metric @ feasible._frame.axes
    sides = _sides(axes, estimate, unit)

    def plane(sign: int) -> Floats:
        """The side where the ellipsoid's end is largest. In no plane is an end more than the true one."""

        def end(side: Floats) -> float:
            x, y = estimate @ unit, estimate @ side
            spread = np.linalg.norm(_unit(x * side - y * unit) @ axes) / max(math.hypot(x, y), 1e-300)
            return float(math.atan2(y, x) + sign * spread)

        return max(sides, key=end)

    low = _sweep(feasible, metric, estimate, unit, plane(-1), -1)
    outward = [plane(1)] if low > 0 else [plane(1), -plane(1)]  # a set around the reference has two far sides
    return min(low, angle), max(
        angle, *(_sweep(feasible, metric, estimate, unit, side, 1) for side in outward)
    )


def _sides(axes: Floats, estimate: Floats, unit: Floats) -> list[Floats]:
    """Directions across the reference that may hold an end, for the ellipsoid with these semi-`axes`.

    They are the estimate's own, the ellipsoid's longest, the one that best parts it from the reference,
    and those halfway between.
    """
    across = np.linalg.svd(unit[None])[2][1:]
    spread, own = across @ axes, _unit(across @ estimate)
    longest = np.linalg.svd(spread)[0][:, 0]
    parting = _unit(np.linalg.lstsq(spread @ spread.T, own)[0])
    found = [own, *(side + mix * own for side in (longest, -longest, parting) for mix in (0, 1))]
    return [_unit(side) @ across for side in found if np.linalg.norm(side) > 1e-6]


def _sweep(
    feasible: FeasibleSet, metric: Floats, estimate: Floats, unit: Floats, side: Floats, sign: int
) -> float:
    """Turn a ray from the estimate, in the plane of `unit` and `side`, until all the set lies behind it."""
    start = angle = math.atan2(estimate @ side, estimate @ unit)
    for _ in range(MOST_TURNS):
        ray = math.cos(angle) * unit + math.sin(angle) * side
        ahead = sign * (math.cos(angle) * side - math.sin(angle) * unit)
        furthest = feasible._extreme(ahead @ metric)
        member = metric @ furthest.weights
        turn = math.atan2(max(float(member @ ahead), 0.0), member @ ray)
        if math.isinf(furthest.value):  # no member is the furthest, and finding that out is slow
            turn = max(turn, 2 * abs(angle - start), LEAST_BLIND_TURN)
        angle += sign * turn
        if sign * (angle - math.pi / 2) >= math.pi / 2:
            break
        if turn <= SETTLED * abs(angle - start):
            return angle
    return math.pi if sign > 0 else 0.0


def _unit(vector: Floats) -> Floats:
    return np.asarray(vector / (np.linalg.norm(vector) or 1.0))
