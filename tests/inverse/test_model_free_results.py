"""What a model-free fit answers, and what it refuses."""

import json

import numpy as np
import pytest
from scipy.special import log_softmax

from model_free_support import TRUTH, fitted, plays, with_features
from quantal import envs, inverse


def test_an_intervals_ends_are_where_its_test_rejects():
    fit = fitted()
    for c in ("w0", {"w0": 1, "w1": 3}):
        for end in fit.interval(c, 0.9):
            assert fit.test(c, value=end).p_value == pytest.approx(0.1, abs=1e-4)
    assert fit.test("w0", "w1", value=fit.weights).statistic == pytest.approx(0, abs=1e-8)


def test_the_feasible_sets_bounds_are_those_of_its_members():
    feasible = fitted().feasible_set()
    axes = [np.linspace(weight - 0.2, weight + 0.2, 81) for weight in fitted().weights]
    members = np.array([(a, b) for a in axes[0] for b in axes[1] if (a, b) in feasible])
    assert TRUTH in feasible
    assert feasible.bounds("w1") == pytest.approx((members[:, 1].min(), members[:, 1].max()), abs=0.006)
    least = np.linalg.norm(members, axis=1).min()
    assert np.linalg.norm(feasible.minimum_norm()) == pytest.approx(least, abs=0.006)
    assert all(each in feasible for each in feasible.sample(5, seed=0))
    assert fitted().feasible_set(radius=least - 0.01).is_empty
    assert "truth, in the set" in [text.get_text() for text in feasible.plot(truth=TRUTH).legends[0].texts]


def test_uniform_play_with_recorded_probabilities_has_weights_of_0_to_rounding():
    data = envs.record(envs.parallel_env("tag", horizon=2), [None, None], 100, seed=0)
    fit = inverse.fit_model_free(data.replace(features={"moves": data.features[:, 2]}), 2.0)
    for low, high in (fit.interval("moves"), fit.feasible_set().bounds("moves")):
        assert -1e-5 < low < 0 < high < 1e-5
    assert fit.test("moves", value=0.01).p_value < 1e-6
    assert "Every weight is identified" in fit.summary()


def test_a_saved_fit_answers_new_questions(tmp_path):
    fit = fitted()
    fit.save(tmp_path / "fit.npz")
    back = inverse.read_fit(tmp_path / "fit.npz")
    assert isinstance(back, inverse.Fit)
    assert (back.summary(), back.settings) == (fit.summary(), fit.settings)
    assert back.interval([1, 2], 0.8) == fit.interval([1, 2], 0.8)


def test_tables_and_the_report_hold_the_findings(tmp_path):
    fit = fitted()
    found = json.loads(json.dumps(fit.to_dict(), allow_nan=False))
    assert found["weights"]["w0"]["low"] == fit.to_frame().loc["w0", "low"] == fit.interval("w0")[0]
    assert found["diagnostics"]["episodes"] == 600
    fit.report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "player_0 gains from “w0”, and loses from “w1”" in page
    assert "discount 0.8" in page
    assert "fitted play" not in page


@pytest.mark.parametrize("member", ["game", "policies", "rewards", "log_likelihood", "inputs", "equilibrium"])
def test_members_that_need_a_game_say_so(member):
    with pytest.raises(ValueError, match="needs a game"):
        getattr(fitted(), member)


def test_other_questions_that_it_cannot_answer():
    for question in (fitted().play, fitted().plot_play, fitted().counterfactual, fitted().test_equal_etas):
        with pytest.raises(ValueError, match="needs a game"):
            question()
    with pytest.raises(ValueError, match="no table of rewards"):
        fitted().feasible_set().reward_bounds()
    with pytest.raises(ValueError, match="only for linear functions"):
        fitted().interval(lambda w: w[0] / w[1])
    with pytest.raises(ValueError, match="contradict"):
        fitted().test("w0", "w0", value=[0, 1])


def endless():
    return plays(500, max_steps=8, ends=False)


def with_clock(data):
    return data.replace(
        observation=np.column_stack([data.observation, data.step / 8]),
        next_observation=np.column_stack([data.next_observation, (data.step + 1) / 8]),
    )


def with_pieces(data):
    """A board that gains a piece each step, on a random square, so that no one entry shows the step."""
    squares = np.random.default_rng(0).random((data.episode.max() + 1, 12)).argsort(axis=1)[data.episode]
    return data.replace(
        observation=np.column_stack([data.observation, squares < data.step[:, None]]),
        next_observation=np.column_stack([data.next_observation, squares <= data.step[:, None]]),
    )


def sharpened(data):
    return data.replace(log_policies=tuple(log_softmax(1.5 * logs, axis=1) for logs in data.log_policies))


REFUSED = {
    "no features column": lambda: (plays().replace(features=None), {}),
    "no observation column": lambda: (plays().replace(observation=None, next_observation=None), {}),
    "no episode column": lambda: (plays().replace(episode=None), {}),
    "no counts": lambda: (plays().replace(count=np.full(len(plays()), 2)), {}),
    "every step once": lambda: (plays().replace(step=2 * plays().step), {}),
    "neither terminated nor truncated": lambda: (plays().replace(terminated=None, truncated=None), {}),
    "yet its episode has later steps": lambda: (plays().replace(terminated=plays().step == 0), {}),
    "at discount 1 the value after a truncation": lambda: (endless(), {"discount": 1.0}),
    "the observation shows the step": lambda: (with_clock(endless()), {}),
    "a count of pieces": lambda: (with_pieces(endless()), {}),
    "at least 50 episodes, and there are 49": lambda: (plays(49), {}),
    "at least 50 clusters, and there are 7": lambda: (plays().replace(cluster=plays().episode % 7), {}),
    "an episode must lie in one": lambda: (plays().replace(cluster=np.arange(len(plays()))), {}),
    "cluster id for each seat": lambda: (plays().replace(cluster_0=plays().episode), {}),
    "do not follow its recorded probabilities": lambda: (sharpened(plays()), {}),
    "player_1 has no actions": lambda: (plays().replace(action_1=None), {}),
    "no weight is identified": lambda: (endless().replace(features={"step": endless().step}), {}),
    "at least 60 episodes": lambda: (with_features(plays(55), **dict.fromkeys("abcd", plays(55).step)), {}),
    "eta is": lambda: (plays(), {"eta": (1.0, 2.0, 3.0)}),
    "discount is": lambda: (plays(), {"discount": 1.5}),
    "seat is": lambda: (plays(), {"seat": 2}),
    "there is no concept": lambda: (plays(), {"concept": "nash"}),
    "a vector for each": lambda: (plays(), {"encoder": lambda batch: batch[0]}),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_plays_that_would_mislead_are_refused(cause):
    data, options = REFUSED[cause]()
    with pytest.raises(ValueError, match=cause):
        inverse.fit_model_free(data, **{"eta": 1.0, "discount": 0.8} | options)


def test_a_game_is_not_plays():
    with pytest.raises(TypeError, match="takes no game"):
        inverse.fit_model_free(envs.make_game("rps"))


def test_the_players_names_reach_the_messages_and_the_saved_fit(tmp_path):
    named = plays().replace(seat_names=["ann", "bob"])
    with pytest.raises(ValueError, match="ann's actions do not follow"):
        inverse.fit_model_free(sharpened(named), discount=0.9)
    inverse.fit_model_free(named, discount=0.9).save(tmp_path / "fit.npz")
    assert inverse.read_fit(tmp_path / "fit.npz").settings.seat_names == ("ann", "bob")
    assert "Weights of ann's reward" in inverse.read_fit(tmp_path / "fit.npz").summary()
