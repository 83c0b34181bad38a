"""The columns of plays that need no table of states: observations, features, policies and masks."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._columns import KINDS, OBSERVED, Columns, numbered, read_only, stem
from ._episodes import refuse
from .checks import Bools, Floats, Ints, first, labels, numbers

#: One array that all players share, or one for each.
Observations: TypeAlias = NDArray[Any] | tuple[NDArray[Any], ...]
#: How far a row of probabilities may be from summing to 1. Networks compute in single precision.
TOLERANCE = 1e-4


def observed_fields(
    given: Mapping[str, Any], names: Iterable[Any] | None, by_player: Columns, actions: Sequence[Ints]
) -> dict[str, Any]:
    """The `OBSERVED` fields of plays with these `actions`, and their `feature_names`: checked and read-only.

    Args:
        given: The argument for each field.
        by_player: Keywords such as `legal_0`, which take the place of that player's entry.
    """
    if all(value is None for value in given.values()) and all(stem(name) in KINDS for name in by_player):
        return {**given, "feature_names": ()}
    rows, players = len(actions[0]), len(actions)
    found = {field: _gathered(field, given[field], by_player, players) for field in OBSERVED}
    for field in ("observation", "next_observation"):
        found[field] = _observations(field, found[field], rows)
    _check_alike(found["observation"], found["next_observation"])
    found["features"], found["feature_names"] = _features(found["features"], names, rows, players)
    masks = found["legal"] = _for_each(found["legal"], lambda i, mask: _mask(i, mask, actions[i]))
    found["log_policies"] = _for_each(
        found["log_policies"], lambda i, logs: _log_policy(i, logs, actions[i], masks[i] if masks else None)
    )
    return found


def observed_columns(fields: Mapping[str, Any]) -> Columns:
    """The `OBSERVED` among `fields` as single arrays: a tuple `legal` gives `legal_0`, `legal_1`..."""
    columns: Columns = {}
    for field, prefix in OBSERVED.items():
        if isinstance(fields[field], tuple):
            columns |= {f"{prefix}_{i}": own for i, own in enumerate(fields[field]) if own is not None}
        elif fields[field] is not None:
            columns[field] = fields[field]
    return columns


def at_rows(observations: Observations, rows: Ints) -> Observations:
    """Those `rows` of every player's observations."""
    return tuple(own[rows] for own in observations) if isinstance(observations, tuple) else observations[rows]


def _gathered(field: str, value: Any, by_player: Columns, players: int) -> Any:
    """A field as one shared array, as a tuple with an entry for each player, or as None."""
    prefix = OBSERVED[field]
    named = numbered(prefix, (), by_player)
    if field == "features" or (value is None and not named):
        return value
    if field in ("log_policies", "legal") and isinstance(value, list):
        value = tuple(value)
    if not isinstance(value, tuple | None):
        if field in ("log_policies", "legal"):
            raise TypeError(
                f"{field} has type {type(value).__name__}; it must be a tuple with an array of shape "
                "(rows, actions), or None, for each player"
            )
        if named:
            raise TypeError(
                f"there is both a shared {field} and {prefix}_{min(named)}; give one or the other"
            )
        return value
    if value is not None and len(value) != players:
        raise ValueError(f"{field} is a tuple of {len(value)}, but the plays have {players} players")
    if max(named, default=0) >= players:
        raise ValueError(f"there is {prefix}_{max(named)}, but the plays have {players} players, from 0")
    entries = tuple(map((dict(enumerate(value or ())) | named).get, range(players)))
    return None if all(entry is None for entry in entries) else entries


def _for_each(entries: tuple[Any, ...] | None, check: Callable[[int, Any], Any]) -> tuple[Any, ...] | None:
    return entries and tuple(None if entry is None else check(i, entry) for i, entry in enumerate(entries))


def _observations(name: str, value: Any, rows: int) -> Any:
    if isinstance(value, tuple):
        if missing := [i for i, own in enumerate(value) if own is None]:
            raise ValueError(
                f"{name}_{missing[0]} is missing; give one array for all, or one for each player"
            )
        return tuple(_observation(f"{name}_{i}", own, rows) for i, own in enumerate(value))
    return None if value is None else _observation(name, value, rows)


def _observation(name: str, value: ArrayLike, rows: int) -> NDArray[Any]:
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise ValueError(f"{name} must have the same shape in every row: {error}") from None
    if array.dtype.kind not in "biuf":
        array = numbers(name, array)
    if array.shape[:1] != (rows,) or 0 in array.shape[1:]:
        raise ValueError(
            f"{name} has shape {array.shape}; it must be (rows, ...) = ({rows}, ...). "
            "For one array a player, pass a tuple"
        )
    if array.dtype.kind == "f" and not np.isfinite([array.min(initial=0), array.max(initial=0)]).all():
        where = first(~np.isfinite(array))
        raise ValueError(f"{name} has {array[where]} at index {where}; every entry must be finite")
    return read_only(array)


def _check_alike(before: Observations | None, after: Observations | None) -> None:
    def shape(value: Observations | None) -> Any:
        return [own.shape for own in value] if isinstance(value, tuple) else getattr(value, "shape", None)

    if after is not None and before is None:
        raise ValueError("there is a next_observation but no observation; give both, or neither")
    if after is not None and shape(after) != shape(before):
        raise ValueError(
            f"next_observation has shape {shape(after)}; it must have that of observation, {shape(before)}"
        )


def _features(
    value: Any, names: Iterable[Any] | None, rows: int, players: int
) -> tuple[Floats | None, tuple[str, ...]]:
    if value is None:
        return None, ()
    if hasattr(value, "keys") and getattr(value, "ndim", 2) == 2:  # a dict or a frame, by name
        names = list(value.keys())
        parts = [numbers(f"the feature {name!r}", value[name]) for name in names]
        if len(shapes := {part.shape for part in parts}) != 1:
            raise ValueError(f"the features have the shapes {sorted(shapes)}; they must have one shape")
        value = np.stack(parts, axis=-1)
    array = numbers("features", value)
    array = array[:, None] if array.ndim == 1 else array
    if array.shape[:-1] not in ((rows,), (rows, players)) or array.shape[-1] == 0:
        raise ValueError(
            f"features has shape {array.shape}; it must be (rows, d) = ({rows}, d) for player 0's reward in "
            f"a zero-sum game, or (rows, players, d) = ({rows}, {players}, d)"
        )
    if array.ndim == 2 and players > 2:
        raise ValueError(
            f"features has shape {array.shape}, which is player 0's reward in a zero-sum game of two. "
            f"With {players} players, give each its own: (rows, players, d) = ({rows}, {players}, d)"
        )
    given = (names,) if isinstance(names, str) else tuple(() if names is None else names)
    if given == _unnamed(len(given)):
        given = _unnamed(array.shape[-1])
    if len(given) != array.shape[-1]:
        raise ValueError(f"feature_names has {len(given)} names, but there are {array.shape[-1]} features")
    return read_only(array), tuple(labels("feature_names", given, len(given)))


def _unnamed(count: int) -> tuple[str, ...]:
    return tuple(f"w{k}" for k in range(count))


def _check_width(name: str, array: NDArray[Any], player: int, action: Ints) -> None:
    if array.ndim != 2 or len(array) != len(action) or array.shape[1] == 0:
        raise ValueError(
            f"{name} has shape {array.shape}; it must be (rows, actions) = ({len(action)}, actions), "
            "with an entry for every action and not only the chosen one"
        )
    refuse(
        action >= array.shape[1],
        f"action_{player}",
        lambda row: f"it is {action[row]}, but {name} has only {array.shape[1]} actions",
    )


def _mask(player: int, value: ArrayLike, action: Ints) -> Bools:
    name, mask = f"legal_{player}", np.asarray(value)
    if mask.dtype != bool:
        if not np.isin(mask, (0, 1)).all():
            raise ValueError(f"{name} must hold only True and False, or 1 and 0")
        mask = mask.astype(bool)
    _check_width(name, mask, player, action)
    refuse(
        (action >= 0) & ~mask[np.arange(len(action)), action],
        f"action_{player}",
        lambda row: f"it is {action[row]}, which {name} forbids; a player without a move has the action -1",
    )
    return read_only(mask)


def _log_policy(player: int, value: ArrayLike, action: Ints, legal: Bools | None) -> Floats:
    """Rows in which the player has no move need only be free of NaN and +inf."""
    name, moved = f"log_policy_{player}", action >= 0
    try:
        logs = np.asarray(value, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be an array of real numbers: {error}") from None
    _check_width(name, logs, player, action)
    refuse(~(logs.max(axis=1) < np.inf), name, "it holds NaN or +inf; fill a row without a move with 0")
    with np.errstate(over="ignore"):
        chances = np.exp(logs)
    totals = chances.sum(axis=1)
    refuse(
        moved & (np.abs(totals - 1) > TOLERANCE),
        name,
        lambda row: (
            f"its probabilities sum to {totals[row]:.6g}, not 1. Give their logarithms, as log_softmax does, "
            "and not logits or the probabilities themselves"
        ),
    )
    refuse(
        moved & (chances[np.arange(len(action)), action] == 0),
        f"action_{player}",
        lambda row: f"it is {action[row]}, to which {name} gives no probability; is it from another row?",
    )
    if legal is not None:
        if legal.shape != logs.shape:
            raise ValueError(f"{name} has shape {logs.shape}, but legal_{player} has shape {legal.shape}")
        refuse(
            moved & (chances.sum(axis=1, where=~legal) > TOLERANCE),
            name,
            f"it gives probability to an action that legal_{player} forbids; give the policy after masking",
        )
        if (logs[~legal] > -np.inf).any():  # Libraries mask with a large negative number.
            logs = np.where(legal, logs, -np.inf)
    return read_only(logs)
