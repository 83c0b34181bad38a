"""Penalty kicks. The tables are from Chiappori, Levitt and Groseclose (AER 2002, Tables 3 and 4)."""

import numpy as np
from numpy.typing import ArrayLike

from ..markov import MarkovGame
from ._build import stacked

#: The kicker's natural side, the middle, and the other side. Rows are the kicker's, columns the keeper's.
SIDES = ("natural", "middle", "opposite")
#: The share of kicks that scored.
GOALS = ((0.632, 1.0, 0.941), (0.812, 0.0, 0.893), (0.895, 1.0, 0.44))


def penalty_kick(weights: ArrayLike = (1.0, 0.0, 0.0)) -> MarkovGame:
    """A penalty kick, with the scoring rates of 459 professional kicks. Player 0 is the kicker.

    The features are the chance of a goal, a kick down the middle, and a keeper who stays there.
    """
    middle = np.array(SIDES) == "middle"
    return MarkovGame(
        stacked((1, 3, 3), GOALS, middle[:, None], middle),
        weights,
        horizon=1,
        action_labels=(SIDES, SIDES),
        feature_names=("goal", "kick_middle", "keeper_stays"),
        name="penalty_kick",
    )
