"""A picture of a feasible set, cut along two weights."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from ..envs._checks import Bools, Floats, position
from ._contrasts import flat_weights
from ._figures import BLUE, INK, TRUTH, key, sheet, short, tidy

if TYPE_CHECKING:
    from ._sets import FeasibleSet

SHADE = "#a9cde3"
COARSE, HALVINGS = 10, 3  # cells a side that are all tested, and how often those on the edge are split


def plot_slice(feasible: "FeasibleSet", x: str | int, y: str | int, truth: ArrayLike | None) -> Figure:
    """The figure of `FeasibleSet.plot`."""
    names = feasible.names
    if len(names) < 2:
        raise ValueError("a slice needs two weights, and this set has one; use bounds, or the fit's plot")
    pair = [_index(axis, names) for axis in (x, y)]
    if pair[0] == pair[1]:
        raise ValueError(f"x and y are both {names[pair[0]]!r}; a slice needs two different weights")
    feasible._require_members()
    middle, axes, endless = feasible._frame
    true = None
    if truth is not None:
        each = np.shape(truth) == feasible.shape[-1:]
        given = np.broadcast_to(np.asarray(truth), feasible.shape) if each else truth
        true = flat_weights("truth", given, feasible.shape)

    def holds(point: Floats) -> bool:
        weights = middle.copy()
        weights[pair] = point
        return feasible._holds(weights)

    marks = np.array([middle[pair], *([] if true is None else [true[pair]])])
    basis, box = _window(holds, marks, np.linalg.pinv(axes - endless.T @ (endless @ axes))[:, pair])
    grid, inside = _trace(holds, marks[0], basis, box)
    figure = sheet(4.6, 5.0)
    plot, points = figure.subplots(), np.vstack([grid[inside], marks])
    if inside.any():
        plot.contourf(*np.moveaxis(grid, 2, 0), _smoothed(inside), [0.45, 2], colors=[SHADE])
    plot.plot(*marks[0], "o", color=BLUE)
    entries: dict[str, dict[str, Any]] = {
        "feasible" if feasible.level is None else f"{100 * feasible.level:g}% set": {"color": SHADE, "lw": 8},
        "middle": {"color": BLUE, "marker": "o", "ls": "none"},
    }
    if true is not None:
        plot.plot(*marks[1], **TRUTH)
        entries[f"truth, {'in' if feasible._holds(true) else 'not in'} the set"] = TRUTH
    sides = [(grid[at], inside[at]) for at in (np.s_[0], np.s_[-1], np.s_[:, 0], np.s_[:, -1])]
    for (side, within), outward in zip(sides, (-basis[0], basis[0], -basis[1], basis[1]), strict=True):
        if within.any():
            start = side[within][within.sum() // 2]
            step = 0.08 * outward / np.abs(outward / np.maximum(np.ptp(points, axis=0), 1e-300)).max()
            plot.annotate("", start + step, start, arrowprops={"arrowstyle": "-|>", "color": INK})
            points = np.vstack([points, start + step])
            entries["goes on"] = {"color": INK, "marker": ">", "ls": "none"}
    pad = 0.08 * np.where(np.ptp(points, axis=0) > 0, np.ptp(points, axis=0), 1.0)
    low, high = points.min(axis=0) - pad, points.max(axis=0) + pad
    plot.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]))
    plot.locator_params(nbins=6)
    tidy(plot, short(names[pair[0]], 50), short(names[pair[1]], 50))
    if len(names) > 2:
        plot.set_title(
            "A slice: the other weights are held at the set's middle,\nso the whole set is wider",
            size="small",
        )
    key(figure, entries)
    return figure


def _index(axis: str | int, names: tuple[str, ...]) -> int:
    if isinstance(axis, str):
        return position("weight", axis, names)
    if not (isinstance(axis, int | np.integer) and 0 <= axis < len(names)):
        raise ValueError(f"there is no weight {axis!r}; give a name, or a number from 0 to {len(names) - 1}")
    return int(axis)


def _window(holds: Callable[[Floats], bool], marks: Floats, metric: Floats) -> tuple[Floats, Floats]:
    """Two axes (rows) that follow the slice's shape, and how far along each to look either way: (2, 2).

    `metric` maps a move in the plane to its length in units of the set's semi-axes.
    """
    lengths = np.linalg.norm(metric, axis=0)
    units = np.where(lengths > 1e-9 * lengths.max(initial=0), lengths, lengths.max(initial=0) or 1.0)
    strengths, directions = np.linalg.eigh((metric / units).T @ (metric / units))
    flat = strengths < 1e-10
    basis = directions.T / units / np.sqrt(np.where(flat, 0.04, strengths))[:, None]
    box = np.empty((2, 2))
    for i, side in np.ndindex(2, 2):
        move, reach = (2 * side - 1) * basis[i], 1.0
        while reach > 1e-4 and not holds(marks[0] + reach * move):
            reach /= 2
        while reach < 20 and holds(marks[0] + 1.5 * reach * move):
            reach *= 1.5
        box[i, side] = 1.7 * reach if reach < 20 else np.inf
    needed = np.abs((marks[-1] - marks[0]) @ np.linalg.inv(basis))
    endless = np.maximum(np.where(flat, 1.0, 4.0), 1.3 * needed)[:, None]
    return basis, np.where(np.isinf(box), endless, box)


def _trace(
    holds: Callable[[Floats], bool], centre: Floats, basis: Floats, box: Floats
) -> tuple[Floats, Bools]:
    """A fine grid over the window, and which points belong. Only those near the set's edge are tested."""
    stride = 2**HALVINGS
    size = COARSE * stride
    steps = np.linspace(-1, 1, size + 1)
    along = [steps * np.where(steps < 0, *box[i]) for i in (0, 1)]
    grid = centre + along[0][:, None, None] * basis[0] + along[1][None, :, None] * basis[1]
    inside = np.zeros(grid.shape[:2], dtype=bool)
    for i, j in np.ndindex(COARSE + 1, COARSE + 1):
        inside[i * stride, j * stride] = holds(grid[i * stride, j * stride])
    while stride := stride // 2:
        for i, j in stride * np.argwhere(np.ones((size // stride + 1,) * 2)):
            di, dj = i % (2 * stride), j % (2 * stride)
            if di or dj:
                around = inside[[i - di, i + di]][:, [j - dj, j + dj]]
                inside[i, j] = holds(grid[i, j]) if around.any() != around.all() else around.all()
    return grid, inside


def _smoothed(inside: Bools) -> Floats:
    """`inside` without the staircase of the grid."""
    from scipy.ndimage import gaussian_filter

    return np.asarray(gaussian_filter(inside.astype(float), 0.9, mode="nearest"))
