"""Calling a concept's methods, and checking what comes back."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Protocol

import numpy as np

from ...envs.checks import SUM_TOLERANCE, Bools, Floats, first
from ...envs.game import Game
from ..jit import readonly
from ..solvers.base import ConvergenceError
from ._parameters import Parameter, Value

#: Logits of this size round off by more than the tolerance on a sum of probabilities.
HUGE_LOGIT = 1e9


class Methods(Protocol):
    """What the modules below `Concept` use of one."""

    name: str
    parameters: Mapping[str, Parameter]

    @property
    def log_policies(self) -> Callable[..., Any]: ...
    @property
    def jvp(self) -> Callable[..., Any]: ...
    @property
    def vjp(self) -> Callable[..., Any]: ...


class Inputs(NamedTuple):
    """The arguments of `Concept.log_policies`."""

    game: Game
    rewards: Floats
    eta: Floats
    parameters: Mapping[str, Value]


class NotFiniteError(ConvergenceError):
    """A concept's numbers overflowed, underflowed or became NaN."""


def call(concept: Methods, method: str, at: Inputs, *more: Any) -> Any:
    """One of the concept's methods, which cannot write to its arguments or warn of an overflow."""
    try:
        with np.errstate(all="ignore"):
            return getattr(concept, method)(
                at.game, readonly(at.rewards), readonly(at.eta), *more, **at.parameters
            )
    except (ArithmeticError, np.linalg.LinAlgError) as error:
        raise NotFiniteError(f"{concept.name}.{method} raised {error!r}{_with(at)}") from error


def log_policies(concept: Methods, at: Inputs) -> list[Floats]:
    """The concept's checked log-probabilities: (steps, points, actions) for each player."""
    source, game = f"{concept.name}.log_policies", at.game
    tables = policy_shaped(source, game, call(concept, "log_policies", at))
    for player, (logs, legal) in enumerate(zip(tables, game.legal, strict=True)):
        # Nobody moves in a terminal state, so whatever came back for it makes way for uniform play.
        idle = ~game.live_points(player)
        logs[:, idle] = np.where(legal[idle], -np.log(legal[idle].sum(axis=1, keepdims=True)), -np.inf)
        if (bad := ~(logs < np.inf)).any():
            raise NotFiniteError(f"{source} gave {logs[bad][0]} {_place(game, player, bad)}{_with(at)}")
        with np.errstate(over="ignore"):
            chances = np.exp(logs)
        if (bad := (chances > 0) & ~legal).any():
            raise ValueError(
                f"{source} gave {logs[bad][0]:g} {_place(game, player, bad)}, where that action is illegal; "
                f"give -inf wherever game.legal[{player}] is False"
            )
        if (bad := (logs == -np.inf) & legal).any():
            raise NotFiniteError(
                f"{source} gave -inf {_place(game, player, bad)}{_with(at)}; a legal action needs a "
                "probability above 0, so work in logs, as scipy.special.log_softmax does, or add noise"
            )
        totals = chances.sum(axis=2, keepdims=True)
        if (bad := np.abs(totals - 1) > SUM_TOLERANCE).any():
            step, point, _ = first(bad)
            rounding = at.eta.max() * np.abs(at.rewards).max() > HUGE_LOGIT
            raise (NotFiniteError if rounding else ValueError)(
                f"{source} gave player_{player} probabilities that sum to {totals[bad][0]:.9g} at "
                f"{game.point_labels[player][point]!r}, step {step}{_with(at)}; return the logs of "
                "probabilities that sum to 1 over the last axis, as scipy.special.log_softmax does"
            )
        tables[player] = np.where(legal, logs - np.log(totals), -np.inf)
    return tables


def policy_shaped(source: str, game: Game, found: Any) -> list[Floats]:
    """What `source` gave, as a new array (steps, points, actions) for each player."""
    is_sequence = isinstance(found, tuple | list) or np.ndim(found) > 0
    if not is_sequence or len(found) != game.players:
        arrived = f"{len(found)} arrays" if is_sequence else f"a {type(found).__name__}"
        raise ValueError(
            f"{source} gave {arrived}; it must give one array for each of {game.players} players"
        )
    tables = []
    for player, legal in enumerate(game.legal):
        shape, table = (game.steps, *legal.shape), real(source, found[player])
        fits = all(length in (1, full) for length, full in zip(table.shape[::-1], shape[::-1], strict=False))
        if not (fits and table.ndim <= 3 and table.shape[-1:] == shape[-1:]):
            raise ValueError(
                f"{source} gave player_{player} an array of shape {table.shape}; it must be "
                f"(steps, points, actions) = {shape}, or broadcast to that over steps and points"
            )
        tables.append(np.broadcast_to(table, shape).copy())
    return tables


def real(source: str, found: Any) -> Floats:
    """What `source` gave, as an array of floats."""
    try:
        array = np.asarray(found)
        numbers = array.astype(float, casting="same_kind")
    except (TypeError, ValueError) as error:
        raise ValueError(f"{source} must give arrays of real numbers: {error}") from None
    if array.dtype in (np.float16, np.float32):
        raise ValueError(
            f"{source} gave {array.dtype}, too imprecise for finite differences; compute in float64"
        )
    return numbers


def _place(game: Game, player: int, bad: Bools) -> str:
    step, point, action = first(bad)
    name, label = game.action_labels[player][action], game.point_labels[player][point]
    return f"for player_{player}'s action {name!r} at {label!r}, step {step}"


def _with(at: Inputs) -> str:
    return "".join(f", with {name}={value}" for name, value in at.parameters.items())
