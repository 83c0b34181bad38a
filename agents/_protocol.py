"""What counts as an agent."""

from abc import abstractmethod
from typing import Any, Protocol, runtime_checkable

from ..envs.checks import Floats


@runtime_checkable
class Agent(Protocol):
    """One seat's player. It draws its actions from a generator of its own."""

    @abstractmethod
    def __call__(self, observation: Any) -> int:
        """An action for one observation."""

    @abstractmethod
    def probabilities(self, observations: Any) -> Floats:
        """The chance of each action: (actions,) for one observation, and (N, actions) for N."""


class Tabulated:
    """An agent that holds its whole policy as a `table` for one `seat`, so that nobody need ask it."""

    seat: int
    table: Floats
