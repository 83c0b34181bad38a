"""Runs tests: how often a player changes action within a stratum, against shuffles of the same actions."""

from dataclasses import dataclass
from fractions import Fraction
from math import comb, perm

import numpy as np

from ...envs.checks import Floats
from .._statistics._tests import NOT_TESTABLE, Test, normal_test, tail
from ._choices import Choices


@dataclass(frozen=True, eq=False)
class Runs:
    """Each player's number of runs, and its exact mean, variance and fourth cumulant under independence."""

    observed: Floats
    expected: Floats
    variance: Floats
    cumulant: Floats

    @classmethod
    def of(cls, choices: Choices) -> "Runs":
        order = np.argsort(choices.strata, kind="stable")
        strata, actions = choices.strata[order], choices.actions[order]
        begins = np.append(True, (np.diff(strata) != 0) | (np.diff(actions) != 0))
        distinct, kinds = np.unique(np.sort(choices.totals().astype(int)), axis=0, return_inverse=True)
        moments = np.array([_cumulants(counts) for counts in distinct.tolist()])[kinds.ravel()]
        return cls(*choices.by_player(np.column_stack([np.bincount(strata, begins), moments])).T)

    def tests(self) -> list[Test]:
        """Each player's z, which is below 0 for one who repeats too often."""
        return list(map(normal_test, (self.observed - self.expected).tolist(), self.variance.tolist()))

    def shared_test(self) -> Test:
        """Against too few runs, or too many, among all players."""
        return normal_test(float(np.sum(self.observed - self.expected)), float(self.variance.sum()))

    def test(self) -> Test:
        """Against too few for some players and too many for others: the sum of their squared z."""
        kept = self.variance > 0
        statistic = float(np.sum((self.observed - self.expected)[kept] ** 2 / self.variance[kept]))
        df, variance = int(kept.sum()), float(np.sum(2 + self.cumulant[kept] / self.variance[kept] ** 2))
        return Test(statistic, df, tail(statistic, df, variance), "X2") if variance > 1e-9 else NOT_TESTABLE


def _cumulants(counts: list[int]) -> tuple[float, float, float]:
    """The mean, variance and fourth cumulant of the number of runs, over all orders of these actions.

    The runs are the plays less the repeats R. The mean of C(R, j) counts the ways to glue j neighbours
    together: i of them among an action's c plays, in C(c - 1, i) places, with c! / (c - i)! choices of plays.
    """
    total, ways = sum(counts), [1, 0, 0, 0, 0]
    for count in filter(None, counts):
        own = [comb(count - 1, i) * perm(count, i) for i in range(5)]
        ways = [sum(ways[j - i] * own[i] for i in range(j + 1)) for j in range(5)]
    mean, two, three, four = (Fraction(ways[j], perm(total, j) or 1) for j in range(1, 5))
    second, third = mean + 2 * two, mean + 6 * two + 6 * three
    fourth, variance = mean + 14 * two + 36 * three + 24 * four, second - mean**2
    central = fourth - 4 * third * mean + 6 * second * mean**2 - 3 * mean**4
    return float(total - mean), float(variance), float(central - 3 * variance**2)
