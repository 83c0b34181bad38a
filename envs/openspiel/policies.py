"""OpenSpiel's policies as tables."""

from collections.abc import Iterator
from itertools import chain, product
from typing import Any

import numpy as np

from ..checks import SUM_TOLERANCE, Floats
from ..game import Game
from ..trees._describe import NO_MOVE
from ..trees.nodes import MAX_NODES
from ._graph import StateGraph
from ._markov import START
from ._replay import Replay
from ._steps import child, choices, is_public
from ._tree import decision_labels


def is_openspiel_policy(policy: Any) -> bool:
    """Whether `policy` is one of OpenSpiel's, from Python or C++. One of them serves every seat."""
    return hasattr(policy, "action_probabilities")


def openspiel_table(game: Game, seat: int, policy: Any) -> Floats:
    """(points, actions): what `policy` plays in `seat`; uniform where the seat has no move."""
    source, legal = _source(game, policy), game.legal[seat]
    table = legal / legal.sum(axis=1, keepdims=True)
    known = np.zeros(len(table), dtype=bool)
    decisions = _states if game.simultaneous else _information_sets
    for point, state, columns in decisions(game, seat, source):
        row = np.zeros(table.shape[1])
        if columns:
            chances = _chances(policy, state, seat, game.point_labels[seat][point])
            row[list(columns.values())] = [chances.get(action, 0.0) for action in columns]
            if known[point] and np.abs(row - table[point]).max() > SUM_TOLERANCE:
                raise ValueError(
                    f"player_{seat}'s OpenSpiel policy differs between two histories that reach the state "
                    f"{game.point_labels[seat][point]!r}; import the game as a tree, with markov=False"
                )
            table[point] = row
        known[point] = True
    missed = game.live_points(seat) & ~known
    if missed.any() and game.point_labels[seat][int(missed.argmax())] != NO_MOVE:
        raise _other_game(game, source)
    return np.asarray(table)


def _source(game: Game, policy: Any) -> Any:
    import pyspiel

    own = getattr(policy, "game", None)
    if game.source is not None and str(own) != game.source:
        return pyspiel.load_game(game.source)
    if not isinstance(own, pyspiel.Game):
        raise ValueError(
            f"an OpenSpiel {type(policy).__name__} does not say which game it plays, so it needs a game "
            "straight from envs.from_openspiel"
        )
    return own


def _other_game(game: Game, source: Any) -> ValueError:
    return ValueError(
        f"the OpenSpiel policy is for {source}, whose decisions are not those of {game.name!r}; "
        f"use it with envs.from_openspiel({str(source)!r})"
    )


def _chances(policy: Any, state: Any, seat: int, label: Any) -> dict[int, float]:
    import pyspiel

    try:
        if not isinstance(policy, pyspiel.Policy):
            chances = policy.action_probabilities(state, seat)
        elif not state.is_simultaneous_node():
            chances = policy.action_probabilities(state)
        elif isinstance(policy, pyspiel.TabularPolicy):
            chances = policy.action_probabilities(state.information_state_string(seat))
        else:
            chances = policy.get_state_policy(state, seat)
    except (LookupError, pyspiel.SpielError):
        chances = {}
    if not chances:
        raise ValueError(
            f"the OpenSpiel policy has no entry for player_{seat} at {label!r}; "
            f"it must be a whole policy for {state.get_game()}"
        )
    return dict(chances)


def _information_sets(game: Game, seat: int, source: Any) -> Iterator[tuple[int, Any, dict[int, int]]]:
    """Each of the seat's information sets, a history in it, and the column of each action there."""
    points, public = {str(label): k for k, label in enumerate(game.point_labels[seat])}, is_public(source)
    stack, seen = [source.new_initial_state()], set()
    while stack:
        state = stack.pop()
        if state.is_chance_node():
            stack += [state.child(action) for action, _ in state.chance_outcomes()]
        elif not state.is_terminal():
            stack += [child(state, actions) for actions in product(*choices(state))]
            if state.is_simultaneous_node() or state.current_player() == seat:
                label, actions = decision_labels(state, seat, public)
                if label not in points:
                    raise _other_game(game, source)
                if label not in seen:
                    seen.add(label)
                    columns = _columns(game.action_names[seat][points[label]], actions)
                    if columns is None:
                        raise _other_game(game, source)
                    yield points[label], state, {} if None in columns else columns


def _columns(names: Any, actions: dict[str, Any]) -> dict[Any, int] | None:
    """Where each action's name is among `names`, as it is or in the catalogue's lower case."""
    offered = {name: k for k, name in enumerate(names) if name is not None}
    columns = {action: offered.get(name, offered.get(name.lower(), -1)) for name, action in actions.items()}
    return columns if sorted(columns.values()) == sorted(offered.values()) else None


def _states(game: Game, seat: int, source: Any) -> Iterator[tuple[int, Any, dict[int, int]]]:
    """The same for a Markov game, with several histories of each state."""
    first = source.new_initial_state()
    if len(game.legal[seat]) == 1:
        actions = first.legal_actions(seat) if first.is_simultaneous_node() else []
        if len(actions) != game.legal[seat].shape[1] or source.max_game_length() > 1:
            raise _other_game(game, source)
        yield 0, first, {action: k for k, action in enumerate(actions)}
        return
    if not is_public(source):
        raise _other_game(game, source)
    graph, points = StateGraph(source, None, MAX_NODES), dict[str, list[int]]()
    labels, axis = graph.labels(), {action: k for k, action in enumerate(graph.actions(seat))}
    for point, label in enumerate(game.point_labels[seat]):
        points.setdefault(str(label).removeprefix(START), []).append(point)
    if points.keys() != set(labels) or max(len(axis), 1) != game.legal[seat].shape[1]:
        raise _other_game(game, source)
    listed = ((state, number) for number, state in enumerate(graph.states) if graph.moves[number])
    others = ((state, number) for state, number, _, _ in Replay(graph).other_histories())
    for state, number in chain(listed, others):
        columns = {action: axis[action] for action in choices(state)[seat] if action is not None}
        for point in points[labels[number]]:
            yield point, state, columns
