"""Soccer at eta = 100 beside OpenSpiel's value iteration, which finds Nash, with no discount, by LPs.

The jobs differ, and OpenSpiel's values are still moving when it stops. What is checked is that it finds
the same forced goals, for the same seats, as a solve with almost no discount and no entropy.
"""

import sys
from functools import partial

import pyspiel
from open_spiel.python.algorithms.value_iteration import value_iteration

from quantal import agents, envs
from timing import Race

THRESHOLD = 0.01  # the change of a value at which OpenSpiel stops
FORCED = 0.9  # a value beyond this is a goal that cannot be stopped
DEPTH = 10_000


def agree(_, theirs):
    game = envs.make_game("soccer", discount=0.999)
    boards = (
        "".join(line[1:-1] + "\n" for line in game.renderer(state, "ansi").split("\n"))
        for state in range(game.shape[0] - 2)
    )
    values = agents.solve(game, 1e5).values[0]
    pairs = zip(boards, values, strict=False)
    return all(int(theirs[board] / FORCED) == int(value / FORCED) for board, value in pairs)


def races(rng):
    sys.setrecursionlimit(DEPTH)  # OpenSpiel lists the states depth first, and must not reach the horizon
    peer = partial(
        value_iteration,
        pyspiel.load_game("markov_soccer", {"horizon": DEPTH}),
        -1,
        THRESHOLD,
        cyclic_game=True,
    )
    yield Race(
        "`make_game` and `solve`, `soccer` at eta 100",
        lambda: agents.solve(envs.make_game("soccer"), 100.0),
        "OpenSpiel `value_iteration` (Nash)",
        peer,
        agree,
    )
