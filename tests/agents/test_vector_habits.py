"""What Gymnasium's users expect of the single-seat environments, judged by its own wrappers."""

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env, data_equivalence
from gymnasium.vector import AutoresetMode
from gymnasium.wrappers import RenderCollection
from gymnasium.wrappers import vector as wrappers

from quantal import agents, envs

#: Oshi-zumo has no chance moves, so against this opponent, who always bids 1, two environments must agree.
SURE = {"coins": 4, "opponent": np.eye(5)[1]}
ID = "quantal/oshi_zumo-v0"


@pytest.mark.parametrize("mode", list(AutoresetMode))
@pytest.mark.parametrize("options", [{}, {"max_episode_steps": 2}, {"dict_observations": True}])
def test_each_autoreset_mode_plays_as_gymnasiums_own_vector_environment(mode, options):
    ours = gymnasium.make_vec(ID, 5, autoreset_mode=mode, **SURE, **options)
    theirs = gymnasium.make_vec(ID, 5, "sync", {"autoreset_mode": mode}, **SURE, **options)
    assert ours.observation_space == theirs.observation_space
    ours.reset(seed=0), theirs.reset(seed=0)
    endings = 0
    for actions in np.random.default_rng(0).integers(3, size=(30, 5)):
        (*found, info), (*expected, their_info) = ours.step(actions), theirs.step(actions)
        expected[3] &= ~expected[2]  # TimeLimit also truncates an episode that terminates at the limit
        np.testing.assert_equal(found, expected)
        for key in ("action", "action_mask", "state", "step", "opponent_action"):
            np.testing.assert_array_equal(info[key], their_info[key])
        np.testing.assert_array_equal(ours.action_masks(), info["action_mask"])
        ended = np.flatnonzero(found[2] | found[3])
        endings += len(ended)
        for i in ended:
            if mode is AutoresetMode.SAME_STEP:
                np.testing.assert_equal(info["final_obs"][i], their_info["final_obs"][i])
            if mode is AutoresetMode.DISABLED:
                seen = [env.reset(options={"reset_mask": np.arange(5) == i})[0] for env in (ours, theirs)]
                np.testing.assert_equal(*seen)
    assert endings > 20


def test_without_autoreset_an_ended_episode_must_be_reset():
    env = agents.vector_env("rps", 2, autoreset_mode="Disabled")
    env.reset(), env.step([0, 0])
    with pytest.raises(gymnasium.error.ResetNeeded, match="reset_mask"):
        env.step([0, 0])


def test_observations_are_normalised():
    env = wrappers.NormalizeObservation(
        gymnasium.make_vec("quantal/linear-v0", 64, autoreset_mode="NextStep")
    )
    env.reset(seed=[*range(64)])
    seen = np.concatenate([env.step(np.zeros(64, dtype=int))[0] for _ in range(140)][70:])
    np.testing.assert_allclose(seen.mean(axis=0), 0, atol=0.1)
    np.testing.assert_allclose(seen.std(axis=0), 1, atol=0.1)


@pytest.mark.parametrize("name", ["pursuit", "kuhn_poker"])
@pytest.mark.parametrize("mode", ["SameStep", "NextStep"])
def test_with_a_list_of_seeds_each_copy_follows_its_own(name, mode):
    def histories(seeds):
        env, found = agents.vector_env(name, len(seeds), autoreset_mode=mode), []
        for seed in (seeds, None):
            env.reset(seed=seed)
            found += [env.step(np.ones(len(seeds), dtype=int))[4]["state"] for _ in range(20)]
        return np.transpose(found).tolist()

    first, second, third = histories([1, 2, 3])
    assert first != second != third
    assert histories([3, None, 1, 1])[::2] == [third, first]
    assert histories([2]) == [second]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: agents.vector_env("rps", 3).reset(seed=[1, 2]), "seed has 2 entries"),
        (lambda: agents.vector_env("rps", 2).reset(seed=[1, -2]), "a seed is -2"),
        (lambda: agents.vector_env("rps", autoreset_mode="next"), "one of 'NextStep'"),
        (lambda: agents.vector_env("rps", max_episode_steps=0), "max_episode_steps is 0"),
        (lambda: agents.single_env("rps").set_opponent([1, 0, 0], eta=2.0), "leave it out"),
    ],
)
def test_bad_arguments_are_explained(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("mode", ["rgb_array", "ansi"])
def test_a_list_mode_collects_frames_as_gymnasiums_wrapper_does(mode):
    def frames(env, action):
        env.reset(seed=0), env.step(action), env.reset(), env.step(action), env.step(action)
        first = env.render()
        env.step(action)
        return first, env.render()

    expected = frames(RenderCollection(gymnasium.make(ID, render_mode=mode, **SURE)), 1)
    assert [len(part) for part in expected] == [3, 1]
    np.testing.assert_equal(frames(gymnasium.make(ID, render_mode=f"{mode}_list", **SURE), 1), expected)
    both = frames(
        envs.parallel_env("oshi_zumo", coins=4, render_mode=f"{mode}_list"), {"player_0": 1, "player_1": 1}
    )
    np.testing.assert_equal(both, expected)
    batch = frames(gymnasium.make_vec(ID, 2, render_mode=f"{mode}_list", **SURE), [1, 1])
    assert [[len(copy) for copy in part] for part in batch] == [[3, 3], [1, 1]]
    if mode == "rgb_array":
        np.testing.assert_equal(batch[0][1], expected[0])


def test_a_seats_dict_observation_has_the_keys_that_tianshou_reads():
    env = gymnasium.make(ID, dict_observations=True, **SURE).unwrapped
    check_env(env, skip_render_check=True)
    plain = agents.single_env("oshi_zumo", **SURE)
    env.reset(), plain.reset()
    expected = {
        "obs": plain.step(2)[0],
        "mask": np.array([0, 1, 1, 0, 0], dtype=np.int8),
    }  # two coins are left
    assert data_equivalence(env.step(2)[0], expected)
    assert agents.uniform_agent(env.game, 0).probabilities(expected).tolist() == [0, 0.5, 0.5, 0, 0]


@pytest.mark.parametrize(("make", "rock"), [(agents.single_env, 0), (agents.vector_env, [0])])
def test_the_opponent_changes_within_an_episode(make, rock):
    env = make(envs.make_game("rps").replace(horizon=3), opponent=[0, 1, 0], entropy=True, eta=2.0)
    env.reset(seed=0)
    assert env.step(rock)[1] == -1
    with pytest.raises(ValueError, match="sums to 2"):
        env.set_opponent([1, 1, 0], eta=5.0)
    env.set_opponent([0, 0, 1])
    assert env.step(rock)[1] == 1
    env.set_opponent()  # the QRE is uniform, and eta is still 2
    _, reward, ended, _, _ = env.step(rock)
    assert ended
    assert np.isclose(reward - np.log(1 / 3) / 2, [-1, 0, 1]).any()


def test_sb3_changes_the_opponent_through_its_wrappers_and_learns_from_dicts():
    sb3 = pytest.importorskip("stable_baselines3")
    env = sb3.common.vec_env.VecNormalize(agents.vec_env("rps", 2, dict_observations=True), norm_reward=False)
    model = sb3.A2C("MultiInputPolicy", env, seed=0, device="cpu").learn(20)
    env.env_method("set_opponent", [0, 0, 1])
    assert env.step(np.array([0, 1]))[1].tolist() == [1, -1]
    seen = model.policy.obs_to_tensor(env.reset())[0]
    expected = model.policy.get_distribution(seen).distribution.probs.detach()[0]
    np.testing.assert_allclose(agents.tabulate(envs.make_game("rps"), 0, model)[0, 0], expected, 1e-5)
    with pytest.raises(ValueError, match="for all of them"):
        env.env_method("set_opponent", [0, 0, 1], indices=0)
    with pytest.raises(ValueError, match="leave autoreset_mode out"):
        agents.vec_env("rps", autoreset_mode="NextStep")
