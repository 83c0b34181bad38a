"""The matrix solver beside pygambit 17, at eta = 10, in CPU time. Building the games is not timed."""

import time
from functools import partial

import numpy as np
import pygambit

from quantal import agents
from timing import Race

ETA = 10.0
SIZES = [
    (5, 5),
    (6, 5),
    (9, 13),
    (12, 12),
    (20, 20),
    (24, 18),
    (33, 40),
    (50, 50),
    (60, 70),
    (80, 50),
    (100, 100),
]
#: Its defaults; and the fastest of ten settings of `first_step` and `max_accel` that keep to 1e-8 here.
CALLS = {"pygambit": {}, "pygambit, `first_step=1`": {"first_step": 1.0}}


def gambit(games, options):
    return [pygambit.qre.logit_solve_lambda(game, ETA, **options)[0].profile for game in games]


def agree(ours, profiles):
    theirs = [[p for own in profile for p in dict(own).values()] for profile in profiles]
    policies = np.atleast_2d(np.concatenate(ours.policies, axis=-1))
    return np.abs(policies[: len(theirs)] - theirs).max() < 1e-8


def races(rng):
    for m, n, batch in [(5, 5, None), *((m, n, max(48, 200_000 // (m * n))) for m, n in SIZES)]:
        payoffs = rng.normal(size=(batch or 1, m, n))
        games = [
            pygambit.StrategicGame.from_arrays(table, -table) for table in payoffs[: 2 + 4000 // (m * n)]
        ]
        for peer, options in CALLS.items():
            yield Race(
                f"`solve_matrix`, {m}x{n}, " + (f"a game in a batch of {batch:,}" if batch else "one call"),
                partial(agents.solve_matrix, payoffs if batch else payoffs[0], ETA),
                peer,
                partial(gambit, games, options),
                agree,
                (batch or 1, len(games)),
                clock=time.process_time,
            )
