"""The QRE of a tree, by damped Newton on the logits of its splits, with continuation in eta."""

import math

import numpy as np

from ...envs.checks import Floats
from ..jit import helper, kernel
from ._newton import Path, next_stage
from ._products import dot
from ._splits import Splits
from ._tree_system import Work, clear, collect, factorise, play, set_split, substitute, to_slots, workspace

FIRST_SCALE = 12.0  # eta * stake at which Newton starts from the QRE at eta 0
GROWTH = 4.0  # the largest factor between two etas on the path
LOOSE, CLOSE = 0.5, 1e-4  # on the path: the mean square of the residual at first, |F|^2 after a stall
STAGE_STEPS = 12
STIFF = 10.0  # eta * stake from which common branches move in probability, not in logit
COMMON = 0.3  # eta * stake * reach from which a branch is common
UNSEEN = 1e-3  # the share of the wanted |F| by which a best response may move the other seat's logits

_RESIDUAL, _STEP, _BASE, _ANCHOR = range(4)


@helper
def _stake(tree: Splits, work: Work) -> float:
    """The size of the payoffs that meet at one branch, which sets the scale of eta."""
    totals, largest, span = work.values, 0.0, 0.0
    clear(totals)
    for leaf in range(len(work.paid)):
        if tree.chance[leaf] > 0.0:
            span = max(span, abs(work.paid[leaf]) / tree.chance[leaf])
        totals[tree.ends[leaf, 0]] += abs(work.paid[leaf])
        totals[tree.ends[leaf, 1]] += abs(work.paid[leaf])
    for branch in range(len(totals) - 2):
        largest = max(largest, totals[branch])
    return min(largest, span)


@helper
def _evaluate(tree: Splits, work: Work, eta_0: float, eta_1: float, unseen: float, logits: Floats) -> float:
    """Fill in the policies, the values and the residual; return |F|^2.

    On the way, a split takes its best response if that moves its seat's plan by less than `unseen`.
    Otherwise the kinks in the values of subtrees that nobody visits would cut every step short.
    """
    play(tree, work, logits)
    collect(tree, work, work.paid, eta_0, eta_1)
    policy, logs, values, residual = work.policy, work.logs, work.values, work.vectors[_RESIDUAL]
    error, far = 0.0, -math.log(unseen)
    for j in range(len(logits) - 1, -1, -1):
        left, right = 2 * j, 2 * j + 1
        best, reach = values[left] - values[right], work.plan[tree.above[j]]
        if reach < unseen or (best * logits[j] > 0.0 and min(abs(best), abs(logits[j])) > far):
            logits[j] = best
            set_split(work, j, best)
        residual[j] = logits[j] - best
        error += residual[j] ** 2
        later = policy[left] * (values[left] - logs[left]) + policy[right] * (values[right] - logs[right])
        values[tree.above[j]] += later
    return error


@helper
def _advance(tree: Splits, work: Work, strength: float, length: float, logits: Floats) -> None:
    """Move `length` of the Newton step away from the base.

    The residual is linear in a rare branch's logit, but nearly linear in a common branch's reach once
    eta is large. Moving each along its own straight line keeps steps long.
    """
    base, step, growth = work.vectors[_BASE], work.vectors[_STEP], work.values
    if strength < STIFF:
        for j in range(len(logits)):
            logits[j] = base[j] + length * step[j]
        return
    play(tree, work, base)
    growth[-1] = growth[-2] = 1.0
    for j in range(len(logits)):
        logits[j], before = base[j], growth[tree.above[j]]
        for branch, sign in ((2 * j, 1.0), (2 * j + 1, -1.0)):
            change = sign * length * step[j] * work.policy[branch ^ 1]
            growth[branch] = 1.0
            if strength * work.plan[branch] >= COMMON:
                change /= before
                growth[branch] = min(max(before * max(1.0 + change, 0.1), 1e-6), 1e6)
                change = math.log1p(change) if change > -0.9 else change - 1.4
            logits[j] += sign * change


@helper
def _merit(tree: Splits, residual: Floats, eta_0: float, eta_1: float) -> float:
    """|F|^2 with each seat's part over its eta, so that the sharper seat does not decide a step alone."""
    own, other = residual[: tree.first_1], residual[tree.first_1 :]
    return dot(own, own) / eta_0 + dot(other, other) / eta_1


@helper
def _descend(
    tree: Splits,
    work: Work,
    eta_0: float,
    eta_1: float,
    stake: float,
    logits: Floats,
    goal: float,
    limit: int,
) -> tuple[float, int]:
    """Take Newton steps until |F|^2 <= `goal`, `limit` steps or a stall; return |F|^2 and the steps."""
    residual, step, base = work.vectors[_RESIDUAL], work.vectors[_STEP], work.vectors[_BASE]
    strength = stake * math.sqrt(eta_0) * math.sqrt(eta_1)
    unseen = UNSEEN * min(math.sqrt(goal), 1.0) / (1.0 + stake * max(eta_0, eta_1))
    error, taken = _evaluate(tree, work, eta_0, eta_1, unseen, logits), 0
    while not error <= goal and taken < limit:
        taken += 1
        for j in range(len(logits)):
            base[j], step[j] = logits[j], -residual[j]
        factorise(tree, work, eta_0, eta_1)
        substitute(tree, work, eta_0, eta_1, step, False)
        length, merit = 1.0, _merit(tree, residual, eta_0, eta_1)
        while True:
            _advance(tree, work, strength, length, logits)
            trial = _evaluate(tree, work, eta_0, eta_1, unseen, logits)
            if min(trial / error, _merit(tree, residual, eta_0, eta_1) / merit) < 1.0 - 1e-4 * length:
                break
            if length < 0.002:
                return trial, taken
            length *= 0.5
        error = trial
    return error, taken


@helper
def _follow(
    tree: Splits, work: Work, eta_0: float, eta_1: float, start: Floats, logits: Floats, limit: int
) -> tuple[float, bool]:
    """Reach the QRE from `start`, or else along its path from a small eta; return |F|^2 and the success.

    The first try keeps only loosely to the path. If that stalls, the second keeps close, and
    shortens its stride at each stall.
    """
    count, anchor, stake = len(logits), work.vectors[_ANCHOR], _stake(tree, work)
    scale = stake * max(eta_0, eta_1)
    enough = min(1e-10 * max(1.0, scale), 1e-3) ** 2  # where rounding stalls Newton short of the goal
    goal = min((1e-11 + 4e-15 * scale * math.sqrt(count)) ** 2, enough)
    first = min(1.0, FIRST_SCALE / (stake * math.sqrt(eta_0) * math.sqrt(eta_1) + 1e-300))
    warm = len(start) > 0
    t, reached, growth, slack = 1.0 if warm else first, 0.0, GROWTH, LOOSE * count
    while limit > 0:
        for j in range(count):
            logits[j] = start[j] if warm else anchor[j] if reached else 0.0
        if not (warm or reached):
            # The path starts uniform over pure plans, which in a deep tree is far from uniform at each split.
            _evaluate(tree, work, 0.0, 0.0, np.inf, logits)
        last = t == 1.0
        wanted, steps = goal if last else slack, min(STAGE_STEPS * (1 + (last and not warm)), limit)
        error, taken = _descend(tree, work, t * eta_0, t * eta_1, stake, logits, wanted, steps)
        limit -= max(taken, 1)
        if last and error <= (goal if warm else enough):
            return error, True
        if warm:
            warm, t = False, first
            continue
        on_path = not last and error <= slack
        if on_path:
            for j in range(count):
                anchor[j] = logits[j]
        path = Path(t, reached, growth, slack, first)
        t, reached, growth, slack, first = next_stage(path, on_path, taken, GROWTH, CLOSE)
    return _evaluate(tree, work, eta_0, eta_1, 1e-300, logits), False


@kernel
def solve(
    tree: Splits, rewards: Floats, eta_0: float, eta_1: float, start: Floats, limit: int, out: Floats
) -> tuple[float, float, bool]:
    """Write the flat log-probabilities, and after them the splits' logits, to `out`.

    `start` holds logits to begin from, or is empty. Returns the regularised value, the norm of the
    residual, and whether it converged within `limit` steps.
    """
    work, size = workspace(tree, rewards), len(tree.slots)
    error, converged = _follow(tree, work, eta_0, eta_1, start, out[size:], limit)
    plan, value = work.plan, 0.0
    for leaf in range(len(rewards)):
        value += tree.chance[leaf] * rewards[leaf] * plan[tree.ends[leaf, 0]] * plan[tree.ends[leaf, 1]]
    for branch in range(len(plan) - 2):
        value -= plan[branch] * work.logs[branch] / (eta_0 if branch < 2 * tree.first_1 else -eta_1)
    to_slots(tree, work.logs, -np.inf, out[:size])
    return value, math.sqrt(error), converged
