"""Stable-Baselines3 models as agents."""

from typing import Any

import numpy as np

from ...envs.checks import Floats, Seed
from ...envs.environments.batch import draw
from ...envs.environments.models import checked_model, predictions, takes_masks
from .._protocol import Agent


class SB3Agent(Agent):
    """An SB3 or sb3-contrib model with discrete actions, in any environment whose observations it takes.

    It plays the distribution of `model.predict`, drawing from its own generator. For DQN and QRDQN that
    is the greedy action, or with chance `model.exploration_rate` a uniform one. If the model's environment
    is a `VecNormalize`, observations are scaled as they were in training.

    Args:
        deterministic: Always play the likeliest action, which makes a mixed strategy exploitable.
    """

    def __init__(self, model: Any, *, deterministic: bool = False, seed: Seed = None) -> None:
        if takes_masks(checked_model(model)):
            raise TypeError(
                f"a {type(model).__name__} needs the legal actions, which an observation does not give; "
                "use agents.TabularAgent(game, seat, model), or pass the model itself"
            )
        self.model, self.deterministic = model, deterministic
        self.rng = np.random.default_rng(seed)

    def __call__(self, observation: Any) -> int:
        return draw(self.probabilities(observation).reshape(self.model.action_space.n), self.rng)

    def probabilities(self, observations: Any) -> Floats:
        return predictions(self.model, observations, deterministic=self.deterministic)

    def __repr__(self) -> str:
        return f"<SB3Agent: {type(self.model).__name__}{', deterministic' * self.deterministic}>"
