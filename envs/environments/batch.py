"""Many episodes of one game, stepped together."""

from bisect import bisect
from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..checks import Bools, Floats, Ints, Seed, affordable, expect_shape, whole
from ..simulator import Simulator


class Outcome(NamedTuple):
    """One step of every episode, before any restart. Each array is (size,).

    Attributes:
        payments: Each seat's, or only player 0's where player 1 gets the opposite.
        actions: What each seat played once illegal choices were mapped; 0 where it had no move.
        step, state: Where the step led. A one-step game stays in its state.
    """

    payments: list[Floats]
    terminated: Bools
    truncated: Bools
    actions: tuple[Ints, ...]
    step: Ints
    state: Ints

    @property
    def rewards(self) -> Floats:
        """Player 0's."""
        return self.paid(0)

    def paid(self, seat: int) -> Floats:
        """The rewards of `seat`."""
        return self.payments[seat] if seat < len(self.payments) else 0.0 - self.payments[0]


class Batch:
    """`size` episodes for all seats. One that ends is restarted within the same step.

    `step` and `state` (size,) say where each episode stands. They are replaced and never changed
    in place, so a caller may keep them.
    """

    step: Ints
    state: Ints

    def __init__(
        self, simulator: Simulator, size: int, rng: Seed = None, max_steps: int | None = None
    ) -> None:
        self.simulator, self.size = simulator, whole("the number of environments", size)
        width = max(view.shape[1] for view in simulator.views) + (simulator.horizon or 0)
        affordable(f"{self.size:,} environments", self.size * (100.0 + 8 * width))
        self.max_steps = simulator.cutoff(max_steps)
        self.rng = np.random.default_rng(rng)
        self._streams: list[np.random.Generator] = []
        self._payments = list(simulator.payments)
        self._initial = cumulative(simulator.initial)
        if simulator.kernel is not None:
            # One running sum over all rows, so that one search samples every episode's next state.
            self._mass = np.concatenate([[0.0], np.cumsum(simulator.kernel.data)])
        self.reset()

    def reset(self, rng: Seed = None, only: Bools | None = None) -> None:
        """Restart every episode, or `only` those of a mask; `rng`, if given, replaces the generator."""
        if rng is not None:
            self.rng, self._streams = np.random.default_rng(rng), []
        if only is None:
            self.step, self.state = np.zeros(self.size, dtype=np.intp), self._first_states(None)
        else:
            self.step, self.state = np.where(only, 0, self.step), self.state.copy()
            self.state[only] = self._first_states(only)

    def seed_each(self, seeds: Sequence[int | None]) -> None:
        """Give each episode a generator of its own, which is slower. None keeps the one that it has."""
        kept = self._streams or np.random.default_rng().spawn(self.size)
        self._streams = [
            old if seed is None else own_generator(seed) for seed, old in zip(seeds, kept, strict=True)
        ]

    @property
    def seeded_each(self) -> bool:
        """Whether each episode has a generator of its own."""
        return bool(self._streams)

    def uniform(self, only: Bools | None = None) -> Floats:
        """A draw from [0, 1) for every episode, or `only` for those of a mask."""
        if not self._streams:
            return self.rng.random(self.size if only is None else int(np.count_nonzero(only)))
        return np.array(
            [rng.random() for rng in (self._streams if only is None else compress(self._streams, only))]
        )

    def points(self, seat: int) -> Ints:
        """(size,): the seat's decision points, or -1 where it has no move."""
        return self.simulator.points[seat][self.state]

    def observe(self, seat: int) -> NDArray[np.float32]:
        """(size, k): what the seat sees."""
        return self.simulator.observe(seat, self.step, self.points(seat))

    def advance(self, *actions: ArrayLike) -> Outcome:
        """Play one action (size,) for each seat."""
        simulator, kernel = self.simulator, self.simulator.kernel
        played = tuple([self._played(seat, chosen) for seat, chosen in enumerate(actions)])
        a, b = played[0], simulator.reply(played[1:])
        _, layers, states, m, n = simulator.payments.shape
        place = self.step if layers > 1 else 0, self.state, a, b
        payments = [own[place] for own in self._payments]
        state = self.state
        if kernel is not None:
            cell = (state * m + a) * n + b
            if kernel.shape[0] > states * m * n:
                cell += self.step * (states * m * n)
            low, last = kernel.indptr[cell], kernel.indptr[cell + 1] - 1
            if self._streams or (last > low).any():  # no episode's draws may depend on another's state
                found = self._mass.searchsorted(self._mass[low] + self.uniform(), side="right")
                low = np.minimum(found - 1, last)
            state = kernel.indices[low].astype(np.intp)
            if simulator.arrivals is not None:
                payments = [own[state] for own in simulator.arrivals]
        step = self.step + 1
        terminated = simulator.terminal[state] | (step == (simulator.horizon or -1))
        over = terminated | (step >= self.max_steps)
        self.step, self.state = step, state
        if over.any():
            self.reset(only=over)
        return Outcome(payments, terminated, over & ~terminated, played, step, state)

    def _first_states(self, only: Bools | None) -> Ints:
        return self._initial.searchsorted(self.uniform(only), side="right")

    def _played(self, seat: int, actions: ArrayLike) -> Ints:
        chosen, played = np.asarray(actions), self.simulator.played[seat]
        if chosen.shape != (self.size,):
            expect_shape(f"player_{seat}'s actions", chosen.shape, {"(environments,)": (self.size,)})
        if chosen.dtype.kind not in "iu":
            raise outside_space(seat, chosen[0], played.shape[1])
        if chosen.astype(np.uint64).max() >= played.shape[1]:  # which a negative action also is
            raise outside_space(seat, chosen.min() if chosen.min() < 0 else chosen.max(), played.shape[1])
        return np.asarray(played[self.points(seat), chosen])


def outside_space(seat: int, action: object, count: int) -> ValueError:
    """The error for an action that no state allows."""
    shown = action.item() if isinstance(action, np.generic) else action
    return ValueError(f"player_{seat}'s action is {shown!r}; it must be an integer from 0 to {count - 1}")


def own_generator(seed: Seed) -> np.random.Generator:
    """A generator that follows from `seed`, but is not `default_rng(seed)`.

    Callers often draw their actions from that one, and chance would then move in step with them.
    """
    return np.random.default_rng(np.random.default_rng(seed).integers(2**63))


def draw(probabilities: Floats, rng: np.random.Generator) -> int:
    """One action, never one of probability 0."""
    totals = probabilities.cumsum().tolist()
    return bisect(totals, rng.random() * totals[-1])


def draw_each(probabilities: Floats, rng: np.random.Generator) -> Ints:
    """An action for each row, never one of probability 0."""
    totals = probabilities.cumsum(axis=1)
    return np.asarray((totals > rng.random((len(totals), 1)) * totals[:, -1:]).argmax(axis=1))


def cumulative(table: Floats) -> Floats:
    """Running sums along the last axis that end at exactly 1."""
    total = np.cumsum(table, axis=-1)
    return np.asarray(total / total[..., -1:])
