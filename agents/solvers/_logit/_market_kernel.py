"""Following the equilibrium of a market, in which each seat is a population whose members differ.

The unknowns are the logs of each seat's mean play. In the equations of `_normal_form`, the logits are
replaced by the logs of the members' mean response to that play.
"""

import math

import numpy as np

from ....envs.checks import Floats, Ints
from ...jit import helper, kernel
from .._lanes import zeros
from . import _normal_form as form
from . import _tracer as tracer
from ._kernels import Batch, Ends, load, store
from ._tracer import GOING, MOVE, ROWS, SLOPE, STATE, TRIAL


@kernel
def follow_markets(
    batch: Batch, log_shares: Floats, bounds: Ints, limit: int, ends: Ends, trail: Floats
) -> None:
    """Follow each market's curve. Its members are the games of `batch` between two of the `bounds`.

    `log_shares` (games, A) are the logs of their shares of each seat.
    """
    starts, (players, games, cells), actions = batch.starts, batch.payoffs.shape, batch.prior.shape[1]
    work, member = (
        form.workspace(None, players, actions, cells),
        form.workspace(None, players, actions, cells),
    )
    states, track = zeros(None, (1,), STATE), zeros(None, (ROWS, actions + 1), np.float64)
    tables, means = zeros(None, (games, players, cells), np.float64), zeros(None, (actions,), np.float64)
    for market in range(len(bounds) - 1):
        state, stakes, residual = states[0], 0.0, 0.0  # a record does not keep its array alive
        for game in range(bounds[market], bounds[market + 1]):
            stakes = max(stakes, load(batch, game, work, 0, track))
            _copy(work.tables, tables[game])
        for a in range(actions):
            member.legal[a], member.offset[a] = work.legal[a], work.offset[a]
        tracer.begin(state, track, stakes, limit, batch.held == 0, tracer.LONGEST_STEP)
        while state.status == GOING:
            for a in range(actions):
                work.logs[a], means[a] = track[TRIAL, a], -math.inf
            t = work.logs[actions] = track[TRIAL, actions]
            share = batch.held + (1.0 - batch.held) * t
            form.normalise(starts, work)
            for game in range(bounds[market], bounds[market + 1]):
                _copy(tables[game], member.tables)
                _respond(starts, work.policy, share, member)
                _add_member(starts, member, log_shares[game], means, work.columns)
            # `assemble` takes logits that are linear in the share of the payoffs, so it gets their tangent.
            for a in range(actions):
                work.gains[a] = work.columns[actions, a]
                work.offset[a] = member.offset[a] + means[a] - share * work.gains[a]
            residual = form.assemble(starts, work, batch.held)
            determinant = form.eliminate(work.columns, starts[1])
            for a in range(actions):
                track[MOVE, a] = work.columns[actions, a] + work.shift[a]
                track[SLOPE, a] = work.columns[actions + 1, a]
            if not tracer.arrives(state, residual):
                tracer.advance(state, track, trail, residual, determinant)
        store(work, 0, state, track, residual, market, ends)


@helper
def _respond(starts: Ints, faced: Floats, share: float, member: form.Work) -> None:
    """Set the member's `logs` and `policy` to its response to the play `faced`, with `share` of its payoffs.

    Its `columns` get the pairs' payoffs from `contract`, and then a row of the actions' expected payoffs.
    """
    actions = len(member.legal)
    for a in range(actions):
        member.policy[a] = faced[a]
    form.contract(starts, member)
    for a in range(actions):
        member.logs[a], member.columns[actions, a] = share * member.gains[a], member.gains[a]
    form.normalise(starts, member)


@helper
def _add_member(starts: Ints, member: form.Work, log_shares: Floats, means: Floats, columns: Floats) -> None:
    """Add a response to the logs `means`, and its derivatives to their running average in `columns`."""
    actions, weights = len(means), member.shift
    for i in range(len(starts) - 1):
        low, high = starts[i], starts[i + 1]
        if log_shares[low] == -math.inf:
            continue
        for a in range(low, high):
            part = log_shares[a] + member.logs[a]
            ratio = math.exp(-abs(part - means[a]))
            weights[a] = (1.0 if part > means[a] else ratio) / (1.0 + ratio)
            if means[a] == -math.inf:
                for b in range(actions + 1):
                    columns[b, a] = 0.0
            means[a] = max(part, means[a]) + math.log(1.0 + ratio)
        for b in range(actions + 1):
            if not low <= b < high:
                slopes, level = member.columns[b], 0.0
                for a in range(low, high):
                    level += member.policy[a] * slopes[a]
                for a in range(low, high):
                    columns[b, a] += weights[a] * (slopes[a] - level - columns[b, a])


@helper
def _copy(tables: Floats, out: Floats) -> None:
    for i in range(len(tables)):
        for cell in range(tables.shape[1]):
            out[i, cell] = tables[i, cell]
