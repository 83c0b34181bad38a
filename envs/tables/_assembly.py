"""A Markov game from its cells, and from what the plays show of its states."""

from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from .._episodes import UNMARKED
from .._names import Contexts
from ..checks import Bools, Floats, Ints, Labels, Pair, first
from ..markov import GeneralSumGame, MarkovGame
from ..simultaneous import SimultaneousGame
from ._game_table import Cells, afford, check_spelling
from ._labels import BLANK, UNKNOWN, Coded, in_context, one_of_each
from ._log import Log
from ._plays import END
from ._transition_table import read_transitions
from .options import Options


def build_game(cells: Cells, log: Log | None, options: Options, horizon: int | None) -> SimultaneousGame:
    """The game of `cells`, with the terminal states, contexts and first states of the plays."""
    if log is None and options.contexts:
        raise ValueError("contexts are columns of the plays; pass plays= as well")
    states, matrix, contexts, terminals = _states(cells, log, options, horizon)
    moves = None
    if options.transitions is not None:
        moves, terminals = read_transitions(options.transitions, cells, options)
    if log is not None and horizon is None and options.discount == 1 and not terminals:
        log.table.check(log.endings.unmarked, "terminated", UNMARKED)
        raise ValueError(
            f"no episode in {log.table.name} ends, and with discount 1 some must; add a next_state column "
            "that names the endings, or give a discount below 1, or a horizon"
        )
    names = [name for name in cells.names if name is not None]
    paid, _, *actions, columns = cells.values.shape
    afford((len(states) + len(terminals), *actions), paid * columns)

    rows = np.concatenate([matrix, np.zeros(len(terminals), dtype=int)])
    values = cells.values[:, rows]
    values[:, len(states) :] = 0.0
    values = values[0] if paid == 1 else values
    features = values[..., [name is not None for name in cells.names]]
    terminal = np.arange(len(rows)) >= len(states)
    labels = [*states, *terminals]
    # A formula acts on each player's own values, whatever their sum.
    zero_sum = options.zero_sum if options.formula is None else False
    build: Any = MarkovGame if paid == 1 else partial(GeneralSumGame, zero_sum=zero_sum)
    game: SimultaneousGame = build(
        features,
        transitions=moves,
        horizon=horizon,
        discount=1.0 if options.discount is None else options.discount,
        known_reward=values[..., cells.names.index(None)] if None in cells.names else None,
        initial=None if log is None or horizon == 1 else first_states(log, labels, terminal, horizon),
        terminal=terminal,
        legal=[mask[rows] | terminal[:, None] for mask in cells.legal],
        state_labels=_numbered(labels),
        action_labels=[_numbered(axis) for axis in cells.actions],
        feature_names=names,
        name=cells.name,
        seat_names=options.seat_names(len(actions)),
        contexts={name: np.pad(column, (0, len(terminals)), "edge") for name, column in contexts.items()},
    )
    return game


def split_game(game: SimultaneousGame, log: Log) -> SimultaneousGame:
    """A game that is already built, with a copy of each state for each context in the plays."""
    named = in_context(None, log.contexts)
    assert named is not None
    examples = one_of_each(None, log.contexts)
    copy, own = copied(game, len(examples))
    plain, live = list(map(str, game.state_labels)), ~game.terminal[own]
    contexts = [(name, column.take(examples[copy[live]])) for name, column in log.contexts]
    alone = log.state is None and np.sum(~game.terminal) == 1
    states = in_context(None if alone else Coded(own[live], plain), contexts)
    assert states is not None
    shares = np.bincount(named.codes, log.count)[named.codes[examples]] / log.count.sum()
    labels = [*map(states.label, range(live.sum())), *(plain[i] for i in own[~live])]
    return with_states(game, copy, own, shares, labels, log.context_values(examples[copy]))


def copied(game: SimultaneousGame, copies: int) -> Pair[Ints]:
    """For each state of so many copies, its copy and its state in `game`. All share the terminal ones."""
    live, ends = np.flatnonzero(~game.terminal), np.flatnonzero(game.terminal)
    afford((copies * len(live), *game.shape[1:]), game.features.size // game.live.size + 1)
    copy = np.pad(np.repeat(np.arange(copies), len(live)), (0, len(ends)))
    return copy, np.concatenate([np.tile(live, copies), ends])


def with_states(
    game: SimultaneousGame,
    copy: Ints,
    own: Ints,
    shares: Floats | None,
    labels: Labels | None,
    contexts: Contexts,
) -> SimultaneousGame:
    """A game of the states `own` of `game`. Play stays within a `copy`, and starts there by `shares`."""
    transitions, ends = None, game.terminal[own]
    if game.kernel is not None and shares is not None:
        renumbered = np.empty((len(shares), game.shape[0]), dtype=int)
        renumbered[copy, own], renumbered[:, own[ends]] = np.arange(len(own)), np.flatnonzero(ends)
        rows = np.arange(game.kernel.shape[0]).reshape(-1, game.shape[0], game.live[0].size)[:, own]
        copies = np.broadcast_to(copy[:, None], rows.shape).ravel()
        moves = game.kernel[rows.ravel()].tocoo()
        targets = renumbered[copies[moves.row], moves.col]
        transitions = sparse.csr_array((moves.data, (moves.row, targets)), (rows.size, len(own)))
    axis = 0 if game.zero_sum else 1
    return game.replace(
        features=game.features.take(own, axis),
        known_reward=None if game.known_reward is None else game.known_reward.take(own, axis),
        totals=None if game.totals is None else game.totals[own],
        transitions=transitions,
        initial=None if shares is None else game.initial[own] * shares[copy],
        terminal=ends,
        legal=[mask[own] for mask in game.legal],
        state_labels=labels,
        contexts={name: column[own] for name, column in game.contexts.items()} | dict(contexts),
        observations=None,
        renderer=None,
    )


def _numbered(labels: Labels) -> Labels:
    return range(len(labels)) if all(label == str(i) for i, label in enumerate(labels)) else labels


def _states(
    cells: Cells, log: Log | None, options: Options, horizon: int | None
) -> tuple[Labels, Ints, Contexts, list[str]]:
    """The states with play, each one's matrix in `cells`, its contexts, and the terminal states."""
    states = cells.states or ["0"]
    matrix: Ints = np.arange(len(states))
    values: Contexts = {}
    if log is None:
        return states, matrix, values, []
    table, own = log.table, cells.plain_states is not None
    state, plain = None, cells.plain_states or []
    if log.state is not None:
        state = (
            Coded(table.indices("state", log.state, "state", plain), plain)
            if own
            else log.state.merged(log.count)
        )
        plain = state.labels

    terminals: list[str] = []
    ended, rows = log.endings.ended.copy(), np.arange(len(table))
    if log.next_state is not None and state is not None:
        following = log.next_state.within(plain)
        outside = following == UNKNOWN
        if outside.any():
            slips = Coded(np.where(outside, log.next_state.codes, BLANK), log.next_state.labels)
            check_spelling(table, "next_state", slips, plain)
            terminals += slips.merged(log.count).labels
        ended &= ~outside
        if log.contexts:
            rows = np.concatenate([rows, np.flatnonzero(following >= 0)])
            state = Coded(np.concatenate([state.codes, following[following >= 0]]), plain)
    if ended.any() and END not in terminals:
        terminals.append(END if END not in plain else "(end)")

    if state is not None and not own and len(plain) > 1 and cells.names:
        table.notes.append(f"The game table has no state column, so it applies to all {len(plain):,} states.")
    if log.contexts or (state is not None and not own):
        if own and state is None:
            raise ValueError(f"the game table has a state column, and {table.name} has none; add it")
        contexts = [(name, column.take(rows)) for name, column in log.contexts]
        named = in_context(state, contexts)
        assert named is not None
        examples = one_of_each(state, contexts)
        states = [named.labels[code] for code in named.codes[examples].tolist()]
        matrix = np.zeros(len(states), dtype=int)
        if key := in_context(state if own else None, [pair for pair in contexts if pair[0] in cells.keyed]):
            found = key.within(cells.states or [])
            own_rows = Coded(key.codes[: len(table)], key.labels)
            table.indices("state", own_rows, "row in the game table for", cells.states or [])
            if (found < 0).any():
                raise ValueError(
                    f"the game table has no rows for the next state {key.label(first(found < 0)[0])!r}"
                )
            matrix = found[examples]
        values = log.context_values(rows[examples])
    return states, matrix, values, terminals


def first_states(log: Log, labels: Labels, terminal: Bools, horizon: int | None) -> Floats | None:
    """Where episodes begin: at step 0, or else wherever plays outnumber arrivals."""

    def totals(column: Coded | None, rows: Any) -> Floats:
        named = in_context(column, log.contexts)
        index = np.zeros(len(log.table), dtype=int) if named is None else named.within(labels)
        rows = np.flatnonzero(rows & (index >= 0))
        return np.asarray(np.bincount(index[rows], log.count[rows], len(labels)), dtype=float)

    if horizon is not None and log.step is not None:
        starts = totals(log.state, log.step == 0)
    elif log.next_state is not None:
        goes_on = ~log.flag("truncated") & ~log.flag("terminated")
        starts = (totals(log.state, True) - totals(log.next_state, goes_on)).clip(0)
    else:
        return None
    starts[terminal] = 0.0
    return starts / starts.sum() if starts.any() else None
