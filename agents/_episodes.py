"""The kernel that plays whole episodes.

Each episode has a random stream of its own, so no result depends on how episodes are shared out.
Indices are unsigned, which spares Numba's test for negative ones.
"""

from typing import NamedTuple, cast

import numpy as np

from ..envs._checks import Bools, Floats, Ints
from ._jit import helper, kernel

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
#: Episodes that take turns, so that the processor works on one while another waits for memory.
LANES = 8
_u, _signed = np.uint64, cast(type[int], np.int64)


class Tables(NamedTuple):
    """A game and two policies, as the kernel sees them."""

    initial: Floats  # (S,), cumulative
    policy_0: Floats  # (steps, points, m), cumulative
    policy_1: Floats
    points_0: Ints
    points_1: Ints
    rewards: Floats
    arrival: Floats
    terminal: Bools
    indptr: Ints  # the transitions in CSR form; empty in a one-step game
    indices: Ints
    data: Floats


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
def _search(totals: Floats, first: int, size: int, u: float) -> int:
    """How many of `totals[first : first + size]`, whose last is 1, are at most `u`.

    Short stretches are counted through, since a branch on a random number is mispredicted.
    """
    at = first
    while size > 32:
        half = size >> 1
        at += half * (totals[_u(at + half - 1)] <= u)
        size -= half
    found = at - first
    for k in range(at, at + size - 1):
        found += totals[_u(k)] <= u
    return found


@helper
def _record(
    game: Tables, rows: Rows, row: int, step: int, state: int, a: int, b: int, following: int
) -> None:
    """Fill in what follows from the step that was played."""
    i, point_0, point_1 = _u(row), game.points_0[_u(state)], game.points_1[_u(state)]
    rows.step[i], rows.state[i], rows.next_state[i] = step, max(point_0, point_1), following
    rows.action_0[i], rows.action_1[i] = a if point_0 >= 0 else -1, b if point_1 >= 0 else -1
    paid = game.rewards[_u(min(step, len(game.rewards) - 1)), _u(state), _u(a), _u(b)]
    rows.reward[i] = paid + game.arrival[_u(following)] if len(game.arrival) else paid


@kernel
def play(
    game: Tables,
    key: int,
    span: tuple[int, int],
    limit: int,
    ends: bool,
    starts: Ints,
    rows: Rows,
    tally: Ints,
) -> None:
    """Play the episodes of `span` for at most `limit` steps, where they end if `ends` and are else cut off.

    Episode `span[0] + i` goes to `rows` from `starts[i]`. With no rows, its length goes to `starts[i]`.
    With no `starts` either, steps are counted in `tally` (layers, moves): see `tally_shape`.
    """
    _, states, m, n = game.rewards.shape
    block = states * m * n if len(game.indptr) > states * m * n + 1 else 0
    policy_0, policy_1 = game.policy_0.reshape(-1), game.policy_1.reshape(-1)
    timed = len(game.policy_0) > 1
    stride_0, stride_1 = game.policy_0.shape[1] * timed, game.policy_1.shape[1] * timed
    opening = int(np.searchsorted(game.initial, 0.0, side="right"))
    openings = int(np.searchsorted(game.initial, 1.0)) + 1 - opening
    lanes, streams = np.zeros((LANES, 3), np.int64), np.empty(LANES, np.uint64)
    waiting, busy, lane = span[0], min(LANES, span[1] - span[0]), 0
    while busy:
        lane = lane + 1 if lane + 1 < busy else 0
        episode, step, state = lanes[_u(lane), 0], lanes[_u(lane), 1], lanes[_u(lane), 2]
        if step == 0:
            if waiting == span[1]:
                busy -= 1
                for k in range(3):
                    lanes[lane, k] = lanes[busy, k]
                streams[lane] = streams[busy]
                continue
            episode, waiting = waiting, waiting + 1
            streams[lane] = _mix(_u(key) + _u(episode) * _GOLDEN)
            state = opening + _search(game.initial, opening, openings, _uniform(streams[lane], 0))

        stream, point_0, point_1 = streams[_u(lane)], game.points_0[_u(state)], game.points_1[_u(state)]
        a = b = 0
        if point_0 >= 0:
            a = _search(policy_0, (step * stride_0 + point_0) * m, m, _uniform(stream, 3 * step + 1))
        if point_1 >= 0:
            b = _search(policy_1, (step * stride_1 + point_1) * n, n, _uniform(stream, 3 * step + 2))
        move = cell = step * block + (state * m + a) * n + b
        following, over, last_step = -1, False, step == limit - 1
        if len(game.indptr):
            move, last = _signed(game.indptr[_u(cell)]), _signed(game.indptr[_u(cell + 1)]) - 1
            if move < last:
                u, k = _uniform(stream, 3 * step + 3), move
                while k < last and (last - k < 8 or u >= 0.0):
                    u -= game.data[_u(k)]
                    move, k = move + (u >= 0.0), k + 1
            following = _signed(game.indices[_u(move)])
            over = game.terminal[_u(following)]

        cut = last_step and not (over or ends)
        if len(rows.step):
            row = starts[_u(episode - span[0])] + step
            _record(game, rows, row, step, state, a, b, following)
            rows.episode[_u(row)], rows.truncated[_u(row)] = episode, cut
            rows.terminated[_u(row)] = (over or last_step) and not cut
        elif len(starts):
            starts[_u(episode - span[0])] = step + 1
        else:
            tally[_u(step * (block == 0) if timed else cut), _u(move)] += 1
        lanes[_u(lane), 0], lanes[_u(lane), 2] = episode, following
        lanes[_u(lane), 1] = 0 if over or last_step else step + 1


def tally_shape(game: Tables, limit: int) -> tuple[int, int]:
    """A *move* is an entry of the transition matrix, or a cell of a one-step game.

    A game of several steps has a layer for each step, unless its moves already tell the step. Any other game
    has two: the second is for steps at which an episode was cut off.
    """
    cells = game.rewards[0].size
    layers = 2 if len(game.policy_0) == 1 else 1 if len(game.indptr) > cells + 1 else limit
    return layers, len(game.data) or cells


@kernel
def describe(game: Tables, steps: Ints, cells: Ints, following: Ints, rows: Rows) -> None:
    """Fill in the rows of counted steps, but for `episode`, `terminated` and `truncated`."""
    _, _, m, n = game.rewards.shape
    for row, cell in enumerate(cells):
        _record(game, rows, row, steps[row], cell // (m * n), cell // n % m, cell % n, following[row])
