"""`tag`: its rules by hand, PettingZoo's contract, and its batch beside its single episodes."""

import gymnasium
import numpy as np
import pettingzoo
import pytest
from pettingzoo.test import api_test, parallel_api_test, parallel_seed_test
from scipy import stats

from quantal import agents, envs

STAY, UP, DOWN, LEFT, RIGHT = range(5)


def test_pettingzoos_own_checks():
    parallel_api_test(pettingzoo.make("parallel", "quantal/tag-v0"), 100)
    parallel_api_test(envs.parallel_env("tag", dict_observations=True, max_cycles=7), 100)
    parallel_seed_test(lambda: envs.parallel_env("tag"))
    api_test(pettingzoo.make("aec", "quantal/tag-v0"), 60)


def test_a_step_follows_the_stated_rules():
    env = envs.parallel_env(
        "tag", weights={"tagged": 2, "distance": -1, "pursuer_moves": -3, "evader_moves": 5}
    )
    rng, tags = np.random.default_rng(0), set()
    pushes = np.array([[0, 0], [0, 1], [0, -1], [-1, 0], [1, 0]])
    for seed in range(12):
        before = env.reset(seed=seed)[0]["player_0"]
        for step in range(1, 26):
            a, b = rng.integers(5, size=2)
            seen, rewards, ended, cut, _ = env.step({"player_0": a, "player_1": b})
            after = seen["player_1"]
            assert env.observation_space("player_1").contains(after)
            assert (after[8], ended["player_0"], cut["player_0"]) == (
                pytest.approx(step / 25),
                step == 25,
                False,
            )
            for at, push in ((0, 0.12 * pushes[a]), (4, 0.15 * pushes[b])):
                aim = np.clip(before[at : at + 2] + 0.5 * before[at + 2 : at + 4] + push, -1, 1)
                np.testing.assert_allclose(after[at : at + 2], aim, atol=0.04)
                np.testing.assert_allclose(after[at + 2 : at + 4], (after - before)[at : at + 2], atol=1e-6)
            distance = np.linalg.norm(after[:2] - after[4:6])
            paid = 2 * (distance < 0.4) - distance - 3 * (a != STAY) + 5 * (b != STAY)
            assert rewards == pytest.approx({"player_0": paid, "player_1": -paid}, abs=1e-6)
            before, tags = after, tags | {distance < 0.4}
    assert tags == {False, True}


def test_the_batch_records_what_single_episodes_do():
    env = envs.parallel_env("tag", horizon=5)
    batch = envs.record(env, [None, None], 2000, seed=0)
    single = envs.record(env, [lambda seen: np.full(5, 0.2)] * 2, 200, seed=0)
    layouts = [{name: each.shape[1:] for name, each in data.columns().items()} for data in (batch, single)]
    assert layouts[0] == layouts[1]
    assert (batch.feature_names, batch.notes) == (single.feature_names, single.notes)
    for data in (batch, single):
        np.testing.assert_array_equal(data.terminated, data.step == 4)
        np.testing.assert_allclose(data.reward, data.features @ env.rules.weights)
        np.testing.assert_array_equal(data.features[:, 2:], np.column_stack(data.actions) != STAY)
    last = [np.column_stack([d.observation[0], d.features[:, 1]])[d.terminated] for d in (batch, single)]
    assert stats.ks_2samp(*last).pvalue.min() > 0.001
    np.testing.assert_array_equal(envs.record(env, [None, None], 2000, seed=0).features, batch.features)


def test_an_early_stop_is_a_cut_off():
    for env, limit in ((envs.parallel_env("tag", max_cycles=3), 100), (envs.parallel_env("tag"), 3)):
        data = envs.record(env, [None, None], 2, max_steps=limit)
        assert data.truncated.tolist() == [False, False, True] * 2


def test_the_picture_shows_each_player_where_it_is():
    env = envs.parallel_env("tag", render_mode="rgb_array_list")
    env.reset(seed=3)
    seen = env.step({"player_0": UP, "player_1": LEFT})[0]["player_0"]
    _, frame = env.render()
    for (x, y), colour in ((seen[:2], (0, 114, 178)), (seen[4:6], (213, 94, 0))):
        assert tuple(frame[int(120 - 108 * y), int(120 + 108 * x)]) == colour
    env = envs.parallel_env("tag", render_mode="ansi")
    assert f"evader at ({env.reset(seed=0)[0]['player_0'][4]:.2f}" in env.render()


@pytest.mark.parametrize(
    "call",
    [
        lambda: envs.make_game("tag"),
        lambda: envs.read_game("tag"),
        lambda: agents.solve("tag"),
        lambda: agents.solve(envs.parallel_env("tag")),
        lambda: agents.rollout(envs.parallel_env("tag"), [None, None], 1),
        lambda: gymnasium.make("quantal/tag-v0"),
    ],
)
def test_what_needs_a_table_points_to_what_does_not(call):
    with pytest.raises(ValueError, match=r"continuous states.*fit_model_free"):
        call()


@pytest.mark.parametrize(
    ("options", "message"),
    [({"weights": [1, 2]}, "tagged, distance"), ({"horizon": 0}, "horizon is 0"), ({"rows": 3}, "no option")],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        envs.parallel_env("tag", **options)


def test_an_agent_is_asked_once_a_step_for_all_episodes():
    class Climber:
        asked = 0

        def probabilities(self, seen):
            self.asked += 1
            return np.eye(5)[np.where(seen[:, 1] < 0, UP, STAY)]

    data = envs.record(envs.parallel_env("tag"), [climber := Climber(), None], 30, seed=0)
    np.testing.assert_array_equal(data.action_0, np.where(data.observation[0][:, 1] < 0, UP, STAY))
    assert climber.asked == 25
