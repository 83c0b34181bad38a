"""What the plots share. Nothing here touches pyplot, and no label is read as mathematics."""

import io
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

BLUE, RED, GREY, INK = "#0072b2", "#d55e00", "#8a8a86", "#282828"
LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}
WIDTH, ROW = 5.4, 0.3  # inches
TRUTH: dict[str, Any] = {"marker": "x", "color": RED, "markersize": 7, "markeredgewidth": 1.6, "ls": "none"}


class Sheet(Figure):
    """A figure that a notebook shows even if pyplot was never imported."""

    def _repr_png_(self) -> bytes:
        picture = io.BytesIO()
        self.savefig(picture, format="png")
        return picture.getvalue()


def sheet(height: float, width: float = WIDTH) -> Figure:
    """An empty figure, with its size in inches."""
    return Sheet((width, height), layout="constrained")


def short(label: object, most: int = 32) -> str:
    """A label on one line, with its middle left out if it is long."""
    text = "".join(letter if letter.isprintable() else " " for letter in str(label))
    return text if len(text) <= most else f"{text[: most // 2]}…{text[1 - most // 2 :]}"


def tidy(axes: Axes, x: str = "", y: str = "") -> None:
    """Name the axes, and take away the frame."""
    axes.spines[["top", "right"]].set_visible(False)
    axes.set_xlabel(x, **LITERAL)
    axes.set_ylabel(y, **LITERAL)


def name_rows(axes: Axes, names: Sequence[str], most: int = 32) -> None:
    """Make row i the line y = i, from the top down."""
    axes.set_yticks(range(len(names)), [short(name, most) for name in names], **LITERAL)
    axes.set_ylim(len(names) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0, pad=7)
    axes.spines["left"].set_visible(False)


def key(figure: Figure, entries: dict[str, dict[str, Any]]) -> None:
    """A legend below the plots, from each entry's line properties."""
    handles = [Line2D([], [], **style) for style in entries.values()]
    place: Any = "outside lower center"
    columns = len(entries) if len(entries) < 4 else 2
    legend = figure.legend(handles, list(entries), loc=place, ncols=columns, frameon=False, fontsize="small")
    for text in legend.get_texts():
        text.set(**LITERAL)


def forest(axes: Axes, rows: Sequence[tuple[float, float, float] | str], also: Sequence[float] = ()) -> None:
    """For each row an (estimate, low, high), or words in its place. The axis also shows the values `also`.

    An end that is missing is an arrow at the edge, and an estimate that is not finite is left out.
    """
    shown = np.array([*also, *(value for row in rows if not isinstance(row, str) for value in row)])
    shown = shown[np.isfinite(shown)]
    left, right = (shown.min(), shown.max()) if len(shown) else (-1.0, 1.0)
    span = right - left or abs(right) or 1.0
    ends = np.array([row[1:] for row in rows if not isinstance(row, str)]).reshape(-1, 2)
    pads = span * np.where(np.isinf(ends).any(axis=0), 0.35, 0.06)
    left, right = left - pads[0], right + pads[1]
    axes.set_xlim(left, right)
    if not len(shown):
        axes.set_xticks([])
    for y, row in enumerate(rows):
        if isinstance(row, str):
            axes.axhline(y, color=GREY, linestyle=":", linewidth=1)
            box = {"facecolor": "white", "edgecolor": "none", "pad": 2}
            axes.text(
                (left + right) / 2, y, row, color="#666", ha="center", va="center", bbox=box, size="small"
            )
            continue
        estimate, low, high = row
        axes.plot(
            [max(low, left), min(high, right)], [y, y], color=BLUE, linewidth=1.8, solid_capstyle="butt"
        )
        for end, edge, arrow in ((low, left, "<"), (high, right, ">")):
            at, marker = (edge, arrow) if math.isinf(end) else (end, "|")
            axes.plot(at, y, marker=marker, color=BLUE, markersize=7, clip_on=False)
        if math.isfinite(estimate):
            axes.plot(estimate, y, "o", color=BLUE, markersize=5.5)
