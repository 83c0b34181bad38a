"""Training beside SB3's PPO as it comes and a minimax-Q loop. Times are for one step of play."""

from functools import partial

import numpy as np
import torch
from stable_baselines3 import PPO

import plain
from quantal import agents, envs
from timing import Race

ETA, STEPS, PEER_STEPS = 2.0, 500_000, 4096


def minimax_q(game, rng):
    """One transition and one stage solve at a time, under uniform play."""
    states, m, n = game.shape
    rewards, moves = game.rewards()[0], game.moves().toarray().reshape(-1, *game.shape, states)
    q, visits = np.zeros((2, game.horizon, *game.shape))
    values, logits = np.zeros((game.horizon + 1, states)), np.zeros((game.horizon, states, 1, m + n))
    for step in range(PEER_STEPS):
        if not (h := step % game.horizon):
            s = rng.integers(states)
        a, b = rng.integers(m), rng.integers(n)
        following = rng.choice(states, p=moves[h, s, a, b])
        visits[h, s, a, b] += 1
        q[h, s, a, b] += (rewards[s, a, b] + values[h + 1, following] - q[h, s, a, b]) / visits[h, s, a, b]
        logits[h, s], _, (values[h, s],) = plain.stage(q[h, s][None], logits[h, s], ETA)
        s = following


def improves(learned, _):
    return learned.curve.regularised[-1] < learned.curve.regularised[0] / 2


def races(rng):
    torch.set_num_threads(1)
    game = envs.make_game("linear", seed=rng)
    train = partial(agents.train, game, ETA, STEPS, int(rng.integers(2**31)), progress=False)
    for method, peer_name, peer in [
        (
            "ppo",
            "SB3 `PPO` defaults, one seat",
            lambda: PPO("MlpPolicy", agents.single_env(game)).learn(PEER_STEPS),
        ),
        ("minimax_q", "a loop over NumPy", partial(minimax_q, game, rng)),
    ]:
        ours = partial(train, method=method)
        yield Race(f"`train`, {method}, 4 states", ours, peer_name, peer, improves, (STEPS, PEER_STEPS))
