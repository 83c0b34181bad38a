"""Two threads beside one, on large batches. BLAS gets as many as the kernels, as it does by default."""

from functools import partial

import numba
import numpy as np
from threadpoolctl import ThreadpoolController

from large_game import random_game
from quantal import agents, envs, inverse
from timing import Race


def on(threads, libraries, call):
    numba.set_num_threads(threads)
    with libraries.limit(limits=threads):
        result = call()
    numba.set_num_threads(1)
    return result


def races(rng):
    small, large = rng.normal(size=(200_000, 5, 5)), rng.normal(size=(1000, 50, 50))
    finite, stationary = random_game(10_000, 20, rng), random_game(30_000, None, rng)
    data = agents.rollout(finite, agents.solve(finite, 2.0), 10_000, seed=rng)
    soccer, libraries = envs.make_game("soccer"), ThreadpoolController()
    play = partial(agents.rollout, soccer, agents.solve(soccer), 500_000, seed=0, counts=True)
    for name, call in [
        ("`solve_matrix`, 200,000 games of 5x5", lambda: agents.solve_matrix(small, 10.0).value),
        ("`solve_matrix`, 1,000 games of 50x50", lambda: agents.solve_matrix(large, 10.0).value),
        ("`solve`, 10,000 states, horizon 20", lambda: agents.solve(finite, 2.0).value),
        ("`solve`, 30,000 states, discount 0.95", lambda: agents.solve(stationary, 2.0).value),
        ("`rollout`, 500,000 episodes of `soccer`, as counts", lambda: play().count),
        ("`fit`, 10,000 states, horizon 20, 20 weights", lambda: inverse.fit(finite, data, 2.0).weights),
    ]:
        two, one = (partial(on, threads, libraries, call) for threads in (2, 1))
        yield Race(f"{name}, two threads", two, "one thread", one, np.allclose)
