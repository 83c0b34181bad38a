"""Tables to hand to people and other programs: plays with their labels, and game tables to fill in."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from .._archive import FilePath, atomic
from .._checks import Ints, Labels, affordable
from .._game import Game
from .._rollouts import Rollouts
from .._trees._tree import TreeGame
from ._cells import Coded, escaped, in_context, text
from ._log import Options, read_log
from ._sql import Query, fetch

_ORDER = ("episode", "step", "cluster", "seat", "infoset", "action", "state", "action_0", "action_1")
_FORMATS = {".csv": "FORMAT csv", ".tsv": "FORMAT csv, DELIMITER '\t'", ".parquet": "FORMAT parquet"}


def plays_frame(data: Rollouts, game: Game | None) -> pd.DataFrame:
    """The table that `read_rollouts` reads back as `data`, in the labels of `game` or else its own."""
    if game is not None:
        data.counts(game)
    columns = data.columns()
    numbered = range(max(int(columns[name].max(initial=0)) for name in _ORDER[-3:] if name in columns) + 1)
    points, actions = data.labels or ((numbered, numbered),) * 2
    if game is not None:
        points, actions = game.point_labels, game.action_labels
    if data.state is not None and (isinstance(game, TreeGame) or points[0] != points[1]):
        seat = (data.action_1 >= 0).astype(np.int8)
        chosen = np.maximum(*data.actions).astype(np.int64)
        names: Any = actions
        if isinstance(game, TreeGame):
            names = [[name or "" for name in table.ravel().tolist()] for table in game.action_names]
            chosen = np.where(seat, len(actions[1]), len(actions[0])) * data.state + chosen
        else:
            for one in (*points, *actions):
                _check_distinct(one)
        for name in ("state", "action_0", "action_1", "next_state"):
            columns.pop(name, None)
        columns["seat"] = seat
        columns["infoset"] = _labelled(data.state + seat * np.int64(len(points[0])), [*points[0], *points[1]])
        columns["action"] = _labelled(chosen + seat * np.int64(len(names[0])), [*names[0], *names[1]])
        columns = {name: column[np.maximum(*data.actions) >= 0] for name, column in columns.items()}
    else:
        axes = {"state": points[0], "next_state": points[0], "action_0": actions[0], "action_1": actions[1]}
        for name in axes.keys() & columns.keys():
            _check_distinct(axes[name])
            codes = columns[name]
            whole = isinstance(axes[name], range)
            columns[name] = (
                pd.arrays.IntegerArray(codes, codes < 0) if whole else _labelled(codes, axes[name])
            )
    if "count" in columns and not (columns["count"] % 1).any():
        columns["count"] = columns["count"].astype(np.int64)
    if "outcome" in columns:
        columns.setdefault("outcome_variance", np.zeros(len(columns["outcome"])))
    return pd.DataFrame({name: columns[name] for name in (*_ORDER, *columns) if name in columns}, copy=False)


def _check_distinct(labels: Labels) -> None:
    if not isinstance(labels, range) and len({text(label) for label in labels} - {""}) < len(labels):
        raise ValueError("some labels are blank or differ only in spaces, which a table loses; save as .npz")


def _labelled(codes: Ints, labels: Labels) -> Any:
    column = Coded(codes, [str(label) for label in labels]).tidied()
    return pd.Categorical.from_codes(
        column.codes, categories=pd.Index(np.array(column.labels, dtype=object), dtype=object)
    )


def _as_text(frame: pd.DataFrame) -> pd.DataFrame:
    """`frame` with its labels and headings made safe for a spreadsheet."""
    labelled = [name for name in frame if isinstance(frame[name].dtype, pd.CategoricalDtype)]
    safe = frame.assign(**{str(name): frame[name].cat.rename_categories(escaped) for name in labelled})
    return safe.rename(columns=escaped)


def write_plays(data: Rollouts, path: FilePath, game: Game | None) -> None:
    """Write plays as a table, whose format `path` gives."""
    suffix = Path(path).suffix.lower()
    if suffix not in _FORMATS:
        raise ValueError(f"cannot save plays as {path}; give a name that ends in .npz, {', '.join(_FORMATS)}")
    frame = plays_frame(data, game)
    with atomic(path) as file:
        query = Query(f"COPY plays TO ? ({_FORMATS[suffix]}, USE_TMP_FILE false)", [file.name])
        fetch(query, str(path), {"plays": frame if suffix == ".parquet" else _as_text(frame)})


def game_template(plays: Any, path: FilePath | None = None, **options: Any) -> str:
    """A game table to fill in, as CSV text: every state and pair of actions in `plays`, with an empty payoff.

    Args:
        path: A new `.csv` or `.xlsx` file to write it to. A workbook keeps labels such as 1-2 and 01 as
            they are, which a spreadsheet that opens a CSV file may not.
        options: Those of `read_tables`; `columns` and `context` shape the table.
    """
    from ._game_table import seen_cells
    from ._plays import unarchived

    given = Options(**options)
    if isinstance(plays := unarchived(plays), Rollouts):
        plays = plays_frame(plays, None)
    log = read_log(plays, Options(columns=given.columns, context=given.context, independent_rounds=True), 1)
    state = None if log.state is None else log.state.merged(log.count)
    named = in_context(state, log.contexts)
    examples = named.examples() if named else [0]
    actions = seen_cells(log).actions
    shape = (len(examples), len(actions[0]), len(actions[1]))
    affordable(f"a game table of {' x '.join(map(str, shape))} rows", 200.0 * np.prod(shape, dtype=float))
    s, a, b = np.indices(shape).reshape(3, -1)
    keys = ([("state", state)] if state else []) + log.contexts
    frame = pd.DataFrame({name: _labelled(key.codes[examples][s], key.labels) for name, key in keys})
    frame = frame.assign(action_0=_labelled(a, actions[0]), action_1=_labelled(b, actions[1]), payoff=None)
    table = _as_text(frame).to_csv(index=False, lineterminator="\n")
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

        book = openpyxl.Workbook()
        for i, row in enumerate([frame.columns.tolist(), *frame.to_numpy().tolist()], 1):
            for j, label in enumerate(row, 1):
                if text(label):
                    cell = book.active.cell(i, j, label)
                    cell.data_type, cell.number_format, cell.quotePrefix = "s", "@", True
        book.save(file)
