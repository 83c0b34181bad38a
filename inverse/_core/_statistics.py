"""Tests on tables of counts that stay valid when cells are sparse."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc, xlogy

from ...agents._jit import helper, kernel, readonly
from ...envs._checks import Bools, Floats, Ints

SPARSE = 5.0  # the expected count below which the chi-squared approximation is not trusted
SIMULATED = 8_000  # about how many cells are simulated, each at least 8 times


@dataclass(frozen=True)
class Test:
    """A test's statistic (G, or X2 for Pearson's or a score test's), degrees of freedom and p-value.

    With sparse cells `df` is the statistic's mean under the hypothesis, which need not be whole.
    """

    __test__ = False  # not for pytest to collect

    statistic: float
    df: float
    p_value: float
    symbol: str = "G"

    def __str__(self) -> str:
        chance = "p < 0.0001" if self.p_value < 1e-4 else f"p = {self.p_value:.2g}"
        figure = f"{self.statistic:,.{2 if self.statistic < 100 else 1}f}"
        degrees = f"{round(self.df, 1):,.10g} degree{'s' * (self.df != 1)}"
        return f"{self.symbol} = {figure} on {degrees} of freedom, {chance}"


def tail(statistic: float, mean: float, variance: float) -> float:
    """The p-value from the scaled chi-squared distribution with this mean and variance."""
    if mean <= 1e-9 or variance <= 1e-9:
        return 1.0
    return float(chdtrc(2 * mean**2 / variance, max(statistic, 0.0) * 2 * mean / variance))


def tally(keys: Ints, weights: Floats | None) -> tuple[Ints, Floats]:
    """The distinct keys that have weight, in order, and their total weights."""
    if len(keys) and keys.max() < 8 * len(keys) + 100_000:
        totals, distinct = np.bincount(keys, weights), None
    else:
        distinct, codes = np.unique(keys, return_inverse=True)
        totals = np.bincount(codes, weights)
    kept = np.flatnonzero(totals)
    return kept if distinct is None else distinct[kept], totals[kept].astype(float)


def deviance_moments(totals: Floats, chances: Floats) -> tuple[float, float]:
    """The mean and variance of G over multinomials with these `totals` (k,) and `chances` (k, actions).

    Well-filled rows are chi-squared. The others have an exact mean; so has the variance of a single
    draw, and the rest of it is simulated, on a sample of the rows where they are many.
    """
    mean, variance, rest = _known_moments(readonly(totals.astype(float)), readonly(chances))
    if rest.any():
        rng, rows = np.random.default_rng(0), np.flatnonzero(rest)
        sample = rows[:: 1 + len(rows) * chances.shape[1] // SIMULATED]
        sizes = np.round(totals[sample]).astype(np.int64)
        shares = np.sort(chances[sample], axis=1)  # rounding is left to the last, and so the largest, share
        draws = rng.multinomial(sizes, shares, (int(np.clip(SIMULATED // shares.size, 8, 200)), len(sizes)))
        each = 2 * xlogy(draws, draws / np.maximum(sizes[:, None] * shares, 1e-300)).sum(axis=2)
        variance += float(each.var(axis=0, ddof=1).mean()) * len(rows)
    return mean, variance


@kernel
def _known_moments(totals: Floats, chances: Floats) -> tuple[float, float, Bools]:
    """The mean of G, the part of its variance that needs no simulation, and the rows that do."""
    mean, variance, rest = 0.0, 0.0, np.zeros(len(totals), np.bool_)
    for row in range(len(totals)):
        total, possible, filled, first, second = totals[row], 0, True, 0.0, 0.0
        if not total > 0:
            continue
        for chance in chances[row]:
            possible += chance > 0
            filled &= chance <= 0 or total * chance >= SPARSE
        if filled:
            mean, variance = mean + (possible - 1), variance + 2 * (possible - 1)
            continue
        for chance in chances[row]:
            if chance > 0 and total < 1.5:
                log = math.log(chance)
                first, second = first - chance * log, second + chance * log * log
            elif chance > 0:
                first += _cell_mean(np.rint(total), chance)
        mean, rest[row] = mean + 2 * first, total >= 1.5
        variance += 4 * (second - first * first) if total < 1.5 else 0.0
    return mean, variance, rest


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


def independence(keys: Ints, counts: Floats, shape: tuple[int, int]) -> tuple[Test, float, float]:
    """Whether row and column are independent in each of many tables.

    `keys` are distinct flat indices in (tables, *shape). The p-value is from Pearson's statistic, with
    its exact mean and variance given the margins (Haldane 1940; Dawson 1954). Also returns Cramer's V,
    less its bias, and the count in the tables that are large enough to be tested.
    """
    table, cell = np.divmod(keys, shape[0] * shape[1])
    table = np.unique(table, return_inverse=True)[1]
    large = np.bincount(table, counts)[table] >= 4
    table, cell, counts = np.unique(table[large], return_inverse=True)[1], cell[large], counts[large]
    total = np.bincount(table, counts)
    expected, sizes, terms = 1 / total[table], [], []
    for index, width in zip(np.divmod(cell, shape[1]), shape, strict=True):
        distinct, codes = np.unique(table * width + index, return_inverse=True)
        margin, owner = np.bincount(codes, counts), distinct // width
        expected = expected * margin[codes]
        size = np.bincount(owner)
        uneven = np.maximum(total * np.bincount(owner, 1 / np.maximum(margin, 1)) - size**2, 0) / (total - 2)
        sizes.append(size - 1)
        terms.append((np.maximum((size - 1) * (total - size) / (total - 1) - uneven, 0), uneven))
    df = sizes[0] * sizes[1]
    mean = float(df @ (total / (total - 1)))
    variance = (
        2 * total / (total - 3) * terms[0][0] * terms[1][0]
        + total**2 / (total - 1) * terms[0][1] * terms[1][1]
    )
    pearson = float(counts @ (counts / expected) - total.sum())
    statistic = max(2 * float(counts @ np.log(counts / expected)), 0.0)
    strength = np.sqrt(max(pearson - mean, 0) / max(float(total @ np.minimum(*sizes)), 1))
    test = Test(statistic, float(df.sum()), tail(pearson, mean, float(variance.sum())))
    if not 0.5 < max(tail(statistic, test.df, 2 * test.df), 1e-4) / max(test.p_value, 1e-4) < 2:
        test = Test(pearson, mean, test.p_value, "X2")  # these cells are too sparse for G to be read
    return test, float(strength), float(total.sum())
