"""Discs, lines and boards drawn with NumPy. Positions are (row, column), in pixels."""

from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

Image: TypeAlias = NDArray[np.uint8]
Colour: TypeAlias = tuple[int, int, int]

#: Player 0 is blue and player 1 is red.
BLUE, RED, GOLD = (0, 114, 178), (213, 94, 0), (240, 200, 60)
PAPER, LINE, INK, GRASS = (250, 250, 247), (190, 190, 186), (40, 40, 40), (205, 230, 195)
CELL = 40


def board(rows: int, columns: int, colour: Colour = PAPER) -> Image:
    """Empty squares of `CELL` pixels."""
    image = np.full((rows * CELL, columns * CELL, 3), colour, dtype=np.uint8)
    image[CELL::CELL] = image[:, CELL::CELL] = LINE
    return image


def fill(image: Image, row: int, column: int, colour: Colour) -> None:
    """Paint one square of a board."""
    image[row * CELL + 1 : (row + 1) * CELL, column * CELL + 1 : (column + 1) * CELL] = colour


def piece(image: Image, row: float, column: float, colour: Colour, size: float = 0.36) -> None:
    """A disc in a square of a board; `size` is its radius in squares."""
    centre = (np.array([row, column]) + 0.5) * CELL
    stroke(image, centre, centre, size * CELL, colour)


def stroke(image: Image, start: ArrayLike, end: ArrayLike, radius: float, colour: Colour) -> None:
    """Paint everything within `radius` of a segment, with a soft edge. Equal ends give a disc."""
    ends = np.array([start, end], dtype=float)
    top, left = np.maximum(ends.min(axis=0) - radius - 1, 0).astype(int)
    bottom, right = (ends.max(axis=0) + radius + 2).astype(int)
    patch = image[top:bottom, left:right]
    offsets = np.moveaxis(np.indices(patch.shape[:2]), 0, -1) + np.array([top, left]) + 0.5 - ends[0]
    along = ends[1] - ends[0]
    nearest = np.clip(offsets @ along / (along @ along or 1.0), 0, 1)[..., None] * along
    cover = np.clip(radius + 0.5 - np.linalg.norm(offsets - nearest, axis=-1), 0, 1)[..., None]
    patch[:] = np.rint(patch + cover * (np.asarray(colour) - patch))
