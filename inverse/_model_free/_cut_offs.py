"""The value of the states at which episodes were cut off, and what its error does to the moments."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from ...envs.checks import Floats, Ints
from ._episodes import FOLDS, Episodes

#: The value is refitted with at most one regressor for so many rows, as more would bias it toward a constant.
ROWS_A_REGRESSOR, MOST_REGRESSORS = 100, 256
COMPONENT_ROWS = 20_000  # from which the principal components are found
#: Components of the hidden layer with less than this share of the largest variance are rounding.
FAINT = 1e-8


class CutOffs:
    """The baseline, moved to its fixed point by least-squares temporal differences (LSTD) on other folds.

    A cut-off state's value enters the moments to first order. Adding each row's temporal difference, times
    its `influence`, cancels that error, and brings the noise of valuing the state into their covariance.

    Attributes:
        values: (rows, terms), the refitted baseline.
        differences: (rows, terms), its temporal differences.
    """

    def __init__(
        self, episodes: Episodes, terms: Floats, baseline: Floats, hidden: NDArray[np.float32]
    ) -> None:
        (after, going_on), basis = episodes.ahead(1), _components(hidden, int(episodes.played.sum()))
        self._episodes, self._basis = episodes, basis
        self._folds = [np.flatnonzero(episodes.fold == fold) for fold in range(FOLDS)]
        # In a row that is not played, the row ahead is itself, so both differences are 0.
        self._inverses = np.linalg.pinv(
            self._on_other_folds(lambda rows: basis[rows] - going_on[rows, None] * basis[after[rows]])
        )

        def differences(values: Floats) -> Floats:
            return np.asarray(terms + going_on[:, None] * values[after] - values)

        errors = differences(baseline)
        self.values = baseline + self._fitted(self._inverses @ self._on_other_folds(errors.__getitem__))
        self.differences = differences(self.values)

    def influence(self, instruments: Floats) -> Floats:
        """(rows, instruments): how each row's temporal difference moves each moment."""
        last, factor = self._episodes.ahead()
        at_cuts = np.zeros_like(instruments)
        np.add.at(at_cuts, last, factor[:, None] * instruments)
        return self._fitted(self._inverses.mT @ self._on_other_folds(at_cuts.__getitem__))

    def _on_other_folds(self, table: Callable[[Ints], Floats]) -> Floats:
        """For each fold, the sum over the other folds' rows of the outer product of the basis and `table`."""
        own = np.stack([self._basis[rows].T @ table(rows) for rows in self._folds])
        return np.asarray(own.sum(axis=0) - own)

    def _fitted(self, coefficients: Floats) -> Floats:
        """Each row's basis, times the coefficients of its fold."""
        found = np.empty((len(self._basis), coefficients.shape[2]))
        for rows, own in zip(self._folds, coefficients, strict=True):
            found[rows] = self._basis[rows] @ own
        return found


def _components(hidden: NDArray[np.float32], rows: int) -> NDArray[np.float32]:
    """A constant, and the main principal components of `hidden`."""
    sample = hidden[np.random.default_rng(0).permutation(len(hidden))[:COMPONENT_ROWS]].astype(float)
    variances, axes = np.linalg.eigh(np.cov(sample.T))
    most = min(rows // ROWS_A_REGRESSOR, MOST_REGRESSORS)
    kept = np.flatnonzero(variances > FAINT * variances[-1] + 1e-12)[::-1][:most]
    loadings = axes[:, kept] / np.sqrt(variances[kept])
    basis = np.ones((len(hidden), len(kept) + 1), np.float32)
    for start in range(0, len(hidden), COMPONENT_ROWS):
        part = slice(start, start + COMPONENT_ROWS)
        basis[part, 1:] = (hidden[part] - sample.mean(axis=0)) @ loadings
    return basis
