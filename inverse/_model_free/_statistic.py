"""The Anderson-Rubin statistic of linear moments, and the sets of weights that it does not reject."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from scipy import linalg, optimize
from scipy.special import chdtri

from ...envs.checks import Floats

RIDGE = 1e-10  # added to the moments' covariance, as a share of its diagonal
SLACK = 1e-5  # how far past its threshold, as a share, a search may end
#: Weights get ends only if every direction has an effect on play at p < 0.001. At an interval's own level, a
#: feature with no effect would get ends in one study of twenty.
NO_EFFECT = float(chdtri(1, 0.001))

#: A function's value and its gradient.
Smooth: TypeAlias = Callable[[Floats], tuple[float, Floats]]


@dataclass(frozen=True, eq=False)
class Moments:
    """Sums over clusters of the moments g = G @ x, where x = (weights, 1).

    Their statistic S = (sum g)' (sum g g')^-1 (sum g) is chi-squared at the true weights, however weak the
    instruments. It ignores the length of x, so an x that ends in 0 stands for weights at infinity.

    Attributes:
        total: (moments, d + 1), the sum of G.
        products: (moments, d + 1, moments, d + 1), the sum of the outer products of G.
    """

    total: Floats
    products: Floats

    @classmethod
    def of(cls, total: Floats, noise: Floats, allowance: Floats) -> "Moments":
        """From independent terms of the total's `noise`, each shaped as G, and a further covariance."""
        flat = noise.reshape(-1, len(allowance))
        return cls(total, (flat.T @ flat + allowance).reshape(total.shape * 2))

    def within(self, basis: Floats) -> "Moments":
        """The same moments of y, where x = basis @ y."""
        return Moments(self.total @ basis, np.einsum("iajc,ab->ibjc", self.products @ basis, basis))

    def covariance(self, x: Floats) -> Floats:
        return np.asarray(np.einsum("iaj,a->ij", self.products @ x, x))

    def statistic(self, x: Floats) -> tuple[float, Floats]:
        """S and its gradient."""
        half, total = self.products @ x, self.total @ x
        solved = _solve(np.einsum("iaj,a->ij", half, x), total)
        return float(total @ solved), 2 * (solved @ self.total - solved @ (half @ solved))

    def least(self, *starts: Floats) -> tuple[float, Floats]:
        """The least S over every direction of x, and that direction."""
        # On a scale where each entry of x adds as much noise, S is near a ratio of two quadratic forms.
        noise = np.einsum("iaib->iab", self.products)
        units = np.sqrt(np.maximum(np.einsum("iaa->a", noise / _traces(noise)), 1e-300))
        scaled = self.within(np.diag(1 / units))
        typical = np.einsum("iaja->ij", scaled.products)
        weighted = np.einsum("ij,iajb->ab", _solve(typical, np.eye(len(typical))), scaled.products)
        ridge = RIDGE * np.trace(weighted) * np.eye(len(units)) + 1e-300 * np.eye(len(units))
        guesses = linalg.eigh(scaled.total.T @ _solve(typical, scaled.total), weighted + ridge)[1].T
        axis = min(np.eye(len(units)), key=lambda x: scaled.statistic(x)[0])
        found = [
            optimize.minimize(scaled.statistic, x / np.linalg.norm(x), jac=True, method="BFGS")
            for x in (*guesses[:2], axis, *(start * units for start in starts))
        ]
        best = min(found, key=lambda each: each.fun)
        return max(float(best.fun), 0.0), best.x / units


@dataclass(frozen=True, eq=False)
class Equations:
    """As many moments as weights, so that the estimate solves them and a profile of S wastes no width."""

    moments: Moments

    @cached_property
    def estimate(self) -> Floats:
        return np.asarray(-self._inverse @ self.moments.total[:, -1])

    @cached_property
    def axes(self) -> Floats:
        """A square root of the estimate's usual covariance."""
        covariance = self.moments.covariance(np.append(self.estimate, 1.0))
        scales = np.sqrt(np.maximum(np.diag(covariance), 1e-300))
        shares = covariance / np.outer(scales, scales) + RIDGE * np.eye(len(scales))
        return np.asarray(self._inverse @ (scales[:, None] * np.linalg.cholesky(shares)))

    @cached_property
    def weakest(self) -> tuple[float, Floats]:
        """The least S at infinity, and its direction. It tests that this direction has no effect on play."""
        size = len(self.estimate)
        return self.moments.within(np.eye(size + 1, size)).least()

    def is_bounded(self, threshold: float = 0.0) -> bool:
        """Whether the weights with S up to `threshold` are. If not, no function of them has an end."""
        return bool(self.weakest[0] > max(threshold, NO_EFFECT))

    def statistic(self, weights: Floats) -> float:
        return self.moments.statistic(np.append(weights, 1.0))[0]

    def restricted(self, rows: Floats, values: Floats) -> float:
        """The least S where `rows @ weights == values`."""
        limits = np.column_stack([rows @ self.axes, rows @ self.estimate - values])
        basis = linalg.null_space(limits / np.linalg.norm(limits, axis=1, keepdims=True))
        return self._standard.within(basis).least(basis[-1])[0]

    def furthest(self, row: Floats, threshold: float) -> Floats:
        """The weights with the greatest `row @ weights` in a bounded set of S up to `threshold`."""
        slope = row @ self.axes
        slope, weak = slope / np.linalg.norm(slope), np.linalg.solve(self.axes, self.weakest[1])
        starts = [self._edge(y / np.linalg.norm(y), threshold) for y in (slope, weak, -weak)]
        found = search(falling(slope), starts, [lambda y: self.room(y, threshold)])
        assert found is not None
        return np.asarray(self.estimate + self.axes @ found)

    def room(self, y: Floats, threshold: float) -> tuple[float, Floats]:
        """1 - S / threshold at the weights estimate + axes @ y, and its gradient in y."""
        value, gradient = self._standard.statistic(np.append(y, 1.0))
        return 1 - value / threshold, -gradient[:-1] / threshold

    def _edge(self, direction: Floats, threshold: float) -> Floats:
        """A point y along `direction` at which S is `threshold`."""

        def excess(angle: float) -> float:
            return (
                self._standard.statistic(np.append(np.sin(angle) * direction, np.cos(angle)))[0] - threshold
            )

        return np.asarray(np.tan(optimize.brentq(excess, 0, np.pi / 2)) * direction)

    @cached_property
    def _standard(self) -> Moments:
        """The moments of (y, 1), where the weights are estimate + axes @ y."""
        basis = linalg.block_diag(self.axes, 1.0)
        basis[:-1, -1] = self.estimate
        return self.moments.within(basis)

    @cached_property
    def _inverse(self) -> Floats:
        noise = np.maximum(np.einsum("iaia->ia", self.moments.products).diagonal(), 1e-300) ** 0.25
        units = np.outer(noise, noise)
        return np.asarray(np.linalg.pinv(self.moments.total[:, :-1] / units) / units)


def falling(slope: Floats) -> Smooth:
    """The function whose minimum is the maximum of `slope @ y`."""
    return lambda y: (float(-slope @ y), -slope)


def search(objective: Smooth, starts: Sequence[Floats], limits: Sequence[Smooth]) -> Floats | None:
    """The lowest point that SLSQP finds with every limit at least 0, or None if it finds none."""

    def constraint(limit: Smooth) -> dict[str, Any]:
        return {"type": "ineq", "fun": lambda y: limit(y)[0], "jac": lambda y: limit(y)[1]}

    options = {"constraints": list(map(constraint, limits)), "options": {"ftol": 1e-10, "maxiter": 300}}
    found = [optimize.minimize(objective, start, jac=True, method="SLSQP", **options).x for start in starts]
    inside = [y for y in (*found, *starts) if all(limit(y)[0] > -SLACK for limit in limits)]
    return min(inside, key=lambda y: objective(y)[0], default=None)


def _traces(noise: Floats) -> Floats:
    """(moments, 1, 1): a size for each moment, in its own units. A weight's units change all alike."""
    variances = np.maximum(np.einsum("iaa->ia", noise), 1e-300)
    return np.asarray(np.exp(np.log(variances).mean(axis=1))[:, None, None])


def _solve(covariance: Floats, right: Floats) -> Floats:
    ridge = np.diag(RIDGE * np.diag(covariance) + 1e-300)
    return np.asarray(np.linalg.solve(covariance + ridge, right), dtype=float)
