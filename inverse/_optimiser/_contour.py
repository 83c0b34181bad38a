"""Profile intervals for a smooth function of the parameters, whose level sets may curve.

The walk takes its steps in the parameters and not in the function, so it never asks for a value that
the function cannot take, such as a negative probability.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...agents.solvers.base import ConvergenceError
from ...envs.checks import Floats, Pair
from .._likelihood._joint import Point
from .._likelihood._smooth import Smooth, UndefinedError
from ._local import COARSE, fisher_scoring
from ._profile import FAR
from ._search import Maximum

STEEP = 0.05  # a point from which Newton's step promises more log-likelihood than this is no maximum


@dataclass(frozen=True, eq=False, kw_only=True)
class _OnContour(Point):
    """A point that keeps to `function` = `level` as it moves, so that Fisher scoring climbs along that."""

    function: Smooth
    level: float

    @cached_property
    def _moments(self) -> Floats:
        """The score and the information within the tangent plane; across it, nothing is gained."""
        plain = Point(self.likelihood, self.theta, self.x, self.states, self.value)
        units = self.likelihood.units
        normal = _unit(self.function.slopes(self.theta) / units) * units
        tangent = np.eye(len(units)) - np.outer(normal / units**2, normal)
        information = tangent.T @ plain.information @ tangent + np.outer(normal, normal)
        return np.vstack([plain.score @ tangent, information])

    def moved(self, theta: Floats, x: Floats | None = None) -> Point:
        return _onto(self, theta, self.function, self.level)


def _unit(vector: Floats) -> Floats:
    vector = vector / max(np.abs(vector).max(), 1e-300)
    return np.asarray(vector / max(float(np.linalg.norm(vector)), 1.0))


def _onto(near: Point, theta: Floats, function: Smooth, level: float) -> Point:
    """The point of the contour that Newton's method reaches from `theta`; its value is -inf if none is."""
    likelihood, units = near.likelihood, near.likelihood.units
    try:
        gap, reach = level - function(theta), max(3.0, near.size)
        for _ in range(40):
            slope = function.slopes(theta) / units if abs(gap) > 1e-14 * abs(level) else np.zeros_like(units)
            direction = _unit(slope)
            length = float(np.clip(gap / max(float(slope @ direction), 1e-200), -reach, reach))
            trial = theta + length * direction / units
            if abs(length) < 1e-4 or abs(gap) <= 1e-14 * abs(level):
                found = likelihood.at(trial, near.x, near)
                return _OnContour(
                    likelihood, trial, found.x, found.states, found.value, function=function, level=level
                )
            if abs(left := level - function(trial)) < abs(gap):
                theta, gap = trial, left
            elif (reach := abs(length) / 4) < 1e-3:
                break
    except UndefinedError:
        pass
    return Point(likelihood, theta, near.x, (), -np.inf)


def _profile(near: Point, theta: Floats, function: Smooth, level: float | None = None) -> Point:
    """The best point near `theta` on the function's contour: at `level`, or else the one through `theta`."""
    try:
        point = _onto(near, theta, function, float(function(theta)) if level is None else level)
        if point.value > -np.inf and len(theta) > 1:
            point = fisher_scoring(point, np.diag(1 / near.likelihood.units), COARSE).point
    except ConvergenceError:
        return Point(near.likelihood, theta, near.x, (), -np.inf)
    return Point(point.likelihood, point.theta, point.x, point.states, point.value)


def is_cornered(point: Point, model: Smooth) -> bool:
    """Whether the likelihood still rises at `point`, but the model ends just beyond it."""
    pull = point.score @ point.axes
    if pull @ pull / 2 < STEEP:
        return False
    try:
        model(point.theta + 0.02 * point.axes @ _unit(pull))
    except UndefinedError:
        return True
    return False


def contour_interval(maximum: Maximum, model: Smooth, function: Smooth, threshold: float) -> Pair[float]:
    """The hull of the function over {2 (L_max - L) <= threshold}."""
    peak, limit = maximum.best.value, math.sqrt(threshold)
    strays: list[Point] = []
    ends = {}

    def further(point: Point, sign: int) -> float:
        return sign * _walk(point, model, function, sign, maximum.best, limit, strays)

    try:
        inside = [point for point in (maximum.best, *maximum.others) if 2 * (peak - point.value) < threshold]
        for sign in (-1, 1):
            ends[sign] = max(further(point, sign) for point in inside)
        for sign in (-1, 1):  # members met beyond a pole of the function, or far from the best point
            members = [
                *strays,
                *(p for p in maximum.scouts if 2 * (peak - p.value) < threshold),
                maximum.best,
            ]
            point = max(members, key=lambda each: sign * float(function(each.theta)))
            if sign * function(point.theta) > ends[sign]:
                ends[sign] = further(point, sign)
    except UndefinedError:  # the function has no value in part of the set
        return -np.inf, np.inf
    return -ends[-1], ends[1]


def _walk(
    point: Point, model: Smooth, function: Smooth, sign: int, best: Point, limit: float, strays: list[Point]
) -> float:
    """Go from contour to contour until sqrt(2 (L_best - L)) reaches `limit`.

    The end is infinite where the model's domain cuts the walk short: nothing beyond was excluded. Members
    of the set at which the function went the wrong way join `strays`.
    """
    units, start = point.likelihood.units, point.likelihood.start
    horizon, origin = FAR * max(1.0, point.size), float(function(best.theta))
    share, reach, flat, blocked = 1.0, 3.0, 0, 0

    def miss(at: Point) -> float:
        return math.sqrt(max(2 * (best.value - at.value), 0.0)) - limit

    for _ in range(300):
        level = float(function(point.theta))
        try:
            slope = function.slopes(point.theta)
            along = _unit(slope @ point.axes)
        except ConvergenceError:
            break
        if not along.any():  # a turning point of the function: leave it along the least certain axis
            along = np.eye(len(units))[0]
        move = -sign * share * miss(point) * point.axes @ along
        length = float(np.linalg.norm(move * units))
        theta, length = point.theta + move * min(1.0, reach / length), min(length, reach)
        trial = _profile(point, theta, function)
        if trial.value == -np.inf:
            reach, blocked = length / 4, blocked + 1
            if blocked == 12:
                break
            continue
        gain = sign * (float(function(trial.theta)) - level)
        if gain > 0 and sign * function.slopes(theta) @ move < 0:  # the stride passed a turn
            gain = 0.0
        if gain > 0 and miss(trial) > -1e-3 * limit:
            # A point reached in one stride may be on a lower ridge, so try the same contour from the start.
            other = _profile(start, start.theta, function, level + sign * gain)
            trial = other if other.value > trial.value + 1e-3 else trial
        if gain > 0 and abs(miss(trial)) < 1e-3 * limit:
            if is_cornered(_onto(trial, trial.theta, function, level + sign * gain), model):
                break
            return level + sign * gain * miss(point) / (miss(point) - miss(trial))
        if gain < 0 and miss(trial) < 0:
            strays.append(trial)
        if gain <= 0 or miss(trial) > 0:
            shrink = 0.25 if gain <= 0 else max(miss(point) / (miss(point) - miss(trial)), 0.1)
            reach, share = length * shrink, max(share, 1.0)
            if reach < 1e-7:  # the function turns here, unless it has a pole
                pole = np.linalg.norm(slope / units) > 1e3 * abs(level - origin) > 0
                return sign * np.inf if pole or blocked else level
            continue
        flat = flat + 1 if gain < 1e-9 * abs(level - origin) and length > 1 else 0
        if flat == 2:  # the function has a bound that the data do not exclude
            return level + sign * gain
        if trial.size > horizon:
            break
        rise = miss(trial) - miss(point)
        wanted = length * min(-miss(trial) / rise, 3.0) if rise > 0 else 3 * length
        point, reach, share = trial, min(wanted, max(3.0, trial.size)), 1e6
    return sign * np.inf
