"""The moves of a log, with the values and the mean advantages that the observed play has on them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.special import digamma

from ...agents.jit import readonly
from ...agents.solvers.chain import Chain
from ...envs.checks import Floats, Ints, Pair
from ...envs.groups import distinct_rows
from ...envs.rollouts import Rollouts
from ...envs.simultaneous import SimultaneousGame
from .._statistics._clusters import indicator

ENDED, UNKNOWN = -1, -2


def log_correction(counts: Floats) -> Floats:
    """What to add to digamma(count), to estimate the log of its mean with less bias (Grassberger 2003)."""
    counts = np.maximum(counts.round(), 1)
    return np.asarray((-1) ** counts / 2 * (digamma((counts + 1) / 2) - digamma(counts / 2)))


@dataclass(frozen=True, eq=False)
class Sample:
    """The distinct moves of a log. A point is a step and a state that has moves; points are numbered from 0.

    Attributes:
        cells: Each move's (step, state, action_0, action_1).
        points, targets: Where it starts and where it leads, or ENDED.
        weights: How often it was made, raised to stand also for those whose next point is unknown.
        rows: The move of each row of the plays, or -1.
        lost: The share of moves whose next point is unknown.
    """

    discount: float
    cells: tuple[Ints, ...]
    points: Ints
    targets: Ints
    weights: Floats
    rows: Ints
    lost: float

    @classmethod
    def of(cls, game: SimultaneousGame, data: Rollouts) -> "Sample":
        states, following, steps = game.shape[0], data.successors(game), data.steps(game).astype(np.int64)
        state = np.zeros(len(data), dtype=int) if data.state is None else data.state
        onward = following + (0 if game.horizon is None else (steps + 1) * states)
        ends = ((following >= 0) & game.terminal[following]) | (steps + 1 == game.horizon)
        targets = np.where(ends, ENDED, np.where(following >= 0, onward, UNKNOWN))
        columns = steps, state, data.action_0, data.action_1, targets
        rows, count = distinct_rows(columns, len(data))
        example = np.empty(count, dtype=np.intp)
        example[rows] = np.arange(len(data))
        *cells, targets = (column[example] for column in columns)
        points, weights = cells[0] * states + cells[1], np.bincount(rows, data.multiplicity)
        weights = weights * ((cells[2] >= 0) & (cells[3] >= 0))

        size, kept = game.steps * states, (weights > 0) & (targets != UNKNOWN)
        while True:  # a move to a point that has no moves has no known value either
            dangling = (
                kept & (targets >= 0) & (np.bincount(points[kept], minlength=size)[targets.clip(0)] == 0)
            )
            if not dangling.any():
                break
            kept &= ~dangling
        going = kept & (targets >= 0)
        missing, known = (np.bincount(points, weights * mask, size)[points] for mask in (~kept, going))
        raised = weights * np.where(going, 1 + missing / np.maximum(known, 1e-300), 1.0)
        visited, points = np.unique(points[kept], return_inverse=True)
        targets = np.where(going[kept], np.searchsorted(visited, targets[kept]), ENDED)
        moves = np.where(kept, np.cumsum(kept) - 1, -1)
        lost = float(weights[~kept].sum() / weights.sum())
        return cls(
            game.discount, tuple(c[kept] for c in cells), points, targets, raised[kept], moves[rows], lost
        )

    @cached_property
    def totals(self) -> Floats:
        return np.bincount(self.points, self.weights).astype(float)

    @cached_property
    def _average(self) -> sparse.csr_array:
        """(points, moves): the mean over a point's moves."""
        return _averaging(self.points, self.weights)

    @cached_property
    def arrivals(self) -> sparse.csr_array:
        """(moves, points): the discount, where a move leads."""
        return self.discount * indicator(self.targets, len(self.totals))

    @cached_property
    def _chain(self) -> Chain:
        moves, ones = sparse.csr_array(self._average @ self.arrivals), np.ones((len(self.totals), 1))
        indptr, indices = (readonly(part.astype(np.uint32)) for part in (moves.indptr, moves.indices))
        return Chain((indptr, indices, readonly(moves.data)), (ones, ones), 1.0)

    def values(self, rewards: Floats) -> Floats:
        """Each point's value under the observed play, for each column of the moves' `rewards`."""
        return self._chain.solve(np.ascontiguousarray(self._average @ rewards))

    def advantages(self, rewards: Floats) -> Floats:
        """Each move's reward and discounted next value, less the value of its point."""
        values = self.values(rewards)
        return np.asarray(rewards + self.arrivals @ values - values[self.points])

    @cached_property
    def choices(self) -> Pair["Choices"]:
        return Choices(self, 0), Choices(self, 1)

    def influence(self, instruments: Pair[Floats], residuals: Floats, etas: tuple[float, ...]) -> Floats:
        """What one of each move adds to the error of sum(weights * instruments * residuals), over the seats.

        That includes its part in the values, and in the log-frequency of its own actions.
        """
        both = instruments[0] + instruments[1]
        weighted = self.weights[:, None] * both
        slopes = self.arrivals.T @ weighted - indicator(self.points, len(self.totals)).T @ weighted
        flows = self._chain.solve(np.ascontiguousarray(slopes), transposed=True) / self.totals[:, None]
        own = instruments[1] / etas[1] - instruments[0] / etas[0]
        residuals = residuals * np.sqrt(self.totals / np.maximum(self.totals - 1, 1))[self.points]
        return np.asarray((both + flows[self.points]) * residuals[:, None] + own)

    def value_noise(self, left: Floats, right: Floats, weights: Floats) -> Floats:
        """The sum over points of `weights` times the covariance of two sets of estimated values.

        `left` and `right` are their advantages. A value has the noise of its own moves, and that of the
        values that it leads to.
        """
        moves = self._average @ self.arrivals
        passed, total = moves * moves, weights
        for _ in range(5):
            weights = weights @ passed
            total = total + weights
        shares = (total / self.totals / np.maximum(self.totals - 1, 1))[self.points] * self.weights
        return np.asarray(left.T @ (shares[:, None] * right))


def _averaging(groups: Ints, weights: Floats) -> sparse.csr_array:
    shares = weights / np.bincount(groups, weights)[groups]
    return sparse.csr_array((shares, (groups, np.arange(len(groups)))))


class Choices:
    """The moves of a sample in groups, by their point and one seat's action.

    Attributes:
        groups, sizes, points: Each move's group, and each group's count and point.
        usable: Whether some action at the group's point was chosen twice, so that its noise can be told.
        noise: For each group, what times its sum of squares estimates the noise in the sums between groups.
    """

    def __init__(self, sample: Sample, seat: int) -> None:
        self.sample = sample
        self.groups, count = distinct_rows([sample.points, sample.cells[2 + seat]], len(sample.points))
        self.sizes, self.points = np.bincount(self.groups, sample.weights), np.empty(count, dtype=np.intp)
        self.points[self.groups] = sample.points
        self.average = _averaging(self.groups, sample.weights)
        single, others = self.sizes < 1.5, 1 - self.sizes / sample.totals[self.points]
        freedom = np.bincount(self.points, (self.sizes - 1) * ~single)[self.points]
        borrowed = np.bincount(self.points, others * single)[self.points] / np.maximum(freedom, 0.5)
        self.usable = freedom > 0
        self.noise = ~single * (others / np.maximum(self.sizes - 1, 0.5) + borrowed)

    @property
    def df(self) -> float:
        return float(self.usable.sum() - len(np.unique(self.points[self.usable])))

    def means(self, advantages: Floats) -> Floats:
        """For each move, the mean advantages of its action."""
        return np.asarray(((self.average @ advantages) * self.usable[:, None])[self.groups])

    def products(self, left: Floats, right: Floats) -> Floats:
        """The sum over moves of the products of two sets of mean advantages, less the noise in that."""
        weights, (one, other) = self.sample.weights, (self.means(left), self.means(right))
        within = (left - one).T @ ((weights * self.noise[self.groups])[:, None] * (right - other))
        values = self.sample.value_noise(left, right, self.arrival_products)
        return np.asarray(one.T @ (weights[:, None] * other) - within - values)

    @cached_property
    def arrival_products(self) -> Floats:
        """For each point, the `products` of arriving there with itself."""
        sample, sizes = self.sample, self.sizes * self.usable
        by_action, by_point = self.average @ sample.arrivals, sample._average @ sample.arrivals
        squares, totals = by_action * by_action, np.bincount(self.points, sizes)
        within = (self.noise * sizes) @ (sample.discount * by_action - squares)
        return np.asarray(sizes @ squares - totals @ (by_point * by_point) - within)
