"""Tests on tables of counts that stay valid when cells are sparse."""

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc, xlogy

from ...envs._checks import Floats, Ints

SPARSE = 5.0  # the expected count below which the chi-squared approximation is not trusted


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

    Well-filled rows are chi-squared, single draws have a closed form, and the rest are simulated.
    """
    chances, totals = chances[totals > 0], totals[totals > 0]
    possible = chances > 0
    filled = ((totals[:, None] * chances >= SPARSE) | ~possible).all(axis=1)
    mean = float(possible[filled].sum() - filled.sum())
    variance = 2 * mean
    single = ~filled & (totals < 1.5)
    if single.any():
        logs = np.log(np.where(possible[single], chances[single], 1.0))
        first = np.einsum("ka,ka->k", chances[single], logs)
        mean -= 2 * float(first.sum())
        variance += 4 * float(np.vdot(chances[single], logs**2) - first @ first)
    rest = ~filled & ~single
    if rest.any():
        sizes, shares = np.round(totals[rest]).astype(np.int64), chances[rest]
        repeats = int(np.clip(8_000 // shares.size, 20 if shares.size < 1e5 else 4, 200))
        order = np.argsort(shares, axis=1)  # rounding is left to the last, and so the largest, share
        shares = np.take_along_axis(shares, order, axis=1)
        draws = np.random.default_rng(0).multinomial(sizes, shares, (repeats, len(sizes)))
        each = 2 * xlogy(draws, draws / np.maximum(sizes[:, None] * shares, 1e-300)).sum(axis=2)
        mean += float(each.mean(axis=0).sum())
        variance += float(each.var(axis=0, ddof=1).sum()) * (1 + 1 / repeats)
    return mean, variance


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
