"""One-step games from arrays of payoffs."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .checks import check_joint_actions, numbers
from .markov import GeneralSumGame, MarkovGame
from .simultaneous import SimultaneousGame


def matrix_game(payoffs: ArrayLike, **options: Any) -> MarkovGame:
    """A one-step game with known payoffs to player 0: (m, n), or (S, m, n) for one matrix a state.

    `options` are `MarkovGame`'s, such as `action_labels`; a data frame brings its own.
    """
    table = numbers("payoffs", payoffs)
    if table.ndim not in (2, 3) or table.size == 0:
        raise ValueError(
            f"payoffs has shape {table.shape}; it must be (m, n) or (S, m, n), with no empty axis"
        )
    if isinstance(payoffs, tuple | list) and table.shape[:-2] == (2,) and "state_labels" not in options:
        raise ValueError(
            "payoffs is a pair of matrices, which could be one for each player or one for each state. "
            "For the players, call normal_form_game(A, B); for two states of a zero-sum game, "
            "pass np.stack([A, B])"
        )
    table = table.reshape(-1, *table.shape[-2:])
    if hasattr(payoffs, "columns"):
        options.setdefault("action_labels", payoffs.axes)  # type: ignore[union-attr]
    options.setdefault("horizon", 1)
    return MarkovGame(np.zeros((*table.shape, 0)), known_reward=table, **options)


def normal_form_game(*payoffs: ArrayLike, **options: Any) -> SimultaneousGame:
    """A one-step game from each player's known payoffs: (a_1, ..., a_N), or with a first axis of states.

    Every array has the same axes, in the players' order: for two, the rows are player 0's in both.
    `options` are `GeneralSumGame`'s, such as `action_labels` and `symmetric`; data frames bring their
    own labels. Two players whose payoffs have a constant sum get a zero-sum `MarkovGame`.

    Example:
        >>> normal_form_game([[3, 0], [5, 1]], [[3, 5], [0, 1]], name="dilemma")
        <GeneralSumGame 'dilemma': 1 state(s), 2 x 2 actions, 0 feature(s), horizon 1>
    """
    if (players := len(payoffs)) < 2:
        raise ValueError(
            f"normal_form_game got {players} array(s) of payoffs; give one for each player, as in "
            "normal_form_game(A, B) or normal_form_game(*arrays). For a zero-sum game, use matrix_game(A)"
        )
    if isinstance(payoffs[0], np.ndarray) and payoffs[0].ndim >= players:
        check_joint_actions(payoffs[0].shape[-players:])
    tables = [numbers(f"player_{seat}'s payoffs", own) for seat, own in enumerate(payoffs)]
    shape = tables[0].shape
    if len(shape) - players not in (0, 1) or 0 in shape:
        raise ValueError(
            f"player_0's payoffs have shape {shape}; they need an axis for each of the {players} players' "
            "actions, perhaps after one for the states, and no empty axis"
        )
    for seat, table in enumerate(tables):
        if table.shape != shape:
            raise ValueError(
                f"player_{seat}'s payoffs have shape {table.shape}, but player_0's have {shape}; every array "
                "has the same axes, in the players' order"
            )
    frames = [[list(axis) for axis in own.axes] for own in payoffs if hasattr(own, "columns")]  # type: ignore[union-attr]
    if any(axes != frames[0] for axes in frames):
        raise ValueError("the frames of payoffs have different labels; give both the same index and columns")
    if frames:
        options.setdefault("action_labels", frames[0])
    options.setdefault("horizon", 1)
    known = np.stack(tables).reshape(players, -1, *shape[-players:])
    return GeneralSumGame(np.zeros((*known.shape, 0)), known_reward=known, **options)
