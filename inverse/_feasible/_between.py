"""How far probabilities range in the directions that lie between those a search visited.

A game has far more probabilities than a search can give a direction each. With seven weights, the visited
members alone miss a fifth of a typical probability's range.
"""

import numpy as np
from scipy.special import expit, logit

from ...envs.checks import Floats

LEAST_COSINE = 0.3  # a member further than this from a probability's own direction says little of its extreme
NEARLY_PURE = 1e-12  # past this, log-odds are mostly rounding


class Extrapolation:
    """Each probability's extremes, from the pair of opposite members that lies nearest its own direction.

    In an ellipsoid, a linear function at an angle a from its gradient reaches cos(a) of its extreme. That is
    applied to the part of the log-odds that changes sign between the two members.

    Args:
        slopes: (probabilities, k), in coordinates in which the set is about a ball.
    """

    def __init__(self, slopes: Floats) -> None:
        self._turns = slopes / np.maximum(np.linalg.norm(slopes, axis=1, keepdims=True), 1e-300)
        self._cosines, self._pairs = np.zeros(len(slopes)), np.full((2, len(slopes)), np.nan)

    def add(self, turn: Floats, pair: Floats) -> None:
        """The probabilities (2, ...) at the members along the unit vector `turn` and against it."""
        cosines = np.abs(self._turns @ turn)
        nearer = cosines > self._cosines
        self._cosines[nearer], self._pairs[:, nearer] = cosines[nearer], pair[:, nearer]

    def ends(self) -> tuple[Floats, Floats]:
        """The least and the greatest probabilities; NaN where no member bears on one."""
        low, high = logit(np.sort(self._pairs, axis=0).clip(NEARLY_PURE, 1 - NEARLY_PURE))
        more = (high - low) / 2 * (1 / np.maximum(self._cosines, LEAST_COSINE) - 1)
        more[~(more > 0)] = np.nan
        return expit(low - more), expit(high + more)
