"""SB3 models as agents and as tables, against what their own `predict` plays."""

import numpy as np
import pytest

from quantal import agents, envs
from support import random_game

sb3 = pytest.importorskip("stable_baselines3")
torch = pytest.importorskip("torch")
GAME = random_game(states=2, m=3, n=3, horizon=2, legal=([[1, 1, 1], [1, 1, 0]], None))


def opinionated(name, env=None):
    """A model whose weights are large enough for its choices to depend on what it sees."""
    options = {"buffer_size": 10} if "DQN" in name else {}
    library = sb3 if hasattr(sb3, name) else pytest.importorskip("sb3_contrib")
    model = getattr(library, name)(
        "MlpPolicy", env or agents.single_env(GAME), seed=0, device="cpu", **options
    )
    for weights in model.policy.parameters():
        torch.nn.init.normal_(weights, std=0.3)
    if "DQN" in name:
        model.exploration_rate = 0.3
    return model


@pytest.mark.parametrize("name", ["PPO", "A2C", "DQN"])
def test_a_table_matches_the_frequencies_that_the_model_plays(name):
    model, env, counts = opinionated(name), agents.single_env(GAME), np.zeros((2, 2, 3))
    seen, info = env.reset(seed=0)
    for _ in range(5000):
        action, step, state = int(model.predict(seen)[0]), info["step"], info["state"]
        counts[step, state, 1 if (state, action) == (1, 2) else action] += 1
        seen, _, ended, _, info = env.step(action)
        if ended:
            seen, info = env.reset()
    table, visits = agents.tabulate(GAME, 0, model), counts.sum(axis=2, keepdims=True)
    assert np.all(abs(counts / visits - table) <= 4 * np.sqrt(table * (1 - table) / visits))
    assert abs(table - agents.uniform_agent(GAME, 0).table).max() > 0.2


@pytest.mark.parametrize("name", ["PPO", "DQN"])
def test_an_agent_is_stochastic_unless_asked_and_has_its_own_generator(name):
    model, seen = opinionated(name), GAME.simulator.observe(0, 0, 0)
    first, second = agents.SB3Agent(model, seed=0), agents.SB3Agent(model, seed=0)
    draws = np.array([(first(seen), second(seen)) for _ in range(1000)])
    np.testing.assert_array_equal(*draws.T)
    np.testing.assert_allclose(
        np.bincount(draws[:, 0], minlength=3) / 1000, first.probabilities(seen), atol=0.05
    )
    every = GAME.simulator.observe(0, np.array([0, 0, 1, 1]), np.array([0, 1, 0, 1]))
    greedy = agents.SB3Agent(model, deterministic=True).probabilities(every)
    np.testing.assert_array_equal(greedy, np.eye(3)[model.predict(every, deterministic=True)[0]])


@pytest.mark.parametrize(("name", "exploration"), [("QRDQN", 0.3), ("ARS", 0.0)])
def test_sb3_contribs_greedy_models(name, exploration):
    model = opinionated(name)
    every = GAME.simulator.observe(0, np.array([0, 0, 1, 1]), np.array([0, 1, 0, 1]))
    played = np.array([model.predict(every)[0] for _ in range(600)])
    table = agents.SB3Agent(model).probabilities(every)
    np.testing.assert_allclose(table, np.eye(3)[played].mean(axis=0), atol=0.07)
    np.testing.assert_allclose(table.min(axis=1), exploration / 3)


def test_observations_are_normalised_as_in_training():
    from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

    env = VecNormalize(DummyVecEnv([lambda: agents.single_env(GAME)]))
    env.obs_rms.mean += 2.0
    model, scaled = opinionated("PPO", env), env.reset()
    expected = model.policy.get_distribution(torch.as_tensor(scaled)).distribution.probs.detach()
    np.testing.assert_allclose(agents.SB3Agent(model).probabilities(env.get_original_obs()), expected, 1e-5)


def collected(model):
    """The shares of the model's first actions in each state, when `collect` plays it."""
    options = {"features": lambda *_: [1.0], "state": lambda seen: seen[:2].argmax(), "horizon": 2}
    game, data = envs.collect(envs.parallel_env(GAME), [model, None], 1000, seed=0, **options)
    counts = data.counts(game)[0][0]
    return counts / counts.sum(axis=1, keepdims=True)


def test_collect_normalises_observations_too():
    from stable_baselines3.common.vec_env import VecNormalize

    env = VecNormalize(agents.vec_env(GAME))
    env.obs_rms.mean += 2.0
    model = opinionated("PPO", env)
    np.testing.assert_allclose(collected(model), agents.tabulate(GAME, 0, model)[0], atol=0.07)


class Maskable(sb3.PPO):
    """Has the interface of sb3-contrib's MaskablePPO."""

    def predict(self, observation, deterministic=False, action_masks=None):
        while True:
            action, state = super().predict(observation)
            if action_masks is None or action_masks[action]:
                return action, state


def test_a_model_that_takes_masks_chooses_among_the_legal_actions():
    model = Maskable("MlpPolicy", agents.single_env(GAME), seed=0, device="cpu")  # untrained, so uniform
    for shares in (collected(model), agents.tabulate(GAME, 0, model)[0]):
        np.testing.assert_allclose(shares, [[1 / 3] * 3, [0.5, 0.5, 0]], atol=0.07)
    with pytest.raises(TypeError, match="TabularAgent"):
        agents.SB3Agent(model)


def test_a_model_of_another_game_is_refused():
    with pytest.raises(ValueError, match="shape"):
        agents.tabulate(envs.matrix_game(np.eye(3)), 0, opinionated("PPO"))


def reloaded(tmp_path, name, **normalising):
    """A briefly trained model, its environment, and a function that loads it again."""
    from stable_baselines3.common.vec_env import VecNormalize

    env = agents.vec_env(GAME, 2)
    env = VecNormalize(env, **normalising) if normalising else env
    options = {"buffer_size": 100} if name == "DQN" else {}
    model = getattr(sb3, name)("MlpPolicy", env, seed=0, device="cpu", **options).learn(40)
    model.save(tmp_path / "model")
    return model, env, lambda **given: type(model).load(tmp_path / "model", **given)


@pytest.mark.parametrize("name", ["A2C", "DQN"])
def test_a_model_that_lost_its_normalisation_is_refused_everywhere(tmp_path, name):
    from stable_baselines3.common.vec_env import VecNormalize

    model, env, load = reloaded(tmp_path, name, norm_obs=True)
    lost = [load()]
    if name == "A2C":
        lost += [load(env=agents.vec_env(GAME)), load(env=VecNormalize(agents.vec_env(GAME)))]
    for each in lost:
        for use in (agents.SB3Agent, collected, lambda model: agents.single_env(GAME, 1, model)):
            with pytest.raises(ValueError, match=r"VecNormalize\.load"):
                use(each)
    env.save(tmp_path / "statistics")
    whole = load(env=VecNormalize.load(tmp_path / "statistics", agents.vec_env(GAME)))
    np.testing.assert_allclose(agents.tabulate(GAME, 0, whole), agents.tabulate(GAME, 0, model))


@pytest.mark.parametrize("name", ["A2C", "DQN"])
@pytest.mark.parametrize("normalising", [{}, {"norm_obs": False}], ids=["plain", "rewards only"])
def test_a_model_of_raw_observations_is_reloaded_alone(tmp_path, name, normalising):
    model, _, load = reloaded(tmp_path, name, **normalising)
    np.testing.assert_allclose(agents.tabulate(GAME, 0, load()), agents.tabulate(GAME, 0, model))


def test_a_recurrent_model_is_played_with_its_memory_and_has_no_table():
    contrib = pytest.importorskip("sb3_contrib")
    model = contrib.RecurrentPPO("MlpLstmPolicy", agents.single_env(GAME), seed=0, device="cpu")
    for weights in model.policy.parameters():
        torch.nn.init.normal_(weights, std=0.3)
    for use in (agents.SB3Agent, lambda model: agents.tabulate(GAME, 0, model)):
        with pytest.raises(TypeError, match=r"is recurrent.*envs\.collect"):
            use(model)

    options = {"features": lambda *_: [1.0], "state": lambda seen: seen[:2].argmax(), "horizon": 2}
    torch.manual_seed(0)
    data = envs.collect(envs.parallel_env(GAME), [None, model], 50, seed=0, **options).data
    torch.manual_seed(0)
    memory, expected = None, []
    for step, state in zip(data.step, data.state, strict=True):  # the loop of sb3-contrib's manual
        seen = GAME.simulator.observe(1, step, state)
        action, memory = model.predict(seen, state=memory, episode_start=np.array([step == 0]))
        expected.append(action)
    np.testing.assert_array_equal(data.action_1, expected)
