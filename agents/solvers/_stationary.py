"""The QRE of a stationary game, by Newton's method on V = T(V) with continuation in the discount."""

import numpy as np

from ...envs.checks import Floats
from ._stages import Stage
from ._sweeps import backward_induction
from .base import ConvergenceError, probabilities
from .chain import Chain

STAGE_STEPS = 25


def solve_stationary(stage: Stage, near: Floats | None, logs: Floats, values: Floats, limit: int) -> float:
    """As `backward_induction`, for the V in `values[1]`, which is the start. T(V) goes to `values[0]`.

    Where Newton stalls, it comes back from a shorter game. At share t of the way, the game lasts about
    (1 - discount)^-t steps.
    """
    pending, solved, budget, gap = [1.0], 0.0, limit, np.inf
    anchor, leak = np.zeros_like(values[1]), float(np.clip(1 - stage.discount, 1e-6, 0.5))
    while budget > 0:
        shorter = stage._replace(discount=stage.discount * ((1 - leak ** pending[-1]) / (1 - leak)))
        residual, gap, steps = _newton(shorter, near, logs, values, min(budget, STAGE_STEPS), limit)
        near, budget = logs, budget - max(steps, 1)
        if gap == 0:
            solved, anchor = pending.pop(), values[1].copy()
            if not pending:
                return residual
        else:
            pending.append((solved + pending[-1]) / 2)
        values[1] = anchor
    raise ConvergenceError(
        f"the stationary QRE did not converge: the Bellman residual is {gap:.3g} with "
        f"max_iterations={limit}. Raise max_iterations, or lower eta or the discount"
    )


def _newton(
    stage: Stage, near: Floats | None, logs: Floats, values: Floats, budget: int, limit: int
) -> tuple[float, float, int]:
    """Policy iteration with a line search. Returns the Bellman residual as 0 once it has converged."""
    residual = backward_induction(stage, near, logs, values, limit)
    error, moves = values[0] - values[1], (stage.indptr, stage.indices, stage.data)
    recent, eta = [float(np.linalg.norm(error))], stage.seats[0, :2].max()
    # Against a frozen seat every full step improves the value, whatever the residual does.
    sure = stage.seats[0, :2].min() == 0
    for steps in range(budget + 1):
        gap, goal = np.abs(error).max(), 1e-11 / eta + 2e-14 * np.abs(values).max()
        if gap <= goal:
            return residual, 0.0, steps
        if steps == budget:
            break
        policies = probabilities(logs[0])
        chain = Chain(moves, (policies[:, : stage.m], policies[:, stage.m :]), stage.discount, rough=True)
        # Convergence is quadratic, so a step need be no more exact than the gap that it will leave.
        base, step = values[1].copy(), chain.solve(error, max(0.005 * min(1, eta * gap), 0.1 * goal / gap))
        del chain
        for length in 0.5 ** np.arange(6):
            values[1] = base + length * step
            residual = backward_induction(stage, logs, logs, values, limit)
            error = values[0] - values[1]
            if sure or np.linalg.norm(error) < max(recent[-4:]) * (1 - 1e-3 * length):
                break
        else:
            break
        recent.append(float(np.linalg.norm(error)))
    return residual, float(gap), steps
