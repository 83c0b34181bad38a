"""Training in PettingZoo environments, against closed forms and exact equilibria."""

import json
import subprocess
import sys
import zipfile
from typing import ClassVar

import numpy as np
import pettingzoo
import pytest
from gymnasium import spaces
from scipy.special import expit, softmax

from quantal import agents, envs
from support import ROOT

pytest.importorskip("stable_baselines3")
QUICK = {"n_envs": 8, "n_steps": 16, "n_epochs": 1, "checkpoints": 1, "seed": 0}
SHORT = {"steps": 64, "n_steps": 32, "checkpoints": 1, "seed": 0}


def fork():
    """Without rewards, player 0 picks a state with no choices, or one where it has 4 and the other 2."""
    moves = np.zeros((3, 4, 2, 3))
    moves[:, 0, :, 1] = moves[:, 1:, :, 2] = 1
    legal = [[1, 1, 0, 0], [1, 0, 0, 0], [1, 1, 1, 1]], [[1, 0], [1, 0], [1, 1]]
    return envs.MarkovGame(np.zeros((3, 4, 2, 0)), None, moves, 2, initial=[1, 0, 0], legal=legal)


#: The odds of the second state are exp of the entropy that the concept counts there.
FORK = [(None, 2 / 3), ("discrete_choice", 4 / 5), ("agent", 1 / 2)]


@pytest.mark.parametrize(("concept", "expected"), FORK)
def test_each_concept_counts_its_own_entropy(concept, expected):
    env = envs.parallel_env(fork())
    learned = agents.train(lambda: envs.parallel_env(fork()), steps=4000, concept=concept, **QUICK)
    seen, infos = env.reset()
    chances = learned["player_0"].probabilities(
        seen["player_0"], action_mask=infos["player_0"]["action_mask"]
    )
    np.testing.assert_allclose(chances, [1 - expected, expected, 0, 0], atol=0.03)
    assert learned.settings["concept"] == (concept or "regularised")


@pytest.mark.parametrize(("concept", "expected"), FORK[1:])
def test_a_games_tables_follow_the_concept_too(concept, expected):
    learned = agents.train(fork(), steps=20_000, seed=0, concept=concept, n_envs=100, checkpoints=1)
    assert learned.policies[0][0, 0, 1] == pytest.approx(expected, abs=0.03)


class Saver(pettingzoo.ParallelEnv):
    """One agent may pay 1 now for 3 in the next step. It sees only whether it paid, and is truncated at 2."""

    metadata: ClassVar = {"name": "saver"}
    possible_agents = ("me",)

    def observation_space(self, agent):
        return spaces.Dict({"paid": spaces.Discrete(2, start=5), "noise": spaces.Box(0, 1, (2,))})

    def action_space(self, agent):
        return spaces.Discrete(2, start=1)

    def reset(self, seed=None, options=None):
        self.agents, self.paid, self.steps = ["me"], 0, 0
        return self.seen(), {"me": {}}

    def step(self, actions):
        reward, self.paid, self.steps = 3 * self.paid - (actions["me"] - 1), actions["me"] - 1, self.steps + 1
        self.agents = ["me"] * (self.steps < 2)
        return self.seen(), {"me": reward}, {"me": False}, {"me": self.steps == 2}, {"me": {}}

    def seen(self):
        return {"me": {"paid": 5 + self.paid, "noise": np.zeros(2, np.float32)}}


@pytest.mark.parametrize(("time_limit", "last_gain"), [("rule", -1), ("cut_off", 0.5)])
def test_a_time_limit_is_planned_for_or_bootstrapped(time_limit, last_gain):
    """At discount 0.5 paying gains 0.5, but loses 1 in the last step of the game."""
    learned = agents.train(Saver, steps=6000, discount=0.5, time_limit=time_limit, **QUICK)
    data = envs.record(Saver(), learned, 20, features=lambda step: step.rewards["me"], seed=0)
    expected = expit(np.where(data.step == 1, last_gain, 0.5))
    np.testing.assert_allclose(np.exp(data.log_policies[0][:, 1]), expected, atol=0.04)
    assert data.terminated.any() == (time_limit == "rule")
    np.testing.assert_allclose(learned["me"].log_policies(data.observation), data.log_policies[0], atol=1e-6)
    assert learned["me"](Saver().reset()[0]["me"], step=0) in (1, 2)
    with pytest.raises(ValueError, match="was trained with time_limit"):
        envs.record(Saver(), learned, 1, features=len, time_limit=({"rule", "cut_off"} - {time_limit}).pop())


def test_three_agents_play_for_their_own_features_at_their_own_etas():
    payoffs = np.random.default_rng(0).normal(size=(3, 2, 3, 2))
    eta = (1.0, 2.0, 0.5)

    def features(step):
        cell = tuple(step.actions.values())
        return {
            agent: {"pay": own[cell] / 2, agent: 1} for agent, own in zip(step.rewards, payoffs, strict=True)
        }

    blank = envs.normal_form_game(*payoffs**2)
    weights = {"pay": 2.0, "player_2": 0.1, "player_0": 0.0, "player_1": -0.1}
    learned = agents.train(
        lambda: envs.parallel_env(blank), eta, 5000, features=features, weights=weights, **QUICK
    )
    policies = [agents.tabulate(blank, seat, learned)[0, 0] for seat in range(3)]
    for seat, rule in enumerate(("abc,b,c", "abc,a,c", "abc,a,b")):
        means = np.einsum(rule, payoffs[seat], *policies[:seat], *policies[seat + 1 :])
        np.testing.assert_allclose(policies[seat], softmax(eta[seat] * means), atol=0.05)
    assert learned.settings["concept"] == "discrete_choice"


def test_turns_with_masks_are_learned_and_recorded():
    env = pettingzoo.make("aec", "classic/tictactoe-v3")
    learned = agents.train(env, 5.0, **SHORT)
    data = envs.record(env, learned, 5, features=lambda step: step.rewards["player_1"], seed=0)
    for seat, agent in enumerate(learned.policies):
        moved = data.actions[seat] >= 0
        again = agent.log_policies(data.observation[seat], data.legal[seat])
        np.testing.assert_allclose(again[moved], data.log_policies[seat][moved], atol=1e-6)
    env.reset()
    env.step(4)
    chances = learned["player_2"].probabilities([env.observe("player_2")] * 2)
    np.testing.assert_array_equal(chances > 0, [np.arange(9) != 4] * 2)
    by_agent = {"features": lambda step: dict.fromkeys(step.rewards, step.number), "weights": [1]}
    assert agents.train(env, **by_agent, **SHORT).settings["concept"] == "agent"


def test_on_tag_a_cost_of_moving_alone_gives_logit_choices():
    env = envs.parallel_env("tag", horizon=3)
    learned = agents.train(env, 2.0, 30_000, 0, weights=[0, 0, -0.5, -0.25], n_steps=2)
    data = envs.record(env, learned, 50, seed=0)
    for logs, gain in zip(data.log_policies, (-1.0, 0.5), strict=True):
        assert np.abs(np.exp(logs[:, 0]) - 1 / (1 + 4 * np.exp(gain))).mean() < 0.02
    one = learned["player_1"].probabilities(data.observation[1][7])
    np.testing.assert_allclose(one, np.exp(data.log_policies[1][7]), atol=1e-6)


@pytest.fixture(scope="module")
def saver():
    return agents.train(Saver(), 3.0, time_limit="rule", discount=0.9, net_arch=[8], **SHORT)


def chances_of(learned):
    return learned["me"].probabilities([Saver().reset()[0]["me"]] * 2, step=[0, 1])


def test_plays_say_how_their_agents_were_trained(saver):
    data = envs.record(Saver(), saver, 2, features=won)
    assert "by ppo with eta=3.0, discount=0.9, concept='discrete_choice'. Fit their play" in data.notes[-1]
    with pytest.raises(TypeError, match="call it"):
        envs.record(Saver, saver, 2, features=won)


def test_an_environments_rewards_are_no_concern_for_agents_trained_on_features():
    env, first = envs.parallel_env("stag_hunt"), lambda step: step.rewards["player_0"]
    learned = agents.train(env, features=first, weights=[1], **SHORT)
    for players, warned in ((learned, False), ([None, None], True)):
        notes = envs.record(env, players, 20, features=first, seed=0).notes
        assert any("rewards sum to" in note for note in notes) == warned


def test_saved_agents_play_and_resume_as_they_were(saver, tmp_path):
    agents.save_agents(saver, tmp_path / "saver.npz")
    read = agents.read_agents(tmp_path / "saver.npz")
    np.testing.assert_array_equal(chances_of(read), chances_of(saver))
    assert read.settings == saver.settings
    later = [agents.train(Saver(), resume=each, **SHORT) for each in (saver, read)]
    np.testing.assert_array_equal(chances_of(later[0]), chances_of(later[1]))
    assert later[1].curve.steps.tolist() == [64, 128]
    assert [later[1].settings[name] for name in ("eta", "discount", "time_limit")] == [3.0, 0.9, "rule"]
    still = agents.train(Saver(), resume=read, learning_rate=0.0, **SHORT)
    np.testing.assert_allclose(chances_of(still), chances_of(saver), atol=1e-6)


@pytest.mark.parametrize("name", ["agent_0.actor.weight_1", "agent_0.actor.bias_1", "curve.steps"])
def test_a_damaged_file_is_refused(saver, tmp_path, name):
    agents.save_agents(saver, tmp_path / "whole.npz")
    with zipfile.ZipFile(tmp_path / "whole.npz") as whole, zipfile.ZipFile(tmp_path / "cut.npz", "w") as cut:
        for member in set(whole.namelist()) - {f"{name}.npy"}:
            cut.writestr(member, whole.read(member))
    with pytest.raises(ValueError, match="damaged"):
        agents.read_agents(tmp_path / "cut.npz")


@pytest.mark.parametrize("method", ["ppo", "minimax_q"])
def test_a_game_resumes_from_what_it_had_learned(method):
    game = envs.make_game("linear", horizon=2)
    first = agents.train(game, 2.0, 8000, 0, method=method, checkpoints=1, n_envs=100)
    second = agents.train(game, steps=1, seed=1, resume=first, n_envs=1, checkpoints=1)
    assert second.curve.steps.tolist() == [0, 8000, 8001]
    assert second.curve.regularised[-1] < 0.5 * first.curve.regularised[0]
    assert (second.settings["method"], second.settings["eta"]) == (method, (2.0, 2.0))


@pytest.mark.parametrize(
    ("game", "key"), [("tag", "rollout/player_1/entropy"), ("rps", "eval/regularised_exploitability")]
)
def test_a_callback_sees_each_checkpoint_and_can_stop_and_a_logger_gets_figures(game, key, tmp_path):
    from stable_baselines3.common.logger import configure

    seen, logger = [], configure(str(tmp_path), ["json"])
    callback = lambda so_far: seen.append(so_far) or len(seen) < 2  # noqa: E731
    last = agents.train(
        game, steps=400, seed=0, n_envs=10, n_steps=10, checkpoints=4, callback=callback, logger=logger
    )
    logger.close()
    lines = [json.loads(line) for line in (tmp_path / "progress.json").read_text().splitlines()]
    assert (
        [line["time/total_timesteps"] for line in lines]
        == [each.curve.steps[-1] for each in seen]
        == [100, 200]
    )
    assert {key, "train/player_0/approx_kl"} <= lines[0].keys()
    early, late, final = (
        each.policies[0].probabilities(np.zeros(9)) if game == "tag" else each.policies[0]
        for each in (*seen, last)
    )
    assert np.array_equal(late, final)
    assert not np.array_equal(early, final)


def test_one_seat_learns_against_frozen_agents():
    first = agents.train("tag", **SHORT)
    reply = agents.train("tag", seat="player_1", opponent=first, **SHORT | {"seed": 1})
    same = [
        np.array_equal(first[name].probabilities(np.ones(9)), reply[name].probabilities(np.ones(9)))
        for name in first
    ]
    assert same == [True, False]


class LateBonus(Saver):
    """Two agents whose rewards stop summing to 0 after a while."""

    possible_agents, played = ("me", "you"), 0

    def step(self, actions):
        self.played += 1
        seen, rewards, *rest = super().step(actions)
        return seen, rewards | {"you": (self.played > 30) - rewards["me"]}, *rest


def won(step):
    return {"won": step.rewards["me"]}


@pytest.mark.parametrize(
    ("game", "options", "message"),
    [
        (Saver, {"time_limit": None}, "can mean two things"),
        (Saver, {"time_limit": "cut_off"}, "the value function is not determined"),
        (Saver, {"time_limit": "horizon"}, "must be 'rule' or 'cut_off'"),
        (Saver, {"features": won}, "needs weights too"),
        (Saver, {"weights": [1]}, "no features of its own"),
        (Saver, {"features": won, "weights": {"wins": 1}}, "none for the feature 'won'"),
        (Saver, {"features": won, "weights": {"won": 1, "lost": 1}}, "'lost', which is not among"),
        (Saver, {"features": won, "weights": [1, 2]}, "one number for each of"),
        (Saver, {"concept": "regularised"}, "is for two players"),
        (Saver, {"eta": [1, 2]}, "one for each of 1 agents"),
        (Saver, {"discount": 2}, "from 0 to 1"),
        (Saver, {"method": "minimax_q"}, "needs a game with a table"),
        (Saver(), {"n_envs": 2}, "give a function that makes one"),
        (lambda env=Saver(): env, {}, "same environment twice"),  # noqa: B008
        (list, {}, "must make a PettingZoo environment"),
        (3, {}, "game is a int"),
        (LateBonus(), {}, "later ones are not"),
        ("tag", {"seat": 0, "opponent": [0.2] * 5}, "no agent from train for 'player_1'"),
        ("tag", {"logger": "runs/"}, "must be an SB3 Logger"),
        ("tag", {"resume": "agents.npz"}, "read_agents"),
        ("rps", {}, "time_limit is for environments"),
    ],
)
def test_mistakes_are_named(game, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        agents.train(game, **SHORT | {"time_limit": "rule"} | options)


def test_an_agent_refuses_what_it_cannot_read(saver):
    with pytest.raises(ValueError, match="must be told how many steps"):
        saver["me"](Saver().reset()[0]["me"])
    with pytest.raises(ValueError, match="has 9 entries, but had 4"):
        saver["me"](np.zeros(9), step=0)
    with pytest.raises(ValueError, match="same time_limit"):
        agents.train(Saver(), resume=saver, time_limit="cut_off", **SHORT)


def test_resuming_keeps_weights_that_were_given_and_not_an_environments_own():
    other = envs.parallel_env("tag", weights=[1, 2, 3, 4])
    for weights, expected in ((None, [1, 2, 3, 4]), ([4, 3, 2, 1], [4, 3, 2, 1])):
        later = agents.train(other, resume=agents.train("tag", weights=weights, **SHORT), **SHORT)
        assert list(later.settings["weights"].values()) == expected


def test_stored_agents_play_without_torch_as_their_arrays_say():
    path = ROOT / "tests" / "stored" / "2" / "agents.npz"
    script = f"""
import sys
sys.modules["torch"] = None
from quantal import agents
print(agents.read_agents({str(path)!r})["me"].probabilities({{"paid": 6, "noise": [0.5, 0.25]}}, step=1)[1])
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    with np.load(path) as arrays:
        part = {name.removeprefix("agent_0.actor."): arrays[name] for name in arrays}
    inputs = (np.array([0.5, 0.25, 0, 1, 1]) - part["centre"]) * part["gain"]
    logits = part["weight_1"] @ np.maximum(part["weight_0"] @ inputs + part["bias_0"], 0) + part["bias_1"]
    assert float(done.stdout) == pytest.approx(softmax(logits)[1], abs=1e-5)
