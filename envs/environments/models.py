"""What a Stable-Baselines3 model must be given, besides the environment's own observation."""

import inspect
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Dict

from ..checks import Bools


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
            "If only rewards were normalised, env=VecNormalize(venv, norm_obs=False) says so"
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
