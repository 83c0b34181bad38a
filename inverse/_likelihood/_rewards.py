"""Reward models: from parameters to rewards, with their derivatives."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from ...envs.checks import Floats, Ints
from ...envs.game import linear_rewards
from ._parameters import Parameters


class RewardModel(ABC):
    """The rewards of one game, as a smooth function of some parameters. Give one to `fit` as `rewards=`.

    A subclass sets `parameters` and defines `rewards`. It may also define `jacobian(values)`, with the
    derivatives on a last axis; without it, finite differences are used.

    Example:
        >>> from quantal import agents, envs, inverse
        >>> class Prize(RewardModel):
        ...     parameters = Parameters({"prize": agents.Parameter(1.0, low=0.0)})
        ...     def rewards(self, values):
        ...         return [[values[0], 0.0], [0.0, 1.0]]
        >>> game = envs.matrix_game([[3.0, 0.0], [0.0, 1.0]])
        >>> data = agents.rollout(game, agents.solve(game), 10_000, seed=0)
        >>> low, high = inverse.fit(game, data, eta=1.0, rewards=Prize()).interval("prize")
        >>> low < 3.0 < high
        True
    """

    parameters: Parameters
    jacobian: Callable[..., Any] | None = None

    @abstractmethod
    def rewards(self, values: Floats) -> Any:
        """Player 0's whole reward at the flat `values`: (S, m, n), (H, S, m, n) or (leaves,).

        In a general-sum game it is each player's, with a first axis of players. Where the model is
        undefined it may give NaN, or raise `ValueError`.
        """


class Slopes(NamedTuple):
    """A Jacobian of rewards: at step h, `values[h, ..., j]` is the derivative in parameter `columns[h, j]`.

    Either may have a first axis of length 1, for all steps. So weights for each step cost little.
    """

    values: Floats
    columns: Ints


class CheckedRewards(RewardModel):
    """A reward model as the likelihood takes it: its rewards have a first axis of length 1 or H.

    The rest are the axes of the game's features, but for the last.
    """

    @abstractmethod
    def slopes(self, values: Floats) -> Slopes:
        """The derivatives of `rewards`."""

    @property
    def is_linear(self) -> bool:
        """Whether the logits' response to given play is linear in the parameters."""
        return False

    @property
    def fixed(self) -> Floats | None:
        """The part of the rewards that no parameter multiplies, if it is known to have one."""
        return None


@dataclass(frozen=True, eq=False)
class LinearRewards(CheckedRewards):
    """`known + features @ weights`.

    Attributes:
        columns: (1 or H, d): where each feature's weight sits among the parameters, at each step.
        known: (1 or H, ...), or None for 0.
    """

    parameters: Parameters
    features: Floats
    columns: Ints
    known: Floats | None

    def rewards(self, values: Floats) -> Floats:
        if self.known is None:
            return linear_rewards(self.features, values[self.columns])
        known = self.known_factor(values) * self.known
        return known + linear_rewards(self.features, values[self.columns]) if self.columns.size else known

    def slopes(self, values: Floats) -> Slopes:
        return Slopes(self.features[None], self.columns)

    @property
    def is_linear(self) -> bool:
        return True

    @property
    def fixed(self) -> Floats | None:
        return self.known

    def known_factor(self, values: Floats) -> float:
        """What the known reward is multiplied by."""
        return 1.0

    def shifted(self, change: Floats) -> Self:
        """The model with the flat `change` added to its known reward, as when mean outcomes move."""
        assert self.known is not None
        return replace(self, known=self.known + change.reshape(self.known.shape[1:]))


class RewardsTimesEta(LinearRewards):
    """`eta * known + features @ (eta * weights)`, for a fit in which the known reward gives eta a scale.

    The parameters are eta times each weight, and last eta, so that the rewards stay linear in them.
    """

    def slopes(self, values: Floats) -> Slopes:
        return self._slopes

    @property
    def fixed(self) -> None:
        return None

    def known_factor(self, values: Floats) -> float:
        return float(values[self.parameters["eta"].start])

    @cached_property
    def _slopes(self) -> Slopes:
        if self.known is None:
            return Slopes(self.features[None], self.columns)
        values = np.empty((*self.known.shape, self.features.shape[-1] + 1))
        columns = np.empty((len(self.columns), values.shape[-1]), dtype=int)
        values[..., :-1], values[..., -1] = self.features, self.known
        columns[:, :-1], columns[:, -1] = self.columns, self.parameters["eta"].start
        return Slopes(values, columns)
