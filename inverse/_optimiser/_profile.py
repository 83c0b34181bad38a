"""Following a profile likelihood outward, until it falls by a given amount."""

import math
from typing import NamedTuple

import numpy as np

from ...envs.checks import Floats
from .._likelihood._algebra import norm
from .._likelihood._curvature import has_curvature
from .._likelihood._joint import Point
from ._functions import Function

# A profile is followed in u = asinh(function / its unit), which is linear near 0 and logarithmic far out.
LONGEST_STEP = 1.5  # in u; a longer one can land on a lower ridge of the likelihood
FASTEST_GROWTH = 5.0  # of a step over the one before
#: A member this many units out, and this many times as far as the estimate, shows that there is no end.
#: Further out, play is so near Nash that a search stalls, and would report an end where there is none.
FAR, FAR_FROM_ESTIMATE = 1e5, 100.0
FAR_WITH_NUISANCES = 1e3, 10.0  # the same without their exact curvature, where a search stalls sooner
#: `FAR` where each solve far out has to trace a long branch. It can only make an interval wider.
FAR_WHERE_SLOW = 30.0
PRECISION = 1e-4  # of the likelihood ratio's root at an end, as a share of its critical value
#: If the first step misses the end by less than this share, a secant step that misses by this is the last.
NEAR_END, AT_END = 0.03, 4 * PRECISION
NEARLY_INSIDE = 0.3  # in that root: a point of the profile that is on the set's own ridge
MOST_STEPS = 300
MOST_FAILURES = 12  # steps, each a quarter of the last, into where the likelihood is undefined
#: A search is given up if, this far below the set, a run to this share of the gap does not halve it.
FAR_BELOW, GAP_TOLERANCE = 10.0, 1e-4
#: A function that stops rising with a slope this many times its whole rise has met a pole, and not a turn.
POLE_SLOPE = 1e3
STALLED = 1e-9  # the share of the way so far by which a function that has reached its own limit still moves


class End(NamedTuple):
    """An end of an interval, and the point there. At an infinite end the point is a member far out."""

    value: float
    point: Point


class _Step(NamedTuple):
    """A point of a profile: u, the root of the likelihood ratio statistic, and the best point there."""

    position: float
    height: float
    point: Point


class Profile:
    """The profile likelihood of `function`, upward (`sign` 1) or downward (-1) from the `best` point."""

    def __init__(self, best: Point, function: Function, sign: int, threshold: float) -> None:
        self.best, self.function, self.sign = best, function, sign
        self.critical, self.unit = math.sqrt(threshold), function.unit(best)

    def position(self, value: float) -> float:
        """u, which rises outward."""
        return math.asinh(self.sign * (value - self.function.centre) / self.unit)

    def value(self, position: float) -> float:
        return self.function.centre + self.sign * self.unit * math.sinh(position)

    def height(self, point: Point) -> float:
        return math.sqrt(max(2 * (self.best.value - point.value), 0.0))

    def holds(self, point: Point) -> bool:
        """Whether `point` is in the set."""
        return self.height(point) < self.critical

    def is_past(self, point: Point, end: End) -> bool:
        """Whether `point` is clearly inside the set, and as far out as `end`, which is then not the end."""
        if not (self.height(point) < (1 - 10 * PRECISION) * self.critical and math.isfinite(end.value)):
            return False
        here = self.position(end.value)
        margin = PRECISION * min(here - self.position(self.function(self.best)), 1.0)
        return self.position(self.function(point)) > here - margin

    def reach(self, value: float, start: Point) -> Point | None:
        """The profile's point at `value` from `start`, given up where it rises slowly while far outside."""
        point: Point | None = start
        floor = self.best.value - self.critical**2 / 2
        while point is not None and (gap := floor - point.value) > FAR_BELOW:
            point = self.function.profile(value, point, GAP_TOLERANCE * gap).point
            if point is None or floor - point.value > gap / 2:
                return None
        return point and self.function.profile(value, point).point

    def endless_along(self, direction: Floats) -> End | None:
        """An infinite end, if going straight along `direction` takes the function far out within the set."""
        best, function, endless = self.best, self.function, self.function.limit(self.sign)
        slope = self.sign * float(function.gradient(best) @ direction)
        if not (slope > self.unit and math.isinf(endless)):
            return None
        horizon = _horizon(best, self.position(function(best)))
        move = 1.01 * abs(self.value(horizon) - function(best)) / slope * direction
        far = best.moved(best.theta + move)
        return End(endless, far) if self.holds(far) and self.position(function(far)) >= horizon else None

    def has_stalled(self, end: End) -> bool:
        """Whether `end` is too far out to trust, if the estimate is itself on its way to infinity."""
        return self.position(end.value) > math.asinh(
            max(FAR, 2 * abs(self.function(self.best) - self.function.centre) / self.unit)
        )

    def follow(self, start: Point) -> End:
        """Step outward from the member `start`, until the profile leaves the set."""
        function, critical = self.function, self.critical
        inner = _Step(self.position(function(start)), self.height(start), start)
        edge, endless = self.position(function.limit(self.sign)), function.limit(self.sign)
        horizon = _horizon(start, inner.position)
        error = norm(function.gradient(start) @ start.axes) / self.unit
        step = math.sqrt(max(critical**2 - inner.height**2, 0.0)) * error / math.cosh(inner.position)
        # A ratio can stay bounded as theta grows. A curved level may only run out of places to go.
        largest, failures = (
            math.inf if function.has_flat_levels else max(FAR, FAR_FROM_ESTIMATE * start.size),
            0,
        )
        origin = self.position(function(self.best))
        if not step > 0:
            return End(function(start), start)
        for _ in range(MOST_STEPS):
            if inner.position >= min(edge, horizon) or inner.point.size > largest:
                break
            step = min(step, LONGEST_STEP, edge - inner.position)
            outer = self._at(edge if step == edge - inner.position else inner.position + step, inner.point)
            if outer is None:  # nothing past here has been excluded
                if (failures := failures + 1) == MOST_FAILURES:
                    break
                step /= 4
                continue
            if inner.point is self.best and (end := self._by_secant(inner, outer)):
                return end
            if outer.height >= critical:
                crossing = self._crossing(inner, outer)
                if isinstance(crossing, End):
                    return crossing
                inner = crossing
                continue
            advance, rise = outer.position - inner.position, outer.height - inner.height
            if critical - outer.height < PRECISION * critical and rise > 100 * PRECISION:
                return End(
                    self.value(outer.position + advance * (critical - outer.height) / rise), outer.point
                )
            if advance < STALLED * max(step, outer.position - origin):  # the function goes no further
                return End(endless if self._is_at_pole(outer) else self.value(outer.position), outer.point)
            # Aim a little past where a straight line would cross, so that the next step brackets the end.
            growth = 1.02 * (critical - outer.height) / rise + 1e-3 if rise > 0 else FASTEST_GROWTH
            inner, step = outer, max(advance * min(growth, FASTEST_GROWTH), step * (advance < step / 2))
        return End(endless, inner.point)

    def _at(self, position: float, near: Point) -> _Step | None:
        wanted = self.value(position)
        reached, point = self.function.profile(wanted, near)
        if point is None:
            return None
        return _Step(position if reached == wanted else self.position(reached), self.height(point), point)

    def _by_secant(self, peak: _Step, near: _Step) -> End | None:
        """The end, if the height is so nearly linear that one secant step from `near` reaches it."""

        def crossing(first: _Step, second: _Step) -> float:
            slope = (second.position - first.position) / (second.height - first.height)
            return second.position + slope * (self.critical - second.height)

        if not (miss := abs(near.height / self.critical - 1)) < NEAR_END:
            return None
        if miss >= PRECISION:
            last = self._at(crossing(peak, near), near.point)
            if last is None or not abs(last.height / self.critical - 1) < min(AT_END, miss / 4):
                return None
            peak, near = near, last
        return End(self.value(crossing(peak, near)), near.point)

    def _crossing(self, inner: _Step, outer: _Step) -> End | _Step:
        """The end between `inner` and `outer`; or a member past `inner`, if `outer` was on a lower ridge."""
        from scipy.optimize import brentq

        critical, first, last = self.critical, inner, outer

        def miss(position: float) -> float:
            """A trial starts from the bracket's inner end, unless the outer one is nearly in the set."""
            nonlocal inner, outer
            if position in (first.position, last.position):
                found: _Step | None = first if position == first.position else last
            else:
                is_nearer = outer.height - critical < min(critical - inner.height, NEARLY_INSIDE)
                found = self._at(position, (outer if is_nearer else inner).point)
            if found is None:
                return critical
            inner, outer = (found, outer) if found.height < critical else (inner, found)
            gap = min(found.height - critical, 10 * critical)
            return 0.0 if abs(gap) < PRECISION * critical else gap

        brentq(
            miss,
            first.position,
            last.position,
            xtol=PRECISION / 10 * (last.position - first.position) + 1e-300,
            disp=False,
        )
        nearest = min(inner, outer, key=lambda each: abs(each.height - critical))
        if abs(nearest.height - critical) < PRECISION * critical:
            slope = (outer.position - inner.position) / (outer.height - inner.height)
            return End(self.value(nearest.position + slope * (critical - nearest.height)), nearest.point)
        # The profile jumps. That is so if the outer end is no better when it is reached from the inner one.
        again = self._at(outer.position, inner.point)
        if again is None:
            return End(self.function.limit(self.sign), inner.point)
        return (
            again
            if again.height < critical - 100 * PRECISION
            else End(self.value(outer.position), inner.point)
        )

    def _is_at_pole(self, step: _Step) -> bool:
        rise = abs(self.function(step.point) - self.function(self.best))
        slope = float(np.linalg.norm(self.function.gradient(step.point) / step.point.likelihood.units))
        return not len(step.point.at_bounds) and slope > POLE_SLOPE * rise > 0


def _horizon(start: Point, position: float) -> float:
    """The u at which a profile that began at `position`, and is still in the set, has no end."""
    stalls = len(start.x) and not has_curvature(start.likelihood)
    far, times = FAR_WITH_NUISANCES if stalls else (FAR, FAR_FROM_ESTIMATE)
    far = FAR_WHERE_SLOW if start.likelihood.is_slow_far_out else far
    return math.asinh(max(far, times * abs(math.sinh(position))))
