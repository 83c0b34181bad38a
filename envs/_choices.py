"""The rules that make recorded choices valid in a game: its players, labels, steps and legal actions."""

from typing import TypeAlias

import numpy as np

from ._episodes import refuse
from .checks import Bools, Ints, Labels
from .game import Game

#: For each player the labels of its decision points, then for each player those of its actions.
PlayLabels: TypeAlias = tuple[tuple[Labels, ...], tuple[Labels, ...]]


def takes_turns(labels: PlayLabels) -> bool:
    """Whether the players decide at different points, as in a tree."""
    return any(points != labels[0][0] for points in labels[0][1:])


def check_players(players: int, game: Game) -> None:
    """Refuse plays of another number of players than `game` has."""
    if players != game.players:
        raise ValueError(
            f"the plays have {players} players (action_0 to action_{players - 1}), but the game has "
            f"{game.players}. Each player's choices depend on all the others', so plays need a game of "
            "the same players"
        )


def check_labels(labels: PlayLabels, game: Game) -> None:
    """Refuse plays whose indices refer to other labels than those of `game`."""
    for what, recorded, needed in zip(
        ("states", "actions"), labels, (game.point_labels, game.action_labels), strict=True
    ):
        for mine, other in zip(recorded, needed, strict=True):
            named = not (isinstance(mine, range) or isinstance(other, range))
            if mine is not other and (len(mine) != len(other) or (named and mine != other)):
                raise ValueError(
                    f"the plays were recorded with {len(mine)} {what} ({', '.join(map(str, mine[:4]))}...), "
                    f"but this game has {len(other)} ({', '.join(map(str, other[:4]))}...); "
                    "read them again with this game"
                )


def within(name: str, values: Ints, size: int) -> Ints:
    """`values`, checked to be indices below `size`."""
    if values.max(initial=0) >= size:
        raise ValueError(f"the plays have {name} {values.max()}, but the game's run from 0 to {size - 1}")
    return values


def check_steps(step: Ints, horizon: int) -> None:
    """Refuse steps past the horizon."""
    if step.max(initial=0) >= horizon:
        refuse(
            step >= horizon,
            "step",
            lambda row: (
                f"the plays reach step {step[row]}, but steps run from 0 to {horizon - 1} at horizon "
                f"{horizon}; give a longer horizon, or if they are independent rounds of one game, "
                "say --independent-rounds (independent_rounds=True, or no step column, in Python)"
            ),
        )


def check_choices(game: Game, seat: int, state: Ints | None, action: Ints, played: Bools) -> None:
    """Raise at the first row `played` in which `seat` moves in a terminal state, or an illegal action."""
    points, names = game.point_labels[seat], game.action_labels[seat]
    who = game.seat_names[seat]
    point = np.where(played, 0 if state is None else state, 0)

    def terminal(row: int) -> str:
        return f"{who} plays in {points[point[row]]!r}, which is terminal; leave the row out"

    def illegal(row: int) -> str:
        allowed = ", ".join(repr(names[i]) for i in np.flatnonzero(game.legal[seat][point[row]])[:8].tolist())
        return (
            f"{who} plays {names[action[row]]!r}, but the game does not allow it; "
            f"a legal action in state {points[point[row]]!r} is one of {allowed}"
        )

    refuse(played & ~game.live_points(seat)[point], "state", terminal)
    refuse(played & ~game.legal[seat][point, action], f"action_{seat}", illegal)
