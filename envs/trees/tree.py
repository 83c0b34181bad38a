"""Games of hidden information: trees with perfect recall and linear features at the leaves."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._constant_sum import zero_sum_form
from .._names import ReadOnly, checked_seat_names
from ..checks import (
    Bools,
    Floats,
    Labels,
    expect_shape,
    for_each,
    frozen,
    labels,
    listed,
    numbers,
    position,
)
from ..environments._drawing import INK, PAPER
from ..game import Game
from ..simulator import Edges, Simulator
from ._describe import Description
from .nodes import LEAF, Nodes


@dataclass(frozen=True, eq=False, init=False, repr=False)
class TreeGame(Game):
    """A turn-based game in which a seat sees only its information set.

    In a zero-sum game, player 0 is paid `known_reward[leaf] + features[leaf] @ weights` by player 1. In a
    general-sum game of N players, player i is paid `known_reward[i, leaf] + features[i, leaf] @ weights`.
    Leaves and information sets are numbered depth first. A node of `tree` is one of

        {"seat": 0, "infoset": label, "actions": {label: node, ...}}
        {"chance": [(probability, node), ...]}
        {"payoff": number, "features": {name: number, ...}}      either key may be left out
        a number                                                 short for {"payoff": number}

    For a general-sum game, give a list with each player's number in place of every number at a leaf. Two
    players whose payoffs have a constant sum, to the rounding of six digits, make a zero-sum game.
    A decision or a leaf may also have a "note": the text that environments render there.

    Args:
        tree: The root node, or another game's `tree`, which holds it as flat arrays without payoffs.
        weights: (d,); None when unknown.
        features, known_reward: In place of the values at the leaves: (leaves, d) and (leaves,) for player 0,
            or (N, leaves, d) and (N, leaves).
        feature_names: The order of the features; by default that of first use.
        action_labels: The order of each seat's actions; by default that of first use.
        observations: For each seat (information sets, k), how environments show each; one-hot by default.
        renderer: `renderer(node, mode)` gives text for mode "ansi" and an image for "rgb_array".
        zero_sum: False keeps the axis of players even where the payoffs have a constant sum.
        totals: (1, 1 + d), as for `MarkovGame`.
        seat_names: What results call each player.

    Example:
        >>> def guess(left, right):
        ...     return {"seat": 1, "infoset": "guess", "actions": {"left": left, "right": right}}
        >>> safe = {"features": {"prize": 1}}
        >>> places = {"left": guess(-1, safe), "right": guess(safe, -1)}
        >>> TreeGame({"seat": 0, "infoset": "hide", "actions": places}, weights=[2.0]).rewards()
        array([[-1.,  2.,  2., -1.]])
    """

    tree: Nodes
    weights: Floats | None
    features: Floats
    known_reward: Floats | None
    feature_names: Labels
    observations: tuple[Floats | None, ...]
    renderer: Callable[[int, str], Any] | None
    name: str
    zero_sum: bool
    totals: Floats | None
    seat_names: tuple[str, ...]
    contexts = ReadOnly()
    outcome_formula = None
    horizon = None
    discount = 1.0
    simultaneous = False

    def __init__(
        self,
        tree: Any,
        weights: ArrayLike | None = None,
        *,
        features: ArrayLike | None = None,
        known_reward: ArrayLike | None = None,
        feature_names: Iterable[Any] | None = None,
        action_labels: Sequence[Iterable[Any] | None] | None = None,
        observations: Sequence[ArrayLike | None] | None = None,
        renderer: Callable[[int, str], Any] | None = None,
        name: str = "game",
        zero_sum: bool | None = None,
        totals: ArrayLike | None = None,
        seat_names: Iterable[Any] | None = None,
    ) -> None:
        names: Labels | None = None
        if feature_names is not None:
            names = feature_names if isinstance(feature_names, Sequence) else tuple(feature_names)
            names = (names,) if isinstance(names, str) else names
        if isinstance(tree, tuple) and len(tree) == len(Nodes._fields):
            if action_labels is not None:
                raise ValueError("a tree's action_labels are fixed once it is built; describe it again")
            nodes = tree if isinstance(tree, Nodes) else Nodes(*tree)
        else:
            description = Description(tree)
            players = _players(features, known_reward) or description.players
            nodes = description.nodes(for_each("action_labels", action_labels, players))
            if features is None:
                features, names = description.features(names)
            if known_reward is None and ((paid := description.payoffs()).any() or not np.size(features)):
                known_reward = paid

        put = self.__dict__.update
        put(tree=nodes, action_labels=nodes.actions, legal=nodes.legal, name=name)
        put(seat_names=checked_seat_names(seat_names, self.players))
        totals = self._set_payoffs(features, known_reward, zero_sum, totals)
        d = self.features.shape[-1]
        put(totals=self._checked_totals(totals, 1))
        put(feature_names=labels("feature_names", (f"w{j}" for j in range(d)) if names is None else names, d))
        if weights is None and d == 0:
            weights = np.zeros(0)
        put(weights=None if weights is None else frozen(self._checked_weights(weights)))
        shown = for_each("observations", observations, self.players)
        put(observations=tuple(self._checked_codes(seat, codes) for seat, codes in enumerate(shown)))
        put(renderer=_Notes(nodes.notes) if renderer is None and nodes.notes else renderer)

    @property
    def point_labels(self) -> tuple[Labels, ...]:
        return self.tree.infosets

    @property
    def chance(self) -> Floats:
        """(leaves,): the probability of the chance moves on the way to each leaf.

        Scaling each leaf's reward by `other / chance` gives the QRE under `other` probabilities.
        """
        return self.tree.reach[self.tree.leaves]

    @cached_property
    def action_names(self) -> tuple[np.typing.NDArray[np.object_], ...]:
        """For each seat (information sets, actions): each action's own name, and None where it is illegal.

        These are the `action_labels`, unless a seat has too many names to give each a column. Then
        its actions are numbered within each information set, and only this table has their names.
        """
        tables = []
        for legal, axis, own in zip(self.legal, self.action_labels, self.tree.own_actions, strict=True):
            table = np.full(legal.shape, None, dtype=object)
            table[legal] = [str(axis[k]) for k in legal.nonzero()[1].tolist()] if own is None else own
            tables.append(frozen(table))
        return tuple(tables)

    def as_general_sum(self) -> "TreeGame":
        return TreeGame(**self._general_arguments()) if self.zero_sum else self

    def locate(self, seat: int, infoset: object, action: object) -> tuple[int, int]:
        """The indices, in `seat`'s policy, of an information set and an action given by their names."""
        if seat not in range(self.players):
            raise ValueError(f"seat is {seat!r}; it must be {listed(range(self.players), 'or')}")
        point = self._points[seat].get(str(infoset))
        if point is None:
            point = position(f"information set of player_{seat} named", infoset, self.point_labels[seat])
        legal: Bools = self.legal[seat][point]
        offered = self.action_names[seat][point, legal].tolist()
        return point, int(np.flatnonzero(legal)[position(f"action at {infoset!r} named", action, offered)])

    @cached_property
    def simulator(self) -> Simulator:
        tree = self.tree
        # Only one seat moves at a time, so its action is the whole reply.
        states, m, n = len(tree.parent), len(tree.actions[0]), max(map(len, tree.actions[1:]))
        paid = self._payments()[:, 0]
        arrivals = np.zeros((len(paid), states))
        arrivals[:, tree.leaves] = paid
        if "kernel" not in tree.cache:
            child = np.flatnonzero((tree.parent >= 0) & (tree.probability > 0))
            parent = tree.parent[child]
            cell = parent * m * n + tree.action[child] * np.where(tree.seat[parent] == 0, n, 1)
            tree.cache["kernel"] = Edges(tree.probability[child], cell, child, (states * m * n, states))
        return Simulator(
            payments=np.broadcast_to(0.0, (len(paid), 1, states, m, n)),
            strides=(1,) * (self.players - 1),
            kernel=tree.cache["kernel"],
            initial=np.where(tree.parent < 0, tree.probability, 0.0),
            terminal=tree.seat == LEAF,
            points=tuple(np.where(tree.seat == seat, tree.infoset, -1) for seat in range(self.players)),
            legal=self.legal,
            encodings=self.observations,
            horizon=None,
            arrivals=arrivals,
        )

    def __repr__(self) -> str:
        sets = listed((f"{count:,}" for count, _ in self.tree.shapes), "and")
        kind = "" if self.zero_sum else "general-sum, "
        unknown = ", weights unknown" if self.weights is None else ""
        return (
            f"<TreeGame {self.name!r}: {kind}{sets} information sets, "
            f"{self.cells[0]:,} leaves, {len(self.feature_names)} feature(s){unknown}>"
        )

    @cached_property
    def _points(self) -> list[dict[str, int]]:
        return [{str(label): k for k, label in enumerate(known)} for known in self.point_labels]

    def _set_payoffs(self, features: Any, known_reward: Any, zero_sum: bool | None, totals: Any) -> Any:
        """Keep the features and known rewards, as player 0's alone if that says it all. Gives `totals`."""
        general = self.players > 2 or zero_sum is False or _players(features, known_reward) > 0
        leaves = len(self.tree.leaves)
        axes, shape = ("N, leaves", (self.players, leaves)) if general else ("leaves", (leaves,))
        if general and np.ndim(known_reward) == 1 and np.any(known_reward):
            raise ValueError(
                f"the leaves give only player 0's payoff, so the game is zero-sum, and a seat must be 0 or "
                f"1. A general-sum game of {self.players} players needs each one's payoff: a list at every "
                "leaf, or known_reward of shape (N, leaves)"
            )
        empty = features is None or np.shape(features) == (leaves, 0)
        table = np.zeros((*shape, 0)) if empty else numbers("features", features)
        expect_shape("features", table.shape, {f"({axes}, d)": (*shape, *(table.shape[-1:] or (1,)))})
        known = None if known_reward is None else numbers("known_reward", known_reward)
        if known is not None:
            known = np.zeros(shape) if known.shape == (leaves,) and not known.any() else known
            expect_shape("known_reward", known.shape, {f"({axes}{'' if general else ','})": shape})
        if general and zero_sum is not False:
            if form := zero_sum_form(table, known, np.ones((1, leaves), dtype=bool)):
                general, table, known, totals = False, form["features"], form["known_reward"], form["totals"]
            elif zero_sum:
                raise ValueError(
                    "the game is zero-sum, but these are not two players' payoffs with a constant sum; "
                    "start from game.as_general_sum()"
                )
        known = None if known is None else frozen(known)
        self.__dict__.update(features=frozen(table), known_reward=known, zero_sum=not general)
        return totals

    def _checked_codes(self, seat: int, given: ArrayLike | None) -> Floats | None:
        if given is None:
            return None
        codes = numbers(f"observations[{seat}]", given)
        shape = (len(self.legal[seat]), *(codes.shape[-1:] or (1,)))
        expect_shape(f"observations[{seat}]", codes.shape, {"(information sets, k)": shape})
        return frozen(codes)


def _players(features: Any, known_reward: Any) -> int:
    """The length of these arrays' axis of players; 0 if they have none."""
    if np.ndim(features) == 3:
        return len(features)
    return len(known_reward) if np.ndim(known_reward) == 2 else 0


@dataclass(frozen=True)
class _Notes:
    """Renders a node as its note, in text or as a picture of that text."""

    notes: tuple[str, ...]

    def __call__(self, node: int, mode: str) -> Any:
        if mode == "ansi":
            return self.notes[node]
        from PIL import Image, ImageDraw

        picture = Image.new("RGB", (320, 192), PAPER)
        ImageDraw.Draw(picture).multiline_text((12, 12), self.notes[node], INK, font_size=18)
        return np.array(picture)
