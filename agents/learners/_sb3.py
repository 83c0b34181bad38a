"""Stable-Baselines3 models as agents."""

import inspect
from typing import Any

import numpy as np
from gymnasium.spaces import Discrete

from ...envs.checks import Bools, Floats, Seed
from ...envs.environments.batch import draw
from ...envs.environments.models import as_trained, require_scaling, takes_masks
from .._protocol import Agent


class SB3Agent(Agent):
    """A PPO, A2C or DQN model with discrete actions, in any environment whose observations it takes.

    It plays the distribution of `model.predict`, drawing from its own generator. For DQN that is the
    greedy action, or with chance `model.exploration_rate` a uniform one. If the model's environment is
    a `VecNormalize`, observations are scaled as they were in training.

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
    if not (hasattr(network, "get_distribution") or hasattr(network, "q_net")):
        raise TypeError(f"model is a {type(model).__name__}; it must be an SB3 PPO, A2C or DQN model")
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
    """The distribution of `model.predict`. Only a model that takes masks heeds `legal`."""
    import torch

    network = model.policy
    if network.training:
        network.set_training_mode(False)
    tensor, many = network.obs_to_tensor(as_trained(model, observations))
    greedy = hasattr(network, "q_net")
    with torch.no_grad():
        scores = network.q_net(tensor) if greedy else network.get_distribution(tensor).distribution.logits
    scores = scores.cpu().double()
    if legal is not None and takes_masks(model):
        scores = scores.masked_fill(torch.from_numpy(~legal), -np.inf)
    if greedy or deterministic:
        chance, actions = 0.0 if deterministic else model.exploration_rate, scores.shape[1]
        table = (1 - chance) * np.eye(actions)[scores.argmax(1).numpy()] + chance / actions
    else:
        table = scores.softmax(1).numpy()
    return np.asarray(table if many else table[0])
