"""Array aliases, and the checks that public functions make at the door."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from difflib import get_close_matches
from reprlib import repr as brief
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

T = TypeVar("T")
Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.integer[Any]]
Bools: TypeAlias = NDArray[np.bool_]
Pair: TypeAlias = tuple[T, T]
Eta: TypeAlias = float | Sequence[float]
Seed: TypeAlias = int | np.random.Generator | np.random.SeedSequence | None
Labels: TypeAlias = Sequence[Any]

SEATS = ("player_0", "player_1")
MAX_BYTES = 16 << 30
#: Rewards are tabulated for every joint action, and their number grows exponentially with the players.
MAX_PLAYERS, MAX_JOINT_ACTIONS = 20, 1 << 20
SUM_TOLERANCE = 1e-6


def numbers(name: str, value: ArrayLike) -> Floats:
    """`value` as a contiguous float array with only finite entries."""
    try:
        array = np.asarray(value, order="C")
        if array.dtype.kind == "c":
            raise TypeError("it holds complex numbers")
        array = array.astype(np.float64, copy=False)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be an array of real numbers: {error}") from None
    if not np.isfinite(array).all():
        where = first(~np.isfinite(array))
        found = "NaN" if np.isnan(array[where]) else array[where]
        raise ValueError(f"{name} has {found} at index {where}; every entry must be finite")
    return array


def indices(name: str, value: ArrayLike, least: int = 0) -> Ints:
    """`value` as an array of whole numbers, none below `least`."""
    array = np.asarray(value)
    if array.dtype.kind in "OU" and any(isinstance(cell, str) for cell in array.flat):
        raise ValueError(f"{name} holds text, but must hold indices; Rollouts.from_table reads labels")
    if array.dtype.kind != "i":
        real = numbers(name, array)
        if (fraction := real % 1 != 0).any():
            raise ValueError(f"{name} is {real[fraction][0]:g} in row {first(fraction)[0]}; it must be whole")
        array = real.astype(np.int64)
    if array.min(initial=0) < least:
        where = first(array < least)
        raise ValueError(f"{name} is {array[where]} in row {where[0]}; it must be at least {least}")
    return array


def first(mask: Bools) -> tuple[int, ...]:
    """The index of the first true entry."""
    return tuple(int(i) for i in np.unravel_index(int(np.argmax(mask)), mask.shape))


def frozen(array: NDArray[Any]) -> NDArray[Any]:
    """A read-only array that later changes to `array` cannot reach."""
    if array.flags.writeable or not array.flags.owndata:
        array = array.copy()
        array.flags.writeable = False
    return array


def expect_shape(name: str, found: tuple[int, ...], shapes: dict[str, tuple[int, ...]]) -> None:
    """Raise unless `found` is one of `shapes`, whose keys spell their axes."""
    if found not in shapes.values():
        needed = " or ".join(f"{axes} = {shape}" for axes, shape in shapes.items())
        raise ValueError(f"{name} has shape {found}; it must be {needed}")


def distributions(name: str, array: Floats) -> Floats:
    """`array` with its last axis checked, and rounded off, to hold probabilities."""
    if (array < 0).any():
        where = first(array < 0)
        raise ValueError(f"{name} has {array[where]:g} at index {where}; a probability cannot be negative")
    totals = array.sum(axis=-1, keepdims=True)
    if (off := np.abs(totals - 1) > SUM_TOLERANCE).any():
        where = first(off)
        row = list(where[:-1]) or ""
        raise ValueError(f"{name}{row} sums to {totals[where]:.9g}; it must sum to 1")
    return np.asarray(array / totals)


def whole(name: str, value: object, least: int = 1) -> int:
    """`value` as a whole number of at least `least`."""
    is_number = isinstance(value, int | float | np.integer | np.floating) and not isinstance(value, bool)
    if not (is_number and float(value).is_integer() and value >= least):  # type: ignore[arg-type,operator]
        raise ValueError(f"{name} is {value!r}; it must be a whole number of at least {least}")
    return int(value)  # type: ignore[call-overload,no-any-return]


def precisions(eta: Eta) -> Pair[float]:
    """`eta` as one positive precision for each of two seats."""
    first, second = player_precisions(eta, 2)
    return first, second


def player_precisions(eta: Eta, players: int) -> tuple[float, ...]:
    """`eta` as one positive precision for each player."""
    if type(eta) is float and 0.0 < eta < np.inf:
        return (eta,) * players
    try:
        each = np.broadcast_to(np.asarray(eta), players)
        if each.dtype.kind in "iuf" and np.all((each > 0) & (each < np.inf)):
            return tuple(map(float, each))
    except ValueError:
        pass
    several = "a pair" if players == 2 else f"a list of {players}"
    raise ValueError(
        f"eta is {brief(eta)}; it must be a positive, finite number, or {several} with one for each seat"
    )


def labels(name: str, given: Iterable[Any] | None, count: int) -> Labels:
    """`count` distinct labels as text; without any they are 0, 1, 2..."""
    if given is None or (isinstance(given, range) and given == range(count)):
        return range(count)
    text = (given,) if isinstance(given, str) else tuple(map(str, given))
    if len(text) != count:
        raise ValueError(f"{name} has {len(text)} labels; the game needs {count}")
    if len(set(text)) != count:
        raise ValueError(f"{name} repeats {Counter(text).most_common(1)[0][0]!r}; labels must be distinct")
    return text


def for_each(name: str, value: Sequence[Any] | None, players: int) -> Sequence[Any]:
    """`value`, checked to have an entry for each player; None stands for as many of them."""
    if value is not None and len(value) != players:
        needed = "be a pair, one for each seat" if players == 2 else f"have one for each of {players} players"
        raise ValueError(f"{name} has {len(value)} entries; it must {needed}")
    return (None,) * players if value is None else value


def check_players(players: int) -> None:
    """Refuse a game of too few or too many players."""
    if not 2 <= players <= MAX_PLAYERS:
        raise ValueError(f"the game has {players:,} player(s); it must have from 2 to {MAX_PLAYERS}")


def check_joint_actions(actions: Sequence[int]) -> None:
    """Refuse simultaneous players with these numbers of actions, if they have too many combinations."""
    check_players(len(actions))
    if len(actions) > 2 and (joint := math.prod(map(int, actions))) > MAX_JOINT_ACTIONS:
        raise ValueError(
            f"{len(actions)} players with {' x '.join(map(str, actions))} actions have {joint:,} joint "
            f"actions in a state; the limit is {MAX_JOINT_ACTIONS:,}. Merge actions, or leave out players"
        )


def listed(items: Iterable[Any], last: str) -> str:
    """Two or more `items` in a sentence, as in "0, 1 or 2" where `last` is "or"."""
    *others, final = map(str, items)
    return f"{', '.join(others)} {last} {final}"


def position(what: str, label: object, known: Labels) -> int:
    """The index of `label` in `known`, or an error with the nearest valid label."""
    text = [str(name) for name in known]
    if str(label) in text:
        return text.index(str(label))
    near = get_close_matches(str(label), text, n=1)
    listed = ", ".join(text[:12]) + (", ..." if len(text) > 12 else "")
    hint = f"did you mean {near[0]!r}?" if near else f"choose from: {listed}"
    raise ValueError(f"there is no {what} {label!r}; {hint}")


def in_order(name: str, values: Any, known: Labels) -> Any:
    """The entries of a dict or a pandas Series in the order of `known`; anything else as it is.

    A Series whose index is neither text nor the labels is in order already.
    """
    if not hasattr(values, "keys") or getattr(values, "ndim", 1) != 1:
        return values
    given, needed = {str(key): value for key, value in values.items()}, list(map(str, known))
    if len(values) == len(needed) and given.keys() == set(needed):
        return [given[label] for label in needed]
    if isinstance(values, Mapping) or any(isinstance(key, str) for key in values.index):
        raise ValueError(f"{name} has the keys {brief(list(given))}; by name, it needs just {brief(needed)}")
    return values


def affordable(what: str, size: float) -> None:
    """Refuse a job of `size` bytes before any of it is allocated."""
    if size > MAX_BYTES:
        raise ValueError(f"{what} would need {size / 2**30:,.1f} GiB; the limit is {MAX_BYTES >> 30} GiB")


def needs_extra(what: str, extra: str, error: ImportError, otherwise: str = "") -> ImportError:
    """The error for `what` when a package of `extra` is missing. `otherwise` is a way to do without it."""
    remedy = f'Install it with pip install ".[{extra}]" in a clone of quantal'
    return ImportError(
        f"{what} needs the {extra} extra ({error}). {remedy}{otherwise and f', or {otherwise}'}"
    )
