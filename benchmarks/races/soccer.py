"""Soccer at eta = 100 beside OpenSpiel's value iteration, which finds Nash, with no discount, by LPs.

The jobs differ, so agreement is checked on a third solve that is near to OpenSpiel's.
"""

from functools import partial

import pyspiel
from open_spiel.python.algorithms.value_iteration import value_iteration

from quantal import agents, envs
from timing import Race

THRESHOLD = 0.01  # the change of a value at which OpenSpiel stops


def agree(_, theirs):
    game = envs.make_game("soccer", discount=0.999)
    boards = (
        "".join(line[1:-1] + "\n" for line in game.renderer(state, "ansi").split("\n"))
        for state in range(game.shape[0] - 2)
    )
    values = agents.solve(game, 1e5).values[0]
    return max(abs(theirs[board] - value) for board, value in zip(boards, values, strict=False)) < 0.05


def races(rng):
    peer = partial(value_iteration, pyspiel.load_game("markov_soccer"), -1, THRESHOLD, cyclic_game=True)
    yield Race(
        "`make_game` and `solve`, `soccer` at eta 100",
        lambda: agents.solve(envs.make_game("soccer"), 100.0),
        "OpenSpiel `value_iteration` (Nash)",
        peer,
        agree,
    )
