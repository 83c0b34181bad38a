"""A formula in the readers: which of its columns are the plays', and the game that it gives."""

from dataclasses import replace

import numpy as np

from ..formulas.design import matching, variables
from ..formulas.features import headings_of, split_by, with_formula
from ..game import Game
from ..rollouts import Rollouts
from ..simultaneous import SimultaneousGame
from ._assembly import build_game
from ._game_table import Cells
from .options import Options, action_roles


def with_its_contexts(options: Options, game: Game | Cells | None) -> Options:
    """`options` with a context for each column of the formula that `game` does not have."""
    if options.formula is None:
        return options
    own, players = ["state", *options.contexts], 2
    if isinstance(game, Game):
        by_player, players = not game.zero_sum or game.totals is not None, game.players
        own += [*map(str, game.feature_names), *game.contexts, *["payoff"] * (game.known_reward is not None)]
    elif game is not None:
        by_player, players = len(game.values) > 1, len(game.actions)
        own += [name or "payoff" for name in game.names]
    own += ["seat"] * (game is not None and by_player)
    own += [*action_roles(players), *headings_of(options, players).values()]
    more = [name for name in variables(options.formula) if not any(matching(name, [each]) for each in own)]
    if more and isinstance(game, Game) and split_by(game):
        raise ValueError(
            f"{game!r} is already split by {', '.join(split_by(game))}, and the formula also reads "
            f"{more[0]!r}; start again from its game table"
        )
    if more and options.outcome is not None:
        raise ValueError(
            f"an outcome is averaged in each cell, and the formula's {more[0]!r} would split the cells. If "
            "that is meant, give it in --outcome-formula, --context or --bin too (outcome_formula=, context= "
            "or bins= in Python)"
        )
    return replace(options, context=(*options.context, *more))


def with_regressors(options: Options, game: Game | None) -> Options:
    """`options` with a context for each column of the plays that the outcome's formula reads."""
    if options.outcome is None or not (options.covariates or options.outcome_formula):
        return options
    read = [] if options.outcome_formula is None else variables(options.outcome_formula)
    if matching(options.outcome, [*read, *options.covariates]):
        raise ValueError(f"the outcome {options.outcome!r} cannot be regressed on itself")
    names, contexts = (game.seat_names, game.contexts) if game else ((), ())
    own = ["state", *options.contexts, *contexts, *action_roles(2), *options.seat_names(2, names)]
    own += headings_of(options, 2).values()
    more = [name for name in read if not any(matching(name, [each]) for each in own)]
    return replace(options, context=(*options.context, *more))


def as_formula_asks(
    game: Game, options: Options, base: Game | Cells | None, data: Rollouts | None
) -> tuple[Game, list[str]]:
    """`game` with the features of a formula or covariates, and notes. Contexts split `base` into it."""
    if not isinstance(game, SimultaneousGame):
        raise ValueError(f"{game!r} is a tree, which takes no formula and no covariates")
    if game is base and (split_by(game) if options.covariates else str(game.formula) == options.formula):
        return game, []  # It was saved with these features.
    keyed = base.keyed if isinstance(base, Cells) else [] if base is None else split_by(base)
    if isinstance(base, Cells):
        base = build_game(
            base, None, replace(options, context=(), covariates=(), bins={}, horizon=None, discount=None), 1
        )
    if game.lacks_transitions or (game.dynamic and (keyed or base is None or not base.dynamic)):
        base = None
    plays = None
    if data is not None and data.state is not None:
        plays = np.bincount(data.state, data.multiplicity, game.shape[0]).astype(float)
    base = base and base.replace(formula=None, weights=None, renderer=None)
    return with_formula(game, options, plays, base, keyed)
