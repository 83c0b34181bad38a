"""How do I get episodes of play?

Plays soccer's QRE twice: in compiled batches, and by stepping the PettingZoo environment.
"""

import numpy as np

from quantal import agents, envs

game = envs.make_game("soccer")
equilibrium = agents.solve(game, eta=20.0)

data = agents.rollout(game, equilibrium, episodes=100_000, seed=0)
print(data)
print(f"rollout: {len(data) / 100_000:.1f} steps an episode; {data.truncated.sum():,} episodes cut off")

env = envs.parallel_env(game, render_mode="ansi")
players = dict(zip(env.possible_agents, agents.qre_agents(game, eta=20.0, seed=0), strict=True))
lengths = []
for episode in range(1000):
    observations, infos = env.reset(seed=episode)
    while env.agents:
        actions = {agent: players[agent](observations[agent]) for agent in env.agents}
        observations, rewards, terminated, truncated, infos = env.step(actions)
    lengths.append(infos["player_0"]["step"])
print(f"stepped: {np.mean(lengths):.1f} steps an episode")
print(env.render())
