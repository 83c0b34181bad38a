"""The entry points of the compiled code. Arrays are laid out as `_normal_form` says."""

from typing import Any, NamedTuple

import numpy as np

from ....envs.checks import Floats, Ints
from ...jit import helper, kernel
from .._lanes import Wide, lane, width, zeros
from . import _normal_form as form
from . import _tracer as tracer
from ._tracer import GOING, MOVE, ORIGIN, POINT, ROWS, SLOPE, STATE, TRIAL

#: Two payoffs that differ by this share of their size and range are the same but for rounding.
SAME = 1e-13
#: Players whose payoffs and etas differ by less than this share are nearly interchangeable.
NEAR = 0.03


class Batch(NamedTuple):
    """G games, and where their curves start. An axis of length 1 serves all games."""

    starts: Ints
    payoffs: Floats  # (N, G, J)
    eta: Floats  # (1 or G, N)
    prior: Floats  # (1 or G, A), added to the logits at t = 1; -inf where illegal
    origin: Floats  # (1 or G, A), the log-probabilities at t = 0
    offset: Floats  # (1 or G, A), added to the logits at t = 0
    held: float  # the share of the payoffs that counts at t = 0


class Ends(NamedTuple):
    """Where each game's curve ended."""

    logs: Floats  # (G, A)
    status: Ints  # (G,)
    notes: Floats  # (G, 4): the residual, the stakes, the t that was reached, and whether t ever fell

    @classmethod
    def empty(cls, games: int, actions: int) -> "Ends":
        return cls(np.empty((games, actions)), np.empty(games, np.int64), np.empty((games, 4)))


@kernel
def follow_games(wide: Wide, batch: Batch, limit: int, low: int, high: int, ends: Ends, trail: Floats) -> int:
    """Follow the games from `low` to `high`. Each lane takes the next game as soon as it is free.

    `trail` has room only if there is one game, and then the number of its points is returned.
    """
    starts, (players, _, cells), actions = batch.starts, batch.payoffs.shape, batch.prior.shape[1]
    work, lanes = form.workspace(wide, players, actions, cells), min(width(wide), high - low)
    states, tracks = zeros(None, (lanes,), STATE), zeros(None, (lanes, ROWS, actions + 1), np.float64)
    games, leaders = zeros(None, (lanes,), np.int64), zeros(None, (lanes, actions), np.uint64)
    waiting, busy = low, 0
    for g in range(lanes):
        games[g] = -1
    while busy or waiting < high:
        for g in range(lanes):
            if games[g] < 0 and waiting < high:
                stakes = load(batch, waiting, work, g, tracks[g])
                nearly_alike = _share_strategies(batch, waiting, stakes, leaders[g])
                longest = tracer.CAUTIOUS_STEP if nearly_alike else tracer.LONGEST_STEP
                tracer.begin(states[g], tracks[g], stakes, limit, batch.held == 0, longest)
                games[g], waiting, busy = waiting, waiting + 1, busy + 1
            logs, trial = lane(work.logs, g), tracks[g, TRIAL]
            for a in range(actions + 1):
                logs[a] = trial[a]
        form.normalise(starts, work)
        form.contract(starts, work)
        residual = form.assemble(starts, work, batch.held)
        for g in range(lanes):
            _tie_followers(lane(work.columns, g), leaders[g])
        determinant = form.eliminate(work.columns, starts[1])
        for a in range(actions):
            work.columns[actions, a] += work.shift[a]
        for g in range(lanes):
            if games[g] >= 0:
                state, track, solved = states[g], tracks[g], lane(work.columns, g)
                for a in range(actions):
                    b = leaders[g, a]
                    track[MOVE, a], track[SLOPE, a] = solved[actions, b], solved[actions + 1, b]
                if not tracer.arrives(state, lane(residual, g)):
                    tracer.advance(state, track, trail, lane(residual, g), lane(determinant, g))
                if state.status != GOING:
                    store(work, g, state, track, lane(residual, g), games[g], ends)
                    games[g], busy = -1, busy - 1
    return int(states[0].taken)


@helper
def load(batch: Batch, game: int, work: form.Work, g: int, track: Floats) -> float:
    """Put a game in lane `g`, and return its stakes."""
    starts, legal, stakes = batch.starts, lane(work.legal, g), 0.0
    prior, etas = batch.prior[min(game, len(batch.prior) - 1)], batch.eta[min(game, len(batch.eta) - 1)]
    start = min(game, len(batch.origin) - 1)
    origin, offset = batch.origin[start], batch.offset[start]
    for a in range(len(legal)):
        allowed = prior[a] > -np.inf
        legal[a], track[ORIGIN, a] = allowed, origin[a] if allowed else 0.0
        lane(work.offset, g)[a] = offset[a] if allowed else 0.0
        lane(work.drift, g)[a] = prior[a] - offset[a] if allowed else 0.0
    for i in range(len(starts) - 1):
        table, eta, own = lane(work.tables[i], g), etas[i], starts[i + 1] - starts[i]
        _own_action_last(starts, i, batch.payoffs[i, game], table)
        first = 0
        while not legal[starts[i] + first]:
            first += 1
        # Only differences between a player's own actions matter, and a level would bring its rounding error.
        for k in range(0, len(table), own):
            level = table[k + first]
            for a in range(own):
                table[k + a] = eta * (table[k + a] - level) * legal[starts[i] + a]
                stakes = max(stakes, abs(table[k + a]))
    return stakes


@helper
def _share_strategies(batch: Batch, game: int, stakes: float, leaders: Ints) -> bool:
    """Give each action's counterpart in the first player who is interchangeable with its own.

    Such players take the same steps, so that rounding cannot part them at a bifurcation. Returns whether
    any two are only nearly interchangeable.
    """
    starts, nearly = batch.starts, False
    for j in range(len(starts) - 1):
        leader = j
        for i in range(j - 1, -1, -1):
            gap = _difference(batch, game, stakes, i, j)
            leader, nearly = i if gap == 0 else leader, nearly or 0 < gap < NEAR
        for a in range(starts[j + 1] - starts[j]):
            leaders[starts[j] + a] = starts[leader] + a
    return nearly


@helper
def _tie_followers(columns: Floats, leaders: Ints) -> None:
    """Replace a follower's equations by "move as the leader does".

    The system is then not singular where the players could part, so such a bifurcation hides no other.
    """
    for a in range(len(leaders)):
        if leaders[a] != a:
            for c in range(len(columns)):
                columns[c, a] = 0.0
            columns[a, a], columns[leaders[a], a] = 1.0, -1.0


@helper
def _difference(batch: Batch, game: int, stakes: float, i: int, j: int) -> float:
    """How much swapping two players changes the game, as a share of the stakes; or at least `NEAR`.

    It is 0 if they are interchangeable but for rounding.
    """
    starts, payoffs, etas = batch.starts, batch.payoffs[:, game], batch.eta[min(game, len(batch.eta) - 1)]
    own, stride_i, stride_j = starts[i + 1] - starts[i], _stride(starts, i), _stride(starts, j)
    if own != starts[j + 1] - starts[j] or not (stakes > 0 and etas[i] > 0):
        return NEAR
    gap, span = abs(etas[j] / etas[i] - 1), stakes / etas[i]
    for cell in range(payoffs.shape[1]):
        swapped = cell + (cell // stride_j % own - cell // stride_i % own) * (stride_i - stride_j)
        for k in range(len(payoffs)):
            paid, other = payoffs[k, cell], payoffs[j if k == i else i if k == j else k, swapped]
            gap = max(gap, abs(paid - other) / span - SAME * (abs(paid) / span + 1))
        if gap >= NEAR:
            return NEAR
    prior, origin = (
        batch.prior[min(game, len(batch.prior) - 1)],
        batch.origin[min(game, len(batch.origin) - 1)],
    )
    for a in range(own):
        if prior[starts[i] + a] != prior[starts[j] + a] or origin[starts[i] + a] != origin[starts[j] + a]:
            return NEAR
    return float(gap)


@helper
def _stride(starts: Ints, player: int) -> int:
    """The number of joint actions of the players after this one."""
    stride = 1
    for j in range(player + 1, len(starts) - 1):
        stride *= starts[j + 1] - starts[j]
    return stride


@helper
def store(work: form.Work, g: int, state: Any, track: Floats, residual: float, game: int, ends: Ends) -> None:
    """Write where the curve in lane `g` ended."""
    logs, legal, notes = lane(work.logs, g), lane(work.legal, g), ends.notes[game]
    for a in range(len(legal)):
        ends.logs[game, a] = logs[a] if legal[a] else -np.inf
    ends.status[game], notes[0], notes[1] = state.status, residual, state.stakes
    notes[2], notes[3] = track[POINT, len(legal)], state.turned_back


@helper
def _own_action_last(starts: Ints, player: int, payoffs: Floats, out: Floats) -> None:
    own, after = starts[player + 1] - starts[player], _stride(starts, player)
    for block in range(0, len(payoffs), own * after):
        for a in range(own):
            for k in range(after):
                out[np.uint64(block + k * own + a)] = payoffs[np.uint64(block + a * after + k)]


@kernel
def expected_payoffs(starts: Ints, payoffs: Floats, policies: Floats, gains: Floats, pairs: Floats) -> None:
    """Each action's expected payoff to its player, `gains` (G, A), under `policies` (G, A).

    `pairs[g, a, b]` is that of action a when another player takes action b, and otherwise 0.
    """
    (players, games, cells), actions = payoffs.shape, policies.shape[1]
    work = form.workspace(None, players, actions, cells)
    for game in range(games):
        for i in range(players):
            _own_action_last(starts, i, payoffs[i, game], work.tables[i])
        for a in range(actions):
            work.policy[a] = policies[game, a]
        form.contract(starts, work)
        for i in range(players):
            for a in range(starts[i], starts[i + 1]):
                gains[game, a] = work.gains[a]
                for b in range(actions):
                    pairs[game, a, b] = 0.0 if starts[i] <= b < starts[i + 1] else work.columns[b, a]


@kernel
def flows(starts: Ints, policies: Floats, indptr: Ints, indices: Ints, data: Floats, out: Floats) -> None:
    """Add to `out[a, s]` the row of the CSR transitions that is expected in state s after action a."""
    players, cells = len(starts) - 1, _stride(starts, -1)
    played, after = starts[:-1].copy(), np.ones(players)
    for s in range(len(policies)):
        for row in range(s * cells, (s + 1) * cells):
            for i in range(players - 1, 0, -1):
                after[i - 1] = after[i] * policies[s, played[i]]
            before = 1.0
            for i in range(players):
                chance, target = before * after[i], out[played[i], s]
                for k in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
                    target[np.uint64(indices[k])] += chance * data[k]
                before *= policies[s, played[i]]
            for i in range(players - 1, -1, -1):  # on to the next joint action
                played[i] += 1
                if played[i] < starts[i + 1]:
                    break
                played[i] = starts[i]


@kernel
def flow_gains(table: Floats, player: Ints, values: Floats, out: Floats) -> None:
    """`out[s, a, k]` is `table[a, s] @ values[k, player[a]]`. For so few k, BLAS spends longer on copying."""
    for a in range(len(table)):
        for s in range(len(out)):
            for k in range(len(values)):
                row, own, total = table[a, s], values[k, player[a]], 0.0
                for target in range(len(row)):
                    total += row[target] * own[target]
                out[s, a, k] = total


@kernel
def arrives(states: Any, residual: float) -> bool:
    """`_tracer.arrives`, for equations in Python. `states` holds one state."""
    return tracer.arrives(states[0], residual)


@kernel
def begin(states: Any, track: Floats, stakes: float, limit: int, may_turn_back: bool) -> None:
    """`_tracer.begin`, likewise."""
    tracer.begin(states[0], track, stakes, limit, may_turn_back, tracer.LONGEST_STEP)


@kernel
def advance(states: Any, track: Floats, trail: Floats, residual: float, determinant: float) -> None:
    """`_tracer.advance`, likewise."""
    tracer.advance(states[0], track, trail, residual, determinant)
