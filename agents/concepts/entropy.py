"""The named concepts as rules for sampled play, where there is no game to solve."""

import numpy as np

from ...envs.checks import Floats

#: The sign of a player's own entropy in its value of going on, and that of the others'.
_SIGNS = {"regularised": (1, -1), "discrete_choice": (1, 0), "agent": (0, 0)}


def default_concept(zero_sum: bool, in_turns: bool) -> str:
    """The concept that `concept=None` stands for."""
    return "regularised" if zero_sum else "agent" if in_turns else "discrete_choice"


def entropy_weights(concept: str, eta: Floats) -> Floats:
    """(players, players): the weight of player j's entropy in player i's value, in units of the reward."""
    return np.asarray(np.where(np.eye(len(eta)), *_SIGNS[concept]) / eta)
