"""What a fit finds about its regressions of outcomes: their coefficients, and tests of their form."""

from collections.abc import Iterator

import numpy as np
from numpy.polynomial.legendre import legvander

from ...envs.checks import Floats
from ...envs.game import Game
from ...envs.markov import MarkovGame
from .._display._regression import Coefficient, OutcomeRegression
from .._inputs._regression import RegressedOutcomes
from .._inputs._smoothed_play import covariate_ranks
from .._likelihood._joint import Point
from .._model._problem import Problem
from .._statistics._clusters import score_test
from .._statistics._tests import Test

DEGREE = 3  # of the polynomials against which a regression's form is tested
#: A polynomial is tested if what the regression leaves of it has as much information as this many plays.
LEAST_PLAYS = 2.0


def regressions(problem: Problem, best: Point) -> Iterator[OutcomeRegression]:
    """That of each game which has one."""
    for index, part in enumerate(problem.outcomes):
        if isinstance(part, RegressedOutcomes):
            variances = np.sum(part.whitening**2, axis=1)
            if (between := _between_clusters(problem, index, part.scores(part.whitening.T))) is not None:
                variances = np.maximum(variances, np.diagonal(between, axis1=1, axis2=2).max(axis=0))
            figures = [part.coefficients(_coordinates(best, index)), part.estimate, np.sqrt(variances)]
            rows = np.where(part.is_known, figures, np.nan).T.tolist()
            yield OutcomeRegression(
                part.design.text,
                "linear" if part.values is None else "logit",
                {name: Coefficient(*row) for name, row in zip(part.design.names, rows, strict=True)},
                _form_test(problem, index, part),
            )


def in_other_contexts(problem: Problem, best: Point, game: Game) -> Floats | None:
    """The first regression's means in `game`, if that has a regression too, and contexts of its own."""
    part, fitted = problem.outcomes[0] if problem.outcomes else None, problem.games[0].contexts
    if (
        not isinstance(part, RegressedOutcomes)
        or not isinstance(game, MarkovGame)
        or not game.outcome_formula
    ):
        return None
    same = (
        np.array_equal(game.contexts.get(name, ()), own, own.dtype.kind == "f")
        for name, own in fitted.items()
    )
    return None if all(same) else part.means_in(game, _coordinates(best, 0))


def _coordinates(best: Point, index: int) -> Floats:
    likelihood = best.likelihood
    return best.x[likelihood.pieces[index]][likelihood.terms[index].nuisance_parameters["outcome"]]


def _between_clusters(problem: Problem, index: int, scores: Floats) -> Floats | None:
    """Estimates of the covariance of the sum of `scores`, which has a row for each of one game's."""
    if problem.clusters is None or not scores.size:
        return None
    return problem.clusters.covariances(
        lambda i, members: members @ scores if i == index else np.zeros((members.shape[0], scores.shape[1]))
    )


def _form_test(problem: Problem, index: int, part: RegressedOutcomes) -> Test:
    game, seen = part.outcomes.game, np.flatnonzero(part.counts)
    states, pairs = np.divmod(part.live[seen], game.live[0].size)
    ranks = covariate_ranks(game, part.plays).values()
    powers = np.hstack([np.ones((len(seen), 1)), *(legvander(each[states], DEGREE)[:, 1:] for each in ranks)])
    wider = ((pairs[:, None] == np.unique(pairs))[:, :, None] * powers[:, None]).reshape(len(seen), -1)
    fitted, rates = part.link(part.index[seen])
    roots, basis = np.sqrt(part.counts[seen] * rates)[:, None], part.basis[seen]
    wider = wider - basis @ np.linalg.lstsq(roots * basis, roots * wider)[0]
    strengths, directions = np.linalg.eigh((roots * wider).T @ (roots * wider))
    wider = wider @ directions[:, strengths > LEAST_PLAYS * np.average(rates, weights=part.counts[seen])]
    score = (part.counts[seen] * (part.means[seen] - fitted)) @ wider
    by_cell = np.zeros((game.live.size, wider.shape[1]))
    by_cell[part.live[seen]] = wider
    between = _between_clusters(problem, index, part.residuals[:, None] * by_cell[part.outcomes.cells])
    return score_test(score, wider.T * part.noise[seen] @ wider, between, problem.clusters)
