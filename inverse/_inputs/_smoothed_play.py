"""Each seat's play as a smooth function of the contexts, for plays that each have a state of their own."""

import numpy as np

from ...envs.checks import Floats, Pair
from ...envs.formulas.outcomes import states_apart
from ...envs.groups import distinct_rows
from ...envs.markov import MarkovGame
from .._statistics._logit import fit_logit
from ._nuisance import GUESS_WEIGHT


def covariate_ranks(game: MarkovGame, plays: Floats) -> dict[str, Floats]:
    """The numeric contexts with over two values, as mid-ranks from -1 to 1 among the states' `plays`."""
    ranks = {}
    for name, values in game.contexts.items():
        if values.dtype.kind == "f" and np.isfinite(values[plays > 0]).all():
            _, places = np.unique(values, return_inverse=True)
            if np.count_nonzero(counts := np.bincount(places, plays)) > 2:
                ranks[name] = ((2 * np.cumsum(counts) - counts) / counts.sum() - 1)[places]
    return ranks


def smoothed_play(game: MarkovGame, counts: Floats) -> Pair[Floats]:
    """Log-probabilities, or 0 if illegal, by a logit in the covariates for each value of the other contexts.

    `counts` are the plays in each cell, (S, m, n).
    """
    ranks = covariate_ranks(game, counts.sum(axis=(1, 2)))
    others = [states_apart(game), *(values for name, values in game.contexts.items() if name not in ranks)]
    groups, _ = distinct_rows([np.unique(each, return_inverse=True)[1] for each in others], len(counts))
    predictors = np.column_stack([np.ones(len(groups)), *ranks.values()])
    logs = np.zeros(game.legal[0].shape), np.zeros(game.legal[1].shape)
    for rows in np.split(np.argsort(groups, kind="stable"), np.cumsum(np.bincount(groups))[:-1]):
        for seat, legal in enumerate(game.legal):
            features = np.kron(predictors[rows, None], np.eye(legal.shape[1]))
            fitted = fit_logit(features, counts[rows].sum(axis=2 - seat), legal[rows], GUESS_WEIGHT)
            logs[seat][rows] = np.where(legal[rows], fitted.logs, 0.0)
    return logs
