"""Games of hidden information: trees with perfect recall and linear features at the leaves."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..checks import (
    Bools,
    Floats,
    Labels,
    Pair,
    expect_shape,
    frozen,
    labels,
    numbers,
    pair,
    position,
)
from ..environments._drawing import INK, PAPER
from ..game import Game
from ..simulator import Edges, Simulator
from ._describe import Description
from .nodes import LEAF, Nodes


@dataclass(frozen=True, eq=False, init=False, repr=False)
class TreeGame(Game):
    """A turn-based zero-sum game in which a seat sees only its information set.

    At a leaf, player 0 is paid `known_reward[leaf] + features[leaf] @ weights` by player 1. Leaves and
    information sets are numbered depth first. A node of `tree` is one of

        {"seat": 0 or 1, "infoset": label, "actions": {label: node, ...}}
        {"chance": [(probability, node), ...]}
        {"payoff": number, "features": {name: number, ...}}      either key may be left out
        a number                                                 short for {"payoff": number}

    A decision or a leaf may also have a "note": the text that environments render there.

    Args:
        tree: The root node, or another game's `tree`, which holds it as flat arrays without payoffs.
        weights: (d,); None when unknown.
        features, known_reward: (leaves, d) and (leaves,), in place of the values at the leaves.
        feature_names: The order of the features; by default that of first use.
        action_labels: A pair with the order of each seat's actions; by default that of first use.
        observations: A pair of (information sets, k), how environments show each; one-hot by default.
        renderer: `renderer(node, mode)` gives text for mode "ansi" and an image for "rgb_array".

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
    observations: Pair[Floats | None]
    renderer: Callable[[int, str], Any] | None
    name: str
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
            nodes = description.nodes(pair("action_labels", action_labels))
            if features is None:
                features, names = description.features(names)
            if known_reward is None and ((paid := description.payoffs()).any() or not np.size(features)):
                known_reward = paid

        leaves = len(nodes.leaves)
        table = np.zeros((leaves, 0)) if features is None else numbers("features", features)
        expect_shape("features", table.shape, {"(leaves, d)": (leaves, *(table.shape[-1:] or (1,)))})
        d = table.shape[1]
        put = self.__dict__.update
        put(tree=nodes, features=frozen(table), known_reward=None, name=name)
        put(feature_names=labels("feature_names", (f"w{j}" for j in range(d)) if names is None else names, d))
        put(action_labels=nodes.actions, legal=nodes.legal)
        if known_reward is not None:
            known = numbers("known_reward", known_reward)
            expect_shape("known_reward", known.shape, {"(leaves,)": (leaves,)})
            put(known_reward=frozen(known))
        if weights is None and d == 0:
            weights = np.zeros(0)
        put(weights=None if weights is None else frozen(self._checked_weights(weights)))
        shown = pair("observations", observations)
        put(observations=(self._checked_codes(0, shown[0]), self._checked_codes(1, shown[1])))
        put(renderer=_Notes(nodes.notes) if renderer is None and nodes.notes else renderer)

    @property
    def point_labels(self) -> Pair[Labels]:
        return self.tree.infosets

    @property
    def chance(self) -> Floats:
        """(leaves,): the probability of the chance moves on the way to each leaf.

        Scaling each leaf's reward by `other / chance` gives the QRE under `other` probabilities.
        """
        return self.tree.reach[self.tree.leaves]

    @cached_property
    def action_names(self) -> Pair[np.typing.NDArray[np.object_]]:
        """For each seat (information sets, actions): each action's own name, and None where it is illegal.

        These are the `action_labels`, unless a seat has too many names to give each a column. Then
        its actions are numbered within each information set, and only this table has their names.
        """
        tables = []
        for legal, axis, own in zip(self.legal, self.action_labels, self.tree.own_actions, strict=True):
            table = np.full(legal.shape, None, dtype=object)
            table[legal] = [str(axis[k]) for k in legal.nonzero()[1].tolist()] if own is None else own
            tables.append(frozen(table))
        return tables[0], tables[1]

    def locate(self, seat: int, infoset: object, action: object) -> tuple[int, int]:
        """The indices, in `seat`'s policy, of an information set and an action given by their names."""
        if seat not in (0, 1):
            raise ValueError(f"seat is {seat!r}; it must be 0 or 1")
        point = self._points[seat].get(str(infoset))
        if point is None:
            point = position(f"information set of player_{seat} named", infoset, self.point_labels[seat])
        legal: Bools = self.legal[seat][point]
        offered = self.action_names[seat][point, legal].tolist()
        return point, int(np.flatnonzero(legal)[position(f"action at {infoset!r} named", action, offered)])

    @cached_property
    def simulator(self) -> Simulator:
        tree = self.tree
        states, m, n = len(tree.parent), len(tree.actions[0]), len(tree.actions[1])
        arrival = np.zeros(states)
        arrival[tree.leaves] = self.rewards()[0]
        if "kernel" not in tree.cache:
            child = np.flatnonzero((tree.parent >= 0) & (tree.probability > 0))
            parent = tree.parent[child]
            cell = parent * m * n + tree.action[child] * np.where(tree.seat[parent] == 0, n, 1)
            tree.cache["kernel"] = Edges(tree.probability[child], cell, child, (states * m * n, states))
        return Simulator(
            rewards=np.broadcast_to(0.0, (1, states, m, n)),
            kernel=tree.cache["kernel"],
            initial=np.where(tree.parent < 0, tree.probability, 0.0),
            terminal=tree.seat == LEAF,
            points=(np.where(tree.seat == 0, tree.infoset, -1), np.where(tree.seat == 1, tree.infoset, -1)),
            legal=self.legal,
            encodings=self.observations,
            horizon=None,
            arrival=arrival,
        )

    def __repr__(self) -> str:
        (sets_0, _), (sets_1, _) = self.tree.shapes
        unknown = ", weights unknown" if self.weights is None else ""
        return (
            f"<TreeGame {self.name!r}: {sets_0:,} and {sets_1:,} information sets, "
            f"{len(self.features):,} leaves, {len(self.feature_names)} feature(s){unknown}>"
        )

    @cached_property
    def _points(self) -> list[dict[str, int]]:
        return [{str(label): k for k, label in enumerate(known)} for known in self.point_labels]

    def _checked_codes(self, seat: int, given: ArrayLike | None) -> Floats | None:
        if given is None:
            return None
        codes = numbers(f"observations[{seat}]", given)
        shape = (len(self.legal[seat]), *(codes.shape[-1:] or (1,)))
        expect_shape(f"observations[{seat}]", codes.shape, {"(information sets, k)": shape})
        return frozen(codes)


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
