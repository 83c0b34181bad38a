"""The interval for a function of the parameters: its hull over every piece of the confidence set."""

import math
from collections.abc import Iterator

import numpy as np

from ...agents.solvers.base import ConvergenceError
from .._likelihood._algebra import norm
from .._likelihood._joint import Point
from ._direct_end import direct_end
from ._functions import Function, LinearFunction
from ._profile import FAR_BELOW, LONGEST_STEP, End, Profile
from ._search import Maximum, distinct, is_sharp, sees_all_seats
from ._starts import CHEAP, step_cost

WELL_INSIDE = 0.98  # of the threshold
MOST_BRANCHES = 5  # of the set, past the end that was first found
#: Searches for such a branch where they are cheap, and the candidates from which each takes its start.
BRANCH_TRIES, CANDIDATES_A_TRY = 4, 8
#: From this many parameters, one check for all of them is cheaper than a search past each end.
MANY_PARAMETERS = 4
#: How many times as far as Wald's set `direct_end` may go: where the set may branch, and where it is simple.
FURTHEST, FURTHEST_IF_SIMPLE = 3.0, 10.0
SAME_HEIGHT = 1e-4  # of two log-likelihoods


def runs_away(maximum: Maximum, function: Function) -> bool:
    """Whether the likelihood is as high where the function is infinite, so its estimate means nothing."""
    best = maximum.best
    offset = function(best) - function.centre
    size = max(abs(offset), function.unit(best))
    error = norm(function.gradient(best) @ maximum.axes)
    if maximum.recession is not None and abs(function.gradient(best) @ maximum.recession) > size / 2:
        return True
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
            profile = Profile(maximum.best, function, sign, threshold)
            for theta in function.other_branches(maximum.best, profile.critical, other.point):
                if profile.is_past(member := maximum.best.moved(theta), ends[sign]):
                    ends[sign] = profile.follow(member)
    except ConvergenceError:  # the function has no value, or no slope, in part of the set
        return -math.inf, math.inf
    return float(ends[-1].value) + 0.0, float(ends[1].value) + 0.0


def extreme(maximum: Maximum, function: Function, sign: int, threshold: float) -> End:
    """The upper (`sign` 1) or the lower (-1) end of `interval`."""
    best = maximum.best
    if function.has_flat_levels and not function.gradient(best).any():
        return End(function(best), best)
    profile = Profile(best, function, sign, threshold)
    if function.is_free(best, maximum.null):
        return End(function.limit(sign), _far_member(maximum, profile))
    if maximum.wald is None:
        return _followed(maximum, profile)
    slope, (shift, axes) = sign * function.gradient(best), maximum.wald
    move = profile.critical * axes @ (slope @ axes) / (np.linalg.norm(slope @ axes) or 1.0) + shift * (
        slope @ shift > 0
    )
    value = float(np.clip(function(best) + sign * slope @ move, function.lowest, function.highest))
    ends = [End(value, point if (point := best.moved(best.theta + move)).states else best)]
    # Where two equilibria merge, the information is infinite, and Wald's interval has no width.
    if maximum.selections or not is_sharp(best, maximum.null):
        ends.append(_followed(maximum, profile))
    return max(ends, key=lambda each: sign * each.value)


def _followed(maximum: Maximum, profile: Profile) -> End:
    """Each piece of the set holds a local maximum, so the profile is followed outward from each."""
    function, sign = profile.function, profile.sign
    if maximum.recession is not None and (endless := profile.endless_along(maximum.recession)):
        return endless
    end = _direct(maximum, profile) or profile.follow(maximum.best)
    for point in filter(profile.holds, maximum.others):
        if end.value != function.limit(sign):
            end = max(end, profile.follow(point), key=lambda each: sign * each.value)
    for _ in range(MOST_BRANCHES):
        if (member := next(_members_past(maximum, profile, end), None)) is None:
            break
        end = profile.follow(member)
    return End(function.limit(sign), end.point) if maximum.at_infinity and profile.has_stalled(end) else end


def _direct(maximum: Maximum, profile: Profile) -> End | None:
    """`direct_end`, where it applies. With one parameter, a profile needs no gradients, and is quicker."""
    best, null = maximum.best, maximum.null
    is_plain = profile.function.has_flat_levels and len(null.nearby) == len(null.here) and not len(best.x)
    furthest = profile.critical * (FURTHEST_IF_SIMPLE if _is_simple(maximum) else FURTHEST)
    return direct_end(profile, maximum.axes, furthest) if is_plain and len(best.theta) > 1 else None


def outermost(maximum: Maximum, threshold: float) -> list[Point]:
    """The members of the set at which each parameter is least and greatest.

    A function can be flat around the estimate, as a probability near 0 is, and yet change among those.
    """
    parameters = maximum.best.likelihood.parameters
    functions = (LinearFunction.within(parameters, row) for row in np.eye(len(parameters)))
    return [
        extreme(maximum, each, sign, WELL_INSIDE * threshold).point for each in functions for sign in (-1, 1)
    ]


def _far_member(maximum: Maximum, profile: Profile) -> Point:
    """A point far along the null directions that move the function, if it is in the set; else the best."""
    best, null = maximum.best, maximum.null
    slope = profile.function.gradient(best) / null.units
    along = (null.here @ slope) @ null.here
    along = along if np.linalg.norm(along) > 1e-9 * np.linalg.norm(slope) else null.here[0]
    move = profile.sign * 100 * max(1, best.size) * along / np.linalg.norm(along) / null.units
    far = best.moved(best.theta + move)
    return far if profile.holds(far) and best.room(move) > 1 else best


def _members_past(maximum: Maximum, profile: Profile, end: End) -> Iterator[Point]:
    """Members of the set past `end`. Where data are weak the set can branch, away from every maximum."""
    if end.value == profile.function.limit(profile.sign) or not maximum.candidates:
        return
    function, members = profile.function, list(filter(profile.holds, maximum.candidates))
    furthest = max(members, key=lambda point: profile.sign * function(point), default=maximum.best)
    if profile.sign * function(furthest) > profile.sign * end.value and profile.is_past(furthest, end):
        yield furthest
    # A curved level is tried from the origin, since a parameter that is saturated at the estimate stays so.
    from_origin = [(end.value, maximum.best.likelihood.start)]
    for value, start in _on_flat_levels(maximum, profile, end) if function.has_flat_levels else from_origin:
        found = profile.reach(value, start)
        if found is not None and profile.is_past(found, end):
            yield found


def _on_flat_levels(maximum: Maximum, profile: Profile, end: End) -> Iterator[tuple[float, Point]]:
    """Values at and past `end`, each with the candidates that are best once they are moved onto it."""
    best, function, here = maximum.best, profile.function, profile.position(end.value)
    is_cheap = step_cost(best.likelihood) < CHEAP and not len(best.x)
    positions, tries = (
        ((here, here + LONGEST_STEP), BRANCH_TRIES) if is_cheap else ((here + LONGEST_STEP,), 1)
    )
    for value in map(profile.value, positions if len(best.theta) > 1 else ()):
        if function.lowest < value < function.highest and not _is_out_of_reach(maximum, profile, value):
            candidates = maximum.candidates[: CANDIDATES_A_TRY * tries]
            projected = (function.profile(value, point, math.inf).point for point in candidates)
            yield from ((value, start) for start in distinct(filter(None, projected))[:tries])


def _is_simple(maximum: Maximum) -> bool:
    """Whether all seats are seen, and every start led to one maximum."""
    return not maximum.others and sees_all_seats(maximum.best.likelihood)


def _is_out_of_reach(maximum: Maximum, profile: Profile, value: float) -> bool:
    """Whether the likelihood has one maximum, and is far below the set well before it gets to `value`."""
    best, function = maximum.best, profile.function
    if len(best.theta) < MANY_PARAMETERS or not _is_simple(maximum):
        return False
    nearest = function.profile(value, best, math.inf).point
    fall = profile.critical**2 / 2 + FAR_BELOW
    return nearest is not None and maximum.distant_falls.exceed(fall, nearest.theta)
