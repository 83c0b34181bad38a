"""The columns of plays: their names, a column a player, and joining and merging rows."""

import re
from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .checks import Floats, first, indices, numbers
from .groups import distinct_rows, pooled

Columns: TypeAlias = dict[str, Any]

#: The action of a player who was not seen, or a next state that is unknown.
UNSEEN = -1
#: The fields of `Rollouts` that hold a column for each player, with the stem of those columns' names.
BY_PLAYER = {"actions": "action", "player_clusters": "cluster"}
#: What each column holds. A player's own column, such as `action_2`, is listed by its stem.
KINDS = {
    "action": "index or unseen",
    "state": "index",
    "step": "index",
    "next_state": "index or unseen",
    "round": "number",
    "episode": "id",
    "cluster": "id",
    "count": "number",
    "terminated": "flag",
    "truncated": "flag",
    "reward": "number",
    "outcome": "number",
    "outcome_variance": "number",
}
#: The fields of `Rollouts` with more than a number in each row, with the stem of a player's own column.
OBSERVED = {
    "observation": "observation",
    "next_observation": "next_observation",
    "features": "features",
    "log_policies": "log_policy",
    "legal": "legal",
}
#: The columns that tell rows apart when they are counted, in the order of sorting.
_KEYS = ("cluster", "step", "state", "action", "next_state", "terminated", "truncated")
_NUMBERED = re.compile(r"([a-z_]+)_(0|[1-9][0-9]*)")


@lru_cache
def stem(name: str) -> str:
    """A column's name without its player's number: "action" for `action_2`, and "state" for `state`."""
    found = _NUMBERED.fullmatch(name)
    return found[1] if found else name


def checked(name: str, value: ArrayLike) -> NDArray[Any]:
    """`value` as a read-only column of the kind that `KINDS` gives for `name`."""
    array, kind = np.asarray(value), KINDS[stem(name)]
    if kind == "number":
        array = numbers(name, array)
        if name in ("count", "outcome_variance") and (array < 0).any():
            row = first(array < 0)[0]
            raise ValueError(f"{name} is {array[row]:g} in row {row}; it cannot be negative")
    elif kind == "flag":
        array = array if array.dtype == bool else numbers(name, array) != 0
    elif kind == "id":
        array = numbers(name, array) if array.dtype.kind == "f" else array
        array = array if array.dtype.kind == "i" else np.unique(array, return_inverse=True)[1]
    else:
        array = indices(name, array, 0 if kind == "index" else UNSEEN)
    return read_only(array)


def named_ids(columns: Columns) -> tuple[Columns, dict[int, str]]:
    """The columns of clusters that hold text, as ids that depend only on each name; and those names."""
    coded, names = {}, dict[int, str]()
    for name, column in columns.items():
        if stem(name) == "cluster" and (cells := np.asarray(column)).dtype.kind in "OU" and cells.ndim == 1:
            from .tables._labels import identities

            distinct, codes = np.unique(cells.astype(str), return_inverse=True)
            ids = identities(distinct.tolist())
            coded[name] = ids[codes]
            names |= zip(ids.tolist(), distinct.tolist(), strict=True)
    return coded, names


def read_only(array: NDArray[Any]) -> NDArray[Any]:
    """A view of `array` that cannot be written to."""
    view = array.view()
    view.flags.writeable = False
    return view


def check_keywords(
    function: str, keywords: Mapping[str, Any], stems: Sequence[str], others: Sequence[str] = ()
) -> None:
    """Refuse a keyword that is not a stem with a player's number. `others` are offered for a typo."""
    for name in keywords:
        if stem(name) == name or stem(name) not in stems:
            digits = re.search(r"[0-9]+$", name)
            known = [f"{each}_{int(digits[0]) if digits else 0}" for each in stems]
            near = get_close_matches(name.lower(), [*known, *others], n=1)
            listed = ", ".join([*(f"{each}_0, {each}_1..." for each in stems), *others])
            hint = f"did you mean {near[0]!r}?" if near else f"it takes {listed}"
            raise TypeError(f"{function} has no argument {name!r}; {hint}")


def numbered(prefix: str, in_order: Sequence[Any], keywords: Mapping[str, Any]) -> dict[int, Any]:
    """Each player's value: that of the keyword `PREFIX_NUMBER` if there is one, else its entry `in_order`."""
    named = {int(name[len(prefix) + 1 :]): value for name, value in keywords.items() if stem(name) == prefix}
    return dict(enumerate(in_order)) | named


def each_player(prefix: str, values: Mapping[int, Any]) -> list[Any]:
    """`values` as a list of at least two, with None for a player who was not seen.

    Of two players either may be left out. Of more, none may, since numbering from 1 would add a player.
    """
    players = max(2, max(values, default=0) + 1)
    if players > 2 and len(values) < players:
        missing = f"{prefix}_{next(i for i in range(players) if i not in values)}"
        raise ValueError(
            f"there is {prefix}_{players - 1} but no {missing}. Players are numbered from 0, without gaps; "
            f"if that player was not seen, pass {missing}=None"
        )
    if all(value is None for value in values.values()):
        raise ValueError(f"plays need {prefix}_0, {prefix}_1 or {'both' if players == 2 else 'another'}")
    return [values.get(player) for player in range(players)]


def player_columns(actions: Any, clusters: Any, keywords: Mapping[str, Any]) -> Columns:
    """Every player's `action_NUMBER`, then every player's `cluster_NUMBER`, which may be None."""
    for name, columns in zip(BY_PLAYER, (actions, clusters), strict=True):
        if not isinstance(columns, tuple):  # The rows of a table must not pass for players.
            raise TypeError(
                f"{name} has type {type(columns).__name__}; it must be a tuple with a column for each "
                f"player. Or name each column: {BY_PLAYER[name]}_0=, {BY_PLAYER[name]}_1=..."
            )
    actions = each_player("action", numbered("action", actions, keywords))
    clusters = numbered("cluster", clusters, keywords)
    if extra := [player for player, ids in clusters.items() if player >= len(actions) and ids is not None]:
        raise ValueError(
            f"there is cluster_{extra[0]} but no action_{extra[0]}; the plays have {len(actions)} players, "
            "numbered from 0"
        )
    rows = np.size(next(column for column in actions if column is not None))
    actions = [np.full(rows, UNSEEN, dtype=np.int8) if column is None else column for column in actions]
    return by_name({"actions": actions, "player_clusters": map(clusters.get, range(len(actions)))})


def by_name(fields: Mapping[str, Any]) -> dict[str, Any]:
    """The `fields` of plays, with `actions` as `action_0`, `action_1`... and the players' clusters alike."""
    named: dict[str, Any] = {}
    for name, value in fields.items():
        if name in BY_PLAYER:
            named |= {f"{BY_PLAYER[name]}_{player}": column for player, column in enumerate(value)}
        else:
            named[name] = value
    return named


def joined(tables: Sequence[Columns]) -> Columns:
    """The rows of all `tables`, with their episodes numbered apart. A row without a `count` is one play."""
    if any("count" in table for table in tables):
        tables = [{"count": np.ones(len(table["action_0"]))} | table for table in tables]
    if not all("round" in table for table in tables):
        tables = [{name: table[name] for name in table if name != "round"} for table in tables]
    if any(stem(name) == "next_observation" for table in tables for name in table):
        tables = [_unread_next_observations(table) | table for table in tables]
    if odd := set.union(*map(set, tables)) - set.intersection(*map(set, tables)):
        raise ValueError(f"only some of these plays have the column {min(odd)!r}; all or none must")
    parts = {name: [table[name] for table in tables] for name in tables[0]}
    for name, columns in parts.items():
        if stem(name) not in KINDS and _clash(name, columns):
            kinds = {f"{each.dtype} {each.shape[1:]}" for each in columns}
            raise ValueError(
                f"in some of these plays a row of {name} is {min(kinds)}, in others {max(kinds)}"
            )
    offset = 0
    for i, episode in enumerate(parts.get("episode", ())):
        ids, codes = np.unique(episode, return_inverse=True)
        parts["episode"][i] = offset + codes
        offset += len(ids)
    return {name: np.concatenate(columns) for name, columns in parts.items()}


def _clash(name: str, columns: Sequence[NDArray[Any]]) -> bool:
    """Whether rows differ in shape, or images of whole numbers would join scaled ones."""
    mixed = stem(name) == "observation" and len({each.dtype == np.uint8 for each in columns}) > 1
    return mixed or len({each.shape[1:] for each in columns}) > 1


def _unread_next_observations(table: Columns) -> Columns:
    """Zeros to stand for the next observations of plays in which nothing was cut off."""
    if "truncated" not in table or table["truncated"].any():
        return {}
    seen = {name: column for name, column in table.items() if stem(name) == "observation"}
    return {f"next_{name}": np.zeros(column.shape, column.dtype) for name, column in seen.items()}


def counted(columns: Columns, multiplicity: Floats) -> Columns:
    """The distinct rows of `columns` in sorted order, with their counts and their pooled outcomes."""
    rows = len(multiplicity)
    keys = {name: column for key in _KEYS for name, column in columns.items() if stem(name) == key}
    groups, size = distinct_rows(keys.values(), rows)
    member = np.empty(size, dtype=np.intp)
    member[groups] = np.arange(rows)
    kept = {name: column[member] for name, column in keys.items()}
    if "outcome" in columns:
        within = columns.get("outcome_variance", np.zeros(rows))
        kept["outcome"], kept["outcome_variance"] = pooled(groups, multiplicity, columns["outcome"], within)
    return kept | {"count": np.bincount(groups, columns.get("count"), size).astype(float)}
