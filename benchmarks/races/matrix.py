"""The matrix solver beside pygambit, at eta = 10."""

from functools import partial

import numpy as np
import pygambit

from quantal import agents
from timing import Race

ETA = 10.0


def gambit(games):
    solved = [pygambit.qre.logit_solve_lambda(game, ETA)[0].profile for game in games]
    return [[profile[s] for s in game.strategies] for game, profile in zip(games, solved, strict=True)]


def agree(ours, theirs):
    policies = np.atleast_2d(np.concatenate(ours.policies, axis=-1))
    return np.abs(policies[: len(theirs)] - theirs).max() < 1e-8


def races(rng):
    for size, batch, checked in [(5, None, 1), (5, 10_000, 50), (20, 1000, 10), (50, 200, 3), (100, 50, 2)]:
        payoffs = rng.normal(size=(batch or 1, size, size))
        games = [pygambit.Game.from_arrays(table, -table) for table in payoffs[:checked]]
        yield Race(
            f"`solve_matrix`, {size}x{size}, " + (f"a game in a batch of {batch:,}" if batch else "one call"),
            partial(agents.solve_matrix, payoffs if batch else payoffs[0], ETA),
            "pygambit",
            partial(gambit, games),
            agree,
            (batch or 1, checked),
        )
