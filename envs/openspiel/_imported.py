"""Games that remember which OpenSpiel game they are, so that its policies can be read."""

from typing import Any, Self

from ..game import Game
from ..markov import MarkovGame
from ..trees.tree import TreeGame


class Imported(Game):
    """`source` is a string for `pyspiel.load_game`. Copies keep it, and saved files do not."""

    source: str

    def replace(self, **changes: Any) -> Self:
        game = super().replace(**changes)
        vars(game)["source"] = self.source
        return game


class ImportedMarkovGame(Imported, MarkovGame):
    """A `MarkovGame` from OpenSpiel."""


class ImportedTreeGame(Imported, TreeGame):
    """A `TreeGame` from OpenSpiel."""
