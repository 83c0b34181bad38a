"""How do I train on my own game with the RL code that I already have?

Registers a game, trains SB3's PPO on it by its id, and scores the result exactly. Needs the `learn` extra.
`--quick` trains for one update.
"""

import sys

import numpy as np
import torch
from stable_baselines3 import PPO

from quantal import agents, envs


def inspection(fine=3.0):
    """An inspector (player 0) visits one of three sites, at one of which a firm dumps waste."""
    caught = np.eye(3)
    damage = (1 - caught) * [1.0, 2.0, 4.0]
    return envs.MarkovGame(
        np.stack([caught, damage], axis=-1)[None],
        weights=[fine, -1.0],
        feature_names=["fine", "damage"],
        name="inspection",
    )


envs.register_game("inspection", inspection)

# From here on it is an ordinary Gymnasium id. The other seat plays the QRE at eta = 1.
torch.set_num_threads(1)
model = PPO("MlpPolicy", "quantal/inspection-v0", n_steps=512, seed=0).learn(
    512 if "--quick" in sys.argv else 8192
)

game = envs.make_game("inspection")
firm = agents.qre_agents(game, eta=1.0)[1]
for name, inspector in [
    ("uniform", agents.uniform_agent(game, 0)),
    ("PPO", model),
    ("best response", agents.best_response(game, 0, firm)),
]:
    policy = agents.tabulate(game, 0, inspector)[0, 0]
    print(f"{name:14} visits {policy.round(2)} and earns {agents.payoff(game, (inspector, firm)):+.3f}")
