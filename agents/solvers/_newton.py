"""The QRE of one matrix game, by damped Newton on logits with continuation in eta.

Every float here may be `_lanes` of several games. A game that has finished waits, unchanged, for the rest.
"""

import math
from typing import NamedTuple

import numpy as np

from ...envs.checks import Floats
from ..jit import helper
from ._lanes import anywhere, item_size, like, where
from ._matrix import (
    ANCHOR,
    LOGITS,
    NEVER,
    POLICY,
    PRIOR,
    STEP,
    T1,
    T2,
    Reduced,
    Work,
    evaluate,
    newton_step,
    set_logits,
)
from ._relaxation import Rough, relax

FIRST_SCALE = 12.0  # eta * range at which Newton starts from uniform play
GROWTH = 5.0  # the largest factor between two etas on the path
LOOSE, CLOSE = 0.25, 1e-8  # on the path: the mean square of the residual at first, |F|^2 after a stall
RELAXED = 10.0  # the mean square of the residual up to which `relax` has given a start
STAGE_STEPS = 10
STIFF = 100.0  # eta * range from which common actions move in probability, not in logit
ITERATIVE_FROM = 10  # actions from which conjugate gradients can beat a factorisation
ACTIONS_PER_ITERATION = 6.0  # a factorisation costs as much as one of their iterations for so many actions
HARDEST = 400.0  # eta * range past which they need no more iterations, since play is nearly pure


class Path(NamedTuple):
    """Progress along the path in eta, as shares of the game's own eta."""

    t: float  # the next to try
    reached: float  # the last that was on the path, or 0
    growth: float
    slack: float  # the |F|^2 that counts as on the path
    start: float


@helper
def _bend(step: float, stiffness: float) -> float:
    """The change of a logit for a Newton step in it.

    The residual is linear in a rare action's logit, but nearly linear in a common action's
    probability once eta is large. Moving each along its own straight line keeps steps long.
    """
    bent = (stiffness >= 1.0) & (abs(step) >= 1e-9)
    if not anywhere(bent):
        return step
    return where(bent, where(step > -0.9, math.log(1.0 + max(step, -0.9)), step - 1.4), step)


@helper
def _descend(
    game: Reduced, t: float, work: Work, goal: float, limit: float, iterate: bool | None
) -> tuple[float, float]:
    """Take Newton steps until |F|^2 <= `goal`, `limit` steps or a stall; return |F|^2 and the steps."""
    size, vectors = game.rows + game.columns, work.vectors
    logits, policies, step, base, stiffness = (
        vectors[LOGITS],
        vectors[POLICY],
        vectors[STEP],
        vectors[T1],
        vectors[T2],
    )
    strength = t * math.sqrt(game.a * game.b)
    strength = where(strength > STIFF, strength, 0.0)
    error, taken, length = like(t, np.inf), like(t, 0.0), like(t, 0.0)
    going, factored = t > 0.0, False
    while True:  # One call of `evaluate` serves the start and the line search, since each is compiled anew.
        trial, wanted = evaluate(game, t, work), (1.0 - 1e-4 * length) * error
        shorten = going & (trial >= wanted) & (length >= 0.002)
        if anywhere(shorten):
            length = where(shorten, 0.5 * length, length)
        else:
            going = going & (trial < wanted) & (trial > goal) & (taken < limit)
            if not anywhere(going):
                return trial, taken
            # The last factorisation does for a step that should end well within the goal.
            reuse = factored and not anywhere(
                going & ((trial * trial > 0.1 * goal * error) | (strength > 0.0))
            )
            error, taken, length = trial, taken + where(going, 1.0, 0.0), like(t, 1.0)
            allowed = where(going, max(0.1 * goal, 1e-3 * error * min(1.0, error)), np.inf)
            factored = newton_step(game, t, work, allowed, reuse, iterate)
            for k in range(size):
                base[k], stiffness[k], step[k] = logits[k], strength * policies[k], where(going, step[k], 0.0)
        for k in range(size):
            logits[k] = base[k] + _bend(length * step[k], stiffness[k])


@helper
def next_stage(path: Path, on_path: bool, taken: float, longest: float, close: float) -> Path:
    """Where to try next, after a try that took `taken` steps.

    The first attempt keeps only loosely to the path. If that stalls, the second keeps within `close`,
    and shortens its stride at each stall. No stride multiplies eta by more than `longest`.
    """
    t, reached, growth, slack, start = path
    longer = where(taken <= 4.0, min(longest, growth * growth), growth)
    again, shorter = (slack > close) | (reached == 0.0), math.sqrt(t / reached)
    return Path(
        where(on_path, min(1.0, t * longer), where(again, start / 4.0, reached * shorter)),
        where(on_path, t, where(again, 0.0, reached)),
        where(on_path, longer, where(again, growth, shorter)),
        where(on_path, slack, close),
        where(on_path, start, where(again, start / 4.0, start)),
    )


@helper
def _factoring_pays(game: Reduced, work: Work) -> bool:
    """Whether it beats conjugate gradients in a game with no structure for them to find.

    With n columns they take about eta * range / sqrt(n) iterations.
    Outside lanes it never does, since its short loops do not vectorise.
    """
    if item_size(work.gram) == 8:
        return False
    iterations = min(math.sqrt(game.a * game.b), HARDEST) / math.sqrt(game.columns)
    return anywhere(iterations > game.columns / ACTIONS_PER_ITERATION)


@helper
def solve(
    game: Reduced, work: Work, log_policies: Floats, warm: bool, limit: int, rough: Rough, large: bool | None
) -> tuple[float, float]:
    """Write the QRE to `log_policies` (m + n), which is also the start if `warm`.

    Where that start fails, or there is none, follow the QRE from a small eta up to the game's own.
    If `large` is True, `relax` gives the first point, which is often at the game's own eta. If it is None,
    no iterative method is compiled.
    Returns the norm of the residual after at most `limit` steps, and the largest that counts as solved.
    """
    size, slots, vectors = game.rows + game.columns, work.slots, work.vectors
    logits, anchor, prior = vectors[LOGITS], vectors[ANCHOR], vectors[PRIOR]
    scale = max(game.a, game.b)
    enough = min(1e-10 * max(1.0, scale), 1e-3)  # where rounding stalls Newton short of the goal
    goal = min(1e-11 + 2e-15 * scale * size, enough)
    start = min(1.0, FIRST_SCALE / math.sqrt(game.a * game.b + 1e-300))
    t, reached, growth, slack = (
        where(warm, 1.0, start),
        like(start, 0.0),
        like(start, GROWTH),
        like(start, LOOSE * size),
    )
    left, residual = like(start, limit), like(start, np.inf)
    if warm:
        set_logits(game, work, log_policies)
    iterate = large
    if large is not None:
        iterate = game.columns >= ITERATIVE_FROM
        if not warm:
            share, error = relax(game, work, rough)
            near = error <= RELAXED * size
            t, reached = where(near, min(1.0, share * GROWTH), t), where(near, share, reached)
            iterate &= anywhere(reached == 0.0) or not _factoring_pays(game, work)
    going = True
    while going:
        for k in range(0 if warm else size):
            logits[k] = where(left > 0.0, where(reached > 0.0, anchor[k], prior[k]), logits[k])
        steps = min(where(t < 1.0, STAGE_STEPS, STAGE_STEPS * (2 - warm)), left)
        error, taken = _descend(game, t, work, where(t < 1.0, slack, goal * goal), steps, iterate)
        residual = where(t < 1.0, np.inf, math.sqrt(error))
        left = where(residual > (goal if warm else enough), left - max(taken, 1.0), 0.0)
        going = anywhere((left > 0.0) | (t < 1.0))  # A game that ran out on the way is judged at its own eta.
        if not warm:
            on_path = (t < 1.0) & (error <= slack)
            for k in range(size):
                anchor[k] = where(on_path, logits[k], anchor[k])
            path = Path(t, reached, growth, slack, start)
            t, reached, growth, slack, start = next_stage(path, on_path, taken, GROWTH, CLOSE)
        t, warm = where(left > 0.0, start if warm else t, 1.0), False

    for k in range(len(log_policies)):
        log_policies[k] = -np.inf
    for first, stop in ((0, game.rows), (game.rows, size)):
        top = 0.0
        for k in range(first, stop):
            top = max(top, vectors[POLICY, k])
        shift = math.log(top)  # the largest logit is 0
        for k in range(first, stop):
            log_policies[slots[k]] = where(prior[k] > NEVER, logits[k] + shift, -np.inf)
    return residual, enough
