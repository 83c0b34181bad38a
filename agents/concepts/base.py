"""The interface of an equilibrium concept."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from types import MappingProxyType

from numpy.typing import ArrayLike
from scipy import sparse

from ...envs.game import Game
from ..solvers.base import Solver


@dataclass(frozen=True)
class Parameter:
    """Something to estimate: its starting value, a number or a vector, and the range of each entry."""

    start: ArrayLike
    low: float = -math.inf
    high: float = math.inf


class Concept:
    """A model of play: from rewards and its own `parameters` to log-probabilities."""

    name: str
    parameters: Mapping[str, Parameter] = MappingProxyType({})

    def solver(
        self, game: Game, transitions: sparse.csr_array | None = None, frozen_seat: int | None = None
    ) -> Solver:
        """The concept in one game, with `transitions` in place of its own, and perhaps one seat frozen."""
        raise NotImplementedError
