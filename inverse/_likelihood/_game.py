"""The likelihood of one game's plays, for any kind of game."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ...agents.solvers.base import Gradient, Solution, Solver, probabilities
from ...agents.solvers.markov import MarkovSolver
from ...envs.checks import Floats, Ints, Pair
from ...envs.game import linear_rewards
from ...envs.markov import MarkovGame
from .._inputs._nuisance import Nuisance
from .._inputs._opponent import ModelledOpponent

# What a block is thinned to: this many separate games, or a share of its steps with this many plays a weight.
PILOT_STATES, PILOT_SHARE, PILOT_PLAYS = 3000, 0.1, 200
COSTLY = 1e6  # the size of a Jacobian from which every one counts


class State(NamedTuple):
    """A block at one parameter. `value` is its log-likelihood less that of the observed frequencies."""

    solver: Solver
    solution: Solution
    known: Floats | None
    value: float


@dataclass(frozen=True, eq=False)
class Block:
    """Counts at a game's decision points, and how the parameters theta set its rewards.

    Attributes:
        counts: Flat, as `solver.split` takes apart.
        columns: (1 or H, d): where each feature's weight sits in theta.
        known: The known reward, (1 or H, ...). It is multiplied by `theta[scale]` if `scale` is given.
        ratio: Where log(eta_1 / eta_0) sits in theta, if it is estimated.
        nuisances: By what they estimate: "transitions", "opponent" or "outcome".
        discount: Where the discount sits in theta, if it is estimated.
        opponent: The model of an opponent who was seen too thinly to be a nuisance.
    """

    solver: Solver
    counts: Floats
    columns: Ints
    known: Floats | None
    eta: Pair[float]
    scale: int | None = None
    ratio: int | None = None
    nuisances: dict[str, Nuisance] = field(default_factory=dict)
    discount: int | None = None
    opponent: ModelledOpponent | None = None

    @cached_property
    def totals(self) -> Floats:
        """For each entry, the count of its decision point."""
        sums = [np.einsum("hsa->hs", counts) for counts in self.solver.split(self.counts)]
        small = all(each.max(initial=0) < 256 and (each == each.round()).all() for each in sums)
        totals = np.empty(len(self.counts), np.uint8 if small else float)  # thin plays need little memory
        for total, each in zip(self.solver.split(totals), sums, strict=True):
            total[:] = each[..., None]
        return totals

    @cached_property
    def _seen(self) -> tuple[Ints, Floats, Floats]:
        seen = np.flatnonzero(self.counts > 0)
        return seen, self.counts[seen], np.log(self.counts[seen] / self.totals[seen])

    @property
    def seen(self) -> Ints:
        """The entries that have a count."""
        return self._seen[0]

    @property
    def markov(self) -> MarkovSolver:
        """The solver, where the game must be a Markov game."""
        assert isinstance(self.solver, MarkovSolver)
        return self.solver

    def log_likelihood(self, state: State) -> float:
        """The sum of the log-probabilities of the observed actions."""
        seen, counts, _ = self._seen
        return float(counts @ state.solution.log_policies[seen])

    @cached_property
    def pieces(self) -> dict[str, slice]:
        """Where each nuisance sits in the block's vector x."""
        ends = np.cumsum([0, *(len(part.start) for part in self.nuisances.values())])
        return {name: slice(*ends[i : i + 2]) for i, name in enumerate(self.nuisances)}

    @property
    def features(self) -> Floats:
        """The features that have a parameter."""
        return self.solver.game.features[..., : self.columns.shape[1]]

    def rewards(self, theta: Floats, known: Floats | None) -> Floats:
        """The rewards at `theta`. A model that is not linear overrides this and `slopes`."""
        if known is None:
            return linear_rewards(self.features, theta[self.columns])
        fixed = known if self.scale is None else theta[self.scale] * known
        return fixed + linear_rewards(self.features, theta[self.columns]) if self.columns.size else fixed

    def slopes(self, theta: Floats, known: Floats | None) -> tuple[Floats, Ints]:
        """The rewards' derivatives, as `Solver.map_jacobian` takes them."""
        return self._own_slopes if known is self.known else self._stack(known)

    @cached_property
    def _own_slopes(self) -> tuple[Floats, Ints]:
        return self._stack(self.known)

    @cached_property
    def _mean_outcomes(self) -> Floats:
        return self.nuisances["outcome"].evaluate(self.nuisances["outcome"].start)[0]

    def _stack(self, known: Floats | None) -> tuple[Floats, Ints]:
        if known is None or self.scale is None:
            return self.features[None], self.columns
        features = np.broadcast_to(self.features, (len(known), *self.features.shape))
        columns = np.column_stack([self.columns, np.full(len(self.columns), self.scale)])
        return np.concatenate([features, known[..., None]], axis=-1), columns

    def thinned(self) -> "Block":
        """The likelihood of some of the plays, if the whole is costly and a part is cheap; else itself."""
        solver = self.solver
        if type(self) is not Block or self.nuisances or not isinstance(solver, MarkovSolver):
            return self
        if self.discount is not None or self.opponent is not None:
            return self
        return self._on_some_states(solver.game) if solver.game.horizon == 1 else self._on_last_steps(solver)

    def _on_some_states(self, game: MarkovGame) -> "Block":
        counts = self.counts.reshape(game.shape[0], -1)
        visited = np.flatnonzero(counts @ np.ones(counts.shape[1]))
        if len(visited) < 2 * PILOT_STATES:
            return self
        kept = np.sort(np.random.default_rng(0).choice(visited, PILOT_STATES, replace=False))
        part = MarkovGame(game.features[kept], horizon=1, legal=[mask[kept] for mask in game.legal])
        known = None if self.known is None else self.known[:, kept]
        return replace(self, solver=MarkovSolver(part), counts=counts[kept].ravel(), known=known)

    def _on_last_steps(self, solver: MarkovSolver) -> "Block":
        """Play in the last steps does not depend on the earlier ones, so they are a game of their own."""
        steps, count = max(2, int(PILOT_SHARE * solver.steps)), max(self.columns.size, 1)
        if solver.steps < 4 * steps or len(self.columns) > 1 or count * solver.size < COSTLY:
            return self
        counts = self.counts.reshape(solver.steps, -1)[-steps:].ravel()
        if counts.sum() < PILOT_PLAYS * count:
            return self
        known = None if self.known is None else self.known[-steps:]
        return replace(self, solver=solver.ending(steps), counts=counts, known=known)

    def evaluate(self, theta: Floats, x: Floats, near: State | None) -> State:
        """Solve the game at `theta`, with the nuisances at `x`."""
        solver, known, value, inputs = self.solver, self.known, 0.0, {}
        for name, part in self.nuisances.items():
            inputs[name], own = part.evaluate(x[self.pieces[name]])
            value += own
        if "outcome" in inputs:
            assert known is not None
            known = known + (inputs.pop("outcome") - self._mean_outcomes).reshape(known.shape[1:])
        discount = None if self.discount is None else float(theta[self.discount])
        if inputs or discount is not None:
            assert isinstance(solver, MarkovSolver)
            solver = solver.altered(
                **inputs, **({} if discount is None else {"discount": np.array([discount])})
            )
        eta = self.eta
        if self.ratio is not None:
            eta = (eta[0], eta[0] * float(np.exp(np.clip(theta[self.ratio], -20, 20))))
        rewards = self.rewards(theta, known)
        if self.opponent is not None:
            rewards = rewards + self.opponent.offset
        if discount is not None:  # its gradient needs that in each step's rewards
            rewards = np.broadcast_to(rewards, (solver.game.steps, *rewards.shape[1:])).copy()
        solution = solver.solve(rewards, eta, near.solution if near else None)
        seen, counts, logs = self._seen
        return State(solver, solution, known, value + float(counts @ (solution.log_policies[seen] - logs)))

    def map_jacobian(self, theta: Floats, state: State, task: Any) -> list[Any]:
        """`task(rows, jacobian)` over pieces of the log-probabilities' Jacobian in all of theta."""

        patience = None if self.discount is None else discount_slopes(state)

        def widened(rows: slice, jacobian: Floats) -> Any:
            if self.ratio is None and jacobian.shape[1] == len(theta):
                return task(rows, jacobian)
            full = np.zeros((len(jacobian), len(theta)))
            used = jacobian.shape[1] - 2 * (self.ratio is not None)
            full[:, :used] = jacobian[:, :used]
            if self.ratio is not None:
                full[:, self.ratio] = jacobian[:, -1]
            if patience is not None:
                full[:, self.discount] = patience[rows]
            return task(rows, full)

        slopes = self.slopes(theta, state.known)
        return state.solver.map_jacobian(state.solution, *slopes, widened, self.ratio is not None)

    def moments(self, theta: Floats, state: State) -> Floats:
        """The score (row 0) above the Fisher information, with the nuisances held fixed: (1 + p, p)."""

        def task(rows: slice, jacobian: Floats) -> Floats:
            expected = self.totals[rows] * probabilities(state.solution.log_policies[rows])
            result = np.empty((1 + len(theta), len(theta)))
            result[0] = (self.counts[rows] - expected) @ jacobian
            if not expected.all():
                jacobian, expected = (each.compress(expected > 0, axis=0) for each in (jacobian, expected))
            jacobian *= np.sqrt(expected)[:, None]
            result[1:] = jacobian.T @ jacobian
            return result

        return np.asarray(sum(self.map_jacobian(theta, state, task)))

    def gradient(self, theta: Floats, x: Floats, state: State, weights: Floats) -> tuple[Floats, Floats]:
        """The gradient in theta and in `x` of `weights` @ log-probabilities + the nuisances' likelihood."""
        pulled = state.solver.vjp(state.solution, weights)
        slopes, columns = self.slopes(theta, state.known)
        steps = len(pulled.rewards)
        cells = pulled.rewards.reshape(steps, 1, -1)
        each = (cells @ slopes.reshape(len(slopes), cells.shape[2], -1))[:, 0]
        places = np.broadcast_to(columns, each.shape).ravel()
        score = np.asarray(np.bincount(places, each.ravel(), len(theta)), dtype=float)
        if self.ratio is not None:
            score[self.ratio] = pulled.log_eta[1]
        if self.discount is not None:
            score[self.discount] = np.vdot(pulled.rewards, continuation(state))
        slope = np.empty_like(x)
        for name, part in self.nuisances.items():
            if name == "outcome":
                outer = cells.sum(axis=0) * (1.0 if self.scale is None else theta[self.scale])
            elif name == "opponent":
                outer = self.in_opponent(pulled)
            else:
                outer = pulled.inputs["transitions"]
            slope[self.pieces[name]] = part.gradient(x[self.pieces[name]], outer.ravel())
        return score, slope

    def in_opponent(self, gradient: Gradient) -> Floats:
        """The part of `gradient` that is in the opponent's probabilities."""
        return gradient.inputs["opponent"].reshape(self.solver.game.steps, self.markov.game.shape[0], -1)


def continuation(state: State) -> Floats:
    """The expected value of the next state, which is also the derivative of Q in the discount."""
    assert isinstance(state.solver, MarkovSolver)
    return state.solver.continuation(state.solution)


def discount_slopes(state: State) -> Floats:
    """The derivatives of the log-probabilities in the discount."""
    slopes, column = np.empty((state.solver.size, 1)), np.zeros((1, 1), dtype=int)
    state.solver.map_jacobian(state.solution, continuation(state)[..., None], column, slopes.__setitem__)
    return slopes[:, 0]
