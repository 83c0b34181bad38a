"""Solving a game, and the result."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from ..envs.checks import Eta, Floats, affordable, player_precisions, whole
from ..envs.game import Game
from ..envs.progress import announced
from ..envs.simultaneous import SimultaneousGame
from .concepts._parameters import Value, parameter_values
from .concepts.base import Concept
from .concepts.named import NAMED, as_concept, is_named
from .jit import one_blas_thread, readonly, threads
from .solvers.base import MAX_ITERATIONS, Solution, Solver, check_stakes, surely_mild

SELECTIONS = {
    "unique": "",
    "principal": ", first on the principal branch",
    "later": ", at another crossing of the principal branch",
    "nearest": ", nearest the given play",
}
#: Up to this many probabilities, an equilibrium's text says whether its branch has other crossings.
QUICK = 200


@dataclass(frozen=True, eq=False, repr=False)
class Equilibrium:
    """The QRE of a game. Policies are (steps, points, actions); a stationary game or a tree has one step.

    Attributes:
        concept: The model of play, whose `name` says which.
        parameters: The values of its own parameters.
        selection: Which equilibrium this is: "unique" if the concept has no other; "principal" where the
            principal branch first reaches eta; "later" where it comes back; or "nearest" to given play.
        solver, solution: The same equilibrium as the estimators work with it.
    """

    game: Game
    solver: Solver
    solution: Solution
    concept: Concept = NAMED["regularised"]
    parameters: Mapping[str, Value] = field(default_factory=dict)
    selection: str = "unique"

    @property
    def eta(self) -> tuple[float, ...]:
        """Each seat's precision."""
        return self.solution.eta

    @property
    def policies(self) -> tuple[Floats, ...]:
        """An array for each player; for a zero-sum Markov game (H, S, m) and (H, S, n)."""
        return self.solver.split(readonly(self.solution.policies))

    @property
    def log_policies(self) -> tuple[Floats, ...]:
        """The logs of `policies`: finite for every legal action, and -inf for the others."""
        return self.solver.split(readonly(self.solution.log_policies))

    @property
    def value(self) -> float:
        """Player 0's expected payoff plus the entropy terms of the concept."""
        self._needs_equations("value")
        return self.solution.value

    @property
    def values(self) -> Floats:
        """V, which is `value` from each step and state of a Markov game: (H, S); a tree's is (1, 1)."""
        self._needs_equations("values")
        return readonly(self.solution.values[: self.game.steps])

    @property
    def payoff(self) -> float:
        """Player 0's expected discounted payoff, without entropy."""
        return float(self.payoffs[0])

    @cached_property
    def payoffs(self) -> Floats:
        """(players,): each one's own expected discounted payoff, without entropy."""
        return readonly(self.solver.payoffs(self.policies, self.solution.rewards))

    @cached_property
    def other_crossings(self) -> int:
        """How many more times the principal branch crosses this eta after the first.

        Each is another equilibrium. They are sought on first use, by following the branch to 100 times eta.
        Where states have branches of their own, it is the sum over them.
        """
        first = self.solution
        if self.selection not in ("principal", "unique"):
            first = self.solver.solve(first.rewards, first.eta)
        return self.solver.later_crossings(first)

    @property
    def residual(self) -> float:
        """The largest norm of the error in the equilibrium equations, in logits."""
        self._needs_equations("residual")
        return self.solution.residual

    def jacobian(self) -> tuple[Floats, ...]:
        """Derivatives of `log_policies` in the weights, whose axes come last; exact for a named concept."""
        assert self.game.weights is not None
        weights = self.game.weights
        affordable("the whole Jacobian", 8 * self.solver.size * weights.size)
        table = np.empty((self.solver.size, weights.size))
        columns = np.atleast_2d(np.arange(weights.size).reshape(weights.shape))
        self.solver.map_jacobian(self.solution, self.solver.game_features(), columns, table.__setitem__)
        return self.solver.split(table.reshape(len(table), *weights.shape))

    def __repr__(self) -> str:
        eta = f"{self.eta[0]:g}" if len(set(self.eta)) == 1 else _listed(self.eta)
        concept = "" if self.concept.name == "regularised" else f" under {self.concept.name!r}"
        own = "".join(f", {name} {np.round(value, 6)}" for name, value in self.parameters.items())
        score = f"payoff {self.payoff:.6g}" if math.isnan(self.solution.value) else f"value {self.value:.6g}"
        if not self.game.zero_sum:
            score = f"payoffs {_listed(self.payoffs)}{SELECTIONS[self.selection]}"
            if self.selection == "principal" and self.solver.size <= QUICK and self.other_crossings:
                score += f", which crosses this eta {self.other_crossings} more time(s)"
        return f"<Equilibrium of {self.game.name!r}{concept} at eta {eta}{own}: {score}>"

    def _needs_equations(self, attribute: str) -> None:
        if math.isnan(self.solution.value):
            raise AttributeError(
                f"the concept {self.concept.name!r} defines only policies, so the result has no {attribute}; "
                "see .policies and .payoffs"
            )


def _listed(numbers: Iterable[float]) -> str:
    return f"({', '.join(f'{number:g}' for number in numbers)})"


def solver_for(game: Game, concept: str | Concept | None = None) -> Solver:
    """The solver of `concept` for this kind of game."""
    return as_concept(concept, game).solver(game)


@announced("Solving")
def solve(
    game: Game,
    eta: Eta = 1.0,
    concept: str | Concept | None = None,
    *,
    parameters: Mapping[str, ArrayLike] | None = None,
    max_iterations: int = MAX_ITERATIONS,
) -> Equilibrium:
    """The QRE of `game`, whose weights and transitions must be known.

    In a zero-sum game it is by default the regularised one, which is unique. At each step and state, with
    Q = r + discount * P V (Liao et al. 2025, equations 8 to 11),

        mu = softmax(eta Q nu),  nu = softmax(-eta Q' mu),  V = mu' Q nu + (H(mu) - H(nu)) / eta.

    In a tree each information set's entropy is weighted by its seat's own probability of reaching it,
    which gives the QRE of the reduced normal form (Ling et al. 2018).

    In a general-sum game the default is "discrete_choice", or in a tree "agent".

    Args:
        eta: The precision, or a list with one for each seat.
        concept: "regularised"; "discrete_choice", where a player's V holds only its own entropy; "agent",
            where V holds none; or a `Concept` of your own. If there are several equilibria, the answer
            is where the principal branch first reaches `eta`.
        parameters: Values of your concept's own parameters, by name; by default their starting values.
        max_iterations: Steps allowed, of Newton's method or along the branch, after which
            `ConvergenceError` is raised.
    """
    setting = Setting(game, concept, parameters)
    return setting.principal(setting.precisions(eta), whole("max_iterations", max_iterations))


class Setting:
    """A game under a concept with given parameters, ready to be solved at any eta."""

    def __init__(
        self, game: Game, concept: str | Concept | None, parameters: Mapping[str, ArrayLike] | None
    ) -> None:
        self.game, self.concept = game, as_concept(concept, game)
        self.solver = self.concept.solver(game)
        self.values = parameter_values(self.concept.name, self.concept.parameters, parameters)
        if self.values:
            self.solver = self.solver.altered(
                **{name: np.ravel(value) for name, value in self.values.items()}
            )
        self.rewards = self.solver.game_rewards()
        #: Whether the concept has only one answer here.
        self.unique = type(self.solver).nearest is Solver.nearest

    def precisions(self, eta: Eta) -> tuple[float, ...]:
        """A user's `eta` for each seat. The zero-sum solvers do not check the stakes, so this does."""
        etas = player_precisions(eta, self.game.players)
        game, rewards = self.game, self.rewards
        if game.zero_sum and is_named(self.concept) and not surely_mild(rewards, max(etas)):
            live = game.live.reshape(len(game.live), -1) if isinstance(game, SimultaneousGame) else True
            check_stakes(rewards.reshape(len(rewards), *np.shape(live)[:1], -1), max(etas), live)
        return etas

    def principal(self, eta: tuple[float, ...], limit: int = MAX_ITERATIONS) -> Equilibrium:
        """Where the principal branch first reaches `eta`."""
        with one_blas_thread(threads(self.solver.size)):
            return self._result(self.solver.solve(self.rewards, eta, limit=limit), "principal")

    def nearest(
        self, eta: tuple[float, ...], log_policies: Floats, selection: str = "nearest"
    ) -> Equilibrium:
        """The equilibrium nearest the flat `log_policies`."""
        return self._result(self.solver.nearest(self.rewards, eta, log_policies), selection)

    def _result(self, solution: Solution, selection: str) -> Equilibrium:
        which = "unique" if self.unique else selection
        return Equilibrium(self.game, self.solver, solution, self.concept, self.values, which)
