"""The sampling tables behind every environment and `agents.rollout`."""

import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from .checks import Bools, Floats, Ints, Pair, T, frozen, whole

ONE_HOT_LIMIT = 1024
#: A discounted episode is cut off once this share of the return is left.
TAIL = 1e-3
UNDISCOUNTED_STEPS = 10_000


@dataclass(frozen=True, eq=False)
class RowStarts:
    """The `indptr` of a CSR matrix, found by a search among its entries' sorted `rows`."""

    rows: Ints
    size: int

    def __len__(self) -> int:
        return self.size + 1

    def __getitem__(self, row: Ints) -> Ints:
        return self.rows.searchsorted(row)

    def item(self, row: int) -> int:
        return int(self.rows.searchsorted(row))


class Edges:
    """A sparse matrix that reads as CSR, yet spends no memory on empty rows, as most of a tree's are."""

    def __init__(self, data: Floats, rows: Ints, columns: Ints, shape: Pair[int]) -> None:
        order = np.argsort(rows, kind="stable")
        self.data, self.indices, self.shape = data[order], columns[order], shape
        self.indptr = RowStarts(rows[order], shape[0])


@dataclass(frozen=True, eq=False)
class Simulator:
    """A game as a chain of states in which each seat sees only its own decision point.

    A *cell* is a state, player 0's action (of m), and one *reply* (of n) that stands for the actions of all
    the others.

    Attributes:
        payments: (players, 1 or H, S, m, n), paid on leaving a state. With a first axis of length 1 they
            are player 0's, and player 1 gets the opposite.
        strides: What a unit of each action adds to the reply, from player 1 on.
        kernel: Sparse (K*S*m*n, S), with K = 1 or H; None in a one-step game.
        points: For each seat (S,): its decision point in each state, or -1 where it has no move.
            There its action counts as 0 and is not recorded.
        legal: For each seat (points, actions).
        encodings: For each seat (points, k), how it sees a point; None for the default code.
        arrivals: (players or 1, S), paid on entering a state. A game that has them pays nothing else.
    """

    payments: Floats
    strides: tuple[int, ...]
    kernel: sparse.csr_array | Edges | None
    initial: Floats
    terminal: Bools
    points: tuple[Ints, ...]
    legal: tuple[Bools, ...]
    encodings: tuple[Floats | None, ...]
    horizon: int | None
    discount: float = 1.0
    arrivals: Floats | None = None

    @property
    def rewards(self) -> Floats:
        """Player 0's `payments`."""
        return np.asarray(self.payments[0])

    @property
    def max_steps(self) -> int:
        """The horizon, or the step at which an episode of a stationary game is cut off by default."""
        return episode_limit(self.horizon, self.discount)

    @cached_property
    def views(self) -> tuple[np.typing.NDArray[np.float32], ...]:
        """For each seat (points + 1, k): the code of each point, then zeros for "no move", at index -1."""
        views = []
        for legal, given in zip(self.legal, self.encodings, strict=True):
            code = default_code(len(legal)) if given is None else given
            views.append(np.vstack([code, np.zeros(code.shape[1])]).astype(np.float32))
        return tuple(views)

    @cached_property
    def masks(self) -> tuple[np.typing.NDArray[np.int8], ...]:
        """For each seat (points + 1, actions): `legal`, then a row for "no move" that allows action 0."""
        masks = [np.vstack([legal, np.eye(1, legal.shape[1], dtype=bool)]) for legal in self.legal]
        return tuple(frozen(mask.astype(np.int8)) for mask in masks)

    @cached_property
    def played(self) -> tuple[Ints, ...]:
        """For each seat (points + 1, actions): what each choice plays, which is 0 where it has no move."""
        return tuple(played_actions(mask > 0) for mask in self.masks)

    @cached_property
    def public(self) -> bool:
        """Whether all seats see the state and act in it, as in a Markov game and not in a tree."""
        return all(np.array_equal(self.points[0], points) for points in self.points[1:])

    def reply(self, actions: Sequence[T]) -> T:
        """The reply that the actions of player 1 and on make up, as numbers or as arrays."""
        if len(actions) == 1:
            return actions[0]
        return sum(map(operator.mul, actions, self.strides))  # type: ignore[return-value]

    def cutoff(self, max_steps: int | None, name: str = "max_steps") -> int:
        """The step at which episodes stop, given the user's limit or None."""
        limit = self.max_steps if max_steps is None else whole(name, max_steps)
        return min(limit, self.horizon or limit)

    def clock(self, step: int | Ints) -> np.typing.NDArray[np.float32]:
        """The end of an observation: the step one-hot (all zero at the horizon), empty if stationary."""
        return np.asarray(np.asarray(step)[..., None] == np.arange(self.horizon or 0), dtype=np.float32)

    def observe(self, seat: int, step: int | Ints, point: int | Ints) -> np.typing.NDArray[np.float32]:
        """What `seat` sees at a decision point: its code, then the step."""
        code = self.views[seat].take(point, axis=0)
        return code if self.horizon is None else np.concatenate([code, self.clock(step)], axis=-1)


def episode_limit(horizon: int | None, discount: float) -> int:
    """The most steps that an episode takes by default."""
    if horizon is not None:
        return horizon
    return UNDISCOUNTED_STEPS if discount == 1 else math.ceil(math.log(TAIL) / math.log(discount))


def played_actions(legal: Bools) -> Ints:
    """(points, actions): what is played for each choice.

    An illegal choice plays the nearest legal action below it, or else the first legal one.
    """
    below = np.maximum.accumulate(np.where(legal, np.arange(legal.shape[1]), -1), axis=1)
    return np.where(below >= 0, below, legal.argmax(axis=1)[:, None])


def default_code(count: int) -> Floats:
    """(count, k): one-hot, or binary from 1 where that would be too wide."""
    if count <= ONE_HOT_LIMIT:
        return np.eye(count)
    return np.asarray(np.arange(1, count + 1)[:, None] >> np.arange(count.bit_length()) & 1, dtype=float)
