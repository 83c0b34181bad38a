"""Linear functions of the weights: reading them from users, and writing them in the features' names."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from ..envs.checks import Floats, expect_shape, in_order, numbers, position

#: A weight's name, a mapping from names to coefficients, or coefficients shaped as the weights.
Contrast: TypeAlias = str | Mapping[str, float] | ArrayLike


def weight_names(features: tuple[str, ...], shape: tuple[int, ...]) -> tuple[str, ...]:
    """A name for each weight; per-step weights are `feature[step]`."""
    if len(shape) == 1:
        return features
    return tuple(f"{name}[{step}]" for step in range(shape[0]) for name in features)


def coefficients(contrast: Contrast, names: Sequence[str], shape: tuple[int, ...]) -> Floats:
    """`contrast` as a flat vector."""
    if isinstance(contrast, str):
        contrast = {contrast: 1.0}
    if not isinstance(contrast, Mapping):
        return flat_weights("c", contrast, names, shape)
    row = np.zeros(len(names))
    for name, value in contrast.items():
        row[position("weight", name, names)] = numbers(f"the coefficient of {name!r}", value)
    return row


def flat_weights(name: str, weights: Any, names: Sequence[str], shape: tuple[int, ...]) -> Floats:
    """A checked vector over all weights: from an array of their shape, a flat one, or entries by name."""
    array = numbers(name, in_order(name, weights, names))
    shapes: dict[str, tuple[int, ...]]
    shapes = {"(d,)": shape} if len(shape) == 1 else {"(H, d)": shape, "(H*d,)": (int(np.prod(shape)),)}
    expect_shape(name, array.shape, shapes)
    return array.ravel()


def given_weights(name: str, weights: Any, names: Sequence[str], shape: tuple[int, ...]) -> Floats:
    """`flat_weights`, but per-step weights may also be given as one vector for all steps."""
    found = (len(weights),) if isinstance(weights, Mapping) else np.shape(weights)
    if len(shape) == 1 or found != shape[1:]:
        return flat_weights(name, weights, names, shape)
    features = [each.removesuffix("[0]") for each in names[: shape[1]]]
    return np.tile(flat_weights(name, weights, features, shape[1:]), shape[0])


def echelon(rows: Floats, units: Floats) -> Floats:
    """The reduced echelon basis of the span of `rows`, judging zeros after dividing by `units`."""
    if not rows.size:
        return rows
    rows, pivot = np.linalg.qr((rows / units).T)[0].T.copy(), 0
    for column in range(rows.shape[1]):
        if pivot == len(rows):
            break
        best = pivot + int(np.abs(rows[pivot:, column]).argmax())
        if abs(rows[best, column]) > 1e-6:
            rows[[pivot, best]] = rows[[best, pivot]]
            lead = rows[pivot] / rows[pivot, column]
            rows -= np.outer(rows[:, column], lead)
            rows[pivot] = lead
            pivot += 1
    rows = np.where(np.abs(rows) > 1e-8, rows, 0.0) * units
    return np.asarray(rows / rows[np.arange(len(rows)), (rows != 0).argmax(axis=1)][:, None])


def spell(row: Floats, names: Sequence[str]) -> str:
    """`row @ weights` in words, such as "goal - 0.5 save"."""
    text = ""
    for value, name in zip(row, names, strict=True):
        if value:
            size = f"{abs(value):.4g}"
            text += (" - " if value < 0 else " + ") + (name if size == "1" else f"{size} {name}")
    return text[3:] if text.startswith(" + ") else "-" + text[3:]
