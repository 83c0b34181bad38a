"""A cheap part of a costly likelihood, whose maximum is a good place to start."""

from dataclasses import replace

import numpy as np

from ...agents.solvers.markov import MarkovSolver
from ...envs.markov import MarkovGame
from ._counts import Counts
from ._game import GameLikelihood

COSTLY = 1e6  # the size of a Jacobian from which every one counts
KEPT_STATES = 3000  # of a one-step game
KEPT_STEPS = 0.1  # the share of a long game's steps
FEWEST_PLAYS = 200  # for each weight, in those steps


def subsample(term: GameLikelihood) -> GameLikelihood:
    """The likelihood of some of the plays, if the whole is costly and a part is cheap; else `term` itself."""
    model = term.reward_model
    if type(term) is not GameLikelihood or term.nuisances or term.opponent is not None:
        return term
    if not (model.is_linear and isinstance(term.solver, MarkovSolver)):
        return term
    if "discount" in term.parameters or not term.solver.game.zero_sum:
        return term
    return _on_last_steps(term) if term.solver.game.dynamic else _on_some_states(term)


def _on_some_states(term: GameLikelihood) -> GameLikelihood:
    game, model = term.markov.game, term.linear
    if game.shape[0] < 2 * KEPT_STATES:
        return term
    by_state = term.counts.values.reshape(game.shape[0], -1)
    visited = np.flatnonzero(by_state @ np.ones(by_state.shape[1]))
    if len(visited) < 2 * KEPT_STATES:
        return term
    kept = np.sort(np.random.default_rng(0).choice(visited, KEPT_STATES, replace=False))
    solver = MarkovSolver(MarkovGame(game.features[kept], horizon=1, legal=[ok[kept] for ok in game.legal]))
    known = None if model.known is None else model.known[:, kept]
    model = replace(model, features=model.features[kept], known=known)
    counts = Counts(solver, [table[:, kept] for table in term.counts.tables])
    return replace(term, reward_model=model, solver=solver, counts=counts)


def _on_last_steps(term: GameLikelihood) -> GameLikelihood:
    """Play in the last steps does not depend on the earlier ones, so they are a game of their own."""
    whole, model = term.markov, term.linear
    steps, weights = max(2, int(KEPT_STEPS * whole.steps)), max(model.columns.size, 1)
    if whole.steps < 4 * steps or len(model.columns) > 1 or weights * whole.size < COSTLY:
        return term
    solver = whole.ending(steps)
    counts = Counts(solver, [table[-steps:] for table in term.counts.tables])
    if counts.values.sum() < FEWEST_PLAYS * weights:
        return term
    model = replace(model, known=None if model.known is None else model.known[-steps:])
    return replace(term, reward_model=model, solver=solver, counts=counts)
