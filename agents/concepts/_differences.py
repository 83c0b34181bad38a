"""A concept's derivatives by fourth-order finite differences."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from ...envs.checks import Floats
from ..solvers.base import ConvergenceError
from ._outputs import Inputs, Methods, log_policies
from ._parameters import Parameter, as_value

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
        offsets, *weights = _CENTRAL if central else _ONE_SIDED
        signed = step if central or x + 4 * step < high else -step
        values = np.array([function(x + offset * signed) for offset in offsets])
        fourth, second = np.array(weights) @ (values - values[0]) / signed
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
            f"{what} has no derivative here: it jumps, or is noisy. Make it smooth, and solve any "
            "equations inside it to full precision"
        )
    return best


def joined(concept: Methods, at: Inputs) -> Floats:
    """The players' log-probabilities one after the other, with 0 at illegal actions."""
    logs = np.concatenate([table.ravel() for table in log_policies(concept, at)])
    return np.where(logs > -np.inf, logs, 0.0)


def by_player(flat: Floats, at: Inputs) -> tuple[Floats, ...]:
    """The reverse of joining."""
    shapes = [(at.game.steps, *legal.shape) for legal in at.game.legal]
    parts = np.split(flat, np.cumsum([math.prod(shape) for shape in shapes])[:-1])
    return tuple(part.reshape(shape) for part, shape in zip(parts, shapes, strict=True))


def jvp(concept: Methods, at: Inputs, changes: Mapping[str, Any]) -> tuple[Floats, ...]:
    """As `Concept.jvp`."""
    total = np.zeros(at.game.steps * sum(legal.size for legal in at.game.legal))
    for name, change in changes.items():
        if name != "rewards":
            for entry in np.flatnonzero(change):
                total += np.ravel(change)[entry] * _in_entry(concept, at, name, int(entry))
        elif np.any(change):
            total += _along_rewards(concept, at, np.asarray(change))
    return by_player(total, at)


def vjp(concept: Methods, at: Inputs, cotangents: Sequence[Floats]) -> dict[str, Any]:
    """As `Concept.vjp`."""
    pairs = zip(at.game.legal, cotangents, strict=True)
    given = np.concatenate([np.where(legal, table, 0.0).ravel() for legal, table in pairs])
    gradients: dict[str, Any] = {"rewards": np.zeros(at.rewards.shape)}
    for cell in np.ndindex(at.rewards.shape[1:]):
        change = np.zeros(at.rewards.shape)
        change[:, *cell] = 1.0, -1.0
        gradients["rewards"][:, *cell] = change[:, *cell] * (given @ _along_rewards(concept, at, change)) / 2
    for name, value in {"eta": at.eta, **at.parameters}.items():
        entries = [given @ _in_entry(concept, at, name, entry) for entry in range(np.size(value))]
        gradients[name] = np.reshape(entries, np.shape(value))[()]
    return gradients


def _along_rewards(concept: Methods, at: Inputs, change: Floats) -> Floats:
    def moved(x: float) -> Floats:
        return joined(concept, at._replace(rewards=at.rewards + x * change))

    scale = 1 / (at.eta.max() * np.abs(change).max())
    return derivative(f"{concept.name}.log_policies, in the rewards,", moved, 0.0, scale)


def _in_entry(concept: Methods, at: Inputs, name: str, entry: int) -> Floats:
    """The derivative in one entry of "eta", or of a parameter."""
    parameter = Parameter(at.eta, low=0.0) if name == "eta" else concept.parameters[name]
    entries = np.ravel(at.eta if name == "eta" else at.parameters[name])

    def moved(x: float) -> Floats:
        value = np.where(np.arange(len(entries)) == entry, x, entries)
        if name == "eta":
            return joined(concept, at._replace(eta=value))
        return joined(concept, at._replace(parameters={**at.parameters, name: as_value(value, parameter)}))

    x, what = float(entries[entry]), f"{concept.name}.log_policies, in {name},"
    return derivative(
        what, moved, x, x if name == "eta" else max(abs(x), 1.0), (parameter.low, parameter.high)
    )
