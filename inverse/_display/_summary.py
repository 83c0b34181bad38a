"""A result in words."""

import math
import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from rich.cells import cell_len

from ...envs._checks import SEATS

if TYPE_CHECKING:
    from .._base import Estimate, Result


class Words(NamedTuple):
    """What a result calls its rows. Only where it is `linear` is each the worth of a feature."""

    subject: str
    one: str
    many: str
    derived: str
    many_derived: str
    linear: bool


WEIGHTS = Words("Weights of player_0's reward", "weight", "weights", "combination", "combinations", True)
OPEN_ENDS = "Identified means that enough plays could settle a value. Where an end is missing, these do not."


def figure(value: float) -> str:
    """A number as results show it."""
    return "unbounded" if math.isnan(value) else f"{value:.5g}"


def warnings(result: "Result") -> list[str]:
    """What a reader must know before the numbers."""
    checks, said = result.diagnostics, list(result._warnings)
    if checks.rejected:
        target = result._words.many if result.names else "eta"
        said.append(
            f"The model is rejected ({checks.goodness_of_fit}). The target is therefore the best-fitting "
            f"{target}, and the intervals are widened by the dispersion, {checks.dispersion:.3g}."
        )
    if checks.dependent:
        said.append(
            f"The moves may not be simultaneous: the two actions are dependent ({checks.simultaneity}; "
            f"Cramer's V {checks.cramers_v:.2f}), which can bias every estimate."
        )
    if checks.at_infinity:
        said.append(
            "The likelihood rises all the way to infinity, as it does for play at Nash or an action that is "
            "never chosen. Read the intervals, not the size of the estimates."
        )
    if checks.rugged:
        said.append(
            "The plays are spread thinly and the likelihood has rival maxima, so the estimates may be far "
            "off. The intervals are widened to allow for that."
        )
    if eta_is_zero(result):
        rest = ", so the weights have no scale" if result.names else ""
        said.append(f"The best eta is 0: play does not follow the known reward at all{rest}.")
    return said


def eta_is_zero(result: "Result") -> bool:
    """Whether eta is estimated, and fits best at 0."""
    positive = result._inference.model.likelihood.positive
    return positive is not None and bool(result._inference.maximum.best.theta[positive] <= 0)


def is_runaway(result: "Result", row: "Estimate") -> bool:
    """Whether the estimate is only where the search stopped on its way to infinity."""
    return math.isinf(row.high - row.low) and (
        result.diagnostics.at_infinity or (row.low != 0 and eta_is_zero(result))
    )


def shown(result: "Result", level: float) -> list["Estimate"]:
    """`estimates`, with NaN in place of a runaway estimate that would pass for an ordinary number."""
    return [
        row._replace(estimate=math.nan) if math.isfinite(row.estimate) and is_runaway(result, row) else row
        for row in result.estimates(level)
    ]


def heading(result: "Result") -> str:
    """What was fitted, to how much, and in which units."""
    model, settings = result._inference.model, result.settings
    games = f" in {len(model.games)} pooled games" if len(model.games) > 1 else ""
    seat = "" if settings.seat is None else f" of {SEATS[settings.seat]}, as a soft best response"
    if settings.eta is not None:
        units = f", at eta = {settings.eta}"
    else:
        units = ", in units of 1 / eta" if result._scaled_by_eta else ""
    return f"{result._words.subject}, from {result.diagnostics.decisions:,.0f} decisions{games}{seat}{units}"


def remark(row: "Estimate") -> str:
    """What is special about one row."""
    if not row.identified:
        return "not identified"
    if math.isinf(row.low):
        return "the data give neither end" if math.isinf(row.high) else "no lower end"
    return "no upper end" if math.isinf(row.high) else ""


def checks(result: "Result") -> dict[str, str]:
    """Each diagnostic by name."""
    found = result.diagnostics
    fit, together = found.goodness_of_fit, found.simultaneity
    lines = {
        "Log-likelihood": f"{result.log_likelihood:z.3f}",
        "Goodness of fit": str(fit)
        if fit.df >= 0.5 or found.rejected
        else "not testable: no degree of freedom is left",
        "Simultaneity": str(together) if together and together.df else "not testable from these plays",
        "Coverage": f"{found.visited:,} of {found.points:,} decision points visited, "
        f"{found.empty_cells:,} action{'s' * (found.empty_cells != 1)} never chosen there",
        "Convergence": f"reached in {found.steps} steps",
    }
    if found.clusters:
        lines["Clusters"] = f"intervals allow for dependence within {found.clusters:,} clusters"
    return lines


def cells(result: "Result", level: float) -> list[tuple[str, ...]]:
    """The table of estimates as text, below its headings."""
    rows = [(row.name, *map(figure, row[1:4]), remark(row)) for row in shown(result, level)]
    return [("", "estimate", f"{100 * level:g}% low", "high", ""), *rows]


def aligned(rows: Sequence[Sequence[str]], left: Sequence[int] = (0,)) -> list[str]:
    """The lines of a table. Columns are set to the right, apart from those listed in `left`."""
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]

    def padded(i: int, cell: str) -> str:
        space = " " * (widths[i] - cell_len(cell))
        return cell + space if i in left else space + cell

    return ["  ".join(padded(*each) for each in enumerate(row)).rstrip() for row in rows]


def summarise(result: "Result", level: float) -> str:
    """The text of `Result.summary`."""
    table = aligned(cells(result, level), left=(0, 4))
    weights, _, derived = result._sections(level)
    open_ends = any(row.identified and math.isinf(row.high - row.low) for row in (*weights, *derived))
    parts = [
        *(textwrap.fill(text, 100) for text in warnings(result)),
        "\n".join([heading(result), *table]),
        textwrap.fill(" ".join(result.identification.statements), 100) + f"\n{OPEN_ENDS}" * open_ends,
        "\n".join(f"{name + ':':<17}{text}" for name, text in checks(result).items()),
        "\n".join(textwrap.fill(note, 100) for note in result.notes),
    ]
    return "\n\n".join(filter(None, parts))
