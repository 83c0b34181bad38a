"""Passes over a tree's splits, and the linear system of its QRE.

With w a split's logit and Z a branch's regularised value to its own seat, times that seat's eta,

    F = w - (Z[left] - Z[right]),     dF = (I - E G D) dw  at a solution.

G is symmetric: the payoff's mixed difference between a split of each seat. E holds eta_0 and -eta_1,
and the diagonal D is the seat's own reach times p (1 - p). The matrix is similar to the identity plus
a skew one, so it needs no pivoting, and it stays regular when probabilities underflow.
"""

import math
from typing import NamedTuple

import numpy as np

from ...envs.checks import Floats
from ..jit import helper, kernel
from ._splits import Splits

TINY = 1e-80  # a smaller reach counts as 0, since denormals are slow


class Work(NamedTuple):
    """One call's scratch space."""

    paid: Floats  # for each leaf, its chance times its centred reward
    policy: Floats  # for each branch, its probability at its split
    logs: Floats
    plan: Floats  # for each branch, its seat's own reach
    values: Floats
    cells: Floats
    factor: Floats
    weights: Floats  # D, in the order of elimination
    pivots: Floats  # their inverses
    spare: Floats
    vectors: Floats


@kernel
def workspace(tree: Splits, rewards: Floats) -> Work:
    count = len(tree.above)
    low, high = np.inf, -np.inf
    for leaf in range(len(rewards)):
        if tree.chance[leaf] > 0.0:
            low, high = min(low, rewards[leaf]), max(high, rewards[leaf])
    # Rewards that straddle 0 stay as they are: a rare, huge one must not cost the others their digits.
    centre = max(low, min(high, 0.0))
    paid, branches, splits = np.empty(len(rewards)), np.empty((4, 2 * count + 2)), np.empty((7, count))
    for leaf in range(len(rewards)):
        paid[leaf] = tree.chance[leaf] * (rewards[leaf] - centre)
    cells, factor = np.empty(4 * len(tree.links) + 4), np.empty(len(tree.rows))
    policy, logs, plan, values = branches[0], branches[1], branches[2], branches[3]
    return Work(paid, policy, logs, plan, values, cells, factor, splits[0], splits[1], splits[2], splits[3:])


@helper
def clear(vector: Floats) -> None:
    for k in range(len(vector)):
        vector[k] = 0.0


@helper
def set_split(work: Work, j: int, logit: float) -> None:
    odds = math.exp(-abs(logit)) if abs(logit) < 200.0 else 0.0
    likely = 2 * j + (logit < 0.0)
    share, log = 1.0 / (1.0 + odds), -math.log1p(odds)
    work.policy[likely], work.policy[likely ^ 1] = share, odds * share
    work.logs[likely], work.logs[likely ^ 1] = log, log - abs(logit)


@helper
def play(tree: Splits, work: Work, logits: Floats) -> None:
    """Fill in the policies and plans."""
    plan = work.plan
    plan[-1] = plan[-2] = 1.0
    for j in range(len(logits)):
        set_split(work, j, logits[j])
        for branch in (2 * j, 2 * j + 1):
            reach = plan[tree.above[j]] * work.policy[branch]
            plan[branch] = reach if reach > TINY else 0.0


@helper
def collect(tree: Splits, work: Work, paid: Floats, eta_0: float, eta_1: float) -> None:
    """Give each branch the value of the leaves that it leads to without another split of its seat."""
    values, plan = work.values, work.plan
    clear(values)
    for leaf in range(len(paid)):
        own, other = tree.ends[leaf, 0], tree.ends[leaf, 1]
        values[own] += eta_0 * paid[leaf] * plan[other]
        values[other] -= eta_1 * paid[leaf] * plan[own]


@helper
def factorise(tree: Splits, work: Work, eta_0: float, eta_1: float) -> None:
    """Eliminate in 1/E - G D, at the policies that `play` left. What remains of G stays symmetric."""
    cells, factor, policy, links = work.cells, work.factor, work.policy, tree.links
    clear(cells)
    clear(factor)
    for leaf in range(len(work.paid)):
        cells[tree.ends[leaf, 2]] += work.paid[leaf]
    for e in range(len(links) - 1, -1, -1):
        left, right, up = policy[2 * links[e, 1]], policy[2 * links[e, 1] + 1], links[e, 3]
        cells[up] += left * cells[4 * e] + right * cells[4 * e + 1]
        cells[up + 2] += left * cells[4 * e + 2] + right * cells[4 * e + 3]
    for e in range(len(links) - 1, -1, -1):
        left, right, up = policy[2 * links[e, 0]], policy[2 * links[e, 0] + 1], links[e, 2]
        cells[up] += left * cells[4 * e] + right * cells[4 * e + 2]
        cells[up + 1] += left * cells[4 * e + 1] + right * cells[4 * e + 3]
        factor[links[e, 4]] = (cells[4 * e + 1] - cells[4 * e]) + (cells[4 * e + 2] - cells[4 * e + 3])

    starts, rows, spare, weights, pivots = tree.starts, tree.rows, work.spare, work.weights, work.pivots
    clear(spare)
    for k in range(len(tree.order)):
        column, diagonal = factor[starts[k] : starts[k + 1]], 0.0
        for e in range(tree.row_starts[k], tree.row_starts[k + 1]):
            earlier, place = tree.across[e, 0], tree.across[e, 1]
            weight = factor[place] * weights[earlier] * pivots[earlier]
            if weight == 0.0:
                continue
            diagonal -= weight * factor[place]
            tail = factor[place + 1 : starts[earlier + 1]]
            if len(tail) == len(column):
                for i in range(len(tail)):
                    column[i] -= weight * tail[i]
            else:
                where = rows[place + 1 : starts[earlier + 1]]
                for i in range(len(tail)):
                    spare[where[i]] -= weight * tail[i]
        for e in range(starts[k], starts[k + 1]):
            factor[e] += spare[rows[e]]
            spare[rows[e]] = 0.0
        j = tree.order[k]
        weight = work.plan[2 * j] * policy[2 * j + 1]
        weights[k] = weight if weight > 1e-40 else 0.0
        eta = eta_0 if j < tree.first_1 else -eta_1
        pivots[k] = eta / (1.0 + max(eta * diagonal, 0.0) * weights[k])


@helper
def substitute(
    tree: Splits, work: Work, eta_0: float, eta_1: float, vector: Floats, transposed: bool
) -> None:
    """Multiply `vector`, in place, by the inverse of I - E G D, or of its transpose."""
    starts, rows, order, factor = tree.starts, tree.rows, tree.order, work.factor
    weights, pivots, x = work.weights, work.pivots, work.spare
    for k in range(len(order)):
        x[k] = vector[order[k]] / (1.0 if transposed else eta_0 if order[k] < tree.first_1 else -eta_1)
    # The matrix is (I + S D / P) (P + S' D), for the pivots P and the factor S.
    for k in range(len(order)):
        if transposed:
            share = x[k] * pivots[k]
            for e in range(starts[k], starts[k + 1]):
                x[rows[e]] -= weights[rows[e]] * factor[e] * share
        else:
            share = x[k] * weights[k] * pivots[k]
            for e in range(starts[k], starts[k + 1]):
                x[rows[e]] -= factor[e] * share
    for k in range(len(order) - 1, -1, -1):
        total = 0.0
        for e in range(starts[k], starts[k + 1]):
            total += factor[e] * x[rows[e]]
        if transposed:
            x[k] = (x[k] - weights[k] * total) * pivots[k]
            vector[order[k]] = x[k] / (eta_0 if order[k] < tree.first_1 else -eta_1)
        else:
            vector[order[k]] = (x[k] - total) * pivots[k]
            x[k] = weights[k] * vector[order[k]]


@helper
def to_slots(tree: Splits, branches: Floats, illegal: float, out: Floats) -> None:
    """Add up `branches`, in place, down each information set, and write each action's sum to `out`."""
    branches[-2], branches[-1] = 0.0, illegal
    for j in range(len(tree.inner)):
        branches[2 * j] += branches[tree.inner[j]]
        branches[2 * j + 1] += branches[tree.inner[j]]
    for k in range(len(out)):
        out[k] = branches[tree.slots[k]]


@kernel
def jvp(
    tree: Splits, rewards: Floats, eta_0: float, eta_1: float, logits: Floats, features: Floats, out: Floats
) -> None:
    """The log-probabilities' derivatives along `features` (leaves, k), then in the logs of the etas.

    `out` is (k or k + 2, size).
    """
    work, paid = workspace(tree, rewards), np.empty(len(rewards))
    policy, values, change, count = work.policy, work.values, work.vectors[0], features.shape[1]
    play(tree, work, logits)
    factorise(tree, work, eta_0, eta_1)
    for column in range(len(out)):
        if column < count:
            for leaf in range(len(paid)):
                paid[leaf] = tree.chance[leaf] * features[leaf, column]
            collect(tree, work, paid, eta_0, eta_1)
        else:
            collect(tree, work, work.paid, eta_0 * (column == count), eta_1 * (column > count))
        for j in range(len(logits) - 1, -1, -1):
            change[j] = values[2 * j] - values[2 * j + 1]
            values[tree.above[j]] += policy[2 * j] * values[2 * j] + policy[2 * j + 1] * values[2 * j + 1]
        substitute(tree, work, eta_0, eta_1, change, False)
        for j in range(len(logits)):
            values[2 * j], values[2 * j + 1] = policy[2 * j + 1] * change[j], -policy[2 * j] * change[j]
        to_slots(tree, values, 0.0, out[column])


@kernel
def vjp(
    tree: Splits, rewards: Floats, eta_0: float, eta_1: float, logits: Floats, cotangent: Floats, out: Floats
) -> tuple[float, float]:
    """The gradient of `cotangent @ log_policies`: in the rewards to `out`, and in the logs of the etas."""
    work = workspace(tree, rewards)
    policy, plan, flows, force = work.policy, work.plan, work.values, work.vectors[0]
    play(tree, work, logits)
    factorise(tree, work, eta_0, eta_1)
    clear(flows)
    for k in range(len(cotangent)):
        flows[tree.slots[k]] += cotangent[k]
    for j in range(len(logits) - 1, -1, -1):
        force[j] = policy[2 * j + 1] * flows[2 * j] - policy[2 * j] * flows[2 * j + 1]
        flows[tree.inner[j]] += flows[2 * j] + flows[2 * j + 1]
    substitute(tree, work, eta_0, eta_1, force, True)
    flows[-1] = flows[-2] = 0.0
    for j in range(len(logits)):
        flows[2 * j] = policy[2 * j] * flows[tree.above[j]] + force[j]
        flows[2 * j + 1] = policy[2 * j + 1] * flows[tree.above[j]] - force[j]
    d_eta_0 = d_eta_1 = 0.0
    for leaf in range(len(out)):
        own, other = tree.ends[leaf, 0], tree.ends[leaf, 1]
        through_0, through_1 = eta_0 * flows[own] * plan[other], -eta_1 * plan[own] * flows[other]
        out[leaf] = tree.chance[leaf] * (through_0 + through_1)
        d_eta_0 += work.paid[leaf] * through_0
        d_eta_1 += work.paid[leaf] * through_1
    return d_eta_0, d_eta_1
