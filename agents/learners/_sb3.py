"""Stable-Baselines3 models as agents."""

import inspect
from typing import Any

import numpy as np
from gymnasium.spaces import Dict, Discrete

from ...envs.checks import Bools, Floats, Seed
from ...envs.environments.batch import draw
from ...envs.environments.models import as_trained, require_scaling, takes_masks
from ...envs.environments.spaces import SINGLE_AGENT_KEYS, with_mask
from .._protocol import Agent

#: What marks a policy without a distribution, which plays its best action: DQN's, QRDQN's and ARS's.
_GREEDY = ("q_net", "quantile_net", "action_net")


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


def checked_model(model: Any) -> Any:
    """`model`, if `predictions` can read it."""
    network: Any = getattr(model, "policy", None)
    if not any(hasattr(network, name) for name in ("get_distribution", *_GREEDY)):
        raise TypeError(
            f"model is a {type(model).__name__}; it must be an SB3 PPO, A2C or DQN model, or "
            "sb3-contrib's MaskablePPO, TRPO, QRDQN or ARS"
        )
    if not isinstance(model.action_space, Discrete):
        raise TypeError(f"the model's actions are {model.action_space}; they must be Discrete")
    if "lstm_states" in inspect.signature(network.forward).parameters:
        raise TypeError(
            f"a {type(model).__name__} has a memory, so an observation alone does not give its policy; "
            "play the model itself with envs.collect, and use those plays"
        )
    require_scaling(model)
    return model


def predictions(
    model: Any, observations: Any, legal: Bools | None = None, deterministic: bool = False
) -> Floats:
    """The distribution of `model.predict`. `legal` is for a model that takes masks or dict observations."""
    import torch

    network = model.policy
    if network.training:
        network.set_training_mode(False)
    space, actions = model.observation_space, int(model.action_space.n)
    if legal is not None and isinstance(space, Dict) and set(space) == set(SINGLE_AGENT_KEYS):
        observations = with_mask(SINGLE_AGENT_KEYS, observations, legal)
    observations = as_trained(model, observations)
    if not hasattr(network, "get_distribution"):
        best, _ = network.predict(observations, deterministic=True)
        chance = 0.0 if deterministic else getattr(model, "exploration_rate", 0.0)
        return np.asarray((1 - chance) * np.eye(actions)[best] + chance / actions)
    tensor, many = network.obs_to_tensor(observations)
    with torch.no_grad():
        scores = network.get_distribution(tensor).distribution.logits.cpu().double()
    if legal is not None and takes_masks(model):
        scores = scores.masked_fill(torch.from_numpy(~legal), -np.inf)
    table = np.eye(actions)[scores.argmax(1).numpy()] if deterministic else scores.softmax(1).numpy()
    return np.asarray(table if many else table[0])
