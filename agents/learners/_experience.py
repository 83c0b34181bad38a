"""What the learners learn from: stretches of play in a batch of environments."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...envs.checks import Bools, Floats, Ints
from ...envs.environments.batch import Batch, draw_each
from ...envs.environments.copies import Copies, Outcome


class Experience(NamedTuple):
    """Arrays (time, environments, ...), and for each seat (time, seats, environments).

    In a game with a table of states a position is a *cell*, `step * S + state`, which is a row of a
    flattened policy. Otherwise it is a vector; see `Copies`.

    Attributes:
        surprisals: Minus the log-probability of each action.
        following: The position that the step led to, even where the episode was then restarted.
            It is meaningless where `terminated`.
    """

    positions: NDArray[Any]
    actions: Ints
    surprisals: Floats
    rewards: Floats
    following: NDArray[Any]
    terminated: Bools
    truncated: Bools

    def sums(self, terms: NDArray[Any], factor: float) -> NDArray[Any]:
        """`terms`, (time, environments), summed from each step to its episode's end, at a discount."""
        totals, carried = terms.copy(), factor * ~(self.terminated | self.truncated)
        for t in reversed(range(len(totals) - 1)):
            totals[t] += carried[t] * totals[t + 1]
        return totals


class Cells:
    """A game's batch, with what `gather` needs of `Copies`. Player 0's rewards lose a `baseline`."""

    def __init__(self, batch: Batch, baseline: float) -> None:
        self._batch, self._baseline = batch, baseline

    @property
    def positions(self) -> Ints:
        return self._cells(self._batch.step, self._batch.state)

    def advance(self, actions: Ints) -> Outcome:
        out = self._batch.advance(*actions)
        following: Any = self._cells(out.step, out.state)
        return Outcome(
            np.outer([1, -1], out.rewards - self._baseline), following, out.terminated, out.truncated
        )

    def _cells(self, step: Ints, state: Ints) -> Ints:
        horizon, states = self._batch.simulator.horizon, len(self._batch.simulator.terminal)
        return state if horizon is None else np.minimum(step, horizon - 1) * states + state


def gather(
    copies: Copies | Cells,
    behaviour: Callable[[Any], Sequence[Floats]],
    length: int,
    rng: np.random.Generator,
) -> Experience:
    """Play `length` steps in each environment. `behaviour` gives each seat's probabilities at positions."""
    rows = []
    for _ in range(length):
        positions = copies.positions
        policies, each = behaviour(positions), np.arange(len(positions))
        actions = np.array([draw_each(policy, rng) for policy in policies])
        chances = [policy[each, action] for policy, action in zip(policies, actions, strict=True)]
        rows.append((positions, actions, -np.log(chances), *copies.advance(actions)))
    return Experience(*map(np.array, zip(*rows, strict=True)))
