"""The best place for eta on the whole principal branch, which may turn back and cross an eta again."""

import numpy as np

from ...agents.solvers.path import Path
from ...envs.checks import Floats
from .._likelihood._game import GameLikelihood
from .._likelihood._joint import Likelihood
from ._pseudo_likelihood import AMPLE_PLAYS

#: The branch is followed until eta times the range of the payoffs is this.
FURTHEST_STAKES = 1000.0
GRID = np.geomspace(1e-4, 1, 400)  # shares of that eta at which the games' likelihoods are added up


def later_crossing(likelihood: Likelihood) -> tuple[Floats, list[Floats | None]] | None:
    """For a fit of eta alone: theta and each game's play, if the best has some game past a turning point."""
    unit = np.ones(1)
    stakes = max(float(np.ptp(term.rewards(unit))) for term in likelihood.terms)
    far = FURTHEST_STAKES / (stakes or 1.0)
    paths = [term.solver.paths(term.rewards(far * unit), term.eta) for term in likelihood.terms]
    turns = [path.t[path.turns] for own in paths for path in own]
    if not any(map(len, turns)):
        return None
    grid = np.union1d(GRID, np.concatenate(turns))
    tables = [
        [_on_grid(term, path, grid) for path in own]
        for term, own in zip(likelihood.terms, paths, strict=True)
    ]
    best = int(np.argmax(sum(values for own in tables for values, _ in own)))
    plays: list[Floats | None] = []
    is_later = False
    for term, own, table in zip(likelihood.terms, paths, tables, strict=True):
        play = np.empty(term.solver.size)
        for path, (_, positions) in zip(own, table, strict=True):
            play[path.rows] = path.point(float(positions[best]))[1]
            is_later |= bool(path.t[: int(positions[best]) + 1].max() > grid[best])
        plays.append(play if term.has_choice else None)
    return (far * grid[best] * unit, plays) if is_later else None


def _on_grid(term: GameLikelihood, path: Path, grid: Floats) -> tuple[Floats, Floats]:
    """At each t of the `grid`, the highest log-likelihood on `path`, interpolated, and its position.

    Few plays cannot tell the crossings apart, so they get the first.
    """
    counts = term.counts.values[path.rows]
    heights = path.logs[:, counts > 0] @ counts[counts > 0]
    values, positions = np.full(len(grid), -np.inf), np.zeros(len(grid))
    is_ample = counts.sum() >= AMPLE_PLAYS * term.solver.game.players
    for start, end in zip([0, *path.turns], [*path.turns, len(path.t) - 1], strict=True):
        places = start + np.argsort(path.t[start : end + 1])
        own = np.interp(grid, path.t[places], heights[places], -np.inf, -np.inf)
        better = own > values if is_ample else np.isinf(values)
        values[better], positions[better] = own[better], np.interp(grid[better], path.t[places], places)
    return values, positions
