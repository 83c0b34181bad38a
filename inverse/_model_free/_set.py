"""The feasible set of a model-free fit."""

import math
from functools import cached_property
from typing import TYPE_CHECKING, NoReturn, cast

import numpy as np
from numpy.typing import ArrayLike

from ...envs.checks import Floats
from ...envs.game import Game
from .._contrasts import given_weights
from .._feasible._sets import FeasibleSet
from .._feasible._support import Extreme, Frame
from ._evidence import Evidence
from ._statistic import SLACK, Smooth, falling, search

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class MomentSet(FeasibleSet):
    """The weights whose Anderson-Rubin statistic is at most `threshold`.

    Searches run over y, where the weights are centre + basis @ y: first along the estimate's axes, then along
    the directions that change no play.
    """

    def __init__(
        self, evidence: Evidence, names: tuple[str, ...], level: float, threshold: float, radius: float | None
    ) -> None:
        super().__init__(cast(Game, None), names, (len(names),), level, radius)
        self._equations, self._reduction, self._threshold = evidence.equations, evidence.reduction, threshold
        self._bounded = self._equations.is_bounded(threshold)
        if self.radius is not None and not self._bounded:
            raise ValueError(
                "the weights are weakly identified, so the set's bounds would come from the radius alone; "
                "collect more plays, or leave out a feature that does not matter"
            )
        self._centre = self._reduction.expanded(self._equations.estimate)
        self._axes = self._reduction.expanded(self._equations.axes)
        self._basis = np.hstack([self._axes, self._reduction.null.T * (self.radius or 1.0)])

    def plot(self, x: str | int = 0, y: str | int = 1, truth: ArrayLike | None = None) -> "Figure":
        from .._display._slice import Region, plot_slice

        true = None if truth is None else given_weights("truth", truth, self.names, self.shape)
        return plot_slice(Region(self.names, self.level, self._frame, self._holds, 0), x, y, true)

    def _entries(self, live: bool = False) -> NoReturn:
        raise ValueError("this set comes from fit_model_free, so it has no table of rewards; use bounds(c)")

    def _holds(self, weights: Floats) -> bool:
        inside = self.radius is None or bool(np.linalg.norm(weights) <= self.radius * (1 + SLACK))
        statistic = self._equations.statistic(self._reduction.matrix @ weights)
        return inside and statistic <= self._threshold * (1 + SLACK)

    def _extreme(self, row: Floats) -> Extreme:
        if not row.any():
            return Extreme(0.0, self._frame.middle)
        if self.radius is not None:
            slope = row @ self._basis / np.linalg.norm(row @ self._basis)
            assert self._nearest is not None
            member = self._member(search(falling(slope), [self._nearest], self._limits))
        elif self._bounded and self._reduction.reveals(row):
            member = self._reduction.expanded(
                self._equations.furthest(row[self._reduction.kept], self._threshold)
            )
        else:
            drift = (self._frame.endless @ row) @ self._frame.endless
            reach = 100 * max(1.0, float(np.linalg.norm(self._centre)))
            return Extreme(math.inf, self._centre + reach * drift / np.linalg.norm(drift))
        return Extreme(float(row @ member), member)

    @cached_property
    def _least(self) -> Floats | None:
        return None if self._nearest is None else self._member(self._nearest)

    @cached_property
    def _frame(self) -> Frame:
        least, size = self._require_members(), len(self.names)
        axes = self._axes * math.sqrt(self._threshold)
        if self.radius is None:
            return Frame(self._centre, axes, self._reduction.null if self._bounded else np.eye(size))
        middle = self._centre if self._holds(self._centre) else least
        return Frame(middle, np.hstack([axes, self._basis[:, axes.shape[1] :]]), np.empty((0, size)))

    @cached_property
    def _nearest(self) -> Floats | None:
        """The y of the member of least norm."""
        scale = float(
            np.linalg.norm(self._axes) * (np.linalg.norm(self._centre) + np.linalg.norm(self._axes))
        )
        found = search(lambda y: self._squared_norm(y, scale), [np.zeros(len(self.names))], self._limits[:1])
        return found if self._holds(self._member(found)) else None

    @property
    def _limits(self) -> list[Smooth]:
        def statistic(y: Floats) -> tuple[float, Floats]:
            room, gradient = self._equations.room(y[: self._axes.shape[1]], self._threshold)
            return room, np.pad(gradient, (0, len(y) - len(gradient)))

        def ball(y: Floats) -> tuple[float, Floats]:
            share, gradient = self._squared_norm(y, (self.radius or math.inf) ** 2)
            return 1 - share, -gradient

        return [statistic, ball]

    def _squared_norm(self, y: Floats, scale: float) -> tuple[float, Floats]:
        weights = self._member(y)
        return float(weights @ weights) / scale, 2 * weights @ self._basis / scale

    def _member(self, y: Floats | None) -> Floats:
        assert y is not None, "every search starts from a member"
        return np.asarray(self._centre + self._basis @ y)
