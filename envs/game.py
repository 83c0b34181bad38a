"""What every kind of game offers to environments, solvers and estimators."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import fields, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from ._names import Contexts, standard_seats
from .checks import Bools, Floats, Labels, expect_shape, frozen, in_order, numbers
from .formulas.record import Formula

if TYPE_CHECKING:
    from .simulator import Simulator


class Origin(NamedTuple):
    """A catalogue game's name and options, without its weights.

    Attributes:
        own_discount: Whether its discount was asked for, and is not just the default.
    """

    name: str
    options: dict[str, Any]
    own_discount: bool = False


class Game(ABC):
    """A game of N players whose rewards are `known_reward + features @ weights`.

    Each seat decides at its own *points*: the states of a Markov game, the information sets of a
    tree. A seat's policy is an array (steps, points, actions). `legal`, `action_labels` and `point_labels`
    have an entry for each player. Rewards are paid in *cells*: (S, a_1, ..., a_N), or a tree's (leaves,).

                          zero_sum                  otherwise
        features          (*cells, d), player 0's   (N, *cells, d)
        known_reward      (*cells,), player 0's     (N, *cells)
        player_rewards()  (2, 1 or H, *cells)       (N, 1 or H, *cells)

    One vector of weights serves all players. Two players whose payoffs have a constant sum are `zero_sum`,
    however the game was given; `totals` then keeps that sum.
    """

    #: Whether both seats move at once, at the same points. If not, they take turns.
    simultaneous: ClassVar[bool]

    #: Whether two players have opposite interests. Their play is then unique, and the quickest to solve.
    zero_sum: bool
    #: Whether the players are interchangeable, and were declared to share one strategy.
    symmetric: bool = False
    name: str
    #: What the user calls each player, for text and figures; by default as in `seats`.
    seat_names: tuple[str, ...]
    #: For each column of the plays that splits the game, its value in each state: numbers, or else text.
    contexts: Contexts
    #: If given, the known reward stands for a regression of the plays' outcomes, with this formula.
    outcome_formula: str | None
    features: Floats
    weights: Floats | None
    known_reward: Floats | None
    #: (S or 1, 1 + d): the sum of both players' known rewards, then of each feature; None if all are 0.
    totals: Floats | None
    feature_names: Labels
    action_labels: tuple[Labels, ...]
    legal: tuple[Bools, ...]
    horizon: int | None
    discount: float
    renderer: Callable[[int, str], Any] | None
    #: The catalogue's name and options, if `make_game` built this game or the one that it is a copy of.
    origin: Origin | None = None
    #: The string for `pyspiel.load_game`, if it came from OpenSpiel. Copies keep it, and saved files do not.
    source: str | None = None
    #: The formula that gave the features, if one did. Copies keep it until their features change.
    formula: Formula | None = None

    @property
    def steps(self) -> int:
        """The length of a policy's first axis: the horizon, or 1 where play does not depend on the step."""
        return self.horizon or 1

    @property
    def players(self) -> int:
        """How many there are."""
        return len(self.legal)

    @cached_property
    def seats(self) -> tuple[str, ...]:
        """The players' keys in environments, files and JSON: "player_0", "player_1"..."""
        return standard_seats(self.players)

    @property
    def cells(self) -> tuple[int, ...]:
        """The shape of one player's rewards at one step: (S, a_1, ..., a_N), or (leaves,) in a tree."""
        return self.features.shape[0 if self.zero_sum else 1 : -1]

    @property
    def dynamic(self) -> bool:
        """Whether play moves from state to state, so that transitions and the discount matter."""
        return self.simultaneous and self.horizon != 1

    @property
    def lacks_transitions(self) -> bool:
        """Whether play needs transitions, and they are unknown."""
        return False

    @property
    def live(self) -> Bools:
        """The cells that can be played."""
        return np.ones(self.cells, dtype=bool)

    def live_points(self, seat: int) -> Bools:
        """(points,): where `seat` has a move, which is everywhere but in terminal states."""
        return np.ones(len(self.legal[seat]), dtype=bool)

    @property
    def action_names(self) -> tuple[np.typing.NDArray[np.object_], ...]:
        """For each seat (points, actions): the name of each action there, as text."""
        return tuple(
            np.broadcast_to(np.array([str(name) for name in names], dtype=object), legal.shape)
            for names, legal in zip(self.action_labels, self.legal, strict=True)
        )

    @property
    @abstractmethod
    def point_labels(self) -> tuple[Labels, ...]:
        """The labels of each seat's decision points."""

    @property
    @abstractmethod
    def simulator(self) -> "Simulator":
        """The tables that every environment and `agents.rollout` sample from."""

    def replace(self, **changes: Any) -> Self:
        """A checked copy with some arguments changed, as in `game.replace(weights=None)`.

        Another number of features drops the old weights and names. The copy is `zero_sum` only if this is.
        """
        if "features" in changes and np.shape(changes["features"])[-1:] != self.features.shape[-1:]:
            changes = {"weights": None, "feature_names": None} | changes
        if "features" in changes and self.totals is not None:
            changes = {"totals": self._known_totals(np.shape(changes["features"]))} | changes
        game = replace(self, **changes)  # type: ignore[type-var]
        vars(game)["source"] = self.source
        if self.origin is not None:
            own_discount = self.origin.own_discount or "discount" in changes
            vars(game)["origin"] = self.origin._replace(own_discount=own_discount)
        return game

    @abstractmethod
    def as_general_sum(self) -> "Game":
        """The same game with an axis of players, so that each one's rewards can be changed on their own."""

    def rewards(self, weights: ArrayLike | None = None) -> Floats:
        """Player 0's rewards in a zero-sum game: (1, *cells), or (H, *cells) for per-step weights."""
        self.needs_zero_sum("rewards()", "player_rewards() has each player's own")
        return self._paid(weights)

    def player_rewards(self, weights: ArrayLike | None = None) -> Floats:
        """Each player's own rewards: (players, 1 or H, *cells)."""
        paid = self._paid(weights)
        if not self.zero_sum:
            return np.ascontiguousarray(paid.swapaxes(0, 1))
        return np.stack([paid, np.expand_dims(self.reward_sums(weights), tuple(range(2, paid.ndim))) - paid])

    def reward_sums(self, weights: ArrayLike | None = None) -> Floats:
        """(1 or H, S or 1): what the two rewards of a `zero_sum` game add up to in each state."""
        if self.totals is None:
            return np.zeros((1, 1))
        return linear_rewards(self.totals[:, 1:], self._chosen(weights)) + self.totals[:, 0]

    def payoff_sum(self) -> float:
        """What the two expected discounted payoffs of a `zero_sum` game add up to, under any policies."""
        return float(self.reward_sums().item())

    def needs_zero_sum(self, what: str, remedy: str = "") -> None:
        """Refuse a general-sum game on behalf of `what`, which is for zero-sum games."""
        if not self.zero_sum:
            raise ValueError(
                f"{what} is for two-player zero-sum games, and {self.name!r} is a general-sum game of "
                f"{self.players} players{remedy and f'; {remedy}'}"
            )

    def _payments(self) -> Floats:
        """`player_rewards`, or only player 0's where player 1 gets the opposite."""
        return self.rewards()[None] if self.zero_sum and self.totals is None else self.player_rewards()

    def _general_arguments(self) -> dict[str, Any]:
        """The arguments of a zero-sum game, with an axis of players."""
        known = np.zeros(self.cells) if self.known_reward is None else self.known_reward
        own = np.concatenate([known[..., None], self.features], axis=-1)
        totals = 0.0 if self.totals is None else np.expand_dims(self.totals, tuple(range(1, known.ndim)))
        both = np.stack([own, totals - own])
        return arguments_of(self, type(self)) | {
            "features": both[..., 1:],
            "known_reward": both[..., 0] if self.known_reward is not None or both[..., 0].any() else None,
            "totals": None,
            "zero_sum": False,
        }

    def _chosen(self, weights: ArrayLike | None) -> Floats:
        chosen = self.weights if weights is None else self._checked_weights(weights)
        if chosen is None:
            raise ValueError(
                "the game's weights are unknown, so it has no rewards to play for; "
                "set them with game.replace(weights=...), or estimate them with inverse.fit"
            )
        return chosen

    def _paid(self, weights: ArrayLike | None) -> Floats:
        rewards = linear_rewards(self.features, self._chosen(weights))
        return rewards if self.known_reward is None else rewards + self.known_reward

    def _checked_totals(self, totals: ArrayLike | None, rows: int) -> Floats | None:
        if totals is None:
            return None
        self.needs_zero_sum("totals")
        table = numbers("totals", totals)
        expect_shape("totals", table.shape, {"(S, 1 + d)": (rows, 1 + self.features.shape[-1])})
        return frozen(table) if table.any() else None

    def _known_totals(self, shape: tuple[int, ...]) -> Floats | None:
        """The `totals` that go with new features of this shape, which are taken to be zero-sum."""
        if self.totals is None or shape[:-1] != self.cells:
            return None
        return np.pad(self.totals[:, :1], ((0, 0), (0, shape[-1])))

    def _checked_weights(self, weights: ArrayLike) -> Floats:
        array = np.atleast_1d(numbers("weights", in_order("weights", weights, self.feature_names)))
        shapes: dict[str, tuple[int, ...]] = {"(d,)": self.features.shape[-1:]}
        if self.horizon is not None:
            shapes["(H, d)"] = (self.horizon, self.features.shape[-1])
        expect_shape("weights", array.shape, shapes)
        return array


def arguments_of(game: Game, kind: Any) -> dict[str, Any]:
    """The attributes of `game` that the class `kind` takes as arguments."""
    return {each.name: getattr(game, each.name) for each in fields(kind) if each.init}


def linear_rewards(features: Floats, weights: Floats) -> Floats:
    """`features @ weights`, with a first axis for the rows of `weights`."""
    cells = features.shape[:-1]
    rows = np.atleast_2d(weights)
    flat = features.reshape(math.prod(cells), features.shape[-1])
    return np.asarray(rows @ flat.T).reshape(len(rows), *cells)
