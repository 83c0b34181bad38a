"""The joint likelihood of one or more games that share parameters."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...agents.solvers.base import ConvergenceError
from ...envs.checks import Floats, affordable
from ._game import Block, State
from ._metric import Metric

#: The range in which a discount is estimated. Without a horizon, values need not exist at 1.
LEAST_DISCOUNT, MOST_STATIONARY_DISCOUNT = 1e-3, 1 - 1e-4
STEP = 1e-4  # of finite differences, in standard errors


def lopsided(count: int) -> Floats:
    """Fixed values of size about 1 with no symmetry, since symmetric weights can lose rank."""
    return np.cos(2.4 * np.arange(count) + 0.5)


def _extremes(slopes: Floats) -> tuple[Floats, Floats]:
    """The largest and smallest in each column. NumPy reduces long rows faster, so rows are first joined."""
    count = slopes.shape[-1]
    rows = slopes.reshape(-1, count * math.prod(slopes.shape[2:-1]))
    return rows.max(axis=0).reshape(-1, count).max(axis=0), rows.min(axis=0).reshape(-1, count).min(axis=0)


@dataclass(frozen=True, eq=False)
class Point:
    """The likelihood at parameters `theta` and nuisances `x`.

    `value` is the log-likelihood less that of the observed frequencies, so -2 `value` is G. It is
    -inf where the game could not be solved.
    """

    likelihood: "Likelihood"
    theta: Floats
    x: Floats
    states: tuple[State, ...]
    value: float
    metric: Metric | None = None

    @cached_property
    def _moments(self) -> Floats:
        pairs = zip(self.likelihood.blocks, self.states, strict=True)
        return np.asarray(sum(block.moments(self.theta, state) for block, state in pairs))

    @property
    def score(self) -> Floats:
        return np.asarray(self._moments[0])

    @property
    def information(self) -> Floats:
        return self._moments[1:]

    @property
    def size(self) -> float:
        """The norm of theta in units that move a logit by about 1."""
        return float(np.linalg.norm(self.theta * self.likelihood.units))

    @cached_property
    def axes(self) -> Floats:
        """W, longest axis first, with W W' the inverse information, capped where the data say nothing."""
        return self.axes_of(self.information)

    def axes_of(self, information: Floats) -> Floats:
        """`axes`, for this `information`."""
        units = self.likelihood.units
        strengths, directions = np.linalg.eigh(information / np.outer(units, units))
        floor = max(0.01 / max(1.0, self.size) ** 2, 1e-15 * strengths[-1])
        return np.asarray(directions / np.sqrt(np.maximum(strengths, 0) + floor) / units[:, None])

    def gradient(self, weights: Sequence[Floats] | None = None) -> Floats:
        """The gradient in theta, and then in x. `weights` stand in for each block's counts."""
        blocks, scores, slopes = self.likelihood.blocks, np.zeros(len(self.theta)), []
        weights = [block.counts for block in blocks] if weights is None else weights
        for block, piece, state, own in zip(
            blocks, self.likelihood.pieces, self.states, weights, strict=True
        ):
            score, slope = block.gradient(self.theta, self.x[piece], state, own)
            scores += score
            slopes.append(slope)
        return np.concatenate([scores, *slopes])

    def nuisance_slopes(self, weights: Sequence[Floats]) -> Floats:
        """The gradient in x of `weights` @ log-probabilities; 0 where x has no sampling noise."""
        return np.asarray(
            (self.gradient(weights)[len(self.theta) :] - self._own_slopes) * ~self.likelihood.dormant
        )

    @cached_property
    def _own_slopes(self) -> Floats:
        return self.gradient([0 * block.counts for block in self.likelihood.blocks])[len(self.theta) :]

    @property
    def expected(self) -> list[Floats]:
        """Each block's fitted counts."""
        pairs = zip(self.likelihood.blocks, self.states, strict=True)
        return [block.totals * state.solution.policies for block, state in pairs]

    def blocks_move(self, move: Floats) -> bool:
        """Whether the discount is at a limit that `move` in theta would take it past."""
        at = self.likelihood.discount
        if at is None:
            return False
        low, high = self.likelihood.discounts
        return bool(self.theta[at] >= high and move[at] > 1e-9) or bool(
            self.theta[at] <= low and move[at] < -1e-9
        )

    def jacobians(self) -> list[Floats]:
        """Each block's whole Jacobian."""
        tables = []
        for block, state in zip(self.likelihood.blocks, self.states, strict=True):
            affordable("the likelihood's Jacobian", 24.0 * block.solver.size * len(self.theta))
            tables.append(np.empty((block.solver.size, len(self.theta))))
            block.map_jacobian(self.theta, state, tables[-1].__setitem__)
        return tables

    def nudged(self, theta: Floats) -> "Point":
        """`moved`, by so little that the information stays as it is and need not be computed again."""
        point, moments = self.moved(theta), self._moments.copy()
        moments[0] -= self.information @ (theta - self.theta)
        point.__dict__["_moments"] = moments
        return point

    def stepped(self, move: Floats) -> tuple[float, "Point"]:
        """A step for finite differences along `move` in theta and x, and the point there.

        The step is backward at a limit of the discount. If the game cannot be solved there, the point stays.
        """
        count, step = len(self.theta), -STEP if self.blocks_move(move) else STEP
        moved = self.moved(self.theta + step * move[:count], self.x + step * move[count:])
        return step, moved if moved.states else self

    def moved(self, theta: Floats, x: Floats | None = None) -> "Point":
        """The likelihood elsewhere, solved from here."""
        return self.likelihood.at(theta, self.x if x is None else x, self)


class Likelihood:
    """A sum of blocks over `count` parameters.

    Args:
        origin: Where the search starts; by default at small rewards with no symmetry.
        positive: The parameter, if any, that cannot be negative: an estimated eta.

    Attributes:
        pilot: The likelihood of some of the plays, where that is much cheaper; else None.
        units: For each parameter, roughly how far a change of 1 moves a logit.
        discount, discounts: Where an estimated discount sits in theta, and its range.
        leads: Further places (theta, x) from which to search.
        magnitudes: The most that a change of 1 moves eta times a reward.
    """

    def __init__(
        self, blocks: Sequence[Block], count: int, positive: int | None = None, origin: Floats | None = None
    ) -> None:
        self.blocks, self.positive = tuple(blocks), positive
        self.discount, self.leads = blocks[0].discount, list[tuple[Floats, Floats]]()
        stationary = any(block.solver.game.horizon is None for block in blocks)
        self.discounts = LEAST_DISCOUNT, MOST_STATIONARY_DISCOUNT if stationary else 1.0
        parts = [part for block in blocks for part in block.nuisances.values()]
        ends = np.cumsum([0, *(sum(len(p.start) for p in block.nuisances.values()) for block in blocks)])
        self.pieces = [slice(*ends[i : i + 2]) for i in range(len(blocks))]
        self.plays = float(sum(block.counts.sum() for block in blocks))
        #: Differences of log-likelihood below this are rounding.
        self.noise = 1e-10 + 1e-15 * self.plays
        #: The size of the Jacobian, which is what a step costs.
        self.work = count * sum(block.solver.size for block in blocks)

        self.magnitudes, spreads = np.zeros(count), np.zeros(count)
        for block in blocks:
            slopes, columns = block.slopes(np.zeros(count) if origin is None else origin, block.known)
            high, low = _extremes(slopes)
            for row in columns:
                self.magnitudes[row] = np.maximum(
                    self.magnitudes[row], max(block.eta) * np.maximum(high, -low)
                )
                spreads[row] = np.maximum(spreads[row], max(block.eta) * (high - low))
        self.magnitudes[self.magnitudes == 0] = 1.0
        spreads = np.where(spreads > 1e-9 * self.magnitudes, spreads, self.magnitudes)
        if origin is None:
            origin = 0.1 * lopsided(count) / spreads / np.sqrt(count)
            if positive is not None:
                origin[positive] = 0.5 / spreads[positive]
            if self.discount is not None:
                origin[self.discount] = min(blocks[0].solver.game.discount, 0.9)

        self.origin, self.x = origin, np.concatenate([np.empty(0), *(part.start for part in parts)])
        self.dormant = np.concatenate([np.empty(0, bool), *(part.dormant for part in parts)])
        thin = tuple(block.thinned() for block in blocks)
        self.pilot = None if thin == self.blocks else Likelihood(thin, count, positive, origin)
        self._felt: Floats = (
            self.pilot._felt if self.pilot else np.sqrt(np.diag(self.start.information) / self.plays)
        )
        self.units: Floats = np.where(
            self._felt > 1e-9 * self.magnitudes, np.maximum(self._felt, 0.01 * spreads), spreads
        )
        if self.discount is not None:
            self.units[self.discount] = 1.0

    @property
    def models_opponent(self) -> bool:
        """Whether some block has a model of its opponent."""
        return any(block.opponent is not None for block in self.blocks)

    @cached_property
    def start(self) -> Point:
        """The point at the origin."""
        return self._solve(self.origin, self.x, None)

    def at(self, theta: Floats, x: Floats, near: Point | None = None) -> Point:
        """The likelihood at `theta` and `x`, solved from `near`. A discount stops at its limits."""
        if self.discount is not None:
            theta = theta.copy()
            theta[self.discount] = np.clip(theta[self.discount], *self.discounts)
        try:
            return self._solve(theta, x, near)
        except ConvergenceError:
            return Point(self, theta, x, (), -np.inf)

    def resampled(self, point: Point, rng: np.random.Generator) -> Floats:
        """The point's nuisances with one more draw of their sampling noise."""
        return np.asarray(point.x + ~self.dormant * rng.normal(size=len(point.x)))

    def noise_basis(self) -> Iterator[Floats]:
        """Orthogonal moves of x, each the size of its sampling noise.

        A quadratic form's mean over all of them is its expectation, whatever the order of x. Each mixes
        every coordinate, so the first few already estimate that as independent draws would.
        """
        noisy, rng = np.flatnonzero(~self.dormant), np.random.default_rng(0)
        signs, grid = rng.choice([-1.0, 1.0], len(noisy)), np.pi * (np.arange(len(noisy)) + 0.5) / len(noisy)
        for frequency in rng.permutation(len(noisy)):
            move = np.zeros(len(self.x))
            move[noisy] = signs * np.sqrt(2) * np.cos((frequency + 0.5) * grid)
            yield move

    def _solve(self, theta: Floats, x: Floats, near: Point | None) -> Point:
        starts = near.states if near and near.states else (None,) * len(self.blocks)
        parts = zip(self.blocks, self.pieces, starts, strict=True)
        states = tuple(block.evaluate(theta, x[piece], start) for block, piece, start in parts)
        return Point(self, theta, x, states, sum(state.value for state in states))
