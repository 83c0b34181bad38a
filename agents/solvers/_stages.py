"""A Markov game as kernels see it, and how its states are loaded as matrix games.

Arrays have the step on axis 0, of length 1 where they do not change with it. The two seats' actions
lie side by side on an axis of length m + n. A `span` is (first step, end step, first state, end state).
With `wide`, a kernel takes the states in blocks, one to each of the `_lanes`; otherwise one at a time.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple, TypeAlias, TypeVar

import numpy as np

from ...envs.checks import Bools, Floats, Ints
from ..jit import allocator, helper, readonly, spread
from . import _matrix as matrix
from ._lanes import FAR, Wide, down, empty, lane, stream, width
from ._sparse import expected
from ._vectors import WIDTH

T = TypeVar("T")
Span: TypeAlias = tuple[int, int, int, int]
NO_MOVES = (readonly(np.empty(0, np.uint32)), readonly(np.empty(0, np.uint32)), readonly(np.empty(0)))
#: Games with up to this many cells are taken in lanes: the first even if most lanes are idle, and otherwise
#: the second, past which their factorisations overflow the cache.
FEW_IN_LANES, MANY_IN_LANES = 100, 1000
_NONE_TERMINAL = readonly(np.empty(0, dtype=bool))


class Stage(NamedTuple):
    """A game, and the seats' precisions in it."""

    m: int
    n: int
    rewards: Floats  # (1 or H, S, m * n)
    prior: Floats  # (1 or H, 1 or S, m + n), added to the logits; -inf where illegal
    terminal: Bools  # (S,), or empty
    indptr: Ints  # transitions in CSR form, (K*S*m*n, S); empty in a one-step game
    indices: Ints
    data: Floats
    discount: float
    seats: Floats  # (1 or S, 4): each seat's eta (0 keeps it at its prior), and its entropy's weight in V


class LoadedStates(NamedTuple):
    """The states in hand."""

    q: Floats  # (m * n,)
    prior: Floats
    seats: Floats  # as in `Stage`, but with no weight on entropy in a terminal state
    logs: Floats
    policy: Floats
    work: matrix.Work


def matrix_stage(payoffs: Floats, seats: Floats) -> Stage:
    """The games `payoffs` (B, m, n) as one step."""
    count, m, n = payoffs.shape
    rewards, prior = readonly(payoffs.reshape(1, count, m * n)), _no_prior(m + n)
    return Stage(m, n, rewards, prior, _NONE_TERMINAL, *NO_MOVES, 1.0, seats)


@lru_cache
def _no_prior(actions: int) -> Floats:
    return readonly(np.zeros((1, 1, actions)))


def is_wide(stage: Stage, most: int = MANY_IN_LANES) -> Wide:
    """Whether lanes pay, if full ones do up to `most` cells."""
    _, states, cells = stage.rewards.shape
    return cells <= (FEW_IN_LANES if states < WIDTH else most) or None


def in_blocks(task: Callable[[int, int], T], states: int, workers: int) -> list[T]:
    """`spread`, with the same states side by side in the lanes whatever the number of `workers`."""
    return spread(lambda i, j: task(i * WIDTH, min(j * WIDTH, states)), -(-states // WIDTH), workers)


@allocator
def new_block(wide: Wide, m: int, n: int) -> LoadedStates:
    q, seats = empty(wide, (m * n,), np.float64), empty(wide, (4,), np.float64)
    rows = empty(wide, (3, m + n), np.float64)
    return LoadedStates(q, rows[0], seats, rows[1], rows[2], matrix.workspace(wide, m, n))


@helper
def moves_of(stage: Stage, h: int, s: int) -> slice:
    """The part of `stage.indptr` that bounds the transitions of one state's cells."""
    _, states, cells = stage.rewards.shape
    row = ((h if len(stage.indptr) > states * cells + 1 else 0) * states + s) * cells
    return slice(row, row + cells + 1)


@helper
def ended(stage: Stage, s: int) -> bool:
    return len(stage.terminal) > 0 and bool(stage.terminal[s])


@helper
def gather(wide: Wide, rows: Floats, first: int, count: int, out: Floats) -> None:
    """Give each lane one of `count` rows from `first`. Spare lanes repeat the last; one row serves all."""
    last, length = min(first + count, len(rows)) - 1, rows.shape[1]
    first, end = min(first, last), (last + 1) * length
    stream(rows, max(first * length, end - FAR // 8), end)
    for k in range(length):
        out[k] = down(wide, rows, first, last, k)


@helper
def scatter(source: Floats, first: int, count: int, rows: Floats) -> None:
    """The reverse of `gather`."""
    for g in range(count):
        row, own = rows[first + g], lane(source, g)
        stream(row, 0, len(row))
        for k in range(len(row)):
            row[k] = own[k]


@helper
def back_up(
    wide: Wide, stage: Stage, later: Floats, h: int, first: int, count: int, block: LoadedStates
) -> None:
    """Fill in the prior, the seats and Q = r + discount * P V, given the values one step `later`."""
    gather(wide, stage.prior[min(h, len(stage.prior) - 1)], first, count, block.prior)
    gather(wide, stage.seats, first, count, block.seats)
    gather(wide, stage.rewards[min(h, len(stage.rewards) - 1)], first, count, block.q)
    for g in range(width(wide)):
        s, q, seats = first + min(g, count - 1), lane(block.q, g), lane(block.seats, g)
        starts = stage.indptr[moves_of(stage, h, s)]
        if ended(stage, s):
            seats[2] = seats[3] = 0.0
            for cell in range(len(q)):
                q[cell] = 0.0
        elif len(starts):
            stream(starts, 0, len(q))
            stream(stage.indices, starts[0], starts[len(q)])
            stream(stage.data, starts[0], starts[len(q)])
            for cell in range(len(q)):
                q[cell] += stage.discount * expected(starts, cell, stage.indices, stage.data, later)


@helper
def load(
    wide: Wide, stage: Stage, later: Floats, h: int, first: int, count: int, block: LoadedStates
) -> matrix.Reduced:
    """`back_up`, and put the games in `block.work`."""
    back_up(wide, stage, later, h, first, count, block)
    return matrix.reduce(block.q, stage.m, block.prior, block.seats[0], block.seats[1], block.work)


@helper
def bonuses(seats: Floats, m: int, policy: Floats, logs: Floats) -> tuple[float, float]:
    """What each seat's entropy adds to V."""
    own = other = 0.0
    for k in range(m):
        own -= policy[k] * max(logs[k], matrix.NEVER)
    for k in range(m, len(policy)):
        other += policy[k] * max(logs[k], matrix.NEVER)
    return seats[2] * own, seats[3] * other
