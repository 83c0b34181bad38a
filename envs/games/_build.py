"""What the catalogue's larger games share: sparse assembly, and moves on a grid."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from ..checks import Bools, Floats, Ints, affordable, check_players, whole
from ..markov import MarkovGame

MOVES = ("up", "down", "left", "right", "stay")
#: (5, 2): each move's change of row and column.
OFFSETS = np.array([[-1, 0], [1, 0], [0, -1], [0, 1], [0, 0]])


def check_size(name: str, states: int, cells: int, features: int) -> None:
    """Refuse a game whose construction, which holds a few copies of each table, would not fit."""
    affordable(f"{name} with {states:,} states", states * cells * (100.0 + 25 * features))


def assemble(
    features: Floats,
    outcomes: Sequence[tuple[float, Ints]],
    labels: Sequence[str],
    endings: Sequence[str],
    *,
    observations: Floats,
    starts: Ints | None = None,
    legal: Sequence[Bools] | None = None,
    **options: Any,
) -> MarkovGame:
    """A sparse game from tables over its L live states, which are followed by the terminal `endings`.

    Args:
        features: (L, m, n, d).
        outcomes: Each chance event's probability, and the state (L, m, n) that it leads to.
        starts: Equally likely first states; by default all live ones.
    """
    live, m, n, _ = features.shape
    states, events = live + len(endings), len(outcomes)

    def padded(table: Any) -> Any:
        return np.pad(table, [(0, len(endings))] + [(0, 0)] * (table.ndim - 1))

    chances = np.tile([chance for chance, _ in outcomes], live * m * n)
    targets = np.stack([target for _, target in outcomes], axis=-1).ravel()
    rows = events * np.minimum(np.arange(states * m * n + 1), live * m * n)
    return MarkovGame(
        padded(features),
        transitions=sparse.csr_array((chances, targets, rows), shape=(states * m * n, states)),
        terminal=np.arange(states) >= live,
        initial=None if starts is None else np.bincount(starts, minlength=states) / len(starts),
        legal=None if legal is None else [padded(mask) for mask in legal],
        state_labels=[*labels, *endings],
        observations=padded(observations),
        **options,
    )


def stacked(shape: tuple[int, ...], *features: Any) -> Floats:
    """Features that broadcast to `shape`, as one table with them on the last axis."""
    return np.stack([np.broadcast_to(feature, shape) for feature in features], axis=-1, dtype=float)


def binary_choices(players: int) -> Bools:
    """(players, 2, ..., 2): whether each player takes the second of its two actions."""
    check_players(players := whole("players", players, 2))
    return np.indices((2,) * players, dtype=np.int8).astype(bool)


def one_hot(values: Ints, size: int) -> Floats:
    """(len(values), size)."""
    return np.asarray(values[:, None] == np.arange(size), dtype=float)


def grid_moves(rows: int, columns: int) -> Ints:
    """(squares, 5): where each move leads from each square, numbered row by row. Walls stop a move."""
    row, column = np.divmod(np.arange(rows * columns)[:, None], columns)
    return np.asarray(
        np.clip(row + OFFSETS[:, 0], 0, rows - 1) * columns + np.clip(column + OFFSETS[:, 1], 0, columns - 1)
    )


def grid_code(a: Ints, b: Ints, rows: int, columns: int) -> Floats:
    """Two players' squares for an MLP: on each axis, both positions and their gap up to 2, all one-hot."""
    parts = []
    for own, other, size in zip(np.divmod(a, columns), np.divmod(b, columns), (rows, columns), strict=True):
        parts += [one_hot(own, size), one_hot(other, size), one_hot(np.clip(other - own, -2, 2) + 2, 5)]
    return np.hstack(parts)


def square_names(rows: int, columns: int) -> list[str]:
    """Names such as "r2c1", in the order of the squares."""
    return [f"r{row}c{column}" for row in range(rows) for column in range(columns)]


def grid_text(rows: int, columns: int, marks: dict[int, str]) -> list[str]:
    """One line for each row, with dots in the squares that have no mark."""
    return ["".join(marks.get(r * columns + c, ".") for c in range(columns)) for r in range(rows)]
