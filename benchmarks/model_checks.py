"""How often the checks of the model reject it, and how often a report says that play follows the payoffs.

Usage: python benchmarks/model_checks.py [REPETITIONS]
"""

import sys

import numpy as np
import pandas as pd

from calibration import WEIGHTS, draw, fails, markov
from quantal import agents, envs, inverse
from quantal.inverse._display._findings import headline


def one_play_a_context(rng, bonus=0.0, eta=1.0, contexts=2000):
    """The fit at eta 1, without the `bonus` of the first action, which a feature partly mimics."""
    features = rng.normal(size=(contexts, 3, 3, 2))
    features[:, 0, :, 0] += 0.7
    mu, nu = agents.solve_matrix(features @ WEIGHTS + [[bonus], [0], [0]], eta).policies
    plays = envs.Rollouts(state=np.arange(contexts), action_0=draw(rng, mu), action_1=draw(rng, nu))
    return inverse.fit(envs.MarkovGame(features), plays, eta=1.0, assume_simultaneous=True)


def wrong_discount(rng):
    game = markov(rng, 5, by_state=0.7, horizon=None, discount=0.7, terminal=[4])
    data = agents.rollout(game, agents.solve(game, 2.0), 2000, seed=rng, counts=True)
    return inverse.fit(game.replace(discount=0.95), data, eta=2.0, assume_simultaneous=True)


def claims_following(rng, shuffled):
    rates = rng.uniform(0.1, 0.9, (3, 3))
    first, second = (rng.choice(3, 2000, p=policy) for policy in agents.solve_matrix(rates, 4.0).policies)
    scored = rng.random(2000) < rates[first, second]
    frame = pd.DataFrame({"action_0": first, "action_1": second})
    frame["scored"] = 1 * (rng.permutation(scored) if shuffled else scored)
    fit = inverse.fit_eta(*envs.read_tables(frame, outcome="scored"), assume_simultaneous=True)
    return headline(fit, 0.95).startswith("The players")


ROWS = {
    "One play a context, a true model: rejected": lambda rng: fails(one_play_a_context(rng)),
    "The same, a bonus of 1 left out: rejected": lambda rng: fails(one_play_a_context(rng, 1.0)),
    "The same, a bonus of 0.3 left out: rejected": lambda rng: fails(one_play_a_context(rng, 0.3)),
    "The same, etas of 1 and 1.5: rejected": lambda rng: fails(one_play_a_context(rng, eta=(1.0, 1.5))),
    "A discount of 0.95 for 0.7: rejected": lambda rng: fails(wrong_discount(rng)),
    "Real outcomes: said to be followed": lambda rng: claims_following(rng, False),
    "Shuffled outcomes: said to be followed": lambda rng: claims_following(rng, True),
}

if __name__ == "__main__":
    print("| Setting | Share of runs |\n|---|--:|")
    for index, (name, run) in enumerate(ROWS.items()):
        seeds = range(int(sys.argv[1]) if sys.argv[1:] else 1000)
        print(
            f"| {name} | {np.mean([run(np.random.default_rng([index, s])) for s in seeds]):.1%} |", flush=True
        )
