"""Plots of estimates, of observed against fitted play, and of a comparison."""

import math
from collections.abc import Mapping
from itertools import cycle
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.figure import Figure

from ...agents.figures import BLUE, GREY, INK, RED, ROW, TRUTH, forest, key, name_rows, sheet, tidy
from ._play import places, play_frame
from ._result import Estimate, Result, Sections, Words, group_etas, is_scaled_by_eta
from ._summary import is_runaway

if TYPE_CHECKING:
    import pandas as pd


MOST_ESTIMATES = 48
MOST_BARS, MOST_DOTS = 30, 5000  # actions that get a row each, and that get a dot each
_COLOURS = (BLUE, RED, "#2a8c5a", "#8a5cc2", "#c78a12", "#1c9aa8", "#c2519a", GREY)


def plot_estimates(result: Result, level: float, true: Mapping[str, float]) -> Figure:
    """The figure of `Result.plot`: weights and their combinations on one axis, and eta on its own."""
    weights, eta, discount, concept, combinations = Sections.of(result, level)
    shape = result.weights.shape
    if len(shape) == 2:  # each feature's steps go together
        weights = [weights[i] for i in np.arange(len(weights)).reshape(shape).T.ravel()]
    words, panels = Words.of(result), []
    groups = {words.one: [*weights, *combinations]}
    if not words.linear:  # its quantities have units of their own
        groups = {words.one: weights, words.derived: combinations}
    for title, rows in groups.items():
        if is_scaled_by_eta(result):
            title += ", in units of 1 / eta"
        if len(rows) > MOST_ESTIMATES:
            title += f" ({MOST_ESTIMATES} of {len(rows):,} rows)"
            rows = sorted(rows, key=lambda row: not row.identified)[:MOST_ESTIMATES]
        panels += [(rows, title, true)] * bool(rows)
    if eta is not None:
        panels.append(([eta], "precision", {} if weights else true))
    if etas := group_etas(result, level):
        some_rows = f" ({MOST_ESTIMATES} of {len(etas):,} rows)" * (len(etas) > MOST_ESTIMATES)
        panels.append((etas[:MOST_ESTIMATES], f"precision{some_rows}", {}))
    if discount is not None:
        panels.append(([discount], "discount", {}))
    panels += [(concept, "parameter of the concept", {})] * bool(concept)

    heights = [len(rows) + 0.2 for rows, _, _ in panels]
    figure = sheet(ROW * sum(heights) + 0.6 * len(panels) + 0.4)
    grid = figure.subplots(len(panels), squeeze=False, height_ratios=heights)[:, 0]
    for axes, (rows, title, known) in zip(grid, panels, strict=True):
        marks = {y: known[row.name] for y, row in enumerate(rows) if row.identified and row.name in known}
        some = any(row.identified for row in rows)
        forest(axes, [_drawn(result, row) for row in rows], [0.0] * some + [*marks.values()])
        if some:
            axes.axvline(0, color=GREY, linewidth=0.7, zorder=0)
        axes.plot(list(marks.values()), list(marks), **TRUTH)
        name_rows(axes, [row.name for row in rows])
        tidy(axes, title)
    span = f"{100 * level:g}% interval"
    entries: dict[str, dict[str, Any]] = {f"estimate and {span}": {"color": BLUE, "marker": "o"}}
    if any(row.identified and math.isinf(row.high - row.low) for row in result.estimates(level)):
        entries["unbounded"] = {"color": BLUE, "marker": ">", "ls": "none"}
    key(figure, entries | ({"truth": TRUTH} if true else {}))
    return figure


def _drawn(result: Result, row: Estimate) -> tuple[float, float, float] | str:
    if not row.identified:
        return "not identified"
    return math.inf if is_runaway(result, row) else row.estimate, row.low, row.high


def plot_play(result: Result) -> Figure:
    """The figure of `Result.plot_play`: a row an action if they are few, else a dot an action."""
    frame = play_frame(result, MOST_DOTS)
    seats = max((game.seats for game, _ in result.inputs), key=len)
    colours = dict(zip(seats, cycle(_COLOURS)))
    frame["colour"] = frame["seat"].map(colours)
    figure, model = (_play_rows if len(frame) <= MOST_BARS else _play_dots)(frame)
    players = frame.drop_duplicates("seat").sort_values("seat")[["player", "colour"]].to_numpy()
    dots = {f"{name}, observed": {"color": colour, "marker": "o", "ls": "none"} for name, colour in players}
    key(figure, dots | model)
    return figure


def _play_rows(frame: "pd.DataFrame") -> tuple[Figure, dict[str, dict[str, Any]]]:
    from scipy.stats import binom

    figure = sheet(0.24 * len(frame) + 1.2)
    axes, y = figure.subplots(), np.arange(len(frame))
    visits = np.maximum(frame["visits"].to_numpy().round(), 1)
    low, high = binom.ppf([[0.025], [0.975]], visits, frame["fitted"].clip(1e-100, 1)) / visits
    fitted: dict[str, Any] = {"color": INK, "marker": "|", "markersize": 11, "mew": 1.4, "ls": "none"}
    axes.barh(y, high - low, 0.6, low, color="#d4d4d0")
    axes.plot(frame["fitted"], y, **fitted)
    axes.scatter(frame["observed"], y, 24, frame["colour"], zorder=3, clip_on=False)
    where = places(frame)
    groups = np.array(where if any(where) else frame["seat"])
    for i in np.flatnonzero(groups[1:] != groups[:-1]):
        axes.axhline(i + 0.5, color="#e2e2de", linewidth=0.7)
    name_rows(axes, [f"{w}: {a}" if w else a for w, a in zip(where, frame["action"], strict=True)])
    axes.set_xlim(0, 1)
    tidy(axes, "share of the player's choices")
    return figure, {"fitted": fitted, "95% sampling range": {"color": "#d4d4d0", "linewidth": 7}}


def _play_dots(frame: "pd.DataFrame") -> tuple[Figure, dict[str, dict[str, Any]]]:
    figure = sheet(4.9, 5.0)
    axes, top = figure.subplots(), 1.05 * max(frame["observed"].max(), frame["fitted"].max())
    sizes = 3 + 33 * frame["visits"] / frame["visits"].max()
    dots = axes.scatter(frame["fitted"], frame["observed"], sizes, frame["colour"], alpha=0.4, linewidths=0)
    dots.set_rasterized(True)  # or a report would take 700 bytes a dot
    # Seldom visited states scatter widely under a true model too; pooled, they should lie on the line.
    bins = np.ceil(10 * frame["fitted"].rank(pct=True))
    pooled = frame[["count", "visits"]].assign(due=frame["fitted"] * frame["visits"]).groupby(bins).sum()
    styles: dict[str, dict[str, Any]] = {
        "perfect fit": {"color": INK, "linewidth": 0.8},
        "pooled by decile": {"color": INK, "marker": "D", "markersize": 4.5, "mfc": "white", "ls": "none"},
    }
    axes.axline((0, 0), slope=1, **styles["perfect fit"])
    axes.plot(
        pooled["due"] / pooled["visits"], pooled["count"] / pooled["visits"], **styles["pooled by decile"]
    )
    axes.set(xlim=(-0.02 * top, top), ylim=(-0.02 * top, top), aspect="equal")
    tidy(axes, "fitted probability", "observed share")
    some = f"; the {len(frame):,} most visited of {frame.attrs['rows']:,}" * (
        len(frame) < frame.attrs["rows"]
    )
    axes.set_title(f"One dot for each action and state,\nsized by the state's visits{some}", size="small")
    return figure, styles


def plot_comparison(by_name: Mapping[str, Any], level: float, has_play: bool) -> Figure:
    """The figure of `Comparison.plot`, from each player's score. Figures of play need a game."""
    scores, rows = list(by_name.values()), 1 + has_play
    figure = sheet(rows * (ROW * len(scores) + 0.75), 9.0)
    distance, scale, starc, *play = panels = figure.subplots(rows, 3, sharey=True).flatten()
    bars = (
        ("distance", "distance to the reference reward", ".1%"),
        ("tv", "TV to its play, per decision", ".3f"),
        ("regularised", "regularised exploitability", "#.3g"),
        ("transfer", "that of the implied reward", "#.3g"),
    )
    for axes, (name, title, form) in zip((distance, *play), bars, strict=False):
        values = np.array([getattr(score, name) for score in scores]).round(9)
        drawn = axes.barh(range(len(values)), np.nan_to_num(values), 0.6, color=BLUE)
        labels = [format(value, form) if math.isfinite(value) else "not bounded" for value in values]
        axes.bar_label(drawn, labels, padding=3, size="small")
        axes.set(xlim=(0, 1.3 * np.nan_to_num(values).max() or 1.0), xticks=[])
        axes.spines[["top", "right", "bottom"]].set_visible(False)
        axes.set_title(title, loc="left", size="medium")
    for axes, name, title, best in ((scale, "scale", "scale", 1.0), (starc, "starc", "STARC", 0.0)):
        ranges = [tuple(getattr(score, name + end) for end in ("", "_low", "_high")) for score in scores]
        forest(axes, [row if np.isfinite(row).any() else "not bounded" for row in ranges], [best])
        axes.axvline(best, color=GREY, linewidth=0.7, zorder=0)
        axes.set_title(f"{title}, with its {100 * level:g}% interval", loc="left", size="medium")
        tidy(axes)
    for axes in panels:
        name_rows(axes, list(by_name))
    return figure
