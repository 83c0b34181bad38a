"""Checks on a Markov game's transitions, and their one sparse form."""

from typing import Any

import numpy as np
from scipy import sparse

from .checks import SUM_TOLERANCE, Bools, expect_shape, numbers


def axis_names(players: int) -> list[str]:
    """What errors call each player's axis of actions."""
    return ["m", "n"] if players == 2 else [f"a_{player + 1}" for player in range(players)]


def as_kernel(transitions: Any, live: Bools, horizon: int | None) -> sparse.csr_array:
    """Checked transitions as one sparse (K * S * joint actions, S) matrix; K is 1, or H if they vary by step.

    `live` (S, a_1, ..., a_N) marks the cells that can be played. The rows of the others are left empty.
    """
    states, axes = len(live), ["S", *axis_names(live.ndim - 1)]
    if sparse.issparse(transitions):
        shapes: dict[str, tuple[int, ...]] = {f"({'*'.join(axes)}, S)": (live.size, states)}
        if horizon:
            shapes[f"(H*{'*'.join(axes)}, S)"] = (horizon * live.size, states)
        if transitions.shape[-1 - live.ndim :] == (*live.shape, states):
            transitions = transitions.reshape(-1, states)
        expect_shape("sparse transitions", transitions.shape, shapes)
        if transitions.dtype.kind == "c":
            raise ValueError("transitions must be an array of real numbers: it holds complex numbers")
        kernel = sparse.csr_array(transitions, dtype=np.float64, copy=True)
        kernel.sum_duplicates()
    else:
        dense = numbers("transitions", transitions)
        shapes = {f"({', '.join(axes)}, S)": (*live.shape, states)}
        if horizon:
            shapes[f"(H, {', '.join(axes)}, S)"] = (horizon, *live.shape, states)
        expect_shape("transitions", dense.shape, shapes)
        kernel = sparse.csr_array(dense.reshape(-1, states))

    blocks = kernel.shape[0] // live.size
    playable = np.tile(live.ravel(), blocks)

    def cell(row: int) -> str:
        h, s, *actions = np.unravel_index(row, (blocks, *live.shape))
        return f"state {s}, actions {tuple(map(int, actions))}" + (f", step {h}" if blocks > 1 else "")

    if (bad := np.flatnonzero(~((kernel.data >= 0) & (kernel.data < np.inf)))).size:
        row = int(np.searchsorted(kernel.indptr, bad[0], side="right")) - 1
        found = "NaN" if np.isnan(kernel.data[bad[0]]) else f"{kernel.data[bad[0]]:g}"
        raise ValueError(
            f"transitions has {found} at {cell(row)}; a probability must be finite and not negative"
        )
    totals = kernel.sum(axis=1)
    if (bad := np.flatnonzero(playable & (np.abs(totals - 1) > SUM_TOLERANCE))).size:
        raise ValueError(
            f"transitions from {cell(bad[0])} sum to {totals[bad[0]]:.9g}; "
            "each row must sum to 1 over the next states"
        )
    scale = np.where(np.abs(totals - 1) < 1e-14, 1.0, totals)
    kernel.data *= np.repeat(playable / np.where(playable, scale, 1.0), np.diff(kernel.indptr))
    kernel.eliminate_zeros()
    kernel.data.flags.writeable = False
    return kernel


def endless_states(kernel: sparse.csr_array, terminal: Bools, legal: Bools, seat: int) -> Bools:
    """The states from which `seat`, whose legal actions are `legal`, can avoid the end for ever.

    Works back from the terminal states: an action is lost once some reply may lead to a state
    that has no action left.
    """
    states, actions = legal.shape
    replies = kernel.shape[0] // legal.size
    shape = (states, actions, replies) if seat == 0 else (states, replies, actions)
    into = kernel.tocsc()
    safe = legal & ~terminal[:, None]
    endless = ~terminal
    frontier = np.flatnonzero(terminal)
    while frontier.size:
        cells = np.unravel_index(into[:, frontier].indices, shape)
        safe[cells[0], cells[1 + seat]] = False
        touched = np.unique(cells[0])
        frontier = touched[endless[touched] & ~safe[touched].any(axis=1)]
        endless[frontier] = False
    return endless
