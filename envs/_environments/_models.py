"""What a Stable-Baselines3 model must be given, besides the environment's own observation."""

import inspect
from typing import Any


def as_trained(model: Any, observations: Any) -> Any:
    """`observations` scaled as in training, if the model's environment is a `VecNormalize`."""
    scaler = model.get_vec_normalize_env() if hasattr(model, "get_vec_normalize_env") else None
    return observations if scaler is None else scaler.normalize_obs(observations)


def takes_masks(model: Any) -> bool:
    """Whether the model chooses among the legal actions only, as `MaskablePPO` does."""
    return "action_masks" in inspect.signature(model.predict).parameters
