"""How much more, or less, the estimates vary than the likelihood's curvature says."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, cg

from ...envs.checks import Floats, Ints, affordable
from ...envs.groups import distinct_rows
from .._inputs._opponent import MOST_FLATTENING
from .._likelihood._curvature import Curvature, has_curvature
from .._likelihood._joint import Point
from .._model._problem import Problem
from .._statistics._clusters import indicator

#: The standard error given to the averaging over an opponent, as a share of its effect: the shape of the
#: opponent's distribution is an assumption, and more plays a state are all that could check it.
DOUBT = 0.5


def covariances(problem: Problem, point: Point, actions: Sequence[Floats], nuisances: Floats) -> Floats:
    """Estimates (c, k, k) of the covariance of k sums over the plays, from how the plays or clusters differ.

    A decision adds its row of its term's `actions` (seen entries, k). A play also adds the slopes of its
    nuisances' likelihood along the columns of `nuisances`.
    """
    terms = point.likelihood.terms
    if problem.clusters is None:
        total = nuisances.T @ nuisances
        for i, values in enumerate(actions):
            entries = [own + 1 for own in _entries(problem, i)]
            codes, count = distinct_rows(entries, len(problem.data[i]))
            plays, examples = np.bincount(codes, problem.data[i].count, count), np.empty(count, int)
            examples[codes] = np.arange(len(codes))
            padded = np.vstack([np.zeros(values.shape[1]), values])
            scores = sum(padded[own[examples]] for own in entries)
            total = total + np.einsum("r,ri,rj->ij", plays, scores, scores, optimize=True)
        return np.asarray(total[None])

    choices, others = [], []
    for i, (term, piece) in enumerate(zip(terms, point.likelihood.pieces, strict=True)):
        choices.append(sum(indicator(entries, len(term.counts.seen)) for entries in _entries(problem, i)))
        others.append(
            [
                part.scores(nuisances[piece][term.nuisance_parameters[name]])
                for name, part in term.nuisances.items()
            ]
        )

    def totals(i: int, members: sparse.csr_array) -> Floats:
        return np.asarray((members @ choices[i]) @ actions[i] + sum(members @ each for each in others[i]))

    return problem.clusters.covariances(totals)


def _entries(problem: Problem, index: int) -> list[Ints]:
    """For each seat, where each row's decision is among the term's seen entries; -1 if it is not fitted."""
    term, game, data = problem.likelihood.terms[index], problem.games[index], problem.data[index]
    places = np.full(term.solver.size, -1)
    places[term.counts.seen] = np.arange(len(term.counts.seen))
    found = []
    for seat, own in enumerate(term.solver.split(places)):
        rows, cells = data.decisions(game, seat)
        found.append(np.full(len(data), -1))
        found[-1][rows] = own.ravel()[cells]
    return found


def opponent_covariance(point: Point, weights: Sequence[Sequence[Floats]]) -> Floats:
    """What modelled opponents add to the covariance of k sums, each given by every term's weights."""
    total = np.zeros((len(weights), len(weights)))
    for i, (term, state) in enumerate(zip(point.likelihood.terms, point.states, strict=True)):
        if term.opponent is not None:
            backward = [state.solver.vjp(state.solution, each[i]) for each in weights]
            total += term.opponent.covariance(np.array(list(map(term.in_opponent, backward))))
            doubt = DOUBT * np.array([np.sum(each.rewards * term.opponent.offset) for each in backward])
            total += np.outer(doubt, doubt)
    return total


@dataclass(frozen=True, eq=False)
class Sandwich:
    """Matrices over some axes of theta, with the nuisances at their best along each.

    Attributes:
        curvature: Minus the likelihood's second derivatives. They are the `information` if the model is true.
        scores: Estimates (c, k, k) of the score's covariance.
    """

    curvature: Floats
    information: Floats
    scores: Floats

    @classmethod
    def of(cls, problem: Problem, best: Point, axes: Floats) -> "Sandwich":
        terms, count, expected = best.likelihood.terms, len(best.theta), best.expected
        affordable("robust intervals", 16.0 * sum(len(term.counts.seen) for term in terms) * axes.shape[1])
        if has_curvature(best.likelihood):
            exact = Curvature.of(best)
            moves = np.vstack([axes, exact.absorbing(exact.in_theta @ axes)])
        else:
            moves = np.vstack([axes, np.column_stack([_following(best, axis) for axis in axes.T])])
        slope, modelled = best.gradient(), best.likelihood.models_opponent
        bends, weights, actions = [], [], []
        for move in moves.T:
            step, moved = best.stepped(move)
            changes = _changes(best, moved, step)
            bends.append((slope - moved.gradient()) / step @ moves)
            actions.append([change[term.counts.seen] for change, term in zip(changes, terms, strict=True)])
            if modelled or len(best.x):
                weights.append([fitted * change for fitted, change in zip(expected, changes, strict=True)])
        scores = covariances(
            problem, best, [np.column_stack(each) for each in zip(*actions, strict=True)], moves[count:]
        )
        if modelled:
            flattening = max(term.opponent.flattening for term in terms if term.opponent)
            feedback = 1 - 2 * min(flattening, MOST_FLATTENING)  # the offset grows as the weights' square
            scores = (scores + opponent_covariance(best, weights)) / feedback**2
        if len(best.x):  # where the nuisances are at their best, only the move of theta adds
            information = np.array([best.gradient(each)[:count] for each in weights]) @ axes
        else:
            information = axes.T @ best.information @ axes
        curvature = np.array(bends)
        return cls((curvature + curvature.T) / 2, (information + information.T) / 2, scores)

    def effects(self, gradients: Floats, bread: Floats) -> Floats:
        """Robust variances over those that `bread` gives, for functions with these `gradients`."""
        strengths, directions = np.linalg.eigh(bread)
        root = directions / np.sqrt(np.maximum(strengths, 1e-9))
        along = root @ np.linalg.qr((gradients @ root).T)[0]
        each = np.linalg.eigvalsh(along.T @ self.scores @ along).clip(1e-9)
        return np.asarray(each[each.sum(axis=1).argmax()])


def _changes(point: Point, moved: Point, step: float) -> list[Floats]:
    """The derivatives of each term's log-probabilities."""
    changes = []
    for before, after in zip(point.states, moved.states, strict=True):
        logs = before.solution.log_policies
        change = np.subtract(after.solution.log_policies, logs, np.zeros(len(logs)), where=logs > -np.inf)
        changes.append(change / step)
    return changes


def _following(point: Point, axis: Floats) -> Floats:
    """How the nuisances' best values move as theta does along `axis`, by Gauss-Newton."""
    size, expected = len(point.x), point.expected
    if not size:
        return np.empty(0)

    def backward(theta: Floats, x: Floats) -> Floats:
        length = max(float(np.linalg.norm(x)), 1.0)
        step, moved = point.stepped(np.append(theta, x) / length)
        changes = _changes(point, moved, step / length)
        return point.nuisance_slopes(
            [fitted * change for fitted, change in zip(expected, changes, strict=True)]
        )

    by_nuisances = partial(backward, 0 * axis)
    system = LinearOperator((size, size), lambda x: x + by_nuisances(x), dtype=float)
    return np.asarray(cg(system, -backward(axis, np.zeros(size)), rtol=1e-3, maxiter=100)[0])
