"""Parts of a game that are estimated from the same plays: transitions, an opponent, mean outcomes.

Each is a parameter of the joint likelihood, so that its noise reaches every interval. Its
coordinates x are scaled so that its own log-likelihood has a curvature near 1.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np
from scipy import sparse
from scipy.special import xlogy

from ...envs.checks import Bools, Floats, Ints

#: The counts that a guess stands for in a row with none. Rows left wholly free would each explain away
#: their own noise, and together bias the weights upward.
GUESS_WEIGHT = 0.5


class Nuisance(ABC):
    """An estimated input of the solver."""

    start: Floats

    @abstractmethod
    def evaluate(self, x: Floats) -> tuple[Floats, float]:
        """The input at `x`, and its log-likelihood less the largest possible."""

    @abstractmethod
    def gradient(self, x: Floats, slope: Floats) -> Floats:
        """The gradient in `x` of that log-likelihood plus a function with `slope` in the input."""

    @abstractmethod
    def scores(self, moves: Floats) -> Floats:
        """The slopes at `start`, along the columns of `moves`, of one play's log-likelihood: (rows, k)."""

    def borrowed(self, x: Floats) -> float:
        """The log-likelihood that `x` spends on what was never observed."""
        return 0.0

    @property
    def dormant(self) -> Bools:
        """The coordinates that start next to 0, where they have no slope and no sampling noise."""
        return np.zeros(len(self.start), dtype=bool)


class Frequencies(Nuisance):
    """Distributions estimated by counting; entry k belongs to distribution `rows[k]`.

    A probability is x^2 over its row's sum, so 0 is an ordinary point. An entry that was never seen
    can take mass at the price that the counts set, and a row without counts is nearly free.
    """

    def __init__(
        self, counts: Floats, rows: Ints, guess: Floats, plays: Callable[[], sparse.csr_array]
    ) -> None:
        """`guess` weights the entries of rows without counts; entries where it is 0 stay impossible.

        `plays()` is what one play of each row of the data adds to the counts: (rows of the data, entries).
        """
        self._plays = plays
        unseen = np.bincount(rows, counts)[rows] == 0
        counts = np.where(
            unseen, GUESS_WEIGHT * guess / np.maximum(np.bincount(rows, guess)[rows], 1e-300), counts
        )
        self.counts, self.rows, self._unseen = counts, rows, unseen
        self._own = np.bincount(rows, counts)[rows]
        self._seen = np.flatnonzero(counts)
        self._best = float(xlogy(counts, counts / self._own).sum())
        self.start = 2 * np.sqrt((counts + 1e-14 * (guess > 0)) * (self._own + 1) / self._own)

    def _shares(self, x: Floats) -> tuple[Floats, Floats]:
        mass = x * x / 4
        size = np.asarray(np.bincount(self.rows, mass), dtype=float)[self.rows]
        return mass / size, size

    def evaluate(self, x: Floats) -> tuple[Floats, float]:
        shares, size = self._shares(x)
        own = self.counts[self._seen] @ np.log(np.maximum(shares[self._seen], 1e-300)) - self._best
        # The probabilities do not depend on a row's sum; this term holds it at the count plus 1.
        excess = size / (self._own + 1) - 1
        return shares, float(own + (shares * (self._own + 1)) @ (np.log1p(excess) - excess))

    def gradient(self, x: Floats, slope: Floats) -> Floats:
        shares, size = self._shares(x)
        slope = slope - np.bincount(self.rows, shares * slope)[self.rows]
        total = x / 2 * ((slope + 1) / size - 1)
        total[self._seen] += 2 * self.counts[self._seen] / x[self._seen]
        return np.asarray(total)

    def scores(self, moves: Floats) -> Floats:
        slopes = np.zeros(moves.shape)
        slopes[self._seen] = 2 * moves[self._seen] / self.start[self._seen, None]
        shares = self.counts / self._own
        means = np.column_stack([np.bincount(self.rows, shares * column) for column in slopes.T])
        return np.asarray(self._plays() @ (slopes - means[self.rows]))

    def borrowed(self, x: Floats) -> float:
        shares, guessed = self._shares(x)[0], self._unseen & ~self.dormant
        guesses = self.counts[guessed] @ np.log(
            self.counts[guessed] / np.maximum((self._own * shares)[guessed], 1e-300)
        )
        return float(guesses + self._own @ (shares * (self.dormant & ~self._unseen)))

    def coordinates(self, shares: Floats) -> Floats:
        """The x at which the probabilities are `shares`."""
        return np.asarray(2 * np.sqrt(shares * (self._own + 1)))

    @property
    def dormant(self) -> Bools:
        return np.asarray(self.counts == 0)
