"""The QRE as a differentiable torch function (Ling, Fang and Kolter 2018)."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import numpy as np

from ..envs.checks import Floats, needs_extra, numbers, whole
from ..envs.game import Game
from .equilibrium import solver_for
from .solvers._batches import Games, Matrices
from .solvers.base import MAX_ITERATIONS

try:
    import torch
except ImportError as error:
    raise needs_extra("quantal.agents.layers", "learn", error) from error

__all__ = ["qre"]

_Function = TypeVar("_Function", bound=Callable[..., Any])
#: `torch.compile` cannot trace the solver, so it splits its graph at a function marked with this.
_not_compiled: Callable[[_Function], _Function] = torch.compiler.disable


@_not_compiled
def qre(
    payoffs: torch.Tensor,
    eta: float | torch.Tensor | tuple[float | torch.Tensor, float | torch.Tensor] = 1.0,
    *,
    game: Game | None = None,
    per_step: bool = False,
    log: bool = False,
    max_iterations: int = MAX_ITERATIONS,
) -> tuple[torch.Tensor, torch.Tensor]:
    """The QRE policies (mu, nu) of a batch of games, differentiable once in `payoffs` and `eta`.

    The solver runs on the CPU in float64, and the results have the dtype and device of `payoffs`. The
    backward pass solves one linear system at the equilibrium; it does not unroll the solver.

    Args:
        payoffs: Player 0's whole reward. Matrices are (..., m, n), and give (..., m) and (..., n). With
            `game` it is (..., S, m, n) or (..., leaves), and gives (..., steps, points, actions).
        eta: The precision: a number, or a tensor that broadcasts to the batch axes. A tuple of two gives
            each seat its own.
        game: A Markov game or a tree, for everything but its rewards.
        per_step: Whether a Markov game's `payoffs` is (..., H, S, m, n).
        log: Whether to give log-probabilities, which are finite except at illegal actions.

    Example:
        >>> payoffs = torch.tensor([[2.0, 0.0], [0.0, 1.0]], requires_grad=True)
        >>> log_mu, log_nu = qre(payoffs, eta=2.0, log=True)
        >>> (-log_mu[0] - log_nu[1]).backward()
    """
    limit = whole("max_iterations", max_iterations)
    # Given a tensor, as_tensor would move it to the default device.
    payoffs = payoffs if isinstance(payoffs, torch.Tensor) else torch.as_tensor(payoffs)
    if payoffs.is_complex():
        raise ValueError("payoffs holds complex numbers; it must be real")
    if not payoffs.is_floating_point():
        payoffs = payoffs.to(torch.get_default_dtype())
    if per_step and (game is None or game.horizon is None):
        raise ValueError("per_step=True needs game= to be a Markov game with a horizon")
    found = tuple(payoffs.shape)
    solve: Callable[..., Matrices | Games]
    if game is None:
        if len(found) < 2 or 0 in found[-2:]:
            raise ValueError(f"payoffs has shape {found}; it must be (..., m, n), with m and n at least 1")
        batch, cells, solve = found[:-2], found[-2:], Matrices
        shapes: list[tuple[int, ...]] = [cells[:1], cells[1:]]
    else:
        solver = solver_for(game)
        needed = (game.steps,) * per_step + game.features.shape[:-1]
        if found[-len(needed) :] != needed:
            raise ValueError(f"payoffs has shape {found}; for this game its last axes must be {needed}")
        batch, solve = found[: -len(needed)], partial(Games, solver)
        cells, shapes = (
            needed if per_step else (1, *needed),
            [(game.steps, *mask.shape) for mask in game.legal],
        )

    flat = payoffs.reshape(math.prod(batch), *cells)
    logs = _Solve.apply(flat, _etas(eta, batch), partial(solve, limit=limit))  # type: ignore[no-untyped-call]
    both = logs if log else logs.exp()
    if game is None:
        seats = both.split(cells, dim=1)
    else:
        seats = [both[:, torch.from_numpy(own.ravel())] for own in solver.split(np.arange(solver.size))]  # type: ignore[arg-type]
    return seats[0].reshape(batch + shapes[0]), seats[1].reshape(batch + shapes[1])


def _etas(eta: Any, batch: tuple[int, ...]) -> torch.Tensor:
    """(1, 2) if all games share their etas, or else (games, 2); in float64 on the CPU."""
    pair = eta if isinstance(eta, tuple | list) else (eta, eta)
    try:
        own, other = (
            torch.as_tensor(x.cpu() if torch.is_tensor(x) else x, dtype=torch.float64, device="cpu")
            for x in pair
        )
        shape = () if own.numel() == other.numel() == 1 else batch
        own, other = (x.reshape(()) if x.numel() == 1 else x for x in (own, other))
        etas = torch.stack([own.expand(shape), other.expand(shape)], dim=-1).reshape(-1, 2)
    except (RuntimeError, TypeError, ValueError):
        given = f"has shape {tuple(eta.shape)}" if hasattr(eta, "shape") else f"is {eta!r}"
        raise ValueError(
            f"eta {given}; it must be a number, a tensor that broadcasts to the batch {batch}, "
            "or a tuple of two of those, one for each seat"
        ) from None
    values = etas.detach().numpy()
    if (bad := values[~((values > 0) & (values < np.inf))]).size:
        raise ValueError(
            f"eta has the value {bad[0]:g}; it must be positive and finite. To learn eta, optimise its "
            "logarithm"
        )
    return etas


def _array(tensor: torch.Tensor) -> Floats:
    return np.asarray(tensor.detach().cpu().to(torch.float64, copy=True).numpy())


class _Solve(torch.autograd.Function):
    """From rewards and etas to flat log-probabilities."""

    @staticmethod
    def forward(
        ctx: Any, rewards: torch.Tensor, etas: torch.Tensor, solver: Callable[..., Matrices | Games]
    ) -> torch.Tensor:
        ctx.etas = _array(etas)
        ctx.solved = solver(numbers("payoffs", _array(rewards)), ctx.etas)
        return torch.from_numpy(ctx.solved.log_policies).to(rewards, copy=True)

    @staticmethod
    @_not_compiled
    def backward(ctx: Any, cotangent: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor, None]:
        if torch.is_grad_enabled():
            raise RuntimeError("qre has first derivatives only, so it cannot be used with create_graph=True")
        d_rewards, d_etas = ctx.solved.vjp(_array(cotangent))
        if len(ctx.etas) == 1:
            d_etas = d_etas.sum(axis=0)
        return torch.from_numpy(d_rewards).to(cotangent), torch.from_numpy(d_etas / ctx.etas), None
