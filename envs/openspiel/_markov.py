"""An OpenSpiel game as a Markov game."""

import math

import numpy as np
from scipy import sparse

from ..checks import affordable, check_joint_actions
from ..markov import GeneralSumGame, MarkovGame
from ..simultaneous import SimultaneousGame, offered
from ..trees._describe import WAIT
from ._replay import Replay
from ._steps import as_array, names_of, seats_paid, with_seats

#: Begins the label of a first state's copy, which play never returns to.
START = "start: "


def as_markov_game(replay: Replay) -> SimultaneousGame:
    """The game of `replay.graph`, in which each episode's rewards add up to what OpenSpiel pays.

    A reward cannot depend on the step, so L(s), what is paid if time runs out in s, enters as a potential:
    a step from s to s' pays L(s') - L(s) more. That adds up to L at the last state, less L at the first,
    and changes no policy (Ng, Harada and Russell 1999). A first state with L != 0 gets a copy with L = 0.
    """
    replay.verify()
    graph, has_features = replay.graph, replay.graph.features is not None
    players = graph.game.num_players()
    seats = seats_paid(list(graph.returns), graph.features, players)
    axes = [graph.actions(seat) for seat in range(players)]
    columns = [{None: 0} | {action: k for k, action in enumerate(axis)} for axis in axes]
    copied = [s for s in graph.starts if any(replay.at_limit.get(s, {}).values())]
    originals = [*range(len(graph.states)), *copied]
    states, actions = len(originals), [len(axis) or 1 for axis in axes]
    check_joint_actions(actions)
    joint, strides = math.prod(actions), [math.prod(actions[seat + 1 :]) for seat in range(players)]

    listed = [
        (row * joint + sum(columns[seat][a] * strides[seat] for seat, a in enumerate(played)), move)
        for row, original in enumerate(originals)
        for played, moves in graph.moves[original].items()
        for move in moves
    ]
    cells = np.array([cell for cell, _ in listed])
    _, probabilities, pays, following = zip(*(move for _, move in listed), strict=True)
    names = names_of([*pays, *replay.at_limit.values()])
    size = " x ".join(f"{count:,}" for count in actions)
    affordable(f"{states:,} states of {size} actions", 8.0 * states * joint * (seats * len(names) + 2))
    potential = as_array([replay.at_limit.get(s, {}) for s in range(states)], names, seats)
    amounts = as_array(pays, names, seats) + potential[:, list(following)] - potential[:, cells // joint]
    expected = np.zeros((seats, states * joint, len(names)))
    np.add.at(expected.swapaxes(0, 1), cells, (np.array(probabilities)[:, None] * amounts).swapaxes(0, 1))
    table = with_seats(expected.reshape(seats, states, *actions, len(names)))

    live = np.isin(np.arange(states * joint), cells).reshape(states, *actions)
    initial, labels = np.zeros(states), graph.labels()
    for s, probability in graph.starts.items():
        initial[len(labels) + copied.index(s) if s in copied else s] = probability
    return (MarkovGame if seats == 1 else GeneralSumGame)(
        table if has_features else table[..., :0],
        known_reward=None if has_features else table[..., 0],
        feature_names=names if has_features else None,
        transitions=sparse.csr_array((probabilities, (cells, following)), shape=(live.size, states)),
        horizon=replay.horizon,
        initial=initial,
        terminal=~live.reshape(states, -1).any(axis=1),
        legal=offered(live),
        state_labels=[*labels, *(START + labels[s] for s in copied)],
        action_labels=[list(axis.values()) or [WAIT] for axis in axes],
        name=graph.game.get_type().short_name,
    )
