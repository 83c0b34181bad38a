"""Figures by which models of the same plays are ranked."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import xlogy

from .._display._result import Result


@dataclass(frozen=True)
class Criteria:
    """A fit's log-likelihood, beside those of the worst and the best model, with AIC and BIC.

    Attributes:
        uniform: The log-likelihood of uniform play over the legal actions.
        frequencies: That of the observed frequencies at each decision point, which no model can beat.
        parameters: How many are estimated and identified.
        decisions: Those that were fitted, and had more than one legal action.
        aic, bic: -2 log-likelihood, plus 2 or log(decisions) for each parameter. They take the decisions as
            independent. They are NaN unless the estimates maximise the likelihood of the actions alone.
    """

    log_likelihood: float
    uniform: float
    frequencies: float
    parameters: int
    decisions: float
    aic: float
    bic: float

    @classmethod
    def of(cls, result: Result, is_maximum: bool) -> "Criteria":
        uniform = frequencies = decisions = 0.0
        for (game, _), (tables, _) in zip(result.inputs, result.fitted_play, strict=True):
            for counts, legal in zip(tables, game.legal, strict=True):
                visits, choices = counts.sum(axis=2), np.maximum(legal.sum(axis=1), 1)
                uniform -= float(np.sum(visits * np.log(choices)))
                frequencies += float(xlogy(counts, counts).sum() - xlogy(visits, visits).sum())
                decisions += float(np.sum(visits * (choices > 1)))
        rank, deviance = result.diagnostics.rank, -2 * result.log_likelihood if is_maximum else math.nan
        charges = (2 * rank, rank * math.log(max(decisions, 1.0)))
        return cls(
            result.log_likelihood, uniform, frequencies, rank, decisions, *(deviance + c for c in charges)
        )
