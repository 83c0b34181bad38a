"""`fit_model_free` gives back the weights of games that are solved exactly, from observations alone."""

import numpy as np
import pettingzoo
import pytest
import torch

from model_free import SETTINGS, observed, observed_tree, random_game, run
from model_free_support import TRUTH, assert_recovers, fitted, plays, three_players, with_features
from quantal import agents, envs, inverse


@pytest.mark.parametrize(
    ("concept", "known"),
    [("regularised", True), ("discrete_choice", False), ("agent", False)],
)
def test_each_concept_gives_back_the_weights(concept, known):
    data = plays(600, concept, (1.0, 2.0), known=known)
    assert_recovers(inverse.fit_model_free(data, (1.0, 2.0), 0.8, concept))


def test_the_wrong_concept_is_rejected():
    fit = inverse.fit_model_free(plays(600, "agent", (1.0, 2.0)), (1.0, 2.0), 0.8, "regularised")
    assert fit.diagnostics.rejected


@pytest.mark.parametrize("concept", [None, "agent"])
def test_three_players_with_rewards_of_their_own(concept):
    fit = inverse.fit_model_free(three_players(1500, concept is None), (1.0, 0.7, 1.3), 0.8, concept)
    assert_recovers(fit)
    assert fit.settings.concept == (concept or "discrete_choice")
    assert "Weights of each player's reward" in fit.summary()


def test_turns_and_masks_count_only_the_movers_decisions():
    data = plays(600, turns=True, known=False)
    fit = inverse.fit_model_free(data, 1.0, 0.8)
    assert_recovers(fit)
    assert fit.diagnostics.decisions == len(data)
    assert "not the QRE of the reduced normal form" in fit.caveats[0]


def test_poker_with_private_observations():
    game = envs.make_game("kuhn_poker")
    data = observed_tree(game, agents.solve(game, 2.0, concept="agent"), 10_000, seed=0)
    assert_recovers(inverse.fit_model_free(data, 2.0, concept="agent"), game.weights, within=0.4)


def test_recorded_random_play_of_tic_tac_toe_cares_nothing_for_winning():
    env = pettingzoo.make("aec", "classic/tictactoe-v3")
    data = envs.record(env, [None, None], 100, features=lambda step: step.rewards["player_1"], seed=0)
    fit = inverse.fit_model_free(data, concept="agent")
    assert fit.weights == pytest.approx([0], abs=0.05)
    assert fit.diagnostics.decisions == len(data) - np.sum(data.step == 8)  # the last square is no choice
    assert ((data.action_0 < 0) == (data.step % 2 == 1)).all()
    assert ((data.action_1 < 0) == (data.step % 2 == 0)).all()


def test_one_seat_against_an_opponent_who_plays_at_random():
    game = random_game()
    opponent = agents.uniform_agent(game, 0)
    response = agents.best_response(game, 1, opponent, eta=1.0)
    policies = [agents.tabulate(game, seat, each) for seat, each in enumerate((opponent, response))]
    data = observed(game, policies, 600, seed=0)
    assert_recovers(inverse.fit_model_free(data, 1.0, 0.8, seat=1))


def test_episodes_that_never_end_are_valued_at_the_cut():
    data = plays(2000, max_steps=3, ends=False, discount=0.9)
    fit = inverse.fit_model_free(data, 1.0, 0.9)
    assert_recovers(fit)
    assert fit.diagnostics.cut_off == 2000


def test_without_next_observations_endings_at_the_limit_are_cut_off_too():
    data = plays(4000, max_steps=2).replace(next_observation=None)
    fit = inverse.fit_model_free(data, 1.0, 0.8)
    assert_recovers(fit)
    assert fit.diagnostics.cut_off == np.sum(data.step == 1) > data.truncated.sum()


def test_intervals_cover_about_as_often_as_they_say():
    fits = [inverse.fit_model_free(plays(100, seed=seed), 1.0, 0.8, seed=seed) for seed in range(10)]
    rows = [(row, true) for fit in fits for row, true in zip(fit.estimates(0.6), TRUTH, strict=True)]
    assert 7 <= sum(row.low < true < row.high for row, true in rows) <= 17  # binomial(20, 0.6): 99% of it


def test_the_bias_of_learned_policies_is_allowed_for():
    """Without the allowances, `possession` misses its weight of 0 by over four standard errors."""
    fit, truth = run(SETTINGS["soccer-1000"], known=False, seed=3)
    assert all(row.low < true < row.high for row, true in zip(fit.estimates(0.99), truth, strict=True))
    assert fit.diagnostics.goodness_of_fit.p_value > 0.05


def test_a_missing_feature_is_rejected_with_the_size_of_the_misfit():
    data = plays(known=False)
    fit = inverse.fit_model_free(data.replace(features={"w1": data.features[:, 1]}), 1.0, 0.8)
    assert fit.diagnostics.rejected
    assert 0.3 < fit.diagnostics.misfit / fit.diagnostics.spread < 1.2  # it has 4/5 of the reward's variance
    assert fit.summary().startswith("The model is rejected")
    assert fit.sensitivity()[0].high > fit.estimates()[0].high


def test_units_order_and_global_seeds_do_not_matter():
    data, state = plays(), torch.get_rng_state()
    order = np.random.default_rng(0).permutation(len(data))
    columns = {name: column[order] for name, column in data.columns().items()}
    columns["features"] = columns["features"] * [1e6, 1e-5]
    columns |= {name: 1e4 * columns[name] - 7 for name in ("observation", "next_observation")}
    fit = inverse.fit_model_free(envs.Rollouts(**columns), 1.0, 0.8)
    assert fit.weights * [1e6, 1e-5] == pytest.approx(fitted().weights, rel=1e-3)
    assert np.array(fit.interval("w1")) * 1e-5 == pytest.approx(fitted().interval("w1"), rel=1e-3)
    assert fit.diagnostics.goodness_of_fit.statistic == pytest.approx(
        fitted().diagnostics.goodness_of_fit.statistic, rel=0.01
    )
    assert torch.equal(state, torch.get_rng_state())


def test_copies_of_an_episode_in_one_cluster_add_no_precision():
    data = plays().replace(cluster=plays().episode)
    fit = inverse.fit_model_free(envs.Rollouts.concatenate([data] * 3), 1.0, 0.8)
    assert fit.diagnostics.clusters == 600
    assert np.ptp(fit.interval("w0")) == pytest.approx(np.ptp(fitted().interval("w0")), rel=0.25)


def test_an_encoder_turns_images_into_vectors():
    data = plays()
    images = {
        name: np.tile(255 * getattr(data, name).astype(np.uint8)[:, None], (1, 4, 1))
        for name in ("observation", "next_observation")
    }
    fit = inverse.fit_model_free(data.replace(**images), 1.0, 0.8, encoder=torch.nn.AvgPool2d((4, 1)))
    assert fit.weights == pytest.approx(fitted().weights)


def test_a_constant_is_not_identified_unless_episodes_can_end():
    endless = plays(500, max_steps=8, ends=False)
    fit = inverse.fit_model_free(with_features(endless, one=np.ones(len(endless))), 1.0, 0.8)
    assert fit.interval("one") == (-np.inf, np.inf)
    assert fit.identification.statements[0] == "Only w0 and w1 are identified."
    assert fit.weights == pytest.approx([*TRUTH, 0], abs=0.15)
    assert np.ptp(fit.interval("w0")) < 0.3
    fit = inverse.fit_model_free(with_features(plays(), one=np.ones(len(plays()))), 1.0, 0.8)
    assert_recovers(fit, [*TRUTH, 0], within=0.6)


def test_of_a_feature_and_its_multiple_only_a_sum_is_identified():
    fit = inverse.fit_model_free(with_features(plays(), twice=2 * plays().features[:, 0]), 1.0, 0.8)
    assert list(fit.identification.identified) == ["w0 + 2 twice", "w1"]
    assert fit.interval({"w0": 1, "twice": 2}) == pytest.approx(fitted().interval("w0"), rel=1e-3)
    assert fit.interval("w0") == fit.feasible_set().bounds("twice") == (-np.inf, np.inf)
    assert fit.test("w0").df == 0
    assert fit.test("w0", "twice", value=[3, -1]).statistic == pytest.approx(
        fitted().test("w0", value=1).statistic, rel=0.01
    )
    assert fit.weights + 100 * fit.unidentified[0] in fit.feasible_set()
    assert 4 < fit.feasible_set(radius=5).bounds("w0")[1] < 5


def test_a_feature_of_pure_noise_is_named_and_gets_no_interval():
    data = plays()
    noise = np.random.default_rng(0).normal(size=len(data))
    fit = inverse.fit_model_free(with_features(data, noise=noise), 1.0, 0.8)
    assert fit.diagnostics.weak
    assert fit.interval("noise") == fit.interval("noise", 0.01) == (-np.inf, np.inf)
    assert "no effect of the actions on the return of (noise)" in str(fit.identification)
    assert fit.to_dict()["weights"]["noise"]["estimate"] is None
