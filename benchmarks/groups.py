"""Coverage of the intervals of `by=`, and the size and power of the tests of equal etas.

Usage: python benchmarks/groups.py [RUNS] [CELL ...]
"""

import sys

import numpy as np
from scipy.special import softmax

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


def players(rng, etas, people=4, rounds=1000):
    """The people in each seat meet at random. Every second one has the second eta."""
    own, means = np.tile(etas, people // 2), np.full((2, 3), 1 / 3)
    for _ in range(300):
        policies = softmax(
            own[:, None] * np.array([PAYOFFS @ means[1], -means[0] @ PAYOFFS])[:, None], axis=2
        )
        means += 0.2 * (policies.mean(axis=1) - means)
    who = rng.permuted(np.tile(np.arange(people), (2, rounds)), axis=1)
    actions = np.argmax(np.log(policies[[[0], [1]], who]) + rng.gumbel(size=(*who.shape, 3)), axis=2)
    data = envs.Rollouts(actions=tuple(actions), player_clusters=tuple(who))
    return inverse.fit_eta(envs.matrix_game(PAYOFFS), data, by="player"), {"eta[player_0=1]": etas[1]}


def few_rounds(rng, etas):
    return players(rng, etas, people=6, rounds=40)


def uneven(rng, people, rounds, states, spread=0.0, learning=0.0):
    """The p-values of the two score tests, for pairs that each play at their own eta."""
    game = envs.MarkovGame(rng.normal(size=(states, 3, 3, 2)), [1.0, -0.5], horizon=1)
    who, when = np.indices((people, rounds)).reshape(2, -1)
    state, eta = (
        rng.integers(states, size=len(who)),
        1 + spread * (-1) ** who + learning * (2 * when / rounds - 1),
    )
    policies = agents.solve_matrix(eta[:, None, None] * game.rewards()[0, state]).policies
    actions = tuple(np.argmax(np.log(each) + rng.gumbel(size=each.shape), axis=1) for each in policies)
    found = inverse.fit(
        game, envs.Rollouts(state=state, actions=actions, cluster=who, round=when), 1.0
    ).diagnostics
    return found.eta_by_player.p_value, found.eta_by_round.p_value


UNEVEN = {
    "20 pairs, 100 rounds, 4 games": (20, 100, 4),
    "20 pairs, 100 rounds, 2,000 games": (20, 100, 2000),
    "500 pairs, 4 rounds, 50 games": (500, 4, 50),
    "4 games, etas 0.5 and 1.5": (20, 100, 4, 0.5),
    "2,000 games, etas 0.5 and 1.5": (20, 100, 2000, 0.5),
    "4 games, eta from 0.5 to 1.5": (20, 100, 4, 0.0, 0.5),
}
CELLS = {
    each.__name__: each for each in (seats, treatments, with_weights, sessions, spline, players, few_rounds)
}


def repetition(cell, seed):
    """Whether the etas' intervals cover where they differ, and whether equal ones are rejected at 5%."""
    rng = np.random.default_rng([list(CELLS).index(cell), seed])
    fit, truth = CELLS[cell](rng, (0.4, 0.8))
    covered = [low <= truth[name] <= high for name in truth for low, high in [fit.interval(name)]]
    return np.mean(covered), CELLS[cell](rng, (0.6, 0.6))[0].test_equal_etas().p_value < 0.05


if __name__ == "__main__":
    runs, names = int(sys.argv[1]) if sys.argv[1:] else 500, sys.argv[2:] or [*CELLS, "uneven"]
    print("| Cell | Runs | Coverage | Equal etas rejected |\n|---|--:|--:|--:|")
    for name in filter(CELLS.__contains__, names):
        covered, size = np.mean([repetition(name, seed) for seed in range(runs)], axis=0)
        print(f"| `{name}` | {runs} | {covered:.1%} | {size:.1%} |", flush=True)
    if "uneven" in names:
        print("\n| Plays | By cluster | By round |\n|---|--:|--:|")
        for name, setting in UNEVEN.items():
            found = [uneven(np.random.default_rng(seed), *setting) for seed in range(runs)]
            print(
                f"| {name} |",
                " | ".join(f"{rate:.1%}" for rate in np.less(found, 0.05).mean(axis=0)),
                "|",
                flush=True,
            )
