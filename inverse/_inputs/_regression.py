"""Payoffs that are a regression of the plays' outcomes on their actions and contexts."""

from functools import cached_property

import numpy as np
from scipy.special import expit, log_expit

from ...envs.checks import Floats
from ...envs.formulas.outcomes import outcome_columns, outcome_design
from ...envs.game import Game
from ...envs.markov import MarkovGame
from ...envs.rollouts import Rollouts
from .._statistics._logit import fit_logit
from ._nuisance import GUESS_WEIGHT
from ._outcomes import (
    BORROWED,
    MeanOutcomes,
    Outcomes,
    are_too_few,
    explaining_means,
    mean_outcomes,
    two_values,
)
from ._refusals import refuse
from ._smoothed_play import smoothed_play

MOST_COEFFICIENTS = 1000
ALIASED = 1e-11  # the relative singular value below which a combination of the design's columns is nothing
#: The plays' worth, for each coefficient, of the overall mean in a linear regression. It only makes the
#: coefficients that no play bears on finite. A logit takes `GUESS_WEIGHT`, against separation.
LINEAR_GUESS = 1e-3


class RegressedOutcomes(MeanOutcomes):
    """Mean outcomes `low + range * link(index + basis @ x)` in the cells that can be played.

    With two values the link is the logistic function, and the likelihood binomial. Otherwise the coefficients
    are normal about those of least squares, with a covariance that lets the noise vary from play to play.
    """

    def __init__(self, outcomes: Outcomes) -> None:
        found, game = outcomes, outcomes.game
        self.outcomes, self.live = found, np.flatnonzero(game.live)
        self.plays = found.counts.reshape(game.shape).sum(axis=(1, 2))
        matrix, self.design = outcome_design(game, self.plays)
        if not 0 < matrix.shape[1] <= MOST_COEFFICIENTS:
            raise ValueError(
                f"the regression {self.design.text!r} has {matrix.shape[1]:,} coefficients; it needs "
                f"from 1 to {MOST_COEFFICIENTS:,}. Change --outcome-formula (outcome_formula= in Python)"
            )
        spread = np.repeat(self.plays, game.live.sum(axis=(1, 2)))
        spread /= spread.sum()
        norms, strengths, directions = _principal_axes(np.sqrt(spread)[:, None] * matrix)
        mixing = directions.T / strengths / norms[:, None]
        basis, self.counts = matrix @ mixing, found.counts[self.live]
        self.start, seen = np.zeros(basis.shape[1]), self.counts > 0
        if are_too_few(self.counts.sum(), self.free_shares) or seen.sum() < 3:
            refuse(
                f"{self.counts.sum():,.0f} outcomes are too few for a regression of {len(self.start):,} "
                "coefficients: the estimated payoffs could fit any choices. Use fewer contexts or "
                "covariates, or more plays"
            )

        means, squares = found.means[self.live], found.squares[self.live]
        self.values = two_values(means[seen], squares[seen] / self.counts[seen])
        low, high = self.values or (0.0, 1.0)
        self.low, self.range = low, high - low
        self.means, self.squares = seen * (means - self.low) / self.range, squares / self.range**2
        guesses = (LINEAR_GUESS if self.values is None else GUESS_WEIGHT) * len(self.start) * spread
        self.totals = self.counts + guesses
        self.sums = self.counts * self.means + guesses * np.average(self.means, weights=self.counts)

        estimate, information, variance = (self._linear if self.values is None else self._logit)(basis)
        root = np.linalg.cholesky(variance)
        whitening = np.linalg.solve(information, root)
        self.index, self.basis = basis @ estimate, basis @ whitening
        self.estimate, self.whitening = mixing @ estimate, mixing @ whitening
        self._influence = np.linalg.solve(whitening, np.linalg.inv(root).T)
        self._best = 0.0 if self.values is None else self._binomial(self.index)
        #: Whether the plays determine each coefficient.
        self.is_known = np.sum(_principal_axes(matrix[seen])[2] ** 2, axis=0) > 1 - 1e-6

    def _logit(self, basis: Floats) -> tuple[Floats, Floats, Floats]:
        """The estimate, the information, and the variance of the score."""
        counts = np.column_stack([self.sums, self.totals - self.sums]).clip(0)
        fitted = fit_logit(np.stack([basis, 0 * basis], axis=1), counts, np.ones(counts.shape, bool), 0.0)
        chances = expit(basis @ fitted.coefficients)
        self.noise = (self.counts * chances * (1 - chances) + self._misses(chances)) / 2
        return fitted.coefficients, fitted.information, fitted.information

    def _linear(self, basis: Floats) -> tuple[Floats, Floats, Floats]:
        """The same. A play's variance is its squared residual, shrunk to the pooled one by its leverage."""
        information = basis.T * self.totals @ basis
        estimate = np.linalg.solve(information, self.sums @ basis)
        leverage = np.einsum("ck,kc->c", basis, np.linalg.solve(information, basis.T))
        misses = self._misses(basis @ estimate)
        mean = float(np.average(self.means, weights=self.counts))
        if not misses.sum() > 1e-9 * self._misses(mean).sum() + 1e-24 * self.counts.sum() * mean**2:
            raise ValueError(
                "the outcome never varies about its regression, so its variance cannot be estimated; give "
                "one row a play, or put exact payoffs in a game table"
            )
        pooled = misses.sum() / max(float(self.counts @ (1 - leverage)), 1.0)
        self.noise = (misses + BORROWED * leverage * self.counts * pooled) / (1 + (BORROWED - 1) * leverage)
        return estimate, information, basis.T * (self.noise + (self.totals - self.counts) * pooled) @ basis

    def _misses(self, fitted: Floats | float) -> Floats:
        """Each cell's sum of squares about `fitted`."""
        return np.asarray(self.squares + self.counts * (self.means - fitted) ** 2)

    def _binomial(self, index: Floats) -> float:
        return float(self.totals @ log_expit(-index) + self.sums @ index)

    def link(self, index: Floats) -> tuple[Floats, Floats]:
        """The means at `index`, less `low` and over `range`, and their derivatives."""
        if self.values is None:
            return index, np.ones(len(index))
        chances = expit(index)
        return chances, chances * (1 - chances)

    def _in_all_cells(self, values: Floats) -> Floats:
        whole = np.zeros((self.outcomes.game.live.size, *values.shape[1:]))
        whole[self.live] = values
        return whole

    @property
    def given(self) -> Floats:
        return np.ravel(np.asarray(self.outcomes.game.known_reward))

    @property
    def free_shares(self) -> float:
        _, m, n = self.outcomes.game.shape
        return len(self.start) * (m + n - 2) / (m * n)

    @property
    def thin_cells(self) -> int:
        return 0

    def evaluate(self, x: Floats) -> tuple[Floats, float]:
        index, means = self.index + self.basis @ x, self.given.copy()
        means[self.live] = self.low + self.range * self.link(index)[0]
        return means, -float(x @ x) / 2 if self.values is None else self._binomial(index) - self._best

    def gradient(self, x: Floats, slope: Floats) -> Floats:
        fitted, rates = self.link(self.index + self.basis @ x)
        own = -x if self.values is None else (self.sums - self.totals * fitted) @ self.basis
        return np.asarray(own + (self.range * rates * slope[self.live]) @ self.basis)

    def scores(self, moves: Floats) -> Floats:
        slopes = self._in_all_cells(self.basis @ (self._influence @ moves))
        return np.asarray(self.residuals[:, None] * slopes[self.outcomes.cells])

    @cached_property
    def residuals(self) -> Floats:
        """Each row's, in units of `range`."""
        found, fitted = self.outcomes, self.evaluate(self.start)[0]
        return np.asarray((found.cells >= 0) * (found.values - fitted[found.cells]) / self.range)

    def _jacobian(self, x: Floats) -> Floats:
        """The derivatives of the means: (cells, coordinates)."""
        return self._in_all_cells(
            self.range * self.link(self.index + self.basis @ x)[1][:, None] * self.basis
        )

    def chained(self, slopes: Floats, x: Floats) -> Floats:
        """One block, since each coordinate moves every state."""
        return np.asarray(slopes @ self._jacobian(x).reshape(len(slopes), -1, len(x))).reshape(1, -1, len(x))

    @cached_property
    def _table(self) -> tuple[Floats, Floats, Floats]:
        """The chance of each cell, its `log_shares`, and the regression's means: (S, m, n) each."""
        game = self.outcomes.game
        rows, columns = smoothed_play(game, self.outcomes.counts.reshape(game.shape))
        rows, columns = rows[:, :, None], columns[:, None]
        chances, logs = np.exp(rows + columns) * game.live, rows - columns
        logs = logs - (chances * logs).sum(axis=(1, 2), keepdims=True)
        return chances, logs, self.evaluate(self.start)[0].reshape(game.shape)

    def following(self) -> tuple[Floats, float]:
        found, (chances, logs, means) = self.outcomes, self._table
        cells, usual = found.cells, np.repeat((chances * means).sum(axis=(1, 2)), logs[0].size)
        gaps, logs = found.values - usual[cells], (cells >= 0) * logs.ravel()[cells]
        return logs * gaps, float(found.weights @ (logs**2 * (gaps**2 + found.within)))

    def slope_sums(self) -> Floats:
        (terms, variance), found = self.following(), self.outcomes
        return np.array([found.counts @ self._table[1].ravel() ** 2, found.weights @ terms, variance])

    def explaining(self, eta: float, kept: float) -> Floats:
        """By least squares, in the regression's linear approximation."""
        chances, logs, means = self._table
        weights, jacobian = (self.plays[:, None, None] * chances).ravel(), self._jacobian(self.start)
        gaps = explaining_means(means, np.maximum(chances, 1e-300), logs / eta, kept) - means
        curvature = jacobian.T * weights @ jacobian
        ridge = 1e-6 * np.trace(curvature) / len(curvature) * np.eye(len(curvature))
        return np.asarray(np.linalg.solve(curvature + ridge, (weights * gaps.ravel()) @ jacobian))

    def coefficients(self, x: Floats) -> Floats:
        """Those of the design's columns."""
        return np.asarray(self.estimate + self.whitening @ x)

    def means_in(self, game: MarkovGame, x: Floats) -> Floats:
        """The means in a game with other contexts."""
        means = np.zeros(game.cells)
        matrix = self.design.matrix(outcome_columns(game, self.design.text), int(game.live.sum()))
        index = matrix @ self.coefficients(x)
        means[game.live] = self.low + self.range * self.link(index)[0]
        return means


def _principal_axes(matrix: Floats) -> tuple[Floats, Floats, Floats]:
    """The columns' norms; and the singular values and directions of `matrix` with columns of norm 1."""
    norms = np.maximum(np.linalg.norm(matrix, axis=0), 1e-100)
    _, strengths, directions = np.linalg.svd(np.linalg.qr(matrix / norms, mode="r"), full_matrices=False)
    kept = strengths > ALIASED * strengths[0]
    return norms, strengths[kept], directions[kept]


def outcome_model(game: Game, data: Rollouts) -> MeanOutcomes:
    """The game's known reward as a nuisance: the regression that it names, or else each cell's mean."""
    return (
        mean_outcomes(game, data)
        if game.outcome_formula is None
        else RegressedOutcomes(Outcomes.of(game, data))
    )
