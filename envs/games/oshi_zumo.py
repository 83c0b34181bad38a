"""Oshi-Zumo, a game of sealed bids, by the rules of OpenSpiel's `oshi_zumo`."""

from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from ..checks import Ints, whole
from ..environments._drawing import BLUE, CELL, GOLD, INK, PAPER, RED, Image, board, fill, piece, stroke
from ..markov import MarkovGame
from ._build import assemble, check_size, one_hot, stacked

_ENDINGS = ("player_0 won", "player_1 won", "draw")


def oshi_zumo(
    coins: int = 10,
    size: int = 2,
    min_bid: int = 1,
    horizon: int | None = None,
    discount: float = 1.0,
    weights: ArrayLike = (1.0, -1.0, 0.0),
) -> MarkovGame:
    """Oshi-Zumo: both seats pay a sealed bid, and the higher one pushes a wrestler one square.

    The wrestler starts with `size` squares on each side, and player 0 pushes to the right. A seat
    wins by pushing it off the far end, or by having it in the far half when all coins are spent. An
    action is a bid, from `min_bid` (or all that is left) up to the seat's coins. The features are a
    win for each seat, and player 0's bid less player 1's, as a share of `coins`. With
    `min_bid=0` a seat can stall, so the game needs a discount or a horizon.
    """
    coins, size, min_bid = whole("coins", coins), whole("size", size, 0), whole("min_bid", min_bid, 0)
    if min_bid > coins:
        raise ValueError(f"min_bid is {min_bid}; it must be at most coins, which is {coins}")
    shape = (coins + 1, coins + 1, 2 * size + 1)
    check_size("oshi_zumo", (coins + 1) ** 2 * shape[2], (coins + 1) ** 2, 3)
    places = np.argwhere(np.ones(shape))[shape[2] :]  # without the states in which both purses are empty
    live, bids = len(places), np.arange(coins + 1)
    purse_0, purse_1, square = places.T[..., None, None]
    left_0, left_1, lead = purse_0 - bids[:, None], purse_1 - bids, bids[:, None] - bids
    push = square + np.sign(lead) - size
    over = (np.abs(push) > size) | ((left_0 == 0) & (left_1 == 0))
    going_on = np.ravel_multi_index((left_0, left_1, push + size), shape, mode="clip") - shape[2]
    after = np.where(over, live + np.select([push > 0, push < 0], [0, 1], 2), np.maximum(going_on, 0))
    purses = places.T[:2, :, None]
    return assemble(
        stacked(after.shape, after == live, after == live + 1, lead / coins),
        [(1.0, after)],
        [f"coins:{i}-{j} wrestler:{k - size}" for i, j, k in places.tolist()],
        _ENDINGS,
        observations=np.hstack([one_hot(column, k) for column, k in zip(places.T, shape, strict=True)]),
        starts=np.array([live - 1 - size]),
        legal=list((np.minimum(min_bid, purses) <= bids) & (bids <= purses)),
        weights=weights,
        horizon=horizon,
        discount=discount,
        feature_names=("win_0", "win_1", "overbid"),
        renderer=partial(_render, places, coins, 2 * size + 1),
        name="oshi_zumo",
    )


def _render(places: Ints, coins: int, length: int, state: int, mode: str) -> str | Image:
    ending = state - len(places)
    *purses, square = places[state].tolist() if ending < 0 else (0, 0, (length, -1, length // 2)[ending])
    if mode == "ansi":
        ring = "".join("W" if k == square else "." for k in range(length))
        return _ENDINGS[ending] if ending >= 0 else f"{purses[0]} coins |{ring}| {purses[1]} coins"
    ring_image = board(1, length + 2, GOLD)
    fill(ring_image, 0, 0, BLUE)
    fill(ring_image, 0, length + 1, RED)
    piece(ring_image, 0, square + 1, INK)
    image = np.vstack([ring_image, np.full_like(ring_image, PAPER)])
    width = image.shape[1]
    for purse, colour, edge, way in zip(purses, (BLUE, RED), (12, width - 12), (1, -1), strict=True):
        for coin in range(purse):
            gap = (width / 2 - 18) / coins
            centre = (1.5 * CELL, edge + way * coin * gap)
            stroke(image, centre, centre, min(8.0, max(1.0, 0.45 * gap)), colour)
    return image
