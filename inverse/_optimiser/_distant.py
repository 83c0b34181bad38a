"""How far the likelihood has fallen, at a distance from its maximum, where it falls most slowly."""

import math
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from ...envs.checks import Floats
from .._likelihood._joint import Point
from ._functions import LinearFunction

DISTANCES = 8.0, 16.0, 32.0  # in standard errors
ROUGH = 0.01  # the gain of log-likelihood at which the search for a fall stops


@dataclass(frozen=True, eq=False)
class DistantFalls:
    """The profile likelihood along the weakest axis, and along the rewards' scale, where play saturates.

    Attributes:
        axes: The identified directions of theta, weakest first, each of one standard error.
    """

    best: Point
    axes: Floats
    _falls: dict[float, float] = field(default_factory=dict, init=False)

    def exceed(self, fall: float, theta: Floats) -> bool:
        """Whether those profiles all fall by more than `fall`, no further out than `theta` is."""
        distance = np.linalg.norm(self._to_errors @ (theta - self.best.theta))
        return any(self._least(each) > fall for each in DISTANCES if each <= distance)

    @cached_property
    def _to_errors(self) -> Floats:
        units = self.best.likelihood.units
        return np.asarray(np.linalg.pinv(self.axes * units[:, None]) * units)

    def _least(self, distance: float) -> float:
        if distance not in self._falls:
            best, rows = self.best, self._to_errors
            scale = rows @ (best.theta - best.shrunk_to(1e-9))
            directions = rows[0], scale @ rows / (np.linalg.norm(scale) or 1.0)
            self._falls[distance] = min(
                self._fall(row, sign * distance) for row in directions if row.any() for sign in (1, -1)
            )
        return self._falls[distance]

    def _fall(self, row: Floats, change: float) -> float:
        function = LinearFunction.within(self.best.likelihood.parameters, row)
        if not function.lowest < (value := function(self.best) + change) < function.highest:
            return math.inf
        point = function.profile(value, self.best, ROUGH).point
        return 0.0 if point is None else self.best.value - point.value
