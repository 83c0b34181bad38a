"""Small games imported from OpenSpiel."""

import random
from typing import Any

from ..checks import needs_extra, position, whole
from ..markov import MarkovGame, matrix_game
from ._describe import SHARED_NAMES
from ._tokens import distinct, zero_sum
from .nodes import MAX_DEPTH, MAX_NODES
from .tree import TreeGame

PROBES = 20
#: A game is refused at once if random play puts its size this many times past the limit.
HOPELESS = 1000


def from_openspiel(game: Any, *, max_nodes: int = 1_000_000) -> MarkovGame | TreeGame:
    """A two-player zero-sum or constant-sum OpenSpiel game, with player 0's returns as the known reward.

    A matrix game becomes a `MarkovGame`, and any other a `TreeGame`. Information sets are labelled by
    OpenSpiel's information state, or by the history where information is perfect. Of two simultaneous
    moves player 0's comes first, unseen.

    Args:
        game: A `pyspiel.Game`, or a string for `pyspiel.load_game` such as "liars_dice(dice_sides=3)".
        max_nodes: The most histories to list, up to 2,000,000.
    """
    try:
        import pyspiel
    except ImportError as error:
        raise needs_extra("from_openspiel", "openspiel", error) from None
    limit = min(whole("max_nodes", max_nodes), MAX_NODES)
    if not isinstance(game, str | pyspiel.Game):
        raise TypeError(f"game is a {type(game).__name__}; it must be a pyspiel.Game or its name")
    try:
        if isinstance(game, str):
            position("OpenSpiel game", game.partition("(")[0], pyspiel.registered_names())
        loaded = pyspiel.load_game(game) if isinstance(game, str) else game
        kind = loaded.get_type()
        if loaded.num_players() != 2 or kind.dynamics == kind.Dynamics.MEAN_FIELD:
            raise ValueError(f"the game has {loaded.num_players()} players; it must have two")
        if kind.chance_mode == kind.ChanceMode.SAMPLED_STOCHASTIC:
            raise ValueError("the game samples its chance moves, and a tree needs their probabilities")
        public = kind.information == kind.Information.PERFECT_INFORMATION
        if not (public or kind.provides_information_state_string):
            raise ValueError("the game hides information, but does not name its information states")
        _probe(loaded, limit)
        return _listed(loaded, public, limit)
    except (ValueError, pyspiel.SpielError) as error:
        raise ValueError(f"cannot import {game} from OpenSpiel: {error}") from None


def _too_large(limit: int) -> ValueError:
    return ValueError(
        f"the game has more than max_nodes={limit:,} histories, or one of over {MAX_DEPTH:,} moves; "
        "choose parameters that make it smaller"
    )


def _probe(game: Any, limit: int) -> None:
    """Refuse a vast game by Knuth's (1975) estimate: the product of the choices along random play."""
    rng = random.Random(0)
    for _ in range(PROBES):
        state, size = game.new_initial_state(), 1
        for _ in range(MAX_DEPTH):
            if state.is_terminal():
                break
            actions = state.legal_actions()
            size *= len(actions)
            if size > HOPELESS * PROBES * limit:
                raise _too_large(limit)
            state.apply_action(rng.choice(actions))


def _listed(game: Any, public: bool, limit: int) -> MarkovGame | TreeGame:
    used: tuple[set[tuple[int, str]], ...] = (set(), set())

    def decision(state: Any, seat: int) -> dict[str, Any]:
        """A node whose actions lead to OpenSpiel's numbers for them, until their subtrees are known."""
        actions = state.legal_actions(seat) or [-1]
        names = distinct([state.action_to_string(seat, a) if a >= 0 else "wait" for a in actions], actions)
        used[seat].update(zip(actions, names, strict=True))
        label = state.history_str() if public else state.information_state_string(seat)
        return {"seat": seat, "infoset": label or "start", "actions": dict(zip(names, actions, strict=True))}

    def later(state: Any, *actions: int) -> dict[str, Any]:
        node: dict[str, Any] = {}
        stack.append((node, state, actions))
        return node

    stack: list[tuple[dict[str, Any], Any, tuple[int, ...]]] = []
    root, returns, count = later(game.new_initial_state()), [], 0
    while stack:
        node, state, actions = stack.pop()
        if len(actions) == 1:
            state = state.child(*actions)
        elif actions:
            state = state.clone()
            state.apply_actions(list(actions))
        count += 1
        if count + len(stack) > limit or state.move_number() > MAX_DEPTH:
            raise _too_large(limit)
        if state.is_terminal():
            returns.append(state.returns())
            node["payoff"] = returns[-1][0]
        elif state.is_chance_node():
            node["chance"] = [(p, later(state, a)) for a, p in state.chance_outcomes()]
        elif state.is_simultaneous_node():
            node.update(decision(state, 0))
            reply = decision(state, 1)
            node["actions"] = {
                name: reply | {"actions": {key: later(state, a, b) for key, b in reply["actions"].items()}}
                for name, a in node["actions"].items()
            }
        else:
            node.update(decision(state, state.current_player()))
            node["actions"] = {name: later(state, a) for name, a in node["actions"].items()}
    zero_sum(returns)

    name = game.get_type().short_name
    axes = [[label for _, label in sorted(pairs)] for pairs in used]
    if game.new_initial_state().is_simultaneous_node() and len(returns) == count - 1:
        rows = [[leaf["payoff"] for leaf in reply["actions"].values()] for reply in root["actions"].values()]
        return matrix_game(rows, action_labels=axes, name=name)
    ordered = [axis if 0 < len(axis) == len(set(axis)) <= SHARED_NAMES else None for axis in axes]
    return TreeGame(root, action_labels=ordered, name=name)
