"""Exact derivatives of a Markov game's log-probabilities: forward in many parameters, and in reverse."""

import numpy as np

from ...envs.checks import Floats, Ints
from ..jit import helper, kernel
from . import _matrix as matrix
from ._lanes import Wide, empty, fetch, lane, packed, put, stream, take, where, width, zeros
from ._products import dot
from ._sparse import expected
from ._stages import LoadedStates, Span, Stage, bonuses, ended, gather, load, moves_of, new_block, scatter
from ._vectors import WIDTH


@helper
def _margins(
    stage: Stage, starts: Ints, policy: Floats, cells: Floats, j: int, later: Floats, out: Floats
) -> None:
    """The derivatives of each action's payoff, dQ nu and mu' dQ, in the lanes of parameters from `j`."""
    mu, nu, theirs, cell = policy[: stage.m], policy[stage.m :], out[stage.m :], 0
    for b in range(len(nu)):
        theirs[b] = 0.0
    for a in range(len(mu)):
        own = 0.0
        for b in range(len(nu)):
            fetch(cells, (cell + len(mu) * len(nu)) * cells.shape[1] + j)  # the next state's
            dq = take(cells, cell, j)
            if len(starts):
                dq += stage.discount * expected(starts, cell, stage.indices, stage.data, later)
            own += nu[b] * dq
            theirs[b] += mu[a] * dq
            cell += 1
        out[a] = own


@helper
def _jvp_state(
    stage: Stage,
    games: matrix.Reduced,
    block: LoadedStates,
    place: tuple[int, int, int],
    cells: Floats,
    etas_at: int,
    slopes: Floats,
    margins: Floats,
    out: Floats,
) -> None:
    """`jvp` at one step, state and lane of the block. The lanes now hold parameters, a chunk at a time."""
    (h, s, g), m, n, change, spare = place, stage.m, stage.n, margins[0], margins[1]
    here, later, starts = (
        packed(slopes[h % 2]),
        packed(slopes[(h + 1) % 2]),
        stage.indptr[moves_of(stage, h, s)],
    )
    logs, policy, seats = lane(block.logs, g), lane(block.policy, g), lane(block.seats, g)
    game, work = matrix.one_of(games, block.work, g)
    for chunk in range(len(here)):
        _margins(stage, starts, policy, cells, chunk * WIDTH, later[chunk], change)
        for k in range(m + n if ended(stage, s) else 0):
            change[k] = 0.0
        stream(here[chunk], s, s + 1)
        here[chunk, s] = dot(policy[:m], change)
        for k in range(m + n):
            change[k] *= seats[0] if k < m else -seats[1]
        for seat in range(2 if etas_at >= 0 else 0):
            if (etas_at + seat) // WIDTH == chunk:
                j = (etas_at + seat) % WIDTH
                lane(here, j)[chunk, s] -= bonuses(seats, m, policy, logs)[seat]
                for k in range(m * seat, m + n * seat):
                    lane(change, j)[k] += logs[k] if logs[k] > -np.inf else 0.0
        if out.size:
            matrix.respond(game, work, change, spare)
            for k in range(m + n):
                put(out, k, chunk * WIDTH, where(logs[k] > -np.inf, change[k], 0.0))


@kernel
def jvp(
    wide: Wide,
    stage: Stage,
    log_policies: Floats,
    values: Floats,
    span: Span,
    features: Floats,
    columns: Ints,
    etas_at: int,
    slopes: Floats,
    out: Floats,
) -> None:
    """Derivatives of the log-probabilities in p parameters, to `out` (steps, states, m + n, p) of the span.

    Feature j of `features` (1 or H, S, m, n, k) is the reward's derivative in parameter `columns[h, j]`.
    Unless `etas_at` is -1, the logs of the seats' etas are that parameter and the next. `slopes`
    (2, chunks, S, WIDTH) holds dV for step h at h % 2; by the envelope theorem dV = mu' dQ nu. An empty
    `out` asks for dV alone.
    """
    size = stage.m * stage.n
    block, margins = new_block(wide, stage.m, stage.n), empty(True, (2, stage.m + stage.n), np.float64)
    for h in range(span[1] - 1, span[0] - 1, -1):
        column, table = columns[min(h, len(columns) - 1)], features[min(h, len(features) - 1)]
        cells, in_order = table.reshape(len(table) * size, len(column)), True
        for j in range(len(column)):
            in_order &= column[j] == j
        placed = zeros(None, (0 if in_order else size, slopes.shape[1] * WIDTH), np.float64)
        for first in range(span[2], span[3], width(wide)):
            count = min(width(wide), span[3] - first)
            games = load(wide, stage, values[h + 1], h, first, count, block)
            gather(wide, log_policies[h], first, count, block.logs)
            matrix.restore(games, block.work, block.logs, block.policy)
            if out.size:
                matrix.linearise(games, block.work)
            for s in range(first, first + count):
                for cell in range(len(placed)):
                    for j in range(len(column)):
                        placed[cell, column[j]] = cells[s * size + cell, j]
                source, rows = cells[s * size :] if in_order else placed, out[h - span[0], s - span[2]]
                _jvp_state(stage, games, block, (h, s, s - first), source, etas_at, slopes, margins, rows)


@kernel
def vjp(
    wide: Wide,
    stage: Stage,
    log_policies: Floats,
    values: Floats,
    span: Span,
    cotangent: Floats,
    flows: Floats,
    onward: Floats,
    d_rewards: Floats,
    d_etas: Floats,
    d_policies: Floats,
    d_data: Floats,
) -> None:
    """The gradient of L = sum(cotangent * log_policies), by one transposed solve a state.

    `flows` (H, S) holds dL/dV. What a step passes on to the next is added to `onward`, which has a row for
    each step of the span and may be a view of `flows`. Adds to `d_rewards`, shaped as the stage's, and each
    state's gradient in the logs of the two etas to `d_etas` (S, 2). Unless they are empty, the gradient in
    a frozen seat's probabilities goes to `d_policies`, and that in the transitions' entries to `d_data`.
    """
    m, n = stage.m, stage.n
    block = new_block(wide, m, n)
    vectors, d_q = empty(wide, (6, m + n), np.float64), empty(wide, (m * n,), np.float64)
    given, force, change, spare, d_policy, inflow = (
        vectors[0],
        vectors[1],
        vectors[2],
        vectors[3],
        vectors[4],
        vectors[5],
    )
    q, _, seats, logs, policy, work = block
    for h in range(span[0], span[1]):
        for first in range(span[2], span[3], width(wide)):
            count = min(width(wide), span[3] - first)
            game = load(wide, stage, values[h + 1], h, first, count, block)
            gather(wide, log_policies[h], first, count, logs)
            gather(wide, cotangent[h], first, count, given)
            for g in range(width(wide)):
                s = first + min(g, count - 1)
                lane(inflow, g)[0] = 0.0 if ended(stage, s) else flows[h, s]
                for k in range(m + n if ended(stage, s) else 0):
                    lane(given, g)[k] = 0.0
            matrix.restore(game, work, logs, policy)
            matrix.linearise(game, work)
            flow, eta_0, eta_1 = inflow[0], seats[0], seats[1]
            for low, high, gain in ((0, m, eta_0), (m, m + n, -eta_1)):
                total = 0.0
                for k in range(low, high):
                    # Common actions enter as a change of logits: through Q they would lose eta^2 in accuracy.
                    change[k] = where(policy[k] > 1e-6, gain * given[k] / policy[k], 0.0)
                    force[k] = where((logs[k] > -np.inf) & (policy[k] <= 1e-6), given[k], 0.0)
                    total += force[k]
                for k in range(low, high):
                    force[k] = gain * (force[k] - total * policy[k])
            for a in range(m):
                for b in range(n):
                    change[a] += eta_0 * ((q[a * n + b] - game.centre) * force[m + b])
                    change[m + b] -= eta_1 * ((q[a * n + b] - game.centre) * force[a])
            matrix.respond(game, work, change, spare)
            for k in range(m + n):
                force[k] += policy[k] * change[k]
                weight = -seats[2] if k < m else seats[3]
                d_policy[k] = flow * weight * where(logs[k] > -np.inf, logs[k], 0.0)

            own, other = bonuses(seats, m, policy, logs)
            d_eta_0, d_eta_1 = -flow * own, -flow * other
            for a in range(m):
                for b in range(n):
                    mu, nu, entry = policy[a], policy[m + b], q[a * n + b] - game.centre
                    d_q[a * n + b] = force[a] * nu + mu * force[m + b] + flow * mu * nu
                    d_eta_0 += force[a] * nu * entry
                    d_eta_1 += mu * force[m + b] * entry
                    d_policy[a] += (force[m + b] + flow * nu) * entry
                    d_policy[m + b] += (force[a] + flow * mu) * entry
            if d_policies.size:
                scatter(d_policy, first, count, d_policies[h])
            for s in range(first, first + count):
                d_etas[s, 0] += lane(d_eta_0, s - first)
                d_etas[s, 1] += lane(d_eta_1, s - first)
                _pass_on(stage, values, h, s, lane(d_q, s - first), onward[h - span[0]], d_rewards, d_data)


@helper
def _pass_on(
    stage: Stage,
    values: Floats,
    h: int,
    s: int,
    d_q: Floats,
    flows: Floats,
    d_rewards: Floats,
    d_data: Floats,
) -> None:
    """The reverse of `back_up` in one state."""
    row, starts = d_rewards[min(h, len(d_rewards) - 1), s], stage.indptr[moves_of(stage, h, s)]
    stream(row, 0, len(row))
    for cell in range(len(row)):
        row[cell] += d_q[cell]
    for cell in range(len(starts) - 1):
        share = stage.discount * d_q[cell]
        for k in range(np.uint64(starts[cell]), np.uint64(starts[cell + 1])):
            flows[stage.indices[k]] += share * stage.data[k]
            if d_data.size:
                d_data[k] += share * values[h + 1, stage.indices[k]]
