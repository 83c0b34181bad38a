"""A game's Gymnasium spaces."""

import numpy as np
from gymnasium.spaces import Box, Discrete
from numpy.typing import NDArray

from ..simulator import Simulator


def code_space(codes: NDArray[np.float32], simulator: Simulator) -> Box:
    """The box that holds each row of `codes` followed by the clock."""
    shape = (codes.shape[1] + (simulator.horizon or 0),)
    return Box(float(codes.min(initial=0)), float(codes.max(initial=1)), shape, np.float32)


def seat_spaces(simulator: Simulator, seat: int) -> "tuple[Box, Discrete[np.int64]]":
    """A seat's observation space and action space."""
    return code_space(simulator.views[seat], simulator), Discrete(simulator.legal[seat].shape[1])
