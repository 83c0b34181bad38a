"""Notes on recorded play that does not look like the model that it is recorded for."""

from collections.abc import Iterator

import numpy as np

from ..checks import Floats, Ints


def not_zero_sum(reward_0: Floats, reward_1: Floats) -> Iterator[str]:
    """A note if the two agents' rewards have no constant sum."""
    totals = reward_0 + reward_1
    if np.ptp(totals) > 1e-6 * np.abs(reward_1).max():
        yield (
            f"The environment's two rewards sum to between {totals.min():g} and {totals.max():g}, "
            "but the model is zero-sum."
        )


def set_length(lengths: Ints, remedy: str, horizon: int | None = None) -> Iterator[str]:
    """A note if the episodes that ended all have one length, other than `horizon`."""
    if len(lengths) >= 20 and 1 < lengths.max() == lengths.min() != horizon:
        yield f"Every episode that ended lasted {lengths[0]} steps. {remedy.format(lengths[0])}."
