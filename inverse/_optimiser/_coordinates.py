"""The coordinates in which a search over theta and the nuisances together sees a curvature near 1."""

from functools import cached_property

import numpy as np

from ...envs.checks import Floats
from .._likelihood._curvature import Curvature, has_curvature
from .._likelihood._joint import Point

#: The count that a unit step gives to an event that was never observed. From 0.4 to 1 takes the fewest steps.
COUNT_UNIT = 0.6
#: Such an event stays at 0 for a round if each count would lose this much log-likelihood. Most do.
CLEAR_LOSS = 0.3
LEAST_COUNT = 1e-14  # it keeps x above 0, so that the slope in the count can be read from that in x


def count_slopes(point: Point) -> Floats:
    """The likelihood's slope in x^2 / 4, which for an event that was never observed is its fitted count."""
    return np.asarray(2 * point.gradient()[len(point.theta) :] / np.where(point.x == 0, np.inf, point.x))


class _ByCounts:
    """Moves of x as it is, except that an event that was never observed moves by its count, down to 0.

    In x such an event has no slope at 0, and the search would take three times the steps.
    """

    def __init__(self, point: Point) -> None:
        self.x, dormant = point.x, point.likelihood.dormant
        may_move = (self.x**2 / 4 > 2 * LEAST_COUNT) | ((count_slopes(point) > -CLEAR_LOSS) & (self.x != 0))
        self.plain, self.counted = np.flatnonzero(~dormant), np.flatnonzero(dormant & may_move)
        self.counts = self.x[self.counted] ** 2 / 4
        self.low = np.append(np.full(len(self.plain), -np.inf), -self.counts / COUNT_UNIT)

    def at(self, along: Floats, z: Floats) -> Floats:
        x, split = self.x.copy(), len(self.plain)
        x[self.plain] += z[:split]
        x[self.counted] = 2 * np.sqrt(np.maximum(self.counts + COUNT_UNIT * z[split:], LEAST_COUNT))
        return x

    def gradient(self, x: Floats, along: Floats, in_x: Floats) -> Floats:
        in_counts = 2 * COUNT_UNIT * in_x[self.counted] / x[self.counted]
        return np.concatenate([along, in_x[self.plain], in_counts])


class _Whitened:
    """Moves of mean outcomes, by the Gauss-Newton curvature. They follow a move of theta along `axes`."""

    def __init__(self, curvature: Curvature, axes: Floats) -> None:
        self.curvature, self.x = curvature, curvature.point.x
        self.low, self.following = np.full(len(self.x), -np.inf), np.zeros((len(self.x), 0))
        if axes.size:
            self.following = curvature.absorbing(curvature.in_theta @ axes)

    def at(self, along: Floats, z: Floats) -> Floats:
        return np.asarray(self.x + self.curvature.given_actions(z[:, None])[:, 0] + self.following @ along)

    def gradient(self, x: Floats, along: Floats, in_x: Floats) -> Floats:
        return np.append(along + in_x @ self.following, self.curvature.given_actions(in_x[:, None]))


class Coordinates:
    """z, in which the likelihood near `point` is about -|z|^2 / 2, and `rows @ theta` stays as it is.

    Each bounded parameter moves with one entry of z alone, so its bounds are that entry's.

    Attributes:
        is_exact: Whether the nuisances are scaled by their Gauss-Newton curvature.
    """

    def __init__(self, point: Point, rows: Floats) -> None:
        self.point, likelihood = point, point.likelihood
        self.is_exact = has_curvature(likelihood)
        self._axes, bounded = self._free_axes(rows)
        self._moves = _Whitened(self._curvature, self._axes) if self.is_exact else _ByCounts(point)
        self.low = np.append(np.full(self._axes.shape[1], -np.inf), self._moves.low)
        self.high = np.full(len(self.low), np.inf)
        for k, i in enumerate(bounded):
            self.low[k] = (likelihood.parameters.low[i] - point.theta[i]) / self._axes[i, k]
            self.high[k] = (likelihood.parameters.high[i] - point.theta[i]) / self._axes[i, k]

    def at(self, z: Floats, near: Point) -> Point:
        along, rest = z[: self._axes.shape[1]], z[self._axes.shape[1] :]
        return near.moved(self.point.theta + self._axes @ along, self._moves.at(along, rest))

    def gradient(self, point: Point) -> Floats:
        whole, count = point.gradient(), len(point.theta)
        return self._moves.gradient(point.x, whole[:count] @ self._axes, whole[count:])

    def promise(self, z: Floats, gradient: Floats) -> float:
        """What a step from `z` would gain within the bounds, if the curvature were 1."""
        step = np.clip(z + gradient, self.low, self.high) - z
        return float(step @ (gradient - step / 2))

    @cached_property
    def _curvature(self) -> Curvature:
        return Curvature.of(self.point)

    def _free_axes(self, rows: Floats) -> tuple[Floats, list[int]]:
        """Standard errors of theta that `rows` leave free, and the bounded parameter of each of the first."""
        likelihood = self.point.likelihood
        if len(rows) == len(self.point.theta):
            return np.empty((len(rows), 0)), []
        axes = self._curvature.axes if self.is_exact else self.point.axes
        axes = axes @ _null_space(rows @ axes)
        axes -= rows.T @ (rows @ axes) / likelihood.units[:, None] ** 2  # what rounding left
        sizes = np.linalg.norm(axes, axis=1) * likelihood.units
        bounded = [i for i in likelihood.bounded if sizes[i] > 1e-10 * sizes.max()][: axes.shape[1]]
        own = np.linalg.pinv(axes[bounded])
        return axes @ np.hstack([own / np.linalg.norm(own, axis=0), _null_space(axes[bounded])]), bounded


def _null_space(rows: Floats) -> Floats:
    """Orthonormal columns that the independent `rows` send to 0."""
    return np.asarray(np.linalg.svd(rows)[2][len(rows) :].T if len(rows) else np.eye(rows.shape[1]))
