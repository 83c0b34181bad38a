"""Pursuit and evasion on a grid."""

from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from ..checks import Ints, whole
from ..environments._drawing import BLUE, RED, Image, board, piece
from ..markov import MarkovGame
from ._build import MOVES, assemble, check_size, grid_code, grid_moves, grid_text, square_names, stacked


def pursuit(
    rows: int = 4,
    columns: int = 4,
    slip: float = 0.2,
    horizon: int | None = None,
    discount: float = 0.9,
    weights: ArrayLike = (1.0, -0.1, -0.05, 0.05),
) -> MarkovGame:
    """Pursuit on a grid: player 0 chases player 1, whose move fails with probability `slip`.

    They start on any two squares. The chase ends when they meet on a square or swap squares. The
    features are the chance of capture on this step, their distance as a share of the greatest, and
    whether each seat tries to move.
    """
    rows, columns = whole("rows", rows), whole("columns", columns, 2)
    if not (isinstance(slip, int | float | np.number) and 0 <= slip <= 1):
        raise ValueError(f"slip is {slip!r}; it must be a probability, from 0 to 1")
    check_size("pursuit", (rows * columns) ** 2, 25, 4)
    apart = ~np.eye(rows * columns, dtype=bool)
    index, places = np.cumsum(apart).reshape(apart.shape) - 1, np.argwhere(apart)
    live, targets = len(places), grid_moves(rows, columns)
    a, b = places.T[..., None, None]
    chased = targets[a, np.arange(5)[:, None]]
    outcomes = []
    for chance, tried in ((1.0 - slip, np.arange(5)), (slip, np.full(5, MOVES.index("stay")))):
        fled = targets[b, tried]
        caught = (chased == fled) | ((chased == b) & (fled == a))
        outcomes.append((float(chance), np.where(caught, live, index[chased, fled])))
    capture = sum(chance * (after == live) for chance, after in outcomes)
    distance = (abs(a // columns - b // columns) + abs(a % columns - b % columns)) / (rows + columns - 2)
    moves, names = np.array(MOVES) != "stay", square_names(rows, columns)
    return assemble(
        stacked((live, 5, 5), capture, distance, moves[:, None], moves),
        outcomes,
        [f"pursuer:{names[i]} evader:{names[j]}" for i, j in places.tolist()],
        ["caught"],
        observations=grid_code(places[:, 0], places[:, 1], rows, columns),
        weights=weights,
        horizon=horizon,
        discount=discount,
        action_labels=(MOVES, MOVES),
        feature_names=("capture", "distance", "pursuer_moves", "evader_moves"),
        renderer=partial(_render, places, rows, columns),
        name="pursuit",
    )


def _render(places: Ints, rows: int, columns: int, state: int, mode: str) -> str | Image:
    squares = places[state].tolist() if state < len(places) else []
    if mode == "ansi":
        marks = dict(zip(squares, "PE", strict=False))
        return "\n".join(grid_text(rows, columns, marks)) if squares else "caught"
    image = board(rows, columns)
    for square, colour in zip(squares, (BLUE, RED), strict=False):
        piece(image, square // columns, square % columns, colour)
    if not squares:
        for colour, size in ((BLUE, 0.45), (RED, 0.22)):
            piece(image, (rows - 1) / 2, (columns - 1) / 2, colour, size)
    return image
