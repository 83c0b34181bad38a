"""CPU seconds of fits and summaries with many parameters, and in growing trees.

Usage: python benchmarks/waits_fits.py [SEED]
"""

import sys
import time
from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

from quantal import agents, envs, inverse


def many_features(rng, features, contexts=150, plays=400, actions=3, size=1.0):
    """A one-step game with random features, whose rewards have a spread of about `size`, and its plays."""
    weights = size * rng.normal(size=features) / np.sqrt(features)
    game = envs.MarkovGame(rng.normal(size=(contexts, actions, actions, features)), weights, horizon=1)
    return game, agents.rollout(game, agents.solve(game), plays, seed=rng)


def tree(rng, name, episodes, **options):
    game = envs.make_game(name, **options)
    return game, agents.rollout(game, agents.solve(game), episodes, seed=rng)


def players(rng, each=36, rounds=50):
    """`each` people in each seat, who are paired at random in every round."""
    game = envs.matrix_game([[3.0, -1.0, 0.0], [-1.0, 1.0, 2.0], [-1.0, -2.0, -1.0]])
    data = agents.rollout(game, agents.solve(game), each * rounds, seed=rng)
    who = rng.permuted(np.tile(np.arange(each), (2, rounds, 1)), axis=2).reshape(2, -1)
    return game, envs.Rollouts(actions=data.actions, player_clusters=tuple(who))


def jobs(rng):
    fit = partial(inverse.fit, eta=1.0)
    for features, actions, size in ((60, 3, 1), (60, 2, 1), (60, 5, 1), (60, 3, 3), (100, 3, 1)):
        name = f"{features} features, {actions}x{actions}, rewards of size {size}"
        yield name, partial(fit, *many_features(rng, features, actions=actions, size=size))
    for name in ("kuhn_poker", "one_card_poker"):
        for episodes in (1000, 10_000, 100_000):
            for cards in (15, 48):
                played = tree(rng, name, episodes, cards=cards)
                yield f"`{name}`, {cards} cards, {episodes:,} episodes", partial(fit, *played)
    for episodes in (100, 10_000):
        yield f"`leduc_poker`, {episodes:,} episodes", partial(fit, *tree(rng, "leduc_poker", episodes))
    yield "An eta for each of 72 players", partial(inverse.fit_eta, *players(rng), by="player")


def timed(call):
    start = time.process_time()
    return call(), time.process_time() - start


def main():
    rng = np.random.default_rng(int(sys.argv[1]) if sys.argv[1:] else None)
    inverse.fit(*many_features(rng, 3)).summary()
    print("| Job | Fit, s | Summary, s |\n|---|--:|--:|")
    for name, call in jobs(rng):
        call()  # loads the kernels
        result, fitting = timed(call)
        print(f"| {name} | {fitting:.3g} | {timed(result.summary)[1]:.3g} |", flush=True)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
