"""The plot of a branch: each player's probabilities against eta, with observed and fitted play."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure

from ..envs.checks import Floats, Labels, position
from ..envs.game import Game
from .figures import BLUE, GREY, INK, LITERAL, RED, key, sheet, short, tidy

#: Okabe and Ito's colours. A panel has at most this many lines.
COLOURS = (BLUE, RED, "#009e73", "#cc79a7", "#e69f00", "#56b4e9", INK)
COLUMNS = 3
_OBSERVED: dict[str, Any] = {"linestyle": ":", "linewidth": 1.2}
_FITTED: dict[str, Any] = {"marker": "o", "markersize": 5.5, "linestyle": "none", "clip_on": False}
_TURN: dict[str, Any] = {"color": GREY, "linewidth": 0.7, "linestyle": "--"}


class Curves(NamedTuple):
    """A branch at K points. Its decision points have these `labels`, and start at the game's `first`."""

    etas: Floats
    policies: tuple[Floats, ...]
    turns: Floats
    labels: Sequence[Labels]
    first: int


def plot_branch(
    game: Game,
    curves: Curves,
    observed: tuple[Floats, ...] | None,
    fitted: tuple[float, tuple[Floats, ...]] | None,
    state: Any,
    step: int,
) -> Figure:
    """The figure of `Branch.plot`: a panel for each player, or one for all if they share a strategy."""
    if state is not None:
        position("state", state, list(dict.fromkeys(label for labels in curves.labels for label in labels)))
    drawn_play = (curves.policies, observed, fitted and fitted[1])
    shared = game.symmetric and all(_alike(each) for each in drawn_play if each)
    panels = {seat: _lines(game, curves, seat, state, step) for seat in range(1 if shared else game.players)}
    if not (panels := {seat: lines for seat, lines in panels.items() if lines}):
        raise ValueError("no player has more than one legal action there, so there is nothing to plot")
    columns = 2 if len(panels) == 4 else min(len(panels), COLUMNS)
    rows = math.ceil(len(panels) / columns)
    figure = sheet(2.9 * rows + 0.3, 3.1 * columns + 1.2 * (columns == 1) + 0.4)
    for place, (seat, lines) in enumerate(panels.items()):
        axes, drawn = figure.add_subplot(rows, columns, 1 + place), []
        for cell, colour in zip(lines.values(), COLOURS, strict=False):
            drawn += axes.plot(curves.etas, curves.policies[seat][:, *cell], color=colour, linewidth=1.8)
            if observed is not None and np.isfinite(observed[seat][cell]):
                axes.axhline(observed[seat][cell], color=colour, **_OBSERVED)
            if fitted is not None:
                axes.plot(fitted[0], fitted[1][seat][cell], color=colour, **_FITTED)
        for eta in curves.turns:
            axes.axvline(eta, zorder=0, **_TURN)
        if fitted is not None:
            axes.axvline(fitted[0], color=GREY, linewidth=0.7, zorder=0)
        axes.set(xlim=(0, max(curves.etas.max(), fitted[0] if fitted else 0)), ylim=(-0.02, 1.02))
        axes.set_title(
            "each player" if shared else short(game.seat_names[seat]), fontsize="medium", **LITERAL
        )
        for text in axes.legend(drawn, lines, fontsize="small", frameon=False).get_texts():
            text.set(**LITERAL)
        tidy(axes, "eta", "probability" * (place % columns == 0))
    entries = {"observed": {"color": INK, **_OBSERVED}} if observed is not None else {}
    entries |= {f"fitted, eta {fitted[0]:.4g}": {"color": INK, **_FITTED}} if fitted else {}
    entries |= {"turning point": _TURN} if len(curves.turns) else {}
    if entries:
        key(figure, entries)
    return figure


def _lines(game: Game, curves: Curves, seat: int, state: Any, step: int) -> dict[str, tuple[int, int, int]]:
    """The name and place of each probability to draw. Of several pairs of actions, each first will do."""
    labels, policy = curves.labels[seat], curves.policies[seat]
    rows = slice(curves.first, curves.first + len(labels))
    legal, names = game.legal[seat][rows], game.action_names[seat][rows]
    choosing = np.flatnonzero(game.live_points(seat)[rows] & (legal.sum(axis=1) > 1)).tolist()
    points = [point for point in choosing if state is None or str(labels[point]) == str(state)]
    lines: dict[str, tuple[int, int, int]] = {}
    for point in points:
        actions = np.flatnonzero(legal[point])
        if len(points) > 1 and len(actions) == 2:
            actions = actions[:1]
        if lines and len(lines) + len(actions) > len(COLOURS):
            break
        likeliest = np.argsort(-policy[:, step, point, actions].max(axis=0), kind="stable")[: len(COLOURS)]
        where = f"{short(labels[point], 20)}: " if len(game.legal[seat]) > 1 else ""
        for action in np.sort(actions[likeliest]).tolist():
            lines[where + short(names[point, action], 20)] = (step, point, action)
    return lines


def _alike(tables: tuple[Floats, ...]) -> bool:
    return all(np.allclose(tables[0], own, equal_nan=True) for own in tables)
