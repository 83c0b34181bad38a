"""Observations as inputs for the networks, in no particular units."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.sparse.linalg import lsqr

from ...envs.checks import Bools, affordable, numbers
from ...envs.rollouts import Rollouts
from ._episodes import Episodes

Inputs: TypeAlias = NDArray[np.float32]
#: From a batch of observations to a vector for each.
Encoder: TypeAlias = Callable[[Any], ArrayLike]
ENCODED_AT_ONCE = 1024
REGRESSED_ROWS = 5000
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
        tables.append(_standardised(table))
        _check_no_clock(tables[-1], episodes)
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


def _check_no_clock(table: Inputs, episodes: Episodes) -> None:
    """Refuse cut-offs at a step that the players can tell and that no episode goes past."""
    at_limit = episodes.step == episodes.step.max()
    if at_limit.sum() < episodes.clusters / 100 + 5 or episodes.played[at_limit].all():
        return
    if _has_own_value(table, at_limit) or _lies_beyond(table, episodes, at_limit):
        raise ValueError(
            "the observation shows the step, as a clock or a count of pieces does, and episodes are "
            "truncated at a step that no episode goes past, so the value after the truncation cannot be "
            "estimated. If the time limit is part of the game, mark those rows as terminated: "
            "data.replace(terminated=data.terminated | data.truncated, truncated=None). If it is not, "
            "record longer episodes, or leave the step out of the observation"
        )


def _has_own_value(table: Inputs, at_limit: Bools) -> bool:
    """Whether some entry has one value at the limit, and never has it before."""
    first = table[at_limit][0]
    return bool(((table[at_limit] == first).all(axis=0) & (table[~at_limit] != first).all(axis=0)).any())


def _lies_beyond(table: Inputs, episodes: Episodes, at_limit: Bools) -> bool:
    """Whether a linear regression of the step on the observation puts most of those rows past all others."""
    fitted = episodes.fold < 2
    rows = np.flatnonzero(fitted)[:REGRESSED_ROWS]
    design = np.column_stack([table[rows], np.ones(len(rows))])
    scores = table @ lsqr(design, episodes.step[rows], iter_lim=100)[0][:-1].astype(np.float32)
    cut, earlier = scores[~fitted & at_limit], scores[~fitted & ~at_limit]
    return bool(np.sum(cut > earlier.max(initial=-np.inf)) > len(cut) / 2)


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
