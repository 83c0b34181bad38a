"""The test of serial independence that a fit of repeated rounds makes."""

import numpy as np

from .._likelihood._joint import Point
from .._minimax._choices import Choices, playing_order, realised_payoffs, repeats_one_game
from .._minimax._last_round import LastRound, overall_test
from .._model._problem import Problem
from .._statistics._tests import Test

#: Of a seat in one game. So many show a dependence far too slight to matter, and more would take time.
MOST_PLAYS = 50_000


def serial_test(problem: Problem, best: Point) -> Test | None:
    """`overall_test` of the fitted seats of each game whose plays are repeated rounds in order."""
    seats: dict[int, list[LastRound]] = {}
    for i, (game, data, state) in enumerate(zip(problem.games, problem.data, best.states, strict=True)):
        if not repeats_one_game(game) or (order := playing_order(data)) is None:
            continue
        if any(np.ptp(each, axis=0).max() > 1e-9 for each in state.solver.split(state.solution.policies)):
            continue  # a mix that changes with the step would pass for dependence
        payoffs = realised_payoffs(problem.game(best, i), data)
        for seat, counts in enumerate(best.likelihood.terms[i].counts.tables):
            if counts.any() and (choices := Choices.of(data, seat, order)).sequences is not None:
                seats.setdefault(seat, []).append(LastRound.of(choices, payoffs[seat], MOST_PLAYS))
    return overall_test(list(seats.values())) if seats else None
