"""Allowances for the second-order bias that learning leaves in the moments. Each is counted as noise.

The constants come from comparing learned policies and values with exact ones in `pursuit` and `soccer`.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import block_diag

from ...envs.checks import Floats
from ._episodes import Episodes
from ._players import Player
from ._statistic import Moments

#: The correlation allowed between an instrument and the error that `policy_bias` measures. The test's is
#: higher, since it adds up the bias of every instrument.
CORRELATION, TEST_CORRELATION = 0.5, 0.7
#: The networks share much of their error, so their disagreement shows as little as a tenth of `policy_shift`.
SHARED_ERROR = 10.0
#: Refitting the value of cut-off states leaves up to this share of the bias that it removes.
LEFT_BY_REFIT = 0.3


class Part(NamedTuple):
    """One player's moments.

    Attributes:
        sums: (clusters, instruments, d + 1).
        gram: The sum of the instruments' outer products.
        bias, policy_shift: From the functions of those names.
        cut_shift: (instruments, d + 1), how far refitting the value of cut-off states moved the total.
    """

    sums: Floats
    gram: Floats
    bias: Floats
    policy_shift: Floats
    cut_shift: Floats

    def combined(self, basis: Floats) -> "Part":
        """The moments of `instruments @ basis`."""
        shifts = basis.T @ self.policy_shift, basis.T @ self.cut_shift
        return Part(basis.T @ self.sums, basis.T @ self.gram @ basis, self.bias, *shifts)

    @property
    def shifts(self) -> Floats:
        """(2, instruments, d + 1): biases whose direction is known."""
        return np.stack([SHARED_ERROR * self.policy_shift, LEFT_BY_REFIT * self.cut_shift])


def added(parts: Sequence[Part]) -> Moments:
    """The sums of the players' moments, to estimate the weights."""
    sums, shifts = (np.sum(each, axis=0) for each in zip(*((p.sums, p.shifts) for p in parts), strict=True))
    spread = np.sum([np.kron(part.gram, part.bias) for part in parts], axis=0)
    return Moments.of(sums, shifts, CORRELATION**2 * spread)


def stacked(parts: Sequence[Part]) -> Moments:
    """Each player's moments beside the others', to test the model."""
    sums, shifts = (np.hstack(each) for each in zip(*((p.sums, p.shifts) for p in parts), strict=True))
    spread = block_diag(*(np.kron(part.gram, part.bias) for part in parts))
    return Moments.of(sums, shifts, TEST_CORRELATION**2 * spread)


def policy_bias(player: Player, deviations: NDArray[np.float32], loadings: Floats) -> Floats:
    """(d + 1, d + 1): the sum of the squared second-order errors in the residuals, as a quadratic form.

    An error e in the player's learned log-probability leaves e^2 / 2, less e times the baseline's error. The
    networks' deviations from their mean stand for both errors.
    """
    size = loadings.shape[1]
    if player.deviations is None:
        return np.zeros((size, size))
    products = (player.deviations[..., None] * (deviations @ loadings)).reshape(-1, size)
    total = products.T @ products
    total[-1, -1] += np.sum(player.deviations**4) / 4
    return np.asarray(total / len(player.deviations))


def policy_shift(
    episodes: Episodes, players: Sequence[Player], instruments: Floats, loadings: Floats
) -> Floats:
    """(instruments, d + 1): the bias from later surprisals, each too large by e^2 / 2 on average."""
    excess = np.zeros((len(episodes), 1))
    for player, weight in zip(players, loadings[-len(players) :, -1], strict=True):
        if player.deviations is not None:
            excess[:, 0] += weight * np.mean(player.deviations**2, axis=0) / 2
    later = episodes.returns(excess) - excess
    shift = np.zeros((instruments.shape[1], loadings.shape[1]))
    shift[:, -1:] = instruments.T @ (later - later.mean())
    return shift
