"""`inverse.compare` on observations and features, with no table of states."""

import io
import json
import math

import numpy as np
import pytest
from scipy.special import softmax

from model_free import random_game
from model_free_support import TRUTH, fitted, plays, with_features
from quantal import agents, envs, inverse
from results_support import assert_prints_without_searching


def test_a_fit_and_plays_against_stated_weights():
    players = {"fit": fitted(), "timid": plays(eta=0.5), "opposite": {"w1": 0.5, "w0": -1.0}}
    found = inverse.compare(None, players, 1.0, weights=TRUTH)
    fit, timid, opposite = found.scores.values()
    assert (found.fits["fit"], found.fits["timid"].discount) == (fitted(), 0.8)
    assert fit.scale_low < 1 < fit.scale_high
    assert timid.scale_low < 0.5 < timid.scale_high < 0.7
    assert (fit.holds, timid.holds, timid.starc_low) == (True, False, 0)
    assert (opposite.distance, opposite.scale, opposite.starc) == pytest.approx((2, -1, 1))
    assert np.isnan([fit.tv, fit.kl, fit.exploitability, fit.regularised, fit.transfer]).all()

    assert_prints_without_searching(found)
    text, data = " ".join(found.summary().split()), json.loads(json.dumps(found.to_dict(), allow_nan=False))
    assert "cannot be computed" in text
    assert "inverse covariance of the fit to 'fit'" in text
    assert (data["cross_play"], data["players"]["timid"]["exploitability"]) == (None, None)
    assert len(found.plot().axes) == 3
    found.plot().savefig(io.BytesIO())
    with pytest.raises(ValueError, match="needs a game"):
        _ = found.cross_play


def test_an_experts_error_widens_the_intervals():
    found = inverse.compare(None, {"true": TRUTH, "half": TRUTH / 2}, 1.0, expert=fitted())
    _, true, half = found.scores.values()
    assert true.scale_low < 1 < true.scale_high < 1.3
    assert (true.holds, half.holds, half.starc_low) == (True, False, 0)
    assert half.starc < half.starc_high < 0.2


def test_units_and_hidden_directions_change_nothing():
    data, other = plays(), np.array([0.6, 0.1])
    twin = with_features(data.replace(features=data.features * [1e3, 1]), copy=data.features[:, 1])
    one = inverse.compare(None, {"a": fitted(), "b": other}, 1.0, weights=TRUTH).scores
    players = {"a": twin, "b": [other[0] / 1e3, 5, other[1] - 5]}
    two = inverse.compare(None, players, 1.0, weights=[1e-3, -2, 1.5], discount=0.8).scores
    assert two["b"] == pytest.approx(one["b"], abs=0.02, nan_ok=True)
    assert two["a"] == pytest.approx(one["a"], abs=0.02, nan_ok=True)
    tabular = inverse.compare(random_game(), {"b": other}, 1.0).scores["b"]
    assert one["b"].starc == pytest.approx(tabular.starc, abs=0.1)


def test_weights_with_no_interval_have_no_score():
    noisy = with_features(plays(), noise=np.random.default_rng(0).normal(size=len(plays())))
    found = inverse.compare(None, {"a": noisy}, 1.0, weights=[*TRUTH, 0], discount=0.8)
    score = found.scores["a"]
    assert np.isnan([score.distance, score.scale, score.starc]).all()
    assert (score.scale_high, score.starc_low, score.starc_high) == (math.inf, 0, 1)
    assert "no effect of the actions" in " ".join(found.notes)


MATRIX = envs.MarkovGame(np.random.default_rng(0).normal(size=(1, 4, 4, 2)), [1.0, -0.5])
ENV = envs.parallel_env(MATRIX)


def realised(step):
    return MATRIX.features[0, step.actions["player_0"], step.actions["player_1"]]


def test_agents_are_recorded_and_measured_from_the_environments_own_weights():
    players = {"timid": agents.qre_agents(MATRIX, 1.0)}
    timid = inverse.compare(ENV, players, 2.0, features=realised, episodes=400).scores["timid"]
    assert 0.3 < timid.scale_low < 0.5 < timid.scale_high < 0.7


def test_trained_agents_are_judged_at_the_discount_that_they_learned_with():
    env = envs.parallel_env("tag", horizon=2)
    near, far = (agents.train(env, 2.0, steps=500, seed=0, discount=each) for each in (0.5, 0.9))
    assert inverse.compare(env, {"near": near}, 2.0, episodes=50).fits["near"].discount == 0.5
    with pytest.raises(ValueError, match=r"trained with discount 0\.5 and 0\.9"):
        inverse.compare(env, {"near": near, "far": far}, 2.0)


def test_random_play_has_no_reward_and_measures_no_other():
    players = {"random": [None, None], "given": [1.0, 0.0]}
    found = inverse.compare(ENV, players, 2.0, features=realised, episodes=200).to_dict()["players"]
    assert (found["random"]["distance"], found["given"]["distance"]) == (1, None)


def test_one_seats_agent_is_recorded_against_the_opponent():
    mu = np.array([0.4, 0.3, 0.2, 0.1])
    nu = softmax(-mu @ MATRIX.rewards()[0, 0])
    options = {"seat": "player_1", "opponent": lambda _: mu, "features": realised, "episodes": 500}
    found = inverse.compare(ENV, {"a": lambda _: nu}, 1.0, **options)
    assert found.fits["a"].settings.seat == 1
    assert 0.3 < found.scores["a"].scale_low < 1 < found.scores["a"].scale_high < 2


@pytest.mark.parametrize(
    ("game", "player", "options", "message"),
    [
        (None, fitted, {"weights": None}, "give weights=, or name an expert"),
        (None, fitted, {"eta": 2.0}, "fitted with eta=1.0, and this comparison has eta=2.0"),
        (None, fitted, {"concept": "agent"}, "concept='regularised'"),
        (None, fitted, {"seat": 0}, "seat=None"),
        (None, fitted, {"weights": [1, 2, 3]}, "weights has shape"),
        (None, fitted, {"episodes": 100}, "episodes= is for agents"),
        (None, fitted, {"cluster": "episode"}, "takes no cluster="),
        (None, fitted, {"weights": None, "expert": with_features(plays(), x=plays().step)}, "must match"),
        (None, lambda: TRUTH, {}, "add plays"),
        (None, lambda: np.ones((4, 4)), {}, "needs a game"),
        (None, lambda: [None, None], {}, "need their environment"),
        (None, lambda: envs.Rollouts.from_counts([6, 4], [5, 5]), {}, "need their game"),
        (ENV, lambda: agents.uniform_agent(MATRIX, 0), {"features": realised}, "needs seat= and opponent="),
        (ENV, lambda: [None, None], {}, "features"),
        (envs.parallel_env("tag"), fitted, {"weights": None}, "weights has the keys .'tagged'"),
        (lambda: ENV, fitted, {}, "call it"),
        (MATRIX, fitted, {}, "None in place of the game"),
    ],
)
def test_what_cannot_be_compared_is_refused(game, player, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        inverse.compare(game, {"a": player()}, **{"eta": 1.0, "weights": TRUTH} | options)
