"""The concepts that have a name. They differ in whose entropy enters the value of going on."""

from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from typing import Any

import numpy as np
from scipy import sparse

from ...envs.checks import Floats, expect_shape, numbers, player_precisions
from ...envs.game import Game
from ...envs.simultaneous import SimultaneousGame
from ..solvers._kinds import checked_tree, regularised_solver
from ..solvers._logit._derivatives import LogitMarkovSolver
from ..solvers._logit._markov import OneStepSolver
from ..solvers._logit._tree import AgentTreeSolver
from ..solvers.base import Solution, Solver
from ..solvers.markov import MarkovSolver
from ._parameters import checked_parameters, parameter_values
from .base import Concept


class _BuiltIn(Concept):
    """A concept with a solver of its own, which answers the public methods exactly."""

    def log_policies(self, game: Game, rewards: Floats, eta: Floats, **parameters: Any) -> Sequence[Floats]:
        solver, solution = self._solved(game, rewards, eta, parameters)
        return solver.split(solution.log_policies)

    def jvp(
        self, game: Game, rewards: Floats, eta: Floats, changes: Mapping[str, Any], **parameters: Any
    ) -> Sequence[Floats]:
        solver, solution = self._solved(game, rewards, eta, parameters)
        change = _for_solver("the change of rewards", game, changes.get("rewards", np.zeros_like(rewards)))
        table = np.empty((solver.size, 1 + game.players))
        solver.map_jacobian(solution, change[..., None], np.zeros((1, 1), int), table.__setitem__, True)
        return solver.split(table @ [1.0, *np.divide(changes.get("eta", 0.0), solution.eta)])

    def vjp(
        self, game: Game, rewards: Floats, eta: Floats, cotangents: Sequence[Floats], **parameters: Any
    ) -> Mapping[str, Any]:
        solver, solution = self._solved(game, rewards, eta, parameters)
        flat = np.empty(solver.size)
        for view, table in zip(solver.split(flat), cotangents, strict=True):
            view[...] = table
        gradient = solver.vjp(solution, flat)
        own = np.stack([gradient.rewards, -gradient.rewards]) / 2 if game.zero_sum else gradient.rewards
        return {"rewards": own, "eta": np.divide(gradient.log_eta, solution.eta)}

    def _solved(
        self, game: Game, rewards: Floats, eta: Any, parameters: Mapping[str, Any]
    ) -> tuple[Solver, Solution]:
        parameter_values(self.name, self.parameters, parameters)
        solver = self.solver(game)
        return solver, solver.solve(
            _for_solver("rewards", game, rewards), player_precisions(eta, game.players)
        )


class Regularised(_BuiltIn):
    """Each player's value holds its own entropy, less its opponent's."""

    name = "regularised"

    def solver(
        self, game: Game, transitions: sparse.csr_array | None = None, frozen_seat: int | None = None
    ) -> Solver:
        return regularised_solver(game, transitions, frozen_seat)


class DiscreteChoice(_BuiltIn):
    """Each player's value holds its own entropy, as when it expects logit shocks to its rewards."""

    name = "discrete_choice"

    def solver(
        self, game: Game, transitions: sparse.csr_array | None = None, frozen_seat: int | None = None
    ) -> Solver:
        if not isinstance(game, SimultaneousGame):
            checked_tree(game, transitions, frozen_seat)
            raise ValueError(
                "the concept 'discrete_choice' is for Markov games, and this game is a tree; "
                + ("use 'regularised' or 'agent'" if game.zero_sum else "use 'agent'")
            )
        if frozen_seat is not None and game.zero_sum:
            return MarkovSolver(game, transitions, frozen_seat, opponent_entropy=False)
        if game.horizon == 1 and game.zero_sum:
            return OneStepSolver(game, None, own_entropy=True)
        return LogitMarkovSolver(game, transitions, frozen_seat, own_entropy=True)


class AgentQRE(_BuiltIn):
    """Values hold no entropy: each decision is a logit response to expected payoffs."""

    name = "agent"

    def solver(
        self, game: Game, transitions: sparse.csr_array | None = None, frozen_seat: int | None = None
    ) -> Solver:
        if not isinstance(game, SimultaneousGame):
            return AgentTreeSolver(checked_tree(game, transitions, frozen_seat))
        if game.horizon == 1 and game.zero_sum:
            return OneStepSolver(game, frozen_seat, own_entropy=False)
        return LogitMarkovSolver(game, transitions, frozen_seat, own_entropy=False)


NAMED: dict[str, Concept] = {each.name: each for each in (Regularised(), DiscreteChoice(), AgentQRE())}
_SPELLINGS = {"regularized": "regularised", "discrete-choice": "discrete_choice"}


def as_concept(concept: str | Concept | None, game: object = None) -> Concept:
    """The concept that a `concept=` argument asks for. The default is that of `game`, if one is given."""
    if concept is None and isinstance(game, Game) and not game.zero_sum:
        return NAMED["discrete_choice" if game.simultaneous else "agent"]
    if concept is None:
        return NAMED["regularised"]
    choices = ", ".join(map(repr, NAMED))
    if isinstance(concept, str):
        if (name := _SPELLINGS.get(concept, concept)) in NAMED:
            return NAMED[name]
        near = get_close_matches(concept.lower(), NAMED, n=1)
        hint = f"did you mean {near[0]!r}?" if near else f"choose from: {choices}"
        raise ValueError(f"there is no concept {concept!r}; {hint}")
    if isinstance(concept, type) and issubclass(concept, Concept):
        raise TypeError(f"concept is the class {concept.__name__}; pass an instance, {concept.__name__}()")
    if not isinstance(concept, Concept):
        raise TypeError(
            f"concept is a {type(concept).__name__}; it must be {choices}, or an instance of a subclass of "
            "agents.Concept"
        )
    taken = concept.name in (*NAMED, *_SPELLINGS) and not isinstance(concept, _BuiltIn)
    if taken or not (isinstance(concept.name, str) and concept.name):
        raise ValueError(
            f"{type(concept).__name__}.name is {concept.name!r}; it must be text other than {choices}"
        )
    checked_parameters(concept.name, concept.parameters)
    return concept


def is_named(concept: Concept) -> bool:
    """Whether `concept` is one of ours, and not a user's."""
    return concept.name in NAMED


def _for_solver(name: str, game: Game, rewards: Floats) -> Floats:
    """Each player's own `rewards`, as a solver takes them: in a zero-sum game, player 0's part."""
    table, players, cells = numbers(name, rewards), game.players, game.cells
    shapes = {"(players, 1, ...)": (players, 1, *cells), "(players, H, ...)": (players, game.steps, *cells)}
    expect_shape(name, table.shape, shapes)
    if not game.zero_sum:
        return table
    own_sums = 0.0 if game.totals is None or game.weights is None else game.player_rewards().sum(axis=0)
    if (
        min(np.abs(table[0] + table[1] - sums).max() for sums in (0.0, own_sums))
        > 1e-12 * np.abs(table).max()
    ):
        raise ValueError(f"{name} must be zero-sum for a built-in concept: player 1's are minus player 0's")
    return np.asarray(table[0])
