"""Linear rewards for players whose eta differs from group to group."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ...envs.checks import Floats
from ...envs.game import linear_rewards
from ._rewards import LinearRewards, Slopes

#: The least share of the seats' etas that one is given. At 0 the slope in its logarithm would say nothing.
LEAST_SHARE = 1e-9


@dataclass(frozen=True, eq=False)
class GroupedRewards(LinearRewards):
    """`(shares @ etas) * (known + features @ weights)`. The parameters are the weights, then the etas.

    Attributes:
        shares: How much of each eta a cell has: the axes of the cells, each full or of length 1, then etas.
        first_eta: The first eta, if it is given. It is then no parameter.
        are_seats: Whether each seat has one of the etas. The rewards hold their mean, and the solver gets
            `seat_factors`.
    """

    shares: Floats
    first_eta: float | None
    are_seats: bool

    @property
    def eta_places(self) -> slice:
        """Where the etas that are estimated sit among the parameters."""
        count = len(self.parameters)
        return slice(count - self.shares.shape[-1] + (self.first_eta is not None), count)

    def etas(self, values: Floats) -> Floats:
        """Every group's."""
        free = values[self.eta_places]
        return free if self.first_eta is None else np.append(self.first_eta, free)

    def rewards(self, values: Floats) -> Floats:
        return np.asarray(self.shares @ self.etas(values) * self._plain(values))

    def slopes(self, values: Floats) -> Slopes:
        plain, places = self._plain(values), np.arange(len(self.parameters))[self.eta_places]
        in_etas = plain[..., None] * self.shares[..., -len(places) :]
        in_weights = self.features * (self.shares @ self.etas(values))[..., None]
        both = [np.broadcast_to(in_weights, (len(plain), *in_weights.shape)), in_etas]
        columns = np.column_stack([self.columns, np.tile(places, (len(self.columns), 1))])
        return Slopes(np.concatenate(both, axis=-1), columns)

    @property
    def is_linear(self) -> bool:
        return False

    @property
    def fixed(self) -> None:
        return None

    def known_factor(self, values: Floats) -> Any:
        """For each cell, flat."""
        return np.broadcast_to(self.shares @ self.etas(values), self.features.shape[:-1]).ravel()

    def seat_factors(self, values: Floats) -> tuple[Floats, Floats]:
        """Each seat's eta over their mean, and the derivatives of its logarithm in the estimated etas."""
        etas = self.etas(values)
        etas = np.maximum(etas, LEAST_SHARE * etas.sum()) if etas.any() else np.ones(len(etas))
        slopes = np.diag(1 / etas) - 1 / etas.sum()
        return etas / etas.mean(), slopes[:, int(self.first_eta is not None) :]

    def _plain(self, values: Floats) -> Floats:
        """The rewards at eta 1."""
        weighted = linear_rewards(self.features, values[self.columns])
        return weighted if self.known is None else weighted + self.known
