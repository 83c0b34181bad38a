"""An OpenSpiel game as a Markov game."""

import numpy as np
from scipy import sparse

from ..checks import affordable
from ..trees._describe import WAIT
from ..trees._tokens import zero_sum
from ._imported import ImportedMarkovGame
from ._replay import Replay
from ._steps import as_array, names_of

#: Begins the label of a first state's copy, which play never returns to.
START = "start: "


def as_markov_game(replay: Replay) -> ImportedMarkovGame:
    """The game of `replay.graph`, in which each episode's rewards add up to what OpenSpiel pays.

    A reward cannot depend on the step, so L(s), what is paid if time runs out in s, enters as a potential:
    a step from s to s' pays L(s') - L(s) more. That adds up to L at the last state, less L at the first,
    and changes no policy (Ng, Harada and Russell 1999). A first state with L != 0 gets a copy with L = 0.
    """
    replay.verify()
    graph, has_features = replay.graph, replay.graph.features is not None
    if graph.returns:
        zero_sum(list(graph.returns))
    axes = graph.actions(0), graph.actions(1)
    columns = [{None: 0} | {action: k for k, action in enumerate(axis)} for axis in axes]
    copied = [s for s in graph.starts if any(replay.at_limit.get(s, {}).values())]
    originals = [*range(len(graph.states)), *copied]
    states, m, n = len(originals), len(axes[0]) or 1, len(axes[1]) or 1

    listed = [
        ((row * m + columns[0][a]) * n + columns[1][b], move)
        for row, original in enumerate(originals)
        for (a, b), moves in graph.moves[original].items()
        for move in moves
    ]
    cells = np.array([cell for cell, _ in listed])
    _, probabilities, pays, following = zip(*(move for _, move in listed), strict=True)
    names = names_of([*pays, *replay.at_limit.values()])
    affordable(f"{states:,} states of {m:,} x {n:,} actions", 8.0 * states * m * n * (len(names) + 2))
    potential = as_array([replay.at_limit.get(s, {}) for s in range(states)], names)
    amounts = as_array(pays, names) + potential[list(following)] - potential[cells // (m * n)]
    expected = np.zeros((states * m * n, len(names)))
    np.add.at(expected, cells, np.array(probabilities)[:, None] * amounts)
    table = expected.reshape(states, m, n, len(names))

    live = np.isin(np.arange(states * m * n), cells).reshape(states, m, n)
    initial, labels = np.zeros(states), graph.labels()
    for s, probability in graph.starts.items():
        initial[len(labels) + copied.index(s) if s in copied else s] = probability
    return ImportedMarkovGame(
        table if has_features else table[..., :0],
        known_reward=None if has_features else table[..., 0],
        feature_names=names if has_features else None,
        transitions=sparse.csr_array((probabilities, (cells, following)), shape=(live.size, states)),
        horizon=replay.horizon,
        initial=initial,
        terminal=~live.any(axis=(1, 2)),
        legal=(live.any(axis=2), live.any(axis=1)),
        state_labels=[*labels, *(START + labels[s] for s in copied)],
        action_labels=[list(axis.values()) or [WAIT] for axis in axes],
        name=graph.game.get_type().short_name,
    )
