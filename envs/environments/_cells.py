"""A user's function of play as a table with a row for each state and joint action."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from ..checks import Bools, Floats, Ints, affordable, first
from ..simultaneous import legal_cells
from ._features import FeatureReader, takes
from ._steps import Step

#: A state, and the seats that wait there for another's turn; None where all move.
Position = tuple[Hashable, tuple[int, ...] | None]
ROUNDING = 1e-6  # of float32, as a share of a feature's size
_WAYS_OUT = "write it as a function of (state, a, b), or use envs.record and inverse.fit_model_free"


class Cells(NamedTuple):
    """A recorded game's live states, legal actions and actions; and each row's flat cell."""

    states: list[Position]
    legal: Sequence[Bools]
    actions: Sequence[range]
    of_rows: Ints

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self.legal[0]), *map(len, self.actions)

    def arguments(self, s: int, *played: int) -> tuple[Any, ...]:
        """The cell in the user's terms."""
        state, idle = self.states[s]
        return state, *(
            None if seat in (idle or ()) else self.actions[seat][a] for seat, a in enumerate(played)
        )

    def zeros(self, entries: int) -> Floats:
        affordable(f"features for the {len(self.states):,} states seen", 16.0 * np.prod(self.shape) * entries)
        return np.zeros((*self.shape, entries))


class CellFunction:
    """A function of (state, a, b...), which is asked at every legal cell; or of a `Step` that was played.

    Attributes:
        by_agent: Whether it answers for each agent, and not for player 0 alone; None until it is called.
    """

    def __init__(self, name: str, function: Callable[..., Any], agents: Sequence[Any]) -> None:
        self.reads_steps = not takes(function, 1 + len(agents))
        if self.reads_steps and not takes(function, 1):
            actions = ", ".join(f"action_{seat}" for seat in range(len(agents)))
            raise TypeError(f"{name} must be a function of (state, {actions}), or of one step")
        self.name, self._function = name, function
        self._readers = {agent: FeatureReader() for agent in agents}
        self.by_agent: bool | None = None
        self.realised: list[Floats] = []

    @property
    def names(self) -> list[Any] | None:
        """The names that any agent's features have."""
        return (
            list(dict.fromkeys(name for each in self._readers.values() for name in each.names or ())) or None
        )

    def read(self, step: Step) -> Floats:
        """The function's value at a step."""
        return self._row(self._function(step), f"{self.name} at step {step.number} of episode {step.episode}")

    def _row(self, answer: Any, source: str) -> Floats:
        """An answer's numbers, with one agent's after another's."""
        readers = self._readers
        by_agent = isinstance(answer, Mapping) and not readers.keys().isdisjoint(answer)
        if self.by_agent not in (None, by_agent):
            raise ValueError(f"{source} is {answer!r:.80}; either every call answers by agent, or none does")
        if answer.keys() != readers.keys() if by_agent else len(readers) > 2:
            raise ValueError(f"{source} is {answer!r:.80}; it must be a dict by agent, for {list(readers)}")
        self.by_agent = by_agent
        if not by_agent:
            return next(iter(readers.values()))(answer, source)
        return np.concatenate(
            [read(answer[agent], f"{agent!r}'s {source}") for agent, read in readers.items()]
        )

    def table(self, cells: Cells) -> Floats:
        """(*cells, entries), after an axis of players if it answers by agent. A name not used counts as 0."""
        flat = self._seen(cells) if self.reads_steps else self._asked(cells)
        if not self.by_agent:
            return flat
        readers, names = list(self._readers.values()), self.names
        if len({None if each.names else each.count for each in readers}) > 1:
            raise ValueError(f"{self.name} must give dicts by name for all agents, or arrays of one length")
        parts = np.split(flat, np.cumsum([each.count or 0 for each in readers])[:-1], axis=-1)
        if names is None:
            return np.stack(parts)
        table = np.stack([cells.zeros(len(names))] * len(readers))
        for own, reader, part in zip(table, readers, parts, strict=True):
            own[..., [names.index(name) for name in reader.names or ()]] = part
        return table

    def _asked(self, cells: Cells) -> Floats:
        table = None
        for s in range(len(cells.states)):
            for played in product(*(np.flatnonzero(mask[s]).tolist() for mask in cells.legal)):
                cell = cells.arguments(s, *played)
                row = self._row(self._function(*cell), f"{self.name}{cell}")
                table = cells.zeros(len(row)) if table is None else table
                table[s, *played] = row
        assert table is not None
        return table

    def _seen(self, cells: Cells) -> Floats:
        values = np.array(self.realised)
        table, unseen = cells.zeros(values.shape[1]), legal_cells(cells.legal)
        unseen[len(cells.states) :], unseen.flat[cells.of_rows] = False, False
        if unseen.any():
            raise ValueError(
                f"{self.name} is a function of the step, so it is unknown at the {unseen.sum():,} legal "
                f"(state, a, b) that were never played, such as {cells.arguments(*first(unseen))}. Play more "
                f"episodes, {_WAYS_OUT}"
            )
        by_cell = table.reshape(-1, values.shape[1])
        by_cell[cells.of_rows] = values
        differs = np.abs(values - by_cell[cells.of_rows]) > ROUNDING * np.abs(values).max(axis=0)
        if differs.any():
            row, k = first(differs)
            names = [name for each in self._readers.values() for name in each.names or ()]
            name = repr(names[k]) if len(names) == values.shape[1] else f"entry {k} of {self.name}"
            cell = cells.arguments(*map(int, np.unravel_index(cells.of_rows[row], cells.shape)))
            raise ValueError(
                f"{name} differs between steps with the same (state, a, b), such as {cell}. A fit would "
                "treat its sample means as exact, and give intervals that are too narrow. If it is random, "
                f"{_WAYS_OUT}; if it changes with the step, put the step in state="
            )
        return table
