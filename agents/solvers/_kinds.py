"""The solver of each kind of game under the regularised concept, and the checks that all concepts share."""

from scipy import sparse

from ...envs.catalogue import require_table
from ...envs.game import Game
from ...envs.markov import MarkovGame
from ...envs.simultaneous import SimultaneousGame
from ...envs.trees.tree import TreeGame
from .base import Solver
from .markov import MarkovSolver
from .tree import TreeSolver


def regularised_solver(
    game: Game, transitions: sparse.csr_array | None = None, frozen_seat: int | None = None
) -> Solver:
    """The solver for this kind of game."""
    if isinstance(game, Game):
        game.needs_zero_sum("the concept 'regularised'", "leave out concept=")
    if isinstance(game, MarkovGame):
        return MarkovSolver(game, transitions, frozen_seat)
    return TreeSolver(checked_tree(game, transitions, frozen_seat))


def policy_solver(game: Game) -> Solver:
    """A solver of any game, for all that depends on the policies alone: payoffs, responses and visits."""
    if isinstance(game, SimultaneousGame):
        return MarkovSolver(game)
    return TreeSolver(checked_tree(game, None, None))


def checked_tree(game: Game, transitions: sparse.csr_array | None, frozen_seat: int | None) -> TreeGame:
    """A `game` that is not a Markov game must be a tree, which takes neither of the other arguments."""
    if not isinstance(game, TreeGame):
        require_table(game)
        raise TypeError(
            f"game is a {type(game).__name__}; build one with envs.MarkovGame, envs.matrix_game or "
            "envs.TreeGame"
        )
    if transitions is not None or frozen_seat is not None:
        raise ValueError(
            "estimated transitions and a fixed opponent (seat=) need a Markov game, and this game is a tree"
        )
    return game
