"""What every kind of game offers to environments, solvers and estimators."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from .checks import Bools, Floats, Labels, Pair, expect_shape, in_order, numbers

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
    """A two-player zero-sum game whose reward is `known_reward + features @ weights`.

    Each seat decides at its own *points*: the states of a Markov game, the information sets of a
    tree. A seat's policy is an array (steps, points, actions).
    """

    #: Whether both seats move at once, at the same points. If not, they take turns.
    simultaneous: ClassVar[bool]

    name: str
    features: Floats
    weights: Floats | None
    known_reward: Floats | None
    feature_names: Labels
    action_labels: Pair[Labels]
    legal: Pair[Bools]
    horizon: int | None
    discount: float
    renderer: Callable[[int, str], Any] | None
    #: The catalogue's name and options, if `make_game` built this game or the one that it is a copy of.
    origin: Origin | None = None

    @property
    def steps(self) -> int:
        """The length of a policy's first axis: the horizon, or 1 where play does not depend on the step."""
        return self.horizon or 1

    @property
    def players(self) -> int:
        """How many there are."""
        return len(self.legal)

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
        """The entries of the reward that can be played for, shaped as `features` without its last axis."""
        return np.ones(self.features.shape[:-1], dtype=bool)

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
    def point_labels(self) -> Pair[Labels]:
        """The labels of each seat's decision points."""

    @property
    @abstractmethod
    def simulator(self) -> "Simulator":
        """The tables that every environment and `agents.rollout` sample from."""

    def replace(self, **changes: Any) -> Self:
        """A checked copy with some arguments changed, as in `game.replace(weights=None)`.

        Another number of features drops the old weights and names.
        """
        if "features" in changes and np.shape(changes["features"])[-1:] != self.features.shape[-1:]:
            changes = {"weights": None, "feature_names": None} | changes
        game = replace(self, **changes)  # type: ignore[type-var]
        if self.origin is not None:
            own_discount = self.origin.own_discount or "discount" in changes
            vars(game)["origin"] = self.origin._replace(own_discount=own_discount)
        return game

    def rewards(self, weights: ArrayLike | None = None) -> Floats:
        """Player 0's rewards, with a first axis of length 1, or H for per-step weights."""
        chosen = self.weights if weights is None else self._checked_weights(weights)
        if chosen is None:
            raise ValueError(
                "the game's weights are unknown, so it has no rewards to play for; "
                "set them with game.replace(weights=...), or estimate them with inverse.fit"
            )
        rewards = linear_rewards(self.features, chosen)
        return rewards if self.known_reward is None else rewards + self.known_reward

    def player_rewards(self, weights: ArrayLike | None = None) -> Floats:
        """Each player's own rewards: (players, 1 or H, *cells). Player 1 pays what player 0 gets."""
        rewards = self.rewards(weights)
        return np.stack([rewards, 0.0 - rewards])  # Negating a reward of 0 would print as -0.

    def _checked_weights(self, weights: ArrayLike) -> Floats:
        array = np.atleast_1d(numbers("weights", in_order("weights", weights, self.feature_names)))
        shapes: dict[str, tuple[int, ...]] = {"(d,)": self.features.shape[-1:]}
        if self.horizon is not None:
            shapes["(H, d)"] = (self.horizon, self.features.shape[-1])
        expect_shape("weights", array.shape, shapes)
        return array


def linear_rewards(features: Floats, weights: Floats) -> Floats:
    """`features @ weights`, with a first axis for the rows of `weights`."""
    cells = features.shape[:-1]
    rows = np.atleast_2d(weights)
    flat = features.reshape(math.prod(cells), features.shape[-1])
    return np.asarray(rows @ flat.T).reshape(len(rows), *cells)
