"""`inverse.compare` and `inverse.transfer`."""

import io
import json
import math

import numpy as np
import pytest
from scipy.stats import binom

from quantal import agents, envs, inverse
from quantal.inverse._comparing._advantages import reward_metric
from results_support import HOSTILE, Page
from support import RPS, random_game

GAME, LINEAR = random_game(), envs.make_game("linear")
GAMES = {
    "finite": GAME,
    "masked": random_game(2, masks=True),
    "stationary": random_game(horizon=None, discount=0.7),
    "per step": random_game(weights=np.random.default_rng(0).normal(size=(3, 3))),
    "a hidden constant": LINEAR,
    "known reward": random_game(known_reward=np.random.default_rng(1).normal(size=(4, 3, 2))),
    "no features": envs.matrix_game([[2.0, 0.0], [0.0, 1.0]]),
    "tree": envs.make_game("kuhn_poker"),
}


def believing(game, weights, eta=1.0):
    return agents.solve(game.replace(weights=weights), eta)


@pytest.mark.parametrize("kind", GAMES)
def test_play_at_half_the_precision_has_half_the_reward(kind):
    game = GAMES[kind]
    scores = inverse.compare(
        game, {"exact": agents.solve(game, 1.0), "half": agents.solve(game, 0.5)}, 1.0
    ).scores
    exact, half = scores.values()
    assert (exact.distance, exact.scale, exact.tv, exact.kl) == pytest.approx((0, 1, 0, 0), abs=1e-5)
    assert (exact.regularised, exact.transfer) == pytest.approx((0, 0), abs=1e-8)
    assert (half.distance, half.scale) == pytest.approx((0.5, 0.5), abs=1e-5)
    assert half.scale_low < 0.5 < half.scale_high < 1
    assert (exact.holds, half.holds, half.rejected) == (True, False, False)


def test_a_constant_counts_for_nothing_and_a_reversed_reward_has_scale_minus_one():
    players = {
        "shifted": believing(LINEAR, LINEAR.weights + 7),
        "reversed": believing(LINEAR, -LINEAR.weights),
    }
    shifted, reversed_ = inverse.compare(
        LINEAR.replace(weights=LINEAR.weights - 3), players, 1.0
    ).scores.values()
    assert (shifted.distance, shifted.scale, shifted.holds) == (
        pytest.approx(0, abs=1e-5),
        pytest.approx(1),
        True,
    )
    assert (reversed_.distance, reversed_.scale) == pytest.approx((2, -1), abs=1e-5)


@pytest.mark.parametrize("seed", range(3))
def test_units_offsets_and_shaping_of_features_change_no_distance(seed):
    rng, game = np.random.default_rng(seed), random_game(seed, horizon=None, discount=0.8)
    players = {"other": believing(game, game.weights + rng.normal(size=3) / 2)}
    potential, units = rng.normal(size=(4, 3)), np.array([1e-3, 1, 1e3])
    shaped = game.features + 50 + 0.8 * game.transitions @ potential - potential[:, None, None]
    twin = game.replace(features=shaped * units, weights=game.weights / units)
    one, two = (inverse.compare(each, players, 1.0).scores["other"] for each in (game, twin))
    assert one.distance > 0.05
    assert (two.distance, two.scale) == pytest.approx((one.distance, one.scale), abs=1e-4)


def test_one_steps_advantage_is_the_payoff_less_its_mean():
    game = random_game(states=1, m=4, n=4, horizon=1)
    mu, nu = (policy[0, 0] for policy in agents.solve(game, 1.0).policies)
    other = game.weights + np.array([0.3, -0.2, 0.1])
    true, implied = (r - mu @ r @ nu for r in (game.features[0] @ game.weights, game.features[0] @ other))
    score = inverse.compare(game, {"a": believing(game, other)}, 1.0).scores["a"]
    assert score.distance == pytest.approx(np.linalg.norm(implied - true) / np.linalg.norm(true), abs=1e-5)
    assert score.scale == pytest.approx(np.vdot(implied, true) / np.vdot(true, true), abs=1e-5)


def test_a_tree_ignores_what_the_deal_alone_pays():
    def deal(label, luck):
        leaves = {"a": {"features": {"skill": 1, "luck": luck}}, "b": {"features": {"luck": luck}}}
        return 0.5, {
            "seat": 0,
            "infoset": label,
            "actions": {k: {"seat": 1, "infoset": "wait", "actions": {"x": v}} for k, v in leaves.items()},
        }

    game = envs.TreeGame({"chance": [deal("high", 5), deal("low", -1)]}, [1.0, 1.0])
    metric = reward_metric(game, agents.solve(game, 1.0).policies, False, np.eye(2))
    p = 1 / (1 + np.exp(-0.5))  # the deal's chance scales the payoff, but not the entropy
    assert np.abs(metric) == pytest.approx(np.array([[np.sqrt(((1 - p) ** 2 + p**2) / 2), 0]]))


def test_figures_of_play_by_hand():
    # The QRE of rock-paper-scissors is uniform at every eta, so play says nothing about the scale.
    mu, nu = np.array([0.5, 0.5, 0.0]), np.array([0.2, 0.3, 0.5])
    found = inverse.compare(envs.matrix_game(RPS), {"a": (mu, nu), "rock": ([1, 0, 0], [1, 0, 0])}, 1.0)
    score = found.scores["a"]
    assert score.tv == pytest.approx((1 / 3 + 1 / 6) / 2)
    assert score.kl == pytest.approx((np.log(1.5) + nu @ np.log(3 * nu)) / 2)
    assert score.exploitability == pytest.approx(((RPS @ nu).max() - (mu @ RPS).min()) / 2)
    assert found.cross_play.loc["a", "rock"] == pytest.approx(0.5)
    assert found.cross_play.loc["rock", "a"] == pytest.approx(0.2)
    assert np.isnan([score.distance, score.scale, score.transfer]).all()
    assert found.to_dict()["players"]["a"]["distance"] is None
    assert "nan" not in found.summary()
    assert "do not bound" in found.summary()


def test_play_at_nash_gives_the_scale_no_upper_end():
    found = inverse.compare(GAMES["no features"], {"nash": ([1 / 3, 2 / 3], [1 / 3, 2 / 3])}, 1.0)
    score = found.scores["nash"]
    assert (math.isnan(score.scale), math.isnan(score.distance), score.scale_high) == (True, True, math.inf)
    found.plot().savefig(io.BytesIO())


def test_plays_are_not_scored_where_they_were_never_seen():
    game = random_game(initial=[1, 0, 0, 0], transitions=np.eye(4)[np.broadcast_to([0, 1], (4, 3, 2))])
    stay = (np.full(3, 1 / 3), [1.0, 0.0])  # player 1's second action would lead to state 1
    found = inverse.compare(game, {"seen": agents.rollout(game, stay, 200, seed=0), "table": stay}, 1.0)
    assert math.isnan(found.scores["seen"].exploitability)
    assert found.scores["table"].exploitability == pytest.approx(agents.exploitability(game, stay))
    assert np.isnan(found.cross_play.loc["seen"]).tolist() == [False, False, True]


def test_the_tv_due_to_chance_is_stated():
    game = envs.matrix_game(np.zeros((2, 2)))
    notes = inverse.compare(game, {"few": envs.Rollouts.from_counts([6, 4], [5, 5])}, 1.0).notes
    expected = binom.pmf(np.arange(11), 10, 0.5) @ np.abs(np.arange(11) / 10 - 0.5)
    assert f"a TV of {expected:.2g}." in notes[-1]


def test_an_expert_stands_in_for_the_true_reward():
    players = {"half": agents.solve(LINEAR, 1.0)}
    true = inverse.compare(LINEAR, players, 2.0)
    found = inverse.compare(LINEAR.replace(weights=None), players, 2.0, expert=agents.solve(LINEAR, 2.0))
    assert found.scores["half"][:9] == pytest.approx(true.scores["half"][:9], abs=1e-4)
    gains = true.cross_play - true.reference.payoff
    assert np.allclose(found.cross_play.loc[gains.index, gains.columns], gains, atol=1e-5)


def test_what_an_experts_play_leaves_open_is_not_a_number():
    game = envs.make_game("rps")
    found = inverse.compare(game, {"a": ([0.5, 0.3, 0.2],) * 2}, 1.0, expert=agents.solve(game, 1.0))
    assert np.isnan([found.scores["a"].exploitability, found.scores["a"].distance]).all()


def test_unknown_transitions_come_from_the_plays():
    data = {
        name: agents.rollout(GAME, agents.solve(GAME, eta), 20_000, seed=0)
        for name, eta in (("a", 1), ("b", 0.5))
    }
    found = inverse.compare(GAME.replace(weights=None, transitions=None), data, 1.0, expert="a")
    assert found.scores["b"].scale == pytest.approx(0.5, abs=0.03)
    assert "transitions estimated from 'a'" in found.summary()


def test_one_seats_agent_meets_the_equilibrium():
    other = GAME.weights * 0.7
    agent = agents.best_response(GAME.replace(weights=other), 1, agents.solve(GAME, 1.0), 1.0)
    found = inverse.compare(GAME, {"agent": agent}, 1.0)
    assert found.fits["agent"].weights == pytest.approx(other, abs=1e-3)
    assert found.scores["agent"].scale == pytest.approx(0.7, abs=1e-3)
    assert found.cross_play.loc["agent"].isna().all()
    assert inverse.compare(GAME, {"table": agent.table}, 1.0, seat=1).scores["table"] == pytest.approx(
        found.scores["agent"]
    )


def test_sets_that_differ_by_a_known_amount():
    # Both sets are strips along (1, 1), about equally wide, whose middles are 0.2 / sqrt(2) apart.
    players = {"a": agents.solve(LINEAR, 1.0), "b": believing(LINEAR, LINEAR.weights + np.array([0.2, 0]))}
    found = inverse.compare(LINEAR, players, 1.0, episodes=10**6)
    assert found.set_distances["a", "b"].value == pytest.approx(0.2 / np.sqrt(2), rel=0.01)


@pytest.mark.filterwarnings("ignore:Glyph")
def test_names_stay_text(tmp_path):
    found = inverse.compare(LINEAR, {name: agents.solve(LINEAR, 1.0) for name in HOSTILE[:3]}, 2.0)
    assert list(json.loads(json.dumps(found.to_dict(), allow_nan=False))["players"]) == list(HOSTILE[:3])
    assert "script" not in Page(found._repr_html_()).tags
    found.plot().savefig(io.BytesIO())
    found.to_csv(tmp_path / "table.csv")
    assert "\n\"'=1+1" in (tmp_path / "table.csv").read_text("utf-8")


@pytest.mark.parametrize(
    ("game", "players", "options", "message"),
    [
        (GAME, {}, {}, "no named player"),
        (GAME.replace(weights=None), {"a": None}, {}, "name an expert"),
        (GAME, {"a": None}, {"expert": "b"}, "the players are a"),
        (GAME, {"a": np.full(3, 1 / 3)}, {}, "player 'a'.*needs seat=0"),
        (GAME, {"a": ([1, 0], [1, 0])}, {}, "player 'a'.*has shape"),
        (GAME.replace(transitions=None), {"a": ([1, 0, 0], [1, 0])}, {}, "transitions are unknown"),
    ],
)
def test_bad_input_is_named(game, players, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        inverse.compare(game, players, 1.0, **options)


def test_a_recovered_reward_transfers_to_other_dynamics():
    data = agents.rollout(GAME, agents.solve(GAME, 2.0), 50_000, seed=0)
    moved = GAME.replace(transitions=random_game(9).transitions)
    found = inverse.transfer(moved, inverse.fit(GAME, data, 2.0))
    assert (found.tv < 0.01, found.ambiguous) == (True, False)
    unscaled = inverse.fit(GAME, data)
    assert inverse.transfer(moved, unscaled, 2.0).tv == pytest.approx(found.tv, abs=1e-5)
    with pytest.raises(ValueError, match="units of 1 / eta"):
        inverse.transfer(moved, unscaled)


def test_a_zero_reward_transfers_as_uniform_play():
    game = envs.MarkovGame(np.array([[2.0, 0.0], [0.0, 1.0]])[None, :, :, None], [1.0])
    found, truth = inverse.transfer(game, [0.0], 1.0), agents.solve(game, 1.0)
    assert found.exploitability == pytest.approx((1 - 0.5) / 2)
    assert found.regret[0] == pytest.approx(truth.payoff - truth.policies[1][0, 0] @ [1, 0.5])


def test_a_hidden_constant_is_flagged_once_it_becomes_a_living_cost():
    result = inverse.compare(LINEAR, {"a": agents.solve(LINEAR, 2.0)}, 2.0).fits["a"]
    assert not inverse.transfer(LINEAR, result).ambiguous
    assert inverse.transfer(LINEAR.replace(terminal=[3], initial=None), result).ambiguous


def test_transfer_by_training_and_with_a_known_reward():
    game = GAMES["known reward"]
    result = inverse.compare(game, {"a": agents.solve(game, 1.0)}, 1.0).fits["a"]
    assert inverse.transfer(game, result).tv < 1e-5
    assert 1e-5 < inverse.transfer(game, result, method="minimax_q", steps=200_000, seed=0).tv < 0.05
    with pytest.raises(ValueError, match="steps is an option of training"):
        inverse.transfer(game, result, steps=10)
