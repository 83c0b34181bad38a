"""Leduc hold'em."""

from typing import Any

from numpy.typing import ArrayLike

from ..checks import whole
from ..trees.nodes import MAX_NODES
from ..trees.tree import TreeGame

ACTIONS = ("fold", "call", "raise")
FEATURES = ("ante", "first_raise", "second_raise")


def leduc_poker(
    ranks: int = 3, suits: int = 2, raises: int = 2, weights: ArrayLike | None = (1.0, 2.0, 4.0)
) -> TreeGame:
    """Leduc hold'em: a private card, a round of betting, a public card and a second round.

    The rules are OpenSpiel's. A pair with the public card wins, or else the higher rank. A round has at
    most `raises` raises, "call" is also a check, and only a raise can be folded to. Card c has rank
    c // suits. An information set is the seat's card, then the moves and the public card: "4 rc 1 cr".
    The features count the antes, and each round's raises, that player 0 wins; the weights are their sizes.
    """
    suits, raises = whole("suits", suits), whole("raises", raises)
    cards = whole("ranks", ranks) * suits
    size = cards * (cards - 1) * (cards - 2) * (2 * raises + 1) * (6 * raises + 4)
    if not 0 < size <= MAX_NODES:
        raise ValueError(
            f"{cards} cards and {raises} raises give about {size:,} nodes; a game needs at least 3 cards, "
            f"and a tree holds {MAX_NODES:,} nodes"
        )

    def strength(card: int, board: int) -> tuple[bool, int]:
        return card // suits == board // suits, card // suits

    def node(dealt: tuple[int, ...], past: str, moves: str, stakes: tuple[int, ...]) -> dict[str, Any]:
        """`past` is the public record before this round, and `stakes` what each seat has paid in by then."""
        seat, raised = len(moves) % 2, moves.count("r")
        note = f"cards {dealt[0]} and {dealt[1]}\nplay:{past} {moves}".rstrip()
        if len(moves) < 2 or moves[-1] == "r":
            allowed = [raised > 0, True, raised < raises]
            names = [name for name, legal in zip(ACTIONS, allowed, strict=True) if legal]
            following = {name: node(dealt, past, moves + name[0], stakes) for name in names}
            infoset = f"{dealt[seat]}{past} {moves}".rstrip()
            return {"seat": seat, "infoset": infoset, "actions": following, "note": note}
        folded = moves[-1] == "f"
        stakes = (*stakes, raised - folded)
        if not folded and len(dealt) == 2:
            boards = [card for card in range(cards) if card not in dealt]
            return {
                "chance": [(1 / len(boards), node((*dealt, c), f" {moves} {c}", "", stakes)) for c in boards]
            }
        sign = 1 - 2 * seat
        if not folded:
            own, other = strength(dealt[0], dealt[2]), strength(dealt[1], dealt[2])
            sign = (own > other) - (own < other)
        features = {name: sign * count for name, count in zip(FEATURES, stakes, strict=False)}
        return {
            "features": features,
            "note": note + (f"\nplayer_{int(sign < 0)} wins" if sign else "\na tie"),
        }

    hands = [(i, j) for i in range(cards) for j in range(cards) if i != j]
    root = {"chance": [(1 / len(hands), node(pair, "", "", (1,))) for pair in hands]}
    return TreeGame(
        root, weights, feature_names=FEATURES, action_labels=(ACTIONS, ACTIONS), name="leduc_poker"
    )
