"""The dynamic entry game of Aguirregabiria and Mira (2007)."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from ..checks import Floats, affordable, check_players, expect_shape, numbers, whole
from ..markov import GeneralSumGame
from ._build import one_hot

#: The chance that the market grows by one size in a year, and that it shrinks by one, where it can.
MOVE = 0.2


def entry(
    firms: int = 5,
    sizes: ArrayLike = 5,
    moves: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    horizon: int | None = None,
    discount: float = 0.95,
) -> GeneralSumGame:
    """Each year, firms choose at once whether to be in a market (Aguirregabiria and Mira 2007).

    A firm that is out earns 0. Firm i, if it is in, earns

        fixed_i + size * (the market's size) - competition * log(1 + others that are in)
                - entry_cost * (it was out last year).

    A state is the size and who was in last year: "size2_010" has size 2, with only firm 1 in. States are
    numbered size by size, counting up in binary. Play starts in any state with equal chance.

    Args:
        sizes: The market's sizes, or their number for 1, 2, 3...
        moves: (sizes, sizes), from each size to the next year's, whatever the firms do. Each row is scaled
            to sum to 1, so counts will do. By default it moves one step each way with probability 0.2.
        weights: The fixed effects, then size, competition and entry_cost. By default the fixed effects are
            evenly spaced from -1.9 to -1.5, and the others are 1.
    """
    check_players(firms := whole("firms", firms, 2))
    count = whole("sizes", sizes) if np.ndim(sizes) == 0 else np.size(sizes)
    profiles = 2**firms
    affordable(f"entry with {firms} firms", 8.0 * count * (3 * profiles**2 * firms * (firms + 3) + count))
    levels = np.arange(1.0, count + 1) if np.ndim(sizes) == 0 else numbers("sizes", sizes)
    expect_shape("sizes", levels.shape, {"(sizes,)": (max(count, 1),)})

    # Axes: firm, size, last year's profile, this year's profile, feature.
    is_in = np.array(list(np.ndindex((2,) * firms)), dtype=float).T
    features = np.zeros((firms, count, profiles, profiles, firms + 3))
    features[..., :firms] = np.eye(firms)[:, None, None, None]
    features[..., firms] = levels[:, None, None]
    features[..., firms + 1] = -np.log1p(is_in.sum(axis=0) - is_in)[:, None, None]
    features[..., firms + 2] = (is_in - 1)[:, None, :, None]
    features *= is_in[:, None, None, :, None]

    size, last = np.divmod(np.arange(count * profiles), profiles)
    remembered = sparse.vstack([sparse.eye_array(profiles)] * profiles)
    return GeneralSumGame(
        features.reshape(firms, count * profiles, *(2,) * firms, firms + 3),
        [*np.linspace(-1.9, -1.5, firms), 1.0, 1.0, 1.0] if weights is None else weights,
        sparse.kron(sparse.csr_array(_size_moves(moves, count)), remembered, format="csr"),
        horizon,
        discount,
        state_labels=[f"size{levels[k]:g}_{was:0{firms}b}" for k, was in zip(size, last, strict=True)],
        action_labels=[("out", "in")] * firms,
        feature_names=[*(f"fixed_{firm}" for firm in range(firms)), "size", "competition", "entry_cost"],
        observations=np.hstack([one_hot(size, count), is_in.T[last]]),
        name="entry",
    )


def _size_moves(moves: ArrayLike | None, count: int) -> Floats:
    if moves is None:
        steps = MOVE * (np.eye(count, k=1) + np.eye(count, k=-1))
        return np.asarray(steps + np.diag(1 - steps.sum(axis=1)))
    table = numbers("moves", moves)
    expect_shape("moves", table.shape, {"(sizes, sizes)": (count, count)})
    if (table < 0).any() or not table.any(axis=1).all():
        raise ValueError("moves must hold probabilities or counts: none negative, and some in every row")
    return np.asarray(table / table.sum(axis=1, keepdims=True))
