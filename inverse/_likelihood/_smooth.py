"""A user's function of a few parameters, with its derivatives."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...agents.differences import derivative
from ...agents.solvers.base import ConvergenceError
from ...envs.checks import Floats

SHRINKINGS = 7  # of a step that leaves the function's domain, each to an eighth


class UndefinedError(ConvergenceError):
    """A model has no value here. Searches treat that as they treat a game that cannot be solved."""


@dataclass(frozen=True, eq=False)
class Smooth:
    """`function` of the shift from `start`: searches shrink toward 0, so 0 must be an ordinary point.

    Attributes:
        jacobian: Exact derivatives, on a last axis. Without them, finite differences stand in.
        bounds: (p, 2): the range of each shift, outside which the function is never called.
    """

    function: Callable[[Floats], Any]
    start: Floats
    jacobian: Callable[[Floats], Any] | None = None
    bounds: Floats | None = None

    def __call__(self, shift: Floats) -> Floats:
        return self._defined(self.function, shift)

    def slopes(self, shift: Floats) -> Floats:
        """The derivatives, on a last axis."""
        return self.differences(shift) if self.jacobian is None else self._defined(self.jacobian, shift)

    def differences(self, shift: Floats) -> Floats:
        """The derivatives by finite differences."""
        scales = np.maximum(np.abs(self.start + shift), np.where(self.start, np.abs(self.start), 1.0))
        return np.stack([self._in_entry(shift, k, scale) for k, scale in enumerate(scales)], axis=-1)

    def _in_entry(self, shift: Floats, k: int, scale: float) -> Floats:
        """Near the edge of the function's domain the steps shrink, and on the edge they go to one side."""

        def moved(x: float) -> Floats:
            values = shift.copy()
            values[k] = x
            return self(values)

        x, (low, high) = float(shift[k]), (-math.inf, math.inf) if self.bounds is None else self.bounds[k]
        shorter = [(scale / 8**j, (low, high)) for j in range(SHRINKINGS)]
        for size, bounds in (*shorter, (shorter[-1][0], (x, high)), (shorter[-1][0], (low, x))):
            with suppress(UndefinedError):
                return derivative("the model", moved, x, size, bounds)
        raise UndefinedError("the model is not defined on either side of these parameters")

    def _defined(self, function: Callable[[Floats], Any], shift: Floats) -> Floats:
        try:
            with np.errstate(all="ignore"):
                value = np.array(function(self.start + shift), dtype=float)
        except (ArithmeticError, ValueError):
            value = np.array(np.nan)
        if not np.abs(value).max() < 1e100:
            raise UndefinedError("the model is not defined at these parameters")
        return value
