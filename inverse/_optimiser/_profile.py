"""How far a function of the parameters can go before the likelihood falls by a given amount."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...agents.solvers.base import ConvergenceError
from .._likelihood._joint import Point
from ._functions import Function
from ._search import Maximum, distinct, is_sharp
from ._starts import CHEAP

# A profile is followed in u = asinh(function / its unit), which is linear near 0 and logarithmic far out.
LONGEST_STEP = 1.5  # in u; a longer one can land on a lower ridge of the likelihood
FASTEST_GROWTH = 5.0  # of a step over the one before
#: A member this many units out, and this many times as far as the estimate, shows that there is no end.
#: Further out, play is so near Nash that a search stalls, and would report an end where there is none.
FAR, FAR_FROM_ESTIMATE = 1e5, 100.0
PRECISION = 1e-4  # of the likelihood ratio's root at an end, as a share of its critical value
NEARLY_INSIDE = 0.3  # in that root: a point of the profile that is on the set's own ridge
MOST_STEPS = 300
MOST_FAILURES = 12  # steps, each a quarter of the last, into where the likelihood is undefined
MOST_BRANCHES = 5  # of the set, past the end that was first found
#: Searches for such a branch where they are cheap, and the candidates from which each takes its start.
BRANCH_TRIES, CANDIDATES_A_TRY = 4, 8
#: Such a search is given up if, this far below the set, a run to this share of the gap does not halve it.
FAR_BELOW, GAP_TOLERANCE = 10.0, 1e-4
#: A function that stops rising with a slope this many times its whole rise has met a pole, and not a turn.
POLE_SLOPE = 1e3
STALLED = 1e-9  # the share of a step by which a function that has reached its own limit still moves
SAME_HEIGHT = 1e-4  # of two log-likelihoods


class End(NamedTuple):
    """An end of an interval, and the point there. At an infinite end the point is a member far out."""

    value: float
    point: Point


def runs_away(maximum: Maximum, function: Function) -> bool:
    """Whether the likelihood is as high where the function is infinite, so its estimate means nothing."""
    best = maximum.best
    offset = function(best) - function.centre
    size = max(abs(offset), function.unit(best))
    error = float(np.linalg.norm(function.gradient(best) @ maximum.axes))
    # A value on its way to infinity has no curvature to hold it.
    if error < size or function.is_free(best, maximum.null):
        return False
    far = function.centre + math.copysign(3 * size, offset)
    there = function.profile(far, best).point if function.lowest < far < function.highest else None
    return there is not None and there.value > best.value - SAME_HEIGHT


def interval(maximum: Maximum, function: Function, threshold: float) -> tuple[float, float]:
    """The hull of the function over the set {2 (L_max - L) <= threshold}."""
    try:
        ends = {sign: extreme(maximum, function, sign, threshold) for sign in (-1, 1)}
        for sign, other in ((-1, ends[1]), (1, ends[-1])):
            profile = _Profile(maximum.best, function, sign, threshold)
            for theta in function.other_branches(maximum.best, profile.critical, other.point):
                if profile.is_past(member := maximum.best.moved(theta), ends[sign]):
                    ends[sign] = profile.follow(member)
    except ConvergenceError:  # the function has no value, or no slope, in part of the set
        return -math.inf, math.inf
    return float(ends[-1].value) + 0.0, float(ends[1].value) + 0.0


def extreme(maximum: Maximum, function: Function, sign: int, threshold: float) -> End:
    """The upper (`sign` 1) or the lower (-1) end of `interval`."""
    best = maximum.best
    if not function.gradient(best).any():
        return End(function(best), best)
    profile = _Profile(best, function, sign, threshold)
    if function.is_free(best, maximum.null):
        return End(function.limit(sign), _far_member(maximum, profile))
    if maximum.wald is None:
        return _followed(maximum, profile)
    slope, (shift, axes) = sign * function.gradient(best), maximum.wald
    move = profile.critical * axes @ (slope @ axes) / np.linalg.norm(slope @ axes) + shift * (
        slope @ shift > 0
    )
    value = float(np.clip(function(best) + sign * slope @ move, function.lowest, function.highest))
    ends = [End(value, point if (point := best.moved(best.theta + move)).states else best)]
    if not is_sharp(best, maximum.null):
        ends.append(_followed(maximum, profile))
    return max(ends, key=lambda each: sign * each.value)


def _followed(maximum: Maximum, profile: "_Profile") -> End:
    """Each piece of the set holds a local maximum, so the profile is followed outward from each."""
    function, sign = profile.function, profile.sign
    end = profile.follow(maximum.best)
    for point in filter(profile.holds, maximum.others):
        if end.value != function.limit(sign):
            end = max(end, profile.follow(point), key=lambda each: sign * each.value)
    for _ in range(MOST_BRANCHES):
        if (member := next(_members_past(maximum, profile, end), None)) is None:
            break
        end = profile.follow(member)
    return end


def _far_member(maximum: Maximum, profile: "_Profile") -> Point:
    """A point far along the null directions that move the function, if it is in the set; else the best."""
    best, null = maximum.best, maximum.null
    slope = profile.function.gradient(best) / null.units
    along = (null.here @ slope) @ null.here
    along = along if np.linalg.norm(along) > 1e-9 * np.linalg.norm(slope) else null.here[0]
    move = profile.sign * 100 * max(1, best.size) * along / np.linalg.norm(along) / null.units
    far = best.moved(best.theta + move)
    return far if profile.holds(far) and best.room(move) > 1 else best


def _members_past(maximum: Maximum, profile: "_Profile", end: End) -> Iterator[Point]:
    """Members of the set past `end`. Where data are weak the set can branch, away from every maximum."""
    if end.value == profile.function.limit(profile.sign) or not maximum.candidates:
        return
    starts = _on_flat_levels if profile.function.has_flat_levels else _on_curved_level
    for value, start in starts(maximum, profile, end):
        found = profile.reach(value, start)
        if found is not None and profile.is_past(found, end):
            yield found


def _on_flat_levels(maximum: Maximum, profile: "_Profile", end: End) -> Iterator[tuple[float, Point]]:
    """Values at and past `end`, each with the candidates that are best once they are moved onto it."""
    best, function, here = maximum.best, profile.function, profile.position(end.value)
    is_cheap = best.likelihood.work < CHEAP and not len(best.x)
    positions, tries = (
        ((here, here + LONGEST_STEP), BRANCH_TRIES) if is_cheap else ((here + LONGEST_STEP,), 1)
    )
    for value in map(profile.value, positions if len(best.theta) > 1 else ()):
        if function.lowest < value < function.highest:
            candidates = maximum.candidates[: CANDIDATES_A_TRY * tries]
            projected = (function.profile(value, point, math.inf).point for point in candidates)
            yield from ((value, start) for start in distinct(filter(None, projected))[:tries])


def _on_curved_level(maximum: Maximum, profile: "_Profile", end: End) -> Iterator[tuple[float, Point]]:
    """The candidates past `end`; and the origin, since a parameter saturated at the estimate stays so."""
    past = (point for point in maximum.candidates if profile.is_past(point, end))
    yield from ((profile.function(point), point) for point in past)
    yield end.value, maximum.best.likelihood.start


class _Step(NamedTuple):
    """A point of a profile: u, the root of the likelihood ratio statistic, and the best point there."""

    position: float
    height: float
    point: Point


class _Profile:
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

    def follow(self, start: Point) -> End:
        """Step outward from the member `start`, until the profile leaves the set."""
        function, critical = self.function, self.critical
        inner = _Step(self.position(function(start)), self.height(start), start)
        edge, endless = self.position(function.limit(self.sign)), function.limit(self.sign)
        horizon = math.asinh(max(FAR, FAR_FROM_ESTIMATE * abs(math.sinh(inner.position))))
        error = float(np.linalg.norm(function.gradient(start) @ start.axes)) / self.unit
        step = math.sqrt(max(critical**2 - inner.height**2, 0.0)) * error / math.cosh(inner.position)
        largest, failures = max(FAR, FAR_FROM_ESTIMATE * start.size), 0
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
            if advance < STALLED * min(step, 1.0):  # the function goes no further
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
        return not len(step.point.at_bounds) and self.function.unit(step.point) > POLE_SLOPE * rise > 0
