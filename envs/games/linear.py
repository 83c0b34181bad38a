"""The random linear Markov game of Liao et al. 2025."""

import numpy as np
from numpy.typing import ArrayLike

from ..checks import Seed, affordable, whole
from ..markov import MarkovGame


def linear(
    states: int = 4,
    actions: int = 5,
    features: int = 2,
    horizon: int | None = 6,
    discount: float = 1.0,
    weights: ArrayLike | None = None,
    seed: Seed = 0,
) -> MarkovGame:
    """A random linear Markov game (Liao et al. 2025, Assumption 3.3).

    Each cell's features, and each step's next-state measures, are Dirichlet(1); the transitions are
    their product. The default weights repeat (0.8, -0.6).
    """
    states, actions, d = whole("states", states), whole("actions", actions), whole("features", features)
    steps = () if horizon is None else (whole("horizon", horizon),)
    affordable("dense transitions", 30.0 * (horizon or 1) * (states * actions) ** 2)
    rng = np.random.default_rng(seed)
    table = rng.dirichlet(np.ones(d), (states, actions, actions))
    measures = rng.dirichlet(np.ones(states), (*steps, d))
    return MarkovGame(
        table,
        np.resize([0.8, -0.6], d) if weights is None else weights,
        np.einsum("sabd,...dt->...sabt", table, measures),
        horizon,
        discount,
        name="linear",
    )
