"""What games and plays keep of the user's words: contexts, the players' names and the spelling of ids."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .checks import Bools, expect_shape, frozen, labels

K = TypeVar("K")
V = TypeVar("V")
#: For each column's name (S,): numbers, NaN where missing, or else text.
Contexts: TypeAlias = Mapping[str, NDArray[Any]]


class ReadOnly(Mapping[K, V]):
    """A dict that cannot be changed. Unlike `MappingProxyType`, it can be copied to another process."""

    def __init__(self, entries: Mapping[K, V] | Iterable[tuple[K, V]] = ()) -> None:
        self._entries = dict(entries)

    def __getitem__(self, key: K) -> V:
        return self._entries[key]

    def __iter__(self) -> Iterator[K]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)

    def __repr__(self) -> str:
        return repr(self._entries)


def checked_contexts(given: Mapping[str, ArrayLike] | None, terminal: Bools) -> Contexts:
    """A dict or a frame as floats or text for each state, with NaN or "" in the `terminal` ones."""
    if given is not None and not hasattr(given, "items"):
        raise ValueError(f"contexts is a {type(given).__name__}; it must be a dict of columns, or a frame")
    columns = {}
    for name, column in {}.items() if given is None else given.items():
        values = np.asarray(column)
        expect_shape(f"contexts[{name!r}]", values.shape, {"(S,)": terminal.shape})
        numeric = values.dtype.kind in "iuf"
        values = values.astype(float if numeric else str, copy=False)
        if terminal.any():
            values = np.where(terminal, np.nan if numeric else "", values)
        columns[str(name)] = frozen(values)
    return ReadOnly(columns)


def standard_seats(players: int) -> tuple[str, ...]:
    return tuple(f"player_{seat}" for seat in range(players))


def checked_seat_names(given: Iterable[Any] | None, players: int) -> tuple[str, ...]:
    """A distinct name for each player."""
    names = () if given is None else (given,) if isinstance(given, str) else tuple(map(str, given))
    if names == standard_seats(len(names)):
        return standard_seats(players)
    if len(names) != players or not all(map(str.strip, names)):
        raise ValueError(f"the players' names are {names!r}; each of the {players} players needs one")
    return tuple(labels("the list of players' names", names, players))


def are_names(words: Iterable[str]) -> bool:
    """Whether `words` can stand for the players: they are distinct, and none is blank or a mere number."""
    words = list(words)
    return len(set(words)) == len(words) > 0 and all(any(map(str.isalpha, word)) for word in words)
