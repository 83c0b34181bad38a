"""The public solvers and their results."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from ..envs.checks import Eta, Floats, Pair, affordable, numbers, precisions, whole
from ..envs.game import Game
from ..envs.markov import MarkovGame
from ..envs.trees.tree import TreeGame
from .jit import one_blas_thread, readonly, threads
from .solvers._stages import matrix_stage
from .solvers._sweeps import induct
from .solvers.base import MAX_ITERATIONS, Solution, Solver
from .solvers.markov import MarkovSolver
from .solvers.tree import TreeSolver


@dataclass(frozen=True, eq=False)
class MatrixEquilibrium:
    """The QRE of a batch of matrix games.

    Attributes:
        policies: (mu, nu), of shapes (..., m) and (..., n).
        log_policies: Their logs, which stay finite where a probability underflows.
        value: mu' Q nu + H(mu) / eta_0 - H(nu) / eta_1, for each game.
        residual: The largest norm of a logit residual.
    """

    policies: Pair[Floats]
    log_policies: Pair[Floats] = field(repr=False)
    value: Floats
    eta: Pair[float]
    residual: float

    @property
    def payoff(self) -> Floats:
        """mu' Q nu for each game: player 0's expected payoff, without entropy."""
        mu, nu = (-np.sum(p * log, axis=-1) for p, log in zip(self.policies, self.log_policies, strict=True))
        return np.asarray(self.value - mu / self.eta[0] + nu / self.eta[1])[()]


def solve_matrix(
    payoffs: ArrayLike, eta: Eta = 1.0, *, max_iterations: int = MAX_ITERATIONS
) -> MatrixEquilibrium:
    """The unique QRE of each game: mu = softmax(eta Q nu) and nu = softmax(-eta Q' mu).

    Args:
        payoffs: (..., m, n), paid to player 0, who picks the row.
        eta: The precision, or a pair with one for each seat.
        max_iterations: Newton steps allowed for each game, after which `ConvergenceError` is raised.

    A game's policies can differ by about 1e-12 with the batch that it is in, but not with the threads.

    Example:
        >>> solve_matrix([[2.0, 0.0], [0.0, 1.0]], eta=1e4).policies[0].round(3)
        array([0.333, 0.667])
    """
    table, pair = numbers("payoffs", payoffs), precisions(eta)
    if table.ndim < 2 or 0 in table.shape[-2:]:
        raise ValueError(f"payoffs has shape {table.shape}; it must be (..., m, n), with m and n at least 1")
    *batch, m, n = table.shape
    stage = matrix_stage(table.reshape(-1, m, n), np.array([[*pair, 1 / pair[0], 1 / pair[1]]]))
    count = stage.rewards.shape[1]
    logs, values = np.empty((1, count, m + n)), np.empty((2, count))
    residual = induct(stage, None, logs, values, whole("max_iterations", max_iterations))
    logs, value = logs.reshape(*batch, m + n), values[0].reshape(batch)[()]
    policies = np.exp(logs)
    return MatrixEquilibrium(
        (policies[..., :m], policies[..., m:]), (logs[..., :m], logs[..., m:]), value, pair, residual
    )


@dataclass(frozen=True, eq=False, repr=False)
class Equilibrium:
    """The QRE of a game. Policies are (steps, points, actions); a stationary game or a tree has one step."""

    game: Game
    solver: Solver
    solution: Solution

    @property
    def eta(self) -> Pair[float]:
        """Each seat's precision."""
        return self.solution.eta

    @property
    def policies(self) -> Pair[Floats]:
        """(mu, nu); for a Markov game (H, S, m) and (H, S, n)."""
        return self.solver.split(readonly(self.solution.policies))

    @property
    def log_policies(self) -> Pair[Floats]:
        """The logs of `policies`: finite for every legal action, and -inf for the others."""
        return self.solver.split(readonly(self.solution.log_policies))

    @property
    def value(self) -> float:
        """Player 0's expected payoff with both entropy terms."""
        return self.solution.value

    @property
    def values(self) -> Floats:
        """V, the regularised value of each step and state of a Markov game: (H, S); a tree's is (1, 1)."""
        return readonly(self.solution.values[: self.game.steps])

    @cached_property
    def payoff(self) -> float:
        """Player 0's expected discounted payoff, without entropy."""
        return self.solver.payoff(self.policies, self.solution.rewards)

    @property
    def residual(self) -> float:
        """The largest norm of a logit residual."""
        return self.solution.residual

    def jacobian(self) -> Pair[Floats]:
        """Exact derivatives of `log_policies` in the game's weights, whose axes come last."""
        assert self.game.weights is not None
        weights = self.game.weights
        affordable("the whole Jacobian", 8 * self.solver.size * weights.size)
        table = np.empty((self.solver.size, weights.size))
        columns = np.atleast_2d(np.arange(weights.size).reshape(weights.shape))
        self.solver.map_jacobian(self.solution, self.game.features[None], columns, table.__setitem__)
        return self.solver.split(table.reshape(len(table), *weights.shape))

    def __repr__(self) -> str:
        eta = f"{self.eta[0]:g}" if self.eta[0] == self.eta[1] else f"({self.eta[0]:g}, {self.eta[1]:g})"
        return f"<Equilibrium of {self.game.name!r} at eta {eta}: value {self.value:.6g}>"


def solver_for(game: Game) -> Solver:
    """The solver for this kind of game."""
    if isinstance(game, MarkovGame):
        return MarkovSolver(game)
    if isinstance(game, TreeGame):
        return TreeSolver(game)
    raise TypeError(
        f"game is a {type(game).__name__}; build one with envs.MarkovGame, envs.matrix_game or envs.TreeGame"
    )


def solve(game: Game, eta: Eta = 1.0, *, max_iterations: int = MAX_ITERATIONS) -> Equilibrium:
    """The unique QRE of `game`, whose weights and transitions must be known.

    At each step and state, with Q = r + discount * P V (Liao et al. 2025, equations 8 to 11),

        mu = softmax(eta Q nu),  nu = softmax(-eta Q' mu),  V = mu' Q nu + (H(mu) - H(nu)) / eta.

    In a tree each information set's entropy is weighted by its seat's own probability of reaching it,
    which gives the QRE of the reduced normal form (Ling et al. 2018), not agent QRE.

    Args:
        eta: The precision, or a pair with one for each seat.
        max_iterations: Newton steps allowed, after which `ConvergenceError` is raised.
    """
    pair, solver = precisions(eta), solver_for(game)
    with one_blas_thread(threads(solver.size)):
        solution = solver.solve(game.rewards(), pair, limit=whole("max_iterations", max_iterations))
    return Equilibrium(game, solver, solution)
