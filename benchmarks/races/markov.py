"""Solving Markov games, and judging policies in them, beside plain NumPy."""

from functools import partial

import numpy as np

import plain
from large_game import random_game
from quantal import agents, envs
from timing import Race

ETA = 2.0


def policies_of(game, eta):
    return agents.solve(game, eta).policies


def agree(ours, theirs):
    return np.abs(np.concatenate(ours, axis=-1) - np.exp(theirs)).max() < 1e-8


def races(rng):
    large = random_game(2000, 20, rng)
    for name, game in [
        ("4 states, horizon 6", envs.make_game("linear", seed=rng)),
        ("2,000 states, horizon 20", large),
        ("2,000 states, discount 0.95", random_game(2000, None, rng)),
    ]:
        ours, peer = (partial(solve, game, ETA) for solve in (policies_of, plain.solve))
        yield Race(f"`solve`, {name}", ours, "batched Newton in NumPy", peer, agree)
    policies = agents.solve(large, ETA).policies
    yield Race(
        "`exploitability`, 2,000 states, horizon 20",
        partial(agents.exploitability, large, policies),
        "backward induction in NumPy",
        partial(plain.best_response_gap, large, policies),
        np.isclose,
    )
