"""The likelihood of one game's plays: parameters to rewards, rewards to play, and play against counts."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, reduce
from operator import add
from typing import NamedTuple, TypeVar

import numpy as np

from ...agents.concepts.base import Parameter
from ...agents.solvers.base import Gradient, Solution, Solver, probabilities
from ...agents.solvers.markov import MarkovSolver
from ...envs.checks import Floats
from .._inputs._nuisance import Nuisance
from .._inputs._opponent import ModelledOpponent
from .._inputs._outcomes import MeanOutcomes
from ._counts import Counts
from ._grouped_rewards import GroupedRewards
from ._parameters import Parameters
from ._rewards import CheckedRewards, LinearRewards

T = TypeVar("T")
#: The name of the block of log(eta_i / eta_0), and the size past which such a log has no more effect.
ETA_RATIO, LARGEST_LOG_RATIO = "eta_ratio", 20.0


class State(NamedTuple):
    """One game at one value of the parameters. `value` is its log-likelihood less the largest possible."""

    reward_model: CheckedRewards
    solver: Solver
    solution: Solution
    value: float


@dataclass(frozen=True, eq=False)
class GameLikelihood:
    """One game's term of a likelihood in parameters theta, and in nuisance parameters x of its own.

    Attributes:
        parameters: The blocks of theta. The reward model's come first. The others, but for `ETA_RATIO`, are
            inputs of the solver: the discount, or a concept's own parameters.
        nuisances: What else is estimated from the same plays. "outcome" is an input of the reward model, and
            "transitions" and "opponent" are inputs of the solver.
        opponent: The model of an opponent who was seen too thinly to be a nuisance.
        anchor: Flat log-probabilities. If given, the equilibrium is the one nearest them, and otherwise the
            principal one.
    """

    parameters: Parameters
    reward_model: CheckedRewards
    solver: Solver
    eta: tuple[float, ...]
    counts: Counts
    nuisances: dict[str, Nuisance] = field(default_factory=dict)
    opponent: ModelledOpponent | None = None
    anchor: Floats | None = None

    @property
    def has_choice(self) -> bool:
        """Whether the game is general-sum, and its solver can find other equilibria than the principal."""
        return not self.solver.game.zero_sum and type(self.solver).nearest is not Solver.nearest

    @property
    def shares_strategy(self) -> bool:
        """Whether the players are symmetric, and have one eta."""
        return self.solver.game.symmetric and len(set(self.eta)) == 1 and not self._estimates_seat_etas

    @cached_property
    def nuisance_parameters(self) -> Parameters:
        """The blocks of x."""
        return Parameters({name: Parameter(part.start) for name, part in self.nuisances.items()})

    @property
    def markov(self) -> MarkovSolver:
        """The solver, where it must be that of a Markov game."""
        assert isinstance(self.solver, MarkovSolver)
        return self.solver

    @property
    def linear(self) -> LinearRewards:
        """The reward model, where it must be linear."""
        assert isinstance(self.reward_model, LinearRewards)
        return self.reward_model

    def reward_values(self, theta: Floats) -> Floats:
        """The reward model's part of theta."""
        return theta[: len(self.reward_model.parameters)]

    def rewards(self, theta: Floats) -> Floats:
        """The rewards at `theta`, as the solver takes them."""
        return self.swapped(self.reward_model.rewards(self.reward_values(theta)))

    def swapped(self, rewards: Floats) -> Floats:
        """Between a reward model's axes, which start with the step, and a solver's."""
        return rewards if self.solver.game.zero_sum else rewards.swapaxes(0, 1)

    def response(self, theta: Floats, log_policies: Floats) -> Floats:
        """The logit response to given play, with the rewards at `theta`."""
        return self.solver.response(self.rewards(theta), self._etas(theta), log_policies)

    def evaluate(self, theta: Floats, x: Floats, near: State | None) -> State:
        """Solve the game at `theta` and `x`, starting from `near`."""
        inputs, value = {name: theta[self.parameters[name]] for name in self._solver_parameters}, 0.0
        for name, part in self.nuisances.items():
            inputs[name], own = part.evaluate(x[self.nuisance_parameters[name]])
            value += own
        model = self.reward_model
        if "outcome" in inputs:
            model = self.linear.shifted(inputs.pop("outcome") - self.outcomes.given)
        rewards = self.swapped(model.rewards(self.reward_values(theta)))
        if self.opponent is not None:
            rewards = rewards + self.opponent.offset
        solver = self.solver.altered(**inputs) if inputs else self.solver
        if self.anchor is None:
            solution = solver.solve(rewards, self._etas(theta), near.solution if near else None)
        else:
            solution = solver.nearest(rewards, self._etas(theta), self.anchor)
        return State(model, solver, solution, value + self.counts.log_likelihood_ratio(solution.log_policies))

    def map_jacobian(self, theta: Floats, state: State, task: Callable[[slice, Floats], T]) -> list[T]:
        """`task(rows, jacobian)` over pieces of the log-probabilities' Jacobian in all of theta."""
        has_ratio = self._estimates_seat_etas
        others = {name: state.solver.input_jacobian(state.solution, name) for name in self._solver_parameters}

        def in_all_parameters(rows: slice, jacobian: Floats) -> T:
            if not has_ratio and jacobian.shape[1] == len(theta):
                return task(rows, jacobian)
            whole = np.zeros((len(jacobian), len(theta)))
            if has_ratio:  # the last columns are in the logs of the etas
                jacobian, in_etas = np.split(jacobian, [-len(self.eta)], axis=1)
                whole += in_etas @ self._seat_factors(theta)[1]
            whole[:, : jacobian.shape[1]] += jacobian
            for name, columns in others.items():
                whole[:, self.parameters[name]] = columns[rows]
            return task(rows, whole)

        slopes, columns = state.reward_model.slopes(self.reward_values(theta))
        return state.solver.map_jacobian(
            state.solution, self.swapped(slopes), columns, in_all_parameters, has_ratio
        )

    def score_and_information(self, theta: Floats, state: State) -> Floats:
        """The score (row 0) above the Fisher information, with the nuisances held fixed: (1 + p, p)."""

        def task(rows: slice, jacobian: Floats) -> Floats:
            expected = self.counts.totals[rows] * probabilities(state.solution.log_policies[rows])
            result = np.empty((1 + len(theta), len(theta)))
            result[0] = (self.counts.values[rows] - expected).dot(jacobian)
            if np.count_nonzero(expected) < len(expected):
                jacobian, expected = (each.compress(expected > 0, axis=0) for each in (jacobian, expected))
            jacobian *= np.sqrt(expected)[:, None]
            result[1:] = jacobian.T @ jacobian
            return result

        return reduce(add, self.map_jacobian(theta, state, task))

    def gradient(self, theta: Floats, x: Floats, state: State, weights: Floats) -> tuple[Floats, Floats]:
        """The gradient in theta and in `x` of `weights` @ log-probabilities + the nuisances' likelihood."""
        if not (state.solver.has_fast_vjp or self.nuisances):
            pieces = self.map_jacobian(theta, state, lambda rows, jacobian: weights[rows] @ jacobian)
            return np.asarray(sum(pieces)), x
        backward = state.solver.vjp(state.solution, weights)
        values = self.reward_values(theta)
        slopes, columns = state.reward_model.slopes(values)
        in_rewards = self.swapped(backward.rewards)
        cells = in_rewards.reshape(len(in_rewards), 1, -1)
        by_step = (cells @ slopes.reshape(len(slopes), cells.shape[2], -1))[:, 0]
        places = np.broadcast_to(columns, by_step.shape).ravel()
        in_theta = np.asarray(np.bincount(places, by_step.ravel(), len(theta)), dtype=float)
        if self._estimates_seat_etas:
            in_theta += np.asarray(backward.log_eta) @ self._seat_factors(theta)[1]
        for name in self._solver_parameters:
            in_theta[self.parameters[name]] = backward.inputs[name]

        in_x, inputs = np.empty_like(x), dict(backward.inputs)
        if "outcome" in self.nuisances:
            inputs["outcome"] = self.linear.known_factor(values) * cells.sum(axis=0).ravel()
        for name, part in self.nuisances.items():
            at = self.nuisance_parameters[name]
            in_x[at] = part.gradient(x[at], inputs[name])
        return in_theta, in_x

    def outcome_shift(self, x: Floats) -> Floats:
        """Each cell's mean outcome at `x`, less the one that the game was given."""
        return self.outcomes.evaluate(x[self.nuisance_parameters["outcome"]])[0] - self.outcomes.given

    def in_opponent(self, gradient: Gradient) -> Floats:
        """The part of `gradient` that is in the opponent's probabilities: (steps, S, actions)."""
        game = self.markov.game
        return gradient.inputs["opponent"].reshape(game.steps, game.shape[0], -1)

    def _etas(self, theta: Floats) -> tuple[float, ...]:
        if not self._estimates_seat_etas:
            return self.eta
        return tuple((self.eta[0] * self._seat_factors(theta)[0]).tolist())

    @cached_property
    def _estimates_seat_etas(self) -> bool:
        model = self.reward_model
        return ETA_RATIO in self.parameters or (isinstance(model, GroupedRewards) and model.are_seats)

    def _seat_factors(self, theta: Floats) -> tuple[Floats, Floats]:
        """What each seat's eta is multiplied by, and the derivatives of its logarithm in theta."""
        model, slopes = self.reward_model, np.zeros((len(self.eta), len(theta)))
        if isinstance(model, GroupedRewards):
            factors, slopes[:, model.eta_places] = model.seat_factors(theta)
            return factors, slopes
        slopes[1:, self.parameters[ETA_RATIO]] = np.eye(len(self.eta) - 1)
        log_ratios = np.clip(theta[self.parameters[ETA_RATIO]], -LARGEST_LOG_RATIO, LARGEST_LOG_RATIO)
        return np.exp(np.append(0.0, log_ratios)), slopes

    @cached_property
    def _solver_parameters(self) -> list[str]:
        own = self.reward_model.parameters
        return [name for name in self.parameters.blocks if name not in own and name != ETA_RATIO]

    @property
    def outcomes(self) -> MeanOutcomes:
        """The nuisance "outcome", where there must be one."""
        part = self.nuisances["outcome"]
        assert isinstance(part, MeanOutcomes)
        return part
