"""Players 1 and on as a single player, so that the kernel for two players plays every game."""

from collections.abc import Sequence

import numpy as np

from ..envs.checks import Floats, Ints, affordable
from ..envs.game import Game
from ..envs.simulator import Simulator


def as_one_player(simulator: Simulator, policies: Sequence[Floats]) -> tuple[Floats, Ints]:
    """The policy (steps, points, replies) that these players make together, and its point in each state.

    Where they move at once, it is the product of theirs. In a tree it has each one's points in turn.
    """
    joint, width = policies[0], simulator.payments.shape[-1]
    if len(policies) == 1:
        return joint, simulator.points[1]
    if simulator.public:
        affordable("the other players' joint policy", 16.0 * np.prod(joint.shape[:2]) * width)
        for policy in policies[1:]:
            joint = (joint[..., None] * policy[:, :, None]).reshape(*joint.shape[:2], -1)
        return joint, simulator.points[1]
    padded = [np.pad(policy, ((0, 0), (0, 0), (0, width - policy.shape[2]))) for policy in policies]
    points = np.array(simulator.points[1:])
    shifted = np.where(points >= 0, points + _first_points(simulator)[:, None], -1)
    return np.concatenate(padded, axis=1), shifted.max(axis=0)


def each_ones_columns(game: Game, point: Ints, reply: Ints) -> dict[str, Ints]:
    """`action_1`, `action_2`... and a tree's `state`, from the rows that the single player left."""
    others = range(1, game.players)
    if game.simultaneous:
        actions = np.unravel_index(reply, game.cells[2:])
        return {f"action_{seat}": own.astype(np.int32) for seat, own in zip(others, actions, strict=True)}
    firsts = _first_points(game.simulator)
    mover = np.where(reply >= 0, firsts.searchsorted(point, "right"), 0)
    state = point - np.append(0, firsts).astype(np.int32)[mover]
    return {"state": state} | {f"action_{seat}": np.where(mover == seat, reply, -1) for seat in others}


def _first_points(simulator: Simulator) -> Ints:
    return np.cumsum([0, *map(len, simulator.legal[1:-1])])
