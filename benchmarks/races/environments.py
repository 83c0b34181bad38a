"""Stepping environments beside PettingZoo, OpenSpiel, Gymnasium and SB3. Times are for one step."""

import random
from functools import partial

import gymnasium
import numpy as np
import pettingzoo
import pyspiel
from stable_baselines3.common.env_util import make_vec_env

from quantal import agents, envs
from timing import Race

STEPS = 3000


def play(env, actions):
    env.reset()
    for pair in actions:
        env.step(pair)
        if not env.agents:
            env.reset()


def open_spiel(game, moves, coins):
    """Raw states with no observations. Random choices are drawn beforehand, so they cost it nothing."""
    state = None
    for pair, coin in zip(moves, coins, strict=True):
        if state is None or state.is_terminal():
            state = game.new_initial_state()
            state.apply_action(2 + coin)  # where the ball starts
        state.apply_actions(pair)
        state.apply_action(coin)  # who moves first


def open_spiel_random_play(game, seed):
    """Raw states with no observations, sampling from the legal actions and the chance outcomes."""
    rng, state, steps = random.Random(seed), game.new_initial_state(), 0
    while steps < STEPS:
        if state.is_terminal():
            state = game.new_initial_state()
        elif state.is_chance_node():
            state.apply_action(rng.choices(*zip(*state.chance_outcomes(), strict=True))[0])
        else:
            state.apply_actions([rng.choice(state.legal_actions(0)), rng.choice(state.legal_actions(1))])
            steps += 1


def step_all(env, actions):
    env.reset()
    for row in actions:
        env.step(row)


def races(rng):
    def moves(count):
        return rng.integers(count, size=(STEPS, 2)).tolist()

    def dicts(count):
        return [{"player_0": a, "player_1": b} for a, b in moves(count)]

    peer = partial(play, pettingzoo.make("parallel", "classic/rps-v2"), dicts(3))
    repeated = envs.make_game("rps").replace(transitions=np.ones((1, 3, 3, 1)), horizon=15)
    for name, game in [
        ("`rps` for 15 rounds", repeated),
        ("`rps` with a reset every step", envs.make_game("rps")),
        ("`soccer`", envs.make_game("soccer")),
    ]:
        ours = partial(play, envs.parallel_env(game), dicts(game.shape[1]))
        yield Race(f"`parallel_env`, {name}", ours, "PettingZoo `rps_v2`", peer, units=(STEPS, STEPS))

    soccer = envs.make_game("soccer")
    rollout = partial(agents.rollout, soccer, [np.full(5, 0.2)] * 2, 10_000, seed=int(rng.integers(2**31)))
    raw, coins = pyspiel.load_game("markov_soccer"), rng.integers(2, size=STEPS).tolist()
    for how, theirs in [
        ("random play", partial(open_spiel_random_play, raw, int(rng.integers(2**31)))),
        ("moves drawn beforehand", partial(open_spiel, raw, moves(5), coins)),
    ]:
        peer_name = f"OpenSpiel `markov_soccer`, {how}"
        yield Race("`rollout`, `soccer`", rollout, peer_name, theirs, units=(len(rollout()), STEPS))

    actions, options = rng.integers(5, size=(100, 64)), {"opponent": agents.solve(soccer)}
    single = partial(agents.single_env, soccer, **options)
    for name, ours, peer_name, theirs in [
        ("vector_env", agents.vector_env, "`SyncVectorEnv`", gymnasium.vector.SyncVectorEnv([single] * 64)),
        ("vec_env", agents.vec_env, "`make_vec_env`", make_vec_env(single, 64)),
    ]:
        yield Race(
            f"`{name}`, 64 of `soccer`",
            partial(step_all, ours(soccer, 64, **options), actions),
            f"{peer_name} over `single_env`",
            partial(step_all, theirs, actions),
            units=(actions.size, actions.size),
        )
