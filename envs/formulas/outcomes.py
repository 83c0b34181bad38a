"""The regression of a game's outcomes on its actions and contexts: its formula and its design matrix."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..checks import Floats, Ints
from ..markov import MarkovGame
from ..tables.cells import number
from ..tables.options import action_roles
from ._syntax import quoted
from .design import Design, design_matrix, variables
from .features import cell_columns, plain_states


def outcome_columns(game: MarkovGame, formula: str) -> dict[str, Any]:
    """What `formula` reads in each cell that can be played. An action also goes by its player's name."""
    bare = game.replace(features=game.features[..., :0], known_reward=None, totals=None)
    names = dict(zip(action_roles(2), game.seat_names, strict=True))
    return cell_columns(bare, plain_states(game), names, variables(formula))[1]


def states_apart(game: MarkovGame) -> Ints:
    """A number for each state that ignores its contexts."""
    states = None if isinstance(game.state_labels, range) and game.contexts else plain_states(game)
    return np.zeros(game.shape[0], dtype=int) if states is None else states.codes


def default_formula(game: MarkovGame, covariates: Sequence[str]) -> str:
    """An intercept and a slope in each covariate, for each pair of actions in each state and context."""

    def category(name: str, labels: Any) -> str:
        is_text = not any(np.isfinite(number(str(label))) for label in labels)
        return quoted(name) if is_text else f"C({quoted(name)})"

    named = game.seat_names != game.seats and game.contexts.keys().isdisjoint(game.seat_names)
    cell = list(map(category, game.seat_names if named else action_roles(2), game.action_labels))
    cell += ["C(state)"] * bool(np.ptp(states_apart(game)[~game.terminal]))
    for name, values in game.contexts.items():
        if name not in covariates and len(levels := np.unique(values[~game.terminal])) > 1:
            cell.append(category(name, levels))
    intercepts = ":".join(cell)
    return " + ".join(["0", intercepts, *(f"{intercepts}:{quoted(name)}" for name in covariates)])


def outcome_design(game: MarkovGame, plays: Floats) -> tuple[Floats, Design]:
    """The matrix of `game.outcome_formula`, with a row for each cell that can be played.

    Means, scales and knots are learned from the number of `plays` in each state.
    """
    formula = str(game.outcome_formula)
    cells = game.live.sum(axis=(1, 2))
    return design_matrix(formula, outcome_columns(game, formula), np.repeat(plays / cells.clip(1), cells))
