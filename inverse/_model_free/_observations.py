"""Observations as inputs for the networks, in no particular units."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ...envs.checks import affordable, numbers
from ...envs.rollouts import Rollouts
from ._episodes import Episodes

Inputs: TypeAlias = NDArray[np.float32]
#: From a batch of observations to a vector for each.
Encoder: TypeAlias = Callable[[Any], ArrayLike]
ENCODED_AT_ONCE = 1024
#: In an observation of so few entries, one with so few values may be a label, and is also given one-hot.
FEW_ENTRIES, FEW_VALUES = 16, 32


@dataclass(frozen=True, eq=False)
class Views:
    """What was seen in each row. The first of `tables` joins all observations; `own` indexes a player's."""

    tables: tuple[Inputs, ...]
    own: tuple[int, ...]

    @property
    def shared(self) -> bool:
        return len(self.tables) == 1


def views_of(data: Rollouts, episodes: Episodes, encoder: Encoder | None) -> Views:
    """The standardised observations of `episodes`."""
    before, after = (
        each if isinstance(each, tuple) else (each,) for each in (data.observation, data.next_observation)
    )
    tables = []
    for i, seen in enumerate(before):
        assert seen is not None
        table = _vectors(seen, encoder)[episodes.source]
        if episodes.is_next.any():
            table[episodes.is_next] = _vectors(
                np.asarray(after[i])[episodes.source[episodes.is_next]], encoder
            )
        _check_no_clock(table, episodes)
        tables.append(_standardised(table))
    if all(np.array_equal(table, tables[0]) for table in tables[1:]):
        return Views((tables[0],), (0,) * data.players)
    return Views((np.hstack(tables), *tables), tuple(range(1, data.players + 1)))


def _vectors(seen: NDArray[Any], encoder: Encoder | None) -> NDArray[Any]:
    if encoder is None:
        affordable("fitting these observations without an encoder", 16.0 * seen.size)
        return seen.reshape(len(seen), -1)
    import torch

    parts = []
    for start in range(0, len(seen), ENCODED_AT_ONCE):
        batch = np.array(seen[start : start + ENCODED_AT_ONCE])
        with torch.no_grad():
            coded = encoder(
                torch.from_numpy(batch).float() if isinstance(encoder, torch.nn.Module) else batch
            )
        vectors = numbers("the encoder's output", coded)
        if vectors.shape[:1] != batch.shape[:1] or not vectors.size:
            raise ValueError(
                f"the encoder turned observations of shape {batch.shape} into shape {vectors.shape}; "
                "it must give a vector for each"
            )
        parts.append(vectors.reshape(len(batch), -1))
    return np.vstack(parts)


def _check_no_clock(table: NDArray[Any], episodes: Episodes) -> None:
    """Refuse cut-offs at a step that the players see and that no episode goes past."""
    limit = episodes.step.max()
    at_limit = episodes.step == limit
    if at_limit.sum() < episodes.clusters / 100 + 5 or episodes.played[at_limit].all():
        return
    earlier = table[~at_limit]
    if (
        (table[at_limit] == table[at_limit][0]).all(axis=0) & (earlier != table[at_limit][0]).all(axis=0)
    ).any():
        raise ValueError(
            "the observation shows the step, and episodes are cut off at a step that none goes past, so the "
            "plays cannot value what follows. If the time limit is part of the game, mark those rows as "
            "terminated: data.replace(terminated=data.terminated | data.truncated, truncated=None). "
            "If it is not, leave the step out of the observation"
        )


def _standardised(table: NDArray[Any]) -> Inputs:
    """Columns with mean 0 and deviation 1. Two values are coded 2 apart, so that a rare one stays small."""
    columns = []
    for raw in table.T:
        column = raw.astype(float)
        low, high = column.min(), column.max()
        if low == high:
            continue
        if ((column == low) | (column == high)).all():
            columns.append(_centred(2.0 * (column == high)))
            continue
        columns.append(_centred((column - column.mean()) / column.std()))
        if table.shape[1] <= FEW_ENTRIES and len(values := np.unique(column)) <= FEW_VALUES:
            columns += [_centred(2.0 * (column == value)) for value in values]
    return np.column_stack(columns) if columns else np.zeros((len(table), 1), np.float32)


def _centred(column: NDArray[Any]) -> Inputs:
    return np.asarray(column - column.mean(), dtype=np.float32)
