"""A picture of a feasible set, cut along two weights."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from scipy.ndimage import gaussian_filter

from ...agents.figures import BLUE, INK, TRUTH, key, sheet, short, tidy
from ...envs.checks import Bools, Floats, position
from .._feasible._rays import FAR, convex_outline
from .._feasible._support import Frame
from .._optimiser._rank import orthonormal

SHADE = "#a9cde3"
COARSE = 8  # cells a side whose corners are all tested; then only those on the set's edge are split
Holds = Callable[[Floats], bool]


class Region(NamedTuple):
    """A set of weights as it is drawn.

    Attributes:
        cost: The size of the features, which a test of `holds` reads.
        height: 0 at the set's centre and 1 on its edge, and roughly linear between. With it a convex slice
            takes a few dozen tests, in place of a thousand.
    """

    names: tuple[str, ...]
    level: float | None
    frame: Frame
    holds: Holds
    cost: int
    height: Callable[[Floats], float] | None = None


class Drawing(NamedTuple):
    """A grid of points (rows, columns, 2), which of them belong, and the directions (rows) of its axes."""

    grid: Floats
    inside: Bools
    basis: Floats

    def cuts(self) -> list[tuple[Floats, Bools, Floats]]:
        """Each side of the grid that the set reaches: its points, which belong, and the way out."""
        found = []
        for axis in np.flatnonzero(np.array(self.inside.shape) > 1):
            grid, inside = np.moveaxis(self.grid, axis, 0), np.moveaxis(self.inside, axis, 0)
            ways = {0: -self.basis[axis], -1: self.basis[axis]}
            found += [(grid[end], inside[end], way) for end, way in ways.items() if inside[end].any()]
        return found


def plot_slice(feasible: Region, x: str | int, y: str | int, true: Floats | None) -> Figure:
    """The figure of `FeasibleSet.plot`."""
    names = feasible.names
    if len(names) < 2:
        raise ValueError("a slice needs two weights, and this set has one; use bounds, or the fit's plot")
    pair = [_index(axis, names) for axis in (x, y)]
    if pair[0] == pair[1]:
        raise ValueError(f"x and y are both {names[pair[0]]!r}; a slice needs two different weights")
    marks = np.array([feasible.frame.middle[pair], *([] if true is None else [true[pair]])])
    drawing, figure = trace_slice(feasible, pair, marks), sheet(4.6, 5.0)
    plot = figure.subplots()
    points = np.vstack([_shade(plot, drawing), marks])
    plot.plot(*marks[0], "o", color=BLUE)
    name = "feasible" if feasible.level in (None, 1) else f"{100 * (feasible.level or 0):g}% set"
    entries: dict[str, dict[str, Any]] = {
        name: {"color": SHADE, "linewidth": 8},
        "centre": {"color": BLUE, "marker": "o", "ls": "none"},
    }
    if true is not None:
        plot.plot(*marks[1], **TRUTH)
        entries[f"truth, {'in' if feasible.holds(true) else 'not in'} the set"] = TRUTH
    spans = np.where(np.ptp(points, axis=0) > 0, np.ptp(points, axis=0), 1.0)
    for side, within, outward in drawing.cuts() if isinstance(drawing, Drawing) else ():
        entries["set continues"] = {"color": INK, "ls": "--", "linewidth": 0.8}
        plot.plot(*np.where(within[:, None], side, np.nan).T, **entries["set continues"])
        start, step = side[within][within.sum() // 2], 0.08 * outward / np.abs(outward / spans).max()
        plot.annotate("", start + step, start, arrowprops={"arrowstyle": "-|>", "color": INK})
        points = np.vstack([points, start + step])
    low, high = points.min(axis=0) - 0.08 * spans, points.max(axis=0) + 0.08 * spans
    plot.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]))
    plot.locator_params(nbins=6)
    tidy(plot, short(names[pair[0]], 50), short(names[pair[1]], 50))
    if len(names) > 2:
        plot.set_title(
            "A slice, with the other weights fixed at the set's centre;\nthe whole set is wider", size="small"
        )
    key(figure, entries)
    return figure


def _shade(plot: Axes, drawing: Drawing | Floats) -> Floats:
    """Draw a grid or an outline, and return points that span it."""
    if not isinstance(drawing, Drawing):
        plot.add_collection(PolyCollection([drawing], facecolors=SHADE, edgecolors="none"))
        return drawing
    grid, inside, _ = drawing
    if min(inside.shape) > 1:
        smooth = gaussian_filter(inside.astype(float), 1.0, mode="nearest")  # without the grid's staircase
        plot.contourf(*np.moveaxis(grid, 2, 0), smooth, [0.45, 2], colors=[SHADE])
    else:
        plot.plot(*np.where(inside[..., None], grid, np.nan).reshape(-1, 2).T, color=SHADE, linewidth=3)
    return np.asarray(grid[inside])


def trace_slice(feasible: Region, pair: list[int], marks: Floats) -> Drawing | Floats:
    """The slice through `marks[0]`, the set's centre: its outline (k, 2) if that is convex, or else a grid.

    Where it has no end it is followed past `marks`.
    """
    middle, axes, endless = feasible.frame

    def weights_at(point: Floats) -> Floats:
        weights = middle.copy()
        weights[pair] = point
        return weights

    def holds(point: Floats) -> bool:
        return feasible.holds(weights_at(point))

    spanned = orthonormal(np.vstack([axes.T, endless]), 1e-9)
    _, strengths, directions = np.linalg.svd((np.eye(len(middle)) - spanned.T @ spanned)[:, pair])
    if strengths[0] > 1e-6:  # an exact set has no thickness, so its slice is a line or a point
        basis = directions[::-1] * (np.abs(marks).max() or 1.0) / 4
        box = _window(holds, marks, basis, np.array([4.0, 0.0])) * (strengths[::-1, None] < 1e-6)
        return _trace(holds, marks[0], basis, box, 5)

    # The grid follows the ellipse that the set's axes give, so that a thin slice is not missed.
    metric = np.linalg.pinv(axes - endless.T @ (endless @ axes), rtol=1e-12)[:, pair]
    lengths = np.linalg.norm(metric, axis=0)
    units = np.where(lengths > 1e-12 * lengths.max(), lengths, lengths.max() or 1.0)
    strengths, directions = np.linalg.eigh((metric / units).T @ (metric / units))
    flat = strengths < 1e-10
    basis = directions.T / units / np.sqrt(np.where(flat, 0.04, strengths))[:, None]
    if (height := feasible.height) is not None and not flat.any():
        outline = convex_outline(lambda z: height(weights_at(marks[0] + z @ basis)))
        if outline is not None:
            return np.asarray(marks[0] + outline @ basis)
    box = _window(holds, marks, basis, np.where(flat, 1.0, 4.0))
    halvings = 4 if feasible.cost < 5000 else 3
    rough = _trace(holds, marks[0], basis, box, 1)
    if rough.cuts() and not flat.any():  # a broad slice with no end is better cut along the plot's own axes
        members = rough.grid[rough.inside] - marks[0]
        reach = np.abs([members.min(axis=0), members.max(axis=0)]).T
        area = rough.inside.mean() * abs(np.linalg.det(basis)) * box.sum(axis=1).prod()
        if area > 0.15 * reach.sum(axis=1).prod() > 0:
            basis, box = np.eye(2), reach + 0.1 * reach.sum(axis=1, keepdims=True)
    return _trace(holds, marks[0], basis, box, halvings)


def _index(axis: str | int, names: tuple[str, ...]) -> int:
    if isinstance(axis, str):
        return position("weight", axis, names)
    if not (isinstance(axis, int | np.integer) and 0 <= axis < len(names)):
        raise ValueError(f"there is no weight {axis!r}; give a name, or a number from 0 to {len(names) - 1}")
    return int(axis)


def _window(holds: Holds, marks: Floats, basis: Floats, endless: Floats) -> Floats:
    """How far to look either way along each row of `basis`: past the set's end, or else `endless`."""
    box = np.empty((2, 2))
    for i, side in np.ndindex(2, 2):
        move, reach = (2 * side - 1) * basis[i], 1.0
        while reach > 1e-4 and not holds(marks[0] + reach * move):
            reach /= 2
        while reach < FAR and holds(marks[0] + 1.5 * reach * move):
            reach *= 1.5
        box[i, side] = 1.7 * reach if reach < FAR else np.inf
    needed = np.abs((marks[-1] - marks[0]) @ np.linalg.inv(basis))
    return np.where(np.isinf(box), np.maximum(endless, 1.3 * needed)[:, None], box)


def _trace(holds: Holds, centre: Floats, basis: Floats, box: Floats, halvings: int) -> Drawing:
    """A fine grid over the window `box`. Only the points near the set's edge are tested."""
    stride = 2**halvings
    steps = np.linspace(-1, 1, COARSE * stride + 1)
    along = [steps * np.where(steps < 0, *ends) if ends.any() else np.zeros(1) for ends in box]
    grid = centre + along[0][:, None, None] * basis[0] + along[1][None, :, None] * basis[1]
    inside = np.zeros(grid.shape[:2], dtype=bool)
    inside[::stride, ::stride] = [[holds(point) for point in row] for row in grid[::stride, ::stride]]
    while stride := stride // 2:
        i, j = stride * np.indices(inside[::stride, ::stride].shape).reshape(2, -1)
        di, dj = i % (2 * stride), j % (2 * stride)
        around = np.array([inside[i + a * di, j + b * dj] for a in (-1, 1) for b in (-1, 1)])
        inside[i, j], mixed = around[0], around.any(axis=0) != around.all(axis=0)
        inside[i[mixed], j[mixed]] = [holds(point) for point in grid[i[mixed], j[mixed]]]
    return Drawing(grid, inside, basis)
