"""The stag hunt."""

import numpy as np
from numpy.typing import ArrayLike

from ..checks import expect_shape, numbers
from ..markov import GeneralSumGame
from ._build import binary_choices


def stag_hunt(players: int = 2, hare: ArrayLike = 3.0, weights: ArrayLike | None = (4.0,)) -> GeneralSumGame:
    """Each hunter takes a sure hare, or goes for the stag, which is caught only if all do.

    The one weight is each hunter's share of the `stag`. At a high eta there are three equilibria: by default
    the principal branch ends at the hare, though all would prefer the stag. The hunters share a strategy.

    Args:
        hare: What a hare is known to be worth. A list gives a state for each value.
    """
    takes_hare, hares = binary_choices(players), np.atleast_1d(numbers("hare", hare))
    expect_shape("hare", hares.shape, {"(states,)": (max(len(hares), 1),)})
    known = np.moveaxis(np.multiply.outer(hares, takes_hare), 0, 1)
    return GeneralSumGame(
        np.broadcast_to(~takes_hare.any(axis=0), known.shape)[..., None],
        weights,
        horizon=1,
        known_reward=known,
        state_labels=[f"hare={value:g}" for value in hares],
        action_labels=[("stag", "hare")] * len(known),
        feature_names=["stag"],
        symmetric=True,
        name="stag_hunt",
    )
