"""The concepts that have a name."""

from scipy import sparse

from ...envs.game import Game
from ...envs.markov import MarkovGame
from ...envs.trees.tree import TreeGame
from ..solvers.base import Solver
from ..solvers.markov import MarkovSolver
from ..solvers.tree import TreeSolver
from .base import Concept


class Regularised(Concept):
    """Each player's value holds its own entropy, less its opponent's."""

    name = "regularised"

    def solver(
        self, game: Game, transitions: sparse.csr_array | None = None, frozen_seat: int | None = None
    ) -> Solver:
        if isinstance(game, MarkovGame):
            return MarkovSolver(game, transitions, frozen_seat)
        assert isinstance(game, TreeGame)
        return TreeSolver(game)


NAMED: dict[str, Concept] = {concept.name: concept for concept in (Regularised(),)}


def as_concept(concept: str | Concept | None) -> Concept:
    """The concept that a `concept=` argument asks for."""
    return concept if isinstance(concept, Concept) else NAMED[concept or "regularised"]
