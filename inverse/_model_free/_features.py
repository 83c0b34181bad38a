"""Combinations of features whose return no play can change."""

from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import splu

from ...envs.checks import Floats, Ints
from ._episodes import Episodes

#: A feature is redundant if the others leave less than this share of its size. Single precision leaves 1e-7.
ROUNDING = 1e-6


class Reduction(NamedTuple):
    """The features that are fitted.

    Attributes:
        kept: Their indices.
        matrix: (kept, d). Any weights give the same play as `matrix @ weights` on the kept features alone.
        units: (d,), each feature's size.
    """

    kept: Ints
    matrix: Floats
    units: Floats

    @property
    def null(self) -> Floats:
        """Orthonormal rows: the directions of the weights that change no play."""
        dropped = np.delete(np.arange(len(self.units)), self.kept)
        return np.asarray(np.linalg.qr((np.eye(len(self.units)) - self._padded)[:, dropped])[0].T)

    def reveals(self, row: Floats) -> bool:
        """Whether `row @ weights` depends on the weights only through `matrix`."""
        rest = (row - row @ self._padded) / self.units
        return bool(np.linalg.norm(rest) <= 10 * ROUNDING * np.linalg.norm(row / self.units))

    def expanded(self, kept: Floats) -> Floats:
        """The weights of least norm, or columns of them, that act as these weights of the kept features."""
        whole = np.eye(len(self.units))[:, self.kept] @ kept
        return np.asarray(whole - self.null.T @ (self.null @ whole))

    @property
    def _padded(self) -> Floats:
        return np.asarray(np.eye(len(self.units))[:, self.kept] @ self.matrix)


def reduction(features: Floats, episodes: Episodes) -> Reduction:
    """Drop from `features`, (rows, seats, d), each one whose return the step and the others determine.

    That finds copies, a constant where episodes have one length, and outcomes of which one always happens.
    """
    units = np.sqrt(np.mean(features**2, axis=(0, 1)))
    units = np.where(units > 0, units, 1.0)
    scaled = features.reshape(len(features), -1) / np.tile(units, features.shape[1])
    rest = _unexplained_by_step(scaled, episodes).reshape(-1, len(units))
    triangle, order = linalg.qr(np.linalg.qr(rest, mode="r") / np.sqrt(len(rest)), mode="r", pivoting=True)
    kept = np.sort(order[: np.sum(np.abs(np.diag(triangle)) > ROUNDING)])
    if not len(kept):
        raise ValueError(
            "no weight is identified: the return of every feature is the same whatever the players do. "
            "Give features that the actions can change"
        )
    shares = np.linalg.lstsq(rest[:, kept], rest)[0]
    shares = np.where(np.abs(shares) > ROUNDING, shares, 0.0)
    shares[:, kept] = np.eye(len(kept))
    return Reduction(kept, shares * units / units[kept, None], units)


def _unexplained_by_step(features: Floats, episodes: Episodes) -> Floats:
    """The residuals of feature = f(step) - discount * f(next step), for any f that is 0 past an end."""
    steps = np.unique(episodes.step, return_inverse=True)[1]
    (after, going_on), at_step = episodes.ahead(1), sparse.eye_array(steps.max() + 1, format="csr")
    design = at_step[steps] - sparse.diags_array(going_on) @ at_step[steps[after]]
    normal = design.T @ design
    factors = splu((normal + sparse.diags_array(1e-13 * (1 + normal.diagonal()))).tocsc())
    for _ in range(2):  # the second pass removes what the ridge left
        features = features - design @ factors.solve(design.T @ features)
    return features
