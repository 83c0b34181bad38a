"""Whether a likelihood has no finite maximum, and in which direction it keeps rising."""

import numpy as np

from ...envs.checks import Floats
from .._likelihood._algebra import eigh, norm
from .._likelihood._joint import Point
from ._scoring import FINE

NEAR_NASH = 4.0  # the size of theta from which a maximum may be at infinity, or have an opposite twin
#: The information, about a doubling of the parameters, below which they are not held in place.
FLAT = 1e-2


def recession_direction(point: Point) -> Floats | None:
    """The part of theta that can double at no loss of likelihood, in a model that is identified.

    Some parameters may run off together while the rest stay, as the etas of those who never err do.
    """
    likelihood = point.likelihood
    if point.size < NEAR_NASH:
        return None
    own, direction = slice(likelihood.reward_count), np.zeros(len(point.theta))
    scales = np.maximum(np.abs(point.theta), 1 / likelihood.units)[own]
    strengths, directions = eigh(point.information[own, own] * scales * scales[:, None])
    flat = directions[:, strengths < FLAT]
    direction[own] = scales * (flat @ (point.theta[own] / scales @ flat))
    return direction if _is_no_lower(point, direction) else None


def rises_to_infinity(point: Point, axes: Floats) -> bool:
    """Whether the likelihood is no lower at twice the rewards, or as far out along the first of `axes`."""
    if point.size < NEAR_NASH or not axes.size:
        return False
    units = point.likelihood.units
    weakest = axes[:, 0] / norm(axes[:, 0] * units)
    weakest *= np.sign(weakest @ (point.theta * units**2)) * point.size
    of_rewards = np.arange(len(units)) < point.likelihood.reward_count
    return any(_is_no_lower(point, move * of_rewards) for move in (point.theta, weakest))


def _is_no_lower(point: Point, move: Floats) -> bool:
    """Whether `move` is a long one, within the bounds, that loses no likelihood."""
    if not (norm(move * point.likelihood.units) > 1 and point.room(move) > 1):
        return False
    return point.moved(point.theta + move).value > point.value - 100 * FINE
