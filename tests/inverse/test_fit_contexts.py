"""The linear fit with a state for each context."""

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import chdtri

from ling import one_play_each
from quantal import agents, envs, inverse

WEIGHTS = np.array([1.0, -0.5, 0.3])


def contexts(count, seed):
    return envs.MarkovGame(np.random.default_rng(seed).normal(size=(count, 3, 2, 3)), WEIGHTS)


def plays(game, seed=0):
    return one_play_each(agents.solve(game), np.random.default_rng(seed))


def test_estimate_and_interval_match_scipy():
    game = contexts(400, 0)
    data = plays(game)
    fit = inverse.fit(game.replace(weights=None), data, eta=1.0)

    def loss(weights):
        logs = agents.solve_matrix(game.features @ weights).log_policies
        return -sum(log[data.state, action].sum() for log, action in zip(logs, data.actions, strict=True))

    best = minimize(loss, np.zeros(3))
    assert np.allclose(fit.weights, best.x, atol=1e-4)
    assert fit.log_likelihood == pytest.approx(-best.fun)
    for end in fit.interval("w0"):
        held = minimize(lambda rest, end=end: loss(np.append(end, rest)), best.x[1:])
        assert 2 * (held.fun - best.fun) == pytest.approx(chdtri(1, 0.05), abs=0.01)


@pytest.mark.parametrize("hidden", ["reward", "action_0", "action_1"])
def test_play_is_predicted_in_new_contexts(hidden):
    game, new = contexts(20_000, 0), contexts(50, 1)
    fit = inverse.fit(game, plays(game).replace(**{hidden: None}), eta=1.0)
    for ours, true in zip(
        fit.predict(new.replace(weights=None)).policies, agents.solve(new).policies, strict=True
    ):
        assert np.abs(ours - true).max() < 0.03
    assert not fit.diagnostics.rejected
    assert not fit.diagnostics.dependent


def test_contexts_that_nobody_played_change_nothing():
    game = contexts(600, 0)
    part = game.replace(
        features=game.features[:300], state_labels=None, initial=None, terminal=None, legal=None
    )
    data = plays(part)
    whole, only = inverse.fit(game, data, eta=1.0), inverse.fit(part, data, eta=1.0)
    assert np.allclose(whole.interval("w1"), only.interval("w1"), atol=1e-4)
    assert whole.diagnostics.goodness_of_fit.df == pytest.approx(only.diagnostics.goodness_of_fit.df)


def test_a_seat_that_sees_the_other_is_refused_though_no_context_repeats():
    game = contexts(2000, 0)
    data = plays(game)
    with pytest.raises(ValueError, match="not simultaneous"):
        inverse.fit(game, data.replace(action_1=data.action_0 % 2), eta=1.0)
