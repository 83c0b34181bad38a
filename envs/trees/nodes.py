"""A game tree as flat arrays, with chance folded into the edges between decisions."""

from typing import Any, NamedTuple

import numpy as np

from ..checks import (
    SUM_TOLERANCE,
    Bools,
    Floats,
    Ints,
    Labels,
    affordable,
    check_players,
    first,
    frozen,
    labels,
)

MAX_NODES = 2_000_000
MAX_DEPTH = 10_000
LEAF = -1


class Columns(NamedTuple):
    """The decisions and leaves, each after its parent.

    Attributes:
        parent: The decision before each node, or -1.
        action: The action taken at the parent, as an index on its seat's action axis.
        probability: That of the chance moves between the parent's action and the node.
        seat: Who decides; -1 at a leaf.
        infoset: An index into the seat's `infosets`; -1 at a leaf.
        own_actions: For each seat, None if `actions` names its actions everywhere. Otherwise the names
            of its legal actions, information set by information set.
        notes: A text for each node, or none at all.
    """

    parent: Ints
    action: Ints
    probability: Floats
    seat: Ints
    infoset: Ints
    infosets: tuple[Labels, ...]
    actions: tuple[Labels, ...]
    own_actions: tuple[tuple[str, ...] | None, ...]
    notes: tuple[str, ...]


class Nodes(Columns):
    """Checked `Columns`, and what follows from them. It is a tuple, so that it is stored as one.

    A *sequence* is a flat index into a seat's (information sets, actions), or -1 before its first move.

    Attributes:
        reach: (nodes,), the probability of all chance moves on the way.
        sequences: (players, nodes), each seat's last move on the way.
        entries: For each seat (information sets,), the sequence that leads there.
        leaves: The nodes that are leaves.
        cache: What solvers have worked out about this tree.
    """

    def __new__(cls, *columns: Any) -> "Nodes":
        parent, action, probability, seat, infoset, infosets, actions, own, notes = columns
        arrays = [
            frozen(np.asarray(a).astype(np.int64, casting="safe")) for a in (parent, action, seat, infoset)
        ]
        arrays.insert(2, frozen(np.asarray(probability, dtype=float)))
        if any(a.shape != (len(parent),) for a in arrays) or len(notes) not in (0, len(parent)):
            raise ValueError("the tree's columns must have one entry for each node")
        named = [tuple(labels("a label list", x, len(x)) for x in each) for each in (infosets, actions)]
        check_players(len(infosets))
        return tuple.__new__(cls, (*arrays, *named, tuple(own), tuple(notes)))

    def __init__(self, *_: Any) -> None:
        self.cache: dict[str, Any] = {}
        self.leaves: Ints = frozen(np.flatnonzero(self.seat == LEAF))
        self.shapes = tuple(zip(map(len, self.infosets), map(len, self.actions), strict=True))
        self._check_links()
        self.reach, self.sequences = self._paths()
        self.legal = tuple(map(self._legal, range(len(self.shapes))))
        self.entries = tuple(map(self._entries, range(len(self.shapes))))

    def _check_links(self) -> None:
        parent, seat = self.parent, self.seat
        sizes = np.array([*self.shapes, (0, 0)])
        affordable("the tree's policies", 8.0 * sizes.prod(axis=1).sum())
        sound = sizes[:-1].all() and np.all((parent >= -1) & (parent < np.arange(len(parent))))
        sound = sound and np.all(
            (seat >= LEAF) & (seat < len(self.shapes)) & ((seat != LEAF) | (parent >= 0))
        )
        sound = sound and np.all(((self.infoset >= 0) == (seat >= 0)) & (self.infoset < sizes[seat, 0]))
        sound = sound and np.all((self.action >= 0) & ((self.action < sizes[seat[parent], 1]) | (parent < 0)))
        if sound:
            _, move = np.unique(
                np.where(parent < 0, -1, parent * sizes.max() + self.action), return_inverse=True
            )
            totals = np.bincount(move, self.probability, 1)
            sound = np.all(self.probability >= 0) and np.all(np.abs(totals - 1) <= SUM_TOLERANCE)
        if not sound:
            raise ValueError("the columns are not those of a game tree")

    def _paths(self) -> tuple[Floats, Ints]:
        """Gather along every path at once, by doubling the distance to an ancestor."""
        up, reach = self.parent.copy(), self.probability.copy()
        sequences = np.full((len(self.shapes), len(up)), -1)
        for seat, (_, width) in enumerate(self.shapes):
            moved = (up >= 0) & (self.seat[up] == seat)
            sequences[seat, moved] = self.infoset[up[moved]] * width + self.action[moved]
        while (below := np.flatnonzero(up >= 0)).size:
            above, known = up[below], sequences[:, below]
            reach[below] *= reach[above]
            sequences[:, below] = np.where(known >= 0, known, sequences[:, above])
            up[below] = up[above]
        return frozen(reach), frozen(sequences)

    def _legal(self, seat: int) -> Bools:
        legal = np.zeros(self.shapes[seat], dtype=bool)
        children = np.flatnonzero((self.parent >= 0) & (self.seat[self.parent] == seat))
        legal.flat[self.sequences[seat, children]] = True
        moves = np.unique(self.parent[children] * legal.shape[1] + self.action[children])
        offered = np.bincount(moves // legal.shape[1], minlength=len(self.seat))[self.seat == seat]
        if np.any((offered == 0) | (offered != legal.sum(axis=1)[self.infoset[self.seat == seat]])):
            raise ValueError(f"the nodes of one of player_{seat}'s information sets offer different actions")
        legal[~legal.any(axis=1), 0] = True
        own = self.own_actions[seat]
        if own is not None and len(own) != legal.sum():
            raise ValueError(f"player_{seat} has {legal.sum()} moves, but {len(own)} names for them")
        return frozen(legal)

    def _entries(self, seat: int) -> Ints:
        count, width = self.shapes[seat]
        infoset, before = self.infoset[self.seat == seat], self.sequences[seat, self.seat == seat]
        entries = np.full(count, -1)
        entries[infoset] = before
        if (forgotten := entries[infoset] != before).any():
            label = self.infosets[seat][infoset[first(forgotten)]]
            raise ValueError(
                f"the game has imperfect recall: at information set {label!r}, player_{seat} has forgotten "
                "its own earlier moves or what it knew. The QRE needs perfect recall, so split that set"
            )
        if np.any(entries // width >= np.arange(count)):
            raise ValueError(f"player_{seat}'s information sets must each follow the one that leads to it")
        return frozen(entries)
