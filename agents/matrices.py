"""Batches of two-player games that are given as payoff matrices."""

from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import cached_property
from reprlib import repr as brief
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..envs.checks import Floats, Ints, Pair, numbers, precisions, whole
from ..envs.progress import announced, task
from .solvers._logit._branch import principal
from .solvers._logit._choices import players_choices
from .solvers._logit._games import Games
from .solvers._logit._path import FAR, later_crossings
from .solvers._stages import matrix_stage
from .solvers._sweeps import backward_induction
from .solvers.base import MAX_ITERATIONS, check_stakes, surely_mild

#: With up to this many payoffs, even asking for a progress bar would show in the time of a solve.
_INSTANT = 10_000


@dataclass(frozen=True, eq=False)
class MatrixEquilibrium:
    """The QRE of a batch of matrix games.

    Attributes:
        policies: (mu, nu), of shapes (..., m) and (..., n).
        log_policies: Their logs, which stay finite where a probability underflows.
        value: mu' Q nu + H(mu) / eta_0 - H(nu) / eta_1, for each game.
        eta: Each seat's: a number, or an array (...) if the games have their own.
        residual: The largest norm of a logit residual.
    """

    policies: Pair[Floats]
    log_policies: Pair[Floats] = field(repr=False)
    value: Floats
    eta: Pair[Any]
    residual: float

    @property
    def payoff(self) -> Floats:
        """mu' Q nu for each game: player 0's expected payoff, without entropy."""
        mu, nu = (-np.sum(p * log, axis=-1) for p, log in zip(self.policies, self.log_policies, strict=True))
        return np.asarray(self.value - mu / self.eta[0] + nu / self.eta[1])[()]

    @property
    def payoffs(self) -> Floats:
        """(..., 2): each player's own expected payoff, without entropy."""
        return np.multiply.outer(self.payoff, [1.0, -1.0])


@dataclass(frozen=True, eq=False)
class BimatrixEquilibrium:
    """The QRE at which each game's principal branch first reaches eta. Attributes are as for matrix games."""

    policies: Pair[Floats]
    log_policies: Pair[Floats] = field(repr=False)
    eta: Pair[Any]
    residual: float
    _games: Games = field(repr=False)

    @cached_property
    def payoffs(self) -> Floats:
        """(..., 2): each player's own expected payoff, without entropy."""
        mu, nu = self.policies
        tables = self._games.payoffs.reshape(2, *mu.shape, nu.shape[-1])
        return np.asarray(np.einsum("i...ab,...a,...b->...i", tables, mu, nu))

    @cached_property
    def other_crossings(self) -> Ints:
        """(...): how often each branch comes back to eta, as `Equilibrium.other_crossings` counts it."""
        games = self._games
        far = Games(games.choices, games.payoffs, FAR * games.eta, games.prior)
        return later_crossings(far).reshape(self.policies[0].shape[:-1])[()]


def solve_matrix(
    payoffs: ArrayLike, eta: ArrayLike = 1.0, *, max_iterations: int = MAX_ITERATIONS
) -> MatrixEquilibrium:
    """The unique QRE of each game: mu = softmax(eta Q nu) and nu = softmax(-eta Q' mu).

    Args:
        payoffs: (..., m, n), paid to player 0, who picks the row.
        eta: The precision, or a tuple with one for each seat. An array (..., 1) or (..., 2) gives each game
            its own, and broadcasts with the batch, so a column solves one game at a list of etas.
        max_iterations: Newton steps allowed for each game, after which `ConvergenceError` is raised.

    A game's policies can differ by about 1e-12 with the batch that it is in, but not with the threads.

    Example:
        >>> solve_matrix([[2.0, 0.0], [0.0, 1.0]], eta=1e4).policies[0].round(3)
        array([0.333, 0.667])
    """
    table = _matrices("payoffs", payoffs)
    if isinstance(payoffs, tuple) and table.shape[:-2] == (2,):
        raise ValueError(
            "payoffs is a pair of matrices, which is ambiguous. If they are the two players' payoffs, call "
            "solve_bimatrix(A, B); for two zero-sum games, pass np.stack([A, B])"
        )
    batch, etas, shown = _etas(eta, table.shape[:-2])
    m, n = table.shape[-2:]
    if batch != table.shape[:-2]:
        table = np.broadcast_to(table, (*batch, m, n))
    if not surely_mild(table, max(shown) if isinstance(shown[0], float) else float(etas.max(initial=0.0))):
        check_stakes(table.reshape(-1, m * n), etas.max(axis=1))
    stage = matrix_stage(table.reshape(-1, m, n), np.concatenate([etas, 1 / etas], axis=1))
    count = stage.rewards.shape[1]
    logs, values = np.empty((1, count, m + n)), np.empty((2, count))
    with task("Solving") if table.size > _INSTANT else nullcontext():
        residual = backward_induction(stage, None, logs, values, whole("max_iterations", max_iterations))
    return MatrixEquilibrium(*_by_seat(logs, batch, m, n), values[0].reshape(batch)[()], shown, residual)


@announced("Solving")
def solve_bimatrix(
    A: ArrayLike, B: ArrayLike, eta: ArrayLike = 1.0, *, max_iterations: int = MAX_ITERATIONS
) -> BimatrixEquilibrium:
    """The QRE of each game on its principal branch: mu = softmax(eta A nu) and nu = softmax(eta B' mu).

    Args:
        A, B: (..., m, n), paid to player 0, who picks the row, and to player 1, who picks the column.
            Their batches broadcast.
        eta: As for `solve_matrix`.
        max_iterations: Steps allowed along each branch, after which `ConvergenceError` is raised.

    Example:
        >>> dilemma = np.array([[3.0, 0.0], [5.0, 1.0]])
        >>> solve_bimatrix(dilemma, dilemma.T, eta=[[0.1], [1.0], [5.0]]).policies[0][:, 0].round(3)
        array([0.463, 0.227, 0.006])
    """
    first, second, limit = _matrices("A", A), _matrices("B", B), whole("max_iterations", max_iterations)
    m, n = first.shape[-2:]
    if second.shape[-2:] != (m, n) or not _broadcast(first.shape, second.shape):
        raise ValueError(
            f"A has shape {first.shape} and B {second.shape}; both must be (..., m, n), with player 0's "
            "actions on the rows, and their batches must broadcast"
        )
    batch, etas, shown = _etas(eta, np.broadcast_shapes(first.shape, second.shape)[:-2])
    tables = np.empty((2, *batch, m, n))
    tables[0], tables[1] = first, second
    tables = tables.reshape(2, -1, m * n)
    choices = players_choices(m, n)
    games = Games(choices, tables, etas, choices.uniform)
    if _constant_sum(tables[:, :1]) and _constant_sum(tables):  # The first game alone settles most batches.
        unique = solve_matrix(tables[0].reshape(-1, m, n), etas, max_iterations=limit)
        logs, residual = np.hstack(unique.log_policies), unique.residual
    else:
        ends = principal(games, limit)
        logs, residual = ends.logs, float(ends.notes[:, 0].max())
    return BimatrixEquilibrium(*_by_seat(logs, batch, m, n), shown, residual, games)


def _constant_sum(tables: Floats) -> bool:
    """Differences are compared, since a sum would round away a player whose payoffs are far smaller."""
    first, second = tables / 2 - tables[:, :, :1] / 2
    return bool((first == -second).all())


def _matrices(name: str, payoffs: ArrayLike) -> Floats:
    table = numbers(name, payoffs)
    if table.ndim < 2 or 0 in table.shape[-2:]:
        raise ValueError(f"{name} has shape {table.shape}; it must be (..., m, n), with m and n at least 1")
    return table


def _etas(eta: Any, batch: tuple[int, ...]) -> tuple[tuple[int, ...], Floats, Pair[Any]]:
    """The batch that `eta` and the games make together; the etas (1 or games, 2); and each seat's to show."""
    dimensions = 0 if type(eta) is float else np.ndim(np.asarray(eta, dtype=object))
    if dimensions == 1 and len(eta) > 2:
        raise ValueError(
            f"eta is {brief(eta)}; it must be a positive, finite number, or a pair with one for each seat. "
            "For a list of etas, or one for each game, give a column, as in [[1], [2], [3]]"
        )
    if dimensions < 2:
        first, second = pair = precisions(eta)
        if dimensions and not isinstance(eta, tuple) and 2 in batch:
            raise ValueError(
                f"eta is {brief(eta)} and there are two games, which is ambiguous. For an eta for each "
                f"seat, pass a tuple; for one for each game, a column, as in [[{first:g}], [{second:g}]]"
            )
        return batch, np.array([pair]), pair
    table = numbers("eta", eta)
    if table.shape[-1] not in (1, 2) or not _broadcast(table.shape[:-1], batch):
        raise ValueError(
            f"eta has shape {table.shape}; an array must be (..., 1), or (..., 2) with one for each seat, "
            f"and must broadcast with the games' batch of {batch}"
        )
    if table.min(initial=1.0) <= 0:
        raise ValueError(f"eta has {table.min():g}; every entry must be positive")
    batch = np.broadcast_shapes(table.shape[:-1], batch)
    table = np.broadcast_to(table, (*batch, 2)).copy()
    return batch, table.reshape(-1, 2), (table[..., 0], table[..., 1])


def _broadcast(first: tuple[int, ...], second: tuple[int, ...]) -> bool:
    return all(1 in pair or pair[0] == pair[1] for pair in zip(first[::-1], second[::-1], strict=False))


def _by_seat(logs: Floats, batch: tuple[int, ...], m: int, n: int) -> Pair[Pair[Floats]]:
    """Each seat's probabilities, and their logs."""
    logs = logs.reshape(*batch, m + n)
    policies = np.exp(logs)
    return (policies[..., :m], policies[..., m:]), (logs[..., :m], logs[..., m:])
