"""How well a model predicts plays that it was not fitted to."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from ...agents.jit import one_blas_thread, threads
from ...envs.checks import Floats, Ints, whole
from ...envs.progress import announced, counted
from .._likelihood._counts import Counts
from .._likelihood._joint import Likelihood
from .._model._problem import Problem
from .._result import Fit


@dataclass(frozen=True)
class HeldOut:
    """The result of `cross_validate`.

    Attributes:
        log_loss: Minus the mean log-probability of the held-out decisions, in nats.
        standard_error: Of that mean, clustered by the `units`. It ignores the error in the fits.
        uniform: The log-loss of uniform play.
        units: How many games or clusters were dealt into the `folds`.
    """

    log_loss: float
    standard_error: float
    uniform: float
    by: str
    units: int
    folds: int

    def __str__(self) -> str:
        return (
            f"Held-out log-loss {self.log_loss:.4f} (standard error {self.standard_error:.2g}; uniform play "
            f"{self.uniform:.4f}), with {self.units:,} {self.by}s in {self.folds} folds"
        )


@dataclass(frozen=True, eq=False)
class _Decisions:
    """One game's: the place of each among its log-probabilities, its count, its choices, and its unit."""

    entries: Ints
    counts: Floats
    choices: Ints
    units: Ints


@announced("Cross-validating")
def cross_validate(
    fit: Fit, by: Literal["game", "cluster"] = "game", folds: int = 5, seed: int = 0
) -> HeldOut:
    """Fit the same model again without each fold of the plays, and score it on that fold.

    Mean outcomes, transitions and the opponent's policy under `seat=` are still estimated from all the plays.

    Args:
        by: "game" holds out whole games: those of a pooled fit, or else the states of a one-step game.
            "cluster" holds out whole clusters; with an id for each seat, each player's own decisions.
        seed: Deals the games or clusters into folds, alike for all fits of the same plays.
    """
    problem, best = fit._problem, fit._inference.maximum
    if by not in ("game", "cluster"):
        raise ValueError(f"by is {by!r}; it must be 'game' or 'cluster'")
    if problem.on_policy is not None or hasattr(fit.settings, "method"):
        raise ValueError(
            "held-out loss is for fits by likelihood, with transitions that are known or counted"
        )
    parts, count = _decisions(problem, by)
    if (folds := min(whole("folds", folds), count)) < 2:
        raise ValueError(f"holding out needs two folds and two {by}s, and there is one; try the other by=")
    fold_of = np.random.default_rng(seed).permutation(count) % folds
    losses, sizes, chance = np.zeros(count), np.zeros(count), 0.0
    for fold in counted("Folds", range(folds)):
        rest = _without(problem, parts, [fold_of[part.units] == fold for part in parts], best.best.theta)
        with one_blas_thread(threads(rest.likelihood.work)):
            found = rest.maximise()
        if found.rank < best.rank:
            raise ValueError(
                f"without some {by}s, a parameter is no longer identified, so their play cannot be "
                "predicted; the usual cause is a weight or an eta that only they have"
            )
        for part, state in zip(parts, found.best.states, strict=True):
            held = part.counts * (fold_of[part.units] == fold)
            losses -= np.bincount(part.units, held * state.solution.log_policies[part.entries], count)
            sizes += np.bincount(part.units, held, count)
            chance += float(held @ np.log(part.choices))
    mean, total = losses.sum() / sizes.sum(), float(sizes.sum())
    error = np.linalg.norm(losses - mean * sizes) * np.sqrt(count / (count - 1)) / total
    return HeldOut(float(mean), float(error), chance / total, by, count, folds)


def _without(problem: Problem, parts: list[_Decisions], held: list[Any], theta: Floats) -> Problem:
    terms = []
    for term, part, out in zip(problem.likelihood.terms, parts, held, strict=True):
        kept = np.bincount(part.entries, part.counts * ~out, term.solver.size)
        terms.append(replace(term, counts=Counts(term.solver, term.solver.split(kept.astype(float)))))
    is_linear = terms[0].reward_model.is_linear
    return replace(problem, likelihood=Likelihood(terms, None if is_linear else theta))


def _decisions(problem: Problem, by: str) -> tuple[list[_Decisions], int]:
    """Each game's decisions, with the units numbered from 0; and the number of those."""
    columns = [
        [np.concatenate(each) for each in zip(*_by_seat(problem, i, by), strict=True)]
        for i in range(len(problem.games))
    ]
    names, units = np.unique(np.concatenate([own[-1] for own in columns]), return_inverse=True)
    pieces = np.split(units, np.cumsum([len(own[-1]) for own in columns])[:-1])
    return [
        _Decisions(own[0], own[1], own[2], piece) for own, piece in zip(columns, pieces, strict=True)
    ], len(names)


def _by_seat(problem: Problem, index: int, by: str) -> Iterator[tuple[Ints, Floats, Ints, Ints]]:
    term, game, data = problem.likelihood.terms[index], problem.games[index], problem.data[index]
    for seat, places in enumerate(term.solver.split(np.arange(float(term.solver.size)))):
        rows, cells = data.decisions(game, seat)
        points, counts = cells // places.shape[2] % places.shape[1], data.multiplicity[rows]
        choices = game.legal[seat].sum(axis=1)[points]
        units = _clusters(problem, index, seat)[rows] if by == "cluster" else _games(problem, index, points)
        kept = (choices > 1) & (counts > 0) & term.counts.tables[seat].any()
        yield places.ravel()[cells][kept].astype(np.intp), counts[kept], choices[kept], units[kept]


def _games(problem: Problem, index: int, points: Ints) -> Ints:
    if len(problem.games) > 1:
        return np.full(len(points), index)
    if (game := problem.games[0]).dynamic or not game.simultaneous:
        raise ValueError("this is a fit of one game, so no game can be held out; use by='cluster'")
    # Contexts copy a game into several states, which are held out together if the plays name the game.
    plain = [str(label).partition(f", {next(iter(game.contexts), '')}=")[0] for label in game.point_labels[0]]
    return np.asarray(np.unique(plain, return_inverse=True)[1][points])


def _clusters(problem: Problem, index: int, seat: int) -> Ints:
    data = problem.data[index]
    if problem.settings.cluster != "episode":
        for ids in (data.cluster, data.player_clusters[seat]):
            if ids is not None:
                return ids.astype(np.int64)
    if data.episode is None:
        raise ValueError(
            "the plays have neither clusters nor episodes to hold out; give them a cluster column"
        )
    return data.episode.astype(np.int64) * len(problem.data) + index
