"""Plays as a table with their labels, for people and other programs."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from .._choices import PlayLabels, takes_turns
from .._columns import KINDS, OBSERVED, Columns, by_name, stem
from .._episodes import refuse
from ..archive import FilePath, atomic_path
from ..checks import Ints, Labels
from ..game import Game
from ..progress import announced
from ..rollouts import Rollouts
from ._labels import Coded
from ._part import categories
from ._sql import Unreadable, fetch, literal
from .cells import escaped, text

#: The columns that lead a table. Each player's own, such as `action_2`, goes by its stem.
_ORDER = ("episode", "step", "round", "cluster", "seat", "infoset", "state", "action")
_FORMATS = {".csv": "FORMAT csv", ".tsv": "FORMAT csv, DELIMITER '\t'", ".parquet": "FORMAT parquet"}


def plays_frame(data: Rollouts, game: Game | None) -> pd.DataFrame:
    """The table that `read_rollouts` reads back as `data`, in the labels of `game` or else its own."""
    columns = data.columns()
    if wide := [name for name in columns if stem(name) not in KINDS]:
        blank = ", ".join(f"{name}=None" for name in OBSERVED if getattr(data, name) is not None)
        raise ValueError(
            f"a table cannot hold these plays' {', '.join(wide)}. Save them as .npz and read that as it is, "
            f"or leave those out first: data.replace({blank})"
        )
    if game is not None:
        data.counts(game)
    labels = data.labels if game is None else (game.point_labels, game.action_labels)
    in_tree = labels is not None and takes_turns(labels) if game is None else not game.simultaneous
    if in_tree and labels is not None and data.state is not None:
        columns = _decisions(data, data.state, labels, game)
    else:
        for name, axis in _axes(data.players, labels).items():
            if name in columns:
                _check_distinct(axis)
                codes = columns[name]
                whole = isinstance(axis, range)
                columns[name] = pd.arrays.IntegerArray(codes, codes < 0) if whole else labelled(codes, axis)
    for name, column in columns.items():
        if name in ("count", "round") and not (column % 1).any():
            columns[name] = column.astype(np.int64)
        elif stem(name) == "cluster" and data.id_names:
            ids, codes = np.unique(column, return_inverse=True)
            columns[name] = labelled(codes, [data.id_names.get(each, each) for each in ids.tolist()])
    if "outcome" in columns:
        columns.setdefault("outcome_variance", np.zeros(len(columns["outcome"])))
    if data.origin is not None:
        rows = np.arange(len(next(iter(columns.values()))))
        columns["simulated_in"] = labelled(np.where(rows == 0, 0, -1), [data.origin])
    leading = [name for each in _ORDER for name in columns if stem(name) == each]
    return pd.DataFrame({name: columns[name] for name in (*leading, *columns)}, copy=False)


def _axes(players: int, labels: PlayLabels | None) -> dict[str, Labels]:
    """The labels of each column of indices. A range stands for the indices themselves."""
    points, actions = labels or ((range(0),) * players,) * 2
    return {"state": points[0], "next_state": points[0]} | by_name({"actions": actions})


def _decisions(data: Rollouts, state: Ints, labels: PlayLabels, game: Game | None) -> Columns:
    """The columns of a tree's plays, with a row for each decision that was seen."""
    points, actions = labels
    seen = np.array([action >= 0 for action in data.actions])
    refuse(seen.sum(axis=0) > 1, "state", "in a tree, a row holds the action of one seat, not of several")
    seat, chosen = seen.argmax(axis=0).astype(np.int8), np.max(data.actions, axis=0).astype(np.int64)
    names: Sequence[Labels] = actions
    if game is None:
        for axis in (*points, *actions):
            _check_distinct(axis)
    else:  # The game can name an action differently at each information set.
        names = [[name or "" for name in table.ravel().tolist()] for table in game.action_names]
        chosen += np.array([len(axis) for axis in actions])[seat] * state

    def labelled_by_seat(codes: Ints, axes: Sequence[Labels]) -> Any:
        starts = np.cumsum([0, *map(len, axes)])
        return labelled(codes + starts[seat], [label for axis in axes for label in axis])

    replaced = ("state", "action", "next_state")
    columns = {name: column for name, column in data.columns().items() if stem(name) not in replaced}
    columns |= {"seat": seat, "infoset": labelled_by_seat(state, points)}
    columns["action"] = labelled_by_seat(chosen, names)
    return {name: column[seen.any(axis=0)] for name, column in columns.items()}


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


@announced("Writing")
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
