"""The centipede game."""

from typing import Any

from numpy.typing import ArrayLike

from ..checks import whole
from ..trees.tree import TreeGame

#: The piles double at every move, so past this the first ones are lost in the rounding of the last.
MAX_MOVES = 40


def centipede(moves: int = 4, weights: ArrayLike | None = (1.0, 0.0)) -> TreeGame:
    """Two players in turn take the larger of two piles, or pass, which doubles both.

    The piles start at 0.4 and 0.1, and the other player gets the smaller. After the last pass, whoever would
    move next gets the larger. The features are a player's `own` money, and the `other` player's.
    """
    if whole("moves", moves, 2) > MAX_MOVES:
        raise ValueError(f"moves is {moves}; the piles double at each, so the limit is {MAX_MOVES}")

    def taken(move: int) -> dict[str, Any]:
        money = [0.4 * 2**move, 0.1 * 2**move][:: -1 if move % 2 else 1]
        note = f"player_0 gets {money[0]:g}\nplayer_1 gets {money[1]:g}"
        return {"features": {"own": money, "other": money[::-1]}, "note": note}

    node = taken(int(moves))
    for move in reversed(range(int(moves))):
        node = {
            "seat": move % 2,
            "infoset": f"move_{move + 1}",
            "actions": {"take": taken(move), "pass": node},
            "note": f"piles of {0.4 * 2**move:g} and {0.1 * 2**move:g}\nplayer_{move % 2} to move",
        }
    return TreeGame(node, weights, name="centipede")
