"""Score tests of the model against three wider ones. They pool over states, so thin plays can fail them."""

import math
from dataclasses import dataclass

import numpy as np

from ...envs.checks import Floats, Ints
from .._likelihood._algebra import eigh
from .._likelihood._game import GameLikelihood, State
from .._likelihood._joint import Point
from .._model._problem import Problem
from .._statistics._clusters import score_test
from .._statistics._tests import MOST_INTERCEPTS, Test
from ._sandwich import covariances, opponent_covariance

MOST_FEATURES = 5e7  # numbers in the intercepts' features
#: A direction has a degree of freedom if the plays could tell a change of 1 in it: a bonus the size of the
#: rewards, a factor e between etas, or the whole range of discounts.
LEAST_INFORMATION = 1.0
LARGE = 2e6  # probabilities in a game from which these tests, on all steps, would double the time of a fit
NAMES = ("intercepts", "etas", "discount")


@dataclass(frozen=True, eq=False)
class Alternatives:
    """The derivatives of one term's log-probabilities in the parameters that the wider models add.

    Attributes:
        actions: The seat and label of each action that has an intercept.
        slopes: (visited entries, k): in each action's intercept, the log of each eta, and the discount.
        before: For each entry, and one past the last, how many visited entries come before it.
    """

    term: GameLikelihood
    state: State
    actions: list[tuple[int, str]]
    slopes: np.typing.NDArray[np.floating]
    before: Ints

    @classmethod
    def of(cls, term: GameLikelihood, state: State, alone: bool) -> "Alternatives":
        game, visited = term.solver.game, term.counts.totals > 0
        before = np.zeros(len(visited) + 1, np.int32)
        visited.cumsum(out=before[1:])
        actions, features = _intercepts(term, state, alone)
        count = features.shape[-1]
        slopes = np.zeros((before[-1], count + game.players + 1), np.float32 if before[-1] > 1e6 else float)

        def keep(rows: slice, jacobian: Floats) -> None:
            slopes[before[rows.start] : before[rows.stop], :-1] = jacobian[visited[rows]]

        bonuses = term.swapped(features[None])
        state.solver.map_jacobian(state.solution, bonuses, np.arange(count)[None], keep, with_eta=True)
        del features, bonuses  # in a large game they are as big as the discount's Jacobian
        for seat, is_seen in enumerate(term.counts.seen_seats):
            if not is_seen and ("opponent" in term.nuisances or term.opponent is not None):
                slopes[:, count + seat] = 0.0  # the observed opponent has no eta
        if term.opponent is not None and term.reward_model.fixed is None:
            slopes[:, count : count + 2] = 0.0  # only the opponent's offset would tell eta from the weights
        if game.dynamic and "discount" not in term.parameters:
            slopes[:, -1:] = state.solver.input_jacobian(state.solution, "discount")[visited]
        return cls(term, state, actions, slopes, before)

    def beside(self, rows: slice, jacobian: Floats) -> tuple[Ints, Floats]:
        """The visited entries among `rows`, and for each its row of `jacobian` and then of `slopes`."""
        visited = self.term.counts.totals[rows].nonzero()[0]
        own = self.slopes[self.before[rows.start] : self.before[rows.stop]]
        return rows.start + visited, np.concatenate([jacobian[visited], own], axis=1)

    def moments(self, theta: Floats) -> Floats:
        """The score, in row 0, above the information and then the plays' own outer products."""

        def task(rows: slice, jacobian: Floats) -> Floats:
            at, both = self.beside(rows, jacobian)
            counts = self.term.counts.values[at]
            expected = self.term.counts.totals[at] * np.exp(self.state.solution.log_policies[at])
            fitted, chosen = both * np.sqrt(expected)[:, None], counts > 0
            seen = both[chosen] * np.sqrt(counts[chosen, None])
            return np.concatenate([(counts - expected)[None] @ both, fitted.T @ fitted, seen.T @ seen])

        return np.asarray(sum(self.term.map_jacobian(theta, self.state, task)))

    def combined(self, theta: Floats, mixture: Floats) -> Floats:
        """The Jacobian beside `slopes`, times `mixture`, on all entries."""
        table = np.zeros((self.term.solver.size, mixture.shape[1]))

        def task(rows: slice, jacobian: Floats) -> None:
            at, both = self.beside(rows, jacobian)
            table[at] = both @ mixture

        self.term.map_jacobian(theta, self.state, task)
        return table


def _intercepts(term: GameLikelihood, state: State, alone: bool) -> tuple[list[tuple[int, str]], Floats]:
    """Actions, and a feature for each that is as large as the rewards; or else one feature of zeros.

    In a game that is fitted `alone` and has one state, G already tests all of them.
    """
    game, tables = term.solver.game, term.counts.tables
    none = [(-1, "")], np.zeros((*game.features.shape[:-1], 1))
    has_one_state = (each[..., 0].size < 2 or np.count_nonzero(each.any(axis=2)) < 2 for each in tables)
    if not game.simultaneous or (alone and all(has_one_state)):
        return none
    (states, *sizes), chosen = game.cells, np.concatenate([each.sum(axis=(0, 1)) for each in tables])
    room = int(min(MOST_INTERCEPTS, MOST_FEATURES // math.prod(game.features.shape[:-1])))
    kept = np.repeat(term.counts.seen_seats, sizes)
    if kept.sum() > room:
        kept = chosen > np.sort(chosen)[-room - 1]
    labels = [(seat, str(label)) for seat, own in enumerate(game.action_labels) for label in own]
    # (N, a_1, ..., a_N, k): whether each player takes the k-th of the actions that are kept.
    firsts = np.cumsum([0, *sizes[:-1]]).reshape(-1, *[1] * len(sizes))
    cells = (firsts + np.indices(sizes))[..., None] == np.flatnonzero(kept)
    size = max(1 / min(term.eta), float(np.ptp(state.solution.rewards)))
    cells = cells.sum(axis=0)[None] if game.zero_sum else cells[:, None]
    features = np.repeat(size * cells, states, axis=cells.ndim - len(sizes) - 2)
    names = [labels[k] for k in np.flatnonzero(kept)]
    return (names, features) if kept.any() else none


def on_last_steps(best: Point) -> Point:
    """`best`, or if the game is very large and long, the same theta in the likelihood of its last steps."""
    pilot, terms = best.likelihood.pilot, best.likelihood.terms
    if pilot is None or any(term.solver.size < LARGE or term.solver.game.horizon == 1 for term in terms):
        return best
    return pilot.at(best.theta, best.x)


def score_tests(problem: Problem, best: Point) -> dict[str, Test]:
    """The tests of `NAMES`, each with the fitted parameters projected out.

    A variance is the mean of the model's own and the plays', so that one rare action cannot reject a model.
    Nuisances are taken at their own estimates, and their noise is added (Murphy and Topel 1985).
    """
    best = on_last_steps(best) if problem.clusters is None else best
    likelihood, count = best.likelihood, len(best.theta)
    parts = [
        Alternatives.of(*pair, len(best.states) == 1)
        for pair in zip(likelihood.terms, best.states, strict=True)
    ]
    actions = dict.fromkeys(action for part in parts for action in part.actions)  # games share them by label
    columns = {action: count + k for k, action in enumerate(actions)}
    first_eta = count + len(actions)
    size = first_eta + max(game.players for game in problem.games) + 1
    places = [
        np.array(
            [*range(count), *map(columns.get, part.actions), *range(first_eta, size)[: game.players], -1]
        )
        for part, game in zip(parts, problem.games, strict=True)
    ]
    score, squares = np.zeros(size), np.zeros((2, size, size))
    for part, at in zip(parts, places, strict=True):
        moments = part.moments(best.theta)
        score[at] += moments[0]
        squares[:, at[:, None], at] += moments[1:].reshape(2, len(at), -1)

    (information, products), projection = squares, np.eye(size)[:, count:]
    projection[:count] = -best.axes @ (best.axes.T @ information[:count, count:])
    groups = projection[:, : len(actions)], projection[:, len(actions) : -1], projection[:, -1:]
    bases = [informative(group, information) for group in groups]
    mixture = np.concatenate(bases, axis=1)
    score, variance, between = score @ mixture, mixture.T @ (information + products) @ mixture / 2, None
    if mixture.size and (len(best.x) or likelihood.models_opponent or problem.clusters is not None):
        tables = [part.combined(best.theta, mixture[at]) for part, at in zip(parts, places, strict=True)]
        expected, slopes = best.expected, np.empty((0, len(score)))
        weights = [
            [own * table[:, k] for own, table in zip(expected, tables, strict=True)]
            for k in range(len(score))
        ]
        if len(best.x):
            slopes = np.column_stack([best.nuisance_slopes(each) for each in weights])
        score, unknown = score + (best.x - likelihood.x) @ slopes, opponent_covariance(best, weights)
        variance = variance + slopes.T @ slopes + unknown
        if problem.clusters is not None:
            seen = [table[term.counts.seen] for table, term in zip(tables, likelihood.terms, strict=True)]
            between = covariances(problem, best, seen, -slopes) + unknown

    found, start = {}, 0
    for name, basis in zip(NAMES, bases, strict=True):
        own, start = slice(start, start + basis.shape[1]), start + basis.shape[1]
        clustered = None if between is None else between[:, own, own]
        found[name] = score_test(score[own], variance[own, own], clustered, problem.clusters)
    return found


def informative(directions: Floats, information: Floats) -> Floats:
    """The combinations of the columns of `directions` that the plays can tell, each with information 1."""
    strengths, mixtures = eigh(directions.T @ information @ directions)
    if strengths[-1] <= LEAST_INFORMATION:
        return directions[:, :0]
    rounding = 1e-11 * (information.diagonal() @ directions**2).max()
    kept = strengths > max(LEAST_INFORMATION, rounding)
    return np.asarray(directions @ mixtures[:, kept] / np.sqrt(strengths[kept]))
