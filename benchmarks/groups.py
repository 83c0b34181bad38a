"""Coverage of the intervals of `by=`, and the size of its test of equal etas.

Usage: python benchmarks/groups.py [RUNS] [CELL ...]
"""

import sys

import numpy as np

from quantal import agents, envs, inverse

PAYOFFS = np.array([[3.0, 0.0, 1.0], [0.0, 1.0, 2.0], [1.0, 2.5, 0.0]])
BONUS = np.array([1.0, 0.0, 0.0])[:, None] * np.ones(3)


def copies(contexts, features=0):
    """The game in each of some contexts. With a feature, its weight is 0.5."""
    known = np.tile(PAYOFFS, (len(next(iter(contexts.values()))), 1, 1))
    bonus = np.broadcast_to(BONUS[..., None], (*known.shape, 1))[..., :features]
    return envs.MarkovGame(bonus, [0.5][:features], known_reward=known, horizon=1, contexts=contexts)


def play(game, etas, plays, rng):
    """Plays of each state at its own eta."""
    scaled = envs.matrix_game(game.rewards()[0] * np.reshape(etas, (-1, 1, 1)), horizon=1)
    return agents.rollout(scaled, agents.solve(scaled), plays, seed=rng).replace(labels=None, origin=None)


def seats(rng, etas):
    game = envs.matrix_game(PAYOFFS)
    data = agents.rollout(game, agents.solve(game, etas), 2000, seed=rng)
    return inverse.fit_eta(game, data, by="seat"), {"eta[player_1]": etas[1]}


def treatments(rng, etas):
    game = copies({"arm": ["a", "b"]})
    return inverse.fit_eta(game, play(game, etas, 2000, rng), by="arm"), {"eta[arm=b]": etas[1]}


def with_weights(rng, etas):
    game = copies({"arm": ["a", "b"]}, features=1)
    return inverse.fit(game, play(game, etas, 4000, rng), by="arm"), {"eta[arm=b]": etas[1], "w0": 0.5}


def sessions(rng, etas):
    """Twelve sessions of the first treatment and five of the second, whose etas each vary by 15%."""
    arms = np.repeat([0, 1], [12, 5])
    own = np.array(etas)[arms] * (1 + 0.15 * rng.normal(size=17))
    data = play(copies({"session": np.arange(17)}), own, 34_000, rng)
    data = data.replace(cluster=data.state, state=arms[data.state], next_state=None)
    return inverse.fit_eta(copies({"arm": ["a", "b"]}), data, by="arm"), {"eta[arm=b]": etas[1]}


def spline(rng, etas):
    game = copies({"round": np.arange(1, 41)})
    data = play(game, np.linspace(*etas, 40), 4000, rng)
    return inverse.fit_eta(game, data, by=inverse.Spline("round")), {"eta[round=40]": etas[1]}


CELLS = {each.__name__: each for each in (seats, treatments, with_weights, sessions, spline)}


def repetition(cell, seed):
    """Whether the etas' intervals cover where they differ, and whether equal ones are rejected at 5%."""
    rng = np.random.default_rng([list(CELLS).index(cell), seed])
    fit, truth = CELLS[cell](rng, (0.4, 0.8))
    covered = [low <= truth[name] <= high for name in truth for low, high in [fit.interval(name)]]
    return np.mean(covered), CELLS[cell](rng, (0.6, 0.6))[0].test_equal_etas().p_value < 0.05


if __name__ == "__main__":
    print("| Cell | Runs | Coverage | Equal etas rejected |\n|---|--:|--:|--:|")
    for name in sys.argv[2:] or CELLS:
        runs = int(sys.argv[1]) if sys.argv[1:] else 500
        covered, size = np.mean([repetition(name, seed) for seed in range(runs)], axis=0)
        print(f"| `{name}` | {runs} | {covered:.1%} | {size:.1%} |", flush=True)
