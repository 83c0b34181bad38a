"""Several fits side by side."""

import math
import re
import textwrap
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from ...envs.archive import FilePath
from ...envs.progress import announced
from .._display._findings import rounded
from .._display._model_free import ModelFree
from .._display._result import Estimate, is_scaled_by_eta
from .._display._summary import shown, warnings
from .._display._tables import html_table, notebook, plain, tag, write_csv
from .._result import Fit
from ..text import aligned, listed
from ._held_out import cross_validate

if TYPE_CHECKING:
    import pandas as pd

#: Each figure below the estimates: its heading, and how it is written.
FIGURES = {
    "log_likelihood": ("Log-likelihood", "z,.2f"),
    "uniform": ("  of uniform play", "z,.2f"),
    "frequencies": ("  of the saturated model", "z,.2f"),
    "aic": ("AIC", ",.2f"),
    "bic": ("BIC", ",.2f"),
    "log_loss": ("Held-out log-loss", ".4f"),
    "parameters": ("Parameters", ",.0f"),
    "decisions": ("Decisions", ",.0f"),
    "clusters": ("Clusters", ",.0f"),
}
_LATEX = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "|": r"\textbar{}",
}
_LATEX |= {
    "<": "$<$",
    ">": "$>$",
    "\N{MINUS SIGN}": "$-$",
    "\N{INFINITY}": r"$\infty$",
    "[": "{[}",
    "*": "{*}",
}
_LATEX |= {symbol: "\\" + symbol for symbol in "&%$#_{}"}


@dataclass(frozen=True, eq=False, repr=False)
class FitTable:
    """The result of `side_by_side`. Each mapping has an entry for each fit, by its name.

    Attributes:
        estimates: Its rows. An estimate that is not identified, or is at infinity, is NaN.
        standard_errors: By row; NaN where only the interval describes the error.
        figures: The fields of `Fit.criteria`, the number of `clusters`, and any held-out `log_loss`.
        notes: What a reader must know, such as that a model is rejected.
    """

    estimates: Mapping[str, tuple[Estimate, ...]]
    standard_errors: Mapping[str, Mapping[str, float]]
    figures: Mapping[str, Mapping[str, float]]
    level: float
    notes: tuple[str, ...]

    def to_frame(self) -> "pd.DataFrame":
        """The numbers, with a column for each fit. The index is a name, and what of it the row holds."""
        import pandas as pd

        columns: dict[str, dict[tuple[str, str], float]] = {name: {} for name in self.estimates}
        for fit, column in columns.items():
            for row in self.estimates[fit]:
                own = {"estimate": row.estimate, "standard_error": self.standard_errors[fit][row.name]}
                column |= {
                    (row.name, key): x for key, x in (own | {"low": row.low, "high": row.high}).items()
                }
            column |= {("model", key): value for key, value in self.figures[fit].items()}
        index = sorted(
            {key: None for own in columns.values() for key in own}, key=lambda key: key[1] in FIGURES
        )
        return pd.DataFrame(columns).reindex(pd.MultiIndex.from_tuples(index, names=["name", "figure"]))

    def to_csv(self, path: FilePath) -> None:
        """Write `to_frame` for a spreadsheet: names stay text, and an infinite number is an empty cell."""
        write_csv(self.to_frame(), path)

    def to_dict(self) -> dict[str, Any]:
        """Everything as plain JSON values. A number that is missing or infinite is None."""
        fits = {}
        for name, rows in self.estimates.items():
            errors = self.standard_errors[name]
            own = {row.name: row._asdict() | {"standard_error": errors[row.name]} for row in rows}
            fits[name] = {"estimates": own, **self.figures[name]}
        return dict(plain({"fits": fits, "level": self.level, "notes": self.notes}))

    def to_latex(self) -> str:
        """A `tabular` for the package booktabs, and the notes as a paragraph below it."""
        head, *body = (" & ".join(map(_escaped, row)) + r" \\" for row in self._cells())
        first = len(self._estimate_cells())
        rules = [r"\toprule", head, r"\midrule", *body[:first], r"\midrule", *body[first:], r"\bottomrule"]
        lines = [rf"\begin{{tabular}}{{l{'c' * len(self.estimates)}}}", *rules, r"\end{tabular}"]
        return "\n".join([*lines, "", rf"{{\footnotesize {_escaped(' '.join(self.notes))}\par}}", ""])

    def __str__(self) -> str:
        text = "\n".join([*aligned(self._cells()), "", *(textwrap.fill(note, 100) for note in self.notes)])
        return text.replace("\N{MINUS SIGN}", "-")

    def __repr__(self) -> str:
        return f"<FitTable of {listed(list(self.estimates))}>"

    def _repr_html_(self) -> str:
        head, *rows = self._cells()
        return notebook([html_table(head, rows), *(tag("p", note) for note in self.notes)])

    def _cells(self) -> list[tuple[str, ...]]:
        table = [("", *self.estimates), *self._estimate_cells()]
        for key, (heading, form) in FIGURES.items():
            values = [own.get(key, math.nan) for own in self.figures.values()]
            cells = ["" if math.isnan(x) else format(x, form).replace("-", "\N{MINUS SIGN}") for x in values]
            table += [(heading, *cells)] * any(cells)
        return table

    def _estimate_cells(self) -> list[tuple[str, ...]]:
        rows = {fit: {row.name: row for row in own} for fit, own in self.estimates.items()}
        table: list[tuple[str, ...]] = []
        for name in dict.fromkeys(name for own in rows.values() for name in own):
            columns = [_three_lines(own.get(name), self.standard_errors[fit]) for fit, own in rows.items()]
            table += [line for line in zip((name, "", ""), *columns, strict=True) if any(line)]
        return table


@announced("Fitting")
def side_by_side(
    fits: Mapping[str, Fit], level: float = 0.95, *, held_out: Literal["game", "cluster"] | None = None
) -> FitTable:
    """A paper's table of some fits: estimates, standard errors, intervals, log-likelihoods, AIC and BIC.

    Args:
        fits: By the heading of each one's column.
        held_out: Add each fit's log-loss from `cross_validate`, which holds out games or clusters.
    """
    if not isinstance(fits, Mapping) or not fits or not all(isinstance(fit, Fit) for fit in fits.values()):
        raise TypeError("fits must map a name to each fit, as in {'pooled': first, 'by seat': second}")
    named = {str(name): fit for name, fit in fits.items()}
    figures = {name: _figures(fit, held_out) for name, fit in named.items()}
    notes = [
        f"Standard errors are in parentheses, and {100 * level:g}% confidence intervals in brackets. A "
        "standard error is omitted where the normal approximation is poor."
    ]
    if len({(own["decisions"], round(own.get("uniform", 0.0), 3)) for own in figures.values()}) > 1:
        notes.append("The fits are to different plays, so their log-likelihoods cannot be compared.")
    if any(fit.diagnostics.clusters for fit in named.values()):
        notes.append(
            "Standard errors and intervals are clustered. AIC and BIC are not, so they favour larger models."
        )
    for name, fit in named.items():
        notes += [f"In {name!r}, the weights are in units of 1 / eta."] * is_scaled_by_eta(fit)
        notes += [f"In {name!r}, {_brief(text)}" for text in warnings(fit)]
    estimates = {name: tuple(shown(fit, level)) for name, fit in named.items()}
    errors = {name: fit.standard_errors for name, fit in named.items()}
    return FitTable(estimates, errors, figures, level, tuple(notes))


def _figures(fit: Fit, held_out: Literal["game", "cluster"] | None) -> dict[str, float]:
    figures = {"decisions": fit.diagnostics.decisions} if ModelFree.of(fit) else vars(fit.criteria).copy()
    if held_out is not None:
        figures["log_loss"] = cross_validate(fit, held_out).log_loss
    return figures | {"clusters": fit.diagnostics.clusters or math.nan}


def _brief(warning: str) -> str:
    """Its first sentence, to follow a comma."""
    return re.split(r"(?<=\.) (?=[A-Z])", warning[0].lower() + warning[1:])[0]


def _three_lines(row: Estimate | None, errors: Mapping[str, float]) -> tuple[str, str, str]:
    """The estimate, its standard error and its interval."""
    if row is None or not row.identified:
        return "" if row is None else "not identified", "", ""
    finer = row._replace(low=0.0, high=(row.high - row.low) / 10)
    low, high = (
        rounded(end, finer) if math.isfinite(end) else "\N{MINUS SIGN}" * (end < 0) + "\N{INFINITY}"
        for end in (row.low, row.high)
    )
    error = errors[row.name]
    return (
        rounded(row.estimate, finer) if math.isfinite(row.estimate) else "unbounded",
        "" if math.isnan(error) else f"({rounded(error, finer)})",
        f"[{low}, {high}]",
    )


def _escaped(text: str) -> str:
    """`text` as LaTeX prints it. No name can start a command, or be read as an option of the last row."""
    return "".join(_LATEX.get(each, each if each.isprintable() else " ") for each in text)
