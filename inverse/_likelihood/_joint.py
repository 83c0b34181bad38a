"""The joint likelihood of one or more games that share parameters."""

import copy
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from itertools import accumulate, pairwise
from operator import add

import numpy as np

from ...agents.jit import readonly
from ...agents.solvers.base import ConvergenceError
from ...agents.solvers.population import PopulationSolver
from ...envs.checks import Floats, Ints, affordable
from ._algebra import eigh, norm
from ._game import GameLikelihood, State
from ._subsample import subsample

ON_BOUND = 1e-12  # the distance, in units, within which a parameter is put on its bound
STEP = 1e-4  # of finite differences, in standard errors
SMALL_GAME = 300  # the `work` up to which any branch is quick to follow


def lopsided(count: int) -> Floats:
    """Fixed values of size about 1 with no symmetry, since symmetric weights can lose rank."""
    return np.cos(2.4 * np.arange(count) + 0.5)


def _extremes(slopes: Floats) -> tuple[Floats, Floats]:
    """The largest and smallest in each column. NumPy reduces long rows faster, so rows are first joined."""
    count = slopes.shape[-1]
    rows = slopes.reshape(-1, count * math.prod(slopes.shape[2:-1]))
    return rows.max(axis=0).reshape(-1, count).max(axis=0), rows.min(axis=0).reshape(-1, count).min(axis=0)


def _is_solved_whole(term: GameLikelihood) -> bool:
    game = term.solver.game
    is_coupled = not game.simultaneous or (game.dynamic and game.horizon is None)
    return term.has_choice and (is_coupled or isinstance(term.solver, PopulationSolver))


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

    @cached_property
    def _moments(self) -> Floats:
        pairs = zip(self.likelihood.terms, self.states, strict=True)
        return reduce(add, [term.score_and_information(self.theta, state) for term, state in pairs])

    @property
    def score(self) -> Floats:
        return np.asarray(self._moments[0])

    @property
    def information(self) -> Floats:
        return self._moments[1:]

    @property
    def log_likelihood(self) -> float:
        """The sum of the log-probabilities of the observed actions."""
        pairs = zip(self.likelihood.terms, self.states, strict=True)
        return sum(term.counts.log_likelihood(state.solution.log_policies) for term, state in pairs)

    @cached_property
    def size(self) -> float:
        """The norm of the rewards' parameters, in units that move a logit by about 1."""
        return norm((self.theta * self.likelihood.units)[: self.likelihood.reward_count])

    def shrunk_to(self, size: float) -> Floats:
        """theta, with the rewards' parameters scaled down if they are larger than `size`."""
        theta = self.theta.copy()
        theta[: self.likelihood.reward_count] *= min(1.0, size / max(self.size, size))
        return theta

    @cached_property
    def axes(self) -> Floats:
        """W, longest axis first, with W W' the inverse information, capped where the data say nothing."""
        return self.axes_of(self.information)

    def axes_of(self, information: Floats) -> Floats:
        """`axes`, for this `information`."""
        units = self.likelihood.units
        strengths, directions = eigh(information / (units * units[:, None]))
        floor = max(0.01 / max(1.0, self.size) ** 2, 1e-15 * strengths[-1])
        return np.asarray(directions / np.sqrt(np.maximum(strengths, 0) + floor) / units[:, None])

    def gradient(self, weights: Sequence[Floats] | None = None) -> Floats:
        """The gradient in theta, and then in x. `weights` stand in for each term's counts."""
        if weights is None:
            return self._gradient
        terms, scores, slopes = self.likelihood.terms, np.zeros(len(self.theta)), []
        for term, piece, state, own in zip(terms, self.likelihood.pieces, self.states, weights, strict=True):
            score, slope = term.gradient(self.theta, self.x[piece], state, own)
            scores += score
            slopes.append(slope)
        return np.concatenate([scores, *slopes])

    @cached_property
    def _gradient(self) -> Floats:
        return readonly(self.gradient([term.counts.values for term in self.likelihood.terms]))

    def nuisance_slopes(self, weights: Sequence[Floats]) -> Floats:
        """The gradient in x of `weights` @ log-probabilities; 0 where x has no sampling noise."""
        return np.asarray(
            (self.gradient(weights)[len(self.theta) :] - self._own_slopes) * ~self.likelihood.dormant
        )

    @cached_property
    def _own_slopes(self) -> Floats:
        return self.gradient([0 * term.counts.values for term in self.likelihood.terms])[len(self.theta) :]

    @property
    def expected(self) -> list[Floats]:
        """Each term's fitted counts."""
        pairs = zip(self.likelihood.terms, self.states, strict=True)
        return [term.counts.totals * state.solution.policies for term, state in pairs]

    @property
    def at_bounds(self) -> Ints:
        """The parameters that are at one of their bounds."""
        parameters = self.likelihood.parameters
        return np.flatnonzero((self.theta == parameters.low) | (self.theta == parameters.high))

    def room(self, move: Floats) -> float:
        """The multiple of `move` that takes theta to the first bound on its way; inf if there is none."""
        parameters, room = self.likelihood.parameters, math.inf
        for i in self.likelihood.bounded:
            if abs(move[i]) * self.likelihood.units[i] > ON_BOUND:
                bound = parameters.high[i] if move[i] > 0 else parameters.low[i]
                room = min(room, float((bound - self.theta[i]) / move[i]))
        return room

    def jacobians(self) -> list[Floats]:
        """Each term's whole Jacobian."""
        tables = []
        for term, state in zip(self.likelihood.terms, self.states, strict=True):
            affordable("the likelihood's Jacobian", 24.0 * term.solver.size * len(self.theta))
            tables.append(np.empty((term.solver.size, len(self.theta))))
            term.map_jacobian(self.theta, state, tables[-1].__setitem__)
        return tables

    def nudged(self, theta: Floats) -> "Point":
        """`moved`, by so little that the information stays as it is and need not be computed again."""
        point, moments = self.moved(theta), self._moments.copy()
        moments[0] -= self.information @ (theta - self.theta)
        point.__dict__["_moments"] = moments
        return point

    def stepped(self, move: Floats) -> tuple[float, "Point"]:
        """A step for finite differences along `move` in theta and x, and the point there.

        The step is backward at a bound. If the game cannot be solved there, the point stays.
        """
        count, step = len(self.theta), -STEP if self.room(STEP * move[: len(self.theta)]) < 1 else STEP
        moved = self.moved(self.theta + step * move[:count], self.x + step * move[count:])
        return step, moved if moved.states else self

    def moved(self, theta: Floats, x: Floats | None = None) -> "Point":
        """The likelihood elsewhere, solved from here."""
        return self.likelihood.at(theta, self.x if x is None else x, self)


class Likelihood:
    """The sum of some games' terms, which have the same parameters.

    Args:
        origin: Where the search starts; by default at small rewards with no symmetry.

    Attributes:
        reward_count: How many parameters, the first, are those of the rewards.
        bounded: The parameters that have a bound.
        units: For each parameter, roughly how far a change of 1 moves a logit.
        magnitudes: The most that a change of 1 moves eta times a reward.
        x, pieces, dormant: The nuisances' own estimates, each term's part of them, and `Nuisance.dormant`.
        pilot: The likelihood of some of the plays, where that is much cheaper; else None.
        noise: Differences of log-likelihood below this are rounding.
        work: The size of the Jacobian, which is what a step costs.
    """

    def __init__(self, terms: Sequence[GameLikelihood], origin: Floats | None = None) -> None:
        self.terms, self.parameters = tuple(terms), terms[0].parameters
        self.reward_count = len(terms[0].reward_model.parameters)
        ranges = enumerate(zip(self.parameters.low.tolist(), self.parameters.high.tolist(), strict=True))
        self.bounded = [i for i, (low, high) in ranges if low > -math.inf or high < math.inf]
        self.plays = float(sum(term.counts.values.sum() for term in terms))
        self.noise = 1e-10 + 1e-15 * self.plays
        self.work = len(self.parameters) * sum(term.solver.size for term in terms)

        nuisances = [part for term in terms for part in term.nuisances.values()]
        sizes = (sum(len(part.start) for part in term.nuisances.values()) for term in terms)
        self.pieces = [slice(*ends) for ends in pairwise(accumulate(sizes, initial=0))]
        self.x = np.concatenate([np.empty(0), *(part.start for part in nuisances)])
        self.dormant = np.concatenate([np.empty(0, bool), *(part.dormant for part in nuisances)])

        self.magnitudes, spreads = self._reward_sizes(self.parameters.start if origin is None else origin)
        self.origin = self._small_rewards(spreads) if origin is None else origin
        cheaper = tuple(map(subsample, terms))
        self.pilot = None if cheaper == self.terms else Likelihood(cheaper, self.origin)
        self._effects: Floats = (
            self.pilot._effects if self.pilot else np.sqrt(self.start.information.diagonal() / self.plays)
        )
        has_effect = self._effects > 1e-9 * self.magnitudes
        self.units: Floats = np.where(has_effect, np.maximum(self._effects, 0.01 * spreads), spreads)
        # At small rewards the other parameters have little effect, so their ranges or starts set their units.
        for i in range(self.reward_count, len(self.units)):
            width = self.parameters.high[i] - self.parameters.low[i]
            self.units[i] = 1 / (width if width < math.inf else max(abs(self.parameters.start[i]), 1.0))
            self.magnitudes[i] = self.units[i]

    def _reward_sizes(self, theta: Floats) -> tuple[Floats, Floats]:
        """The largest size and the range of eta times the rewards' derivative in each parameter, or 1."""
        magnitudes, spreads = np.zeros((2, len(theta)))
        for term in self.terms:
            slopes, columns = term.reward_model.slopes(term.reward_values(theta))
            high, low = _extremes(slopes)
            for row in columns:
                magnitudes[row] = np.maximum(magnitudes[row], max(term.eta) * np.maximum(high, -low))
                spreads[row] = np.maximum(spreads[row], max(term.eta) * (high - low))
        magnitudes[magnitudes == 0] = 1.0
        return magnitudes, np.where(spreads > 1e-9 * magnitudes, spreads, magnitudes)

    def _small_rewards(self, spreads: Floats) -> Floats:
        """The parameters' starts, with those of the rewards moved a little off 0, and off a bound at 0."""
        count, own = len(spreads), slice(self.reward_count)
        moves = np.where(self.parameters.low == 0, 0.5, 0.1 * lopsided(count) / np.sqrt(count)) / spreads
        theta = self.parameters.start.copy()
        theta[own] += moves[own]
        return theta

    def nearest(self, origin: Floats, anchors: Sequence[Floats | None]) -> "Likelihood":
        """The likelihood with each game at the equilibrium nearest its anchor, and with another origin."""
        other = copy.copy(self)
        other.terms = tuple(replace(term, anchor=at) for term, at in zip(self.terms, anchors, strict=True))
        other.origin, other.pilot = origin, None
        vars(other).pop("start", None)
        return other

    def allows(self, theta: Floats) -> bool:
        """Whether `theta` is within the bounds, but for rounding."""
        low, high, slack = self.parameters.low, self.parameters.high, 1e3 * ON_BOUND
        return all(max(low[i] - theta[i], theta[i] - high[i]) * self.units[i] <= slack for i in self.bounded)

    def clipped(self, theta: Floats) -> Floats:
        """`theta`, with a parameter on its bound if it is past that, or short of it only by rounding."""
        theta = theta.copy()
        for i in self.bounded:
            low, high, slack = self.parameters.low[i], self.parameters.high[i], ON_BOUND / self.units[i]
            theta[i] = low if theta[i] < low + slack else high if theta[i] > high - slack else theta[i]
        return theta

    @property
    def models_opponent(self) -> bool:
        """Whether some term has a model of its opponent."""
        return any(term.opponent is not None for term in self.terms)

    @property
    def is_slow_far_out(self) -> bool:
        """Whether a search from large rewards would take minutes.

        It would where all of a general-sum game is on one branch, which winds at high stakes.
        """
        return self.work > SMALL_GAME and any(map(_is_solved_whole, self.terms))

    @cached_property
    def start(self) -> Point:
        """The point at the origin."""
        return self._solve(self.origin, self.x, None)

    def at(self, theta: Floats, x: Floats, near: Point | None = None) -> Point:
        """The likelihood at `theta` and `x`, solved from `near`. A parameter stops at its bounds."""
        theta = self.clipped(theta) if self.bounded else theta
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
        starts = near.states if near and near.states else (None,) * len(self.terms)
        parts = zip(self.terms, self.pieces, starts, strict=True)
        states = tuple(term.evaluate(theta, x[piece], start) for term, piece, start in parts)
        return Point(self, theta, x, states, sum(state.value for state in states))
