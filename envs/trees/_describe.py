"""From the nested description of a game tree to flat arrays."""

import math
from collections.abc import Iterable, Mapping, Sequence
from numbers import Real
from reprlib import repr as brief
from typing import Any

import numpy as np

from ..checks import MAX_PLAYERS, SUM_TOLERANCE, Floats, Labels, affordable, labels, position
from .nodes import LEAF, MAX_DEPTH, MAX_NODES, Nodes

NO_MOVE, WAIT = "(no move)", "wait"
#: A seat's action axis holds all its action names while they are this few, or twice its widest choice.
SHARED_NAMES = 16
LARGEST = 1e300
_FORMS = (
    "a node is a payoff, {'payoff': x, 'features': {name: x}}, {'chance': [(probability, node), ...]} "
    "or {'seat': 0, 'infoset': label, 'actions': {label: node}}. In a general-sum game, each x is a list "
    "with a number for each player"
)
# The plain types come first, since they are far quicker to recognise.
_DICT, _NUMBER = (dict, Mapping), (float, int, Real)
_SEATS = range(MAX_PLAYERS)
_LEAF_KEYS = {"payoff", "features", "note"}
_DECISION_KEYS = {"seat", "infoset", "actions"}


class Description:
    """Reads a description depth first, which is also the order of its leaves and information sets."""

    def __init__(self, root: Any) -> None:
        self._rows: list[float] = []
        self._notes: list[str] = []
        self._payoffs: list[Any] = []
        self._features: list[Any] = []
        # For each seat, from an information set's label to its index and the index of each action's name.
        self._infosets: list[dict[str, tuple[int, dict[str, int]]]] = [{}, {}]
        #: How many numbers each payoff and feature lists; None while only single numbers have been seen.
        self._listed: int | None = None
        stack = [(root, -1, 0, 1.0, 0)]
        for _ in range(MAX_NODES):
            node, parent, action, probability, depth = stack.pop()
            if depth > MAX_DEPTH:
                raise ValueError(f"the tree is more than {MAX_DEPTH:,} moves deep, which is the limit")
            if not isinstance(node, _DICT):
                node = {"payoff": node}
            leaf = _LEAF_KEYS.issuperset(node)
            if "chance" in node and len(node) == 1:
                stack += [(n, parent, action, probability * p, depth + 1) for p, n in _outcomes(node)[::-1]]
            elif leaf and parent < 0:
                # Every episode needs a step, even one that chance ends at once.
                waiting = {"seat": 0, "infoset": NO_MOVE, "actions": {WAIT: node}}
                stack.append((waiting, parent, action, probability, depth))
            else:
                here, seat, infoset = len(self._notes), LEAF, -1
                if leaf:
                    self._payoffs.append(self._value("a leaf's payoff", node.get("payoff", 0.0)))
                    self._features.append(self._named_values(node.get("features")))
                else:
                    seat, infoset, children = self._decision(node)
                    stack += [(child, here, k, 1.0, depth + 1) for k, child in children[::-1]]
                self._rows += parent, action, probability, seat, infoset
                self._notes.append(str(node.get("note", "")))
            if not stack:
                return
        raise ValueError(f"the tree has more than {MAX_NODES:,} nodes, which is the limit")

    def _value(self, what: str, value: Any) -> float | list[float]:
        if type(value) in (float, int) and -LARGEST < value < LARGEST:
            return value  # type: ignore[no-any-return]
        if not (isinstance(value, tuple | list) or np.ndim(value) == 1):
            return _number(what, value)
        if self._listed not in (None, len(value)):
            raise ValueError(
                f"{what} is {brief(value)}, but another leaf lists {self._listed} numbers; "
                "each must have one for every player"
            )
        self._listed = len(value)
        return [_number(what, each) for each in value]

    def _named_values(self, values: Any) -> dict[str, float | list[float]]:
        if values is None:
            return {}
        if not isinstance(values, _DICT):
            raise ValueError(f"a leaf has the features {brief(values)}; give a dict from name to number")
        return {str(name): self._value("a leaf's feature", value) for name, value in values.items()}

    def _for_all(self, value: float | list[float]) -> Any:
        """`value`, where 0 is the only single number that can stand for every player's."""
        if self._listed is None or isinstance(value, list):
            return value
        if value:
            raise ValueError(
                f"a leaf has the single number {value:g}, but others list one for each of {self._listed} "
                "players; list them at every leaf"
            )
        return [0.0] * self._listed

    def _decision(self, node: Mapping[str, Any]) -> tuple[int, int, list[tuple[int, Any]]]:
        if len(node) != 3 + ("note" in node) or not node.keys() >= _DECISION_KEYS:
            raise ValueError(f"a node has the keys {brief(list(node))}; {_FORMS}")
        seat, label, actions = node["seat"], str(node["infoset"]), node["actions"]
        if seat not in _SEATS:
            raise ValueError(
                f"information set {label!r} has seat {brief(seat)}; it must be 0 or 1, or up to "
                f"{MAX_PLAYERS - 1} where there are more players"
            )
        if seat >= len(self._infosets):
            self._infosets += [{} for _ in range(len(self._infosets), int(seat) + 1)]
        if not (isinstance(actions, _DICT) and actions):
            raise ValueError(f"information set {label!r} has actions {brief(actions)}; {_FORMS}")
        names, known = {str(name): k for k, name in enumerate(actions)}, self._infosets[int(seat)]
        index, order = known.setdefault(label, (len(known), names))
        if names.keys() != order.keys() or len(names) != len(actions):
            raise ValueError(
                f"player_{int(seat)}'s information set {label!r} offers {brief(list(order))} and also "
                f"{brief(list(actions))}; all its nodes must offer the same distinct actions"
            )
        return int(seat), index, [(order[str(name)], child) for name, child in actions.items()]

    @property
    def players(self) -> int:
        """As many as the leaves pay, or else as many as move."""
        return len(self._infosets) if self._listed is None else self._listed

    def nodes(self, action_labels: Sequence[Iterable[Any] | None]) -> Nodes:
        """The tree of as many players as `action_labels` has entries."""
        if len(action_labels) < len(self._infosets):
            raise ValueError(
                f"the leaves pay {len(action_labels)} player(s), but {len(self._infosets)} have seats; "
                "seats are numbered from 0, and each leaf lists a payoff for every one"
            )
        offers = [{label: list(order) for label, (_, order) in known.items()} for known in self._infosets]
        offers += [{} for _ in action_labels[len(offers) :]]
        return flat_tree(self._rows, offers, action_labels, self._notes if any(self._notes) else ())

    def payoffs(self) -> Floats:
        """(leaves,), or (players, leaves) if the leaves list each player's."""
        paid = self._payoffs if self._listed is None else list(map(self._for_all, self._payoffs))
        return np.array(paid, dtype=float).T

    def features(self, given: Labels | None) -> tuple[Floats, Labels]:
        """`payoffs` with an axis of features, and their names: those `given`, or in order of first use."""
        used = dict.fromkeys(name for values in self._features for name in values)
        names = tuple(used) if given is None else given
        index = {str(name): k for k, name in enumerate(names)}
        for name in used.keys() - index.keys():
            position("entry in feature_names for the feature", name, names)
        affordable("the leaves' features", 8.0 * len(self._features) * len(names) * (self._listed or 1))
        table = np.zeros((len(self._features), len(names), *([] if self._listed is None else [self._listed])))
        for leaf, values in enumerate(self._features):
            for name, value in values.items():
                table[leaf, index[name]] = value if self._listed is None else self._for_all(value)
        return table if self._listed is None else np.moveaxis(table, -1, 0), names


def flat_tree(
    rows: list[float],
    infosets: Sequence[dict[str, list[str]]],
    action_labels: Sequence[Iterable[Any] | None] | None = None,
    notes: Sequence[str] = (),
) -> Nodes:
    """A tree with each seat's action axis as given, or else worked out.

    Args:
        rows: Each node's parent, action, probability, seat and information set, one node after another.
        infosets: For each seat, the names of the actions at each information set, which `rows` count among.
    """
    table = np.array(rows, dtype=float).reshape(-1, 5).T
    (parent, action, seat, infoset), probability = table[[0, 1, 3, 4]].astype(np.int64), table[2]
    points, axes, own_actions = [], [], []
    for player, given in enumerate(action_labels or [None] * len(infosets)):
        known = infosets[player] or {NO_MOVE: [WAIT]}
        offers = list(known.values())
        names = [name for offer in offers for name in offer]
        axis: Labels = list(dict.fromkeys(names)) if given is None else [str(name) for name in given]
        widest = max(map(len, offers))
        shared = given is not None or len(axis) <= max(SHARED_NAMES, 2 * widest)
        if shared and infosets[player]:
            index = {name: k for k, name in enumerate(axis)}
            what = f"label in action_labels[{player}] for the action"
            columns = [index[name] if name in index else position(what, name, axis) for name in names]
            starts = np.cumsum([0, *map(len, offers)])
            moved = (parent >= 0) & (seat[parent] == player)
            action[moved] = np.array(columns)[starts[infoset[parent[moved]]] + action[moved]]
        points.append(tuple(known))
        axes.append(labels(f"action_labels[{player}]", axis, len(axis)) if shared else range(widest))
        own_actions.append(None if shared else tuple(names))
    return Nodes(parent, action, probability, seat, infoset, points, axes, own_actions, notes)


def _number(what: str, value: Any) -> float:
    if not (isinstance(value, _NUMBER) and abs(value) < LARGEST):  # type: ignore[operator]
        raise ValueError(f"{what} is {brief(value)}; it must be a finite number ({_FORMS})")
    return float(value)


def _outcomes(node: Mapping[str, Any]) -> list[tuple[float, Any]]:
    try:
        pairs = [(p, child) for p, child in node["chance"]]
    except (TypeError, ValueError):
        raise ValueError(f"a chance node holds {brief(node['chance'])}; {_FORMS}") from None
    chances = scaled([_number("a chance probability", p) for p, _ in pairs])
    return [(p, child) for p, (_, child) in zip(chances, pairs, strict=True)]


def scaled(chances: list[float]) -> list[float]:
    """A chance node's probabilities, checked and made to sum to 1."""
    total = math.fsum(chances)
    if abs(total - 1) > SUM_TOLERANCE or min(chances) < 0:
        raise ValueError(
            f"a chance node has the probabilities {brief(chances)}, which sum to {total:.9g}; "
            "they must sum to 1, and none can be negative"
        )
    return [p / total for p in chances]
