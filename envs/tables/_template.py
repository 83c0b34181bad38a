"""A game table to fill in."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..archive import FilePath, atomic
from ..checks import affordable
from ..progress import announced
from ._export import as_text, labelled
from ._game_table import seen_cells
from ._labels import one_of_each
from ._load import players_in
from ._log import read_log
from ._roles import Setting
from .cells import text
from .options import CLUSTERS, MEASURES, SEQUENCE, Options
from .read import as_table

_NEEDLESS = (*SEQUENCE, *CLUSTERS, *MEASURES, "round", "count", "share", "sample_size", "reward")


@announced("Reading")
def game_template(plays: Any, path: FilePath | None = None, **options: Any) -> str:
    """A game table to fill in, as CSV text: every state and joint action in `plays`, with an empty payoff.

    Args:
        path: A new `.csv` or `.xlsx` file to write it to. A workbook keeps labels such as 1-2 and 01 as
            they are, which a spreadsheet that opens a CSV file may not.
        options: Those of `read_tables`; `columns`, `context` and `where` shape the table. With
            `zero_sum=False`, or more than two players, each player gets a column of payoffs.
    """
    given = Options(**options)
    if given.bins:
        raise ValueError("a template has no bins, since their edges depend on the counts; leave them out")
    labels_only = Options(
        columns=given.mapped | dict.fromkeys(_NEEDLESS),
        **{
            name: getattr(given, name)
            for name in ("context", "where", "seats", "blanks", "missing", "decimal")
        },
    )
    plays = as_table(plays)
    setting = Setting(1, players=len(given.seats) or players_in(plays, given))
    log = read_log(plays, labels_only, setting)
    state = None if log.state is None else log.state.merged(log.count)
    examples = one_of_each(state, log.contexts) if state or log.contexts else np.zeros(1, dtype=int)
    actions = seen_cells(log).actions
    shape = (len(examples), *map(len, actions))
    affordable(f"a game table of {' x '.join(map(str, shape))} rows", 200.0 * np.prod(shape, dtype=float))
    s, *played = np.indices(shape).reshape(len(shape), -1)
    keys = ([("state", state)] if state else []) + log.contexts
    frame = pd.DataFrame({name: labelled(key.codes[examples][s], key.labels) for name, key in keys})
    frame = frame.assign(**dict(zip(setting.actions, map(labelled, played, actions), strict=True)))
    general = given.zero_sum is False or len(actions) > 2
    frame = frame.assign(
        **dict.fromkeys([f"payoff_{k}" for k in range(len(actions))] if general else ["payoff"])
    )
    table = as_text(frame).to_csv(index=False, lineterminator="\n")
    if path is not None:
        _write_template(frame, table, Path(path).expanduser())
    return table


def _write_template(frame: pd.DataFrame, table: str, path: Path) -> None:
    if path.suffix.lower() not in (".csv", ".xlsx"):
        raise ValueError(f"cannot write a template as {path}; give a name that ends in .csv or .xlsx")
    if path.exists():
        raise FileExistsError(f"{path} exists, and may have been filled in; remove it, or give another name")
    with atomic(path) as file:
        if path.suffix.lower() == ".csv":
            file.write(table.encode("utf-8-sig"))
            return
        import openpyxl
        from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE

        book = openpyxl.Workbook()
        for i, row in enumerate([frame.columns.tolist(), *frame.to_numpy().tolist()], 1):
            for j, label in enumerate(row, 1):
                if ILLEGAL_CHARACTERS_RE.search(text(label)):
                    raise ValueError(
                        f"a workbook cannot hold the control character in the label {label!r}; "
                        "write the template as .csv, or correct the label"
                    )
                if text(label):
                    cell = book.active.cell(i, j, label)
                    cell.data_type, cell.number_format, cell.quotePrefix = "s", "@", True
        book.save(file)
