"""What Tianshou, SuperSuit and worker processes rely on."""

import subprocess
import sys

import numpy as np
import pytest
from pettingzoo import test as conformance

from quantal import agents, envs


@pytest.mark.parametrize("name", ["oshi_zumo", "security", "patrol"])
@pytest.mark.filterwarnings("ignore::UserWarning")  # advice on dict observations, as for PettingZoo's chess
def test_dict_observations_hold_the_masks_in_one_space_for_both_seats(name):
    game = envs.make_game(name)
    conformance.api_test(envs.aec_env(game, dict_observations=True), 50)
    env, plain = envs.parallel_env(game, dict_observations=True), envs.parallel_env(game)
    assert env.observation_space("player_0") == env.observation_space("player_1")
    assert env.action_space("player_0") == env.action_space("player_1")
    players = dict(zip(env.possible_agents, agents.qre_agents(game, seed=0), strict=True))
    (seen, _), (vectors, infos) = env.reset(seed=0), plain.reset(seed=0)
    while env.agents:
        for agent in env.agents:
            assert env.observation_space(agent).contains(seen[agent])
            for key, own in (("observation", vectors[agent]), ("action_mask", infos[agent]["action_mask"])):
                assert seen[agent][key].tolist() == [*own, *[0] * (len(seen[agent][key]) - len(own))]
        actions = {agent: players[agent](seen[agent]) for agent in env.agents}
        (seen, *_), (vectors, *_, infos) = env.step(actions), plain.step(actions)


def test_an_action_that_only_the_other_seat_has_is_illegal():
    env = envs.parallel_env(envs.matrix_game([[1, 2, 3], [4, 5, 6]]), dict_observations=True)
    assert env.reset()[0]["player_0"]["action_mask"].tolist() == [1, 1, 0]
    assert env.step({"player_0": 2, "player_1": 2})[1]["player_0"] == 6
    env.reset()
    with pytest.raises(ValueError, match="from 0 to 2"):
        env.step({"player_0": 3, "player_1": 2})


def test_a_step_of_no_agents_after_the_end_is_empty():
    """SuperSuit's `black_death` takes that step, and ends the episode when it reports no live agent."""
    env = envs.parallel_env("rps")
    with pytest.raises(RuntimeError, match="call reset"):
        env.step({})
    env.reset(), env.step({"player_0": 0, "player_1": 0})
    assert env.step({}) == ({}, {}, {}, {}, {})


def test_wrappers_draw_from_a_generator_that_follows_the_seed():
    """SuperSuit's `frame_skip` draws each skip from `env.unwrapped.np_random`."""
    env = envs.parallel_env("rps")

    def draws(seed):
        env.reset(seed=seed)
        return env.unwrapped.np_random.integers(100, size=5).tolist()

    first = draws(1)
    assert draws(None) != first == draws(1) != draws(2)
    assert first != np.random.default_rng(1).integers(100, size=5).tolist()


def test_spawned_workers_know_the_games_that_were_registered():
    code = """
import threading
import gymnasium
from quantal import envs

def duel():
    try:
        envs.make_game("locked")
    except (TypeError, ValueError) as error:
        print(error, flush=True)
    return gymnasium.make("quantal/duel-v0", stake=3.0)

lock = threading.Lock()
envs.register_game("duel", lambda stake: envs.matrix_game([[stake]]))
envs.register_game("locked", lambda: lock)
env = gymnasium.vector.AsyncVectorEnv([duel], context="spawn")
env.reset()
print(env.step([0])[1])
env.close()
"""
    *_, refusal, reward = subprocess.check_output([sys.executable, "-c", code], text=True).splitlines()
    assert reward == "[3.]"
    assert "could not be sent to this worker (cannot pickle '_thread.lock' object)" in refusal
