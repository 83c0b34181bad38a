"""Functions of the parameters that have a profile likelihood: the interface, linear ones and ratios."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...envs.checks import Floats
from .._likelihood._joint import Point
from .._likelihood._parameters import Parameters
from ._local import maximise_locally
from ._rank import NullSpace
from ._scoring import COARSE, LocalMaximum

SMALLEST_DIVISOR = 1e-9  # in units; it keeps a ratio finite where its divisor is at its bound of 0


class Level(NamedTuple):
    """The best point that was found at which a function has this `value`; None if none was found."""

    value: float
    point: Point | None

    @classmethod
    def of(cls, value: float, found: LocalMaximum) -> "Level":
        return cls(value, found.point if found.point.states and not found.cornered else None)


class Function(ABC):
    """A function of theta. It lies between `lowest` and `highest`, and its size counts from `centre`."""

    lowest: float = -math.inf
    highest: float = math.inf
    centre: float = 0.0
    #: Whether each value is a linear constraint on theta, which makes a point of the profile cheap.
    has_flat_levels = True

    @abstractmethod
    def __call__(self, point: Point) -> float: ...

    @abstractmethod
    def gradient(self, point: Point) -> Floats: ...

    @abstractmethod
    def unit(self, point: Point) -> float:
        """The change in the function that moves a logit by about 1."""

    @abstractmethod
    def is_free(self, point: Point, null: NullSpace) -> bool:
        """Whether the function can change while the play stays the same."""

    @abstractmethod
    def profile(self, value: float, near: Point, tolerance: float = COARSE) -> Level:
        """The best point near `near` at which the function is `value`, or as close to that as it gets."""

    def limit(self, sign: int) -> float:
        """The furthest that it can go upward (`sign` 1) or downward (-1)."""
        return self.highest if sign > 0 else self.lowest

    def other_branches(self, best: Point, reach: float, end: Point) -> Iterator[Floats]:
        """Values of theta that may lie past a turn or a pole, given the point at an `end` of the interval.

        `reach` is how many standard errors the confidence set extends from `best`.
        """
        return iter(())


@dataclass(frozen=True, eq=False)
class LinearFunction(Function):
    """`centre + row @ theta`."""

    row: Floats
    centre: float = 0.0
    lowest: float = -math.inf
    highest: float = math.inf

    @classmethod
    def within(cls, parameters: Parameters, row: Floats, centre: float = 0.0) -> "LinearFunction":
        """The function, with the range that the parameters' bounds leave it."""
        used = row != 0
        ends = row[used] * parameters.low[used], row[used] * parameters.high[used]
        return cls(
            row, centre, centre + float(np.minimum(*ends).sum()), centre + float(np.maximum(*ends).sum())
        )

    def __call__(self, point: Point) -> float:
        return self.centre + float(self.row @ point.theta)

    def gradient(self, point: Point) -> Floats:
        return self.row

    def unit(self, point: Point) -> float:
        return float(np.linalg.norm(self.row / point.likelihood.units))

    def is_free(self, point: Point, null: NullSpace) -> bool:
        return null.leaves_free(self.row)

    def profile(self, value: float, near: Point, tolerance: float = COARSE) -> Level:
        return Level.of(
            value, maximise_locally(near, self.row[None], np.array([value - self.centre]), tolerance)
        )


@dataclass(frozen=True, eq=False)
class Ratio(Function):
    """`row @ theta / theta[over]`, with a divisor of at least 0. Its levels are linear constraints."""

    row: Floats
    over: int

    def __call__(self, point: Point) -> float:
        return float(self.row @ point.theta) / positive(point, self.over)

    def gradient(self, point: Point) -> Floats:
        return self._constraint(self(point)) / positive(point, self.over)

    def unit(self, point: Point) -> float:
        units = point.likelihood.units
        return float(np.linalg.norm(self.row / units) * units[self.over])

    def is_free(self, point: Point, null: NullSpace) -> bool:
        return null.leaves_free(np.eye(len(self.row))[self.over]) or null.leaves_free(self.gradient(point))

    def profile(self, value: float, near: Point, tolerance: float = COARSE) -> Level:
        return Level.of(value, maximise_locally(near, self._constraint(value)[None], np.zeros(1), tolerance))

    def _constraint(self, value: float) -> Floats:
        return np.asarray(self.row - value * np.eye(len(self.row))[self.over])


def positive(point: Point, index: int) -> float:
    """`theta[index]`, kept just above 0."""
    return max(float(point.theta[index]), SMALLEST_DIVISOR / point.likelihood.units[index])
