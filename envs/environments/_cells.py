"""A user's function of play as a table with a row for each state and pair of actions."""

import warnings
from collections.abc import Callable, Hashable, Mapping, Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from scipy.special import chdtrc

from ..checks import Bools, Floats, Ints, Pair, affordable, first
from ..groups import distinct_rows, pooled
from ._features import FeatureReader, takes
from ._steps import Step

#: A state, and the seat that waits there for the other's turn; None where both move.
Position = tuple[Hashable, int | None]
_WAYS_OUT = "write it as a function of (state, a, b), or use envs.record and inverse.fit_model_free"


class Cells(NamedTuple):
    """A recorded game's live states, legal actions and actions; and each row's flat cell and step."""

    states: list[Position]
    legal: Sequence[Bools]
    actions: Pair[range]
    of_rows: Ints
    steps: Ints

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
    """A function of (state, a, b), which is asked at every legal cell; or of a `Step`, which is averaged."""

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

    def table(self, cells: Cells) -> tuple[Floats, list[str]]:
        """The (states, m, n, entries) table, and any notes on it."""
        return self._averaged(cells) if self.reads_steps else (self._asked(cells), [])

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

    def _averaged(self, cells: Cells) -> tuple[Floats, list[str]]:
        values = np.array(self.realised)
        table, unseen = cells.zeros(values.shape[1]), cells.legal[0][:, :, None] & cells.legal[1][:, None, :]
        unseen[len(cells.states) :], unseen.flat[cells.of_rows] = False, False
        if unseen.any():
            raise ValueError(
                f"{self.name} is a function of the step, so it is unknown at the {unseen.sum():,} legal "
                f"(state, a, b) that were never played, such as {cells.arguments(*first(unseen))}. Play more "
                f"episodes, {_WAYS_OUT}"
            )
        seen, cell = np.unique(cells.of_rows, return_inverse=True)
        ones, noisy = np.ones(len(cell)), []
        for k, column in enumerate(values.T):
            mean, variance = pooled(cell, ones, column, 0 * ones)
            table.reshape(-1, values.shape[1])[seen, k] = mean
            varies = variance > (1e-6 * np.abs(column).max()) ** 2
            name = repr(self.reader.names[k]) if self.reader.names else f"entry {k} of {self.name}"
            if varies.any():
                noisy.append(name)
                rows = varies[cell]
                scores = (column - mean[cell])[rows] / np.sqrt(variance[cell][rows])
                if _changes_with_step(scores, cell[rows], cells.steps[rows]):
                    raise ValueError(
                        f"{name} changes with the step, but a tabulated game has the same features at every "
                        "step. Put the step in state=, or use envs.record and inverse.fit_model_free"
                    )
        if not noisy:
            return table, []
        note = (
            f"The state and the actions do not settle {', '.join(noisy)}, so the game has the means that "
            "were seen. Intervals take those as exact, and are too narrow. For intervals that allow for "
            f"that noise, {_WAYS_OUT}."
        )
        warnings.warn(note, stacklevel=6)
        return table, [note]


def _changes_with_step(scores: Floats, cell: Ints, step: Ints) -> bool:
    """A chi-squared test at 0.0001% that `scores`, standardised in each cell, have one mean at every step."""
    group, groups = distinct_rows([cell, step], len(cell))
    count = np.bincount(cell)[cell]
    statistic = np.sum(np.bincount(group, scores * np.sqrt(1 - 1 / count)) ** 2 / np.bincount(group))
    freedom = groups - len(np.unique(cell))
    return bool(freedom and chdtrc(freedom, statistic) < 1e-6)
