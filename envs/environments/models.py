"""A Stable-Baselines3 model's actions and probabilities, and what it must be given besides an observation."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
from gymnasium.spaces import Box, Dict, Discrete

from ..checks import Bools, Floats
from .spaces import SINGLE_AGENT_KEYS, with_mask

#: What marks a policy without a distribution, which plays its best action: DQN's, QRDQN's and ARS's.
_GREEDY = ("q_net", "quantile_net", "action_net")


class Trained(ABC):
    """An agent from `agents.train`. It is told the step and the legal actions with each observation."""

    time_limit: Literal["rule", "cut_off"] | None

    @abstractmethod
    def probabilities(self, observations: Any, *, step: Any = None, action_mask: Any = None) -> Floats:
        """The chance of each action, for one observation or for many."""


class TrainedAgents:
    """A result of `agents.train`: an agent for each name, and the settings of their training."""

    settings: Mapping[str, Any]


class Predictor:
    """Draws one seat's actions from `model.predict`, and carries a recurrent model's memory."""

    def __init__(self, model: Any) -> None:
        require_scaling(model)
        self.model, self.memory = model, None
        parameters = inspect.signature(model.predict).parameters
        self.taken = set(parameters)
        if any(each.kind is each.VAR_KEYWORD for each in parameters.values()):
            self.taken |= {
                "state",
                "episode_start",
            }  # every SB3 model takes them, so a wrapper can pass them on

    def __call__(self, observation: Any, legal: Bools, episode_start: bool) -> Any:
        offered = {
            "action_masks": legal,
            "state": None if episode_start else self.memory,
            "episode_start": np.array([episode_start]),
        }
        taken = {name: value for name, value in offered.items() if name in self.taken}
        action, self.memory = self.model.predict(
            as_trained(self.model, observation), deterministic=False, **taken
        )
        return action.item()


def gives_probabilities(model: Any) -> bool:
    """Whether `predictions` is what this model's `predict` draws from. A subclass may have changed that."""
    if not str(getattr(model.predict, "__module__", "")).startswith(("stable_baselines3.", "sb3_contrib.")):
        return False
    try:
        checked_model(model)
    except TypeError:
        return False
    return True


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
            f"a {type(model).__name__} is recurrent, so an observation alone does not determine its policy; "
            "play the model itself with envs.record or envs.collect, and use those plays"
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


def as_trained(model: Any, observations: Any) -> Any:
    """`observations` scaled as in training, if the model's environment is a `VecNormalize`."""
    scaler = _scaler(model)
    return observations if scaler is None else scaler.normalize_obs(observations)


def takes_masks(model: Any) -> bool:
    """Whether the model chooses among the legal actions only, as `MaskablePPO` does."""
    return "action_masks" in inspect.signature(model.predict).parameters


def require_scaling(model: Any) -> None:
    """Refuse a model that was trained on normalised observations, and has lost their statistics."""
    scaler = _scaler(model)
    if (scaler is None or _is_new(scaler)) and _was_normalised(model):
        raise ValueError(
            f"this {type(model).__name__} was trained inside a VecNormalize whose statistics it no longer "
            "has, so it would play another policy. Load it with the one saved in training: "
            f"{type(model).__name__}.load(path, env=VecNormalize.load(statistics_path, venv)). "
            "If only rewards were normalised, pass env=VecNormalize(venv, norm_obs=False)"
        )


def _scaler(model: Any) -> Any:
    return model.get_vec_normalize_env() if hasattr(model, "get_vec_normalize_env") else None


def _is_new(scaler: Any) -> bool:
    """Whether a `VecNormalize` of observations still has its first mean of 0 and variance of 1."""
    if not scaler.norm_obs:
        return False
    parts = scaler.obs_rms.values() if isinstance(scaler.obs_rms, dict) else [scaler.obs_rms]
    return all(not part.mean.any() and (part.var == 1).all() for part in parts)


def _was_normalised(model: Any) -> bool:
    """Judged from the two batches of observations that a saved model holds.

    `_last_obs` is the network's last input; loading with an environment drops it. `_last_original_obs` is
    raw. An on-policy model keeps that only under `VecNormalize`, and an off-policy model always.
    """
    raw, fed = getattr(model, "_last_original_obs", None), getattr(model, "_last_obs", None)
    if raw is None:
        return False
    space = model.observation_space
    parts = [(space, raw, fed)]
    if isinstance(space, Dict):
        parts = [(space[key], raw[key], None if fed is None else fed[key]) for key in space]
    boxes = [part for part in parts if isinstance(part[0], Box)]  # nothing else can be normalised
    if hasattr(model, "replay_buffer"):
        return any(fed is not None and _within(box, raw) and not _within(box, fed) for box, raw, fed in boxes)
    # Normalised numbers do not repeat raw ones, as one-hot codes do when only rewards were normalised.
    return not all(fed is not None and fed.any() and np.isin(fed, raw).all() for _, raw, fed in boxes)


def _within(box: Box, observations: Any) -> bool:
    return bool(np.all((box.low <= observations) & (observations <= box.high)))
