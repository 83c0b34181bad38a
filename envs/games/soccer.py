"""Soccer on a grid (Littman 1994), by the rules of OpenSpiel's `markov_soccer`."""

from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from ..checks import Bools, Ints, whole
from ..environments._drawing import BLUE, GOLD, GRASS, PAPER, RED, Image, board, fill, piece
from ..markov import MarkovGame
from ._build import (
    MOVES,
    assemble,
    check_size,
    grid_code,
    grid_moves,
    grid_text,
    one_hot,
    square_names,
    stacked,
)

_ENDINGS = ("player_0 scored", "player_1 scored")
_ATTACK = MOVES.index("right"), MOVES.index("left")


def soccer(
    rows: int = 4,
    columns: int = 5,
    horizon: int | None = None,
    discount: float = 0.9,
    weights: ArrayLike = (1.0, -1.0, 0.0),
) -> MarkovGame:
    """Soccer on a grid: carry the ball into the other's goal.

    Player 0 attacks to the right. The ball starts loose on a centre square, and the two moves are
    made in a random order. A move into the other player fails, and hands over the ball if the mover
    had it. The features are each seat's chance of scoring on this step, and possession (1, -1 or 0).
    """
    rows, columns = whole("rows", rows), whole("columns", columns, 3)
    squares = rows * columns
    middle = [sorted({(size - 1) // 2, size // 2}) for size in (rows, columns)]
    spots = [row * columns + column for row in middle[0] for column in middle[1]]
    check_size("soccer", squares**2 * (2 + len(spots)), 25, 3)

    # The ball is 0 or 1 while that seat has it, and 2 + k while it lies on spot k.
    lies = np.array([-1, -1, *spots])
    a, b, ball = np.indices((squares, squares, len(lies)))
    possible = (a != b) & (lies[ball] != a) & (lies[ball] != b)
    index = np.cumsum(possible).reshape(possible.shape) - 1
    places = np.argwhere(possible)
    a, b, ball = places.T
    live, targets = len(places), grid_moves(rows, columns)
    mouth = np.abs(np.arange(rows) - (rows - 1) / 2) <= rows / 4
    doorsteps = [(mouth[:, None] & (np.arange(columns) == end)).ravel() for end in (columns - 1, 0)]

    def moved(seat: int) -> Ints:
        """(L + 2, 5): the state after one seat's move. Nothing moves after a goal."""
        own, other, had = places[:, seat, None], places[:, 1 - seat, None], ball[:, None]
        target = targets[own[:, 0]]
        blocked = target == other
        holder = np.where(blocked & (had == seat), 1 - seat, np.where(target == lies[had], seat, had))
        at = np.where(blocked, own, target)
        after = index[(other, at, holder) if seat else (at, other, holder)]
        after[(ball == seat) & doorsteps[seat][own[:, 0]], _ATTACK[seat]] = live + seat
        return np.vstack([after, np.repeat([[live], [live + 1]], len(MOVES), axis=1)])

    first, second = moved(0), moved(1)
    orders = np.stack([second[first[:live]], first[second[:live]].swapaxes(1, 2)])
    goals = [np.mean(orders == live + seat, axis=0) for seat in (0, 1)]
    possession = 1.0 * (ball == 0) - (ball == 1)
    kickoff = middle[0][-1] * columns + middle[1][0] - 1, middle[0][0] * columns + middle[1][-1] + 1
    names = square_names(rows, columns)
    holders = ["a", "b", *(names[spot] for spot in spots)]
    return assemble(
        stacked(orders.shape[1:], *goals, possession[:, None, None]),
        [(0.5, order) for order in orders],
        [f"a:{names[i]} b:{names[j]} ball:{holders[k]}" for i, j, k in places.tolist()],
        _ENDINGS,
        observations=np.hstack([grid_code(a, b, rows, columns), one_hot(ball, len(lies))]),
        starts=index[kickoff][2:],
        weights=weights,
        horizon=horizon,
        discount=discount,
        action_labels=(MOVES, MOVES),
        feature_names=("goal_0", "goal_1", "possession"),
        renderer=partial(_render, places, lies, mouth, columns),
        name="soccer",
    )


def _render(places: Ints, lies: Ints, mouth: Bools, columns: int, state: int, mode: str) -> str | Image:
    rows, scorer = len(mouth), state - len(places)
    a, b, ball = places[min(state, len(places) - 1)].tolist()
    if mode == "ansi":
        if scorer >= 0:
            return _ENDINGS[scorer]
        lines = grid_text(rows, columns, {int(lies[ball]): "O", a: "aA"[ball == 0], b: "bB"[ball == 1]})
        return "\n".join(f"{' |'[k]}{line}{' |'[k]}" for line, k in zip(lines, mouth.tolist(), strict=True))
    image = board(rows, columns + 2, GRASS)
    for row in range(rows):
        fill(image, row, 0, BLUE if mouth[row] else PAPER)
        fill(image, row, columns + 1, RED if mouth[row] else PAPER)
    if scorer >= 0:
        piece(image, (rows - 1) / 2, (columns + 1) * (1 - scorer), GOLD, 0.17)
        return image
    for square, colour, size in ((a, BLUE, 0.36), (b, RED, 0.36), ((a, b, *lies[2:])[ball], GOLD, 0.17)):
        piece(image, square // columns, square % columns + 1, colour, size)
    return image
