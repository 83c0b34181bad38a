"""The general-sum solver beside pygambit 17, at eta = 10, on one thread and in CPU time.

Usage: python benchmarks/general_sum_speed.py [SEED]

It is apart from `speed.py`, whose races need pygambit 16: `pip install pygambit==17.0.0b2`.
Neither side's time includes building its games.
"""

import sys
import time
from functools import partial

import numba
import numpy as np
import pygambit
from threadpoolctl import threadpool_limits

from quantal import agents, envs
from speed import HEADER, run
from timing import Race

ETA = 10.0


def gambit(games):
    return [pygambit.qre.logit_solve_lambda(game, ETA)[0].profile for game in games]


def agree(ours, profiles):
    theirs = np.array([[p for own in profile for p in dict(own).values()] for profile in profiles])
    policies = np.vstack(
        [np.concatenate(each.policies, axis=-1).reshape(-1, theirs.shape[1]) for each in ours]
    )
    return np.abs(policies[: len(theirs)] - theirs).max() < 1e-6


def race(name, solve, calls, payoffs, checked):
    """We `solve` each of `calls`. pygambit solves the first `checked` of `payoffs` (players, games, ...)."""

    def ours():
        return [solve(*arguments, ETA) for arguments in calls]

    games = [pygambit.StrategicGame.from_arrays(*payoffs[:, k]) for k in range(checked)]
    units = (payoffs.shape[1], checked)
    return Race(name, ours, "pygambit 17", partial(gambit, games), agree, units, clock=time.process_time)


def races(rng):
    for size, batch, checked in [(2, 10_000, 500), (5, 10_000, 300), (20, 1000, 100)]:
        payoffs = rng.normal(size=(2, batch, size, size))
        name = f"`solve_bimatrix`, {size}x{size}, a game in a batch of {batch:,}"
        yield race(name, agents.solve_bimatrix, [payoffs], payoffs, checked)
    payoffs = rng.normal(size=(2, 100, 5, 5))
    yield race("`solve_bimatrix`, 5x5, one call", agents.solve_bimatrix, payoffs.swapaxes(0, 1), payoffs, 100)
    payoffs = rng.normal(size=(4, 50, 5, 5, 5, 5))
    games = [[envs.normal_form_game(*each)] for each in payoffs.swapaxes(0, 1)]
    yield race("`solve`, 5x5x5x5, one call", agents.solve, games, payoffs, 50)


if __name__ == "__main__":
    print(HEADER)
    numba.set_num_threads(1)
    with threadpool_limits(1):
        verdicts = [run(each) for each in races(np.random.default_rng(*map(int, sys.argv[1:])))]
    sys.exit(int(not all(verdicts)))
