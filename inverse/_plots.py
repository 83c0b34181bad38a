"""Plots of estimates, of observed against fitted play, and of a comparison."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from ..envs._checks import SEATS, Floats, numbers
from ._figures import BLUE, GREY, INK, RED, ROW, TRUTH, forest, key, name_rows, sheet, tidy
from ._play import places, play_frame
from ._slice import plot_slice as plot_slice
from ._slice import true_weights

if TYPE_CHECKING:
    from ._comparison import Comparison
    from ._results import Estimate, Result

MOST_ESTIMATES = 48
MOST_BARS, MOST_DOTS = 30, 5000  # actions that get a row each, and that get a dot each


def plot_estimates(result: "Result", level: float, truth: ArrayLike | None) -> Figure:
    """The figure of `Result.plot`: weights and their combinations on one axis, and eta on its own."""
    weights, eta, combinations = result._sections(level)
    true = _true_values(result, truth)
    shape = np.shape(getattr(result, "weights", ()))
    if len(shape) == 2:  # each feature's steps go together
        weights = [weights[i] for i in np.arange(len(weights)).reshape(shape).T.ravel()]
    rows, title = [*weights, *combinations], "weight"
    if result._scaled_by_eta:
        title += ", in units of 1 / eta"
    if len(rows) > MOST_ESTIMATES:
        title += f" ({MOST_ESTIMATES} of {len(rows):,} rows)"
        rows = sorted(rows, key=lambda row: not row.identified)[:MOST_ESTIMATES]
    panels = [(rows, title, true)] * bool(rows)
    if eta is not None:
        panels.append(([eta], "precision", {} if rows else true))

    heights = [len(rows) + 0.2 for rows, _, _ in panels]
    figure = sheet(ROW * sum(heights) + 0.6 * len(panels) + 0.4)
    grid = figure.subplots(len(panels), squeeze=False, height_ratios=heights)[:, 0]
    for axes, (rows, title, known) in zip(grid, panels, strict=True):
        marks = {y: known[row.name] for y, row in enumerate(rows) if row.identified and row.name in known}
        some = any(row.identified for row in rows)
        forest(
            axes,
            [_drawn(row, result.diagnostics.at_infinity) for row in rows],
            [0.0] * some + [*marks.values()],
        )
        if some:
            axes.axvline(0, color=GREY, linewidth=0.7, zorder=0)
        axes.plot(list(marks.values()), list(marks), **TRUTH)
        name_rows(axes, [row.name for row in rows])
        tidy(axes, title)
    span = f"{100 * level:g}% interval"
    entries: dict[str, dict[str, Any]] = {f"estimate and {span}": {"color": BLUE, "marker": "o"}}
    if any(row.identified and math.isinf(row.high - row.low) for row in result.estimates(level)):
        entries["no end"] = {"color": BLUE, "marker": ">", "ls": "none"}
    key(figure, entries | ({"truth": TRUTH} if true else {}))
    return figure


def _drawn(row: "Estimate", at_infinity: bool) -> tuple[float, float, float] | str:
    if not row.identified:
        return "not identified"
    arbitrary = at_infinity and math.isinf(row.high - row.low)
    return math.inf if arbitrary else row.estimate, row.low, row.high


def _true_values(result: "Result", truth: ArrayLike | None) -> dict[str, float]:
    if truth is None:
        return {}
    weights: Floats | None = getattr(result, "weights", None)
    if weights is None:
        if np.ndim(truth):
            raise ValueError(f"truth has shape {np.shape(truth)}; for a fit of eta it must be one number")
        return {"eta": float(numbers("truth", truth))}
    flat = true_weights(truth, weights.shape)
    values = dict(zip(result.names, flat.tolist(), strict=True))
    return values | {name: float(row @ flat) for name, row in result.identification.identified.items()}


def plot_play(result: "Result") -> Figure:
    """The figure of `Result.plot_play`: a row an action if they are few, else a dot an action."""
    from scipy.stats import binom

    frame = play_frame(result, MOST_DOTS)
    colours = {
        seat: colour for seat, colour in zip(SEATS, (BLUE, RED), strict=True) if seat in set(frame["seat"])
    }
    if len(frame) <= MOST_BARS:
        figure = sheet(0.24 * len(frame) + 1.2)
        axes, y = figure.subplots(), np.arange(len(frame))
        visits = np.maximum(frame["visits"].round(), 1)
        low, high = binom.ppf([[0.025], [0.975]], visits, frame["fitted"].clip(0, 1)) / visits.to_numpy()
        axes.barh(y, high - low, 0.6, low, color="#d4d4d0")
        axes.plot(frame["fitted"], y, "|", color=INK, markersize=11, markeredgewidth=1.4)
        axes.scatter(frame["observed"], y, 24, frame["seat"].map(colours), zorder=3, clip_on=False)
        where = places(frame)
        for i in range(1, len(frame)):
            if where[i] != where[i - 1] or (not where[i] and frame["seat"][i] != frame["seat"][i - 1]):
                axes.axhline(i - 0.5, color="#e2e2de", linewidth=0.7)
        name_rows(axes, [f"{w}: {a}" if w else a for w, a in zip(where, frame["action"], strict=True)], 36)
        axes.set_xlim(0, 1)
        tidy(axes, "share of the player's choices")
        model: dict[str, dict[str, Any]] = {
            "fitted": {"color": INK, "marker": "|", "markersize": 11, "ls": "none"},
            "95% range of chance": {"color": "#d4d4d0", "linewidth": 7},
        }
    else:
        figure = sheet(4.8, 5.0)
        axes, top = figure.subplots(), 1.05 * max(frame["observed"].max(), frame["fitted"].max())
        axes.axline((0, 0), slope=1, color=INK, linewidth=0.8)
        for seat, own in frame.groupby("seat"):
            sizes = 3 + 33 * own["visits"] / frame["visits"].max()
            dots = axes.scatter(own["fitted"], own["observed"], sizes, colours[str(seat)], alpha=0.5, lw=0)
            dots.set_rasterized(True)  # or a report would take 700 bytes a dot
        axes.set(xlim=(-0.02 * top, top), ylim=(-0.02 * top, top), aspect="equal")
        tidy(axes, "fitted probability", "observed share")
        some = f"; the {len(frame):,} most visited of {frame.attrs['rows']:,}" * (
            len(frame) < frame.attrs["rows"]
        )
        axes.set_title(f"A dot an action, larger where its state\nwas visited more{some}", size="small")
        model = {"perfect fit": {"color": INK, "linewidth": 0.8}}
    seen = {f"{seat}, observed": {"color": c, "marker": "o", "ls": "none"} for seat, c in colours.items()}
    key(figure, seen | model)
    return figure


def plot_comparison(comparison: "Comparison") -> Figure:
    """The figure of `Comparison.plot`."""
    scores = list(comparison.scores.values())
    figure = sheet(2 * (ROW * len(scores) + 0.75), 7.0)
    distance, scale, tv, gap = figure.subplots(2, 2, sharey=True).flat
    bars = (
        (distance, "distance", "distance to the reference reward", ".1%"),
        (tv, "tv", "TV to its QRE, per decision", ".3f"),
        (gap, "regularised", "regularised exploitability", ".3g"),
    )
    for axes, name, title, form in bars:
        values = np.array([getattr(score, name) for score in scores]).round(9)
        drawn = axes.barh(range(len(values)), np.nan_to_num(values), 0.6, color=BLUE)
        labels = [format(value, form) if math.isfinite(value) else "not bounded" for value in values]
        axes.bar_label(drawn, labels, padding=3, size="small")
        axes.set(xlim=(0, 1.3 * np.nan_to_num(values).max() or 1.0), xticks=[])
        axes.spines[["top", "right", "bottom"]].set_visible(False)
        axes.set_title(title, loc="left", size="medium")
    ranges = [(score.scale, score.scale_low, score.scale_high) for score in scores]
    forest(scale, [row if np.isfinite(row).any() else "not bounded" for row in ranges], [1.0])
    scale.axvline(1, color=GREY, linewidth=0.7, zorder=0)
    scale.set_title(f"scale, with its {100 * comparison.level:g}% interval", loc="left", size="medium")
    tidy(scale)
    for axes in (distance, scale, tv, gap):
        name_rows(axes, list(comparison.scores))
    return figure
