"""The kernel that plays whole episodes.

A *move* is an entry of the transition matrix: a state, both actions and the next state. In a
one-step game it is a cell.

Each episode has a random stream of its own, so no result depends on how episodes are shared out.
Indices are unsigned, which spares Numba's test for negative ones.
"""

from typing import NamedTuple, cast

import numpy as np

from ..envs.checks import Bools, Floats, Ints, Pair
from .jit import helper, kernel

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
#: Episodes that advance together. Their steps do not wait for each other, so the processor overlaps them.
LANES = 100
#: Up to this many moves, over all steps, a game is sampled from alias tables.
ALIAS_LIMIT = 1 << 17
_u, _signed = np.uint64, cast(type[int], np.int64)


class Tables(NamedTuple):
    """A game and two policies, as the kernel sees them."""

    initial: Floats  # (S,), cumulative
    policy_0: Floats  # (steps, points, m), cumulative
    policy_1: Floats
    points_0: Ints
    points_1: Ints
    rewards: Floats  # (1 or H, S * m * n); a single 0 in a tree
    arrival: Floats
    terminal: Bools
    indptr: Ints  # the transitions in CSR form; empty in a one-step game
    indices: Ints
    data: Floats
    cells: Ints  # in a tree, each move's cell; `indptr` then has a row for each state, not each cell


class AliasTables(NamedTuple):
    """What each move is, and Walker's alias tables, which pick a whole move with one random number."""

    firsts: Ints  # ((1 or H) * S + 1,): where each state's moves begin
    facts: Ints  # (moves, 4): the reward's index, the decision point and both actions, as they are recorded
    following: Ints  # (moves,): -1 in a one-step game
    final: Bools  # (moves,): whether it ends the episode
    keep: Floats  # (layers, moves): the chance of keeping a move that was drawn evenly; empty in a large game
    other: Ints  # (layers, moves): the move that is taken otherwise


class Rows(NamedTuple):
    """The columns of `Rollouts` that play fills in."""

    episode: Ints
    step: Ints
    state: Ints
    action_0: Ints
    action_1: Ints
    next_state: Ints
    reward: Floats
    terminated: Bools
    truncated: Bools


def empty_rows(size: int) -> Rows:
    """Columns for `size` steps, not yet filled in."""
    return Rows(*(np.empty(size, dtype) for dtype in [np.int32] * 6 + [np.float64, np.bool_, np.bool_]))


@helper
def _mix(z: np.uint64) -> np.uint64:
    """SplitMix64's output function (Steele, Lea and Flood 2014)."""
    z = (z ^ (z >> _u(30))) * _u(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> _u(27))) * _u(0x94D049BB133111EB)
    return z ^ (z >> _u(31))


@helper
def _uniform(stream: np.uint64, draw: int) -> float:
    return float(np.int64(_mix(stream + _u(draw) * _GOLDEN) >> _u(11))) * 2.0**-53


@helper
def _search(totals: Floats, u: float) -> int:
    """How many of `totals`, which rise to 1, are at most `u`.

    Short stretches are counted through, since a branch on a random number is mispredicted.
    """
    at, size = 0, len(totals)
    while size > 32:
        half = size >> 1
        at += half * (totals[_u(at + half - 1)] <= u)
        size -= half
    found = at
    for k in range(at, at + size - 1):
        found += totals[_u(k)] <= u
    return found


@helper
def _sizes(game: Tables) -> tuple[int, int, int]:
    """(S, m, n)."""
    return len(game.initial), game.policy_0.shape[2], game.policy_1.shape[2]


@helper
def _first_move(game: Tables, row: int) -> int:
    """Where the moves of a cell begin, or in a tree those of a state."""
    return _signed(game.indptr[_u(row)]) if len(game.indptr) else row


@helper
def _before(values: Ints, value: int) -> int:
    """How many of the sorted `values` are below `value`."""
    low, high = 0, len(values)
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if values[_u(middle)] < value else (low, middle)
    return low


@helper
def _chance(totals: Floats, step: int, point: int, action: int) -> float:
    if action < 0:
        return 1.0
    return float(totals[step, point, action] - (totals[step, point, action - 1] if action else 0.0))


@kernel
def alias_tables(game: Tables, alias_limit: int) -> AliasTables:
    """A layer is a step, unless the transitions change with the step, when each move has its own."""
    states, m, n = _sizes(game)
    blocks = 1 if len(game.cells) else max(1, (len(game.indptr) - 1) // (states * m * n))
    stride = 1 if len(game.cells) else m * n
    firsts = np.empty(blocks * states + 1, np.int32)
    for s in range(len(firsts)):
        firsts[s] = _first_move(game, s * stride)
    layers, count = len(game.policy_0) // blocks, _signed(firsts[-1])
    facts, following, final = (
        np.empty((count, 4), np.int32),
        np.empty(count, np.int32),
        np.empty(count, np.bool_),
    )
    for s in range(blocks * states):
        state = s % states
        point_0, point_1 = game.points_0[state], game.points_1[state]
        a, b, cell = 0, 0, s * m * n
        for move in range(firsts[s], firsts[s + 1]):
            if len(game.cells):
                a, b = divmod(game.cells[_u(move)] - cell, n)
            else:
                while move >= _first_move(game, cell + a * n + b + 1):
                    a, b = (a, b + 1) if b + 1 < n else (a + 1, 0)
            fact = facts[_u(move)]
            fact[0], fact[1] = 0 if len(game.cells) else (state * m + a) * n + b, max(point_0, point_1)
            fact[2], fact[3] = a if point_0 >= 0 else -1, b if point_1 >= 0 else -1
    for move in range(count):
        following[move] = _signed(game.indices[move]) if len(game.indices) else -1
        final[move] = following[move] < 0 or game.terminal[following[move]]
    shape = (layers if layers * count <= alias_limit else 0, count)
    moves = AliasTables(firsts, facts, following, final, np.empty(shape), np.empty(shape, np.int32))
    stack = np.empty(count if shape[0] else 0, np.int32)
    for layer in range(shape[0]):
        for s in range(blocks * states):
            _balance(game, moves, layer, layer + s // states, firsts[s], firsts[s + 1], stack)
    return moves


@helper
def _balance(
    game: Tables, moves: AliasTables, layer: int, step: int, first: int, end: int, stack: Ints
) -> None:
    """One state's alias table, by Vose's method: each unlikely move is topped up from a likely one."""
    keep, other = moves.keep[layer], moves.other[layer]
    small, large = first, end  # The stack holds unlikely moves from its start, and the rest from its end.
    for move in range(first, end):
        _, point, a, b = moves.facts[_u(move)]
        share = (
            (end - first) * _chance(game.policy_0, step, point, a) * _chance(game.policy_1, step, point, b)
        )
        share *= game.data[_u(move)] if len(game.data) else 1.0
        keep[_u(move)], other[_u(move)] = share, move
        stack[_u(small)] = stack[_u(large - 1)] = move
        small, large = small + (share < 1), large - (share >= 1)
    while small > first and large < end:
        poor, rich = _u(stack[_u(small - 1)]), _u(stack[_u(large)])
        other[poor] = stack[_u(small - 1)] = rich
        keep[rich] -= 1 - keep[poor]
        small, large = small - (keep[rich] >= 1), large + (keep[rich] < 1)


@helper
def _in_turn(game: Tables, stream: np.uint64, step: int, block: int, state: int) -> int:
    """A move whose actions and next state are drawn one after another."""
    states, m, n = _sizes(game)
    h, point_0, point_1 = _u(min(step, len(game.policy_0) - 1)), game.points_0[state], game.points_1[state]
    a = _search(game.policy_0[h, _u(point_0)], _uniform(stream, 3 * step + 1)) if point_0 >= 0 else 0
    b = _search(game.policy_1[h, _u(point_1)], _uniform(stream, 3 * step + 2)) if point_1 >= 0 else 0
    cell = ((block * states + state) * m + a) * n + b
    row = state if len(game.cells) else cell
    move, last = _first_move(game, row), _first_move(game, row + 1) - 1
    if len(game.cells):
        cells = game.cells[move : last + 1]
        move, last = move + _before(cells, cell), move + _before(cells, cell + 1) - 1
    u = _uniform(stream, 3 * step + 3)
    while move < last and u >= game.data[_u(move)]:
        u, move = u - game.data[_u(move)], move + 1
    return move


@kernel
def describe(
    game: Tables, moves: AliasTables, limit: int, ends: bool, rows: Rows, low: int, high: int
) -> None:
    """Complete the rows from `low` to `high`, which hold their `step`, and their move as `next_state`."""
    _describe(game, moves, limit, ends, rows, low, high)


@helper
def _describe(
    game: Tables, moves: AliasTables, limit: int, ends: bool, rows: Rows, low: int, high: int
) -> None:
    rewards = game.rewards
    for i in range(low, high):
        row = _u(i)
        move, step = _u(rows.next_state[row]), rows.step[row]
        cell, rows.state[row] = _u(moves.facts[move, 0]), moves.facts[move, 1]
        rows.action_0[row], rows.action_1[row] = moves.facts[move, 2], moves.facts[move, 3]
        rows.reward[row] = rewards[_u(min(step, len(rewards) - 1)), cell]
        rows.next_state[row], rows.terminated[row] = moves.following[move], moves.final[move]
    for i in range(low, high):
        last = rows.step[_u(i)] == limit - 1
        rows.terminated[_u(i)] |= last & ends
        rows.truncated[_u(i)] = last & (not rows.terminated[_u(i)])
    for i in range(low, high if len(game.arrival) else low):
        rows.reward[i] += game.arrival[rows.next_state[i]]


@kernel
def play(
    game: Tables,
    moves: AliasTables,
    key: int,
    span: Pair[int],
    limit: int,
    ends: bool,
    rows: Rows,
    tally: Ints,
) -> int:
    """Play the episodes of `span`, and return the number of their steps.

    After `limit` steps an episode ends if `ends`, and is else cut off. Steps go to `rows` if all fit,
    and are counted in `tally` (layers, moves) unless it is empty. Where play does not depend on the step,
    a second layer counts the steps at which an episode was cut off.
    """
    states, width, total = len(game.initial), min(LANES, span[1] - span[0]), _signed(0)
    timed, per_step = len(game.policy_0) > 1, len(moves.firsts) > states + 1
    trail = np.empty((min(limit, 64), width), np.int32)
    lanes, now, lengths = np.empty(width, np.int64), np.empty(width, np.int64), np.empty(width, np.int64)
    streams, draws, picks = np.empty(width, np.uint64), np.empty(width), np.empty(width, np.int64)
    for low in range(span[0], span[1], LANES):
        busy = count = min(LANES, span[1] - low)
        for i in range(busy):
            lanes[i], streams[i] = i, _mix(_u(key) + _u(low + i) * _GOLDEN)
            now[i] = _search(game.initial, _uniform(streams[i], 0))
        for step in range(limit):
            block, layer = step * per_step, _u(step * (timed and not per_step))
            if len(moves.keep):
                keep, other, firsts = moves.keep[layer], moves.other[layer], moves.firsts[block * states :]
                for i in range(busy):
                    draws[i] = _uniform(streams[i], step + 1)
                for i in range(busy):
                    first = firsts[_u(now[i])]
                    spot = draws[i] * (firsts[_u(now[i] + 1)] - first)
                    move = first + _signed(spot)
                    swap = spot - _signed(spot) >= keep[_u(move)]
                    picks[i] = move + ((other[_u(move)] - move) & -_signed(swap))
            else:
                for i in range(busy):
                    picks[i] = _in_turn(game, streams[i], step, block, now[i])
            for i in range(busy if tally.size else 0):
                cut = step == limit - 1 and not moves.final[_u(picks[i])]
                tally[layer if timed else _u(cut), _u(picks[i])] += 1

            if len(rows.step) and step == len(trail):
                short, trail = trail, np.empty((2 * step, width), np.int32)
                for before in range(step):
                    for i in range(width):
                        trail[before, i] = short[before, i]
            going, taken = 0, trail[min(step, len(trail) - 1)]
            for i in range(busy):
                pick, lane = _u(picks[i]), _u(lanes[i])
                taken[lane], lengths[lane] = pick, step + 1
                lanes[_u(going)], streams[_u(going)] = lanes[i], streams[i]
                now[_u(going)] = moves.following[pick]
                going += not moves.final[pick]
            busy = going
            if not busy:
                break

        start = total
        for i in range(count):
            total += lengths[i]
        if total <= len(rows.step):
            row = _u(start)
            for i in range(count):
                for step in range(lengths[i]):
                    rows.episode[row], rows.step[row], rows.next_state[row] = low + i, step, trail[step, i]
                    row += _u(1)
            _describe(game, moves, limit, ends, rows, start, total)
    return total
