"""Solve and fit a large sparse game: time, memory, and how they grow.

Usage: python benchmarks/large_game.py [--states N] [--features D] [--runs R] [--discounted]

Each row is the median of its runs. Each run has a new process, so that its peak memory is its own, and
so that small games, like large ones, pay for the first use of their memory.
"""

import argparse
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
from scipy import sparse

from quantal import agents, envs, inverse

ACTIONS, FEATURES, SUCCESSORS = 5, 20, 3


def random_game(states, horizon, rng, features=FEATURES):
    rows = states * ACTIONS**2
    chances = rng.dirichlet(np.ones(SUCCESSORS), rows).ravel()
    targets = rng.integers(states, size=rows * SUCCESSORS, dtype=np.int32)
    starts = SUCCESSORS * np.arange(rows + 1, dtype=np.int32)
    moves = sparse.csr_array((chances, targets, starts), shape=(rows, states))
    table = rng.standard_normal((states, ACTIONS, ACTIONS, features))
    weights = rng.normal(size=features) / np.sqrt(features)
    return envs.MarkovGame(table, weights, moves, horizon, 1.0 if horizon else 0.95)


def timed(call):
    start = time.perf_counter()
    return call(), time.perf_counter() - start


def measure(states, horizon, features):
    """Seconds to solve, to fit and for one interval; peak GiB; the largest error of a weight."""
    for size in (300, states):  # the first round loads the kernels
        rng = np.random.default_rng(0)
        game = random_game(size, horizon, rng, features)
        solved, solving = timed(lambda game=game: agents.solve(game, 2.0).policies)
        data = agents.rollout(game, solved, size, seed=rng, max_steps=20)
        del solved
        fit, fitting = timed(partial(inverse.fit, game.replace(weights=None), data, eta=2.0))
        _, bounding = timed(partial(fit.interval, "w0"))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    return np.array([solving, fitting, bounding, peak, np.abs(fit.weights - game.weights).max()])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--states", type=int, default=100_000)
    parser.add_argument("--features", type=int, default=FEATURES)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--discounted", action="store_true", help="Leave out the game with a horizon.")
    asked = parser.parse_args()
    print("| Game | States | Solve | Fit | In solves | One interval | Peak GiB | Largest error |")
    print("|---|" + "--:|" * 7)
    for horizon in (None,) if asked.discounted else (20, None):
        kind, rows = f"horizon {horizon}" if horizon else "discount 0.95", []
        for states in (asked.states // 10, asked.states):
            with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
                runs = [
                    pool.submit(measure, states, horizon, asked.features).result() for _ in range(asked.runs)
                ]
            rows.append(np.median(runs, axis=0))
            solving, fitting, bounding, peak, error = rows[-1]
            times = f"{solving:.3f} s | {fitting:.2f} s | {fitting / solving:.1f} | {bounding:.2f} s"
            print(f"| {kind} | {states:,} | {times} | {peak:.2f} | {error:.4f} |", flush=True)
        growth = rows[1] / rows[0]
        print(f"| | ten times | {growth[0]:.1f} times | {growth[1]:.1f} times | | | | |")
