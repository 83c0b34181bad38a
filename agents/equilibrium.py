"""The public solvers and their results."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from ..envs.checks import Eta, Floats, Pair, affordable, numbers, precisions, whole
from ..envs.game import Game
from .concepts._parameters import Value, parameter_values
from .concepts.base import Concept
from .concepts.named import NAMED, as_concept
from .jit import one_blas_thread, readonly, threads
from .solvers._stages import matrix_stage
from .solvers._sweeps import backward_induction
from .solvers.base import MAX_ITERATIONS, Solution, Solver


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

    @property
    def payoffs(self) -> Floats:
        """(..., 2): each player's own expected payoff, without entropy."""
        return np.multiply.outer(self.payoff, [1.0, -1.0])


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
    residual = backward_induction(stage, None, logs, values, whole("max_iterations", max_iterations))
    logs, value = logs.reshape(*batch, m + n), values[0].reshape(batch)[()]
    policies = np.exp(logs)
    return MatrixEquilibrium(
        (policies[..., :m], policies[..., m:]), (logs[..., :m], logs[..., m:]), value, pair, residual
    )


@dataclass(frozen=True, eq=False, repr=False)
class Equilibrium:
    """The QRE of a game. Policies are (steps, points, actions); a stationary game or a tree has one step.

    Attributes:
        concept: The model of play, whose `name` says which.
        parameters: The values of its own parameters.
        solver, solution: The same equilibrium as the estimators work with it.
    """

    game: Game
    solver: Solver
    solution: Solution
    concept: Concept = NAMED["regularised"]
    parameters: Mapping[str, Value] = field(default_factory=dict)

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
        """Player 0's expected payoff, with the entropy that the concept counts: both, its own or none."""
        self._needs_equations("value")
        return self.solution.value

    @property
    def values(self) -> Floats:
        """V, which is `value` from each step and state of a Markov game: (H, S); a tree's is (1, 1)."""
        self._needs_equations("values")
        return readonly(self.solution.values[: self.game.steps])

    @cached_property
    def payoff(self) -> float:
        """Player 0's expected discounted payoff, without entropy."""
        return self.solver.payoff(self.policies, self.solution.rewards)

    @property
    def payoffs(self) -> Floats:
        """(players,): each one's own expected discounted payoff, without entropy."""
        return np.array([self.payoff, self.game.payoff_sum() - self.payoff])

    @property
    def residual(self) -> float:
        """The largest norm of a logit residual."""
        self._needs_equations("residual")
        return self.solution.residual

    def jacobian(self) -> Pair[Floats]:
        """Derivatives of `log_policies` in the weights, whose axes come last; exact for a named concept."""
        assert self.game.weights is not None
        weights = self.game.weights
        affordable("the whole Jacobian", 8 * self.solver.size * weights.size)
        table = np.empty((self.solver.size, weights.size))
        columns = np.atleast_2d(np.arange(weights.size).reshape(weights.shape))
        self.solver.map_jacobian(self.solution, self.game.features[None], columns, table.__setitem__)
        return self.solver.split(table.reshape(len(table), *weights.shape))

    def __repr__(self) -> str:
        eta = f"{self.eta[0]:g}" if self.eta[0] == self.eta[1] else f"({self.eta[0]:g}, {self.eta[1]:g})"
        concept = "" if self.concept.name == "regularised" else f" under {self.concept.name!r}"
        own = "".join(f", {name} {np.round(value, 6)}" for name, value in self.parameters.items())
        score = f"payoff {self.payoff:.6g}" if math.isnan(self.solution.value) else f"value {self.value:.6g}"
        return f"<Equilibrium of {self.game.name!r}{concept} at eta {eta}{own}: {score}>"

    def _needs_equations(self, attribute: str) -> None:
        if math.isnan(self.solution.value):
            raise AttributeError(
                f"the concept {self.concept.name!r} gives policies alone, so its play has no {attribute}; "
                "see .policies and .payoffs"
            )


def solver_for(game: Game, concept: str | Concept | None = None) -> Solver:
    """The solver of `concept` for this kind of game."""
    return as_concept(concept).solver(game)


def solve(
    game: Game,
    eta: Eta = 1.0,
    concept: str | Concept | None = None,
    *,
    parameters: Mapping[str, ArrayLike] | None = None,
    max_iterations: int = MAX_ITERATIONS,
) -> Equilibrium:
    """The QRE of `game`, whose weights and transitions must be known.

    By default it is the regularised one, which is unique. At each step and state, with
    Q = r + discount * P V (Liao et al. 2025, equations 8 to 11),

        mu = softmax(eta Q nu),  nu = softmax(-eta Q' mu),  V = mu' Q nu + (H(mu) - H(nu)) / eta.

    In a tree each information set's entropy is weighted by its seat's own probability of reaching it,
    which gives the QRE of the reduced normal form (Ling et al. 2018).

    Args:
        eta: The precision, or a pair with one for each seat.
        concept: "regularised"; "discrete_choice", where a player's V holds only its own entropy; "agent",
            where V holds none; or a `Concept` of your own. If there are several equilibria, the answer
            is where the principal branch first reaches `eta`.
        parameters: Values of your concept's own parameters, by name; by default their starts.
        max_iterations: Steps allowed, of Newton's method or along the branch, after which
            `ConvergenceError` is raised.
    """
    pair, concept = precisions(eta), as_concept(concept)
    solver, values = concept.solver(game), parameter_values(concept.name, concept.parameters, parameters)
    if values:
        solver = solver.altered(**{name: np.ravel(value) for name, value in values.items()})
    with one_blas_thread(threads(solver.size)):
        solution = solver.solve(game.rewards(), pair, limit=whole("max_iterations", max_iterations))
    return Equilibrium(game, solver, solution, concept, values)
