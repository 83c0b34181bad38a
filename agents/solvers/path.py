"""A curve of equilibria, on which every player's eta is multiplied by t."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ...envs.checks import Floats, Ints

#: For a plot, each piece of a path with up to `SMALL` probabilities is cut into this many.
PARTS, SMALL = 6, 400
#: Values of t that differ by this share are equal, since a turning point's t comes back rounded from its eta.
ROUNDING = 1e-15


@dataclass(frozen=True, eq=False)
class Path:
    """The equilibria from t = 0 to where t first reaches 1, in order along the curve.

    A *position* is a real number from 0 to `len(t) - 1`. Whole ones are the tabulated points, which are
    closer together where the curve bends. Between two of them t only rises or only falls.

    Attributes:
        rows: The entries of a solver's flat vectors that `logs` fill.
        t: (points,).
        logs: (points, rows), the log-probabilities.
        between: `between(k, share)` is the exact t and logs, that share of the way from point k to k + 1.
    """

    rows: slice
    t: Floats
    logs: Floats
    between: Callable[[int, float], tuple[float, Floats]]

    @property
    def turns(self) -> Ints:
        """The points at which the curve turns back in t."""
        rising = np.diff(self.t) > 0
        return 1 + np.flatnonzero(rising[1:] != rising[:-1])

    def point(self, position: float) -> tuple[float, Floats]:
        """t and the log-probabilities at any position."""
        k = math.floor(position)
        return (float(self.t[k]), self.logs[k]) if k == position else self.between(k, position - k)

    def subdivided(self) -> tuple[Floats, Floats]:
        """`t` and `logs` at more points, for a smooth plot; or as they are, if the game is large."""
        parts = PARTS if self.logs.shape[1] <= SMALL else 1
        t, logs = zip(*(self.point(k / parts) for k in range(parts * (len(self.t) - 1) + 1)), strict=True)
        return np.array(t), np.array(logs)

    def crossings(self, t: float) -> list[float]:
        """Each position at which the curve has this `t`, in order."""
        from scipy.optimize import brentq  # slow to import, and seldom needed

        sides = np.sign(self.t - t) * (np.abs(self.t - t) > ROUNDING * t)
        spanning = np.flatnonzero(sides[1:] * sides[:-1] < 0).tolist()
        inside = [brentq(lambda at: self.point(at)[0] - t, k, k + 1, xtol=1e-12) for k in spanning]
        return sorted(map(float, [*np.flatnonzero(sides == 0), *inside]))
