"""Matching pennies."""

import numpy as np
from numpy.typing import ArrayLike

from ..checks import whole
from ..markov import MarkovGame
from ._build import check_size


def matching_pennies(sides: int = 2, weights: ArrayLike = (1.0, 0.0)) -> MarkovGame:
    """Matching pennies: player 0 wins when both show the same side.

    The features are the match (1, or else -1) and a bonus for matching on the first side, heads.
    """
    sides = whole("sides", sides, 2)
    check_size("matching_pennies", 1, sides**2, 2)
    features = np.stack([2 * np.eye(sides) - 1, np.zeros((sides, sides))], axis=-1)
    features[0, 0, 1] = 1
    names = ["heads", "tails", *(f"side_{k}" for k in range(2, sides))]
    return MarkovGame(
        features[None],
        weights,
        horizon=1,
        action_labels=(names, names),
        feature_names=("match", "heads_bonus"),
        name="matching_pennies",
    )
