"""How far a function of the parameters can go before the likelihood falls by a given amount."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ...envs.checks import Floats
from .._likelihood._joint import Point
from ._local import climb, meet
from ._rank import NullSpace
from ._search import Maximum

STRIDE = 1.5  # the longest step of a walk, in asinh of the function over its unit
FAR = 1e5  # an end this many times further out than the estimate counts as infinite


@dataclass(frozen=True, eq=False)
class Function:
    """`row @ theta`, divided by `theta[over]` if that is given. It lies between `lowest` and `highest`."""

    row: Floats
    over: int | None = None
    lowest: float = -np.inf
    highest: float = np.inf

    def limit(self, sign: int) -> float:
        """The furthest that it can go upward (`sign` 1) or downward (-1)."""
        return self.highest if sign > 0 else self.lowest

    def __call__(self, point: Point) -> float:
        return float(self.row @ point.theta) / self._divisor(point)

    def constraint(self, value: float) -> tuple[Floats, float]:
        """The linear equation on theta that says that the function is `value`."""
        if self.over is None:
            return self.row, value
        return self.row - value * np.eye(len(self.row))[self.over], 0.0

    def gradient(self, point: Point) -> Floats:
        return self.constraint(self(point))[0] / self._divisor(point)

    def is_free(self, point: Point, null: NullSpace) -> bool:
        """Whether the function can change while the play stays the same. A ratio can if its divisor can."""
        divisor = self.over is not None and null.leaves_free(np.eye(len(self.row))[self.over])
        return divisor or null.leaves_free(self.gradient(point))

    def unit(self, point: Point) -> float:
        """The change in the function that moves a logit by about 1."""
        units = point.likelihood.units
        return float(np.linalg.norm(self.row / units) * (1.0 if self.over is None else units[self.over]))

    def _divisor(self, point: Point) -> float:
        if self.over is None:
            return 1.0
        return max(float(point.theta[self.over]), 1e-9 / point.likelihood.units[self.over])


def fix(function: Function, value: float, near: Point) -> Point:
    """The best point near `near` at which the function is `value`."""
    row, right = function.constraint(value)
    return climb(near, row[None], np.array([right])).point


def runs_away(maximum: Maximum, function: Function) -> bool:
    """Whether the likelihood is as high where the function is infinite, so its estimate means nothing."""
    best = maximum.best
    unit, value = function.unit(best), function(best)
    error = float(np.linalg.norm(function.gradient(best) @ maximum.axes))
    # A value on its way to infinity has no curvature to hold it.
    if error < max(abs(value), unit) or function.is_free(best, maximum.null):
        return False
    far = math.copysign(3 * max(abs(value), unit), value)
    return function.lowest < far < function.highest and fix(function, far, best).value > best.value - 1e-4


def extreme(maximum: Maximum, function: Function, sign: int, threshold: float) -> tuple[float, Point]:
    """The end (`sign` 1: upper, -1: lower) of the hull of {2 (L_max - L) <= threshold}, and the point there.

    Each piece of the set holds a local maximum, so a walk outward from each finds the hull. At an
    infinite end the point is a member far out.
    """
    best, null = maximum.best, maximum.null
    gradient = function.gradient(best)
    if not gradient.any():
        return function(best), best
    if function.is_free(best, null):
        along = (null.here @ (gradient / null.units)) @ null.here
        along = (
            along if np.linalg.norm(along) > 1e-9 * np.linalg.norm(gradient / null.units) else null.here[0]
        )
        far = best.moved(
            best.theta + sign * 100 * max(1, best.size) * along / np.linalg.norm(along) / null.units
        )
        positive = best.likelihood.positive
        inside = 2 * (best.value - far.value) <= threshold and (positive is None or far.theta[positive] > 0)
        return function.limit(sign), far if inside else best
    end, where = -np.inf, best
    for point in (best, *maximum.others):
        if end < np.inf and 2 * (best.value - point.value) < threshold:
            found, there = _walk(point, function, sign, best.value, math.sqrt(threshold))
            if sign * found > end:
                end, where = sign * found, there
    floor = best.value - threshold / 2
    for _ in range(5):
        outside = (p for p in _beyond(maximum, function, sign, end, floor) if p.value > floor)
        if (member := next(outside, None)) is None:
            break
        found, where = _walk(member, function, sign, best.value, math.sqrt(threshold))
        end = sign * found
    return sign * end, where


def _beyond(maximum: Maximum, function: Function, sign: int, end: float, floor: float) -> Iterator[Point]:
    """Points past `sign * end` that might still belong to the set, which may branch where data are weak."""
    if end == np.inf or sign * end == function.limit(sign) or not maximum.scouts:
        return
    best, unit = maximum.best, function.unit(maximum.best)
    edge = math.asinh(end / unit)
    margin = 0.02 * min(edge - math.asinh(sign * function(best) / unit), 1.0)
    places = [math.asinh(sign * function(point) / unit) for point in maximum.scouts]
    yield from (point for point, place in zip(maximum.scouts, places, strict=True) if place > edge + margin)
    if len(best.theta) == 1:
        return
    tries = 1 if len(best.x) or best.likelihood.work > 3e3 else 4
    for target in (edge + 10 * margin, edge + 1.5, max(edge + 3, 5.0))[-tries:]:
        value = sign * unit * math.sinh(target)
        if function.lowest < value < function.highest:
            row, right = function.constraint(value)
            starts = [meet(point, row[None], np.array([right])) for point in maximum.scouts[: 8 * tries]]
            starts.sort(key=lambda point: -point.value)
            distinct = {round(point.value, 2): point for point in starts}
            yield from (_toward(floor, function, value, point) for point in list(distinct.values())[:tries])


def _toward(floor: float, function: Function, value: float, point: Point) -> Point:
    """`fix`, given up where the climb has slowed to a crawl while still far below `floor`."""
    row, right = function.constraint(value)
    while 10 < (gap := floor - point.value) < np.inf:
        point = climb(point, row[None], np.array([right]), 1e-4 * gap).point
        if floor - point.value > gap / 2:
            return point
    return fix(function, value, point)


def _walk(
    point: Point, function: Function, sign: int, peak: float, limit: float, lives: int = 20
) -> tuple[float, Point]:
    """Follow the profile from `point` until the root of the likelihood ratio statistic reaches `limit`."""
    unit, origin = function.unit(point), function(point)

    def root(at: Point) -> float:
        return math.sqrt(max(2 * (peak - at.value), 0.0))

    def value(u: float) -> float:
        return sign * unit * math.sinh(u)

    # u rises along the walk. It is linear in the function near 0, and logarithmic far out.
    inner, height = math.asinh(sign * origin / unit), root(point)
    edge = math.asinh(sign * function.limit(sign) / unit)
    horizon = math.asinh(FAR * max(1.0, abs(origin) / unit))
    error = float(np.linalg.norm(function.gradient(point) @ point.axes))
    step = math.sqrt(limit**2 - height**2) * error / math.hypot(unit, origin)
    while True:
        if inner >= edge:
            return function.limit(sign), point
        step = min(step, STRIDE)
        outer = min(inner + step, edge)
        trial = fix(function, value(outer), point)
        if trial.value == -np.inf:  # past what the solver can reach, with nothing excluded so far
            return function.limit(sign), point
        rise = root(trial) - height
        if height + rise >= limit:
            break
        if limit - height - rise < 1e-4 * limit and rise > 0.01:
            return value(outer + step * (limit - height - rise) / rise), trial
        settled = step == STRIDE and outer > 6 and abs(rise) < min(2e-3, (limit - height) / 10)
        if settled or outer > horizon:
            return function.limit(sign), trial
        inner, height, point = outer, height + rise, trial
        step *= min(1.02 * (limit - height) / rise + 1e-3, 5.0) if rise > 0 else 5.0

    # Regula falsi, with the Illinois rule. A point reached by a long stride may be on a lower
    # ridge, so the bracket's inner end is always the start.
    below, above, last = height - limit, root(trial) - limit, 0
    for _ in range(40):
        middle = inner + (outer - inner) * max(below / (below - above), 0.02)
        trial = fix(function, value(middle), trial if last > 0 and above < 0.3 else point)
        miss = min(root(trial) - limit, 1e3)
        if abs(miss) < 1e-4 * limit:
            return value(middle - miss * (outer - inner) / (above - below)), trial
        if miss < 0:
            inner, below, point, above, last = middle, miss, trial, above / 2 if last < 0 else above, -1
        else:
            outer, above, below, last = middle, miss, below / 2 if last > 0 else below, 1
        if outer - inner < 1e-5 * step:
            break
    beyond = fix(function, value(outer), point)
    if root(beyond) >= limit - 1e-2:
        return value(outer), point
    # The bracket's outer end was on a lower ridge. If that keeps happening, nothing has been excluded.
    if not lives:
        return function.limit(sign), beyond
    return _walk(beyond, function, sign, peak, limit, lives - 1)
