"""A user's function of play as a table with a row for each state and pair of actions."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from ..checks import Bools, Floats, Ints, Pair, affordable, first
from ._features import FeatureReader, takes
from ._steps import Step

#: A state, and the seat that waits there for the other's turn; None where both move.
Position = tuple[Hashable, int | None]
ROUNDING = 1e-6  # of float32, as a share of a feature's size
_WAYS_OUT = "write it as a function of (state, a, b), or use envs.record and inverse.fit_model_free"


class Cells(NamedTuple):
    """A recorded game's live states, legal actions and actions; and each row's flat cell."""

    states: list[Position]
    legal: Sequence[Bools]
    actions: Pair[range]
    of_rows: Ints

    @property
    def shape(self) -> tuple[int, int, int]:
        return len(self.legal[0]), len(self.actions[0]), len(self.actions[1])

    def arguments(self, s: int, a: int, b: int) -> tuple[Any, Any, Any]:
        """The cell in the user's terms."""
        state, idle = self.states[s]
        return state, None if idle == 0 else self.actions[0][a], None if idle == 1 else self.actions[1][b]

    def zeros(self, entries: int) -> Floats:
        affordable(f"features for the {len(self.states):,} states seen", 16.0 * np.prod(self.shape) * entries)
        return np.zeros((*self.shape, entries))


class CellFunction:
    """A function of (state, a, b), which is asked at every legal cell; or of a `Step` that was played."""

    def __init__(self, name: str, function: Callable[..., Any]) -> None:
        if not (takes(function, 3) or takes(function, 1)):
            raise TypeError(f"{name} must be a function of (state, action_0, action_1), or of one step")
        self.name, self._function, self.reads_steps = name, function, not takes(function, 3)
        self.reader = FeatureReader()
        self.realised: list[Floats] = []

    def read(self, step: Step) -> Floats:
        """The function's value at a step."""
        source = f"{self.name} at step {step.number} of episode {step.episode}"
        answer = self._function(step)
        if isinstance(answer, Mapping) and answer.keys() == step.rewards.keys():
            raise ValueError(
                f"{source} is a dict by agent, but a tabulated game is zero-sum; give player 0's alone, "
                "or use envs.record"
            )
        return self.reader(answer, source)

    def table(self, cells: Cells) -> Floats:
        """The (states, m, n, entries) table."""
        return self._seen(cells) if self.reads_steps else self._asked(cells)

    def _asked(self, cells: Cells) -> Floats:
        table = None
        for s in range(len(cells.states)):
            for a, b in product(*(np.flatnonzero(mask[s]).tolist() for mask in cells.legal)):
                cell = cells.arguments(s, a, b)
                row = self.reader(self._function(*cell), f"{self.name}{cell}")
                table = cells.zeros(len(row)) if table is None else table
                table[s, a, b] = row
        assert table is not None
        return table

    def _seen(self, cells: Cells) -> Floats:
        values = np.array(self.realised)
        table, unseen = cells.zeros(values.shape[1]), cells.legal[0][:, :, None] & cells.legal[1][:, None, :]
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
            name = repr(self.reader.names[k]) if self.reader.names else f"entry {k} of {self.name}"
            cell = cells.arguments(*map(int, np.unravel_index(cells.of_rows[row], cells.shape)))
            raise ValueError(
                f"{name} differs between steps with the same (state, a, b), such as {cell}. A fit would "
                "take its means as exact, and give intervals that are too narrow. If chance moves it, "
                f"{_WAYS_OUT}; if it changes with the step, put the step in state="
            )
        return table
