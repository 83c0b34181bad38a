"""The likelihood as a function of the weights alone, with all else that is estimated maximised out."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from ...envs.checks import Floats
from .._likelihood._joint import Point
from .._model._weights import Weights
from .._optimiser._local import maximise_locally
from .._optimiser._profile import LONGEST_STEP, Profile
from .._optimiser._scoring import COARSE
from .._optimiser._search import Maximum
from ._rays import crossing

#: The gain at which a rough search stops, as a share of the threshold. It misses about 0.1% of a set's width.
ROUGH_SHARE = 4e-4
#: A point on the set's edge has a height within this share of the aim, so that it is still a member.
ON_EDGE, AIM = 0.002, 0.9984
#: A point of a profile is scaled onto the edge if its height is within this share of 1.
NEAR_EDGE = 0.15
FURTHEST = 2.0  # a set that reaches this many times as far as Wald's may bend, so its profile is followed


@dataclass(frozen=True, eq=False)
class ProfiledLikelihood:
    """The likelihood around its `maximum`, and the `threshold` of the likelihood-ratio statistic."""

    weights: Weights
    maximum: Maximum
    threshold: float

    @property
    def is_searched(self) -> bool:
        """Whether anything is maximised out."""
        return bool(len(self.maximum.best.x)) or len(self.maximum.best.theta) > self.weights.count

    @property
    def rough_tolerance(self) -> float:
        return ROUGH_SHARE * self.threshold

    def at(self, weights: Floats, near: Point, tolerance: float = COARSE) -> Point:
        """The best point with these weights."""
        return maximise_locally(
            near, *self.weights.constraints(np.eye(len(weights)), weights), tolerance
        ).point

    def height(self, point: Point) -> float:
        """The root of the statistic over the threshold, which is 1 on the set's edge."""
        return math.sqrt(max(2 * (self.maximum.best.value - point.value) / self.threshold, 0.0))

    def fits(self, point: Point) -> bool:
        return self.height(point) ** 2 <= 1 + 1e-3

    def other_starts(self, weights: Floats, reached: Iterable[Point] = ()) -> list[Point]:
        """Where to start besides the best fit, since what is maximised out may have several maxima."""
        known = (*reached, *self.maximum.candidates) if self.is_searched else ()
        nearest = sorted(known, key=lambda point: np.linalg.norm(self.weights.at(point) - weights))
        return [*self.maximum.others, *nearest[:1]]

    def edge(
        self, theta: Floats, x: Floats, allows: Callable[[Point], bool], there: Point | None = None
    ) -> Point:
        """The furthest member that it `allows` on the ray from the best fit through `theta` and `x`.

        `there` is the point at those, if it is known.
        """
        best = kept = self.maximum.best

        def height(length: float) -> float:
            nonlocal kept
            place = best.theta + length * (theta - best.theta), best.x + length * (x - best.x)
            point = there if there is not None and length == 1 else best.moved(*place)
            if not allows(point):
                return math.inf
            kept = point if self.fits(point) else kept
            return self.height(point) / AIM

        crossing(height, 1.0, math.inf, ON_EDGE)
        return kept

    def near_extreme(self, row: Floats) -> Point | None:
        """A member at which `row @ weights` is nearly greatest; None unless the set is much like Wald's.

        It is one point of the profile, scaled onto the edge, so its shortfall is of second order.
        """
        maximum, function = self.maximum, self.weights.function(row)
        best = maximum.best
        if maximum.others or maximum.wald is not None or function.is_free(best, maximum.null):
            return None
        centre, error = function(best), float(np.linalg.norm(function.gradient(best) @ maximum.axes))
        profile, reach = Profile(best, function, 1, self.threshold), math.sqrt(self.threshold) * error
        if not (reach > 0 and profile.position(centre + reach) < profile.position(centre) + LONGEST_STEP):
            return None
        point = best

        def height(length: float) -> float:
            nonlocal point
            if length > FURTHEST:
                return 0.0
            point = function.profile(centre + length * reach, point, self.rough_tolerance).point or best
            return self.height(point)

        crossing(height, 1.0, FURTHEST, NEAR_EDGE)
        if abs(self.height(point) - 1) > 2 * NEAR_EDGE:
            return None
        point = self.edge(point.theta, point.x, lambda each: not len(each.at_bounds), point)
        return point if self.height(point) > AIM - 2 * ON_EDGE else None
