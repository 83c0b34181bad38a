"""A result does not depend on the order of actions, states or rows."""

import numpy as np
import pytest

from calibration import markov, mean_outcomes
from quantal import agents, envs, inverse


def with_outcomes(rng, noise):
    chances = rng.uniform(0.2, 0.8, (2, 3, 2))
    game = envs.MarkovGame(rng.normal(size=(2, 3, 2, 1)) / 4, [0.3], known_reward=chances)
    data = agents.rollout(game, agents.solve(game, 6.0), 600, seed=rng)
    data = data.replace(outcome=noise(chances[(data.state, *data.actions)]))
    return game.replace(known_reward=mean_outcomes(data, game.shape)), data, {}


def simulated(game, episodes, rng, eta=2.0, **options):
    return game, agents.rollout(game, agents.solve(game, eta), episodes, seed=rng), {"eta": eta} | options


def clustered(rng):
    game, data, options = simulated(markov(rng, 3), 150, rng, transitions="counted")
    return game, data.replace(cluster_0=data.episode % 12, cluster_1=data.episode % 7), options


def rejected(rng):
    game, data, options = simulated(markov(rng).replace(known_reward=rng.normal(size=(4, 3, 3))), 300, rng)
    return game.replace(known_reward=None), data, options


CASES = {
    "binary outcomes": lambda rng: with_outcomes(rng, lambda means: 1.0 * (rng.random(len(means)) < means)),
    "normal outcomes": lambda rng: with_outcomes(rng, lambda means: rng.normal(means, 0.4)),
    "sparse cells": lambda rng: simulated(markov(rng, 12), 40, rng),
    "counted": lambda rng: simulated(markov(rng, 4, by_state=0.9), 100, rng, transitions="counted"),
    "opponent": lambda rng: simulated(markov(rng, 2), 60, rng, seat=0),
    "thin opponent": lambda rng: simulated(markov(rng, 30), 80, rng, seat=1),
    "thin transitions": lambda rng: simulated(
        envs.make_game("pursuit"), 2000, rng, 5.0, transitions="counted"
    ),
    "discount": lambda rng: simulated(markov(rng, discount=0.7), 300, rng, free="discount"),
    "clustered": clustered,
    "rejected": rejected,
}


def relabelled(game, data, rng):
    states, rows, columns = orders = [rng.permutation(size) for size in game.shape]
    cells, shuffled = np.ix_(*orders), rng.permutation(len(data))
    moves = (
        None if game.kernel is None else game.kernel.toarray().reshape(*game.shape, -1)[cells][..., states]
    )
    other = envs.MarkovGame(
        game.features[cells],
        None,
        moves,
        game.horizon,
        game.discount,
        known_reward=None if game.known_reward is None else game.known_reward[cells],
        terminal=game.terminal[states],
        legal=[game.legal[0][states][:, rows], game.legal[1][states][:, columns]],
    )
    plays = {name: column[shuffled] for name, column in data.columns().items()}
    for name, order in {"state": states, "next_state": states, "action_0": rows, "action_1": columns}.items():
        if name in plays:
            plays[name] = np.where(plays[name] < 0, -1, np.argsort(order)[plays[name]])
    return other, envs.Rollouts(**plays)


def figures(fit):
    found = fit.diagnostics
    tests = found.goodness_of_fit, found.intercepts, found.etas, found.discount, found.simultaneity
    return np.array([row[1:4] for row in fit.estimates()]), [test.p_value for test in tests if test]


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("case", CASES)
def test_order_changes_nothing(case, seed):
    rng = np.random.default_rng(seed)
    game, data, options = CASES[case](rng)
    table, p_values = figures(inverse.fit(game, data, **options))
    other_table, other_p_values = figures(inverse.fit(*relabelled(game, data, rng), **options))
    np.testing.assert_allclose(other_table, table, rtol=2e-3, atol=2e-4)
    np.testing.assert_allclose(other_p_values, p_values, atol=2e-3)
