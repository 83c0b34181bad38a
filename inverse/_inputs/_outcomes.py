"""Payoffs that are the mean outcomes of the same plays."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.special import chdtr, ndtr, stdtr

from ...envs.checks import Floats, Ints
from ...envs.game import Game
from ...envs.groups import distinct_rows, pooled
from ...envs.markov import MarkovGame
from ...envs.rollouts import Rollouts
from .._statistics._clusters import Clusters, indicator
from .._statistics._tests import NOT_TESTABLE, Test
from ._nuisance import Frequencies, Nuisance
from ._refusals import refuse

#: Exact payoffs lie this close to the mean outcomes with less than this chance, so they were measured.
TOO_CLOSE = 1e-3
BORROWED = 3  # plays' worth of the pooled variance in each cell's own, so that a small cell has one
#: In simulations, free means bias eta by a share of up to this many times (free action shares / plays).
BIAS = 1.5
#: Past that ratio, and past (free action shares / sqrt(plays)), binary outcomes can be fitted to any play.
THINNEST, MOST_SHARES = 0.15, 5.0
#: What a cell with one play or none may add to the mean of G, or take from it, in simulations.
THIN_CELL = 0.35
SHARES = "Each outcome is read as the share of its row's plays that succeeded."


@dataclass(frozen=True, eq=False)
class Outcomes:
    """Each row's cell (-1 unless both actions were seen) and outcome, and each cell's moments."""

    game: MarkovGame
    data: Rollouts
    cells: Ints
    values: Floats
    within: Floats

    @classmethod
    def of(cls, game: Game, data: Rollouts) -> "Outcomes":
        if not isinstance(game, MarkovGame) or game.known_reward is None or data.outcome is None:
            raise ValueError("outcome=True needs a game and plays that were read with an outcome column")
        data.counts(game)  # checks the indices
        state = np.zeros(len(data), dtype=int) if data.state is None else data.state
        cells = np.ravel_multi_index((state, *data.actions), game.shape, mode="clip")
        both = (data.action_0 >= 0) & (data.action_1 >= 0)
        within = np.zeros(len(data)) if data.outcome_variance is None else data.outcome_variance
        return cls(game, data, np.where(both, cells, -1), data.outcome, within)

    @cached_property
    def weights(self) -> Floats:
        return np.asarray(self.data.multiplicity * (self.cells >= 0))

    def _totals(self, values: Floats | float) -> Floats:
        return np.bincount(self.cells.clip(0), self.weights * values, self.game.live.size).astype(float)

    @cached_property
    def counts(self) -> Floats:
        return self._totals(1.0)

    @cached_property
    def means(self) -> Floats:
        return self._totals(self.values) / np.maximum(self.counts, 1e-300)

    @cached_property
    def squares(self) -> Floats:
        """Each cell's sum of squares about its mean."""
        return self._totals(self.within + (self.values - self.means[self.cells]) ** 2)

    @property
    def varies(self) -> bool:
        """Whether the outcome varies within any cell."""
        return bool(self.squares.sum() > 1e-24 * (self.weights @ self.values**2))

    @property
    def errors(self) -> Floats:
        """The standard error of each cell's mean; an unseen cell's leaves it nearly free."""
        freedom = np.maximum(self.counts - 1, 0)
        pooled = self.squares.sum() / max(freedom.sum(), 1.0)
        variances = (self.squares + BORROWED * pooled) / (freedom + BORROWED)
        return np.asarray(np.sqrt(variances / np.maximum(self.counts, 1e-3)))

    @property
    def free_shares(self) -> int:
        """How many free probabilities the play has, in the states that have outcomes."""
        visited = self.counts.reshape(self.game.shape).any(axis=(1, 2))
        return int(sum((legal[visited].sum(axis=1) - 1).sum() for legal in self.game.legal))

    @property
    def thin_cells(self) -> int:
        """How many cells were played at most once, in the states that have outcomes."""
        counts = self.counts.reshape(self.game.shape)
        return int(np.sum((counts <= 1) & self.game.live & counts.any(axis=(1, 2), keepdims=True)))

    def two_values(self) -> tuple[float, float] | None:
        """The outcome's values, if it has two."""
        seen = self.counts > 0
        return two_values(self.means[seen], self.squares[seen] / self.counts[seen])

    def log_shares(self) -> Floats:
        """log(row's share / column's share) in each cell, less its mean in the state: (S, m, n).

        At a QRE the row's and the column's effects on the payoff add up to this, over eta.
        """
        counts = self.counts.reshape(self.game.shape)
        rows, columns = (np.log(counts.sum(axis=axis, keepdims=True) + 0.5) for axis in (2, 1))
        return np.asarray(rows - columns - _average(rows - columns, counts, (1, 2)))

    def deviations(self) -> Floats:
        """Each cell's mean less its state's: (S, m, n)."""
        means, counts = (each.reshape(self.game.shape) for each in (self.means, self.counts))
        return np.asarray((means - _average(means, counts, (1, 2))) * (counts > 0))


def two_values(means: Floats, variances: Floats) -> tuple[float, float] | None:
    """The values (low, high) for which each variance is (high - mean) (mean - low), if there are any."""
    centre, spread = means.mean(), np.sqrt(variances.mean() + means.var())
    if np.ptp(means) <= 1e-9 * spread:
        return None
    means, variances = (means - centre) / spread, variances / spread**2
    slope, intercept = np.polyfit(means, variances + means**2, 1)
    if np.abs(slope * means + intercept - variances - means**2).max() > 1e-9:
        return None
    low, high = slope / 2 + np.array([-1, 1]) * np.sqrt(slope**2 / 4 + intercept)
    return centre + spread * low, centre + spread * high


def _average(table: Floats, weights: Floats, axis: int | tuple[int, ...]) -> Floats:
    total = weights.sum(axis=axis, keepdims=True)
    return np.asarray((weights * table).sum(axis=axis, keepdims=True) / np.maximum(total, 1e-300))


def are_measured(game: Game, data: Rollouts) -> bool:
    """Whether the game's known reward is the plays' mean outcomes, perhaps rounded, or their regression."""
    if not isinstance(game, MarkovGame) or game.known_reward is None or data.outcome is None:
        return False
    if game.outcome_formula is not None:
        return True
    found = Outcomes.of(game, with_shares(data))
    seen = found.counts > 0
    if not found.varies:
        return False
    gaps = (game.known_reward.ravel() - found.means)[seen] / found.errors[seen]
    return bool(chdtr(len(gaps), gaps @ gaps) < TOO_CLOSE)


def varies_within_cells(data: Rollouts, ids: Sequence[Ints] = ()) -> bool:
    """Whether any plays with the same state, actions and `ids` have different outcomes."""
    assert data.outcome is not None
    cells, _ = distinct_rows([*data.actions, *ids, *([] if data.state is None else [data.state])], len(data))
    within = np.zeros(len(data)) if data.outcome_variance is None else data.outcome_variance
    means, variances = pooled(cells, data.multiplicity, data.outcome, within)
    return bool((variances > 1e-24 * means**2).any())


def with_shares(data: Rollouts, ids: Sequence[Ints] = ()) -> Rollouts:
    """`data`, with the binomial variance filled in where each row's outcome is a share of its plays."""
    shares, count, given = data.outcome, data.count, data.outcome_variance
    if shares is None or count is None or (given is not None and given.any()):
        return data
    if shares.min(initial=0) < 0 or shares.max(initial=0) > 1 or not (shares * (1 - shares)).any():
        return data
    whole = np.abs(shares * count - (shares * count).round()) <= 5e-4 * count  # to three decimals
    if not whole.all() and varies_within_cells(data, ids):
        return data
    return data.replace(outcome_variance=shares * (1 - shares), notes=(*data.notes, SHARES))


class MeanOutcomes(Nuisance):
    """Each cell's mean outcome, with normal errors."""

    def __init__(self, outcomes: Outcomes) -> None:
        self.outcomes, self.errors, self.start = outcomes, outcomes.errors, np.zeros(len(outcomes.means))

    def evaluate(self, x: Floats) -> tuple[Floats, float]:
        return self.outcomes.means + self.errors * x, -float(x @ x) / 2

    def gradient(self, x: Floats, slope: Floats) -> Floats:
        return self.errors * slope - x

    def scores(self, moves: Floats) -> Floats:
        found = self.outcomes
        slopes = moves / (self.errors * np.maximum(found.counts, 1e-3))[:, None]
        gaps = (found.values - found.means[found.cells]) * (found.cells >= 0)
        return np.asarray(gaps[:, None] * slopes[found.cells])

    def coordinates(self, means: Floats) -> Floats:
        """The x at which the means are these."""
        return np.asarray((means - self.outcomes.means) / self.errors)

    @cached_property
    def given(self) -> Floats:
        """The means that the game's known reward stands for."""
        return self.evaluate(self.start)[0]

    @property
    def free_shares(self) -> float:
        """How many numbers of the play the means are free to explain."""
        return self.outcomes.free_shares

    @property
    def thin_cells(self) -> int:
        """How many of the means rest on one play or none."""
        return self.outcomes.thin_cells

    def chained(self, slopes: Floats, x: Floats) -> Floats:
        """From each state's `slopes` in its means, (S, k, m n), to the diagonal blocks of those in `x`."""
        ones = np.ones(len(self.outcomes.means))
        rates = (self.gradient(x, ones) - self.gradient(x, 0 * ones)).reshape(
            len(slopes), 1, slopes.shape[2], -1
        )
        return np.asarray(slopes[..., None] * rates).reshape(*slopes.shape[:2], -1)

    def following(self) -> tuple[Floats, float]:
        """What one play of each row adds to the covariance of `following_test`, and the variance of that."""
        found = self.outcomes
        logs, gaps, cells = found.log_shares().ravel(), found.deviations().ravel(), found.cells
        by_state = np.array([found.counts, found.counts * logs**2, found.squares + found.counts * gaps**2])
        plays, spread, squares = by_state.reshape(3, found.game.shape[0], -1).sum(axis=2)
        terms = (cells >= 0) * logs[cells] * (found.values - found.means[cells] + gaps[cells])
        return terms, float(spread @ (squares / np.maximum(plays - 1, 1)))

    def slope_sums(self) -> Floats:
        """The sums of log shares times themselves and times the outcome, and the latter's variance."""
        found, logs = self.outcomes, self.outcomes.log_shares().ravel()
        columns = [logs, found.deviations().ravel(), found.counts * logs * found.errors**2]
        return np.asarray(found.counts * logs @ np.column_stack(columns))

    def explaining(self, eta: float, kept: float) -> Floats:
        """The x of means near the observed ones, whose QRE at `eta` is about the observed play.

        The row and column effects are those that the play implies. A share `kept` of the interaction stays.
        """
        found = self.outcomes
        counts, means, gaps = (
            *(each.reshape(found.game.shape) for each in (found.counts, found.means)),
            found.deviations(),
        )
        shares = (counts.sum(axis=2, keepdims=True) + 0.5) * (counts.sum(axis=1, keepdims=True) + 0.5)
        explained = explaining_means(gaps, shares, found.log_shares() / eta, kept)
        explained += _average(means, counts, (1, 2)) - _average(gaps, shares, (1, 2))
        played = counts.any(axis=(1, 2), keepdims=True) & found.game.live
        return self.coordinates(np.where(played, explained, np.average(means, weights=counts)).ravel())


class BinaryOutcomes(MeanOutcomes):
    """Each cell's mean of an outcome that is `low` or `high`, by the binomial likelihood."""

    def __init__(self, outcomes: Outcomes, low: float, high: float) -> None:
        self.outcomes, self.low, self.range = outcomes, low, high - low
        shares = self._shares(outcomes.means)
        counts = (shares * outcomes.counts[:, None]).ravel()
        self.table = Frequencies(counts, np.arange(len(counts)) // 2, np.ones(len(counts)), self._plays)
        self.start = self.table.start

    def _shares(self, means: Floats, least: float = 0.0) -> Floats:
        high = np.clip(((means - self.low) / self.range).round(9), least, 1 - least)
        return np.column_stack([high, 1 - high])

    def _plays(self) -> sparse.csr_array:
        cells, shares = self.outcomes.cells, self._shares(self.outcomes.values)
        high, low = (indicator(2 * cells + k, len(self.start)) * shares[:, [k]] for k in (0, 1))
        return sparse.csr_array(high + low)

    def evaluate(self, x: Floats) -> tuple[Floats, float]:
        shares, value = self.table.evaluate(x)
        return self.low + self.range * shares[::2], value

    def gradient(self, x: Floats, slope: Floats) -> Floats:
        return self.table.gradient(x, np.column_stack([self.range * slope, 0 * slope]).ravel())

    def scores(self, moves: Floats) -> Floats:
        return self.table.scores(moves)

    def coordinates(self, means: Floats) -> Floats:
        return self.table.coordinates(self._shares(means, 1e-3).ravel())

    @property
    def dormant(self) -> np.typing.NDArray[np.bool_]:
        return self.table.dormant


def are_too_few(plays: float, free_shares: float) -> bool:
    """Whether means that are free to explain so many shares could be fitted to any play."""
    return bool(free_shares > max(THINNEST * plays, MOST_SHARES * np.sqrt(plays)))


def mean_outcomes(game: Game, data: Rollouts) -> MeanOutcomes:
    """The mean outcome of each cell, as a nuisance. Its form does not depend on the outcome's units."""
    found = Outcomes.of(game, data)
    if not found.varies:
        raise ValueError(
            "the outcome never varies within a cell, so its variance cannot be estimated; give one row "
            "a play, or put exact payoffs in a game table"
        )
    if are_too_few(plays := found.counts.sum(), found.free_shares):
        refuse(
            f"{plays:,.0f} outcomes are too few for a mean in each cell: {found.thin_cells:,} cells (a state "
            "and a pair of actions) have at most one play, so the estimated payoffs could fit any choices. "
            "Use fewer contexts or states, or more plays"
        )
    values = found.two_values()
    return MeanOutcomes(found) if values is None else BinaryOutcomes(found, *values)


def possible_bias(parts: list[MeanOutcomes]) -> float:
    """The share by which the means of many states, each from few plays, may bias the estimates."""
    plays = sum(part.outcomes.counts.sum() for part in parts)
    return float(BIAS * sum(part.free_shares for part in parts) / plays)


def likely_etas(parts: Sequence[MeanOutcomes]) -> Floats:
    """Precisions from which to search: around that which regressing outcomes on log shares gives."""
    squares, across, noise = np.sum([part.slope_sums() for part in parts], axis=0).tolist()
    return np.asarray(np.multiply([0.5, 1.0, 4.0], squares / max(across, noise**0.5, 1e-300)))


def explaining_means(means: Floats, shares: Floats, effects: Floats, kept: float) -> Floats:
    """`means` (S, m, n) with other `effects` of rows and columns, and a share `kept` of the interaction."""
    overall = _average(means, shares, (1, 2))
    interaction = means - _average(means, shares, 2) - _average(means, shares, 1) + overall
    return np.asarray(overall + kept * interaction + effects)


def following_test(parts: list[MeanOutcomes], clusters: Clusters | None) -> Test:
    """Whether the actions that are chosen more often pay their players more, within each state.

    The statistic is the covariance of the outcome with `log_shares`, over its standard deviation when
    outcomes are shuffled within states. The test is one-sided, and has no power at Nash play.
    """
    terms, variances = zip(*(part.following() for part in parts), strict=True)
    covariance = sum(float(part.outcomes.weights @ own) for part, own in zip(parts, terms, strict=True))
    variance = sum(variances)
    if not variance > 1e-18 * sum(part.outcomes.squares.sum() for part in parts):
        return NOT_TESTABLE
    if clusters is None:
        z = float(covariance / np.sqrt(variance))
        return Test(z, 0, float(ndtr(-z)), "z")
    between = clusters.covariances(lambda i, members: members @ terms[i][:, None])
    z = float(covariance / np.sqrt(max(variance, between.max())))
    return Test(z, 0, float(stdtr(clusters.df, -z)), "z", clusters.count)
