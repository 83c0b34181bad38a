"""Whether two players' payoffs have a constant sum, so that their game is zero-sum."""

from typing import Any

import numpy as np

from .checks import Bools, Floats

#: How far a payoff typed to six or seven digits may be from what was meant, relative to its size.
TYPED = 1e-6
#: Sums that vary by more than this share of the payoffs' range move the play, however large the payoffs are.
MOVES_PLAY = 1e-5
#: The error that arithmetic leaves in a payoff near 0. It shrinks with typical payoffs below 1.
ARITHMETIC = 1e-9


def zero_sum_form(features: Floats, known_reward: Floats | None, live: Bools) -> dict[str, Any] | None:
    """The `features`, `known_reward` and `totals` of a zero-sum game, or None if these are not one's.

    Args:
        features, known_reward: (N, *cells, d) and (N, *cells).
        live: (groups, cells of a group): those that can be played. Each group has a sum of its own.
    """
    if len(features) != 2 or (known_reward is None and not features.size):
        return None
    totals = np.zeros((len(live), 1 + features.shape[-1]))
    for column, pair in enumerate([known_reward, *np.moveaxis(features, -1, 0)]):
        if pair is not None:
            if (sums := _constant_sums(pair.reshape(2, *live.shape), live)) is None:
                return None
            totals[:, column] = sums
    known = None if known_reward is None else known_reward[0]
    return {"features": features[0], "known_reward": known, "totals": totals}


def _constant_sums(pair: Floats, live: Bools) -> Floats | None:
    """(groups,): a sum that lies within the rounding of every live cell of the group, if there is one."""
    sums, sizes = pair.sum(axis=0), np.where(live, np.abs(pair).sum(axis=0), 0.0)
    noise = ARITHMETIC * min(1.0, np.median(sizes[sizes > 0])) if sizes.any() else 0.0

    def most(table: Floats) -> Floats:
        return np.asarray(table.max(axis=-1, where=live, initial=-np.inf))

    ranges = (most(pair) + most(-pair)).max(axis=0).clip(0)
    slack = np.minimum(TYPED * sizes + noise, MOVES_PLAY * ranges[:, None] + 1e-13 * sizes)
    low, high = most(sums - slack), -most(-sums - slack)
    if (low > high).any():
        return None
    typical = np.take_along_axis(sums, np.where(live, sizes, np.inf).argmin(axis=1)[:, None], 1)[:, 0]
    return np.where((low <= 0) & (high >= 0), 0.0, np.clip(typical, low, high))
