"""Transitions estimated from plays: by counting, or by ridge regression on the features."""

from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any

import numpy as np
from scipy import sparse

from ...agents.solvers.base import Solution
from ...envs.checks import Bools, Floats, Ints, affordable
from ...envs.rollouts import Rollouts
from ...envs.simultaneous import SimultaneousGame
from .._statistics._clusters import indicator
from .._statistics._tests import REJECT, Test, deviance_moments, independence, tail, tally
from ._nuisance import Frequencies, Nuisance

THIN = 30  # a cell seen fewer times may lead to states that it was not seen to reach
BARELY_SEEN = 1.5  # where `TransitionCounts.is_too_thin`; simulated coverage holds below it
#: The p-values at which steps get transitions of their own: if each step has moves enough, and in any case.
DIFFER, SURELY_DIFFER = 0.01, 1e-6


@dataclass(frozen=True, eq=False)
class TransitionCounts:
    """Counted moves: `counts[k]` from row `rows[k]` of the (blocks*S*m*n, S) matrix to `targets[k]`."""

    game: SimultaneousGame
    data: Rollouts
    blocks: int
    rows: Ints
    targets: Ints
    counts: Floats

    @property
    def shape(self) -> tuple[int, int]:
        return self.blocks * self.game.live.size, self.game.shape[0]

    @cached_property
    def totals(self) -> Floats:
        return np.bincount(self.rows, self.counts, self.shape[0]).astype(float)

    @property
    def thin(self) -> Ints:
        """The rows that can be played, but seldom or never were."""
        return np.flatnonzero(np.tile(self.game.live.ravel(), self.blocks) & (self.totals < THIN))

    @property
    def unseen(self) -> int:
        """How many cells were never played in the states that were."""
        totals = self.totals.reshape(self.blocks, *self.game.shape)
        return int(
            np.sum(
                (totals == 0) & self.game.live & totals.any(axis=tuple(range(2, totals.ndim)), keepdims=True)
            )
        )

    def is_too_thin(self, solution: Solution | None = None) -> bool:
        """Whether so much hangs on barely seen cells that counted transitions would bias the weights.

        The cells seen once estimate the count that unseen cells were due (Good 1953). The bias grows with
        that count and with the spread of eta times V over states, if a `solution` gives that; the standard
        error grows with the root of all moves.
        """
        once, stakes = np.sum(self.totals == 1), 1.0
        if solution is not None:
            stakes = max(solution.eta) * solution.values[: self.game.steps].std(axis=1).mean()
        return bool(self.unseen and once * min(stakes, 1.0) > BARELY_SEEN * np.sqrt(self.counts.sum()))

    def refusal(self, cause: str) -> ValueError:
        """The error for moves that are too few."""
        return ValueError(
            f"{self.counts.sum():,.0f} observed transitions are too few to estimate the transitions' "
            f"probabilities: in the visited states, {self.unseen:,} pairs of actions were never observed and "
            f"{np.sum(self.totals == 1):,} only once. The weights cannot be estimated without those "
            f"probabilities either, because {cause}. Give the game its transitions, collect more plays, or "
            "use inverse.fit_model_free, which needs only observations and features"
        )

    def plays(self, keys: Ints) -> sparse.csr_array:
        """Which of the sorted `keys`, each a row times S plus a target, each row of the plays is."""
        game, data = self.game, self.data
        following = data.successors(game)
        cell = (
            data.steps(game) % self.blocks,
            0 if data.state is None else data.state,
            *data.actions,
            following,
        )
        own = np.ravel_multi_index(cell, (self.blocks, *game.shape, game.shape[0]), mode="clip")
        places = np.searchsorted(keys, own).clip(max=len(keys) - 1)
        usable = _all_seen(data) & (following >= 0) & (keys[places] == own)
        return indicator(np.where(usable, places, -1), len(keys))


def count_transitions(
    game: SimultaneousGame, data: Rollouts, by_step: bool | None = None
) -> TransitionCounts:
    """The moves in `data`, pooled over steps unless `by_step`, or by default the data, says otherwise."""
    states = game.shape[0]
    following, steps = data.successors(game), data.steps(game)
    both = _all_seen(data)
    usable = both & (following >= 0)
    if not (data.multiplicity[usable] > 0).any():
        raise ValueError(
            "the game's transitions are unknown, and estimating them needs rows with both actions and the "
            "next state (or episode and step); give such plays, or give the game its transitions"
        )
    keys: Ints = np.zeros(len(data), np.int64) if data.state is None else data.state.astype(np.int64)
    for column, size in zip((*data.actions, steps), (*game.shape[1:], game.steps), strict=True):
        keys *= size
        keys += column
    cut = both & ~usable & (data.cut_offs(game) if game.terminal.any() else False)
    censored = (
        np.bincount(keys[cut], data.multiplicity[cut], game.live.size * game.steps) if cut.any() else None
    )
    keys, counts = tally(
        keys[usable] * states + following[usable], None if data.count is None else data.count[usable]
    )
    if censored is not None:
        counts = _uncensored(keys // states, counts, game.terminal[keys % states], censored)
        keys, counts = keys[counts > 0], counts[counts > 0]
    cells, step, targets = np.unravel_index(keys, (game.live.size, game.steps, states))

    def pooled(blocks: int) -> TransitionCounts:
        merged, totals = tally(((step % blocks) * game.live.size + cells) * states + targets, counts)
        return TransitionCounts(game, data, blocks, merged // states, merged % states, totals)

    if by_step is None:
        p_value = independence(keys, counts, (game.steps, states))[0].p_value
        by_step = p_value < SURELY_DIFFER or (p_value < DIFFER and not pooled(game.steps).is_too_thin())
    return pooled(game.steps if by_step else 1)


def _all_seen(data: Rollouts) -> Bools:
    return np.asarray(reduce(np.logical_and, (action >= 0 for action in data.actions)))


def _uncensored(rows: Ints, counts: Floats, ended: Bools, censored: Any) -> Floats:
    """Counts that allow for moves cut off before their next state was logged, which are known not to end.

    Each row keeps its total. One whose only known moves are endings says nothing, and is emptied.
    """
    going, total = (np.bincount(rows, weights)[rows] for weights in (counts * ~ended, counts))
    scale = (
        np.where(ended, 1.0, 1 + censored[rows] / np.maximum(going, 1e-100))
        * total
        / (total + censored[rows])
    )
    return np.where((going == 0) & (censored[rows] > 0), 0.0, counts * scale)


def counted(moves: TransitionCounts, candidates: Ints) -> tuple[sparse.csr_array, Nuisance]:
    """The observed frequencies, free to move. A thinly seen cell may also lead to the `candidates`."""
    game, totals = moves.game, moves.totals
    states, cells = game.shape[0], game.live[0].size
    thin = moves.thin
    unseen = thin[totals[thin] == 0]
    # Only a first guess: an unseen cell leads where its state most often did. Ties all count.
    by_state = sparse.csr_array(
        (moves.counts, (moves.rows // cells % states, moves.targets)), (states, states)
    )
    source = np.repeat(np.arange(states), np.diff(by_state.indptr))
    by_state.data = 1.0 * (by_state.data == by_state.max(axis=1).toarray().ravel()[source])
    by_state.eliminate_zeros()
    unvisited = np.diff(by_state.indptr) == 0
    stay = indicator(
        np.where(unvisited, np.argmax(game.terminal) if game.terminal.any() else np.arange(states), -1),
        states,
    )
    usual = (by_state + stay)[unseen // cells % states].tocoo()
    rows = np.concatenate([moves.rows, np.repeat(thin, len(candidates)), unseen[usual.row]])
    targets = np.concatenate([moves.targets, np.tile(candidates, len(thin)), usual.col])
    keys, codes = np.unique(rows * states + targets, return_inverse=True)
    counts = np.bincount(codes[: len(moves.rows)], moves.counts, len(keys)).astype(float)
    guess = np.bincount(codes[len(moves.rows) :], minlength=len(keys)).astype(float)
    part = Frequencies(
        counts, np.unique(keys // states, return_inverse=True)[1], guess, lambda: moves.plays(keys)
    )
    starts = np.searchsorted(keys // states, np.arange(moves.shape[0] + 1))
    return sparse.csr_array((part.evaluate(part.start)[0], keys % states, starts), moves.shape), part


def as_probabilities(kernel: sparse.csr_array) -> sparse.csr_array:
    """Estimated transitions without the negative entries that ridge may give, and with rows that sum to 1."""
    rows, chances = np.repeat(np.arange(kernel.shape[0]), np.diff(kernel.indptr)), np.maximum(kernel.data, 0)
    chances /= np.maximum(np.bincount(rows, chances), 1e-300)[rows]
    kernel = sparse.csr_array((chances, kernel.indices, kernel.indptr), kernel.shape, copy=True)
    kernel.eliminate_zeros()
    return kernel


def extreme_states(game: SimultaneousGame, values: Floats | None) -> Ints:
    """The best and the worst states by `values`, and an ending. Play depends on where a cell leads only
    through the value there, so these span what it could be worth."""
    chosen = np.flatnonzero(game.terminal)[:1]
    if values is not None:
        order = np.argsort(values[: game.steps].mean(axis=0))
        chosen = np.concatenate([chosen, order[:3], order[-3:]])
    return np.unique(chosen)


class Ridge(Nuisance):
    """P = Phi (Phi' N Phi + penalty I)^-1 Phi' C, for counts C with row totals N.

    That is section 3.2 of Liao et al. 2025.
    x perturbs each count by its own standard deviation, which gives P its sandwich covariance. What
    the penalty takes from a row's sum is given back in proportion to all arrivals; otherwise a
    constant reward would seem to be identified.
    """

    def __init__(self, moves: TransitionCounts, penalty: float) -> None:
        game, self.moves = moves.game, moves
        affordable("ridge transitions, which are dense,", 60.0 * moves.shape[0] * moves.shape[1])
        self.features = game.features.reshape(game.live.size, -1) * game.live.reshape(-1, 1)
        totals = moves.totals.reshape(moves.blocks, -1, 1)
        grams = self.features.T @ (totals * self.features) + penalty * np.eye(self.features.shape[1])
        #: (blocks, d, cells): each cell's weight in the regression.
        self.weights = np.linalg.pinv(grams, hermitian=True) @ self.features.T
        arrivals = np.bincount(moves.targets, moves.counts, game.shape[0])
        self.arrivals, self.start = arrivals / arrivals.sum(), np.zeros(len(moves.counts))
        self.centre = self._project(self._table(moves.counts)) + game.live.reshape(-1, 1) * self.arrivals

    def _table(self, entries: Floats) -> Floats:
        table = np.zeros(self.moves.shape)
        table[self.moves.rows, self.moves.targets] = entries
        return table.reshape(self.moves.blocks, -1, table.shape[1])

    def _project(self, table: Floats) -> Floats:
        fitted = self.features @ (self.weights @ table)
        return np.asarray(fitted - fitted.sum(axis=2, keepdims=True) * self.arrivals)

    def evaluate(self, x: Floats) -> tuple[Floats, float]:
        noise = self._table(np.sqrt(self.moves.counts) * x)
        noise -= noise.sum(axis=2, keepdims=True) * self.centre
        return (self.centre + self._project(noise)).ravel(), -float(x @ x) / 2

    def gradient(self, x: Floats, slope: Floats) -> Floats:
        table = slope.reshape(self.centre.shape)
        table = self.weights.mT @ (self.features.T @ (table - (table @ self.arrivals)[..., None]))
        table -= (table * self.centre).sum(axis=2, keepdims=True)
        return np.asarray(
            np.sqrt(self.moves.counts) * table.reshape(self.moves.shape)[self.moves.rows, self.moves.targets]
            - x
        )

    def scores(self, moves: Floats) -> Floats:
        counted = self.moves
        slopes = moves / np.sqrt(counted.counts)[:, None]
        return np.asarray(counted.plays(counted.rows * counted.shape[1] + counted.targets) @ slopes)

    def kernel(self) -> sparse.csr_array:
        """The estimate, with every entry stored. Some may be slightly negative."""
        rows, states = self.moves.shape
        pattern = np.tile(np.arange(states), rows), states * np.arange(rows + 1)
        return sparse.csr_array((self.centre.ravel(), *pattern), self.moves.shape)

    def adequacy(self) -> Test:
        """Whether the counted moves agree with transitions that are linear in the features."""
        moves, totals = self.moves, self.moves.totals
        chances = np.maximum(self.centre.reshape(moves.shape), 1e-3 * self.arrivals)
        chances /= chances.sum(axis=1, keepdims=True)
        expected = totals[moves.rows] * chances[moves.rows, moves.targets]
        statistic = 2 * float(moves.counts @ np.log(moves.counts / expected))
        mean, variance, _ = deviance_moments(totals, chances)
        fitted = moves.blocks * np.linalg.matrix_rank(self.features) * (np.count_nonzero(self.arrivals) - 1)
        df = max(mean - float(fitted), 0.0)
        return Test(statistic, df, tail(statistic, df, max(variance - 2 * float(fitted), 2 * df)))


def describe(moves: TransitionCounts, part: Nuisance) -> list[str]:
    """What a reader should know about these transitions."""
    steps = (
        ""
        if moves.game.steps == 1
        else ", pooled over steps"
        if moves.blocks == 1
        else ", separately for each step because a test finds that the steps differ"
    )
    how = "by ridge regression" if isinstance(part, Ridge) else "by counting"
    notes = [
        f"Transitions are estimated {how} from {moves.counts.sum():,.0f} observed transitions{steps}. "
        "The intervals allow for their sampling error."
    ]
    if moves.unseen and not isinstance(part, Ridge):
        notes.append(
            f"{moves.unseen:,} pair(s) of actions were never observed in a visited state; "
            "their transitions are estimated from the choices alone."
        )
    return notes


def ridge_warnings(part: Nuisance | None) -> list[str]:
    """The warning for ridge transitions that the moves reject, if they do."""
    if isinstance(part, Ridge) and (test := part.adequacy()).p_value < REJECT:
        return [f"The transitions are not linear in the features ({test}), so ridge may bias the weights."]
    return []
