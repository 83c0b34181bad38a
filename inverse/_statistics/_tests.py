"""Tests on tables of counts that stay valid when cells are sparse."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import chdtrc, ndtr

from ...agents.jit import helper, kernel, readonly
from ...envs.checks import Floats, Ints

SPARSE = 5.0  # the expected count below which the chi-squared approximation is not trusted
FEW_DRAWS = 12  # up to which the variance of G is summed exactly
MOST_INTERCEPTS = 40  # actions whose bonuses are tested; the commonest are kept
REJECT = 0.01  # the level of each check of the model; together they reject about 1 true model in 25


@dataclass(frozen=True)
class Test:
    """A test's statistic (G; X2 for Pearson's or a score test's; F; or z), degrees of freedom and p-value.

    With sparse cells `df` is the statistic's mean under the hypothesis, which need not be whole. `p_value`
    is NaN where the plays cannot make the test. `clusters` is their number, if `p_value` allows for them.
    """

    __test__ = False  # not for pytest to collect

    statistic: float
    df: float
    p_value: float
    symbol: str = "G"
    clusters: int | None = None

    @property
    def testable(self) -> bool:
        return not math.isnan(self.p_value)

    def __str__(self) -> str:
        if not self.testable:
            return "not testable from these plays"
        chance = "p < 0.0001" if self.p_value < 1e-4 else f"p = {self.p_value:.2g}"
        figure = f"{self.statistic:,.{2 if self.statistic < 100 else 1}f}"
        degrees = f" on {round(self.df, 1):,.10g} degree{'s' * (self.df != 1)} of freedom" * (
            self.symbol != "z"
        )
        adjusted = f" after allowing for {self.clusters:,} clusters" if self.clusters else ""
        return f"{self.symbol} = {figure}{degrees}, {chance}{adjusted}"


NOT_TESTABLE = Test(0.0, 0, math.nan)


def tail(statistic: float, mean: float, variance: float) -> float:
    """The p-value from the scaled chi-squared distribution with this mean and variance."""
    if mean <= 1e-9 or variance <= 1e-9:
        return 1.0
    return float(chdtrc(2 * mean**2 / variance, max(statistic, 0.0) * 2 * mean / variance))


def normal_test(score: float, variance: float) -> Test:
    """The two-sided test that `score` has mean 0."""
    if not variance > 0:
        return NOT_TESTABLE
    z = score / math.sqrt(variance)
    return Test(z, 0, float(2 * ndtr(-abs(z))), "z")


def strongest(tests: Sequence[Test]) -> Test:
    """The test with the least p-value, which gets Bonferroni's correction for all that could be made."""
    made = [test for test in tests if test.testable]
    least = min(made, key=lambda test: test.p_value, default=NOT_TESTABLE)
    return replace(least, p_value=min(1.0, least.p_value * len(made))) if made else least


def tally(keys: Ints, weights: Floats | None) -> tuple[Ints, Floats]:
    """The distinct keys that have weight, in order, and their total weights."""
    if len(keys) and keys.max() < 8 * len(keys) + 100_000:
        totals, distinct = np.bincount(keys, weights), None
    else:
        distinct, codes = np.unique(keys, return_inverse=True)
        totals = np.bincount(codes, weights)
    kept = totals.nonzero()[0]
    return kept if distinct is None else distinct[kept], totals[kept].astype(float)


def ranked(keys: NDArray[Any]) -> tuple[Ints, Ints]:
    """The distinct keys in order, and each key's place among them. Small whole keys need no sort."""
    if not (len(keys) and keys.dtype.kind == "i" and 0 <= keys.min() <= keys.max() < 8 * len(keys)):
        return np.unique(keys, return_inverse=True)
    is_present = np.bincount(keys) > 0
    return is_present.nonzero()[0], (is_present.cumsum() - 1)[keys]


def deviance_moments(totals: Floats, chances: Floats) -> tuple[float, float, float]:
    """The mean and variance of G over multinomials with these `totals` (k,) and `chances` (k, actions).

    Also returns the part of the variance that is from rows of a single draw. Well-filled rows are
    chi-squared. The others have an exact mean, and a variance within 15%, and exact for few draws.
    """
    return _moments(readonly(totals.astype(float)), readonly(chances))


@kernel
def _moments(totals: Floats, chances: Floats) -> tuple[float, float, float]:
    mean, single, repeated, work = 0.0, 0.0, 0.0, np.empty((5, FEW_DRAWS + 1))
    for row in range(len(totals)):
        total, possible, filled = totals[row], 0, True
        if not total > 0:
            continue
        for chance in chances[row]:
            possible += chance > 0
            filled &= chance <= 0 or total * chance >= SPARSE
        if filled:
            mean, repeated = mean + (possible - 1), repeated + 2 * (possible - 1)
        elif total < FEW_DRAWS + 0.5:
            first, variance = _few_draws(max(round(total), 1), chances[row], work)
            mean += first
            single += variance if total < 1.5 else 0.0
            repeated += 0.0 if total < 1.5 else variance
        else:
            for chance in chances[row]:
                mean += 2 * _cell_mean(np.rint(total), chance) if chance > 0 else 0.0
            repeated += _sparse_variance(total, chances[row])
    return mean, single + repeated, single


@helper
def _few_draws(size: int, chances: Floats, work: Floats) -> tuple[float, float]:
    """The exact mean and variance of G, by adding one action at a time.

    For each number of draws so far, the sums of p^x / x! times 1, G and G^2 over the ways to make them.
    """
    mass, first, second, weights, terms = work[0], work[1], work[2], work[3], work[4]
    for k in range(size + 1):
        mass[k], first[k], second[k] = k == 0, 0.0, 0.0
    weights[0] = 1.0
    for chance in chances:
        if not chance > 0:
            continue
        for x in range(1, size + 1):
            weights[x], terms[x] = weights[x - 1] * chance / x, 2 * x * math.log(x / (size * chance))
        for k in range(size, 0, -1):
            for x in range(1, k + 1):
                weight, term, rest = weights[x], terms[x], k - x
                second[k] += weight * (second[rest] + term * (2 * first[rest] + term * mass[rest]))
                first[k] += weight * (first[rest] + term * mass[rest])
                mass[k] += weight * mass[rest]
    mean = first[size] / mass[size]
    return mean, max(second[size] / mass[size] - mean * mean, 0.0)


@helper
def _sparse_variance(size: float, chances: Floats) -> float:
    """The variance of G for Poisson counts, less its linear and quadratic parts in their sum."""
    variance = linear = quadratic = 0.0
    for chance in chances:
        expected = size * chance
        if expected > 50:
            variance, quadratic = variance + 2 + 2 / (3 * expected), quadratic + 2 * expected
        elif expected > 0:
            mass, count, first = math.exp(-expected), 0.0, 0.0
            while mass > 1e-12 or count <= expected:
                gap = count - expected
                deviance = 2 * ((count * math.log(count / expected) if count else 0.0) - gap)
                first, variance = first + mass * deviance, variance + mass * deviance * deviance
                linear += mass * deviance * gap
                quadratic += mass * deviance * (gap * gap - count)
                mass, count = mass * expected / (count + 1), count + 1
            variance -= first * first
    return max(variance - linear * linear / size - quadratic * quadratic / (2 * size * size), 0.0)


@helper
def _cell_mean(size: float, chance: float) -> float:
    """The mean of x log(x / expected) for a binomial x: a sum over the rarer outcome, or its series."""
    rare, expected = min(chance, max(1 - chance, 0.0)), size * chance
    if size * rare > 50:
        return (1 - chance) / 2 + (1 - chance * chance) / (12 * expected)
    mass, total, count = math.exp(size * math.log1p(-rare)), 0.0, 0.0
    while count <= size and (mass > 1e-12 or count <= size * rare):
        x = count if chance <= 0.5 else size - count
        total += mass * x * math.log(x / expected) if x else 0.0
        mass, count = mass * (size - count) / (count + 1) * rare / (1 - rare), count + 1
    return total


def pearson_moments(
    total: Floats, sizes: Sequence[Ints], inverses: Sequence[Floats]
) -> tuple[Floats, Floats]:
    """The mean and variance of Pearson's statistic given the margins (Haldane 1940; Dawson 1954).

    Each table has a `total` of at least 4. For its rows and then its columns, `sizes` says how many have a
    count, and `inverses` is the sum of 1 / count over those.
    """
    terms = []
    for size, inverse in zip(sizes, inverses, strict=True):
        uneven = np.maximum(total * inverse - size**2, 0) / (total - 2)
        terms.append((np.maximum((size - 1) * (total - size) / (total - 1) - uneven, 0), uneven))
    variance = 2 * total / (total - 3) * terms[0][0] * terms[1][0]
    variance += total**2 / (total - 1) * terms[0][1] * terms[1][1]
    return (sizes[0] - 1) * (sizes[1] - 1) * total / (total - 1), variance


def independence(keys: Ints, counts: Floats, shape: tuple[int, int]) -> tuple[Test, float, float]:
    """Whether row and column are independent in each of many tables.

    `keys` are distinct flat indices in (tables, *shape). The p-value is from Pearson's statistic, with
    its exact mean and variance given the margins. Also returns Cramer's V,
    less its bias, and the count in the tables that are large enough to be tested.
    """
    table, cell = np.divmod(keys, shape[0] * shape[1])
    table = ranked(table)[1]
    total = np.bincount(table, counts).astype(float)
    if not (large := total >= 4).all():
        kept, total = large[table], total[large]
        table, cell, counts = ranked(table[kept])[1], cell[kept], counts[kept]
    expected, sizes, inverses = 1 / total[table], [], []
    for index, width in zip(np.divmod(cell, shape[1]), shape, strict=True):
        distinct, codes = ranked(table * width + index)
        margin, owner = np.bincount(codes, counts), distinct // width
        expected = expected * margin[codes]
        sizes.append(np.bincount(owner))
        inverses.append(np.bincount(owner, 1 / np.maximum(margin, 1)).astype(float))
    df, (means, variance) = (sizes[0] - 1) * (sizes[1] - 1), pearson_moments(total, sizes, inverses)
    mean = float(means.sum())
    ratios, tested = counts / expected, float(total.sum())
    pearson, statistic = float(counts @ ratios) - tested, max(2 * float(counts @ np.log(ratios)), 0.0)
    strength = math.sqrt(max(pearson - mean, 0) / max(float(total @ (np.minimum(*sizes) - 1)), 1))
    test = Test(statistic, float(df.sum()), tail(pearson, mean, float(variance.sum())))
    if not 0.5 < max(tail(statistic, test.df, 2 * test.df), 1e-4) / max(test.p_value, 1e-4) < 2:
        test = Test(pearson, mean, test.p_value, "X2")  # these cells are too sparse for G to be read
    return test, strength, tested
