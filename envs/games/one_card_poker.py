"""The one-card poker of Ling et al. 2018."""

import numpy as np
from numpy.typing import ArrayLike

from ..checks import Floats, distributions, expect_shape, numbers
from ..trees.tree import TreeGame
from .kuhn_poker import betting_game, deal, deck_size


def one_card_poker(
    cards: int | None = None, probabilities: ArrayLike | None = None, weights: ArrayLike | None = (10.0, 10.0)
) -> TreeGame:
    """Poker with one card each, from a deck in which cards may be unequally likely (Ling et al. 2018).

    The rules, labels and features are those of `kuhn_poker`, with an ante and a bet of 10. Player 0
    draws card i, and player 1 card j, with probability p_i p_j / (1 - p_i).

    Args:
        cards: By default the length of `probabilities`, or 4.
        probabilities: p, from the lowest card up; uniform by default.
    """
    count = deck_size((4 if probabilities is None else np.size(probabilities)) if cards is None else cards)
    chances = np.full(count, 1 / count) if probabilities is None else numbers("probabilities", probabilities)
    expect_shape("probabilities", chances.shape, {"(cards,)": (count,)})
    chances = distributions("probabilities", chances)
    if np.count_nonzero(chances) < 2:
        raise ValueError("probabilities allows only one card, and a deal needs two")
    return betting_game(chances, weights, "one_card_poker")


def leaf_chances(probabilities: ArrayLike) -> Floats:
    """The `chance` of each leaf of `one_card_poker` with these card probabilities, without building it."""
    deals = deal(numbers("probabilities", probabilities))
    return np.repeat(deals[~np.eye(len(deals), dtype=bool)], 5)
