"""Tests that a player's actions have the same mean payoff, within each stratum."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import fdtrc

from ...envs.checks import Floats
from .._inputs._outcomes import two_values
from .._statistics._clusters import score_test
from .._statistics._tests import NOT_TESTABLE, Test, pearson_moments, tail
from ._choices import Choices

ROUNDING = 1e-18  # the share of the payoffs' whole sum of squares that is no variation


@dataclass(frozen=True, eq=False)
class Payoffs:
    """The plays, mean payoff and sum of squares about that mean, for each stratum and action.

    `values` are the payoff's, if it has only two.
    """

    choices: Choices
    counts: Floats
    means: Floats
    squares: Floats
    values: tuple[float, float] | None

    @classmethod
    def of(cls, choices: Choices, payoffs: Floats, within: Floats | None) -> "Payoffs":
        """`payoffs` and `within` are the mean, or NaN, and the variance in each row of the data."""
        known, values = 1.0 * ~np.isnan(payoffs[choices.rows]), np.nan_to_num(payoffs[choices.rows])
        counts = choices.totals(known)
        means = choices.totals(values) / np.maximum(counts, 1e-300)
        squares = known * (values - means[choices.strata, choices.actions]) ** 2
        within, seen = 0 * values if within is None else within[choices.rows], known > 0
        is_told = seen.sum() > 2 or (seen.any() and not within.any())  # any two rows' moments fit two values
        pair = two_values(values[seen], within[seen]) if is_told else None
        return cls(choices, counts, means, choices.totals(squares + within), pair)

    @cached_property
    def _sizes(self) -> Floats:
        return np.asarray(np.maximum(self.counts.sum(axis=1, keepdims=True), 1e-300))

    @cached_property
    def _gaps(self) -> Floats:
        """Each action's mean less its stratum's."""
        return np.asarray(self.means - (self.counts * self.means).sum(axis=1, keepdims=True) / self._sizes)

    @cached_property
    def _squares_if_equal(self) -> Floats:
        """Each action's sum of squares about its stratum's mean."""
        squares = self.squares + self.counts * self._gaps**2
        return np.where(squares > ROUNDING * self.counts * self.means**2, squares, 0.0)

    @cached_property
    def _information(self) -> Floats:
        """Of a regression of payoffs on actions, with an intercept for each stratum."""
        return np.asarray(np.diag(self.counts.sum(axis=0)) - self.counts.T @ (self.counts / self._sizes))

    @property
    def adjusted(self) -> Floats:
        """Each action's mean payoff, had all strata chosen it equally often; NaN where none compares it."""
        totals = self.counts.sum(axis=0)
        effects = np.linalg.lstsq(self._information, (self.counts * self._gaps).sum(axis=0), 1e-10)[0]
        adjusted = effects + (np.sum(self.counts * self.means) - totals @ effects) / totals.sum()
        return np.where(np.diag(self._information) > 1e-9, adjusted, np.nan)

    def shared_test(self) -> Test:
        """Against the same differences in all strata. With two payoffs it is Cochran, Mantel and Haenszel's.

        With more, each action has its own variance, since a mix equalises means and not risks.
        """
        squares, shares = self._squares_if_equal, self.counts / self._sizes
        squares = squares if self.values is None else shares * squares.sum(axis=1, keepdims=True)
        squares = squares * self._sizes / np.maximum(self._sizes - 1, 1)
        across, whole = squares.T @ shares, squares.sum(axis=1, keepdims=True)
        variance = np.diag(squares.sum(axis=0)) - across - across.T + shares.T @ (whole * shares)
        strengths, directions = np.linalg.eigh(variance)
        kept = strengths > 1e-10 * squares.sum()
        score = (self.counts * self._gaps).sum(axis=0) @ directions[:, kept]
        return score_test(score, np.diag(strengths[kept]), None, None)

    def tests(self) -> tuple[Test, list[Test]]:
        """Against any differences within strata: for all players together, and for each."""
        terms, test = (
            (self._welch(False), _f_test) if self.values is None else (self._pearson(), _pearson_test)
        )
        each = [test(*own) for own in self.choices.by_player(terms).tolist()]
        terms = self._welch(True) if self.values is None and len(each) > 1 else terms
        return test(*terms.sum(axis=0).tolist()), each

    def _pearson(self) -> Floats:
        """Each stratum's X2, with its exact mean and variance when payoffs are shuffled: (strata, 3)."""
        assert self.values is not None
        (low, high), whole, sizes = self.values, self._squares_if_equal.sum(axis=1), self._sizes[:, 0]
        kept = (sizes >= 4) & (whole > 0) & (np.count_nonzero(self.counts, axis=1) > 1)
        counts, sizes, terms = self.counts[kept], sizes[kept], np.zeros((len(kept), 3))
        wins = (counts * (self.means[kept] - low)).sum(axis=1) / (high - low)
        margins = counts, np.column_stack([wins, sizes - wins])
        terms[kept, 0] = sizes * (counts * self._gaps[kept] ** 2).sum(axis=1) / whole[kept]
        terms[kept, 1], terms[kept, 2] = pearson_moments(
            sizes,
            [np.count_nonzero(each, axis=1) for each in margins],
            [((each > 0) / np.maximum(each, 1)).sum(axis=1) for each in margins],
        )
        return terms

    def _welch(self, unbiased: bool) -> Floats:
        """Each stratum's sum of squares between actions, what noise makes it, and half of each's variance.

        Each action has its own variance, so only those that were chosen twice are compared. The square of an
        estimated variance is too large. That suits one player, but a sum over many needs it `unbiased`.
        """
        counts = self.counts * (self.counts >= 2)
        shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
        gaps = self._gaps - (shares * self._gaps).sum(axis=1, keepdims=True)
        freedom = np.maximum(counts - 1, 1)
        variances = (counts > 0) * (self._squares_if_equal > 0) * self.squares / freedom
        own, weighted = (1 - shares) * variances, shares * variances
        squared = own**2 * freedom / (freedom + 2 * unbiased)
        across = weighted.sum(axis=1, keepdims=True) * weighted - weighted**2
        terms = counts * gaps**2, own, squared + across, squared / freedom
        return np.column_stack([each.sum(axis=1) for each in terms])


def _pearson_test(statistic: float, mean: float, variance: float) -> Test:
    return Test(statistic, mean, tail(statistic, mean, variance), "X2") if variance > 1e-9 else NOT_TESTABLE


def _f_test(between: float, expected: float, variance: float, noise: float) -> Test:
    """Brown and Forsythe's F, with Satterthwaite's degrees of freedom for both of its sums."""
    if not expected > 1e-12 * between or not noise > 0:
        return NOT_TESTABLE
    df = expected**2 / variance
    return Test(
        between / expected, round(df, 9), float(fdtrc(df, expected**2 / noise, between / expected)), "F"
    )
