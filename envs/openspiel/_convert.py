"""From an OpenSpiel game to a tree or a Markov game."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from ..checks import check_players, needs_extra, position, whole
from ..game import Game
from ..progress import announced
from ..trees.nodes import MAX_NODES
from ._graph import NotMarkov, StateGraph
from ._markov import as_markov_game
from ._replay import Replay
from ._steps import Actions, Features, TooLarge, is_public
from ._tree import as_tree


@announced("Importing the game")
def from_openspiel(
    game: Any,
    *,
    features: Callable[[Any, Actions, Any], Any] | None = None,
    markov: bool | None = None,
    max_nodes: int = 1_000_000,
) -> Game:
    """An OpenSpiel game of two or more players, with their returns as the known reward.

    A normal form becomes a `MarkovGame`, or a `GeneralSumGame` unless two players' returns have a constant
    sum. So does a simultaneous-move game of perfect information that is too large as a tree: its equal states
    are merged. Any other becomes a `TreeGame`, whose information sets are labelled by OpenSpiel's information
    state, or by the history where information is perfect. In a tree, simultaneous moves come in the players'
    order, unseen.

    Args:
        game: A `pyspiel.Game`, or a string for `pyspiel.load_game` such as "liars_dice(dice_sides=3)".
        features: `features(before, actions, after)` gives one step's features, as a dict or numbers. They
            replace the returns, and have unknown weights. `before` and `after` are OpenSpiel's states at
            a decision and at the next one or the end. `actions` has each seat's, or None if it had no move.
            A general-sum game needs each player's: a dict of lists, or an array (players, features).
        markov: True merges the states of any game of perfect information, and False never does.
        max_nodes: The most histories of a tree, or transitions of a Markov game; up to 2,000,000.

    Example:
        >>> from_openspiel("oshi_zumo(coins=5,size=2)").shape
        (140, 6, 6)
    """
    try:
        import pyspiel
    except ImportError as error:
        raise needs_extra("from_openspiel", "openspiel", error) from None
    limit = min(whole("max_nodes", max_nodes), MAX_NODES)
    if not isinstance(game, str | pyspiel.Game):
        raise TypeError(f"game is a {type(game).__name__}; it must be a pyspiel.Game or its name")
    if markov not in (None, True, False):
        raise ValueError(f"markov is {markov!r}; it must be True, False or None")
    try:
        if isinstance(game, str):
            position("OpenSpiel game", game.partition("(")[0], pyspiel.registered_names())
        loaded = pyspiel.load_game(game) if isinstance(game, str) else game
        _check(loaded, markov)
        converted = _converted(loaded, None if features is None else Features(features), markov, limit)
    except (ValueError, pyspiel.SpielError) as error:
        raise ValueError(f"cannot import {game} from OpenSpiel: {error}") from None
    vars(converted)["source"] = str(loaded)
    return converted


def _check(game: Any, markov: bool | None) -> None:
    kind = game.get_type()
    if kind.dynamics == kind.Dynamics.MEAN_FIELD:
        raise ValueError("it is a mean-field game, and must have a finite number of players")
    check_players(game.num_players())
    if kind.chance_mode == kind.ChanceMode.SAMPLED_STOCHASTIC:
        raise ValueError("the game samples its chance moves, and their probabilities are needed")
    if not (is_public(game) or kind.provides_information_state_string):
        raise ValueError("the game hides information, but provides no information-state strings")
    if markov and kind.information == kind.Information.IMPERFECT_INFORMATION:
        raise ValueError("the game hides information, so it is not a Markov game; leave markov=True out")


def _converted(game: Any, features: Features | None, markov: bool | None, limit: int) -> Game:
    kind = game.get_type()
    simultaneous = kind.dynamics == kind.Dynamics.SIMULTANEOUS
    if not (is_public(game) and (simultaneous if markov is None else markov)):
        return as_tree(game, features, limit)
    try:
        replay = Replay(StateGraph(game, features, limit))
        if markov is None and replay.may_fit_as_tree:
            with suppress(TooLarge):
                return as_tree(game, features, limit)
        return as_markov_game(replay)
    except NotMarkov as cause:
        if markov is None:
            with suppress(TooLarge):
                return as_tree(game, features, limit)
        remedy = "markov=False imports a tree" if markov else f"as a tree it exceeds max_nodes={limit:,}"
        raise ValueError(f"its states cannot be merged, since {cause}; {remedy}") from None
