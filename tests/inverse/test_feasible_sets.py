"""Feasible sets, identification and counterfactuals. With many plays a set is a known ellipsoid."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from quantal import agents, envs, inverse
from support import exact_plays, random_game, stakes_game

EPISODES = 1e7
GAME = random_game(horizon=1, d=2, weights=[0.8, -0.6])


def ellipsoid(game, level):
    """The matrix M for which the set is (w - truth)' inv(M) (w - truth) <= 1."""
    solved, information = agents.solve(game), 0
    for policy, slopes in zip(solved.policies, solved.jacobian(), strict=True):
        information += np.einsum("hsa,hsai,hsaj->ij", policy, slopes, slopes) * EPISODES / game.shape[0]
    return stats.chi2.ppf(level, 2) * np.linalg.inv(information)


@pytest.fixture(scope="module")
def fit():
    return inverse.fit(GAME, exact_plays(GAME, episodes=EPISODES))


def test_bounds_and_membership(fit):
    feasible, shape = fit.feasible_set(), ellipsoid(GAME, 0.95)
    for c in np.random.default_rng(0).normal(size=(5, 2)):
        reach = np.sqrt(c @ shape @ c)
        assert np.array(feasible.bounds(c)) - c @ GAME.weights == pytest.approx([-reach, reach], rel=0.01)
        assert GAME.weights + 0.98 * shape @ c / reach in feasible
        assert GAME.weights + 1.02 * shape @ c / reach not in feasible


def test_weights_with_names_are_read_by_name(fit):
    reversed_ = pd.Series({"w1": -0.6, "w0": 0.8})
    assert reversed_ in fit.feasible_set()
    assert fit.interval(reversed_) == fit.interval([0.8, -0.6])
    game = random_game(d=2, weights=[0.8, -0.6])
    stepwise = inverse.fit(game, exact_plays(game), per_step=True).feasible_set()
    assert reversed_ in stepwise
    assert reversed_.to_dict() in stepwise


def test_sets_with_features_in_another_order_have_no_distance(fit):
    swapped = GAME.replace(features=GAME.features[..., ::-1], feature_names=["w1", "w0"])
    with pytest.raises(ValueError, match="same order"):
        fit.feasible_set().distance(inverse.fit(swapped, exact_plays(GAME)).feasible_set())


def test_a_counterfactual_needs_a_game_with_features(fit):
    with pytest.raises(TypeError, match="game is a float"):
        fit.counterfactual(2.0)
    with pytest.raises(ValueError, match="no features"):
        fit.counterfactual(envs.matrix_game(np.eye(2)))


def test_reward_bounds(fit):
    bounds = fit.feasible_set().reward_bounds()
    reach = np.sqrt(np.einsum("sabi,ij,sabj->sab", GAME.features, ellipsoid(GAME, 0.95), GAME.features))
    assert bounds.exact
    np.testing.assert_allclose(bounds.high - GAME.rewards(), reach[None], rtol=0.01)
    np.testing.assert_allclose(GAME.rewards() - bounds.low, reach[None], rtol=0.01)


def test_reward_bounds_do_not_depend_on_the_features_units(fit):
    rescaled = GAME.replace(features=GAME.features * [1e-6, 1e7], weights=None)
    bounds = inverse.fit(rescaled, exact_plays(GAME, episodes=EPISODES)).feasible_set().reward_bounds()
    np.testing.assert_allclose(bounds.high, fit.feasible_set().reward_bounds().high, atol=1e-5)


def test_many_reward_entries_get_outer_bounds():
    game = random_game(states=60, horizon=1, d=2)
    bounds = inverse.fit(game, exact_plays(game, episodes=EPISODES)).feasible_set().reward_bounds()
    reach = np.sqrt(np.einsum("sabi,ij,sabj->sab", game.features, ellipsoid(game, 0.95), game.features))
    ratio = (bounds.high - game.rewards()) / reach
    assert not bounds.exact
    assert 0.99 < ratio.min() < ratio.max() < 1.01 * np.sqrt(2)


def test_minimum_norm_and_radius(fit):
    unit = GAME.weights / np.linalg.norm(GAME.weights)
    least = 1 - np.sqrt(unit @ ellipsoid(GAME, 0.95) @ unit)
    assert 1 - np.linalg.norm(fit.feasible_set().minimum_norm()) == pytest.approx(1 - least, rel=0.01)
    assert fit.feasible_set(radius=1.0).bounds(unit) == pytest.approx((least, 1.0), abs=1e-5)
    empty = fit.feasible_set(radius=0.9)
    assert empty.is_empty
    assert not empty.contains(GAME.weights)
    with pytest.raises(ValueError, match="empty"):
        empty.bounds("w0")


def test_samples_are_uniform(fit):
    gaps = fit.feasible_set().sample(300, seed=0) - GAME.weights
    squares = np.einsum("ki,ij,kj->k", gaps, np.linalg.inv(ellipsoid(GAME, 0.95)), gaps)
    assert stats.kstest(squares, "uniform").pvalue > 0.01


def test_hausdorff_distance_between_nested_ellipsoids(fit):
    wide, narrow = fit.feasible_set(0.99), fit.feasible_set(0.5)
    shapes = ellipsoid(GAME, 0.99), ellipsoid(GAME, 0.5)
    longest = [np.sqrt(np.linalg.eigvalsh(shape)[-1]) for shape in shapes]
    assert wide.distance(narrow).value == pytest.approx(longest[0] - longest[1], rel=0.02)
    entries = [np.sqrt(np.einsum("sabi,ij,sabj->sab", GAME.features, m, GAME.features)).max() for m in shapes]
    assert wide.distance(narrow, "rewards").value == pytest.approx(entries[0] - entries[1], rel=0.02)
    assert not wide.distance(narrow).exact


def test_parallel_strips_are_a_finite_distance_apart():
    games = [envs.make_game("linear", weights=weights) for weights in ([0.8, -0.6], [5.4, 3.0])]
    first, second = (inverse.fit(game, exact_plays(game, episodes=1e9)).feasible_set() for game in games)
    assert first.distance(second).value == pytest.approx(1 / np.sqrt(2), abs=1e-3)
    assert first.contains([100.8, 99.4])
    assert first.reward_bounds().high.min() == np.inf
    np.testing.assert_allclose(first.sample(5, seed=0), [[0.7, -0.7]] * 5, atol=1e-3)


def test_a_radius_cuts_the_identified_line():
    game = stakes_game([2.0, 1.0, 1.5])
    fit = inverse.fit(game, exact_plays(game, episodes=1e9))
    along = np.abs(fit.unidentified[0])
    chord = np.sqrt(25 - fit.weights @ fit.weights)
    expected = fit.weights[0] + along[0] * chord * np.array([-1, 1])
    assert fit.feasible_set(radius=5).bounds("w0") == pytest.approx(expected, abs=5e-3)
    assert fit.feasible_set().bounds("w0") == (-np.inf, np.inf)
    assert all(np.linalg.norm(w) <= 5.001 for w in fit.feasible_set(radius=5).sample(10, seed=0))


def test_rough_searches_agree_with_full_ones():
    game = random_game(d=2, weights=[0.8, -0.6])
    plays = agents.rollout(game, agents.solve(game), 300, seed=0)
    feasible = inverse.fit(game, plays, eta=1.0, seat=0).feasible_set(radius=1.0)
    for row in np.random.default_rng(0).normal(size=(6, 2)):
        (low, high), member = feasible.bounds(row), feasible._rough_extreme(row).weights
        assert member in feasible
        assert row @ member == pytest.approx(high, abs=0.01 * (high - low))


def test_identification_in_the_features_names():
    game = envs.make_game("linear").replace(feature_names=["goal", "save"])
    assert (
        str(inverse.identify(game))
        == "Only goal - save is identified. A constant can be added to every reward."
    )
    assert "A constant can be added at each step." in inverse.identify(game, per_step=True).statements
    assert inverse.identify(game).episodes("goal", 0.1) == np.inf
    assert len(inverse.identify(stakes_game()).unidentified) == 1
    one_state = random_game(states=1, horizon=1)
    assert [len(inverse.identify(one_state, seats=seats).unidentified) for seats in ([0, 1], [0], [1])] == [
        0,
        1,
        2,
    ]


@pytest.mark.parametrize("units", [[1, 1], [1e7, 1e-4], [1e-7, 1e4]])
def test_whether_a_constant_is_hidden_does_not_depend_on_units(units):
    features = np.array([[[1.0, 1.0], [3.0, 1.0]]] * 2)[:, None] * units
    leaving = np.array([[[0.5, 0.5], [0.1, 0.9]]] * 2)[:, None]
    lasting, ending = (
        envs.MarkovGame(features, transitions=leaving, discount=0.9, terminal=ends) for ends in ([], [1])
    )
    assert "constant" in str(inverse.identify(lasting))
    assert "constant" not in str(inverse.identify(ending))


def test_planned_episodes_give_the_wanted_width():
    game = random_game()
    episodes = inverse.identify(game, 2.0).episodes("w1", half_width=0.02)
    fit = inverse.fit(game, agents.rollout(game, agents.solve(game, 2.0), episodes, seed=0), eta=2.0)
    assert np.ptp(fit.interval("w1")) / 2 == pytest.approx(0.02, rel=0.05)


def test_counterfactual_ranges_match_a_sweep_of_the_boundary(fit):
    changed = random_game(seed=3, d=2, weights=None)
    found = fit.counterfactual(changed, eta=4.0)
    angles = np.linspace(0, 2 * np.pi, 90)
    edge = (
        GAME.weights
        + np.column_stack([np.cos(angles), np.sin(angles)]) @ np.linalg.cholesky(ellipsoid(GAME, 0.95)).T
    )
    solved = [agents.solve(changed.replace(weights=weights), 4.0) for weights in edge]
    payoffs, tables = [each.payoff for each in solved], np.array([each.policies[0] for each in solved])
    assert found.payoff == pytest.approx(np.mean(found.payoff_range), abs=1e-5)
    assert np.ptp(found.payoff_range) == pytest.approx(np.ptp(payoffs), rel=0.02)
    low, high = found.policy_ranges[0]
    np.testing.assert_allclose(high - low, np.ptp(tables, axis=0), rtol=0.03, atol=1e-6)


def test_a_hidden_constant_frees_the_payoff_but_not_the_play():
    game = envs.make_game("linear")
    fit = inverse.fit(game, exact_plays(game, episodes=1e6))
    same = fit.counterfactual(eta=2.0)
    assert same.payoff_range == (-np.inf, np.inf)
    assert np.max(same.policy_ranges[0][1] - same.policy_ranges[0][0]) < 0.01
    low, high = fit.counterfactual(game.replace(features=game.features * [1, 0])).policy_ranges[0]
    assert np.max(high - low) > 0.3


def share_held(found, truth):
    """Of the true probabilities, by a counterfactual's ranges."""
    pairs = zip(truth.policies, found.policy_ranges, strict=True)
    return np.mean(np.concatenate([((low <= p) & (p <= high)).ravel() for p, (low, high) in pairs]))


@pytest.mark.parametrize("estimated", ["eta", "transitions"])
def test_counterfactual_ranges_allow_for_what_else_is_estimated(estimated):
    shares = []
    for seed in range(15):
        known = np.random.default_rng(seed + 100).normal(size=(4, 3, 2))
        game = random_game(seed, d=1, known_reward=known)
        truth = agents.solve(game, 1.5)
        plays = agents.rollout(game, truth, 1000, seed=seed)
        options = {} if estimated == "eta" else {"eta": 1.5, "transitions": "counted"}
        shares.append(share_held(inverse.fit(game, plays, **options).counterfactual(), truth))
    assert np.mean(shares) > 0.9


def test_mean_outcomes_are_fitted_and_uncertain():
    rng = np.random.default_rng(0)
    rates, feature = rng.uniform(0.2, 0.8, (3, 3)), 0.1 * rng.normal(size=(3, 3))
    truth = agents.solve(envs.matrix_game(rates + feature), 4.0)
    plays = agents.rollout(truth.game, truth, 5000, seed=0)
    goals = rng.random(5000) < rates[plays.action_0, plays.action_1]
    frame = pd.DataFrame({"action_0": plays.action_0, "action_1": plays.action_1, "goal": 1 * goals})
    a, b = np.indices((3, 3)).reshape(2, -1)
    cells = pd.DataFrame({"action_0": a, "action_1": b, "feature": feature.ravel()})
    game, data = envs.read_tables(frame, cells, outcome="goal")
    fit = inverse.fit(game, data, eta=4.0, outcome=True)
    found = fit.counterfactual()
    for each in (fit.equilibrium, fit.predict(game), fit.predict(fit.game), found):
        np.testing.assert_allclose(each.policies, fit.policies, atol=1e-8)
    # The mean of 5,000 goals alone has this margin.
    assert 1 < np.ptp(found.payoff_range) / 2 / (1.96 * goals.std() / np.sqrt(5000)) < 2.5


def test_play_is_uncertain_along_a_ridge_of_weights():
    """Actions 1 and 2 split 1 to 9, while action 0, never chosen, leaves both weights without an end."""
    game = envs.MarkovGame(np.array([[1.0, 3.0], [1.0, -1.0], [0.0, 0.0]])[None, :, None])
    fit = inverse.fit(game, envs.Rollouts.from_counts([0, 50, 450], [500]), eta=1.0)
    low, high = fit.counterfactual().policy_ranges[0]
    assert (low[0, 0, 1], high[0, 0, 1]) == pytest.approx((0.07, 0.136), abs=0.005)  # the binomial's, on 2 df
