"""A game's Gymnasium spaces, and observations that carry their masks."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Dict, Discrete
from numpy.typing import NDArray

from ..simulator import Simulator

#: The keys of a dict observation's vector and mask: PettingZoo's, and Tianshou's for a single agent.
PETTINGZOO_KEYS, SINGLE_AGENT_KEYS = ("observation", "action_mask"), ("obs", "mask")


def code_space(codes: NDArray[np.float32], simulator: Simulator) -> Box:
    """The box that holds each row of `codes` followed by the clock."""
    shape = (codes.shape[1] + (simulator.horizon or 0),)
    return Box(float(codes.min(initial=0)), float(codes.max(initial=1)), shape, np.float32)


def seat_spaces(simulator: Simulator, seat: int) -> "tuple[Box, Discrete[np.int64]]":
    """A seat's observation space and action space."""
    return code_space(simulator.views[seat], simulator), Discrete(simulator.legal[seat].shape[1])


def dict_space(keys: tuple[str, str], vectors: Box, actions: int) -> Dict:
    """The space of dict observations."""
    return Dict({keys[0]: vectors, keys[1]: Box(0, 1, (actions,), np.int8)})


def with_mask(keys: tuple[str, str], vector: NDArray[Any], mask: NDArray[Any]) -> dict[str, Any]:
    """A dict observation, or a batch of them."""
    return {keys[0]: vector, keys[1]: mask.astype(np.int8)}


def without_mask(observation: Any, width: int) -> Any:
    """The first `width` entries of a dict observation's vector. Any other observation stays as it is."""
    if isinstance(observation, Mapping):
        for key, _ in (PETTINGZOO_KEYS, SINGLE_AGENT_KEYS):
            if key in observation:
                return np.asarray(observation[key])[..., :width]
    return observation
