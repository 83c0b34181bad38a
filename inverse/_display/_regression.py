"""A regression of outcomes, as a fit reports it."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, NamedTuple

from .._statistics._tests import Test

if TYPE_CHECKING:
    import pandas as pd

#: The level of the test of form. At 1% it often passes a curvature that moves eta far outside its interval.
WRONG_FORM = 0.05
MOST_SHOWN = 40  # coefficients in a summary or a report


class Coefficient(NamedTuple):
    """One coefficient. Its figures are NaN if the plays do not determine it.

    Attributes:
        estimate: In the joint fit, of the outcomes and the actions.
        alone, standard_error: From the outcomes alone. The error allows for the fit's clusters.
    """

    estimate: float
    alone: float
    standard_error: float


@dataclass(frozen=True)
class OutcomeRegression:
    """The regression that gives one game its known reward.

    Attributes:
        link: "logit" for the log-odds of the higher of two outcomes, or else "linear".
        form: The score test against a cubic in each covariate's rank, for each pair of actions.
    """

    formula: str
    link: Literal["logit", "linear"]
    coefficients: dict[str, Coefficient]
    form: Test

    def to_frame(self) -> "pd.DataFrame":
        """`coefficients`, indexed by name."""
        import pandas as pd

        return pd.DataFrame(list(self.coefficients.values()), pd.Index(self.coefficients, name="name"))


def heading(regression: OutcomeRegression) -> str:
    """What was fitted, and its test."""
    more = len(regression.coefficients) - MOST_SHOWN
    return (
        f"The payoffs are a {regression.link} regression of the outcome on {regression.formula}. "
        f"Test of its functional form: {regression.form}."
    ) + f" Its other {more:,} coefficients are in outcome_regressions." * (more > 0)


def cells(regression: OutcomeRegression) -> list[tuple[str, ...]]:
    """The table of coefficients as text, below its headings."""
    return [("", "joint fit", "outcomes alone", "standard error")] + [
        (name, *("-" if math.isnan(value) else f"{value:.4g}" for value in row))
        for name, row in list(regression.coefficients.items())[:MOST_SHOWN]
    ]


def doubts(regression: OutcomeRegression) -> list[str]:
    """The warning for a regression of the wrong form."""
    return [
        f"The regression of outcomes may be misspecified ({regression.form}). The payoffs are then wrong, "
        "and the estimates may be biased by more than their intervals show. Give it a more flexible formula, "
        "such as one with poly() or cr(), by --outcome-formula (outcome_formula= in Python)."
    ] * (regression.form.p_value < WRONG_FORM)
