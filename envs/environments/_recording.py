"""From steps seen in somebody else's environment to a game and its plays."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .._columns import UNSEEN
from ..checks import Bools, whole
from ..markov import GeneralSumGame, MarkovGame
from ..rollouts import Rollouts
from ..simultaneous import SimultaneousGame
from ._cells import CellFunction, Cells, Position
from ._doubts import not_zero_sum, set_length

#: The `next_state` of a step that ended its episode before any horizon.
END = -2


class Recording(NamedTuple):
    """The arguments of `inverse.fit`: a game whose weights and transitions are unknown, and its plays."""

    game: SimultaneousGame
    data: Rollouts


class Row(NamedTuple):
    """One step. States are numbered in order of first sight, and actions from 0."""

    episode: int
    step: int
    state: int
    actions: tuple[int, ...]
    next_state: int
    terminated: bool
    rewards: tuple[float, ...]


@dataclass(frozen=True)
class GameDefinition:
    """What the user says of the game; see `Recorder`."""

    features: CellFunction
    known_reward: CellFunction | None
    feature_names: Iterable[Any] | None
    horizon: int | None
    discount: float | None
    independent_rounds: bool

    def __post_init__(self) -> None:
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
    steps: list[Row],
    seen: list[Position],
    legal: list[Sequence[Bools]],
    actions: Sequence[range],
    seat_names: Sequence[str],
    name: str,
) -> Recording:
    """The game over the states `seen`, with `legal` actions in each, and `steps` as its plays."""
    if not steps:
        raise ValueError("no step has been recorded; play at least one first")
    columns: dict[str, Any] = dict(zip(Row._fields, map(np.array, zip(*steps, strict=True)), strict=True))
    columns["actions"], rewards = tuple(columns["actions"].T), columns.pop("rewards").T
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
    masks = [
        np.array([legal[k][i] for k in order] + [np.ones(len(own), bool)] * ends)
        for i, own in enumerate(actions)
    ]
    played = columns["state"], *columns["actions"]
    flat = np.ravel_multi_index(played, (size, *map(len, actions)))
    cells = Cells(states, masks, actions, np.asarray(flat))
    features = definition.features.table(cells)
    known, names = None, definition.features.names
    if definition.known_reward is not None:
        known = definition.known_reward.table(cells)
        if known.shape[-1] != 1:
            raise ValueError(f"known_reward gives {known.shape[-1]} numbers; it must give one")
        if definition.known_reward.by_agent != definition.features.by_agent:
            raise ValueError("features and known_reward must both give a dict by agent, or neither")
        known = known[..., 0]
    given = None if definition.feature_names is None else list(definition.feature_names)
    if names is not None and given not in (None, names):
        raise ValueError(
            f"feature_names is {given}, but features gives a dict with the names {names}; leave it out"
        )
    starts = columns["state"][columns["step"] == 0]
    game = (GeneralSumGame if definition.features.by_agent else MarkovGame)(
        features,
        horizon=1 if definition.independent_rounds else definition.horizon,
        discount=definition.discount or 1.0,
        known_reward=known,
        initial=np.bincount(starts, minlength=size) / len(starts),
        terminal=np.arange(size) >= len(order),
        legal=masks,
        state_labels=_labels(states, ends, seat_names),
        action_labels=actions,
        feature_names=names if given is None else given,
        seat_names=seat_names,
        name=name,
    )
    notes = list(not_zero_sum(*rewards)) if game.zero_sum else []
    lengths = columns["step"][columns["terminated"]] + 1
    notes += set_length(lengths, "If that is a rule of the game, record with horizon={}", definition.horizon)
    if game.horizon == 1:
        del columns["next_state"]
    labels = game.point_labels, game.action_labels
    plays = Rollouts(**columns, reward=rewards[0], labels=labels, seat_names=seat_names, notes=tuple(notes))
    return Recording(game, plays)


def _labels(states: list[Position], ends: int, seat_names: Sequence[str]) -> list[str]:
    def movers(idle: tuple[int, ...]) -> str:
        return " and ".join(name for seat, name in enumerate(seat_names) if seat not in idle) or "nobody"

    labels = [str(state) if idle is None else f"{state}, {movers(idle)} to move" for state, idle in states]
    if len(set(labels)) < len(labels):
        labels = [f"{label} #{k}" for k, label in enumerate(labels)]
    end = "end"
    while end in labels:
        end += "_"
    return labels + [end] * ends
