"""Plays with no states, from games whose equilibrium is known."""

from functools import cache

import numpy as np
from scipy.special import entr, softmax

from model_free import observed, random_game
from quantal import agents, envs, inverse

TRUTH = np.array([1.0, -0.5])


@cache
def plays(episodes=600, concept="regularised", eta=1.0, max_steps=None, known=True, seed=0, **game):
    """Those of a random Markov game at discount 0.8, unless it has another, whose weights are `TRUTH`."""
    game = random_game(**game)
    return observed(game, agents.solve(game, eta, concept=concept), episodes, seed, max_steps, known)


@cache
def fitted():
    return inverse.fit_model_free(plays(), eta=1.0, discount=0.8)


def with_features(data, **columns):
    return data.replace(features=dict(zip(data.feature_names, data.features.T, strict=True)) | columns)


def assert_recovers(fit, truth=TRUTH, within=0.25):
    """The truth is in every 99.9% interval, those are short, and the model is not rejected."""
    for name, value in zip(fit.names, truth, strict=True):
        low, high = fit.interval(name, 0.999)
        assert low < value < high, (name, low, high)
        assert high - low < 2 * within, (name, low, high)
    assert fit.diagnostics.goodness_of_fit.p_value > 0.001


def three_players(episodes, own_entropy, eta=(1.0, 0.7, 1.3), discount=0.8, states=4, ending=0.15):
    """Plays of a general-sum game, solved here by damped iteration of the equations in docs/concepts.md."""
    rng, eta = np.random.default_rng(0), np.array(eta)
    features = 0.7 * rng.normal(size=(3, states, 2, 2, 2, 2))
    moves = rng.dirichlet(np.full(states, 0.3), (states, 2, 2, 2))
    policy, value = np.full((3, states, 2), 0.5), np.zeros((3, states))
    for _ in range(500):
        q = features @ TRUTH + discount * (1 - ending) * np.einsum("sabct,it->isabc", moves, value)
        own = np.stack(
            [
                np.einsum("sabc,sb,sc->sa", q[0], policy[1], policy[2]),
                np.einsum("sabc,sa,sc->sb", q[1], policy[0], policy[2]),
                np.einsum("sabc,sa,sb->sc", q[2], policy[0], policy[1]),
            ]
        )
        response = softmax(eta[:, None, None] * own, axis=2)
        value = (policy * own).sum(axis=2) + own_entropy * entr(policy).sum(axis=2) / eta[:, None]
        policy = (policy + response) / 2
    assert np.abs(policy - response).max() < 1e-9

    lengths = rng.geometric(ending, episodes)
    episode, state, rows = np.arange(episodes), rng.integers(states, size=episodes), []
    for step in range(lengths.max()):
        a, b, c = (rng.random((3, len(state))) < policy[:, state, 1]).astype(int)
        rows.append(np.column_stack([episode, np.full(len(state), step), state, a, b, c]))
        after = (moves[state, a, b, c].cumsum(axis=1)[:, :-1] < rng.random((len(state), 1))).sum(axis=1)
        episode, state = (each[lengths[episode] > step + 1] for each in (episode, after))
    episode, step, state, a, b, c = np.vstack(rows).T
    return envs.Rollouts(
        episode=episode,
        step=step,
        actions=(a, b, c),
        observation=state,
        features=features[:, state, a, b, c].swapaxes(0, 1),
        log_policies=tuple(np.log(policy[:, state])),
        stops="terminated",
    )
