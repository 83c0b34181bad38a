"""One seat against a fixed opponent: the Gymnasium environments and the SB3 VecEnv."""

import copy

import gymnasium
import numpy as np
import pytest
from gymnasium.wrappers.vector import DictInfoToList, RecordEpisodeStatistics

from quantal import agents, envs
from support import random_game

ETA = (2.0, 0.7)


@pytest.fixture
def sb3():
    module = pytest.importorskip("stable_baselines3")
    pytest.importorskip("torch").set_num_threads(1)  # more only slow these small networks down
    return module


def draw(table, step, point, rng):
    mass = table[np.asarray(step) % len(table), point].cumsum(axis=-1)
    return (mass > rng.random((*np.shape(point), 1))).argmax(axis=-1)


def single_returns(game, seat, table, bonus, **options):
    env, rng, returns = agents.single_env(game, seat, **options), np.random.default_rng(0), np.zeros(4000)
    for episode in range(len(returns)):
        _, info = env.reset(seed=None if episode else 0)
        over = False
        while not over:
            cell = info["step"] % len(table), info["state"]
            action = draw(table, *cell, rng)
            _, reward, over, _, info = env.step(action)
            returns[episode] += reward + bonus[(*cell, action)]
    return returns


def vector_returns(game, seat, table, bonus, **options):
    env, rng = agents.vector_env(game, 40_000, seat, **options), np.random.default_rng(0)
    _, info = env.reset(seed=0)
    returns, running = np.zeros(env.num_envs), np.ones(env.num_envs, dtype=bool)
    while running.any():
        cell = info["step"] % len(table), info["state"]
        actions = draw(table, *cell, rng)
        _, rewards, over, _, info = env.step(actions)
        returns += running * (rewards + bonus[(*cell, actions)])
        running &= ~over
    return returns


@pytest.mark.parametrize("play", [single_returns, vector_returns])
@pytest.mark.parametrize("seat", [0, 1])
@pytest.mark.parametrize("case", ["markov", "entropy", "tree"])
def test_the_qre_earns_the_solvers_value_against_the_default_opponent(play, seat, case):
    game = envs.make_game("kuhn_poker") if case == "tree" else random_game(m=4, masks=True)
    # The learner and the environment both have seed 0, and their draws must still be independent.
    eq, entropy = agents.solve(game, ETA), case == "entropy"
    table = eq.policies[seat]
    own_entropy = -np.log(np.where(table > 0, table, 1)) / ETA[seat]
    returns = play(game, seat, table, entropy * own_entropy, eta=ETA, entropy=entropy)
    expected = (eq.value if entropy else eq.payoff) * (1 - 2 * seat)
    assert returns.mean() == pytest.approx(expected, abs=4 * returns.std() / np.sqrt(len(returns)))


def test_opponents_may_be_tables_agents_or_results():
    game = envs.make_game("rps", weights=[1, 2, 3])
    rock = np.array([1.0, 0, 0])
    for opponent in (rock, agents.TabularAgent(game, 0, rock)):
        env = agents.single_env(game, 1, opponent)
        env.reset()
        _, reward, _, _, info = env.step(1)
        assert (reward, info["action"], info["opponent_action"]) == (2, 1, 0)
    eq = agents.solve(game, 9.0)
    env = gymnasium.make_vec("quantal/rps-v0", 20_000, opponent=eq)
    env.reset(seed=0)
    replies = env.step(np.zeros(20_000, dtype=int))[4]["final_info"]["opponent_action"]
    np.testing.assert_allclose(np.bincount(replies) / 20_000, eq.policies[1][0, 0], atol=0.015)


def test_a_tree_hides_the_opponents_moves_and_refuses_entropy():
    for env in (agents.single_env("kuhn_poker"), agents.vector_env("kuhn_poker")):
        assert "opponent_action" not in env.reset()[1]
    with pytest.raises(ValueError, match="for Markov games"):
        agents.single_env("kuhn_poker", entropy=True)


@pytest.mark.parametrize("name", envs.list_games())
def test_vector_observations_and_masks_match_the_info(name):
    env = gymnasium.make_vec(f"quantal/{name}-v0", 8, seat=1)
    env.reset(seed=0), env.action_space.seed(0)
    for _ in range(20):
        seen, _, _, _, info = env.step(env.action_space.sample())
        assert env.observation_space.contains(seen)
        np.testing.assert_array_equal(seen, env.game.simulator.observe(1, info["step"], info["state"]))
        np.testing.assert_array_equal(env.action_masks(), info["action_mask"])


def test_the_vector_environment_restarts_without_a_dummy_step():
    env = DictInfoToList(RecordEpisodeStatistics(agents.vector_env("linear", 3, horizon=2)))
    env.reset(seed=0)
    for step in range(1, 7):
        seen, rewards, ended, cut, infos = env.step([0, 1, 2])
        assert rewards.all()
        assert (ended.tolist(), cut.any(), seen[0, 4:].argmax()) == ([step % 2 == 0] * 3, False, step % 2)
        if ended.any():
            last = infos[2]
            assert (last["episode"]["l"], last["final_info"]["action"], last["action"]) == (2, 2, -1)
            assert not last["final_obs"][4:].any()


def test_a_reset_mask_restarts_only_its_episodes():
    env = agents.vector_env("linear", 3)
    env.reset(seed=0), env.step([0, 0, 0])
    assert env.reset(options={"reset_mask": np.array([False, True, False])})[1]["step"].tolist() == [1, 0, 1]


@pytest.mark.parametrize(("make", "action"), [(agents.single_env, 0), (agents.vector_env, [0])])
def test_seeds_repeat_and_unseeded_copies_differ(make, action):
    def rewards(env, seed):
        found = []
        for episode in range(4):
            env.reset(seed=None if episode else seed)
            found += [env.step(action)[1] for _ in range(6)]
        return np.ravel(found).tolist()

    env = make("linear")
    with pytest.raises(gymnasium.error.ResetNeeded):
        env.step(action)
    assert rewards(copy.deepcopy(env), None) != rewards(copy.deepcopy(env), None)
    assert rewards(env, 1) == rewards(env, 1) != rewards(env, 2)


@pytest.mark.parametrize(("cycles", "truncated"), [(2, True), (None, False)])
def test_sb3_is_told_to_bootstrap_only_where_an_episode_is_cut_off(cycles, truncated):
    pytest.importorskip("stable_baselines3")
    env = agents.vec_env("linear", 2, horizon=3, max_cycles=cycles, render_mode="rgb_array")
    env.reset()
    steps = [env.step(np.array([0, 1])) for _ in range(cycles or 3)]
    seen, _, done, infos = steps[-1]
    assert done.all()
    assert seen[1, 4:].tolist() == [1, 0, 0]
    assert infos[1]["TimeLimit.truncated"] == truncated
    assert infos[1]["terminal_observation"][4:].tolist() == [0, 0, truncated]
    assert infos[1]["episode"]["r"] == pytest.approx(sum(step[1][1] for step in steps))
    assert np.shape(env.env_method("action_masks")) == (2, 5)
    assert env.render().ndim == 3


@pytest.mark.parametrize("source", ["id", "vec_env"])
def test_ppo_trains_as_it_is_and_repeats(sb3, source):
    def trained(seed):
        env = "quantal.envs:quantal/patrol-v0" if source == "id" else agents.vec_env("patrol", 4)
        model = sb3.PPO("MlpPolicy", env, seed=seed, n_steps=64, n_epochs=1).learn(128)
        return model.policy.parameters_to_vector().tolist()

    assert trained(0) == trained(0) != trained(1)


def test_ppo_learns_to_beat_a_fixed_opponent_and_serves_as_one(sb3):
    env = agents.vec_env("rps", 32, seat=1, opponent=[1.0, 0, 0])
    model = sb3.PPO("MlpPolicy", env, seed=0, n_steps=4, learning_rate=3e-3).learn(1280)
    against = agents.vector_env("rps", 500, opponent=model)
    against.reset(seed=0)
    assert against.step(np.full(500, 2))[1].mean() > 0.8  # scissors beat the paper that it learned
