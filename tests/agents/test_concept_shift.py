"""The first-order change from one concept to another, against the difference between their solutions."""

import numpy as np
import pytest

from quantal import agents, envs
from quantal.agents.concepts.named import NAMED
from quantal.agents.concepts.shift import applicable, concept_shift
from support import random_game

ETA = (1.0, 1.5)
MARKOV = {
    "patrol": envs.make_game("patrol"),
    "horizon": random_game(0, states=6, horizon=4, masks=True, terminal=[1], discount=0.9),
    "stationary": random_game(1, states=6, horizon=None, masks=True, discount=0.8),
}


def both_shifts(game, own, other, frozen=None, transitions=None, **inputs):
    """The shift and the exact difference, in the metric of Fisher's information."""
    solvers = [NAMED[name].solver(game, transitions, frozen).altered(**inputs) for name in (own, other)]
    here, there = (solver.solve(game.rewards(), ETA) for solver in solvers)
    shift, legal = concept_shift(solvers[0], here, NAMED[other]), here.log_policies > -np.inf
    assert not shift[~legal].any()
    exact = np.subtract(there.log_policies, here.log_policies, np.zeros(len(legal)), where=legal)
    for table in (shift, exact):
        views = zip(*map(solvers[0].split, (table, here.policies)), strict=True)
        for (view, policy), visits in zip(
            views, solvers[0].visits(solvers[0].split(here.policies)), strict=True
        ):
            view -= np.sum(policy * view, axis=2, keepdims=True)
            view *= np.sqrt(visits[..., None] * policy)
    return shift, exact


def cosine(first, second):
    return first @ second / (np.linalg.norm(first) * np.linalg.norm(second))


@pytest.mark.parametrize("game", MARKOV.values(), ids=MARKOV)
def test_the_shift_from_the_default_points_at_each_other_concept(game):
    for other in applicable(game)[1:]:
        assert cosine(*both_shifts(game, "regularised", other)) > 0.85


@pytest.mark.parametrize("other", ["discrete_choice", "agent"])
@pytest.mark.parametrize("frozen", [None, 0, 1])
@pytest.mark.parametrize("name", ["horizon", "stationary"])
def test_the_shift_heeds_the_solvers_transitions_discount_and_frozen_seat(name, frozen, other):
    game, rng = MARKOV[name], np.random.default_rng(0)
    moves = game.replace(transitions=rng.dirichlet(np.full(6, 0.2), game.shape)).kernel
    inputs = {"discount": np.array([0.02])}
    if frozen is not None:
        inputs["opponent"] = agents.solve(game, 3.0).policies[frozen].ravel()
    # With so small a discount the concepts differ little, so the first order is nearly all.
    shift, exact = both_shifts(game, "regularised", other, frozen, moves, **inputs)
    assert np.linalg.norm(shift - exact) < 0.03 * np.linalg.norm(exact)
    np.testing.assert_allclose(
        *both_shifts(game, "agent", "regularised", frozen, moves, **inputs), atol=1e-10
    )


def test_concepts_differ_only_beyond_one_step():
    assert applicable(envs.make_game("rps")) == []
    assert applicable(envs.make_game("kuhn_poker")) == ["regularised", "agent"]
    assert applicable(MARKOV["patrol"]) == ["regularised", "discrete_choice", "agent"]
