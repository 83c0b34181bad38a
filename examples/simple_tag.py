"""Can we recover the reward that agents were trained on in mpe2's `simple_tag`?

Usage: python examples/simple_tag.py [--quick]      (needs `mpe2` and the `learn` extra)
"""

import sys

import numpy as np
from mpe2 import simple_tag_v4

from quantal import agents, envs, inverse

STEPS, EPISODES = (250, 50) if "--quick" in sys.argv else (1_500_000, 4000)
WEIGHTS = {"distance": -1.0, "pursuer_moves": -0.3, "evader_moves": 0.3, "evader_strays": 0.5}


def make_env():
    return simple_tag_v4.raw_env(num_good=1, num_adversaries=1, num_obstacles=0)


def features(step):
    """Of the pursuer's reward. An observation holds a velocity, a position and the way to the other agent."""
    seen = step.next_observations["agent_0"]
    return {
        "distance": np.hypot(*seen[4:6]),
        "pursuer_moves": step.actions["adversary_0"] != 0,
        "evader_moves": step.actions["agent_0"] != 0,
        "evader_strays": np.hypot(*seen[2:4]),
    }


learned = agents.train(make_env, 2.0, STEPS, seed=0, features=features, weights=WEIGHTS, time_limit="rule")
data = envs.record(make_env(), learned, EPISODES, features=features, seed=0)
fit = inverse.fit_model_free(data, eta=2.0)
fit.report("simple_tag.html")
print(fit, f"The weights that they were trained on: {WEIGHTS}", sep="\n\n")
