"""Many tests of membership in a likelihood-ratio set, for a picture or a sample."""

import math
from collections import deque
from collections.abc import Iterator

import numpy as np

from ...envs.checks import Floats
from .._likelihood._joint import Point
from ._profiled import ProfiledLikelihood

#: Outside the set a search stops at a gain of this share of what is lacking, and goes on if it halved that.
GAP_SHARE = 0.1
KEPT, WORTH_KEEPING = 24, 1.3  # earlier points to start from, and the height up to which one is kept


class NearbyTests:
    """Each test starts from the nearest earlier one, and searches only as exactly as it needs to.

    Args:
        axes: The set's semi-axes, by which nearness is judged.
    """

    def __init__(self, likelihood: ProfiledLikelihood, axes: Floats) -> None:
        self._likelihood, self._best = likelihood, likelihood.maximum.best
        self._metric, self._kept = np.linalg.pinv(axes), deque[Point](maxlen=KEPT)

    def holds(self, weights: Floats) -> bool:
        return any(self._reaches(weights, start) for start in self._starts(weights))

    def height(self, weights: Floats) -> float:
        likelihood = self._likelihood
        found = (likelihood.at(weights, start, likelihood.rough_tolerance) for start in self._starts(weights))
        self._keep(point := max(found, key=lambda each: each.value))
        return likelihood.height(point)

    def _reaches(self, weights: Floats, start: Point) -> bool:
        likelihood, before = self._likelihood, math.inf
        point, floor = likelihood.at(weights, start, math.inf), self._best.value - likelihood.threshold / 2
        while likelihood.is_searched and not likelihood.fits(point) and floor - point.value < before / 2:
            before = floor - point.value
            point = likelihood.at(weights, point, max(GAP_SHARE * before, likelihood.rough_tolerance))
        self._keep(point)
        return likelihood.fits(point)

    def _starts(self, weights: Floats) -> Iterator[Point]:
        likelihood = self._likelihood

        def distance(point: Point) -> float:
            return float(np.linalg.norm(self._metric @ (likelihood.weights.at(point) - weights)))

        yield (nearest := min((self._best, *self._kept), key=distance))
        if likelihood.maximum.candidates or likelihood.maximum.others:
            yield from (
                each for each in (self._best, *likelihood.other_starts(weights)) if each is not nearest
            )

    def _keep(self, point: Point) -> None:
        if self._likelihood.is_searched and self._likelihood.height(point) < WORTH_KEEPING:
            self._kept.append(point)
