"""Wrong models: the tests that catch them, and the intervals that follow."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.optimize import minimize

from calibration import markov
from model_checks import one_play_a_context
from quantal import agents, envs, inverse
from support import DATA, central_differences, exact_plays, needs_data, random_game


def words(fit):
    return " ".join(fit.summary().split())


def test_one_play_a_context_cannot_test_the_fit_but_shows_a_bonus():
    true, wrong = (
        one_play_a_context(np.random.default_rng(0)),
        one_play_a_context(np.random.default_rng(0), bonus=0.5),
    )
    assert "Goodness of fit: not testable" in true.summary()
    assert true.to_dict()["diagnostics"]["goodness_of_fit"]["p_value"] is None
    assert not true.diagnostics.rejected
    assert words(wrong).startswith("The model is rejected")
    assert "the players prefer some action" in words(wrong)


def test_unequal_etas_are_named():
    fit = one_play_a_context(np.random.default_rng(1), eta=(1.0, 1.6))
    assert "precisions are not as assumed" in words(fit)
    assert fit.diagnostics.etas.statistic == pytest.approx(fit.test_equal_etas().statistic, rel=0.1)


def test_a_wrong_discount_is_named():
    game = random_game(states=6, m=3, n=3, horizon=None, discount=0.5)
    data = agents.rollout(game, agents.solve(game, 2.0), 10_000, seed=0, counts=True)
    wrong = inverse.fit(game.replace(discount=0.9), data, eta=2.0)
    assert "the discount is not the one assumed" in words(wrong)
    assert "regularised by both seats' entropy; discount 0.9" in words(wrong)
    assert not inverse.fit(game, data, eta=2.0).diagnostics.rejected


def test_the_score_tests_of_true_models_are_uniform():
    fits = [one_play_a_context(np.random.default_rng(seed), contexts=600).diagnostics for seed in range(100)]
    for name in ("intercepts", "etas", "simultaneity"):
        assert stats.kstest([getattr(each, name).p_value for each in fits], "uniform").pvalue > 0.005


def test_the_score_test_of_intercepts_is_near_their_likelihood_ratio():
    game = random_game(states=30, m=3, n=3, d=2, horizon=1)
    actions = np.indices((3, 3))[..., None] == [1, 2]
    bonuses = np.broadcast_to(np.concatenate(actions, axis=-1), (30, 3, 3, 4))
    wide = envs.MarkovGame(
        np.concatenate([game.features, bonuses], axis=-1), [*game.weights, 0.1, 0, 0, -0.1]
    )
    data = exact_plays(wide)
    fit = inverse.fit(game, data)
    gain = 2 * (inverse.fit(wide, data).log_likelihood - fit.log_likelihood)
    assert (fit.diagnostics.intercepts.statistic, fit.diagnostics.intercepts.df) == (
        pytest.approx(gain, rel=0.03),
        4,
    )


def test_a_rejected_model_gets_the_sandwich_interval():
    game = random_game(states=1, m=4, n=4, d=2, horizon=1)
    true = game.replace(known_reward=np.random.default_rng(1).normal(size=game.shape))
    data = agents.rollout(true, agents.solve(true), 1_000_000, seed=0, counts=True)
    fit = inverse.fit(game, data, eta=1.0)

    def logs(weights):
        first, second = agents.solve_matrix(game.features[0] @ weights).log_policies
        return first[data.action_0] + second[data.action_1]

    scores = central_differences(logs, fit.weights)
    curvature = central_differences(lambda w: data.count @ central_differences(logs, w), fit.weights, 1e-3)
    spread = scores @ np.linalg.inv(curvature)[0]
    assert np.ptp(fit.interval("w0")) == pytest.approx(2 * 1.96 * np.sqrt(data.count @ spread**2), rel=0.01)

    fewer = inverse.fit(game, data.replace(count=data.count / 100), eta=1.0)
    assert np.ptp(fewer.interval("w0")) == pytest.approx(10 * np.ptp(fit.interval("w0")), rel=0.05)
    assert fewer.sensitivity()[0][2:4] == pytest.approx(fit.sensitivity()[0][2:4], rel=0.01)
    assert "sensitivity" in fit.summary()
    assert fit.to_dict()["sensitivity"]["w0"]["low"] < fit.interval("w0")[0]


def test_binned_states_end_in_a_rejection():
    place, push = np.linspace(-1, 1, 120), np.array([-1.0, 0, 1])
    moved = place[:, None, None] + 0.12 * push[:, None] - 0.09 * push
    moves = np.exp(-((place - moved[..., None]) ** 2) / 0.002).round(6) + 1e-9 * (np.abs(place) == 1)

    def features(places):
        table = np.zeros((len(places), 3, 3, 2))
        table[..., 0], table[..., 1] = -np.abs(places)[:, None, None], np.abs(push)[:, None] - np.abs(push)
        return table

    game = envs.MarkovGame(features(place), [1, -0.1], moves / moves.sum(-1, keepdims=True), discount=0.9)
    data = agents.rollout(game, agents.solve(game, 10.0), 4000, seed=0, max_steps=25)
    binned = envs.Rollouts(
        state=data.state // 12,
        next_state=data.next_state // 12,
        action_0=data.action_0,
        action_1=data.action_1,
    )
    coarse = envs.MarkovGame(features(place.reshape(10, 12).mean(axis=1)), discount=0.9)
    assert inverse.fit(coarse, binned, eta=10.0, assume_simultaneous=True).diagnostics.rejected


def test_a_search_that_runs_out_of_steps_stands_only_for_a_rejected_model(monkeypatch):
    monkeypatch.setattr("quantal.inverse._optimiser._quasi_newton.MAX_STEPS", 1)
    game = random_game(known_reward=np.cos(np.arange(24.0)).reshape(4, 3, 2))
    data = agents.rollout(game, agents.solve(game), 3000, seed=0)
    wrong = inverse.fit(game.replace(known_reward=None), data, eta=1.0, transitions="counted")
    assert (wrong.diagnostics.rejected, wrong.diagnostics.converged) == (True, False)
    assert "did not converge" in words(wrong)


@needs_data
def test_selten_groups():
    """The reference has eta 1.0721 and a standard error by group of 0.097."""
    games, plays = (pd.read_csv(DATA / "selten_groups" / name) for name in ("games.csv", "plays.csv"))
    games = games.query("state <= 6").drop(columns="payoff_1").rename(columns={"payoff_0": "payoff"})
    fit = inverse.fit_eta(*envs.read_tables(plays.query("state <= 6"), games, columns={"cluster": "group"}))
    assert (fit.eta, fit.log_likelihood) == pytest.approx((1.0721, -66404.662), abs=1e-3)
    assert np.ptp(fit.interval(0.2)) / 2 / stats.t.ppf(0.6, 71) == pytest.approx(0.097, abs=1e-3)
    assert fit.interval() == pytest.approx((0.88, 1.26), abs=0.04)
    assert "after allowing for 72 clusters" in str(fit.diagnostics.goodness_of_fit)


@pytest.mark.parametrize("shape", [{"horizon": None, "discount": 0.6}, {"horizon": 4, "discount": 0.7}])
def test_the_discount_has_the_profile_interval(shape):
    game = markov(np.random.default_rng(0), by_state=0.7, **shape)
    data = agents.rollout(game, agents.solve(game, 2.0), 3000, seed=0, counts=True)
    fit, tables = inverse.fit(game.replace(discount=0.95), data, 2.0, free="discount"), data.counts(game)

    def loss(weights, discount):
        logs = agents.solve(game.replace(weights=weights, discount=discount), 2.0).log_policies
        return -sum(np.sum(log * table) for log, table in zip(logs, tables, strict=True))

    assert loss(fit.weights, fit.discount) == pytest.approx(-fit.log_likelihood)
    for end in fit.interval("discount"):
        fall = fit.log_likelihood + minimize(loss, fit.weights, args=(end,)).fun
        assert 2 * fall == pytest.approx(3.8415, rel=5e-3)
    assert np.allclose(fit.predict(game.replace(discount=0.95)).policies[0], fit.policies[0])
    assert fit.to_dict()["discount"]["estimate"] == fit.to_frame().estimate["discount"] == fit.game.discount
    low, high = fit.counterfactual().payoff_range
    assert low < agents.solve(game, 2.0).payoff < high


@pytest.mark.parametrize(("discount", "end"), [(1.0, 1), (1e-6, 0)])
def test_the_discount_stops_at_its_limits(discount, end):
    game = random_game(discount=discount)
    for seed in range(4):
        data = agents.rollout(game, agents.solve(game, 2.0), 1000, seed=seed)
        fit = inverse.fit(game.replace(discount=0.5), data, 2.0, free="discount")
        assert fit.interval("discount", 0.999)[end] == end
        held = inverse.fit(game.replace(discount=max(discount, 1e-3)), data, 2.0)
        assert fit.log_likelihood > held.log_likelihood - 1e-6


def test_eta_and_the_discount_together():
    game = random_game(horizon=None, discount=0.8)
    fit = inverse.fit_eta(game.replace(discount=0.3), exact_plays(game, 2.0), free="discount")
    assert (fit.eta, fit.discount) == pytest.approx((2.0, 0.8), abs=1e-4)
    assert fit.interval("discount")[0] < 0.8 < fit.interval("discount")[1] < fit.interval("eta")[0]


def test_a_discount_that_changes_no_play_is_not_identified():
    game = random_game(states=1, d=1)
    fit = inverse.fit(game, exact_plays(game), free="discount")
    assert fit.interval("discount") == (0, 1)
    assert "The discount is not identified" in words(fit)
    assert fit.to_dict()["discount"]["estimate"] is None


def test_rejected_ridge_transitions_lead_the_summary():
    game = random_game()
    fit = inverse.fit(game, agents.rollout(game, agents.solve(game), 2000, seed=0), transitions="ridge")
    assert words(fit).startswith("The transitions are not linear in the features")


def test_a_very_large_game_is_tested_on_its_last_steps(monkeypatch):
    monkeypatch.setattr("quantal.inverse._likelihood._subsample.COSTLY", 0)
    monkeypatch.setattr("quantal.inverse._inference._score_tests.LARGE", 0)
    game = random_game(horizon=20)
    true, wrong = (
        inverse.fit(game, agents.rollout(game, agents.solve(game, eta), 4000, seed=0, counts=True))
        for eta in (1.0, (1.0, 1.5))
    )
    assert true.diagnostics.etas.p_value > 0.01 > wrong.diagnostics.etas.p_value
    assert wrong.diagnostics.etas.statistic < wrong.test_equal_etas().statistic / 3


def test_pooled_games_share_the_test_of_intercepts():
    """As a list of games or as the states of one, the plays have the same bonuses to test."""
    game = random_game(states=20, m=3, n=3, d=2, horizon=1)
    biased = game.replace(known_reward=np.broadcast_to([[0.5], [0], [0]], game.shape))
    first, second = agents.rollout(biased, agents.solve(biased), 2000, seed=0).counts(game)
    games = [envs.MarkovGame(table[None]) for table in game.features]
    found = inverse.fit(games, list(map(envs.Rollouts.from_counts, first[0], second[0]))).diagnostics
    assert found.intercepts.df == 4
    assert "intercepts" in found.failed
