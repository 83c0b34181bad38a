"""A changed game, as a fit's predictions and counterfactuals take it."""

import numpy as np

from ..envs.formulas.record import check_alike
from ..envs.game import Game
from ._inference._regression import in_other_contexts
from ._likelihood._joint import Point
from ._model._problem import Problem


def with_estimates(problem: Problem, best: Point, game: Game) -> Game:
    """`game`, with the estimates in place of the mean outcomes and the discount that it keeps."""
    given, own = problem.games[0], game.known_reward
    check_alike([given.formula, game.formula])
    if problem.settings.free and game.discount == given.discount:
        game = game.replace(discount=problem.discount(best))
    if (means := in_other_contexts(problem, best, game)) is not None:
        return game.replace(known_reward=means)
    if problem.settings.outcome and own is not None and own.shape == given.features.shape[:-1]:
        fitted = np.asarray(problem.game(best).known_reward)
        game = game.replace(known_reward=np.where(own == given.known_reward, fitted, own))
    return game


def require_counterfactual(problem: Problem, best: Point, game: Game) -> None:
    """Refuse a `game` whose range of play the fit cannot give."""
    if problem.on_policy is not None and game.lacks_transitions:
        raise ValueError(
            "a counterfactual needs the transitions of every state, and these plays are too few to estimate "
            "them; give the changed game its transitions"
        )
    if in_other_contexts(problem, best, game) is not None:
        raise ValueError(
            "with a regression of outcomes, counterfactual needs the covariate values that were fitted; "
            "for new values, use predict"
        )
