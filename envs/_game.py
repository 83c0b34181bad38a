"""What every kind of game offers to environments, solvers and estimators."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ._checks import Bools, Floats, Labels, Pair, expect_shape, in_order, numbers
from ._origin import Origin

if TYPE_CHECKING:
    from ._simulator import Simulator


class Game(ABC):
    """A two-player zero-sum game whose reward is `known_reward + features @ weights`.

    Each seat decides at its own *points*: the states of a Markov game, the information sets of a
    tree. A seat's policy is an array (steps, points, actions).
    """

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
    flat = features.reshape(int(np.prod(cells)), features.shape[-1])
    return np.asarray(rows @ flat.T).reshape(len(rows), *cells)
