"""What a kind of game must supply so that solving, estimation and the torch layer are written once."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self, TypeVar

import numpy as np

from ...envs.checks import Floats, Ints, Pair
from ...envs.game import Game

T = TypeVar("T")
MAX_ITERATIONS = 1000


def probabilities(logs: Floats) -> Floats:
    """exp, with 0 for what is so small that its products would be slow denormal numbers."""
    found = np.exp(logs)
    found[logs <= -200.0] = 0.0
    return found


class ConvergenceError(RuntimeError):
    """A solver or an estimator stopped short of its answer."""


@dataclass(frozen=True, eq=False)
class Solution:
    """A QRE with both seats' decisions in flat vectors, which `Solver.split` takes apart.

    Attributes:
        values: Player 0's, with the entropy that the concept counts; their layout is the solver's own.
        value: The same for the whole game.
        residual: The largest norm of a logit residual.
    """

    rewards: Floats
    eta: Pair[float]
    log_policies: Floats
    values: Floats
    value: float
    residual: float

    @cached_property
    def policies(self) -> Floats:
        """The probabilities. A search passes many solutions whose logs are all that it reads."""
        return probabilities(self.log_policies)


@dataclass(frozen=True, eq=False)
class Gradient:
    """The gradient of a function of the log-probabilities.

    Attributes:
        rewards: Shaped as the rewards.
        log_eta: In the logs of the two etas.
        inputs: In each input that the solver was given by `altered`, by name and flat.
    """

    rewards: Floats
    log_eta: Pair[float]
    inputs: Mapping[str, Floats] = field(default_factory=dict)


class Solver(ABC):
    """Solves one game for any rewards, and differentiates the solution."""

    game: Game
    #: The length of a flat vector.
    size: int
    #: Whether `vjp` costs about one solve. If not, derivatives in a few parameters are cheaper forward.
    has_fast_vjp = True

    def altered(self, **inputs: Floats) -> Self:
        """A copy with other values, each a flat array, of inputs besides the rewards and the etas.

        Those are a concept's own parameters and, in a Markov game, "discount", "transitions" (the entries of
        the sparse matrix) and "opponent" (the probabilities of a frozen seat).
        """
        if inputs:
            raise ValueError(f"this game has no input {next(iter(inputs))!r} to alter")
        return self

    def game_inputs(self) -> dict[str, Floats]:
        """What `altered` needs to put another concept's solver in the same game: the discount, if any."""
        return {}

    def input_jacobian(self, solution: Solution, name: str) -> Floats:
        """(size, k): the log-probabilities' derivatives in "discount", or in a concept's own parameter."""
        raise NotImplementedError(f"{type(self).__name__} has no input {name!r}")

    @abstractmethod
    def split(self, flat: Floats) -> Pair[Floats]:
        """Writable views of `flat` (size, ...), one for each seat: (steps, points, actions, ...)."""

    @abstractmethod
    def solve(
        self, rewards: Floats, eta: Pair[float], start: Solution | None = None, limit: int = MAX_ITERATIONS
    ) -> Solution:
        """The QRE for `rewards`, shaped as `game.rewards()`, or a `ConvergenceError`."""

    @abstractmethod
    def map_jacobian(
        self,
        solution: Solution,
        features: Floats,
        columns: Ints,
        task: Callable[[slice, Floats], T],
        with_eta: bool = False,
    ) -> list[T]:
        """`task(rows, jacobian)` over pieces of the flat log-probabilities' Jacobian, maybe in threads.

        `features` is shaped as the rewards, with one more axis of length k. Its j-th entry is the reward's
        derivative, at step h, in parameter `columns[h, j]`; `columns` is (1 or H, k). With `with_eta`
        two more parameters follow: the logs of the etas. Rows of illegal actions are 0.
        """

    @abstractmethod
    def vjp(self, solution: Solution, cotangent: Floats) -> Gradient:
        """The gradient of `cotangent @ solution.log_policies`; entries at illegal actions are ignored."""

    @abstractmethod
    def payoff(self, policies: Pair[Floats], rewards: Floats) -> float:
        """Player 0's expected discounted payoff under any policies, without entropy."""

    @abstractmethod
    def respond(
        self,
        rewards: Floats,
        seat: int,
        opponent: Floats,
        eta: Pair[float] | None,
        opponent_entropy: bool = True,
    ) -> tuple[Floats, float]:
        """`seat`'s best response to the other's policy, and the game's value to player 0 under the two.

        With `eta` the response is soft and the value has the entropy terms; with None it is pure.
        """

    @abstractmethod
    def visits(self, policies: Pair[Floats]) -> Pair[Floats]:
        """How often an episode of `agents.rollout` reaches each seat's decisions: (steps, points)."""
