"""A concept's derivatives by fourth-order finite differences."""

import math
from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np

from ...envs.checks import Floats
from ..differences import derivative
from ._outputs import Inputs, Methods, log_policies
from ._parameters import Parameter, as_value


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
    ways = np.array([[1.0, -1.0]]) if at.game.zero_sum else np.eye(at.game.players)
    for cell, way in product(np.ndindex(at.rewards.shape[1:]), ways):
        change = np.zeros(at.rewards.shape)
        change[:, *cell] = way
        gradients["rewards"][:, *cell] += way * (given @ _along_rewards(concept, at, change)) / (way @ way)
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
