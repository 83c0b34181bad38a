"""The volunteer's dilemma."""

import numpy as np
from numpy.typing import ArrayLike

from ..markov import GeneralSumGame
from ._build import binary_choices


def volunteers_dilemma(players: int = 3, weights: ArrayLike | None = (0.2,)) -> GeneralSumGame:
    """Everyone gets 1 if anyone volunteers, and each volunteer pays a cost.

    The one weight is that `cost`. The players share a strategy.
    """
    volunteers = binary_choices(players)[:, None]
    return GeneralSumGame(
        (0.0 - volunteers)[..., None],
        weights,
        horizon=1,
        known_reward=np.broadcast_to(volunteers.any(axis=0), volunteers.shape),
        action_labels=[("wait", "volunteer")] * len(volunteers),
        feature_names=["cost"],
        symmetric=True,
        name="volunteers_dilemma",
    )
