"""The counts of one game's actions, laid out as its solver's log-probabilities are."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from ...agents.solvers.base import Solver
from ...envs.checks import Floats, Ints


class Counts:
    """How often each action was chosen at each decision point, as one flat vector `values`."""

    def __init__(self, solver: Solver, tables: Sequence[Floats]) -> None:
        """`tables` has one (steps, points, actions) for each seat."""
        self.values, self._split = np.zeros(solver.size), solver.split
        #: `values`, for each seat.
        self.tables = solver.split(self.values)
        for view, table in zip(self.tables, tables, strict=True):
            view[:] = table

    @cached_property
    def seen_seats(self) -> tuple[bool, ...]:
        """Whether each seat has any count."""
        return tuple(bool(table.any()) for table in self.tables)

    @cached_property
    def totals(self) -> Floats:
        """For each entry, the count of its decision point."""
        sums = [np.einsum("hsa->hs", table) for table in self.tables]
        small = all(each.max(initial=0) < 256 and (each == each.round()).all() for each in sums)
        totals = np.empty(len(self.values), np.uint8 if small else float)  # thin plays need little memory
        for total, each in zip(self._split(totals), sums, strict=True):
            total[:] = each[..., None]
        return totals

    @cached_property
    def visits(self) -> tuple[Floats, ...]:
        """For each seat (steps, points): the count of each decision point."""
        return tuple([each[..., 0] for each in self._split(self.totals)])

    @cached_property
    def seen(self) -> Ints:
        """The entries that have a count."""
        return (self.values > 0).nonzero()[0]

    def log_likelihood(self, log_policies: Floats) -> float:
        """The sum of the log-probabilities of the observed actions."""
        return float(self._seen_counts @ log_policies[self.seen])

    def log_likelihood_ratio(self, log_policies: Floats) -> float:
        """`log_likelihood` less that of the observed frequencies, which is -G / 2."""
        return float(self._seen_counts.dot(log_policies[self.seen] - self._log_frequencies))

    @cached_property
    def _seen_counts(self) -> Floats:
        return self.values[self.seen]

    @cached_property
    def _log_frequencies(self) -> Floats:
        return np.log(self._seen_counts / self.totals[self.seen])
