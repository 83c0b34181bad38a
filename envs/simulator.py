"""The sampling tables behind every environment and `agents.rollout`."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from .checks import Bools, Floats, Ints, Pair, frozen, whole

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

    Attributes:
        rewards: (1 or H, S, m, n), paid to player 0 on leaving a state.
        kernel: Sparse (K*S*m*n, S), with K = 1 or H; None in a one-step game.
        points: For each seat (S,): its decision point in each state, or -1 where it has no move.
            There its action counts as 0 and is not recorded.
        legal: For each seat (points, actions).
        encodings: For each seat (points, k), how it sees a point; None for the default code.
        arrival: (S,), paid to player 0 on entering a state.
    """

    rewards: Floats
    kernel: sparse.csr_array | Edges | None
    initial: Floats
    terminal: Bools
    points: Pair[Ints]
    legal: tuple[Bools, ...]
    encodings: tuple[Floats | None, ...]
    horizon: int | None
    discount: float = 1.0
    arrival: Floats | None = None

    @property
    def max_steps(self) -> int:
        """The horizon, or the step at which an episode of a stationary game is cut off by default."""
        return episode_limit(self.horizon, self.discount)

    @cached_property
    def views(self) -> Pair[np.typing.NDArray[np.float32]]:
        """For each seat (points + 1, k): the code of each point, then zeros for "no move", at index -1."""
        views = []
        for legal, given in zip(self.legal, self.encodings, strict=True):
            code = default_code(len(legal)) if given is None else given
            views.append(np.vstack([code, np.zeros(code.shape[1])]).astype(np.float32))
        return views[0], views[1]

    @cached_property
    def masks(self) -> Pair[np.typing.NDArray[np.int8]]:
        """For each seat (points + 1, actions): `legal`, then a row for "no move" that allows action 0."""
        masks = [np.vstack([legal, np.eye(1, legal.shape[1], dtype=bool)]) for legal in self.legal]
        return frozen(masks[0].astype(np.int8)), frozen(masks[1].astype(np.int8))

    @cached_property
    def played(self) -> Pair[Ints]:
        """For each seat (points + 1, actions): what each choice plays, which is 0 where it has no move."""
        return played_actions(self.masks[0] > 0), played_actions(self.masks[1] > 0)

    @cached_property
    def public(self) -> bool:
        """Whether both seats see the state and act in it, as in a Markov game and not in a tree."""
        return np.array_equal(*self.points)

    def cutoff(self, max_steps: int | None, name: str = "max_steps") -> int:
        """The step at which episodes stop, given the user's limit or None."""
        limit = self.max_steps if max_steps is None else whole(name, max_steps)
        return min(limit, self.horizon or limit)

    def clock(self, step: int | Ints) -> np.typing.NDArray[np.float32]:
        """The end of an observation: the step one-hot (all zero at the horizon), empty if stationary."""
        return np.asarray(np.asarray(step)[..., None] == np.arange(self.horizon or 0), dtype=np.float32)

    def observe(self, seat: int, step: int | Ints, point: int | Ints) -> np.typing.NDArray[np.float32]:
        """What `seat` sees at a decision point: its code, then the step."""
        return np.concatenate([self.views[seat][point], self.clock(step)], axis=-1)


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
