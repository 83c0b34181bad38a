"""The featurised rock-paper-scissors of Ling et al. 2018."""

import numpy as np
from numpy.typing import ArrayLike

from ..checks import Seed, affordable, numbers, whole
from ..markov import MarkovGame

ACTIONS = ("rock", "paper", "scissors")
STAKES = ("rock_paper", "rock_scissors", "paper_scissors")


def featurized_rps(
    contexts: int | ArrayLike = 100, features: int = 2, weights: ArrayLike | None = None, seed: Seed = 0
) -> MarkovGame:
    """Rock-paper-scissors whose three stakes are linear in a context (Ling et al. 2018).

    In context x the stakes are b = W x, and player 0 is paid [[0, -b1, b2], [b1, 0, -b3], [-b2, b3, 0]]:
    the paper's matrix with its sign turned, since there the row player minimises. Each context is a state.

    Args:
        contexts: (S, features), or how many to draw uniformly from the unit cube.
        features: The length of a drawn context.
        weights: W, (3, features) or flat; by default uniform on [0, 10]. A seed gives the same W whatever
            the contexts.
    """
    rng = np.random.default_rng(seed)
    given = numbers("contexts", contexts) if np.ndim(contexts) else None
    shape = (whole("contexts", contexts), whole("features", features)) if given is None else given.shape
    if len(shape) != 2 or 0 in shape:
        raise ValueError(f"contexts has shape {shape}; it must be (S, features), or a number of contexts")
    count, k = shape
    affordable(f"{count:,} contexts", 2 * 8.0 * 27 * count * k)
    drawn = rng.uniform(0, 10, (3, k))
    x = rng.random(shape) if given is None else given
    table = np.zeros((count, 3, 3, 3 * k))
    for stake, (winner, loser) in enumerate([(1, 0), (0, 2), (2, 1)]):
        table[:, winner, loser, stake * k : (stake + 1) * k] = x
        table[:, loser, winner, stake * k : (stake + 1) * k] = -x
    table.flags.writeable = False  # spares the game a copy
    chosen = drawn if weights is None else numbers("weights", weights)
    return MarkovGame(
        table,
        chosen.ravel() if chosen.shape == drawn.shape else chosen,
        horizon=1,
        action_labels=(ACTIONS, ACTIONS),
        feature_names=[f"{stake}_x{j}" for stake in STAKES for j in range(k)],
        observations=x,
        name="featurized_rps",
    )
