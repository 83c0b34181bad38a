"""Many distributions over actions, side by side on the last axis of an array."""

from functools import cached_property, lru_cache
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from ....envs.checks import Floats
from ...jit import readonly


class Choices:
    """Consecutive groups of the given `sizes`, none of them empty. An illegal action's logit is -inf."""

    def __init__(self, sizes: ArrayLike) -> None:
        self.sizes = np.asarray(sizes)
        #: Where each group starts, and where the last one ends.
        self.bounds = readonly(np.append(0, np.cumsum(self.sizes)))
        self.starts = self.bounds[:-1]
        #: The group of each entry.
        self.group = np.repeat(np.arange(len(self.sizes)), self.sizes)

    @cached_property
    def slices(self) -> list[slice]:
        """Where each group lies."""
        return [slice(*ends) for ends in pairwise(self.bounds.tolist())]

    @cached_property
    def uniform(self) -> Floats:
        """(1, n): the log-probabilities of uniform play."""
        return readonly(self.log_softmax(np.zeros((1, len(self.group)))))

    def sums(self, entries: Floats) -> Floats:
        """Each group's sum."""
        return np.add.reduceat(entries, self.starts, axis=-1)

    def spread(self, each: Floats) -> Floats:
        """Each group's number, at every entry of the group."""
        return each.take(self.group, axis=-1)

    def log_softmax(self, logits: Floats) -> Floats:
        """Log-probabilities within each group."""
        shifted = logits - self.spread(np.maximum.reduceat(logits, self.starts, axis=-1))
        return shifted - self.spread(np.log(self.sums(np.exp(shifted))))

    def centred(self, entries: Floats, policies: Floats) -> Floats:
        """`entries`, less their group's mean under `policies`."""
        return entries - self.spread(self.sums(policies * entries))


@lru_cache
def players_choices(*actions: int) -> Choices:
    """A group for each player of a normal form. It is kept, since it costs as much as a small solve."""
    return Choices(actions)


def finite(logs: Floats) -> Floats:
    """`logs` with 0 at illegal actions."""
    return np.where(logs == -np.inf, 0.0, logs)
