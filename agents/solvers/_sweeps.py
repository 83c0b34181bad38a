"""Backward induction over a Markov game's steps and states: to the QRE, and to a best response."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import TypeVar

import numpy as np

from ...envs.checks import Floats
from ..jit import kernel, readonly, threads
from . import _matrix as matrix
from . import _newton as newton
from . import _relaxation as relaxation
from ._lanes import Wide, lane, where, width
from ._stages import Span, Stage, back_up, bonuses, gather, in_blocks, is_wide, load, new_block, scatter
from .base import ConvergenceError

T = TypeVar("T")
#: Solving needs few factorisations, so it takes games with up to this many cells in lanes.
MANY_IN_LANES = 12_000
#: Iterative methods repay their compiling in games with this many cells, or in a batch of smaller ones.
LARGE_GAME, LARGE_BATCH, SMALLEST_IN_BATCH = 100, 64, 16


def backward_induction(
    stage: Stage, near: Floats | None, log_policies: Floats, values: Floats, limit: int
) -> float:
    """Fill in `log_policies` (H, S, m + n) and `values` (H + 1, S); return the largest residual.

    Each game starts from the log-policies `near`, or else from those of its next step.
    """
    steps, states, _ = log_policies.shape
    near, worst = readonly(log_policies[1:] if near is None else near), 0.0
    run = partial(
        _solve, is_wide(stage, MANY_IN_LANES), _is_large(stage), stage, near, log_policies, values, limit
    )
    for residual, step, state in _backward(run, steps, stage):
        if state >= 0:
            place = f" in matrix {state}" * (states > 1) + f" at step {step}" * (steps > 1)
            raise ConvergenceError(
                f"the QRE solver did not converge{place}: the logit residual is {residual:.3g} with "
                f"max_iterations={limit}. Raise max_iterations, or keep eta times the payoff range below 1e8"
            )
        worst = max(worst, residual)
    return worst


def best_response(stage: Stage, seat: int, opponent: Floats, values: Floats) -> Floats:
    """`seat`'s policy against `opponent` (H, S, actions), pure if its eta is 0. Fills in `values`."""
    policy = np.empty((*opponent.shape[:2], stage.n if seat else stage.m))
    run = partial(_respond, is_wide(stage), stage, seat, readonly(opponent), policy, values)
    list(_backward(run, len(opponent), stage))
    return policy


def _is_large(stage: Stage) -> bool | None:
    """Most states of a Markov game start from a neighbour's policies, so it does not count as a batch."""
    _, states, cells = stage.rewards.shape
    batch = states >= LARGE_BATCH and not len(stage.indptr)
    return cells >= (SMALLEST_IN_BATCH if batch else LARGE_GAME) or None


def _backward(run: Callable[[Span], T], steps: int, stage: Stage) -> Iterator[T]:
    """`run` over spans that cover the game, from the last step back. Threads share a step's states."""
    states, workers = stage.rewards.shape[1], threads(stage.rewards[0].size)
    if workers == 1:
        yield run((0, steps, 0, states))
        return
    for h in reversed(range(steps)):
        yield from in_blocks(lambda low, high, h=h: run((h, h + 1, low, high)), states, workers)  # type: ignore[misc]


@kernel
def _solve(
    wide: Wide,
    large: bool | None,
    stage: Stage,
    near: Floats,
    log_policies: Floats,
    values: Floats,
    limit: int,
    span: Span,
) -> tuple[float, int, int]:
    """Returns the largest residual and -1, -1; or the residual, step and state of a game that failed."""
    block, rough = new_block(wide, stage.m, stage.n), relaxation.workspace(wide, stage.m, stage.n)
    worst = 0.0
    for h in range(span[1] - 1, span[0] - 1, -1):
        warm = h < len(near)
        for first in range(span[2], span[3], width(wide)):
            count = min(width(wide), span[3] - first)
            game = load(wide, stage, values[h + 1], h, first, count, block)
            if warm:
                gather(wide, near[h], first, count, block.logs)
            residual, enough = newton.solve(game, block.work, block.logs, warm, limit, rough, large)
            matrix.get_policies(game, block.work, block.policy)
            own, other = bonuses(block.seats, stage.m, block.policy, block.logs)
            value = matrix.expected_payoff(game, block.work) + own + other
            scatter(block.logs, first, count, log_policies[h])
            for g in range(count):
                if not lane(residual, g) <= lane(enough, g):
                    return lane(residual, g), h, first + g
                worst, values[h, first + g] = max(worst, lane(residual, g)), lane(value, g)
    return worst, -1, -1


@kernel
def _respond(
    wide: Wide, stage: Stage, seat: int, opponent: Floats, policy: Floats, values: Floats, span: Span
) -> None:
    block, sign = new_block(wide, stage.m, stage.n), 1.0 - 2.0 * seat
    own, other, prior = (
        block.policy[: policy.shape[2]],
        block.logs[: opponent.shape[2]],
        block.prior[seat * stage.m :],
    )
    eta, (across, along) = stage.seats[0, seat], (1, stage.n) if seat else (stage.n, 1)
    for h in range(span[1] - 1, span[0] - 1, -1):
        for first in range(span[2], span[3], width(wide)):
            count = min(width(wide), span[3] - first)
            back_up(wide, stage, values[h + 1], h, first, count, block)
            gather(wide, opponent[h], first, count, other)
            best, total = -np.inf, 0.0
            for k in range(len(own)):
                gain = 0.0
                for j in range(len(other)):
                    gain += block.q[k * across + j * along] * other[j]
                own[k] = sign * gain + prior[k]
                best = max(best, own[k])
            for k in range(len(own)):
                if eta:
                    logit = eta * (own[k] - best)
                    own[k] = where(logit > -700.0, math.exp(max(logit, -700.0)), 0.0)
                else:
                    own[k] = where((own[k] == best) & (total == 0.0), 1.0, 0.0)
                total += own[k]
            if eta:
                best += block.seats[2 + seat] * math.log(total)
                for k in range(len(own)):
                    own[k] /= total
                for j in range(len(other)):
                    best += block.seats[3 - seat] * other[j] * math.log(max(other[j], 1e-300))
            scatter(own, first, count, policy[h])
            for g in range(count):
                values[h, first + g] = sign * lane(best, g)
