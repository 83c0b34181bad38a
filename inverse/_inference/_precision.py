"""Score tests of one eta against an eta that differs between players, or moves with the round."""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import chdtrc, fdtrc

from ...envs.checks import Floats, Ints
from .._likelihood._game import GameLikelihood, State
from .._likelihood._joint import Point
from .._model._problem import Problem
from .._statistics._tests import NOT_TESTABLE, Test, ranked, tail

#: At a point with so many plays, a decision is compared with the others there, so no misfit can mislead.
#: Elsewhere it is compared with the fitted play.
AMPLE = 20


class _Scores(NamedTuple):
    """For each decision: its game, seat and row, its count, and its score for log eta with that's variance.

    The scores sum to 0 in each of the `blocks`: a point with ample plays, or all the other points together.
    """

    games: Ints
    seats: Ints
    rows: Ints
    blocks: Ints
    counts: Floats
    values: Floats
    variances: Floats
    block_variances: Floats

    @classmethod
    def of(cls, problem: Problem, best: Point, together: bool) -> "_Scores":
        """If `together`, every seat's eta moves, and the equilibrium with it; else only the chooser's."""
        parts, ample = [], 0
        for i, (term, state) in enumerate(zip(best.likelihood.terms, best.states, strict=True)):
            slopes = _in_equilibrium(term, state) if together else state.solution.log_policies
            tables = map(term.solver.split, (np.where(slopes > -np.inf, slopes, 0), state.solution.policies))
            for seat, (counts, own, policy) in enumerate(zip(term.counts.tables, *tables, strict=True)):
                seen, cells = problem.data[i].decisions(problem.games[i], seat)
                rows, count = np.arange(len(problem.data[i]))[seen], problem.data[i].multiplicity[seen]
                kept, visits = (count > 0) & counts.any(), counts.sum(axis=2, keepdims=True)
                shares = np.where(visits >= AMPLE, counts / np.maximum(visits, 1), policy)
                centred = own - np.sum(shares * own, axis=2, keepdims=True)
                if not kept.all():
                    rows, count, cells = rows[kept], count[kept], cells[kept]
                point, is_ample = cells // counts.shape[2], visits.ravel() >= AMPLE
                block = (is_ample * (ample + is_ample.cumsum()))[point]
                ample += int(is_ample.sum())
                spread = np.sum(shares * centred**2, axis=2).ravel()[point]
                where = (np.full(len(point), i, np.int32), np.full(len(point), seat, np.int32), rows)
                parts.append((*where, block, count, centred.ravel()[cells], spread))
        games, seats, rows, blocks, counts, values, variances = map(np.concatenate, zip(*parts, strict=True))
        totals = np.maximum(np.bincount(blocks, counts * variances), 1e-300)
        values = values - variances * (np.bincount(blocks, counts * values) / totals)[blocks]
        return cls(games, seats, rows, blocks, counts, values, variances, totals)

    def column(self, each: list[np.typing.NDArray[Any]]) -> np.typing.NDArray[Any]:
        """For each decision, its row's entry of a column that every game's plays have."""
        if len(each) == 1:
            return np.asarray(each[0][self.rows])
        return np.asarray(np.concatenate(each)[np.cumsum([0, *map(len, each)])[self.games] + self.rows])


def between_players(problem: Problem, best: Point) -> Test | None:
    """Whether the decisions of one player or cluster have scores alike (Cox 1983). None without clusters."""
    if problem.clusters is None or problem.on_policy is not None:
        return None
    data, players = problem.data, range(problem.games[0].players)
    if seated := all(ids is not None for plays in data for ids in plays.player_clusters):
        seated = len({plays.players for plays in data}) == 1 and problem.settings.cluster != "episode"
    scores = _Scores.of(problem, best, together=not seated)
    if seated:
        each = [
            scores.column([np.asarray(plays.player_clusters[seat]) for plays in data]) for seat in players
        ]
        ids = ranked(np.array(each)[scores.seats, np.arange(len(scores.seats))])[1]
        person = ids * len(players) + scores.seats
    else:
        person = scores.column([table.tocsc().indices for table in problem.clusters.partitions[0].members])
        person = person.astype(np.intp)
    weights, totals = scores.counts * scores.variances, scores.block_variances
    pairs, pair = ranked(person.astype(np.int64) * len(totals) + scores.blocks)
    shared = np.bincount(pairs // len(totals), np.bincount(pair, weights) ** 2 / totals[pairs % len(totals)])
    own, sums, squares, selves, borrowed = (
        np.bincount(person, each)
        for each in (
            weights,
            scores.counts * scores.values,
            scores.counts * scores.values**2,
            weights * scores.variances,
            weights * scores.variances / totals[scores.blocks],
        )
    )
    kept = np.where(own - shared > 1e-9 * own + 1e-18, own - shared, 0.0)
    if not kept.any():
        return NOT_TESTABLE
    # Each decision's own square is replaced by its mean, so that a rare action cannot reject by itself. All
    # players have one divisor: in a dynamic game a player's own depends on its choices, which biases the sum.
    unit = float(own @ own / own.sum())
    statistic, mean = float(np.sum(own + sums**2 - squares - borrowed)) / unit, float(kept.sum()) / unit
    variance = 2 * float(kept @ (own - selves / np.maximum(own, 1e-300))) / unit**2
    if variance < 1:
        return NOT_TESTABLE
    return Test(max(statistic, 0.0), mean, tail(statistic, mean, variance), "X2")


def over_rounds(problem: Problem, best: Point) -> Test | None:
    """Whether the scores rise or fall with the round's rank. None unless the plays have rounds."""
    rounds = [plays.round for plays in problem.data if plays.round is not None]
    if len(rounds) < len(problem.data) or problem.on_policy is not None:
        return None
    scores = _Scores.of(problem, best, together=True)
    when, weights = (
        ranked(scores.column(list(rounds)))[1],
        scores.counts * scores.variances,
    )
    centred = when - (np.bincount(scores.blocks, weights * when) / scores.block_variances)[scores.blocks]
    products, variance = centred * scores.values, float(weights @ centred**2)
    if not variance > 1e-9 * weights.sum():
        return NOT_TESTABLE
    square = float(scores.counts @ products) ** 2
    if (clusters := problem.clusters) is None:
        return Test(square / variance, 1, float(chdtrc(1, square / variance)), "X2")
    owns = (scores.games == i for i in range(len(rounds)))
    by_row = [
        np.bincount(scores.rows[own], products[own], len(each))
        for own, each in zip(owns, rounds, strict=True)
    ]
    between = float(clusters.covariances(lambda i, members: (members @ by_row[i])[:, None]).max())
    statistic = square / max(between, 1e-9 * variance)
    return Test(statistic, 1, float(fdtrc(1, clusters.df, statistic)), "X2", clusters.count)


def _in_equilibrium(term: GameLikelihood, state: State) -> Floats:
    """The slopes of the log-probabilities when the etas of all fitted seats grow in proportion."""
    slopes, none = np.empty(term.solver.size), np.zeros((1, *term.solver.game.features.shape[:-1], 1))
    has_opponent = "opponent" in term.nuisances or term.opponent is not None
    fitted = np.array([counts.any() or not has_opponent for counts in term.counts.tables], dtype=float)

    def keep(rows: slice, jacobian: Floats) -> None:
        slopes[rows] = jacobian[:, 1:] @ fitted

    state.solver.map_jacobian(state.solution, term.swapped(none), np.zeros((1, 1), int), keep, with_eta=True)
    return slopes
