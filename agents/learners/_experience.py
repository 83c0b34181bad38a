"""What the learners learn from: stretches of play in a batch of environments."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from ...envs.checks import Bools, Floats, Ints, Pair
from ...envs.environments.batch import Batch


class Experience(NamedTuple):
    """Arrays (time, environments). A *cell* is `step * S + state`, a row of a flattened policy.

    `following` is the cell that the step led to, even where the episode was then restarted.
    It is meaningless where `terminated`.
    """

    cells: Ints
    action_0: Ints
    action_1: Ints
    rewards: Floats
    following: Ints
    terminated: Bools
    truncated: Bools

    @property
    def actions(self) -> Pair[Ints]:
        return self.action_0, self.action_1


class Learner(Protocol):
    """Both seats' learning, as `train` drives it."""

    def behaviour(self, cells: Ints) -> Pair[Floats]:
        """Tables (all cells, actions) to play by, which need be right only at `cells`."""

    def update(self, experience: Experience, remaining: float) -> None:
        """Learn from the latest play, with the share `remaining` of the training still to come."""

    def policies(self) -> Pair[Floats]:
        """What has been learned, as tables (all cells, actions)."""


def gather(batch: Batch, behaviour: Callable[[Ints], Pair[Floats]], length: int) -> Experience:
    """Play `length` steps in each environment."""
    horizon, states = batch.simulator.horizon, len(batch.simulator.terminal)

    def cell(step: Ints, state: Ints) -> Ints:
        return state if horizon is None else np.minimum(step, horizon - 1) * states + state

    def choose(table: Floats, cells: Ints) -> Ints:
        totals = table.take(cells, axis=0).cumsum(axis=1)
        return np.asarray((totals > batch.rng.random((len(cells), 1)) * totals[:, -1:]).argmax(axis=1))

    rows = []
    for _ in range(length):
        cells = cell(batch.step, batch.state)
        out = batch.advance(*(choose(table, cells) for table in behaviour(cells)))
        following = cell(out.step, out.state)
        rows.append((cells, *out.actions, out.rewards, following, out.terminated, out.truncated))
    return Experience(*map(np.array, zip(*rows, strict=True)))
