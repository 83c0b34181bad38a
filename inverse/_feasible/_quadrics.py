"""Feasible sets that are intersections of ellipsoids and elliptic cylinders, within an affine set."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_solve

from ...agents.solvers.base import ConvergenceError
from ...envs.checks import Floats
from ...envs.game import Game
from .._two_step._equations import ROUNDING, Solved, unscaled
from ._sets import FeasibleSet
from ._support import Extreme, Frame

GAP = 1e-9  # the duality gap, as a share of the set's size, at which a search stops
SLACK = 1e-6  # how far outside, as a share of a bound, a member may lie
_LENGTHS = np.geomspace(1e-7, 1, 60)[:, None]


class Bound(NamedTuple):
    """||affine @ (w, 1)||^2 <= limit. Singular values below `zero`, in scaled weights, are rounding."""

    affine: Floats
    limit: float
    zero: float = 0.0


def equation_bound(residuals: Floats, kappa: float) -> Bound:
    """The first inequality of sets (6) and (15)."""
    return Bound(residuals, kappa, ROUNDING * np.sqrt(len(residuals)))


class Quadrics(NamedTuple):
    """{x: ||(rows @ x + offsets)[group]||^2 <= 1 + lift @ x for every group}; `groups` is a 0-1 matrix."""

    rows: Floats
    offsets: Floats
    groups: Floats
    lift: Floats

    def slack(self, x: Floats) -> Floats:
        return np.asarray(1 + self.lift @ x - self.groups @ (self.rows @ x + self.offsets) ** 2)

    def minimise(self, x: Floats, slope: Floats, factor: Floats | None = None) -> Floats:
        """The least slope @ x + ||factor @ x||^2 / 2, by a log barrier from the interior point `x`.

        SLSQP is about twice as fast, but fails or stops short where features differ greatly in scale.
        """
        rows, offsets, groups, lift = self
        factor = np.empty((0, len(x))) if factor is None else factor
        floor = GAP * np.sum(factor**2)
        weight = len(groups) / max(float(np.linalg.norm(slope + factor @ x @ factor)), floor)
        for _ in range(2000):
            inner, slack, rate = rows @ x + offsets, self.slack(x), slope + factor @ x @ factor
            normals = (2 * (groups * inner) @ rows - lift) / slack[:, None]
            # The Hessian is root' root. Formed outright, it would lose the flat faces to rounding.
            parts = [normals, np.sqrt(weight) * factor, np.sqrt(2 / slack @ groups)[:, None] * rows]
            root = np.linalg.qr(np.vstack(parts), mode="r")
            while True:
                gradient = weight * rate + normals.sum(axis=0)
                step = -cho_solve((root, False), gradient, check_finite=False)
                if -gradient @ step > 0.01:
                    break
                if len(groups) < GAP * weight * max(float(np.linalg.norm(rate)), floor):
                    return x
                weight *= 10
            shares = 1 - _LENGTHS * (normals @ step) - _LENGTHS**2 * (groups @ (rows @ step) ** 2 / slack)
            changes = weight * _LENGTHS * (rate @ step + _LENGTHS * np.sum((factor @ step) ** 2) / 2)
            changes = changes[:, 0] - np.log(np.maximum(shares, 1e-300)).sum(axis=1)
            x = x + _LENGTHS[np.where(shares.min(axis=1) > 0.01, changes, np.inf).argmin()] * step
        raise ConvergenceError("the search over the feasible set did not converge; try a wider threshold")

    def deepest(self) -> Floats:
        """The point whose largest left side is least."""
        x = -self.offsets @ self.rows  # the columns are orthonormal
        worst = 1 - self.slack(x).min(initial=1.0)
        if worst < 0.5 or worst > len(self.groups) or not len(x):  # well inside, or nothing is inside
            return np.asarray(x)
        last = np.eye(len(x) + 1)[-1]
        wider = Quadrics(np.pad(self.rows, ((0, 0), (0, 1))), self.offsets, self.groups, last)
        return wider.minimise(np.append(x, worst), last)[:-1]


class QuadricSet(FeasibleSet):
    """The weights that meet every bound, and lie in the affine set `within` if that is given.

    The set is convex, so its bounds, its least member and its emptiness are exact. It is held as
    origin + axes @ u + any endless direction, with u in `Quadrics` whose columns are orthonormal.
    """

    def __init__(
        self,
        game: Game,
        names: tuple[str, ...],
        shape: tuple[int, ...],
        level: float | None,
        radius: float | None,
        bounds: Sequence[Bound],
        units: Floats,
        within: Solved | None = None,
        tolerance: float = 0.0,
    ) -> None:
        """`tolerance` is how far from `within`, in `units * weights`, a member may lie."""
        super().__init__(game, names, shape, level, radius)
        count = len(names)
        if self.radius is not None:
            steps = np.eye(count, count + 1).reshape(-1, shape[-1], count + 1)
            bounds = [*bounds, *(Bound(step, self.radius**2) for step in steps)]
        within = within or Solved(np.zeros(count), np.eye(count))
        self._origin, free = within.weights, within.null
        self._units, self._tolerance = units, tolerance
        self._free = np.linalg.qr((free * units).T)[0]
        basis = self._free / units[:, None]

        self._possible, parts, spans = True, [], []
        for affine, limit, zero in bounds:
            constant = affine[:, :-1] @ self._origin + affine[:, -1]
            left, strengths, right = np.linalg.svd(affine[:, :-1] @ basis, full_matrices=False)
            kept = strengths > (zero or 1e-14 * np.abs(affine[:, :-1] / units).max(initial=0))
            offsets = constant @ left[:, kept]
            room = limit - np.sum((constant - left[:, kept] @ offsets) ** 2)
            self._possible &= bool(room > -GAP * limit)
            if kept.any():
                root = np.sqrt(max(room, GAP * limit))
                parts.append(np.column_stack([strengths[kept, None] * right[kept], offsets]) / root)
                spans.append(right[kept])

        _, strengths, right = np.linalg.svd(np.vstack([np.empty((0, len(free))), *spans]))
        rank = int(np.sum(strengths > 1e-7))
        self._endless = unscaled(right[rank:] @ self._free.T, units)
        stacked = np.vstack([np.empty((0, len(free) + 1)), *parts])
        rows, triangle = np.linalg.qr(stacked[:, :-1] @ right[:rank].T)
        self._axes = self._flat(basis @ right[:rank].T @ np.linalg.inv(triangle))
        groups = np.repeat(np.eye(len(parts)), [len(part) for part in parts], axis=1)
        self._quadrics = Quadrics(rows, stacked[:, -1], groups, np.zeros(rank))
        self._whiten = triangle @ right[:rank]
        if len(rows) == rank:  # each bound has a closed form
            self._exact_entries = 20_000

    def _flat(self, weights: Floats) -> Floats:
        """`weights`, or columns of them, with nothing along the endless directions."""
        return np.asarray(weights - self._endless.T @ (self._endless @ weights))

    def _member(self, u: Floats) -> Floats:
        return np.asarray(self._flat(self._origin) + self._axes @ u)

    @cached_property
    def _centre(self) -> Floats | None:
        """A point u deep inside, or None if the set is empty."""
        u = self._quadrics.deepest() if self._possible else None
        return u if u is not None and self._quadrics.slack(u).min(initial=1.0) > -SLACK / 2 else None

    def _search(self, slope: Floats, factor: Floats | None = None) -> Floats:
        assert self._centre is not None
        if self._quadrics.slack(self._centre).min() < GAP:  # the bounds only touch
            return self._centre
        return self._quadrics.minimise(self._centre, slope, factor)

    def _holds(self, weights: Floats) -> bool:
        scaled = (weights - self._origin) * self._units
        along = scaled @ self._free
        if np.linalg.norm(scaled - self._free @ along) > self._tolerance + 1e-9 * np.linalg.norm(scaled):
            return False
        return self._possible and bool(self._quadrics.slack(self._whiten @ along).min(initial=1.0) > -SLACK)

    def _extreme(self, row: Floats) -> Extreme:
        middle, drift = self._frame[0], (self._endless @ row) @ self._endless
        if np.linalg.norm(drift / self._units) > 1e-7 * np.linalg.norm(row / self._units):
            reach = 100 * max(1.0, float(np.linalg.norm(middle * self._units)))
            return Extreme(np.inf, middle + reach * drift / np.linalg.norm(drift * self._units))
        slope, (rows, offsets, groups, _) = row @ self._axes, self._quadrics
        if not slope.any():
            return Extreme(float(row @ middle), middle)
        if len(rows) == len(slope):  # a product of balls, as sets (6) and (15) are without a radius
            along = rows @ slope
            lengths = np.sqrt(groups @ along**2) @ groups
            u = (along / np.maximum(lengths, 1e-14 * lengths.max()) - offsets) @ rows
        else:
            u = self._search(-slope)
        return Extreme(float(row @ self._member(u)), self._member(u))

    @cached_property
    def _least(self) -> Floats | None:
        if self._centre is None:
            return None
        origin, axes = self._flat(self._origin), self._axes
        u = np.asarray(np.linalg.lstsq(axes, -origin)[0], dtype=float)
        if self._quadrics.slack(u).min(initial=1.0) < 0:
            u = self._search(origin @ axes, axes)
        return self._member(u)

    @cached_property
    def _frame(self) -> Frame:
        self._require_members()
        assert self._centre is not None
        return Frame(self._member(self._centre), self._axes, self._endless)
