"""Derivatives of a user's function, by fourth-order finite differences."""

import math
from collections.abc import Callable

import numpy as np

from ..envs.checks import Floats
from .solvers.base import ConvergenceError

#: The first step, as a share of an input's scale. It balances the error h^4 against rounding's 1e-16 / h.
STEP = 1e-3
#: The step shrinks until a second-order estimate is this close, which leaves about its square as the error.
SECOND_ORDER_ERROR = 1e-5
#: If no step brings it this close, the function is not smooth, and its differences mean nothing.
USABLE_ERROR = 1e-3
TRIES = 5
# Offsets, then the weights of a fourth-order and of a second-order estimate.
_CENTRAL = np.array([[-2, -1, 1, 2], [1 / 12, -8 / 12, 8 / 12, -1 / 12], [0, -1 / 2, 1 / 2, 0]])
_ONE_SIDED = np.array([[0, 1, 2, 3, 4], [-25 / 12, 4, -3, 4 / 3, -1 / 4], [-3 / 2, 2, -1 / 2, 0, 0]])


def derivative(
    what: str,
    function: Callable[[float], Floats],
    x: float,
    scale: float,
    bounds: tuple[float, float] = (-math.inf, math.inf),
) -> Floats:
    """The derivative at `x`, from there and points strictly inside `bounds`. `what` names it in an error."""
    low, high = bounds
    step, best, least, usable = STEP * min(scale, high - low), np.empty(0), math.inf, False
    for _ in range(TRIES):
        central = low < x - 2 * step and x + 2 * step < high
        table = _CENTRAL if central else _ONE_SIDED
        offsets, weights = table[0].tolist(), table[1:]
        signed = step if central or x + 4 * step < high else -step
        values = np.array([function(x + offset * signed) for offset in offsets])
        changes = (values - values[0]).reshape(len(values), -1)
        fourth, second = (weights @ changes / signed).reshape(2, *values.shape[1:])
        size, error = np.abs(fourth).max(), np.abs(fourth - second).max()
        allowed = SECOND_ORDER_ERROR * size + 1e-14 * np.abs(values).max() / step  # with that of rounding
        if error < least:
            best, least = fourth, error
            usable = error <= max(allowed, USABLE_ERROR * (size + STEP / scale))
            if error <= allowed:
                break
        elif usable:  # Noise has taken over.
            break
        step *= max(0.5 * math.sqrt(allowed / error), 0.01) if error > allowed else 0.5
    if not usable:
        raise ConvergenceError(
            f"{what} has no derivative here: it is discontinuous or noisy. Make it smooth, and solve any "
            "equations inside it to full precision"
        )
    return np.asarray(best)
