"""The general-sum solver beside pygambit 17, at eta = 10, in CPU time. Building the games is not timed."""

import time
from functools import partial

import numpy as np
import pygambit

from quantal import agents, envs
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
    return Race(name, ours, "pygambit", partial(gambit, games), agree, units, clock=time.process_time)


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
