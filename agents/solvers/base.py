"""What a kind of game must supply so that solving, estimation and the torch layer are written once.

A solver's *rewards* are player 0's in a zero-sum game, (1 or H, *cells), and otherwise each player's own,
(N, 1 or H, *cells). Etas and policies come as a tuple with one for each player.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self, TypeVar

import numpy as np

from ...envs.checks import Floats, Ints, affordable
from ...envs.game import Game
from .path import Path

T = TypeVar("T")
MAX_ITERATIONS = 1000
#: Past this eta times the payoff range, rounding the largest payoffs hides the differences of the others.
MAX_STAKES = 1e11


def probabilities(logs: Floats) -> Floats:
    """exp, with 0 for what is so small that its products would be slow denormal numbers."""
    found = np.exp(logs)
    found[logs <= -200.0] = 0.0
    return found


class ConvergenceError(RuntimeError):
    """A solver or an estimator did not converge."""


@dataclass(frozen=True, eq=False)
class Solution:
    """A QRE with all players' decisions in flat vectors, which `Solver.split` takes apart.

    Attributes:
        values: Player 0's, with the entropy that the concept counts; their layout is the solver's own.
        value: The same for the whole game.
        residual: The largest norm of a logit residual.
    """

    rewards: Floats
    eta: tuple[float, ...]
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
        log_eta: In the logs of the etas.
        inputs: In each input that the solver was given by `altered`, by name and flat.
    """

    rewards: Floats
    log_eta: tuple[float, ...]
    inputs: Mapping[str, Floats] = field(default_factory=dict)


class Solver(ABC):
    """Solves one game for any rewards, and differentiates the solution."""

    game: Game
    #: The length of a flat vector.
    size: int
    #: Whether `vjp` costs about one solve. If not, derivatives in a few parameters are cheaper forward.
    has_fast_vjp = True

    def game_rewards(self) -> Floats:
        """The game's own rewards, as this solver takes them."""
        return self.game.rewards() if self.game.zero_sum else self.game.player_rewards()

    def game_features(self) -> Floats:
        """Their derivatives in the game's weights, as `map_jacobian` takes them."""
        return self.game.features[None] if self.game.zero_sum else self.game.features[:, None]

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
    def split(self, flat: Floats) -> tuple[Floats, ...]:
        """Writable views of `flat` (size, ...), one for each seat: (steps, points, actions, ...)."""

    @abstractmethod
    def solve(
        self,
        rewards: Floats,
        eta: tuple[float, ...],
        start: Solution | None = None,
        limit: int = MAX_ITERATIONS,
    ) -> Solution:
        """The QRE for `rewards`, or a `ConvergenceError`. `start` may save time, but cannot change it.

        Of several, it is the one at which the principal branch first reaches `eta`.
        """

    def nearest(
        self, rewards: Floats, eta: tuple[float, ...], log_policies: Floats, limit: int = MAX_ITERATIONS
    ) -> Solution:
        """The QRE nearest the flat `log_policies`, stable or not. It depends on the arguments alone.

        It is the one that Newton's method reaches in small steps. Where that leads to none, or far away, it
        is the end of a fixed-point homotopy from the same play, if that is nearer. From an equilibrium, such
        as a point of a `Path`, it gives that one as a `Solution`, which has derivatives. A solver with only
        one answer gives that.
        """
        return self.solve(rewards, eta, limit=limit)

    def response(self, rewards: Floats, eta: tuple[float, ...], log_policies: Floats) -> Floats:
        """The logit response at each decision, if all other play, one's own included, is `log_policies`.

        An equilibrium is its own response. Only a solver that can have several answers needs this.
        """
        raise NotImplementedError

    def paths(self, rewards: Floats, eta: tuple[float, ...]) -> list[Path]:
        """The principal branch from 0 to where it first reaches `eta`, as paths whose rows cover the game.

        There is one, except that each state of a general-sum game of one step has its own. Unless a solver
        can follow the branch, as here, a path is `solve` at rising etas, and may jump where that does.
        """
        span = math.log1p(max(eta) * float(np.ptp(rewards)) + 1)
        grid = np.expm1(np.linspace(0, span, 12 + int(4 * span)))
        grid /= grid[-1]

        def logs(t: float) -> Floats:
            scaled = (rewards, tuple(t * own for own in eta)) if t else (0 * rewards, eta)
            return self.solve(*scaled).log_policies

        def between(k: int, share: float) -> tuple[float, Floats]:
            t = float(grid[k] + share * (grid[k + 1] - grid[k]))
            return t, logs(t)

        affordable("the whole branch", 16.0 * len(grid) * self.size)
        return [Path(slice(0, self.size), grid, np.array([logs(t) for t in grid.tolist()]), between)]

    def later_crossings(self, solution: Solution) -> int:
        """How often the principal branch comes back to the etas of the `solution` that `solve` gave."""
        return 0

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
        N more parameters follow: the logs of the etas. Rows of illegal actions are 0.
        """

    @abstractmethod
    def vjp(self, solution: Solution, cotangent: Floats) -> Gradient:
        """The gradient of `cotangent @ solution.log_policies`; entries at illegal actions are ignored."""

    @abstractmethod
    def payoff(self, policies: Sequence[Floats], rewards: Floats) -> float:
        """The expected discounted sum of one player's `rewards` (1 or H, *cells) under any policies."""

    def payoffs(self, policies: Sequence[Floats], rewards: Floats) -> Floats:
        """(N,): each player's expected discounted payoff under any policies, without entropy."""
        if not self.game.zero_sum:
            return np.array([self.payoff(policies, own) for own in rewards])
        first = self.payoff(policies, rewards)
        return np.array([first, self.game.payoff_sum() - first])

    @abstractmethod
    def best_response(
        self, rewards: Floats, seat: int, policies: Sequence[Floats], eta: float | None = None
    ) -> tuple[Floats, float]:
        """`seat`'s best response to the other `policies`, and its value; `rewards` are its own, as above.

        With `eta` the response is soft and the value has its own entropy; with None it is pure.
        `policies[seat]` is not read.
        """

    @abstractmethod
    def respond(
        self,
        rewards: Floats,
        seat: int,
        opponent: Floats,
        eta: tuple[float, ...] | None,
        opponent_entropy: bool = True,
    ) -> tuple[Floats, float]:
        """In a zero-sum game, `seat`'s best response to the other's policy, and their value to player 0.

        With `eta` the response is soft and the value has the entropy terms; with None it is pure.
        """

    @abstractmethod
    def visits(self, policies: Sequence[Floats]) -> tuple[Floats, ...]:
        """How often an episode of `agents.rollout` reaches each seat's decisions: (steps, points)."""


def too_sharp(stakes: float) -> str:
    """Why a game with these `stakes` is not solved."""
    return (
        f"eta times the payoff range is {stakes:.3g}, and the limit is {MAX_STAKES:g}; lower eta or "
        "rescale the payoffs"
    )


def surely_mild(rewards: Floats, eta: float) -> bool:
    """Whether `rewards` are within `MAX_STAKES` at `eta`, by a bound that is far quicker than their range."""
    return 2 * eta * math.sqrt(np.vdot(rewards, rewards)) <= MAX_STAKES


def check_stakes(games: Floats, eta: float | Floats, live: Any = True) -> None:
    """Refuse `games` (..., cells) if the `live` cells of one are past `MAX_STAKES` at its `eta`."""
    with np.errstate(over="ignore"):
        ranges = games.max(-1, where=live, initial=-np.inf) - games.min(-1, where=live, initial=np.inf)
        if (stakes := float(np.max(eta * ranges, initial=0.0))) > MAX_STAKES:
            raise ConvergenceError(too_sharp(stakes))
