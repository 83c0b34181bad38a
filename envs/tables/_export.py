"""Plays as a table with their labels, for people and other programs."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..archive import FilePath, atomic_path
from ..checks import Ints, Labels
from ..game import Game
from ..rollouts import Rollouts
from ..trees.tree import TreeGame
from ._labels import Coded
from ._part import categories
from ._sql import Unreadable, fetch, literal
from .cells import escaped, text

_IDS = ("episode", "step", "cluster", "cluster_0", "cluster_1")
_ORDER = (*_IDS, "seat", "infoset", "action", "state", "action_0", "action_1")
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
        columns["infoset"] = labelled(data.state + seat * np.int64(len(points[0])), [*points[0], *points[1]])
        columns["action"] = labelled(chosen + seat * np.int64(len(names[0])), [*names[0], *names[1]])
        columns = {name: column[np.maximum(*data.actions) >= 0] for name, column in columns.items()}
    else:
        axes = {"state": points[0], "next_state": points[0], "action_0": actions[0], "action_1": actions[1]}
        for name in axes.keys() & columns.keys():
            _check_distinct(axes[name])
            codes = columns[name]
            whole = isinstance(axes[name], range)
            columns[name] = pd.arrays.IntegerArray(codes, codes < 0) if whole else labelled(codes, axes[name])
    if "count" in columns and not (columns["count"] % 1).any():
        columns["count"] = columns["count"].astype(np.int64)
    if "outcome" in columns:
        columns.setdefault("outcome_variance", np.zeros(len(columns["outcome"])))
    if data.origin is not None:
        rows = np.arange(len(next(iter(columns.values()))))
        columns["simulated_in"] = labelled(np.where(rows == 0, 0, -1), [data.origin])
    return pd.DataFrame({name: columns[name] for name in (*_ORDER, *columns) if name in columns}, copy=False)


def _check_distinct(labels: Labels) -> None:
    if not isinstance(labels, range) and len({text(label) for label in labels} - {""}) < len(labels):
        raise ValueError("some labels are blank or differ only in spaces, which a table loses; save as .npz")


def labelled(codes: Ints, labels: Labels) -> Any:
    """A categorical column of labels, blank where a code is -1."""
    return categories(Coded(codes, [str(label) for label in labels]).tidied())


def as_text(frame: pd.DataFrame) -> pd.DataFrame:
    """`frame` with its labels and headings made safe for a spreadsheet."""
    named = [name for name in frame if isinstance(frame[name].dtype, pd.CategoricalDtype)]
    safe = frame.assign(**{str(name): frame[name].cat.rename_categories(escaped) for name in named})
    return safe.rename(columns=escaped)


def write_plays(data: Rollouts, path: FilePath, game: Game | None) -> None:
    """Write plays as a table, whose format `path` gives."""
    suffix = Path(path).suffix.lower()
    if suffix not in _FORMATS:
        raise ValueError(f"cannot save plays as {path}; give a name that ends in .npz, {', '.join(_FORMATS)}")
    frame = plays_frame(data, game)
    if suffix != ".parquet":
        frame = as_text(frame)
        if "count" in frame and frame["count"].dtype.kind == "f":  # So that 1.234 is not taken for thousands.
            frame["count"] = categories(Coded.of(frame["count"].to_numpy()))
    with atomic_path(path) as scratch:
        query = f"COPY plays TO {literal(str(scratch))} ({_FORMATS[suffix]}, USE_TMP_FILE false)"
        try:
            fetch(query, str(path), {"plays": frame})
        except Unreadable as error:
            raise OSError(str(error).replace("cannot read", "cannot write", 1)) from None
