"""The search for the highest maximum of a likelihood, and for every other that matters."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...agents.solvers.base import ConvergenceError
from ...envs.checks import Floats
from .._likelihood._algebra import norm
from .._likelihood._curvature import profile_axes
from .._likelihood._joint import Likelihood, Point
from . import _starts as starts
from ._distant import DistantFalls
from ._jumps import across_jumps, has_jumps
from ._local import maximise_locally
from ._rank import NullSpace, null_space
from ._recession import NEAR_NASH, recession_direction, rises_to_infinity
from ._scoring import FINE, LocalMaximum, fisher_scoring

#: Picks one among the points that fit as well as the given one.
Choose = Callable[[Point, NullSpace], tuple[Point, NullSpace]]

ROUGH = 2e-3  # the gain at which a search from a further start stops; only the best is then refined
NEARBY = 0.1  # the gain at which `rough_maximum` stops
TIE = 1e-3  # a later maximum must beat the first by this much log-likelihood
#: A maximum is sharp if every standard error, in units, is below this times theta's size, counted up to 5.
SHARP, SHARP_SIZE = 0.06, 5.0
#: A fit is tolerable if G is below this much for each visited cell, plus this much for each play.
G_PER_CELL, G_PER_PLAY = 2.0, 0.002
#: A point with more than this many times the best G, plus this much, is outside even a sensitivity range.
WORST_RATIO, WORST_EXCESS = 30.0, 200.0
SAME_PLACE = 0.1  # in standard errors, and in units
VALLEY = 0.05  # the dip in log-likelihood that separates two maxima
RUNAWAY = 10.0  # a rough fit that grows this much is making up for inputs that it holds fixed
GRID_STARTS = 6
PILOT_STEPS = 6  # from a pilot's maximum, with its curvature


class WaldSet(NamedTuple):
    """A quadratic log-likelihood: its peak is `shift` from the best point, and `axes` are standard errors."""

    shift: Floats
    axes: Floats


@dataclass(frozen=True, eq=False)
class Maximum:
    """The best point, and other local maxima, which may hold further pieces of a confidence set.

    Attributes:
        at_infinity: The likelihood still rises, by a negligible amount, toward infinite parameters.
        candidates: Good points far apart, from which a set that may be oddly shaped is searched further.
        converged, cornered: As for the `LocalMaximum` that `best` is.
        recession: A direction toward such infinite parameters, if one was found.
        wald: What intervals also cover, where the likelihood jumps.
        selections: Each game's `Equilibrium.selection`, if any game is general-sum.
    """

    best: Point
    others: tuple[Point, ...]
    null: NullSpace
    at_infinity: bool
    steps: int
    candidates: tuple[Point, ...]
    converged: bool
    cornered: bool
    recession: Floats | None = None
    wald: WaldSet | None = None
    selections: tuple[str, ...] = ()

    @cached_property
    def axes(self) -> Floats:
        """The identified directions of theta, longest first, each of one standard error."""
        return _identified_axes(self.best, self.null)

    @cached_property
    def distant_falls(self) -> DistantFalls:
        return DistantFalls(self.best, self.axes)

    @property
    def rank(self) -> int:
        return len(self.best.theta) - len(self.null.here)


def maximise(
    likelihood: Likelihood,
    choose: Choose,
    guesses: Sequence[tuple[Floats, Floats]] = (),
    restarts: int | None = None,
    may_jump: bool = False,
) -> Maximum:
    """The highest maximum that a search finds, and its rivals.

    Args:
        guesses: Further places (theta, x), of which the best is a start.
        restarts: How many random starts to add, for a model that may have many maxima. None is for linear
            rewards at an equilibrium.
        may_jump: Whether the likelihood can be discontinuous.
    """
    start, pilot_starts = _from_pilot(likelihood, choose)
    found = [ascend(point, FINE) for point in (start, *starts.around(start, restarts or 0))]
    if guesses:
        guess = max((likelihood.at(*place) for place in guesses), key=lambda point: point.value)
        found.append(maximise_locally(guess, tolerance=FINE))
    found = _best_first(found)
    first, null, grid = found[0].point, null_space(found[0].point), list[Point]()
    if not (found[0].converged and is_only_maximum(first, null)):
        grid = starts.from_a_grid(first)
        further = (*map(first.moved, (*pilot_starts, *starts.further_starts(first))), *grid[:GRID_STARTS])
        found = _best_first(found + [ascend(point, ROUGH) for point in further])
        if found[0].point is not first:
            found[0] = maximise_locally(found[0].point, tolerance=FINE)
            null = null_space(found[0].point)
    # A game that is solved whole has few jumps, and too slow a solver for a search with no slopes.
    if may_jump and not likelihood.is_slow_far_out:
        axes = _identified_axes(found[0].point, null)
        if has_jumps(found[0].point, axes):
            found[0] = across_jumps(found[0], axes)
            null = null_space(found[0].point)

    best, converged, steps, cornered = found[0]
    if not (converged or steps):
        raise ConvergenceError("the game could not be solved near the best fit, so there is no estimate")
    if len(null.here):
        best, null = choose(best, null)
    if len(null.here) and restarts is not None:  # a model that saturates, as a softmax does, loses rank there
        null = min(null, null_space(likelihood.start), key=lambda each: len(each.here))

    floor = WORST_RATIO * best.value - WORST_EXCESS / 2
    points, maxima = [each.point for each in found], [best]
    for point in points[1:]:
        if point.value > floor and not any(_is_same_maximum(point, other) for other in maxima):
            maxima.append(point)
    is_regular = len(maxima) == 1 and (likelihood.is_slow_far_out or is_sharp(best, null))
    candidates = (
        () if is_regular else tuple(distinct(each for each in (*points, *grid) if each.value > floor))
    )
    recession = None if len(null.here) else recession_direction(best)
    at_infinity = recession is not None or rises_to_infinity(best, _identified_axes(best, null))
    others = tuple(maxima[1:])
    return Maximum(best, others, null, at_infinity, steps, candidates, converged, cornered, recession)


def rough_maximum(start: Point) -> Point:
    """A point near the maximum, with all but the rewards' parameters as they are."""
    basis = np.diag(1 / start.likelihood.units)[:, : start.likelihood.reward_count]
    return fisher_scoring(start, basis, NEARBY).point


def is_sharp(point: Point, null: NullSpace) -> bool:
    """Whether every identified direction is so well known that the likelihood is near its quadratic."""
    weakest = _identified_axes(point, null)[:, :1].T * null.units
    return norm(weakest.ravel()) < SHARP * min(max(point.size, 1), SHARP_SIZE)


def distinct(points: Iterable[Point]) -> list[Point]:
    """The points, best first, but one of those that have the same height and size, to two decimals."""
    ordered = sorted(points, key=lambda point: -point.value)
    return list(
        {(round(point.value, 2), round(math.log1p(point.size), 2)): point for point in ordered}.values()
    )


def _best_first(found: list[LocalMaximum]) -> list[LocalMaximum]:
    return sorted(found, key=lambda each: -each.point.value - TIE * (each is found[0]))


def _identified_axes(point: Point, null: NullSpace) -> Floats:
    return profile_axes(point)[:, len(null.here) :]


def _from_pilot(likelihood: Likelihood, choose: Choose) -> tuple[Point, list[Floats]]:
    """Where to start, and further starts. A costly search begins with one on some of the plays."""
    try:
        pilot = None if likelihood.pilot is None else maximise(likelihood.pilot, choose)
    except ConvergenceError:
        pilot = None
    if pilot is None or not pilot.converged:
        return likelihood.start, []
    best, *others = (point.shrunk_to(starts.RANDOM_SIZES[-1]) for point in (pilot.best, *pilot.others[:2]))
    point = likelihood.at(best, likelihood.x)
    if point.states and not len(point.x) and is_sharp(pilot.best, pilot.null):
        point = _with_pilot_curvature(point, pilot)
    return point, [*others, likelihood.origin]


def _with_pilot_curvature(point: Point, pilot: Maximum) -> Point:
    """Newton steps that need only gradients, which cost far less than Jacobians, go most of the way."""
    length = pilot.best.likelihood.plays / point.likelihood.plays
    for _ in range(PILOT_STEPS):
        score = point.gradient() @ pilot.axes
        trial = point.moved(point.theta + length * pilot.axes @ score)
        gain, promised = trial.value - point.value, length * float(score @ score) / 2
        point = trial if gain > 0 else point
        if promised < 0.5 or abs(gain / promised - 1) > 0.75:  # within a standard error, or not quadratic
            break
        length /= 2 - gain / promised
    return point


def ascend(start: Point, tolerance: float) -> LocalMaximum:
    """Fit the rewards first: that is quicker, and until they have a size a discount has no effect."""
    if start.states and (len(start.x) or start.likelihood.reward_count < len(start.theta)):
        try:
            nearer = rough_maximum(start)
        except ConvergenceError:
            nearer = start
        start = nearer if nearer.size < RUNAWAY * max(1.0, start.size) else start
    return maximise_locally(start, tolerance=tolerance)


def is_only_maximum(point: Point, null: NullSpace) -> bool:
    """Whether there can be no other: all seats are seen, the fit is tolerable, and the estimates are sharp.

    Given all policies the equilibrium conditions are linear in the weights, so they have one solution
    unless they are nearly singular.
    """
    likelihood = point.likelihood
    if not sees_all_seats(likelihood):
        return False
    cells = sum(np.count_nonzero(term.counts.totals) for term in likelihood.terms)
    return is_sharp(point, null) and -2 * point.value < G_PER_CELL * cells + G_PER_PLAY * likelihood.plays


def sees_all_seats(likelihood: Likelihood) -> bool:
    """Whether each seat's play is fitted, or is estimated as the opponent's."""
    return all(
        "opponent" in term.nuisances or term.opponent is not None or all(term.counts.seen_seats)
        for term in likelihood.terms
    )


def _is_same_maximum(point: Point, higher: Point) -> bool:
    """Whether `point` is `higher` again, or joined to it with no valley between."""
    gap, units = point.theta - higher.theta, point.likelihood.units
    if gap @ higher.information @ gap < SAME_PLACE**2 and np.linalg.norm(gap * units) < SAME_PLACE:
        return True
    if point.theta @ (higher.theta * units**2) < 0 and min(point.size, higher.size) > NEAR_NASH:
        return False  # the valley between a reward and its opposite is at 0, and too narrow to hit
    between = (
        higher.moved(higher.theta + t * gap, higher.x + t * (point.x - higher.x)) for t in (0.5, 0.1, 0.9)
    )
    return all(each.value > point.value - VALLEY for each in between)
