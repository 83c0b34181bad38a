"""Passes over a Markov game's steps and states: solving, and derivatives in both directions.

Arrays have the step on axis 0, of length 1 where they do not change with it. The two seats' actions
lie side by side on an axis of length m + n. A `span` is (first step, end step, first state, end state).
"""

from typing import NamedTuple, TypeAlias

import numpy as np

from ...envs._checks import Bools, Floats, Ints
from .._jit import helper, kernel
from . import _newton as newton
from ._rows import AHEAD, add_row, fetch_row, set_row

Span: TypeAlias = tuple[int, int, int, int]
COLD, FROM_OUTPUT, FROM_NEXT_STEP = range(3)


class Stage(NamedTuple):
    """A game as kernels see it."""

    rewards: Floats  # (1 or H, S, m, n)
    prior: Floats  # (1 or H, 1 or S, m + n), added to the logits; -inf where illegal
    terminal: Bools  # (S,), or empty
    indptr: Ints  # transitions in CSR form, (K*S*m*n, S); empty in a one-step game
    indices: Ints
    data: Floats
    # The discount, each seat's eta (0 keeps it at its prior), and the weights of their entropies in V.
    scalars: tuple[float, float, float, float, float]


@helper
def _first_row(stage: Stage, h: int, s: int) -> int:
    _, states, m, n = stage.rewards.shape
    return int(((h if len(stage.indptr) > states * m * n + 1 else 0) * states + s) * m * n)


@helper
def _ended(stage: Stage, s: int) -> bool:
    return len(stage.terminal) > 0 and bool(stage.terminal[s])


@helper
def _load(stage: Stage, values: Floats, h: int, s: int, q: Floats, work: newton.Work) -> newton.Reduced:
    """Put Q = r + discount * P V in `q`, and load it into `work`."""
    discount, eta_0, eta_1, _, _ = stage.scalars
    m, n = q.shape
    rewards, later = stage.rewards[min(h, len(stage.rewards) - 1), s], values[h + 1]
    row, going = _first_row(stage, h, s), not _ended(stage, s)
    for a in range(m):
        for b in range(n):
            ahead = 0.0
            if len(stage.indptr):
                for k in range(stage.indptr[row], stage.indptr[row + 1]):
                    ahead += stage.data[k] * later[stage.indices[k]]
                row += 1
            q[a, b] = rewards[a, b] + discount * ahead if going else 0.0
    prior = stage.prior[min(h, len(stage.prior) - 1), min(s, stage.prior.shape[1] - 1)]
    return newton.reduce(q, prior, eta_0, eta_1, work)


@helper
def _entropy(policy: Floats, log_policy: Floats) -> float:
    total = 0.0
    for k in range(len(policy)):
        if policy[k] > 0.0:
            total -= policy[k] * log_policy[k]
    return total


@kernel
def solve(
    stage: Stage, log_policies: Floats, policies: Floats, values: Floats, span: Span, start: int, limit: int
) -> tuple[float, int, int]:
    """Backward induction: fill in the policies (H, S, m + n) and `values` (H + 1, S).

    `FROM_OUTPUT` starts each game from `log_policies`, unless its first entry there is NaN.
    Returns the largest residual and -1, -1; or the residual, step and state of a game that failed.
    """
    _, _, m, n = stage.rewards.shape
    work, q = newton.workspace(m, n), np.empty((m, n))
    worst = 0.0
    for h in range(span[1] - 1, span[0] - 1, -1):
        follows = start == FROM_NEXT_STEP and h + 1 < len(log_policies)
        for s in range(span[2], span[3]):
            logs, policy = log_policies[h, s], policies[h, s]
            if follows:
                for k in range(m + n):
                    logs[k] = log_policies[h + 1, s, k]
            game = _load(stage, values, h, s, q, work)
            warm = follows or (start == FROM_OUTPUT and not np.isnan(logs[0]))
            residual, converged = newton.solve(game, work, logs, warm, limit)
            if not converged:
                return residual, h, s
            worst = max(worst, residual)
            newton.scatter_policies(game, work, policy)
            bonus = stage.scalars[3] * _entropy(policy[:m], logs[:m])
            bonus -= stage.scalars[4] * _entropy(policy[m:], logs[m:])
            values[h, s] = 0.0 if _ended(stage, s) else newton.expected_payoff(game, work) + bonus
    return worst, -1, -1


@kernel
def push(
    stage: Stage,
    log_policies: Floats,
    policies: Floats,
    values: Floats,
    span: Span,
    features: Floats,
    columns: Ints,
    with_eta: bool,
    slopes: Floats,
    out: Floats,
) -> None:
    """Derivatives of the log-probabilities in p parameters, to `out` (steps, states, m + n, p) of the span.

    Feature j of `features` (1 or H, S, m, n, k) is the reward's derivative in parameter `columns[h, j]`.
    With `with_eta` the last two parameters are the logs of the seats' etas. `slopes` (2, S, p) holds
    dV for step h at h % 2; by the envelope theorem dV = mu' dQ nu. An empty `out` asks for dV alone.
    """
    discount, eta_0, eta_1, weight_0, weight_1 = stage.scalars
    _, _, m, n = stage.rewards.shape
    count = slopes.shape[2]
    work, q = newton.workspace(m, n), np.empty((m, n))
    margins, dq = np.empty((m + n + 1, count)), np.empty((1, count))
    for h in range(span[1] - 1, span[0] - 1, -1):
        here, later = slopes[h % 2], slopes[(h + 1) % 2]
        column, table = columns[min(h, len(columns) - 1)], features[min(h, len(features) - 1)]
        cells = table.reshape(len(table) * m * n, table.shape[3])
        plain = len(column) == count and np.all(column == np.arange(len(column)))
        for s in range(span[2], span[3]):
            logs, policy = log_policies[h, s], policies[h, s]
            going = not _ended(stage, s)
            margins[:] = 0.0
            row = _first_row(stage, h, s)
            for a in range(m if going else 0):
                for b in range(n):
                    if plain:
                        set_row(dq, 0, 1.0, cells, (s * m + a) * n + b)
                    else:
                        for j in range(count):
                            dq[0, j] = 0.0
                        for j in range(len(column)):
                            dq[0, column[j]] = table[s, a, b, j]
                    if len(stage.indptr):
                        for k in range(stage.indptr[row], stage.indptr[row + 1]):
                            fetch_row(later, stage.indices[min(k + AHEAD, len(stage.indices) - 1)])
                            add_row(dq, 0, discount * stage.data[k], later, stage.indices[k])
                        row += 1
                    add_row(margins, a, policy[m + b], dq, 0)
                    add_row(margins, m + b, policy[a], dq, 0)
            set_row(here, s, policy[0], margins, 0)
            for a in range(1, m):
                add_row(here, s, policy[a], margins, a)
            if with_eta and going:
                here[s, count - 2] -= weight_0 * _entropy(policy[:m], logs[:m])
                here[s, count - 1] += weight_1 * _entropy(policy[m:], logs[m:])
            if out.size == 0:
                continue
            game = _load(stage, values, h, s, q, work)
            newton.linearise(game, work, logs)
            for k in range(m + n):
                gain = 0.0 if logs[k] == -np.inf else eta_0 if k < m else -eta_1
                set_row(margins, k, gain, margins, k)
                if with_eta and logs[k] > -np.inf:
                    margins[k, count - 2 + (k >= m)] += logs[k]
            newton.respond(game, work, margins)
            result = out[h - span[0], s - span[2]]
            for k in range(m + n):
                set_row(result, k, 1.0, margins, k)


@kernel
def pull(
    stage: Stage,
    log_policies: Floats,
    policies: Floats,
    values: Floats,
    span: Span,
    cotangent: Floats,
    flows: Floats,
    d_rewards: Floats,
    d_policies: Floats,
    d_data: Floats,
) -> tuple[float, float]:
    """The gradient of L = sum(cotangent * log_policies), by one transposed solve a state.

    `flows` (H + 1, S) gathers dL/dV going forward. Writes dL/dQ to `d_rewards` (H, S, m, n) and, unless
    they are empty, the gradient in a frozen seat's probabilities to `d_policies` and in the transitions'
    entries to `d_data`. Returns the gradient in the logs of the two etas.
    """
    discount, eta_0, eta_1, weight_0, weight_1 = stage.scalars
    _, _, m, n = stage.rewards.shape
    work, q = newton.workspace(m, n), np.empty((m, n))
    force, column = np.empty(m + n), np.empty((m + n + 1, 1))
    change = column[:, 0]
    d_eta_0 = d_eta_1 = 0.0
    for h in range(span[0], span[1]):
        for s in range(span[2], span[3]):
            if _ended(stage, s):
                continue
            logs, policy, given, flow = log_policies[h, s], policies[h, s], cotangent[h, s], flows[h, s]
            game = _load(stage, values, h, s, q, work)
            newton.linearise(game, work, logs)
            for low, high, gain in ((0, m, eta_0), (m, m + n, -eta_1)):
                total = 0.0
                for k in range(low, high):
                    # Common actions enter as a change of logits: through Q they would lose eta^2 in accuracy.
                    common = policy[k] > 1e-6
                    change[k] = gain * given[k] / policy[k] if common else 0.0
                    force[k] = given[k] if logs[k] > -np.inf and not common else 0.0
                    total += force[k]
                for k in range(low, high):
                    force[k] = gain * (force[k] - total * policy[k])
            for a in range(m):
                for b in range(n):
                    change[a] += eta_0 * (q[a, b] - game.centre) * force[m + b]
                    change[m + b] -= eta_1 * (q[a, b] - game.centre) * force[a]
            newton.respond(game, work, column)
            for k in range(m + n):
                force[k] += policy[k] * change[k]

            d_eta_0 -= flow * weight_0 * _entropy(policy[:m], logs[:m])
            d_eta_1 += flow * weight_1 * _entropy(policy[m:], logs[m:])
            if d_policies.size:
                for k in range(m + n):
                    weight = -weight_0 if k < m else weight_1
                    d_policies[h, s, k] = flow * weight * logs[k] if logs[k] > -np.inf else 0.0
            row = _first_row(stage, h, s)
            for a in range(m):
                for b in range(n):
                    mu, nu, entry = policy[a], policy[m + b], q[a, b] - game.centre
                    d_q = force[a] * nu + mu * force[m + b] + flow * mu * nu
                    d_rewards[h, s, a, b] = d_q
                    d_eta_0 += force[a] * nu * entry
                    d_eta_1 += mu * force[m + b] * entry
                    if d_policies.size:
                        d_policies[h, s, a] += (force[m + b] + flow * nu) * entry
                        d_policies[h, s, m + b] += (force[a] + flow * mu) * entry
                    if len(stage.indptr):
                        for k in range(stage.indptr[row], stage.indptr[row + 1]):
                            flows[h + 1, stage.indices[k]] += discount * d_q * stage.data[k]
                            if d_data.size:
                                d_data[k] += discount * d_q * values[h + 1, stage.indices[k]]
                        row += 1
    return d_eta_0, d_eta_1
