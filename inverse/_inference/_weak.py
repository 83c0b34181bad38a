"""Thresholds where much of the information is only noise in what else was estimated."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice

import numpy as np
from scipy.special import chdtrc, chdtri

from ...envs.checks import Floats
from .._likelihood._curvature import Curvature, has_curvature
from .._likelihood._joint import STEP, Point

#: The error allowed in the noise's share of the information. It moves an interval's width by half as much.
PRECISION = 1e-3
FEWEST_MOVES, MOST_WORK = 8, 3e6  # moves of the nuisances, and the most Jacobian entries in all of them


@dataclass(frozen=True, eq=False)
class Noise:
    """How moves of the nuisances by their sampling noise change the weighted Jacobian along some axes.

    Attributes:
        changes: (moves, entries, axes).
        basis: How many moves there are in all. With every one, nothing is left to chance.
    """

    changes: Floats
    basis: int

    @classmethod
    def of(cls, best: Point, axes: Floats) -> "Noise":
        likelihood, basis = best.likelihood, int(np.sum(~best.likelihood.dormant))
        change = (_given_actions if has_curvature(likelihood) else _ignoring_actions)(best, axes)
        changes, shares = [], []
        for move in islice(likelihood.noise_basis(), max(FEWEST_MOVES, int(MOST_WORK // likelihood.work))):
            changes.append(change(move))
            shares.append(np.sum(changes[-1] ** 2, axis=0))
            if len(shares) % FEWEST_MOVES == 0:
                error = np.std(shares, axis=0, ddof=1).max() * np.sqrt(1 / len(shares) - 1 / basis)
                if error < PRECISION:
                    break
        return cls(np.array(changes), basis)

    def threshold(self, along: Floats, level: float, df: int, spare: float) -> float:
        """The threshold for the functions whose directions are the orthonormal columns of `along`.

        This is the case of many weak instruments. If a share r of the information along an axis comes from
        K noisy equations, the conditional likelihood ratio test (Moreira 2003) puts the threshold c where
        P(chi2_1 + r c chi2_K / K > c) = 1 - level. It never exceeds the threshold for all K equations, and
        K never exceeds the `spare` ones that the fit leaves; a share far above 1 puts them all in play.
        """
        changes = self.changes @ along
        flat = changes.reshape(-1, along.shape[1])
        shares, axes = np.linalg.eigh(flat.T @ flat / len(changes))
        one, factors, most = chdtri(1, 1 - level), [], 1.0
        for share, axis in zip(shares.clip(1e-12), axes.T, strict=True):
            equations = float(np.clip(self._equations(changes @ axis) * max(share, 1.0), 1, spare + 1))
            spread = share * chdtri(equations, (np.arange(40) + 0.5) / 40) / equations
            candidates = one * np.geomspace(1, 1 + equations, 60) ** np.linspace(0, 1, 60)
            misses = chdtrc(1, np.maximum(np.outer(candidates, 1 - spread), 0)).mean(axis=1)
            factors.append(np.interp(level - 1, -misses, candidates) / one)
            most = max(most, equations)
        return float(min(chdtri(df, 1 - level) * np.mean(factors), chdtri(df + min(most, spare), 1 - level)))

    def _equations(self, changes: Floats) -> float:
        """The effective number of noisy equations: tr(A)^2 / tr(A^2), for the noise's quadratic form A."""
        gram, moves = changes @ changes.T, len(changes)
        own = np.diag(gram) @ np.diag(gram)
        across = (np.sum(gram**2) - own) * (self.basis - 1) / max(moves - 1, 1)
        return float(np.trace(gram) ** 2 * self.basis / moves / max(own + across, 1e-300))


def _with_nuisances_moved(best: Point, move: Floats) -> Point:
    return best.stepped(np.append(0 * best.theta, move))[1]


def _ignoring_actions(best: Point, axes: Floats) -> Callable[[Floats], Floats]:
    """The change along `axes` for a move of x. Leaving out what the actions say of x errs wide."""
    expected = np.concatenate(best.expected)
    visited = expected > 0

    def weighted(point: Point) -> Floats:
        return np.asarray(np.sqrt(expected[visited, None]) * (np.vstack(point.jacobians())[visited] @ axes))

    base = weighted(best)
    return lambda move: (weighted(_with_nuisances_moved(best, move)) - base) / STEP


def _given_actions(best: Point, axes: Floats) -> Callable[[Floats], Floats]:
    """The same, with x at its best along each axis, and with only the noise that the actions leave in it."""
    curvature, expected = Curvature.of(best), best.expected
    following = curvature.absorbing(curvature.in_theta @ axes)

    def along(at: Curvature) -> Floats:
        return np.asarray(at.in_theta @ axes + at.times(following))

    def change(move: Floats) -> Floats:
        moved = Curvature.of(
            _with_nuisances_moved(best, curvature.given_actions(move[:, None])[:, 0]), expected
        )
        return curvature.whitened(along(moved) - along(curvature)) / STEP

    return change
