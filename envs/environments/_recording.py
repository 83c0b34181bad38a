"""From steps seen in somebody else's environment to a game and its plays."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from .._columns import UNSEEN
from ..checks import SEATS, Bools, Floats, Pair, affordable, numbers, whole
from ..markov import MarkovGame
from ..rollouts import Rollouts

#: The `next_state` of a step that ended its episode before any horizon.
END = -2
#: A state, and the seat that waits there for the other's turn; None where both move.
Position = tuple[Hashable, int | None]


class Recording(NamedTuple):
    """The arguments of `inverse.fit`: a game whose weights and transitions are unknown, and its plays."""

    game: MarkovGame
    data: Rollouts


class Step(NamedTuple):
    """One step. States are numbered in order of first sight, and actions from 0."""

    episode: int
    step: int
    state: int
    action_0: int
    action_1: int
    next_state: int
    terminated: bool
    reward: float
    reward_1: float


@dataclass(frozen=True)
class GameDefinition:
    """What the user says of the game; see `Recorder`."""

    features: Callable[[Any, Any, Any], Any]
    known_reward: Callable[[Any, Any, Any], float] | None
    feature_names: Iterable[Any] | None
    horizon: int | None
    discount: float | None
    independent_rounds: bool

    def __post_init__(self) -> None:
        if not callable(self.features):
            raise TypeError("features must be a function of (state, action_0, action_1)")
        if self.independent_rounds == (self.horizon is not None or self.discount is not None):
            raise ValueError(
                "say how far ahead the players look: horizon=H if episodes last at most H steps, discount= "
                "if they have no set length (1 for none), or, without either, independent_rounds=True"
            )
        if self.horizon is not None:
            whole("horizon", self.horizon)
        if self.discount is not None and not 0 < self.discount <= 1:
            raise ValueError(f"discount is {self.discount!r}; it must be above 0 and at most 1")


def build(
    definition: GameDefinition,
    steps: list[Step],
    seen: list[Position],
    legal: list[Pair[Bools]],
    actions: Pair[range],
    name: str,
) -> Recording:
    """The game over the states `seen`, with `legal` actions in each, and `steps` as its plays."""
    if not steps:
        raise ValueError("no step has been recorded; play at least one first")
    columns: dict[str, Any] = dict(zip(Step._fields, map(np.array, zip(*steps, strict=True)), strict=True))
    used = np.union1d(columns["state"], columns["next_state"])
    order = used[used >= 0].tolist()
    with suppress(TypeError):  # states that cannot be compared stay in order of first sight
        order = sorted(order, key=seen.__getitem__)
    ends = int((columns["next_state"] == END).any())
    renumber = np.full(len(seen) + 2, UNSEEN)
    renumber[order], renumber[END] = np.arange(len(order)), len(order)
    for column in ("state", "next_state"):
        columns[column] = renumber[columns[column]]
    last = np.append(np.diff(columns["episode"]) != 0, True)
    columns["truncated"] = last & ~columns["terminated"]

    states, size = [seen[k] for k in order], len(order) + ends
    masks = [np.array([legal[k][i] for k in order] + [np.ones(len(actions[i]), bool)] * ends) for i in (0, 1)]
    features, known, names = _tables(definition, states, masks, actions)
    given = None if definition.feature_names is None else list(definition.feature_names)
    if names is not None and given not in (None, names):
        raise ValueError(
            f"feature_names is {given}, but features gives a dict with the names {names}; leave it out"
        )
    starts = columns["state"][columns["step"] == 0]
    game = MarkovGame(
        features,
        horizon=1 if definition.independent_rounds else definition.horizon,
        discount=definition.discount or 1.0,
        known_reward=known,
        initial=np.bincount(starts, minlength=size) / len(starts),
        terminal=np.arange(size) >= len(order),
        legal=masks,
        state_labels=_labels(states, ends),
        action_labels=actions,
        feature_names=names if given is None else given,
        name=name,
    )
    notes = tuple(_notes(definition, columns, columns.pop("reward_1")))
    if game.horizon == 1:
        del columns["next_state"]
    return Recording(game, Rollouts(**columns, labels=(game.point_labels, game.action_labels), notes=notes))


def _tables(
    definition: GameDefinition, states: list[Position], masks: list[Bools], actions: Pair[range]
) -> tuple[Floats, Floats | None, list[str] | None]:
    """The features, the known reward and the features' names, from calls at every legal pair of actions."""
    shape = (len(masks[0]), len(actions[0]), len(actions[1]))
    known = None if definition.known_reward is None else np.zeros(shape)
    table, names = None, None
    for s, (state, idle) in enumerate(states):
        for a, b in product(*(np.flatnonzero(mask[s]).tolist() for mask in masks)):
            cell = state, None if idle == 0 else actions[0][a], None if idle == 1 else actions[1][b]
            found = definition.features(*cell)
            if isinstance(found, Mapping):
                names = names or list(found)
                if found.keys() != set(names):
                    raise ValueError(
                        f"features{cell} has the names {list(found)}; earlier calls gave {names}"
                    )
                found = [found[key] for key in names]
            row = numbers(f"features{cell}", found).ravel()
            if table is None:
                affordable(f"features for the {len(states):,} states seen", 16.0 * np.prod(shape) * len(row))
                table = np.zeros((*shape, len(row)))
            if len(row) != table.shape[-1]:
                raise ValueError(
                    f"features{cell} has {len(row)} entries; earlier calls gave {table.shape[-1]}"
                )
            table[s, a, b] = row
            if definition.known_reward is not None and known is not None:
                known[s, a, b] = definition.known_reward(*cell)
    assert table is not None
    return table, known, names


def _labels(states: list[Position], ends: int) -> list[str]:
    labels = [str(state) if idle is None else f"{state}, {SEATS[1 - idle]} to move" for state, idle in states]
    if len(set(labels)) < len(labels):
        labels = [f"{label} #{k}" for k, label in enumerate(labels)]
    end = "end"
    while end in labels:
        end += "_"
    return labels + [end] * ends


def _notes(definition: GameDefinition, columns: dict[str, Any], reward_1: Floats) -> Iterable[str]:
    totals = columns["reward"] + reward_1
    if np.ptp(totals) > 1e-6 * np.abs(reward_1).max():
        yield (
            f"The environment's two rewards sum to between {totals.min():g} and {totals.max():g}, "
            "but the model is zero-sum."
        )
    lengths = columns["step"][columns["terminated"]] + 1
    if len(lengths) >= 20 and 1 < lengths.max() == lengths.min() != definition.horizon:
        yield (
            f"Every episode that ended lasted {lengths[0]} steps. If that is a rule of the game, "
            f"record with horizon={lengths[0]}."
        )
