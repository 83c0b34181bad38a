"""An OpenSpiel game as a tree of all its histories."""

import math
import random
from typing import Any

import numpy as np

from ..game import Game
from ..markov import GeneralSumGame, MarkovGame
from ..trees._describe import SHARED_NAMES, WAIT
from ..trees._tokens import distinct
from ..trees.nodes import MAX_DEPTH
from ..trees.tree import TreeGame
from ._steps import (
    Actions,
    Amounts,
    Features,
    TooLarge,
    added,
    as_array,
    child,
    is_public,
    move_at_random,
    names_of,
    seats_paid,
    with_seats,
)

PROBES = 20
#: A game is refused at once if random play puts its size this many times past the limit.
HOPELESS = 1000


def as_tree(game: Any, features: Features | None, limit: int) -> Game:
    """The tree of `game`, or its normal form if it is one simultaneous move."""
    _probe(game, limit)
    public, players = is_public(game), game.num_players()
    used: list[set[tuple[int, str]]] = [set() for _ in range(players)]
    # A node to fill, the state before it, the move from there, the step so far, and earlier steps' features.
    stack: list[tuple[dict[str, Any], Any, Any, tuple[Any, Actions] | None, Amounts]] = []

    def decision(state: Any, seat: int) -> dict[str, Any]:
        """A node whose actions lead to OpenSpiel's numbers for them, until their subtrees are known."""
        label, actions = decision_labels(state, seat, public)
        used[seat].update((-1 if a is None else a, name) for name, a in actions.items())
        return {"seat": seat, "infoset": label, "actions": actions}

    def later(state: Any, move: Any, step: tuple[Any, Actions] | None, total: Amounts) -> dict[str, Any]:
        node: dict[str, Any] = {}
        stack.append((node, state, move, step, total))
        return node

    def played(state: Any, actions: Actions, total: Amounts) -> dict[str, Any]:
        return later(state, actions, (state, actions), total)

    def in_turn(state: Any, nodes: list[dict[str, Any]], chosen: Actions, total: Amounts) -> dict[str, Any]:
        """Simultaneous decisions as a chain, in which nobody sees what was `chosen` before."""
        if len(chosen) == players:
            return played(state, chosen, total)
        node = nodes[len(chosen)]
        following = {name: in_turn(state, nodes, (*chosen, a), total) for name, a in node["actions"].items()}
        return node | {"actions": following}

    root, returns, count = later(game.new_initial_state(), None, None, {}), [], 0
    totals: list[Amounts] = []
    while stack:
        node, state, move, step, total = stack.pop()
        if move is not None:
            state = child(state, move) if isinstance(move, tuple) else state.child(move)
        count += 1
        if count + len(stack) > limit or state.move_number() > MAX_DEPTH:
            raise _too_large(limit)
        if features is not None and step is not None and not state.is_chance_node():
            total = added(total, features(*step, state))
        if state.is_terminal():
            returns.append(state.returns())
            totals.append(total)
        elif state.is_chance_node():
            node["chance"] = [(p, later(state, a, step, total)) for a, p in state.chance_outcomes()]
        elif state.is_simultaneous_node():
            offers = [decision(state, seat) for seat in range(players)]
            if math.prod(len(offer["actions"]) for offer in offers) > limit:
                raise _too_large(limit)
            node.update(in_turn(state, offers, (), total))
        else:
            seat = state.current_player()
            node.update(decision(state, seat))
            before, after = (None,) * seat, (None,) * (players - 1 - seat)
            node["actions"] = {
                name: played(state, (*before, a, *after), total) for name, a in node["actions"].items()
            }

    # The leaves were met last to first.
    names = [] if features is None else names_of(reversed(totals))
    seats = players if features is None else seats_paid(returns, features, players)
    table = as_array(totals[::-1], names, seats)
    known = np.array(returns[::-1]).T if features is None else None
    options = {"name": game.get_type().short_name, "feature_names": names}
    axes = [[label for _, label in sorted(pairs)] for pairs in used]
    if game.new_initial_state().is_simultaneous_node() and len(returns) == count - 1:
        shape = (seats, 1, *map(len, axes))
        return (MarkovGame if seats == 1 else GeneralSumGame)(
            with_seats(table.reshape(*shape, len(names))),
            known_reward=None if known is None else known.reshape(shape),
            horizon=1,
            action_labels=axes,
            **options,
        )
    ordered = [axis if 0 < len(axis) == len(set(axis)) <= SHARED_NAMES else None for axis in axes]
    return TreeGame(root, features=with_seats(table), known_reward=known, action_labels=ordered, **options)


def decision_labels(state: Any, seat: int, public: bool) -> tuple[str, dict[str, Any]]:
    """The label of the seat's information set, and its actions by name. It waits if it has none."""
    label = state.history_str() if public else state.information_state_string(seat)
    actions = state.legal_actions(seat)
    names = distinct([state.action_to_string(seat, a) for a in actions], actions)
    return label or "start", dict(zip(names, actions, strict=True)) or {WAIT: None}


def _too_large(limit: int) -> TooLarge:
    return TooLarge(
        f"the game has more than max_nodes={limit:,} histories, or one of over {MAX_DEPTH:,} moves; "
        "choose parameters that make it smaller, or markov=True if it has perfect information"
    )


def _probe(game: Any, limit: int) -> None:
    """Refuse a vast game by Knuth's (1975) estimate: the product of the choices along random play."""
    rng = random.Random(0)
    for _ in range(PROBES):
        state, size = game.new_initial_state(), 1
        for _ in range(MAX_DEPTH):
            if state.is_terminal():
                break
            size *= move_at_random(state, rng)
            if size > HOPELESS * PROBES * limit:
                raise _too_large(limit)
