"""Kuhn poker."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..checks import Floats, whole
from ..trees.nodes import MAX_NODES
from ..trees.tree import TreeGame


def kuhn_poker(cards: int = 3, weights: ArrayLike | None = (1.0, 1.0)) -> TreeGame:
    """Kuhn poker: one card each, an ante, and one bet.

    As in OpenSpiel, the actions are "pass" and "bet" (also a call), and an information set is the card,
    from 0 up, followed by the moves: "2pb". The features `ante` and `bet` count what player 0 wins of each.
    """
    cards = deck_size(cards)
    return betting_game(np.full(cards, 1 / cards), weights, "kuhn_poker")


def deck_size(cards: int) -> int:
    """`cards`, if a tree can hold all their deals."""
    if 9 * whole("cards", cards, 2) ** 2 > MAX_NODES:
        raise ValueError(
            f"cards is {cards}; a tree holds {MAX_NODES:,} nodes, or {(MAX_NODES / 9) ** 0.5:.0f} cards"
        )
    return int(cards)


def deal(chances: Floats) -> Floats:
    """(cards, cards): the probability p_i p_j / (1 - p_i) that player 0 draws i, and player 1 then j."""
    others = np.where(np.eye(len(chances), dtype=bool), 0.0, chances)
    return np.asarray(chances[:, None] * others / others.sum(axis=1, keepdims=True))


def betting_game(chances: Floats, weights: ArrayLike | None, name: str) -> TreeGame:
    """The tree for cards with these probabilities. Each deal (i, j), in order, has five leaves."""

    def node(hands: tuple[int, int], moves: str) -> dict[str, Any]:
        story = "".join(
            f"\nplayer_{k % 2}: {'pass' if move == 'p' else 'bet'}" for k, move in enumerate(moves)
        )
        note = f"cards {hands[0]} and {hands[1]}{story}"
        if moves in ("", "p", "b", "pb"):
            seat, following = (
                len(moves) % 2,
                {"pass": node(hands, moves + "p"), "bet": node(hands, moves + "b")},
            )
            return {"seat": seat, "infoset": f"{hands[seat]}{moves}", "actions": following, "note": note}
        winner = len(moves) % 2 if moves.endswith("bp") else int(hands[1] > hands[0])
        sign = 1 - 2 * winner
        features = {"ante": sign, "bet": sign * moves.endswith("bb")}
        return {"features": features, "note": f"{note}\nplayer_{winner} wins"}

    deals = [(p, node((i, j), "")) for (i, j), p in np.ndenumerate(deal(chances)) if i != j]
    return TreeGame({"chance": deals}, weights, name=name)
