"""Rock-paper-scissors."""

import numpy as np
from numpy.typing import ArrayLike

from ..checks import whole
from ..markov import MarkovGame
from ._build import check_size


def rps(actions: int = 3, weights: ArrayLike | None = None) -> MarkovGame:
    """Rock-paper-scissors, in which each action has its own stake: what it wins.

    With any odd number of actions, i beats j when (i - j) mod `actions` is odd. The stakes are 1 by default.
    """
    actions = whole("actions", actions, 3)
    if actions % 2 == 0:
        raise ValueError(
            f"actions is {actions}; it must be odd, so that each action beats half of the others"
        )
    check_size("rps", 1, actions**2, actions)
    own = np.arange(actions)
    wins = ((own[:, None] - own) % actions % 2)[:, :, None] * np.eye(actions)[:, None, :]
    names = ["rock", "paper", "scissors"] if actions == 3 else [f"throw_{k}" for k in own]
    return MarkovGame(
        (wins - wins.swapaxes(0, 1))[None],
        np.ones(actions) if weights is None else weights,
        horizon=1,
        action_labels=(names, names),
        feature_names=[f"{name}_wins" for name in names],
        name="rps",
    )
