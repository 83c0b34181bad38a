"""Opponents and transitions that are seen only a few times a state."""

import numpy as np
import pytest

from calibration import draw, markov
from quantal import agents, envs, inverse

WEIGHTS = np.array([1.0, -0.5])


def responses(seed, opponent, seat=0, eta=1.0, plays=3, contexts=10_000):
    """The fit of one seat's soft best response to `opponent(rng, payoffs)`."""
    rng = np.random.default_rng(seed)
    game = envs.MarkovGame(rng.normal(size=(contexts, 3, 3, 2)), WEIGHTS)
    theirs, state = opponent(rng, game.rewards()[0]), np.arange(contexts).repeat(plays)
    own = agents.best_response(game, seat, theirs[None], eta=eta).table[0]
    actions = {f"action_{seat}": draw(rng, own[state]), f"action_{1 - seat}": draw(rng, theirs[state])}
    return inverse.fit(game, envs.Rollouts(state=state, **actions), eta=eta, seat=seat)


def arbitrary(rng, payoffs):
    return rng.dirichlet(np.ones(3), len(payoffs))


OPPONENTS = {
    "at equilibrium": lambda rng, payoffs: agents.solve_matrix(payoffs).policies[1],
    "arbitrary": arbitrary,
    "at Nash": lambda rng, payoffs: agents.solve_matrix(payoffs, 30.0).policies[1] + 1e-12,
    "cautious": lambda rng, payoffs: 0.1 + 0.7 * np.eye(3)[payoffs.max(axis=1).argmin(axis=1)],
}


@pytest.mark.parametrize("opponent", OPPONENTS)
def test_three_plays_a_context_give_the_weights(opponent):
    fit = responses(0, OPPONENTS[opponent])
    low, high = fit.interval("w0", 0.99)
    assert 0.9 < low < 1 < high < 1.1
    assert not fit.diagnostics.rejected


@pytest.mark.parametrize(("seat", "plays"), [(0, 1), (1, 3)])
def test_sharp_responses_are_not_flattened_by_the_unknown_opponent(seat, plays):
    """Taking the opponent's mean policy as exact would shrink these weights by a tenth."""
    fit = responses(1, arbitrary, seat, 2.5, plays)
    low, high = fit.interval("w0")
    assert low < 1 < high
    assert fit.weights[0] == pytest.approx(1, abs=0.05)


def test_many_features_do_not_overfit_the_opponent():
    """With free coefficients in the opponent's model, these weights shrink by 15%."""
    scales = []
    for rng in map(np.random.default_rng, range(6)):
        weights, state = rng.choice([-1, 1], 20) / np.sqrt(20), np.arange(400).repeat(3)
        game = envs.MarkovGame(rng.normal(size=(400, 3, 3, 20)), weights)
        first, second = (draw(rng, policy[0, state]) for policy in agents.solve(game).policies)
        data = envs.Rollouts(state=state, action_0=first, action_1=second)
        scales.append(inverse.fit(game, data, eta=1.0, seat=0).weights @ weights)
    assert 0.95 < np.mean(scales) < 1.12  # the mean has a standard error of 0.035


def test_an_opponent_of_whom_too_little_is_known_is_refused():
    with pytest.raises(ValueError, match="seen only 2 times a state"):
        responses(0, arbitrary, eta=30.0, plays=2, contexts=2000)


def soccer(episodes, seed=0):
    game = envs.make_game("soccer")
    return game, agents.rollout(game, agents.solve(game, 5.0), episodes, seed=seed, counts=True)


def test_soccer_needs_no_transitions():
    game, data = soccer(10_000, seed=1)
    fit, known = inverse.fit(game.replace(transitions=None), data, 5.0), inverse.fit(game, data, 5.0)
    for name, truth in zip(game.feature_names, game.weights, strict=True):
        low, high = fit.interval(name, 0.99)
        assert low < truth < high
        assert 1 < (high - low) / np.ptp(known.interval(name, 0.99)) < 1.7
    assert not fit.diagnostics.rejected
    with pytest.raises(ValueError, match="give the changed game its transitions"):
        fit.counterfactual()


def test_soccer_without_transitions_rejects_wrong_models():
    game, data = soccer(10_000)
    blind = game.replace(transitions=None)
    assert "discount" in inverse.fit(blind.replace(discount=0.8), data, 5.0).diagnostics.failed
    assert "etas" in inverse.fit(blind, data, (5.0, 6.0)).diagnostics.failed
    assert (
        "goodness_of_fit"
        in inverse.fit(blind.replace(features=game.features[..., 1:]), data, 5.0).diagnostics.failed
    )


@pytest.mark.parametrize("options", [{"seat": 1}, {"cluster": "episode"}, {"eta": None}], ids=str)
def test_thin_transitions_take_the_other_options(options, tmp_path):
    game = envs.make_game("pursuit")
    data = agents.rollout(game, agents.solve(game, 5.0), 2000, seed=0)
    rest = game.replace(
        features=game.features[..., 1:], known_reward=game.features[..., 0], weights=None, transitions=None
    )
    fit = inverse.fit(rest, data, **{"eta": 5.0} | options)
    assert "too few to estimate a transition probability" in fit.notes[0]
    assert fit.feasible_set(0.99).contains(game.weights[1:])
    assert not fit.feasible_set(0.99).contains(2 * game.weights[1:])
    fit.save(tmp_path / "fit.npz")
    assert inverse.read_fit(tmp_path / "fit.npz").interval("w0") == pytest.approx(fit.interval("w0"))


def test_too_few_moves_are_refused_with_no_advice_to_use_ridge():
    game, data = soccer(300)
    with pytest.raises(ValueError, match="too few to estimate the transitions") as error:
        inverse.fit(game.replace(transitions=None), data, 5.0)
    assert "ridge" not in str(error.value)


def test_steps_that_differ_by_chance_stay_pooled():
    game = envs.make_game("linear", weights=[8.0, -6.0])
    data = agents.rollout(game, agents.solve(game, 2.0), 100, seed=0)  # the test of pooling has p < 0.01
    assert "pooled over steps" in inverse.fit(game.replace(transitions=None), data, 2.0).notes[0]


def test_unseen_transitions_do_not_make_the_test_of_fit_lenient():
    gaps = []
    for seed in range(12):
        rng = np.random.default_rng(seed)
        game = markov(rng, 15, by_state=0.7, horizon=None, discount=0.9, terminal=[0])
        game = game.replace(transitions=np.eye(15)[rng.integers(15, size=(15, 3, 3))])
        data = agents.rollout(game, agents.solve(game, 3.0), 300, seed=seed, counts=True)
        tests = (
            inverse.fit(game, data, 3.0, transitions=how).diagnostics.goodness_of_fit
            for how in ("counted", None)
        )
        gaps.append(np.subtract(*(test.statistic - test.df for test in tests)))
    assert abs(np.mean(gaps)) < 5  # G has a standard deviation of 10


def test_moves_that_show_only_noise_of_a_weight_are_refused(monkeypatch):
    """The feature is the state's alone, and where play goes does not depend on the actions."""
    monkeypatch.setattr("quantal.inverse._inputs._transitions.BARELY_SEEN", 0)
    rng = np.random.default_rng(0)
    game = markov(rng, 150, 4, by_state=1.0, horizon=None, discount=0.9, terminal=[0])
    game = game.replace(transitions=np.broadcast_to(game.transitions[:, :1, :1], game.transitions.shape))
    data = agents.rollout(game, agents.solve(game), 100, seed=0)
    with pytest.raises(ValueError, match="identify some weight only weakly"):
        inverse.fit(game, data, eta=1.0, transitions="counted")


def test_moves_that_lead_where_no_play_was_seen_are_refused(monkeypatch):
    monkeypatch.setattr("quantal.inverse._inputs._transitions.BARELY_SEEN", 0)
    game = envs.make_game("soccer")
    data = agents.rollout(game, agents.solve(game, 5.0), 5000, seed=0, max_steps=3).replace(next_state=None)
    with pytest.raises(ValueError, match="in which no play was observed"):
        inverse.fit(game.replace(transitions=None), data, 5.0)
