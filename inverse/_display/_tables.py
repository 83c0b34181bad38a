"""Results as JSON values, data frames, spreadsheets and HTML tables."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import fields, is_dataclass
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ...envs.archive import FilePath, atomic
from ...envs.progress import announced
from . import _regression as regression
from ._model_free import ModelFree
from ._result import Estimate, Result, Sections, Words, group_etas
from ._summary import assumptions, cells, checks, heading, is_arbitrary, is_runaway, remark, shown, warnings

if TYPE_CHECKING:
    import pandas as pd

_VERDICTS = ("rejected", "dependent", "serially_dependent")


def plain(value: Any) -> Any:
    """`value` in the types of strict JSON, which has no infinity: a number that is not finite is None."""
    if is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in fields(value)}
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(name): plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


@announced("Summarising")
def as_dict(result: Result, level: float) -> dict[str, Any]:
    """The object of `Result.to_dict`."""
    _, eta, discount, concept, _ = Sections.of(result, level)
    found, given, better = result.diagnostics, result.settings.eta, result.better_concept
    if result.settings.by is not None:
        value, status = None, "by group"
    elif eta is None:
        value, status = (1.0, "assumed") if given is None else (given, "given")
    elif not eta.identified:
        value, status = None, "unidentified"
    elif is_runaway(result, eta):
        value, status = None, "infinite"
    else:
        value, status = eta.estimate, "estimated"
    etas = group_etas(result, level)
    wide = result.sensitivity(level) if found.rejected else ()
    regressed = [
        vars(each) | {"coefficients": {name: row._asdict() for name, row in each.coefficients.items()}}
        for each in result.outcome_regressions
    ]
    whole = {
        "level": level,
        **reward_tables(result, level),
        "eta": value,
        "eta_status": status,
        "eta_interval": None if eta is None else {"low": eta.low, "high": eta.high},
        **({"etas": {row.name: _entry(result, row) for row in etas}} if etas else {}),
        "discount": None if discount is None else _entry(result, discount),
        "concept_parameters": {row.name: _entry(result, row) for row in concept},
        **({"outcome_regressions": regressed} if regressed else {}),
        "better_concept": better and better._asdict(),
        "sensitivity": {row.name: {"low": row.low, "high": row.high} for row in wide},
        "assumed": assumptions(result),
        "warnings": warnings(result),
        "statements": result.identification.statements,
        "log_likelihood": None if ModelFree.of(result) else result.log_likelihood,
        "diagnostics": plain(found) | {name: getattr(found, name) for name in _VERDICTS},
        "notes": result.notes,
        "settings": result.settings,
    }
    return dict(plain(whole))


def reward_tables(result: Result, level: float) -> dict[str, Any]:
    """The part of `as_dict` that has the weights, and the combinations or quantities."""
    sections, words = Sections.of(result, level), Words.of(result)
    tables = {words.many: sections.weights, words.many_derived: sections.derived}
    return {key: {row.name: _entry(result, row) for row in rows} for key, rows in tables.items()}


def _entry(result: Result, row: Estimate) -> dict[str, Any]:
    estimate = None if is_arbitrary(result, row) else row.estimate
    return {"estimate": estimate, "low": row.low, "high": row.high, "identified": row.identified}


@announced("Summarising")
def as_frame(result: Result, level: float) -> "pd.DataFrame":
    """The table of `Result.to_frame`."""
    import pandas as pd

    rows = shown(result, level)
    return pd.DataFrame(rows).assign(remark=[remark(row) for row in rows]).set_index("name")


def write_csv(frame: "pd.DataFrame", path: FilePath) -> None:
    """Write `frame` for a spreadsheet, which would run a label such as =1+1, and also -inf, as a formula."""
    from ...envs.tables.cells import escaped

    if Path(path).suffix.lower() != ".csv":
        raise ValueError(f"cannot write a table as {path}; give a name that ends in .csv")
    safe = frame.replace([np.inf, -np.inf], np.nan).rename(index=escaped, columns=escaped)
    with atomic(path) as file:
        file.write(safe.to_csv(lineterminator="\r\n").encode("utf-8-sig"))


def tag(name: str, text: object, kind: str = "") -> str:
    """An HTML element of class `kind` that holds `text` as text."""
    attribute = f' class="{kind}"' if kind else ""
    return f"<{name}{attribute}>{escape(str(text))}</{name}>"


def html_table(head: Sequence[str], rows: Iterable[Sequence[object]], numeric: Sequence[int] = ()) -> str:
    """A table of text; the columns listed in `numeric` have the class "number"."""

    def line(name: str, row: Sequence[object]) -> str:
        return f"<tr>{''.join(tag(name, cell, 'number' * (i in numeric)) for i, cell in enumerate(row))}</tr>"

    top = f"<thead>{line('th', head)}</thead>" if head else ""
    return f"<table>{top}<tbody>{''.join(line('td', row) for row in rows)}</tbody></table>"


def regressions_html(result: Result) -> str:
    """Each regression of outcomes, with its coefficients."""
    tables = ((regression.heading(each), regression.cells(each)) for each in result.outcome_regressions)
    return "".join(
        f'{tag("p", text)}<div class="scroll">{html_table(rows[0], rows[1:], (1, 2, 3))}</div>'
        for text, rows in tables
    )


def notebook(parts: Iterable[str]) -> str:
    """HTML for a notebook. The classes keep MathJax from reading dollar signs in labels."""
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


@announced("Summarising")
def as_html(result: Result) -> str:
    """The summary, for a notebook."""
    head, *rows = cells(result, 0.95)
    return notebook(
        [
            *(f"<p>{tag('strong', text)}</p>" for text in warnings(result)),
            tag("p", heading(result)),
            html_table(head, rows),
            *(tag("p", text) for text in (*result.identification.statements, *result.notes)),
            regressions_html(result),
            html_table((), checks(result).items()),
        ]
    )
