"""The sampling error of an expert's fitted reward, and what it adds to a comparison."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import chdtri

from ...envs.checks import Floats
from .._result import Fit

NUDGE = 1e-4  # the step of finite differences, as a share of the reward's size


@dataclass(frozen=True, eq=False)
class ScaleError:
    """How the error of an expert's weights e enters a player's scale, row(e) @ w.

    Attributes:
        row: row(e), so that `row @ e` is 1.
        slopes: (weights, weights): `w @ slopes` is the gradient of the scale in e.
        margins: How far the interval for `row @ e` reaches below and above 1.
        noise: The root mean square error of the expert's reward, as a share of its size.
        attenuation: The share by which that error is expected to shrink every scale.
    """

    expert: Fit
    level: float
    row: Floats
    slopes: Floats
    margins: tuple[float, float]
    noise: float
    attenuation: float

    @classmethod
    def of(
        cls,
        expert: Fit,
        level: float,
        metric: Floats,
        widths: Floats,
        ends: tuple[float, float],
        row_at: Callable[[Floats], Floats],
    ) -> "ScaleError":
        """From the `widths` of the intervals for the rows of `metric`, and the `ends` of that for row(e)."""
        weights = expert.weights.ravel()
        row, size = row_at(weights), float(np.linalg.norm(metric @ weights))
        moves = NUDGE * size * np.linalg.pinv(metric).T
        slopes = np.array([row_at(weights + move) - row for move in moves]).T @ metric / (NUDGE * size)
        spread = 4 * chdtri(1, 1 - level)  # an interval's squared width over its estimate's variance
        total, along = widths @ widths / size**2 / spread, (ends[1] - ends[0]) ** 2 / spread
        return cls(expert, level, row, slopes, _margins(1.0, ends), math.sqrt(total), max(total - along, 0.0))

    def interval(self, weights: Floats, own: tuple[float, float]) -> tuple[float, float]:
        """The interval for the scale of a player's `weights`, from their `own` interval for `row @ w`.

        The scale is a ratio of two independent estimates. This is Fieller's interval, with each variance
        recovered from the end of an interval on the side that matters, so that skew carries over.
        """
        scale, gradient = float(self.row @ weights), weights @ self.slopes
        player, expert = _margins(scale, own), (0.0, 0.0)
        if gradient.any():
            moved = float(gradient @ self.expert.weights.ravel())
            expert = _margins(moved, self.expert.interval(gradient, self.level))
        low = -self._upper_end(-scale, math.hypot(player[0], expert[0]))
        high = self._upper_end(scale, math.hypot(player[1], expert[1]))
        return min(low, scale), max(high, scale)

    def _upper_end(self, scale: float, margin: float) -> float:
        """The c at which c * unit - scale = sqrt(rest + (c * reach)^2), which is `margin` at c = `scale`.

        `reach` is the denominator's margin, and `rest` the part of the error that does not grow with c.
        """
        (below, above), unit = self.margins, 1 - self.attenuation
        if unit <= 0 or not math.isfinite(margin):
            return math.inf
        rest = max(margin**2 - (scale * (below if scale > 0 else above)) ** 2, 0.0)
        positive = scale + math.sqrt(rest) >= 0
        reach = below if positive else above
        lead = unit**2 - reach**2
        root = math.sqrt(max((scale * reach) ** 2 + lead * rest, 0.0))
        if positive:
            return (scale * unit + root) / lead if lead > 0 else math.inf
        return (scale**2 - rest) / (scale * unit - root)  # the same root, in a form that needs no lead > 0


def share_a_reward(player: Fit, expert: Fit, level: float) -> bool:
    """Whether one reward fits both sets of plays, by the sum of their likelihood-ratio statistics.

    The sum is taken at the mean of the two estimates, each weighted by its precision.
    """
    fuller, other = sorted((expert, player), key=lambda fit: len(fit.unidentified))
    (start, axes, _), (goal, own_axes, _) = (fit.feasible_set(level)._frame for fit in (fuller, other))
    whiten = np.linalg.pinv(own_axes)
    design = whiten @ axes
    step = np.linalg.solve(design.T @ design + np.eye(axes.shape[1]), design.T @ whiten @ (goal - start))
    between = (start + axes @ step).tolist()
    tests = [fit.test(*np.eye(len(between)), value=between) for fit in (player, expert)]
    df = min(test.df for test in tests)
    return df == 0 or bool(sum(test.statistic for test in tests) <= chdtri(df, 1 - level))


def _margins(estimate: float, ends: tuple[float, float]) -> tuple[float, float]:
    """How far an interval reaches below and above its estimate."""
    return max(estimate - ends[0], 0.0), max(ends[1] - estimate, 0.0)
