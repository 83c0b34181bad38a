"""`fit`, `fit_eta` and `identify` on trees. The references are the true values, and equivalent matrices."""

import numpy as np
import pytest
from scipy.special import chdtri

from quantal import agents, envs, inverse


def play(game, episodes, eta=1.0):
    return agents.rollout(game, agents.solve(game, eta), episodes, seed=0, counts=True)


@pytest.mark.parametrize("name", ["kuhn_poker", "one_card_poker", "leduc_poker", "security"])
def test_weights_and_eta_are_recovered(name):
    game = envs.make_game(name)
    data = play(game, 20_000, eta=2.0)
    fit, scale = inverse.fit(game.replace(weights=None), data, eta=2.0), inverse.fit_eta(game, data)
    for (_, _, low, high, _), truth in zip(fit.estimates(0.999), game.weights, strict=True):
        assert 0 < low < truth < high < 4 * truth
    low, high = scale.interval(0.999)
    assert 1.5 < low < 2.0 < high < 2.5
    assert not fit.diagnostics.rejected


def test_one_stage_of_security_is_its_matrix_game():
    tree, guards = envs.make_game("security"), np.arange(6)
    features = np.zeros((1, 6, 2, 2))
    features[0, :, 0, 0], features[0, :, 1, 1] = -(0.5**guards), -(0.5 ** (5 - guards))
    assert tree.action_labels[0][0] == "0-5"
    counts = play(tree, 2000).counts(tree)
    for data in (envs.Rollouts.from_counts(*counts), envs.Rollouts.from_counts(counts[0])):
        ours, matrix = (inverse.fit(game, data, eta=1.0) for game in (tree, envs.MarkovGame(features)))
        assert ours.log_likelihood == pytest.approx(matrix.log_likelihood)
        assert np.allclose(ours.interval("target_1"), matrix.interval("w1"), atol=1e-3)
        assert ours.diagnostics.goodness_of_fit.df == pytest.approx(matrix.diagnostics.goodness_of_fit.df)


def test_a_known_ante_fixes_the_scale_of_the_bet():
    full = envs.make_game("kuhn_poker")
    game = full.replace(
        features=full.features[:, 1:], known_reward=full.features[:, 0], weights=None, feature_names=["bet"]
    )
    fit = inverse.fit(game, play(full, 20_000, eta=3.0))
    assert fit.interval("eta", 0.999)[0] < 3.0 < fit.interval("eta", 0.999)[1] < 3.5
    assert fit.interval("bet", 0.999)[0] < 1.0 < fit.interval("bet", 0.999)[1] < 1.2


def test_a_constant_at_every_leaf_is_not_identified():
    kuhn = envs.make_game("kuhn_poker")
    features = np.column_stack([kuhn.features, np.ones(len(kuhn.features))])
    game = kuhn.replace(features=features, weights=[1.0, 1.0, 5.0], feature_names=["ante", "bet", "fee"])
    fit = inverse.fit(game, play(game, 2000), eta=1.0)
    for found in (inverse.identify(game), fit):
        assert np.allclose(np.abs(found.unidentified), [[0, 0, 1]])
    assert fit.interval("fee") == (-np.inf, np.inf)


@pytest.mark.parametrize("seats", [(0, 1), (0,)])
def test_the_planned_episodes_give_the_planned_width(seats):
    game = envs.make_game("security", stages=2)
    data = play(game, inverse.identify(game, seats=seats).episodes("target_0", half_width=0.03))
    low, high = inverse.fit(game, data if 1 in seats else data.replace(action_1=None)).interval("target_0")
    assert (high - low) / 2 == pytest.approx(0.03, rel=0.1)


def test_the_fit_of_eta_rejects_another_game():
    game = envs.make_game("kuhn_poker")
    scale = inverse.fit_eta(game, play(game.replace(weights=[1.0, 6.0]), 5000))
    assert scale.diagnostics.rejected
    assert scale.diagnostics.goodness_of_fit.statistic > chdtri(11, 1e-6)
