"""The second-order bias that learning leaves in the moments: a correction, and allowances for the rest.

An allowance is counted as noise. The constants come from comparing learned policies and values with exact
ones in `pursuit` and `soccer`.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import block_diag

from ...envs.checks import Floats
from ._episodes import Episodes
from ._features import ROUNDING
from ._players import Player
from ._statistic import Moments

#: The bias that the rival predictions show is subtracted, and this many times as much is allowed for. The
#: networks share most of their error: they lie two to four times as far from the truth as from a rival.
SHARED_ERROR = 1.5
#: The correlation allowed, besides, between an instrument and the rows' errors. The test's is higher, since
#: it adds up the bias of every instrument.
CORRELATION, TEST_CORRELATION = 0.25, 0.7
#: Refitting the value of cut-off states leaves up to this share of the bias that it removes.
LEFT_BY_REFIT = 0.3


class Part(NamedTuple):
    """One player's moments.

    Attributes:
        sums: (clusters, instruments, d + 1).
        gram: The sum of the instruments' outer products.
        bias, policy_shift: From `learning_errors`.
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
    def total(self) -> Floats:
        """(instruments, d + 1): the sum over the clusters, less the bias that the rivals show."""
        return np.asarray(self.sums.sum(axis=0) - self.policy_shift.sum(axis=0))

    @property
    def noise(self) -> Floats:
        """(clusters + 3, instruments, d + 1): each cluster's sum, then biases whose direction is known."""
        return np.concatenate([self.sums, SHARED_ERROR * self.policy_shift, [LEFT_BY_REFIT * self.cut_shift]])

    def allowance(self, correlation: float) -> Floats:
        """A further covariance: for the rows' errors, at that `correlation`, and for rounding.

        Without rounding, weights that explain every row exactly, as 0 does uniform play, would have no noise.
        """
        errors = correlation**2 * self.bias
        errors[-1, -1] += ROUNDING**2
        return np.asarray(np.kron(self.gram, errors))


def added(parts: Sequence[Part]) -> Moments:
    """The sums of the players' moments, to estimate the weights."""
    total, noise = np.sum([part.total for part in parts], 0), np.sum([part.noise for part in parts], 0)
    return Moments.of(total, noise, np.sum([part.allowance(CORRELATION) for part in parts], axis=0))


def stacked(parts: Sequence[Part]) -> Moments:
    """Each player's moments beside the others', to test the model."""
    total, noise = np.vstack([part.total for part in parts]), np.hstack([part.noise for part in parts])
    return Moments.of(total, noise, block_diag(*(part.allowance(TEST_CORRELATION) for part in parts)))


def learning_errors(
    episodes: Episodes,
    player: Player,
    players: Sequence[Player],
    baselines: NDArray[np.float32],
    instruments: Floats,
    loadings: Floats,
) -> tuple[Floats, Floats]:
    """The second-order errors in a player's residuals, if the rival predictions were the truth.

    An error e in the player's log-probability leaves e^2 / 2, plus e times the baseline's error. One in a
    later log-probability, its own or another's, adds e^2 / 2 to that surprisal on average.

    Args:
        baselines: The deviations of `Values`.

    Returns:
        (d + 1, d + 1): the sum of the squares of the first two errors, for a single network.
        (2, instruments, d + 1): the bias from all three, for a single network and for the early mean.
    """
    size, rivals = loadings.shape[1], len(baselines)
    squares, shifts = np.zeros((rivals, size, size)), np.zeros((rivals, instruments.shape[1], size))
    for k, baseline in enumerate(baselines):
        errors, excess = np.zeros((len(episodes), size)), np.zeros((len(episodes), 1))
        if player.deviations is not None:
            errors = player.deviations[k, :, None] * (baseline @ loadings)
            errors[:, -1] += player.deviations[k] ** 2 / 2
        squares[k] = errors.T @ errors
        for each, weight in zip(players, loadings[-len(players) :, -1], strict=True):
            if each.deviations is not None:
                excess[:, 0] += weight * each.deviations[k] ** 2 / 2
        later = episodes.returns(excess) - excess
        errors[:, -1:] += later - later.mean()
        shifts[k] = instruments.T @ errors
    return squares[:-1].mean(axis=0), np.stack([shifts[:-1].mean(axis=0), shifts[-1]])
