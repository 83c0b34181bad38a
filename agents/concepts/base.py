"""The interface of an equilibrium concept."""

from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Any

import numpy as np
from scipy import sparse

from ...envs.checks import Floats
from ...envs.game import Game
from ..solvers.base import Solver
from . import _differences as differences
from ._outputs import Inputs
from ._parameters import Parameter as Parameter
from ._parameters import checked_parameters
from ._solver import ConceptSolver


class Concept:
    """A model of play: from rewards, and any `parameters` of its own, to log-probabilities.

    A subclass needs only `log_policies`. Pass an instance as `concept=`.

    Attributes:
        name: What results call it; by default the name of the class.
        parameters: A `Parameter` for each further argument of `log_policies`, by name.

    Example:
        >>> from scipy.special import log_softmax
        >>> from quantal import agents, envs
        >>> class Naive(Concept):
        ...     "Each player answers an opponent who plays at random."
        ...
        ...     def log_policies(self, game, rewards, eta):
        ...         gains = rewards[0].mean(axis=-1), rewards[1].mean(axis=-2)
        ...         return [log_softmax(eta[i] * gains[i], axis=-1) for i in (0, 1)]
        >>> agents.solve(envs.matrix_game([[2, 0], [0, 0]]), concept=Naive()).policies[0].round(3)
        array([[[0.731, 0.269]]])
    """

    name: str = "Concept"
    parameters: Mapping[str, Parameter] = MappingProxyType({})

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if "name" not in vars(cls):
            cls.name = cls.__name__

    def log_policies(self, game: Game, rewards: Floats, eta: Floats, **parameters: Any) -> Sequence[Floats]:
        """The logs of each player's probabilities: (steps, points, actions), with -inf where illegal.

        They must be a smooth function of the arguments alone. They may broadcast over steps and points.

        Args:
            game: The rules. Its weights are None, so use `rewards`.
            rewards: Each player's own: (players, 1 or H, S, a_1, ..., a_N), or (players, 1, leaves) in a
                tree. In a zero-sum game `rewards[1]` is `-rewards[0]`.
            eta: (players,), each one's precision.
            parameters: The concept's own: a float for a number, and an array for a vector.
        """
        raise NotImplementedError(f"{self.name} must define log_policies(self, game, rewards, eta, ...)")

    def jvp(
        self, game: Game, rewards: Floats, eta: Floats, changes: Mapping[str, Any], **parameters: Any
    ) -> Sequence[Floats]:
        """The derivative of `log_policies` along `changes`, with 0 at illegal actions.

        By default it is found by fourth-order finite differences, to about 1e-10.

        Args:
            changes: For "rewards", "eta" and each parameter, a direction shaped as that argument.
        """
        return differences.jvp(self, _inputs(game, rewards, eta, parameters), changes)

    def vjp(
        self, game: Game, rewards: Floats, eta: Floats, cotangents: Sequence[Floats], **parameters: Any
    ) -> Mapping[str, Any]:
        """The gradient of the sum of `cotangents * log_policies` in "rewards", "eta" and each parameter.

        Each is shaped as its argument. In a zero-sum game, only the difference between the players' gradients
        in the rewards is used. The default takes finite differences in every reward.

        Args:
            cotangents: (steps, points, actions) for each player.
        """
        return differences.vjp(self, _inputs(game, rewards, eta, parameters), cotangents)

    def solver(
        self, game: Game, transitions: sparse.csr_array | None = None, frozen_seat: int | None = None
    ) -> Solver:
        """The concept in one game, with `transitions` in place of its own, and perhaps one seat frozen."""
        checked_parameters(self.name, self.parameters)
        if transitions is not None or getattr(game, "lacks_transitions", False):
            raise ValueError(
                f"the concept {self.name!r} needs the game's own transitions, since only a built-in concept "
                "can have them estimated; set them with game.replace(transitions=...)"
            )
        if frozen_seat is not None:
            raise ValueError(
                f"the concept {self.name!r} gives both players' policies, so it cannot respond to a fixed "
                "opponent; leave out seat=, or use a built-in concept"
            )
        own = {name for name in ("jvp", "vjp") if getattr(type(self), name) is not getattr(Concept, name)}
        return ConceptSolver(self, game, own)

    def __repr__(self) -> str:
        return f"<Concept {self.name!r}>"


def _inputs(game: Game, rewards: Floats, eta: Floats, parameters: Mapping[str, Any]) -> Inputs:
    return Inputs(game, np.asarray(rewards, dtype=float), np.asarray(eta, dtype=float), parameters)
